#include "daemon/pipeline/reuse/thrift.h"

#define FREE_BYTES (64 * MIB)    /* too few to slow anything for long */
#define MOST_CREDIT_NS 200000000 /* so that what was saved up is not spent in one long stall */
#define SURCHARGE 4              /* one part in so many */
#define AVERAGE_OVER 32

static void earn(struct thrift *thrift, int64_t ns)
{
    int64_t credit = thrift->credit_ns;
    while (!atomic_compare_exchange_weak(&thrift->credit_ns, &credit,
                                         MIN(credit + ns, MOST_CREDIT_NS)))
        continue;
}

bool thrift_allows(const struct thrift *thrift)
{
    return thrift->kept_bytes < FREE_BYTES || thrift->credit_ns > 0;
}

bool thrift_is_timing(const struct thrift *thrift, bool found)
{
    return thrift->kept_bytes >= FREE_BYTES && (!found || thrift->credit_ns < MOST_CREDIT_NS / 2);
}

/* An update that is lost to another worker's does the average no harm. */
void thrift_note_ordinary(struct thrift *thrift, int64_t ns)
{
    int64_t usual = thrift->ordinary_ns ?: ns;
    thrift->ordinary_ns = usual + (ns - usual) / AVERAGE_OVER;
    earn(thrift, ns / SURCHARGE);
}

void thrift_note_cached(struct thrift *thrift, int64_t ns)
{
    int64_t usual = thrift->ordinary_ns;
    earn(thrift, usual + usual / SURCHARGE - ns);
}

/* Only half, since other streams may have had a use for the rest. */
void thrift_note_idle(struct thrift *thrift, int64_t ns)
{
    earn(thrift, ns / 2);
}
