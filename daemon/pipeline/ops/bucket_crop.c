/* BucketCrop: covers the bucket of the nearest aspect ratio, and says where it has cropped. If it
 * is random it draws the top, then the left. */
#include "daemon/pipeline/ops/op.h"
#include "proto/ops/buckets.pb-c.h"

#define MAX_BUCKETS 1024

static const struct shape conditioning_shape = {2, {1, 6}};

struct bucket_crop {
    struct size buckets[MAX_BUCKETS];
    size_t count;
    bool random;
    struct resampling resampling;
    int output;
};

static int read_buckets(struct bucket_crop *crop, const Pb__BucketCrop *given, struct error *err)
{
    crop->count = given->n_sizes / 2;
    if (given->n_sizes % 2 || crop->count < 1 || crop->count > MAX_BUCKETS)
        return error_set(err, ERROR_ARGUMENT, "sizes must be 1 to %d pairs of height and width",
                         MAX_BUCKETS);
    for (size_t i = 0; i < crop->count; i++)
        if (op_size(given->sizes + 2 * i, 2, &crop->buckets[i], err) < 0)
            return -1;
    return 0;
}

static int prepare(void *op, const void *message, struct outlook *outlook, struct error *err)
{
    struct bucket_crop *crop = op;
    const Pb__BucketCrop *given = message;
    struct outputs *outputs = outlook->planning->outputs;
    if (outputs->bucketed || outlook->by_chance || outlook->in_view)
        return error_set(err, ERROR_UNSUPPORTED,
                         "it must run once for each sample, so neither by chance nor in a view");
    if (read_buckets(crop, given, err) < 0)
        return -1;
    crop->random = given->random;
    crop->resampling = op_resampling(given->interpolation, given->resizer);
    outlook_resize(outlook, crop->count == 1 ? crop->buckets[0] : (struct size){0});
    outputs->bucketed = true;
    struct output conditioning = {.name = "conditioning",
                                  .dtype = PB__DTYPE__INT64,
                                  .form = OUTPUT_SMALL,
                                  .shape = conditioning_shape};
    return crop->output = outputs_add(outputs, conditioning, err);
}

/* The greater of two aspect ratios over the lesser. */
static double mismatch(struct size a, struct size b)
{
    double one = (double)a.width * b.height, other = (double)a.height * b.width;
    return MAX(one, other) / MIN(one, other);
}

/* The first of the nearest. A client that orders samples by bucket has to choose the same. */
static struct size nearest_bucket(const struct bucket_crop *crop, struct size image)
{
    struct size best = crop->buckets[0];
    for (size_t i = 1; i < crop->count; i++)
        if (mismatch(image, crop->buckets[i]) < mismatch(image, best))
            best = crop->buckets[i];
    return best;
}

static int place(const struct bucket_crop *crop, struct draws *draws, int spare)
{
    return crop->random ? (int)draw_below(draws, spare + 1) : central_start(spare);
}

static int apply(const void *op, struct canvas *canvas, struct draws *draws, struct error *err)
{
    const struct bucket_crop *crop = op;
    struct size original = canvas->original, in = canvas_size(canvas);
    struct size bucket = nearest_bucket(crop, original);
    int64_t width = MAX(bucket.width, (int64_t)in.width * bucket.height / in.height);
    int64_t height = MAX(bucket.height, (int64_t)in.height * bucket.width / in.width);
    int64_t *out = pieces_claim(canvas->pieces, crop->output, conditioning_shape, err);
    if (!out || canvas_resize(canvas, width, height, crop->resampling, err) < 0)
        return -1;

    struct size spare = {(int)width - bucket.width, (int)height - bucket.height};
    int top = place(crop, draws, spare.height);
    int left = place(crop, draws, spare.width);
    canvas_crop(canvas, (struct rect){left, top, bucket.width, bucket.height});
    int64_t values[] = {original.height, original.width, top, left, bucket.height, bucket.width};
    memcpy(out, values, sizeof(values));
    canvas->framing = (struct framing){out + 2, spare};
    return 0;
}

OPERATION(pb__bucket_crop, .size = sizeof(struct bucket_crop), .random = true, .prepare = prepare,
          .apply = apply);
