/* JPEGs of every kind, each followed by the fuzzer's choices. */
#include "tests/fuzz/seeds.h"
#include "tests/unit/jpeg/support.h"

void write_seeds(void)
{
    uint64_t seed = 0;
    for (int number = 0; number < 100; number++) {
        struct recipe recipe = random_recipe(&seed, number % 10 ? 60 : 160);
        if (number == 0) /* a row that outgrows a lane's window */
            recipe = (struct recipe){1100, 8, YCC_444, NOISE, .quality = 100};
        struct file file = encode(recipe);
        seed_begin();
        seed_append(file.data, file.size);
        free(file.data);
        for (int i = 0; i < 32; i++)
            SEED_BYTES(random_between(&seed, 0, 255));
    }
}
