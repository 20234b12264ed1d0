/* What the JPEG decoder's tests, fuzzer and benchmark share: files, libjpeg-turbo as their encoder
 * and oracle, and the decoder behind allocations of exactly the promised sizes. */
#pragma once

#include "kernels/jpeg/jpeg.h"

/* Owns `data`, which is followed by JPEG_SLACK bytes. */
struct file {
    uint8_t *data;
    size_t size;
};

struct file file_copy(const uint8_t *data, size_t size);
struct file file_read(const char *path);

/* From `low` to `high`, both included. */
int random_between(uint64_t *seed, int low, int high);

/* Often one pixel wide or high, or against an edge. */
struct rect random_crop(uint64_t *seed, int width, int height);

enum sampling {
    GREY,
    YCC_444,
    YCC_422,
    YCC_420,
    YCC_440,
    SAMPLING_COUNT
};

enum texture {
    PHOTO,    /* gradients, edges and some noise */
    NOISE,    /* each level 0 or 255: the longest codes and the largest coefficients */
    FLAT,     /* two bits a block, and Huffman codes that never fall back into step */
    LOPSIDED, /* flat above and noise below */
    TEXTURE_COUNT
};

struct jpeg_compress_struct;

struct recipe {
    int width, height;
    enum sampling sampling;
    enum texture texture;
    int quality;
    int restart_interval;
    bool optimise;
    void (*adjust)(struct jpeg_compress_struct *encoder); /* may be NULL */
};

struct recipe random_recipe(uint64_t *seed, int longest_side);
struct file encode(struct recipe recipe);

/* A grey file of one block. The coefficients are row by row. */
struct file encode_block(const int16_t coefficients[64], int quantiser);

/* Interleaved levels. */
struct picture {
    uint8_t *levels;
    int width, height, channels;
    int halvings;
};

/* libjpeg-turbo's pixels. `levels` is NULL if it fails or warns. */
struct picture oracle_decode(struct file file);
struct picture oracle_decode_reduced(struct file file, int halvings);

struct indexed {
    struct jpeg_header header;
    uint8_t *index; /* owned; may be NULL */
    size_t index_size;
};

enum jpeg_status index_file(const struct jpeg_dsp *dsp, struct file file, struct indexed *indexed);

/* Decodes a crop from a copy of just the bytes that it needs. Sets `same` if the sink got exactly
 * that crop of `expected`. */
enum jpeg_status decode_and_compare(const struct jpeg_dsp *dsp, struct file file,
                                    const struct indexed *indexed, struct rect crop,
                                    struct picture expected, bool *same);

/* The same on a first visit, which must also give the same index. `indexed` has been through
 * jpeg_build_index, whatever its verdict. `expected.levels` may be NULL. */
enum jpeg_status visit_and_compare(const struct jpeg_dsp *dsp, struct file file,
                                   const struct indexed *indexed, struct rect crop,
                                   struct picture expected, bool *same);
