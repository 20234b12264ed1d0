/* For each operation, scripts whose arguments the daemon accepts, found by trying. Some are also
 * written as the frames that they stand for. */
#include "client/lib/transform.h"
#include "daemon/pipeline/plan.h"
#include "proto/operation.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/streams.h"

#define EACH 4
#define MOST_TRIES 100000

static void append_frame(const ProtobufCMessage *message, uint32_t fds)
{
    uint32_t header[] = {protobuf_c_message_get_packed_size(message), fds};
    AUTO_FREE uint8_t *data = malloc(header[0] + 1);
    seed_append(header, sizeof(header));
    seed_append(data, protobuf_c_message_pack(message, data));
}

#define APPEND(member, NAME, value, fds)                                                       \
    append_frame(                                                                              \
        &(Pb__ClientMessage){.base = PROTOBUF_C_MESSAGE_INIT(&pb__client_message__descriptor), \
                             .body_case = PB__CLIENT_MESSAGE__BODY_##NAME,                     \
                             .member = (value)}                                                \
             .base,                                                                            \
        fds)

static void write_frames(Pb__OpenStream open, uint8_t piece)
{
    Pb__Root root = PB__ROOT__INIT;
    root.path = wire_text("/data");
    open.root = &root;
    Pb__Request request = PB__REQUEST__INIT;
    request.id = request.stride = 1;
    request.count = 4;
    request.shuffle = piece & 1;
    request.given_order = piece & 2;
    request.given_batches = piece & 2;
    seed_begin();
    SEED_BYTES(RAW_FRAMES, piece);
    APPEND(open_stream, OPEN_STREAM, &open, 1);
    APPEND(request, REQUEST, &request, request.given_order);
}

static bool try_script(const uint8_t *bytes, size_t size, bool as_frames)
{
    static struct plan plan;
    struct error err;
    struct input script = {bytes, bytes + size};
    Pb__OpenStream open = PB__OPEN_STREAM__INIT;
    struct annotations annotations = {.header.targets = take_scene(&script, &open).targets};
    AUTO_FREE char *json = take_transform(&script);
    bool accepted = transform_parse(&open, json, &err) == 0 &&
                    plan_init(&plan, &open, &annotations, 0, &err) == 0;
    if (accepted) {
        seed_begin();
        SEED_BYTES(RAW_FRAMES + 1);
        seed_append(bytes, script.next - bytes);
    }
    if (accepted && as_frames)
        write_frames(open, bytes[1]);
    plan_clear(&plan);
    transform_clear(&open);
    return accepted;
}

void write_seeds(void)
{
    struct draws draws = {0};
    for (unsigned number = 0; operation_messages[number]; number++) {
        int found = 0;
        for (int i = 0; op_find(operation_messages[number]) && found < EACH; i++) {
            uint8_t bytes[96];
            for (size_t k = 0; k < sizeof(bytes); k++) /* zeros leave fields out */
                bytes[k] = k < SCENE_BYTES || draw_below(&draws, 8) > (unsigned)i % 8
                               ? draw_below(&draws, k < SCENE_BYTES ? 256 : 184)
                               : 0;
            bytes[SCENE_BYTES] = found == EACH - 1 && i < MOST_TRIES / 100; /* one more step */
            bytes[SCENE_BYTES + 1] = number;
            found += try_script(bytes, sizeof(bytes), found == 0 && number % 4 == 0);
            require(i < MOST_TRIES, operation_messages[number]->name);
        }
    }
}
