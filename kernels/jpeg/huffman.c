#include "kernels/jpeg/huffman.h"

#include <stdlib.h>

/* One code of a table. */
struct word {
    int code, length;
    int size; /* of the value that follows */
    int advance;
};

void jpeg_codebook_init(struct jpeg_codebook *book, const struct jpeg_code *code, bool ac)
{
    int next = 0, place = 0;
    for (int i = 0; i < 16; i++) {
        book->offsets[i] = place - next;
        place += code->counts[i];
        next += code->counts[i];
        book->limits[i] = next << (15 - i);
        next *= 2;
    }
    book->code = code;
    book->ac = ac;
}

/* Lists the codes of up to `width` bits, shortest first. */
static int list_words(struct word words[256], int width, const struct jpeg_codebook *book)
{
    int count = 0;
    for (int length = 1; length <= width; length++) {
        for (int i = 0; i < book->code->counts[length - 1]; i++, count++) {
            int symbol = book->code->symbols[count];
            words[count] = (struct word){count - book->offsets[length - 1], length, symbol & 15,
                                         jpeg_advance(symbol, book->ac)};
        }
    }
    return count;
}

static void fill(struct jpeg_step *steps, int count, struct jpeg_step step)
{
    for (int i = 0; i < count; i++)
        memcpy(&steps[i], &step, sizeof(step));
}

/* Enters `word` after what `first` has taken, whose bits are `prefix`, if it fits. */
static inline void enter(struct jpeg_step *table, int width, struct jpeg_step first, int prefix,
                         const struct word *word, bool ac)
{
    int largest = (1 << word->size) - 1;
    int length = first.bits + word->length, spare = width - length;
    int magnitude = ac ? first.magnitude + largest : 0;
    if (spare < (word->size > 0) || length + word->size > JPEG_STEP_BITS || magnitude > UINT8_MAX)
        return;

    int code = prefix << word->length | word->code;
    struct jpeg_step step = first;
    step.bits = length + word->size;
    step.advance += word->advance;
    step.finish = word->advance ? 0 : 63;
    step.magnitude = magnitude;
    step.bias = (int16_t)(-(code << word->size));
    struct jpeg_step *steps = table + (code << spare);
    if (word->size == 0) {
        fill(steps, 1 << spare, step);
        return;
    }
    int half = 1 << (spare - 1);
    fill(steps + half, half, step);
    step.bias = (int16_t)(step.bias - largest); /* a value that starts with 0 is negative */
    fill(steps, half, step);
}

static void enter_pairs(struct jpeg_step *pairs, int width, const struct word *word,
                        const struct word *words, int count)
{
    int bits = word->length + word->size;
    if (bits >= width || word->size > 7 || !word->advance || word->advance > JPEG_FIRST_ADVANCE)
        return;

    for (int extra = 0; extra < 1 << word->size; extra++) {
        int value = jpeg_extend(extra, word->size);
        struct jpeg_step first = {
            .bits = bits,
            .advance = word->advance,
            .first_advance = word->advance,
            .first_value = (int8_t)value,
            .magnitude = abs(value),
        };
        for (int i = 0; i < count && bits + words[i].length <= width; i++)
            enter(pairs, width, first, word->code << word->size | extra, &words[i], true);
    }
}

void jpeg_fill_steps(struct jpeg_step *singles, struct jpeg_step *pairs, int width,
                     const struct jpeg_codebook *book)
{
    struct word words[256];
    int count = list_words(words, width, book);

    /* A lone symbol's "first value" is a zero for the next coefficient, which is still unset. */
    memset(singles, 0, sizeof(*singles) << width);
    for (int i = 0; i < count; i++)
        enter(singles, width, (struct jpeg_step){.first_advance = 1}, 0, &words[i], book->ac);
    if (!pairs)
        return;
    memcpy(pairs, singles, sizeof(*singles) << width);
    for (int i = 0; i < count; i++)
        enter_pairs(pairs, width, &words[i], words, count);
}
