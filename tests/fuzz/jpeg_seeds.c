/* Writes the files that jpeg_fuzz starts from into a folder. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/unit/jpeg/support.h"

#define SEEDS 100

static bool write_seed(int number, uint64_t *seed)
{
    char name[32];
    snprintf(name, sizeof(name), "%d.jpg", number);
    FILE *stream = fopen(name, "wb");
    if (!stream)
        return false;

    struct recipe recipe = random_recipe(seed, number % 10 ? 60 : 160);
    if (number == 0) /* a row that outgrows a lane's window */
        recipe = (struct recipe){1100, 8, YCC_444, NOISE, .quality = 100};
    struct file file = encode(recipe);
    fwrite(file.data, 1, file.size, stream);
    free(file.data);
    for (int i = 0; i < 32; i++) /* the fuzzer's choices */
        fputc(random_between(seed, 0, 255), stream);
    return fclose(stream) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: jpeg_seeds FOLDER\n", stderr);
        return 2;
    }
    bool ok = (mkdir(argv[1], 0777) == 0 || errno == EEXIST) && chdir(argv[1]) == 0;
    uint64_t seed = 0;
    for (int number = 0; ok && number < SEEDS; number++)
        ok = write_seed(number, &seed);
    if (!ok)
        perror(argv[1]);
    return !ok;
}
