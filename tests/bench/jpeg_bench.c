/* Times the seek-index decoder beside libjpeg-turbo, on RandomResizedCrop's crops.
 *
 *     jpeg_bench [--plain] FILE...
 *
 * Each figure is the mean over the files of the least thread CPU time in several passes. A pass
 * takes every file in turn, so that neither caches nor branch predictors have just seen it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <jpeglib.h>

#include "kernels/cpu.h"
#include "tests/unit/jpeg/support.h"

#define PASSES 7
#define CROPS 3

struct sample {
    struct file file;
    struct indexed indexed;
    struct rect crops[CROPS];
};

static struct jpeg_dsp dsp;
static uint8_t scratch[32 << 20];

static struct rect random_resized_crop(uint64_t *seed, int width, int height)
{
    for (int attempt = 0; attempt < 10; attempt++) {
        double area = 1e-4 * random_between(seed, 800, 10000) * width * height;
        double ratio = pow(4.0 / 3, 1e-4 * random_between(seed, -10000, 10000));
        int w = (int)lround(sqrt(area * ratio)), h = (int)lround(sqrt(area / ratio));
        if (w > 0 && w <= width && h > 0 && h <= height) {
            int x = random_between(seed, 0, width - w);
            return (struct rect){x, random_between(seed, 0, height - h), w, h};
        }
    }
    return (struct rect){0, 0, width, height};
}

static void require(enum jpeg_status status)
{
    if (status != JPEG_OK) {
        fprintf(stderr, "jpeg_bench: an accepted file is now %s\n", jpeg_status_name(status));
        exit(1);
    }
}

static void drop_strip(void *context, const struct planes *strip)
{
    (void)context;
    (void)strip;
}

static void survey(const struct sample *sample, const struct jpeg_request *request)
{
    struct jpeg_header header;
    require(jpeg_parse(&header, sample->file.data, sample->file.size));
    require(jpeg_build_index(&dsp, &header, sample->file.data, sample->file.size,
                             sample->indexed.index, request, scratch));
}

static void build_index(const struct sample *sample, struct rect crop)
{
    (void)crop;
    survey(sample, NULL);
}

static void visit_first(const struct sample *sample, struct rect crop)
{
    survey(sample, &(struct jpeg_request){crop, 0, {drop_strip, NULL}});
}

static void decode_indexed(const struct sample *sample, struct rect crop)
{
    struct jpeg_header header;
    require(jpeg_parse(&header, sample->file.data, sample->file.size));
    struct jpeg_source source = {.header = &header,
                                 .index = sample->indexed.index,
                                 .index_size = sample->indexed.index_size,
                                 .data = sample->file.data,
                                 .size = sample->file.size};
    require(
        jpeg_decode(&dsp, &source, (struct jpeg_request){crop, 0, {drop_strip, NULL}}, scratch));
}

static void crop_and_skip(const struct sample *sample, struct rect crop)
{
    struct jpeg_error_mgr errors;
    struct jpeg_decompress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_decompress(&jpeg);
    jpeg_mem_src(&jpeg, sample->file.data, sample->file.size);
    jpeg_read_header(&jpeg, TRUE);
    jpeg_start_decompress(&jpeg);
    JDIMENSION x = crop.x, width = crop.width;
    jpeg_crop_scanline(&jpeg, &x, &width);
    jpeg_skip_scanlines(&jpeg, crop.y);
    for (int y = 0; y < crop.height; y++)
        jpeg_read_scanlines(&jpeg, &(uint8_t *){scratch}, 1);
    jpeg_destroy_decompress(&jpeg);
}

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return 1e6 * (double)now.tv_sec + 1e-3 * (double)now.tv_nsec;
}

static void report(const char *label, void (*run)(const struct sample *, struct rect),
                   const struct sample *samples, int count, int crops)
{
    int cases = count * crops;
    double *least = calloc(cases, sizeof(*least)), total = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        for (int i = 0; i < cases; i++) {
            const struct sample *sample = &samples[i % count];
            double start = microseconds();
            run(sample, sample->crops[i / count]);
            double time = microseconds() - start;
            least[i] = pass == 0 ? time : fmin(least[i], time);
        }
    }
    for (int i = 0; i < cases; i++)
        total += least[i];
    printf("%-28s %8.1f us\n", label, total / cases);
    free(least);
}

static bool load_sample(struct sample *sample, const char *path, uint64_t *seed)
{
    sample->file = file_read(path);
    enum jpeg_status status = index_file(&dsp, sample->file, &sample->indexed);
    if (status != JPEG_OK) {
        printf("declined (%s): %s\n", jpeg_status_name(status), path);
        free(sample->file.data);
        free(sample->indexed.index);
        return false;
    }
    const struct jpeg_header *header = &sample->indexed.header;
    for (int i = 0; i < CROPS; i++)
        sample->crops[i] = random_resized_crop(seed, header->width, header->height);
    return true;
}

int main(int argc, char **argv)
{
    bool plain = argc > 1 && strcmp(argv[1], "--plain") == 0;
    jpeg_dsp_init(&dsp, plain ? 0 : cpu_detect());

    struct sample *samples = calloc(argc, sizeof(*samples));
    uint64_t seed = 0;
    double file_bytes = 0, index_bytes = 0;
    int count = 0;
    for (int i = 1 + plain; i < argc; i++) {
        if (!load_sample(&samples[count], argv[i], &seed))
            continue;
        file_bytes += (double)samples[count].file.size;
        index_bytes += (double)samples[count++].indexed.index_size;
    }
    if (count == 0) {
        fputs("usage: jpeg_bench [--plain] FILE...\n", stderr);
        return 2;
    }

    printf("%d files of %.0f bytes; index %.2f%%\n", count, file_bytes / count,
           100 * index_bytes / file_bytes);
    report("build the index", build_index, samples, count, 1);
    report("the same, and a crop", visit_first, samples, count, 1);
    report("decode from the index", decode_indexed, samples, count, CROPS);
    report("libjpeg-turbo, crop and skip", crop_and_skip, samples, count, CROPS);
    return 0;
}
