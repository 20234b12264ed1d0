#include "daemon/dataset/order.h"

#include <inttypes.h>

#include "daemon/pipeline/known.h"
#include "kernels/random.h"

#define FEISTEL_ROUNDS 12
#define FEISTEL_LEAST_BITS 8 /* narrower networks are measurably far from uniform */

/* A Feistel network permutes the next power of two; walking on until the value is in range again
 * makes that a permutation of [0, size). */
uint64_t shuffled(uint64_t place, uint64_t size, uint64_t seed, uint32_t epoch)
{
    int bits = FEISTEL_LEAST_BITS;
    while ((size - 1) >> bits)
        bits++;
    const int widths[2] = {bits / 2, bits - bits / 2};
    do {
        uint64_t halves[2] = {place & ((1ULL << widths[0]) - 1), place >> widths[0]};
        for (uint32_t round = 0; round < FEISTEL_ROUNDS; round++) {
            struct draws draws = {seed, halves[~round & 1], epoch, STREAM_SHUFFLE, round};
            halves[round & 1] ^= draw_bits(&draws) & ((1ULL << widths[round & 1]) - 1);
        }
        place = halves[0] | halves[1] << widths[0];
    } while (place >= size);
    return place;
}

static int check_request(const Pb__Request *request, struct error *err)
{
    if (check_known(&request->base, err) < 0)
        return -1;
    if (request->epoch > MAX_EPOCH)
        return error_set(err, ERROR_ARGUMENT, "epoch %" PRIu64 " is over the limit of %u",
                         request->epoch, MAX_EPOCH);
    if (request->stride == 0 || request->first > MAX_POSITION ||
        request->count - 1 > (MAX_POSITION - request->first) / request->stride)
        return error_set(err, ERROR_ARGUMENT, "positions must rise, and stay below 2^48");
    if (request->given_batches > (request->given_order ? request->count : 0))
        return error_set(err, ERROR_ARGUMENT, "a request has more batches than given samples");
    return 0;
}

int order_init(struct order *order, const Pb__Request *request, int fd, uint64_t size,
               uint32_t batch_size, struct error *err)
{
    if (check_request(request, err) < 0)
        return -1;
    *order = (struct order){.size = size,
                            .seed = request->seed,
                            .epoch = request->epoch,
                            .first = request->first,
                            .stride = request->stride,
                            .count = request->count,
                            .shuffle = request->shuffle,
                            .batch_size = batch_size,
                            .given_batches = request->given_batches};
    if (!request->given_order)
        return 0;
    if (memfd_map_constant(fd, &order->given, err) < 0)
        return -1;
    if (order->given.size !=
        order->count * sizeof(int64_t) + order->given_batches * sizeof(uint32_t)) {
        order_clear(order);
        return error_set(err, ERROR_ARGUMENT, "the given order does not have the stated size");
    }
    return 0;
}

void order_clear(struct order *order)
{
    mapping_clear(&order->given);
}

int order_batch_size(const struct order *order, uint64_t number, uint64_t k, struct error *err)
{
    uint64_t left = order->count - k;
    if (order->given_batches == 0)
        return (int)MIN(order->batch_size, left);
    const uint32_t *sizes = (const uint32_t *)((const int64_t *)order->given.data + order->count);
    if (number >= order->given_batches || sizes[number] == 0 ||
        sizes[number] > MIN(left, MAX_BATCH_SIZE))
        return error_set(err, ERROR_ARGUMENT,
                         "given batch sizes must be 1 to %d, and add up to the order's length",
                         MAX_BATCH_SIZE);
    return (int)sizes[number];
}

int64_t order_index(const struct order *order, uint64_t k, struct error *err)
{
    if (order->given.data) {
        int64_t index = ((const int64_t *)order->given.data)[k];
        if ((uint64_t)index >= order->size)
            return error_set(err, ERROR_ARGUMENT,
                             "index %" PRId64 " is outside the dataset's %" PRIu64 " samples",
                             index, order->size);
        return index;
    }
    uint64_t place = order_position(order, k) % order->size;
    return order->shuffle ? shuffled(place, order->size, order->seed, order->epoch) : place;
}

uint64_t order_replacement(const struct order *order, uint64_t k, uint32_t attempt)
{
    struct draws draws = {order->seed, order_position(order, k), order->epoch, STREAM_REPLACEMENT,
                          attempt};
    return draw_below(&draws, order->size);
}
