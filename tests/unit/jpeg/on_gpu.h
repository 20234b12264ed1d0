/* The GPU's decoder, run on the CPU. Under AddressSanitizer, whatever lies between the pieces of
 * memory that its command names is out of bounds. */
#pragma once

#include "tests/unit/jpeg/support.h"

/* As decode_and_compare(), at full size. */
enum jpeg_status decode_on_gpu(struct file file, const struct indexed *indexed, struct rect crop,
                               struct picture expected, bool *same);
