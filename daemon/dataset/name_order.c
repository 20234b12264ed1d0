#include "daemon/dataset/name_order.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base.h"
#include "proto/text.h"

#define ASCII 128
#define FEW_NAMES 4
#define MAX_SPLITS 24 /* bounds the stack */

static uint32_t next_point(const char **text)
{
    uint32_t point;
    size_t length = utf8_decode(*text, &point);
    if (length == 0)
        point = 0xdc00 + (unsigned char)**text;
    *text += length ?: 1;
    return point;
}

int compare_names(const char *left, const char *right)
{
    while (*left == *right && *left > 0 && *left < 0x7f)
        left++, right++;
    for (;;) {
        uint32_t first = next_point(&left), second = next_point(&right);
        if (first != second || first == 0)
            return (first > second) - (first < second);
    }
}

static int by_offset(const void *left, const void *right, void *text)
{
    return compare_names((char *)text + *(const uint64_t *)left,
                         (char *)text + *(const uint64_t *)right);
}

static void sort_by_comparing(uint64_t *offsets, size_t count, const uint8_t *text)
{
    qsort_r(offsets, count, sizeof(*offsets), by_offset, (void *)text);
}

/* Splits the names by their first byte that differs, for as long as all bytes are ASCII. Unlike a
 * comparison, that has no branch to mispredict. */
static void sort_by_bytes(uint64_t *offsets, uint64_t *spare, size_t count, const uint8_t *text,
                          unsigned splits)
{
    unsigned low, high;
    for (;; text++) {
        low = UINT8_MAX, high = 0;
        for (size_t i = 0; i < count; i++) {
            low = MIN(low, text[offsets[i]]);
            high = MAX(high, text[offsets[i]]);
        }
        if (high == 0 || high >= ASCII || count <= FEW_NAMES || splits == MAX_SPLITS) {
            sort_by_comparing(offsets, count, text);
            return;
        }
        if (low < high)
            break;
    }

    size_t next[ASCII + 1] = {0};
    for (size_t i = 0; i < count; i++)
        next[text[offsets[i]] + 1]++;
    for (unsigned byte = low; byte < high; byte++)
        next[byte + 1] += next[byte];
    for (size_t i = 0; i < count; i++)
        spare[next[text[offsets[i]]]++] = offsets[i];
    memcpy(offsets, spare, count * sizeof(*offsets));

    for (size_t byte = low, start = 0; byte <= high; start = next[byte++])
        if (byte != 0 && next[byte] - start > 1)
            sort_by_bytes(offsets + start, spare, next[byte] - start, text + 1, splits + 1);
}

void sort_by_name(uint64_t *offsets, size_t count, const char *text)
{
    AUTO_FREE uint64_t *spare = reallocarray(NULL, count, sizeof(*spare));
    if (spare)
        sort_by_bytes(offsets, spare, count, (const uint8_t *)text, 0);
    else
        sort_by_comparing(offsets, count, (const uint8_t *)text);
}
