/* The first byte of an input of datasets_fuzz says what the rest is, and how shards are listed. */
#pragma once

enum form {
    FORM_LISTING,
    FORM_SHARD,
    FORM_STORED_SHARD, /* what the index store remembers of one */
    FORMS,
};
