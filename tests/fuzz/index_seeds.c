/* Fill a store, do one thing to it, and use it again. */
#include "tests/fuzz/seeds.h"

/* Enough small records to double the table, or enough large ones to reach the limit. */
static void use(int first, bool large)
{
    for (int i = 0; i < (large ? 15 : 3); i++)
        SEED_BYTES(0, first + 16 * i, large ? 3 : 255, large ? 0x4e : 0x08, 0);
}

void write_seeds(void)
{
    for (int i = 0; i < 32; i++) {
        seed_begin();
        use(0, i / 16);
        seed_step(i % 16, 4096, (int[]){4, 4, 12, 7, 3, 0, 2, 0});
        use(1, i / 16);
    }
}
