#include "client/lib/cursor.h"

#include <inttypes.h>

#include "proto/memfd.h"

static uint64_t whole_batches_only(const stoker_options *options, uint64_t count)
{
    return options->drop_last ? count - count % options->batch_size : count;
}

/* How many of the positions below `end` are this rank's, if the k-th goes to rank k mod size. */
static uint64_t owned_below(const stoker_options *options, uint64_t end)
{
    return end > options->rank ? divide_up(end - options->rank, options->world_size) : 0;
}

static uint64_t share_from(const struct cursor *cursor, uint64_t position)
{
    const stoker_options *options = cursor->options;
    uint64_t left = cursor->size - MIN(position, cursor->size);
    return options->pad ? divide_up(left, options->world_size) : owned_below(options, left);
}

/* The batch size may change during a pass, and with it what drop_last leaves out. */
static uint64_t still_to_come(const struct cursor *cursor)
{
    uint64_t left = cursor->pass.count - cursor->pass.done;
    return cursor->pass.batch_sizes ? left : whole_batches_only(cursor->options, left);
}

uint64_t cursor_length(const struct cursor *cursor)
{
    const stoker_options *options = cursor->options;
    return divide_up(whole_batches_only(options, share_from(cursor, 0)), options->batch_size);
}

void cursor_set_epoch(struct cursor *cursor, uint64_t epoch)
{
    if (epoch != cursor->next.epoch)
        cursor->next = (struct place){epoch, 0};
    cursor->saved = cursor->next;
}

void cursor_leave(struct cursor *cursor)
{
    free(cursor->pass.indices);
    free(cursor->pass.batch_sizes);
    cursor->pass = (struct pass){0};
}

void cursor_finish(struct cursor *cursor)
{
    cursor_leave(cursor);
    cursor->saved = cursor->next;
}

void cursor_restore(struct cursor *cursor, uint64_t seed, struct place place)
{
    cursor->seed = seed;
    cursor->next = place;
    cursor_finish(cursor);
}

static int begin(struct cursor *cursor, uint64_t first, uint64_t count, struct error *err)
{
    if (cursor->next.epoch > MAX_EPOCH)
        return error_set(err, ERROR_ARGUMENT, "epoch must be 0 to %u, not %" PRIu64, MAX_EPOCH,
                         cursor->next.epoch);
    cursor->pass.active = true;
    cursor->pass.first = first;
    cursor->pass.count = count;
    cursor->pass.start = cursor->saved = cursor->next;
    cursor->next = (struct place){cursor->next.epoch + 1, 0};
    return 0;
}

int cursor_start(struct cursor *cursor, struct error *err)
{
    cursor_leave(cursor);
    uint64_t position = cursor->next.position;
    return begin(cursor, position + cursor->options->rank, share_from(cursor, position), err);
}

static int check_order(const struct cursor *cursor, const int64_t *indices, size_t count,
                       const uint32_t *batch_sizes, size_t batch_count, struct error *err)
{
    for (size_t k = 0; k < count; k++)
        if ((uint64_t)indices[k] >= cursor->size)
            return error_set(err, ERROR_ARGUMENT,
                             "index %" PRId64 " is outside the dataset's %" PRIu64 " samples",
                             indices[k], cursor->size);
    uint64_t total = 0;
    for (size_t i = 0; batch_sizes && i < batch_count; total += batch_sizes[i++])
        if (batch_sizes[i] < 1 || batch_sizes[i] > MAX_BATCH_SIZE)
            return error_set(err, ERROR_ARGUMENT, "a batch must have 1 to %d samples, not %u",
                             MAX_BATCH_SIZE, batch_sizes[i]);
    if (batch_sizes && total != count)
        return error_set(err, ERROR_ARGUMENT,
                         "the batch sizes add up to %" PRIu64 ", but there are %zu indices", total,
                         count);
    return 0;
}

