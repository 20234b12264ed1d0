/* The dimensions of the lanes, for C and for assembly. */
#pragma once

#define JPEG_LANES 4
#define JPEG_CHUNK_BLOCKS 48 /* a multiple of every MCU's */
#define JPEG_SLOTS (64 * (JPEG_CHUNK_BLOCKS + 2))
#define JPEG_LANE_BYTES (160 * 1024)
#define JPEG_STEPS_PER_REFILL 3
