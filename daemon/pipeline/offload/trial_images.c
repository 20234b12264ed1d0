#include "daemon/pipeline/offload/trial_images.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include "kernels/image.h"
#include "kernels/random.h"

#define WIDTH 101
#define HEIGHT 141
#define ROOM (4 * WIDTH * HEIGHT) /* more than any of them takes */

static const struct kind {
    int channels, across, down, restart_interval;
} kinds[TRIAL_IMAGES] = {{3, 1, 1, 0}, {3, 2, 2, 0}, {3, 2, 1, 0},
                         {3, 1, 2, 0}, {1, 1, 1, 0}, {3, 2, 2, 3}};

struct failing {
    struct jpeg_error_mgr manager;
    jmp_buf way_out;
};

static void give_up(j_common_ptr writer)
{
    longjmp(CONTAINER_OF(writer->err, struct failing, manager)->way_out, 1);
}

/* Slopes with steps in them, and noise that grows downwards, so that codes of all lengths occur. */
static void paint_row(uint8_t *row, int y, int channels, struct draws *draws)
{
    for (int i = 0; i < WIDTH * channels; i++) {
        int x = i / channels, c = i % channels;
        row[i] = 20 + (x * (c + 1) + y * (3 - c)) % 150 + draw_below(draws, 1 + y / 2);
    }
}

static void write_image(struct jpeg_compress_struct *writer, struct trial_image *image,
                        unsigned number)
{
    struct kind kind = kinds[number];
    unsigned long size = ROOM;
    jpeg_create_compress(writer);
    jpeg_mem_dest(writer, &image->data, &size);
    writer->image_width = WIDTH;
    writer->image_height = HEIGHT;
    writer->input_components = kind.channels;
    writer->in_color_space = kind.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(writer);
    jpeg_set_quality(writer, 95 - 5 * (int)number, TRUE);
    writer->comp_info[0].h_samp_factor = kind.across;
    writer->comp_info[0].v_samp_factor = kind.down;
    writer->restart_interval = kind.restart_interval;
    jpeg_start_compress(writer, TRUE);
    struct draws draws = {.seed = number};
    for (int y = 0; y < HEIGHT; y++) {
        uint8_t row[3 * WIDTH];
        paint_row(row, y, kind.channels, &draws);
        jpeg_write_scanlines(writer, (JSAMPROW[]){row}, 1);
    }
    jpeg_finish_compress(writer);
    image->size = size;
}

static bool try_writing(struct jpeg_compress_struct *writer, struct failing *failing,
                        struct trial_image *image, unsigned number)
{
    if (setjmp(failing->way_out))
        return false;
    write_image(writer, image, number);
    return true;
}

int trial_image_make(struct trial_image *image, unsigned number, struct error *err)
{
    struct failing failing;
    struct jpeg_compress_struct writer = {.err = jpeg_std_error(&failing.manager)};
    failing.manager.error_exit = give_up;
    image->data = calloc(1, ROOM + ROW_SLACK);
    bool written = image->data && try_writing(&writer, &failing, image, number);
    jpeg_destroy_compress(&writer);
    return written ? 0 : error_no_memory(err);
}
