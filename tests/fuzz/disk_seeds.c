/* Fill both shelves, do one thing to a file, and use them again, before and after a restart. */
#include "tests/fuzz/seeds.h"

/* Large entries reach the limit. */
static void use(int first, bool large)
{
    for (int i = 0; i < 4; i++)
        SEED_BYTES(i % 2 << 5, first + 8 * i, 7, large ? 0xc0 : 0x01, 0);
}

void write_seeds(void)
{
    for (int i = 0; i < 48; i++) {
        seed_begin();
        use(0, i / 24);
        seed_step(i % 24, 9, (int[]){4, 6, 12, 7, 3, 0, 0, 0});
        use(1, i / 24);
        SEED_BYTES(7);
        use(2, i / 24);
    }
}
