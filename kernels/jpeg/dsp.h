/* What the versions of struct jpeg_dsp share. */
#pragma once

#include "kernels/jpeg/jpeg.h"

/* A block's reach comes from the sum of its absolute dequantised AC coefficients, since none moves
 * a level by more than 0.2405 of its value. Where that gives too much to leave room for DC, it is
 * the largest absolute output of the inverse DCT, unless the coefficients' norm is over
 * JPEG_LARGEST_NORM. A picture's is 1024 at most; within the limit, the first pass fits 16 bits. */
#define JPEG_ESTIMATED_SUM 1500
#define JPEG_REACH_ESTIMATE(sum) ((sum)*247 / 1024)
#define JPEG_LARGEST_NORM 2400
#define JPEG_UNREACHABLE 1024

int jpeg_take_steps_c(struct jpeg_lanes *lanes, int count);
int jpeg_mark_steps_c(struct jpeg_lanes *lanes, int count);

void jpeg_dsp_init_reduced(struct jpeg_dsp *dsp);
void jpeg_dsp_init_avx2(struct jpeg_dsp *dsp);
void jpeg_dsp_init_avx512(struct jpeg_dsp *dsp);
void jpeg_dsp_init_idct_avx512(struct jpeg_dsp *dsp);
void jpeg_dsp_init_neon(struct jpeg_dsp *dsp);
void jpeg_dsp_init_idct_neon(struct jpeg_dsp *dsp);
