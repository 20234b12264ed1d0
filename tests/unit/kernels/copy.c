/* dsp.copy_out. */
#include "kernels/dsp.h"
#include "tests/unit/harness.h"

KERNEL_TEST(copy, every_alignment)
{
    struct dsp dsp;
    dsp_init(&dsp, cpu);
    for (int size = 1; size < 9000; size += 61) {
        uint8_t *in = harness_buffer(size, 1), *out = harness_buffer(size, 1);
        dsp.copy_out(out, in, size);
        ASSERT_SAME_BYTES(in, out, size, "size %d", size);
        harness_release();
    }
}
