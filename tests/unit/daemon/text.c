#include "proto/text.h"

#include "tests/unit/daemon/suite.h"

START_TEST(any_bytes_become_printable_utf8)
{
    static const char *const pairs[][2] = {
        {"caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80", "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x98\x80"},
        {"\n\x1b\x7f\xc2\x9b", "\\x0a\\x1b\\x7f\\xc2\\x9b"},
        {"\xc0\xaf\xe0\x80\xaf", "\\xc0\\xaf\\xe0\\x80\\xaf"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},
        {"\xe2\x82", "\\xe2\\x82"},
    };
    char out[64];
    for (size_t i = 0; i < sizeof(pairs) / sizeof(pairs[0]); i++)
        ck_assert_str_eq(printable(out, sizeof(out), pairs[i][0]), pairs[i][1]);
}
END_TEST

START_TEST(text_is_cut_between_characters)
{
    char out[8];
    ck_assert_str_eq(printable(out, sizeof(out), "abc\xf0\x9f\x98\x80z"), "abc\xf0\x9f\x98\x80");
    ck_assert_str_eq(printable(out, sizeof(out), "abcd\xf0\x9f\x98\x80"), "abcd");
    ck_assert_str_eq(printable(out, sizeof(out), "\xff\xff"), "\\xff");
}
END_TEST

TCase *text_case(void)
{
    return CASE("text", any_bytes_become_printable_utf8, text_is_cut_between_characters);
}
