/* disk_seeds FOLDER writes scripts for disk_fuzz: fill both shelves, do one thing to a file, and
 * use them again, before and after a restart. */
#include <limits.h>
#include <stdint.h>
#include <stdio.h>

/* Large entries reach the limit. */
static void write_uses(FILE *file, int first, int large)
{
    for (int i = 0; i < 4; i++)
        fwrite((uint8_t[]){i % 2 << 5, first + 8 * i, 7, large ? 0xc0 : 0x01, 0}, 5, 1, file);
}

int main(int argc, char **argv)
{
    static const uint8_t operands[] = {0, 9, 0, 8, 1, 2, 3, 4, 5, 6, 7, 8};
    static const int operand_sizes[8] = {4, 6, 12, 7, 3, 0, 0, 0};
    for (int seed = 0; argc == 2 && seed < 48; seed++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/%d", argv[1], seed);
        FILE *file = fopen(path, "wb");
        if (!file) {
            perror(path);
            return 1;
        }
        write_uses(file, 0, seed / 24);
        fputc(seed % 24, file);
        fwrite(operands, 1, operand_sizes[seed % 8], file);
        write_uses(file, 1, seed / 24);
        fputc(7, file);
        write_uses(file, 2, seed / 24);
        fclose(file);
    }
    return argc != 2;
}
