/* The faster versions that jpeg_dsp_init writes over the plain ones. */
#pragma once

#include "kernels/jpeg/jpeg.h"

void jpeg_dsp_init_avx2(struct jpeg_dsp *dsp);
