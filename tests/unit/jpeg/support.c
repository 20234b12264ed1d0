#include "tests/unit/jpeg/support.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <jpeglib.h>

/* Never NULL, and never zeros that a test could come to rely on. */
static void *allocate(size_t size)
{
    static uint8_t filling;
    void *memory = malloc(size ? size : 1);
    if (!memory)
        abort();
    return memset(memory, filling += 85, size);
}

/* The end of one buffer: ASan sees an overrun, and it holds what the last call left there. */
static void *borrow_scratch(size_t size)
{
    static uint8_t *buffer;
    static size_t capacity;
    if (size > capacity) {
        free(buffer);
        buffer = allocate(capacity = size);
    }
    return buffer + capacity - size;
}

struct file file_copy(const uint8_t *data, size_t size)
{
    return (struct file){memcpy(allocate(size + JPEG_SLACK), data, size), size};
}

struct file file_read(const char *path)
{
    struct stat status;
    FILE *stream = fopen(path, "rb");
    if (!stream || fstat(fileno(stream), &status) != 0) {
        perror(path);
        exit(1);
    }
    struct file file = {allocate(status.st_size + JPEG_SLACK), 0};
    file.size = fread(file.data, 1, status.st_size, stream);
    fclose(stream);
    return file;
}

int random_between(uint64_t *seed, int low, int high)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return low + (int)((*seed >> 32) * (uint64_t)(high - low + 1) >> 32);
}

static void random_extent(uint64_t *seed, int side, int *start, int *length)
{
    int kind = random_between(seed, 0, 7);
    *length = kind == 0 ? 1 : kind == 1 ? side : random_between(seed, 1, side);
    kind = random_between(seed, 0, 5);
    *start = kind == 0 ? 0 : kind == 1 ? side - *length : random_between(seed, 0, side - *length);
}

struct rect random_crop(uint64_t *seed, int width, int height)
{
    struct rect crop;
    random_extent(seed, width, &crop.x, &crop.width);
    random_extent(seed, height, &crop.y, &crop.height);
    return crop;
}

struct recipe random_recipe(uint64_t *seed, int longest_side)
{
    struct recipe recipe = {0};
    recipe.width = random_between(seed, 1, longest_side);
    recipe.height = random_between(seed, 1, longest_side);
    recipe.sampling = random_between(seed, 0, SAMPLING_COUNT - 1);
    recipe.texture =
        random_between(seed, 0, 1) ? PHOTO : random_between(seed, 1, TEXTURE_COUNT - 1);
    recipe.quality = random_between(seed, 0, 5) ? random_between(seed, 20, 99) : 100;
    recipe.restart_interval = random_between(seed, 0, 1) ? 0 : 1 << random_between(seed, 0, 8);
    recipe.restart_interval += random_between(seed, 0, recipe.restart_interval / 2);
    recipe.optimise = random_between(seed, 0, 1);
    return recipe;
}

static uint8_t paint(const struct recipe *recipe, uint64_t *seed, int x, int y, int channel)
{
    if (recipe->texture == PHOTO) {
        int edge = (x + 2 * y + 11 * channel) / 29 % 2 * 90;
        return (x * (channel + 1) + y * (3 - channel)) % 150 + edge + random_between(seed, 0, 15);
    }
    if (recipe->texture == FLAT || (recipe->texture == LOPSIDED && y < recipe->height * 3 / 4))
        return 40 + 70 * channel;
    return 255 * random_between(seed, 0, 1);
}

struct encoder {
    struct jpeg_compress_struct jpeg;
    struct jpeg_error_mgr errors;
    unsigned char *data;
    unsigned long size;
};

static void start_encoder(struct encoder *encoder, int width, int height, bool grey)
{
    *encoder = (struct encoder){0};
    encoder->jpeg.err = jpeg_std_error(&encoder->errors);
    encoder->errors.trace_level = -1; /* coarse quantisers are meant */
    jpeg_create_compress(&encoder->jpeg);
    jpeg_mem_dest(&encoder->jpeg, &encoder->data, &encoder->size);
    encoder->jpeg.image_width = width;
    encoder->jpeg.image_height = height;
    encoder->jpeg.input_components = grey ? 1 : 3;
    encoder->jpeg.in_color_space = grey ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&encoder->jpeg);
}

