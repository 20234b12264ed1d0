/* The cases of the JPEG decoder's test program, and the checks that they share. */
#pragma once

#include <check.h>

#include "tests/unit/jpeg/support.h"

TCase *exact_case(void);
TCase *damage_case(void);
TCase *gpu_case(void);

/* The kernels of each instruction set that this machine runs, plain C first. */
extern struct jpeg_dsp levels[3];
extern int level_count;

/* Indexes a file on each instruction set, which must agree. If it is accepted, libjpeg-turbo must
 * take it quietly, and the whole image and `crops` seeded crops must have its pixels, at
 * full size and at one of the reduced sizes. */
enum jpeg_status check_file(struct file file, int crops, const char *name);
