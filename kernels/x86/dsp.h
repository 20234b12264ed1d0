/* Each instruction set overwrites the entries of the table that it has. dsp.h has the contracts. */
#pragma once

#include "kernels/dsp.h"

void dsp_init_avx2(struct dsp *dsp);
void dsp_init_avx512(struct dsp *dsp);