static struct file finish_encoder(struct encoder *encoder)
{
    jpeg_finish_compress(&encoder->jpeg);
    jpeg_destroy_compress(&encoder->jpeg);
    struct file file = file_copy(encoder->data, encoder->size);
    free(encoder->data);
    return file;
}

struct file encode(struct recipe recipe)
{
    struct encoder encoder;
    struct jpeg_compress_struct *jpeg = &encoder.jpeg;
    start_encoder(&encoder, recipe.width, recipe.height, recipe.sampling == GREY);
    jpeg_set_quality(jpeg, recipe.quality, FALSE);
    jpeg->comp_info[0].h_samp_factor =
        1 + (recipe.sampling == YCC_422 || recipe.sampling == YCC_420);
    jpeg->comp_info[0].v_samp_factor =
        1 + (recipe.sampling == YCC_440 || recipe.sampling == YCC_420);
    jpeg->restart_interval = recipe.restart_interval;
    jpeg->optimize_coding = recipe.optimise;
    if (recipe.adjust)
        recipe.adjust(jpeg);
    jpeg_start_compress(jpeg, TRUE);

    int channels = jpeg->input_components;
    uint8_t *row = allocate((size_t)recipe.width * channels);
    uint64_t seed = recipe.quality;
    for (int y = 0; y < recipe.height; y++) {
        for (int x = 0; x < recipe.width; x++)
            for (int channel = 0; channel < channels; channel++)
                row[x * channels + channel] = paint(&recipe, &seed, x, y, channel);
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    free(row);
    return finish_encoder(&encoder);
}

struct file encode_block(const int16_t coefficients[64], int quantiser)
{
    struct encoder encoder;
    struct jpeg_compress_struct *jpeg = &encoder.jpeg;
    j_common_ptr common = (j_common_ptr)jpeg;
    start_encoder(&encoder, 8, 8, true);
    for (int i = 0; i < 64; i++)
        jpeg->quant_tbl_ptrs[0]->quantval[i] = quantiser;
    jvirt_barray_ptr array = jpeg->mem->request_virt_barray(common, JPOOL_IMAGE, TRUE, 1, 1, 1);
    jpeg_write_coefficients(jpeg, &array);
    memcpy(jpeg->mem->access_virt_barray(common, array, 0, 1, TRUE)[0], coefficients,
           sizeof(JBLOCK));
    return finish_encoder(&encoder);
}

static void give_up(j_common_ptr jpeg)
{
    longjmp(*(jmp_buf *)jpeg->client_data, 1);
}

static void give_up_on_warning(j_common_ptr jpeg, int level)
{
    if (level < 0)
        give_up(jpeg);
}

static bool try_decode(struct jpeg_decompress_struct *jpeg, struct picture *picture)
{
    if (setjmp(*(jmp_buf *)jpeg->client_data))
        return false;
    jpeg_read_header(jpeg, TRUE);
    jpeg->scale_denom = 1U << picture->halvings;
    jpeg_start_decompress(jpeg);
    size_t stride = (size_t)jpeg->output_width * jpeg->output_components;
    *picture = (struct picture){allocate(stride * jpeg->output_height), jpeg->output_width,
                                jpeg->output_height, jpeg->output_components, picture->halvings};
    while (jpeg->output_scanline < jpeg->output_height) {
        uint8_t *row = picture->levels + stride * jpeg->output_scanline;
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_decompress(jpeg);
    return true;
}

struct picture oracle_decode(struct file file)
{
    return oracle_decode_reduced(file, 0);
}

struct picture oracle_decode_reduced(struct file file, int halvings)
{
    jmp_buf escape;
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors), .client_data = &escape};
    errors.error_exit = give_up;
    errors.emit_message = give_up_on_warning;
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, file.data, file.size);

    struct picture picture = {.halvings = halvings};
    if (!try_decode(&jpeg, &picture)) {
        free(picture.levels);
        picture.levels = NULL;
    }
    jpeg_destroy_decompress(&jpeg);
    return picture;
}

