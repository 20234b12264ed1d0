/* The NEON kernels of struct dsp, whose header has their contracts. */
#pragma once

#include "kernels/dsp.h"

/* Overwrites the entries that NEON has. */
void dsp_init_neon(struct dsp *dsp);

void weigh_neon(const struct taps *taps, enum filter filter, double step);
void plan_across_neon(struct across *across);
void resize_across_neon(const struct across *across, const uint8_t *const *in, uint8_t *const *out,
                        int rows);
void resize_down_neon(const uint8_t *const *in, const int32_t *weights, int taps, uint8_t *out,
                      int size);
void store_row_neon(const struct store *store, const uint8_t *const in[3], int width, void *out,
                    size_t plane_size);
