#include "proto/text.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

size_t utf8_decode(const char *text, uint32_t *point)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    *point &= 0x7f >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *point >= 0xd800 && *point < 0xe000;
    return *point >= least[length] && *point <= 0x10ffff && !surrogate ? length : 0;
}

/* Not control characters, nor those that end a line or turn the text around it. */
static bool is_plain(uint32_t point)
{
    return point >= ' ' && !(point >= 0x7f && point < 0xa0) &&
           !(point >= 0x2028 && point <= 0x202e) && !(point >= 0x2066 && point <= 0x2069);
}

char *printable(char *out, size_t size, const char *text)
{
    size_t used = 0;
    while (*text && used + 4 < size) {
        uint32_t point;
        size_t length = utf8_decode(text, &point);
        if (length && is_plain(point)) {
            memcpy(out + used, text, length);
            used += length;
            text += length;
        } else {
            used += snprintf(out + used, 5, "\\x%02x", (unsigned char)*text++);
        }
    }
    out[used] = 0;
    return out;
}
