/* Which sample stands at each position of an epoch, and how a request is cut into batches. An order
 * is immutable, and a shuffle takes no memory. docs/determinism.md is the specification. */
#pragma once

#include "proto/memfd.h"
#include "proto/wire.h"

struct order {
    uint64_t size; /* of the dataset */
    uint64_t seed;
    uint32_t epoch;
    uint64_t first, stride, count;
    bool shuffle;
    uint32_t batch_size;
    struct mapping given; /* if the client gave the order */
    uint64_t given_batches;
};

/* `fd` is the request's descriptor, or -1. Takes constant time. */
int order_init(struct order *order, const Pb__Request *request, int fd, uint64_t size,
               uint32_t batch_size, struct error *err);
void order_clear(struct order *order);

/* The size of batch `number`, which starts at the request's k-th sample. */
int order_batch_size(const struct order *order, uint64_t number, uint64_t k, struct error *err);

static inline uint64_t order_position(const struct order *order, uint64_t k)
{
    return order->first + k * order->stride;
}

/* Whether the k-th sample only repeats another, to give all ranks the same number. */
static inline bool order_is_padding(const struct order *order, uint64_t k)
{
    return !order->given.data && order_position(order, k) >= order->size;
}

/* The index in the dataset of the request's k-th sample. */
int64_t order_index(const struct order *order, uint64_t k, struct error *err);

/* The index that takes the place of a bad k-th sample, at each attempt from 0 on. */
uint64_t order_replacement(const struct order *order, uint64_t k, uint32_t attempt);

/* The epoch's permutation of [0, size), at `place`. */
uint64_t shuffled(uint64_t place, uint64_t size, uint64_t seed, uint32_t epoch);
