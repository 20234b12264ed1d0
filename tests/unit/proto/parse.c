#include "proto/parse.h"

#include "tests/unit/proto/suite.h"

static struct error err;

START_TEST(numbers)
{
    static const char *const wrong[] = {"",    "-1",   "+5",  " 5",   "5 ",
                                        "5.0", "0x10", "1e3", "five", "18446744073709551616"};
    uint64_t number = 7;
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        EXPECT_ERROR(parse_number(wrong[i], 0, UINT64_MAX, &number, &err), err, ERROR_ARGUMENT,
                     wrong[i]);
    EXPECT_ERROR(parse_number("1", 2, 9, &number, &err), err, ERROR_ARGUMENT, "from 2 to 9");
    EXPECT_ERROR(parse_number("10", 2, 9, &number, &err), err, ERROR_ARGUMENT, "from 2 to 9");
    ck_assert_uint_eq(number, 7);
    ck_assert(parse_number("010", 10, 10, &number, &err) == 0 && number == 10);
    ck_assert_int_eq(parse_number("18446744073709551615", 0, UINT64_MAX, &number, &err), 0);
    ck_assert_uint_eq(number, UINT64_MAX);
}
END_TEST

START_TEST(sizes)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } right[] = {{"0", 0},
                 {"4096", 4096},
                 {"12B", 12},
                 {"3k", 3 * KIB},
                 {"512M", 512 * MIB},
                 {"8GB", 8 * GIB},
                 {"2 T", 2048 * GIB},
                 {".5K", 512},
                 {"1.5GiB", 1536 * MIB}};
    static const char *const wrong[] = {"",    "G",    "-1G", "1e9", "0x10",   "inf",
                                        "nan", "1..5", "8X",  "8GG", "8G now", "9999999T"};
    uint64_t bytes;
    for (size_t i = 0; i < COUNT_OF(right); i++)
        ck_assert_msg(parse_size(right[i].text, &bytes, &err) == 0 && bytes == right[i].bytes, "%s",
                      right[i].text);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        EXPECT_ERROR(parse_size(wrong[i], &bytes, &err), err, ERROR_ARGUMENT, wrong[i]);
}
END_TEST

START_TEST(choices)
{
    static const char *const wrong[] = {"", "avx", "avx22", "c|avx2", "|"};
    ck_assert_int_eq(parse_choice("c", "c|avx2|avx512", &err), 0);
    ck_assert_int_eq(parse_choice("AVX512", "c|avx2|avx512", &err), 2);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        EXPECT_ERROR(parse_choice(wrong[i], "c|avx2|avx512", &err), err, ERROR_ARGUMENT,
                     "expected c|avx2|avx512");
}
END_TEST

START_TEST(a_long_path_never_pushes_out_the_cause)
{
    char path[5000] = {0};
    memset(path, 'p', sizeof(path) - 1);
    errno = ENOENT;
    EXPECT_ERROR(error_from_errno(&err, "cannot open"), err, ERROR_SYSTEM, "open: No such file");
    EXPECT_ERROR(error_context(&err, "%s", path), err, ERROR_SYSTEM,
                 "ppp: cannot open: No such file or directory");
}
END_TEST

TCase *parse_case(void)
{
    return CASE("parse", numbers, sizes, choices, a_long_path_never_pushes_out_the_cause);
}
