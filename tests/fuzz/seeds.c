#include "tests/fuzz/seeds.h"

static char name[16];

const char *seed_begin(void)
{
    static int number;
    snprintf(name, sizeof(name), "%d", number++);
    unlink(name);
    return name;
}

void seed_append(const void *data, size_t size)
{
    AUTO_CLOSE int fd = open(name, O_WRONLY | O_APPEND | O_CREAT, 0666);
    require(write(fd, data, size) == (ssize_t)size, "cannot write a seed");
}

void seed_step(uint8_t code, uint16_t offset, const int operand_sizes[8])
{
    const uint8_t step[] = {code, offset >> 8, offset & 0xff, 0, 8, 1, 2, 3, 4, 5, 6, 7, 8};
    seed_append(step, 1 + operand_sizes[code % 8]);
}

int main(int argc, char **argv)
{
    if (argc != 2 || chdir(argv[1]) < 0) {
        fprintf(stderr, "usage: %s FOLDER, which must exist\n", argv[0]);
        return 2;
    }
    write_seeds();
    return 0;
}