enum jpeg_status index_file(const struct jpeg_dsp *dsp, struct file file, struct indexed *indexed)
{
    indexed->index = NULL;
    enum jpeg_status status = jpeg_parse(&indexed->header, file.data, file.size);
    if (status != JPEG_OK)
        return status;

    indexed->index_size = jpeg_index_size(&indexed->header, file.size);
    indexed->index = allocate(indexed->index_size);
    void *scratch = borrow_scratch(jpeg_index_scratch_size(&indexed->header, NULL));
    return jpeg_build_index(dsp, &indexed->header, file.data, file.size, indexed->index, NULL,
                            scratch);
}

struct comparison {
    struct picture expected;
    struct rect crop;
    int rows;
    bool same;
};

static bool same_row(const uint8_t *row, const uint8_t *expected, int width, int channels)
{
    int differences = 0;
    for (int x = 0; x < width; x++)
        differences |= row[x] ^ expected[x * channels];
    (void)*(const volatile uint8_t *)&row[width + ROW_SLACK - 1]; /* for ASan to judge */
    return differences == 0;
}

static void compare_strip(void *context, const struct planes *strip)
{
    struct comparison *c = context;
    int channels = c->expected.channels;
    c->same &= strip->width == c->crop.width && strip->channels == channels && strip->height > 0 &&
               strip->height <= 17 && c->rows + strip->height <= c->crop.height;
    for (int y = 0; y < strip->height && c->same; y++) {
        size_t pixel = (size_t)(c->crop.y + c->rows + y) * c->expected.width + c->crop.x;
        for (int channel = 0; channel < channels; channel++)
            c->same &=
                same_row(strip->data[channel] + y * strip->stride,
                         c->expected.levels + pixel * channels + channel, strip->width, channels);
    }
    c->rows += strip->height;
}

enum jpeg_status decode_and_compare(const struct jpeg_dsp *dsp, struct file file,
                                    const struct indexed *indexed, struct rect crop,
                                    struct picture expected, bool *same)
{
    *same = false;
    struct jpeg_source source = {.header = &indexed->header,
                                 .index = indexed->index,
                                 .index_size = indexed->index_size,
                                 .size = file.size};
    struct rect full = jpeg_full_size(&indexed->header, crop, expected.halvings);
    enum jpeg_status status = jpeg_needed_bytes(&source, full);
    if (status != JPEG_OK)
        return status;

    struct file part = file_copy(file.data + source.offset, source.size);
    source.data = part.data;
    struct comparison comparison = {expected, crop, 0, true};
    struct jpeg_request request = {full, expected.halvings, {compare_strip, &comparison}};
    void *scratch = borrow_scratch(jpeg_decode_scratch_size(&indexed->header, full));
    status = jpeg_decode(dsp, &source, request, scratch);
    *same = comparison.same && comparison.rows == crop.height;
    free(part.data);
    return status;
}

enum jpeg_status visit_and_compare(const struct jpeg_dsp *dsp, struct file file,
                                   const struct indexed *indexed, struct rect crop,
                                   struct picture expected, bool *same)
{
    const struct jpeg_header *header = &indexed->header;
    struct comparison comparison = {expected, crop, 0, expected.levels != NULL};
    struct jpeg_request request = {jpeg_full_size(header, crop, expected.halvings),
                                   expected.halvings,
                                   {compare_strip, &comparison}};
    uint8_t *index = allocate(indexed->index_size);
    void *scratch = borrow_scratch(jpeg_index_scratch_size(header, &request));
    enum jpeg_status status =
        jpeg_build_index(dsp, header, file.data, file.size, index, &request, scratch);
    *same = status == JPEG_OK && comparison.same && comparison.rows == crop.height &&
            memcmp(index, indexed->index, indexed->index_size) == 0;
    free(index);
    return status;
}
