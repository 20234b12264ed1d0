#include "kernels/jpeg/huffman.h"

/* One code of a table. */
struct word {
    int code, length;
    int size; /* of the value that follows */
    int advance;
};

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

static inline void fill(struct jpeg_step *steps, int count, struct jpeg_step step)
{
    for (int i = 0; i < count; i++)
        memcpy(&steps[i], &step, sizeof(step));
}

static const struct word no_word;

/* Enters the steps that take `first` with each of its values, and then `last`, if they fit. */
static inline void enter(struct jpeg_step *table, int width, const struct word *first,
                         const struct word *last)
{
    int length = first->length + first->size + last->length, signs = last->size > 0;
    int spare = width - length - signs, bits = length + last->size;
    if (spare < 0 || bits > JPEG_STEP_BITS)
        return;

    struct jpeg_step step = {
        .advance = first->advance + (last->advance ? last->advance : 1),
        .finish = last->advance ? 0 : JPEG_FINISH,
        .bits = bits,
        .shift = 64 - bits,
    };
    for (int extra = 0; extra < 1 << first->size; extra++) {
        int code = (first->code << first->size | extra) << last->length | last->code;
        int value = jpeg_extend(extra, first->size);
        step.firsts[0] = (int8_t)(first->advance == 1 ? value : 0);
        step.firsts[1] = (int8_t)(first->advance == 2 ? value : 0);
        struct jpeg_step *steps = table + (code << (spare + signs));
        step.bias = (int16_t)(-(code << last->size));
        fill(steps + (signs << spare), 1 << spare, step);
        step.bias = (int16_t)(step.bias + 1 - (1 << last->size)); /* a first bit of 0 is a minus */
        fill(steps, 1 << spare, step);
    }
}

static void enter_pairs(struct jpeg_step *table, int width, const struct word *first,
                        const struct word *words, int count)
{
    if (first->size < 1 || first->size > 7 || first->advance > JPEG_FIRSTS)
        return;
    for (int i = 0; i < count && first->length + first->size + words[i].length <= width; i++)
        enter(table, width, first, &words[i]);
}

void jpeg_fill_steps(struct jpeg_step *singles, struct jpeg_step *pairs, int width,
                     const struct jpeg_codebook *book)
{
    struct word words[256];
    int count = list_words(words, width, book);

    memset(singles, 0, sizeof(*singles) << width);
    for (int i = 0; i < count; i++)
        enter(singles, width, &no_word, &words[i]);
    if (!pairs)
        return;
    memcpy(pairs, singles, sizeof(*singles) << width);
    for (int i = 0; i < count; i++)
        enter_pairs(pairs, width, &words[i], words, count);
}
