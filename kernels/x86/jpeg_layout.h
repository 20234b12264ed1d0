/* Where jpeg_steps.S finds things. jpeg_avx2.c checks every number against the C types. */
#pragma once

/* In struct jpeg_lanes. */
#define AT_TABLE 0
#define AT_POSITION ((1 + 2 * JPEG_LANES) * 2 * JPEG_SLOTS)
#define AT_SLOT (AT_POSITION + 4 * JPEG_LANES)
#define AT_BYTES (AT_SLOT + 4 * JPEG_LANES)
#define AT_STEPS (AT_BYTES + JPEG_LANE_BYTES)

/* From a slot's place in `table`, to its places in a lane's arrays. */
#define TO_COEFFICIENT(lane) ((1 + (lane)) * 2 * JPEG_SLOTS)
#define TO_MARK(lane) ((1 + JPEG_LANES + (lane)) * 2 * JPEG_SLOTS)

/* From struct jpeg_lanes, to the members of its first step. */
#define STEP_FIRSTS AT_STEPS
#define STEP_ADVANCE (AT_STEPS + 2)
#define STEP_FINISH (AT_STEPS + 3)
#define STEP_BITS (AT_STEPS + 4)
#define STEP_SHIFT (AT_STEPS + 5)
#define STEP_BIAS (AT_STEPS + 6)
