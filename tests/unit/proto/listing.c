#include "proto/listing_builder.h"

#include <xxhash.h>

#include "tests/unit/proto/suite.h"

#define AUTO_LISTING __attribute__((cleanup(listing_unmap)))

static struct error err;

static struct listing two_files(const struct extent *extents)
{
    AUTO_BUILDER struct listing_builder builder = {0};
    listing_add_class(&builder, "cat");
    ck_assert_uint_eq(listing_add_file(&builder, "cat", "a.jpg"), 0);
    ck_assert_uint_eq(listing_add_file(&builder, "", "/b\xff"), 1);
    listing_add_sample(&builder, 258, extents);
    listing_add_sample(&builder, -1, extents ? extents + 1 : NULL);
    struct listing listing;
    AUTO_CLOSE int fd = listing_seal(&builder, &err);
    ck_assert_int_eq(listing_map(&listing, fd, &err), 0);
    ck_assert_int_eq(write(fd, "x", 1), -1);
    return listing;
}

START_TEST(a_listing_gives_back_what_was_added)
{
    AUTO_LISTING struct listing listing = two_files(NULL);
    ck_assert(listing.header.samples == 2 && listing.header.classes == 1);
    ck_assert(listing.labels[0] == 258 && listing.labels[1] == -1);
    ck_assert_str_eq(listing_class(&listing, 0), "cat");
    struct sample_source first = listing_sample(&listing, 0);
    ck_assert_str_eq(first.name, "cat/a.jpg");
    ck_assert(first.offset == 0 && first.length == WHOLE_FILE);
    ck_assert(strcmp(listing_path(&listing, "/data", 0).text, "/data/cat/a.jpg") == 0);
    ck_assert(strcmp(listing_path(&listing, "/", 0).text, "/cat/a.jpg") == 0);
    ck_assert(strcmp(listing_path(&listing, "/data", 1).text, "/b\xff") == 0);
}
END_TEST

START_TEST(the_fingerprint_follows_the_manual)
{
    static const char hashed[] = "cat/a.jpg\0\2\1\0\0\0\0\0\0"
                                 "/b\xff\0\xff\xff\xff\xff\xff\xff\xff\xff";
    XXH128_canonical_t expected;
    XXH128_canonicalFromHash(&expected, XXH3_128bits(hashed, sizeof(hashed) - 1));
    AUTO_LISTING struct listing listing = two_files(NULL);
    ck_assert_mem_eq(listing.header.fingerprint, expected.digest, 16);
}
END_TEST

START_TEST(samples_may_be_ranges)
{
    AUTO_LISTING struct listing listing = two_files((struct extent[]){{1, 512, 9}, {0, 0, 7}});
    AUTO_LISTING struct listing moved = two_files((struct extent[]){{1, 513, 9}, {0, 0, 7}});
    struct sample_source first = listing_sample(&listing, 0);
    ck_assert_str_eq(first.name, "/b\xff");
    ck_assert(first.offset == 512 && first.length == 9);
    ck_assert_mem_ne(listing.header.fingerprint, moved.header.fingerprint, 16);
}
END_TEST

/* Whatever passes the check of the header has to be safe to read. */
START_TEST(a_changed_bit_is_refused_or_harmless)
{
    AUTO_LISTING struct listing good = two_files((struct extent[]){{1, 512, 9}, {0, 0, 7}});
    size_t size = good.mapping.size, accepted = 0;
    AUTO_FREE uint8_t *bytes = malloc(size);
    for (size_t bit = 0; bit < 8 * size; bit++) {
        memcpy(bytes, good.mapping.data, size);
        bytes[bit / 8] ^= 1 << bit % 8;
        AUTO_CLOSE int fd = memfd_new_constant("test", &(struct iovec){bytes, size}, 1, &err);
        AUTO_LISTING struct listing listing = {0};
        if (listing_map(&listing, fd, &err) < 0)
            continue;
        accepted++;
        EXPECT(bit / 8 >= offsetof(struct listing_header, fingerprint) && bit / 8 < size - 1);
        const char *names[] = {listing_sample(&listing, 0).name, listing_sample(&listing, 1).name,
                               listing_class(&listing, 0)};
        for (size_t i = 0; i < COUNT_OF(names); i++)
            EXPECT(!*names[i] || (names[i] >= listing.text &&
                                  strchr(names[i], 0) < listing.text + listing.header.text_size));
    }
    ck_assert_uint_gt(accepted, 0);
}
END_TEST

TCase *listing_case(void)
{
    return CASE("listing", a_listing_gives_back_what_was_added, the_fingerprint_follows_the_manual,
                samples_may_be_ranges, a_changed_bit_is_refused_or_harmless);
}
