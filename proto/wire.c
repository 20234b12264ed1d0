#include "proto/wire.h"

#include <stdlib.h>

#define MALLOC_OVERHEAD 32 /* at most */

struct unpacking {
    size_t left;
    int failure;
};

static void *take(void *context, size_t size)
{
    struct unpacking *unpacking = context;
    if (size > unpacking->left) {
        unpacking->failure = E2BIG;
        return NULL;
    }
    unpacking->left -= MIN(size + MALLOC_OVERHEAD, unpacking->left);
    void *memory = malloc(size);
    if (!memory)
        unpacking->failure = ENOMEM;
    return memory;
}

static void give_back(void *context, void *memory)
{
    (void)context;
    free(memory);
}

void *wire_unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size)
{
    struct unpacking unpacking = {.left = MAX_UNPACKED_MIB * MIB};
    ProtobufCAllocator allocator = {take, give_back, &unpacking};
    void *message = protobuf_c_message_unpack(type, &allocator, size, data);
    errno = unpacking.failure;
    return message;
}