static void *copy_of(const void *data, size_t size)
{
    void *copy = malloc(size);
    return copy ? memcpy(copy, data, size) : NULL;
}

/* Of a batch that the skipped samples end in, the rest is kept. Some samples must remain. */
static bool keep_batches(struct pass *pass, const uint32_t *sizes, size_t count, uint64_t skipped)
{
    for (; skipped >= *sizes; count--)
        skipped -= *sizes++;
    if (!(pass->batch_sizes = copy_of(sizes, count * sizeof(*sizes))))
        return false;
    pass->batch_sizes[0] -= skipped;
    pass->batch_count = count;
    return true;
}

int cursor_start_order(struct cursor *cursor, const int64_t *indices, size_t count,
                       const uint32_t *batch_sizes, size_t batch_count, struct error *err)
{
    const stoker_options *options = cursor->options;
    struct pass *pass = &cursor->pass;
    cursor_leave(cursor);
    if (check_order(cursor, indices, count, batch_sizes, batch_count, err) < 0)
        return -1;
    uint64_t skipped = MIN(owned_below(options, cursor->next.position), count);
    uint64_t left = count - skipped;
    if (left > 0 && (!(pass->indices = copy_of(indices + skipped, left * sizeof(*indices))) ||
                     (batch_sizes && !keep_batches(pass, batch_sizes, batch_count, skipped))))
        return error_no_memory(err);
    return begin(cursor, skipped * options->world_size + options->rank, left, err);
}

int cursor_request(const struct cursor *cursor, Pb__Request *request, int *fd, struct error *err)
{
    const struct pass *pass = &cursor->pass;
    request->seed = cursor->seed;
    request->epoch = pass->start.epoch;
    request->stride = cursor->options->world_size;
    request->first = pass->first + pass->done * request->stride;
    request->count = still_to_come(cursor);
    request->shuffle = cursor->options->shuffle;
    *fd = -1;
    if (!pass->indices)
        return 0;
    request->given_order = true;
    request->given_batches = pass->batch_sizes ? pass->batch_count - pass->steps : 0;
    const struct iovec parts[] = {
        {pass->indices + pass->done, request->count * sizeof(int64_t)},
        {pass->batch_sizes ? pass->batch_sizes + pass->steps : NULL,
         request->given_batches * sizeof(uint32_t)},
    };
    *fd = memfd_new_constant("stoker-order", parts, COUNT_OF(parts), err);
    return *fd < 0 ? -1 : 0;
}

struct epoch_progress cursor_progress(const struct cursor *cursor)
{
    const stoker_options *options = cursor->options;
    const struct pass *pass = &cursor->pass;
    if (pass->active) {
        uint64_t taken = owned_below(options, pass->start.position) + pass->done;
        return (struct epoch_progress){pass->start.epoch, taken, taken + still_to_come(cursor)};
    }
    uint64_t taken = owned_below(options, cursor->next.position);
    uint64_t left = whole_batches_only(options, share_from(cursor, cursor->next.position));
    return (struct epoch_progress){cursor->next.epoch, taken, taken + left};
}

uint64_t cursor_batch_size(const struct cursor *cursor)
{
    const struct pass *pass = &cursor->pass;
    uint64_t left = still_to_come(cursor);
    return left && pass->batch_sizes ? pass->batch_sizes[pass->steps]
                                     : MIN(left, cursor->options->batch_size);
}

void cursor_advance(struct cursor *cursor)
{
    struct pass *pass = &cursor->pass;
    pass->done += cursor_batch_size(cursor);
    pass->steps++;
    pass->reach += cursor->options->batch_size;
    /* By steps, not samples: without padding, ranks' last batches differ and their states must not.
     */
    uint64_t each = pass->indices ? pass->done : pass->reach;
    uint64_t position = pass->start.position + each * cursor->options->world_size;
    cursor->saved.epoch = pass->start.epoch;
    cursor->saved.position = pass->indices ? position : MIN(position, cursor->size);
}
