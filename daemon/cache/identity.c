#include "daemon/cache/identity.h"

#include <string.h>
#include <xxhash.h>

#define SECOND_NS INT64_C(1000000000)
#define KERNEL_TICK_NS 25000000        /* twice the longest, and some more */
#define COARSE_TICK_NS (2 * SECOND_NS) /* of file systems that keep no fractions */

static uint8_t secret[IDENTITY_SECRET_SIZE];
static bool has_secret;

void identity_use_secret(const uint8_t bytes[IDENTITY_SECRET_SIZE])
{
    memcpy(secret, bytes, sizeof(secret));
    has_secret = true;
}

struct identity identity_of_bytes(const void *data, size_t size)
{
    XXH128_hash_t hash = has_secret ? XXH3_128bits_withSecret(data, size, secret, sizeof(secret))
                                    : XXH3_128bits(data, size);
    return (struct identity){hash.low64, hash.high64};
}

struct identity identity_of(const struct stat *status, uint64_t offset, uint64_t length)
{
    const uint64_t facts[] = {
        status->st_dev,
        status->st_ino,
        status->st_size,
        status->st_mtim.tv_sec,
        status->st_mtim.tv_nsec,
        status->st_ctim.tv_sec,
        status->st_ctim.tv_nsec,
        offset,
        length,
    };
    return identity_of_bytes(facts, sizeof(facts));
}

/* The second round's input is shorter than a file's facts. */
struct identity identity_of_memory(const void *data, size_t size)
{
    struct identity content = identity_of_bytes(data, size);
    const uint64_t facts[] = {content.low, content.high, size};
    return identity_of_bytes(facts, sizeof(facts));
}

int64_t identity_unsettled_ns(const struct stat *status, int64_t now)
{
    struct timespec changed = status->st_ctim;
    int64_t seconds = now / SECOND_NS;
    if (changed.tv_sec < seconds - 60 || changed.tv_sec > seconds + 60)
        return 0; /* and the sums below cannot overflow */
    int64_t tick = KERNEL_TICK_NS + (changed.tv_nsec ? 0 : COARSE_TICK_NS);
    int64_t age = now - (changed.tv_sec * SECOND_NS + changed.tv_nsec);
    /* A time well ahead is another clock's, and waiting for it could take for ever. */
    return llabs(age) < tick ? tick - age : 0;
}
