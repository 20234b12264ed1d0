/* index_seeds FOLDER writes scripts for index_fuzz: fill a store, do one thing to it, use it again.
 */
#include <limits.h>
#include <stdint.h>
#include <stdio.h>

/* Enough small records to double the table, or enough large ones to reach the limit. */
static void write_uses(FILE *file, int first, int large)
{
    for (int i = 0; i < (large ? 15 : 3); i++)
        fwrite((uint8_t[]){0, first + 16 * i, large ? 3 : 255, large ? 0x4e : 0x08, 0}, 5, 1, file);
}

int main(int argc, char **argv)
{
    static const uint8_t operands[] = {16, 0, 0, 8, 1, 2, 3, 4, 5, 6, 7, 8};
    static const int operand_sizes[8] = {4, 4, 12, 7, 3, 0, 2, 0};
    for (int seed = 0; argc == 2 && seed < 32; seed++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/%d", argv[1], seed);
        FILE *file = fopen(path, "wb");
        if (!file) {
            perror(path);
            return 1;
        }
        write_uses(file, 0, seed / 16);
        fputc(seed % 16, file);
        fwrite(operands, 1, operand_sizes[seed % 8], file);
        write_uses(file, 1, seed / 16);
        fclose(file);
    }
    return argc != 2;
}
