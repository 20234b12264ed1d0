/* Fuzzes what a client can send: frames, messages, orders, transforms and annotations. A transform
 * that is accepted makes a small batch, on which the plain and the fastest kernels must agree.
 *
 * After its first byte an input is either frames, or a script for streams.h. With STOKER_FUZZ_SHOW
 * set, a script's transform is printed. */
#include <sys/socket.h>
#include <xxhash.h>

#include "client/lib/transform.h"
#include "daemon/pipeline/offload/trial_images.h"
#include "daemon/targets/deliver.h"
#include "kernels/cpu.h"
#include "proto/frame.h"
#include "tests/fuzz/streams.h"
#include "tests/fuzz/support.h"

#define SAMPLES 2
#define MOST_SLOT (256 * KIB) /* more would only be slower */
#define MOST_WORK MIB

static struct budget budget;
static struct allowance allowance;
static struct engine engine;
static struct worker worker;
static struct source source = {.engine = &engine};
static struct trial_image photos[TRIAL_IMAGES];

/* What became of a batch. */
struct made {
    uint8_t *slot;
    struct piece pieces[SAMPLES][MAX_OUTPUTS];
    struct mixing *mixing;
};

static struct trial_image make_image(const struct scene *scene)
{
    static uint8_t file[16 * KIB];
    if (scene->kind >= 256 - TRIAL_IMAGES)
        return photos[scene->kind % TRIAL_IMAGES];
    bool gray = scene->kind % 4 == 1, flat = scene->kind % 16 == 2;
    size_t size = sprintf((char *)file, "P%d %d %d 255\n", 6 - gray, scene->width, scene->height);
    for (int i = 0; i < scene->width * scene->height * (gray ? 1 : 3); i++)
        file[size++] = flat ? scene->seed : i * i / 7 + i;
    return (struct trial_image){file, size};
}

static int make_sample(const struct scene *scene, uint32_t i, const struct pieces *pieces,
                       struct error *err)
{
    struct trial_image image = make_image(scene);
    struct sample sample = {.index = i, .draws = {.seed = scene->seed, .position = i}};
    struct decoder decoder = {.data = image.data,
                              .size = image.size,
                              .arena = &worker.arena,
                              .dsp = &engine.dsp,
                              .jpeg = &engine.jpeg,
                              .options = source.plan.decoding};
    int result = decoder_open(&decoder, err);
    if (result == 0) {
        struct canvas canvas;
        canvas_init(&canvas, &decoder, source.plan.reduce);
        canvas.pieces = pieces;
        result = source.annotations.header.targets
                     ? deliver_with_targets(&source, &worker, &sample, &canvas, err)
                     : plan_run(&source.plan, &canvas, 0, &sample.draws, err);
    }
    decoder_close(&decoder);
    arena_rewind(&worker.arena, (struct arena_mark){0});
    if (result == 0 && pieces->ingredient && !pieces->script)
        mixing_arrive(pieces->ingredient, &engine.dsp);
    return result;
}

/* For the GPU if there is a program. */
static int make_batch(struct made *made, const struct scene *scene, struct program *program,
                      struct error *err)
{
    const struct plan *plan = &source.plan;
    struct order order = {.stride = 1, .seed = scene->seed};
    if (plan->mixer.pairing &&
        !(made->mixing = mixing_new(&plan->mixer, &allowance, &order, 0, SAMPLES, err)))
        return -1;
    for (uint32_t i = 0; i < SAMPLES; i++) {
        struct piece *of = made->pieces[i];
        struct pieces pieces = {&plan->outputs, &allowance, of, mixing_begin(made->mixing, i, of),
                                program ? &program->scripts[i] : NULL};
        if (outputs_fixed(&plan->outputs))
            pieces_aim(&pieces, made->slot, i, SAMPLES);
        if (make_sample(scene, i, &pieces, err) < 0)
            return -1;
    }
    /* As the daemon does. Partners of two sizes have not been mixed. */
    if (plan->mixer.pairing && memcmp(made->pieces[0][plan->views->output].shape.sides,
                                      made->pieces[1][plan->views->output].shape.sides,
                                      sizeof(made->pieces[0]->shape.sides)) != 0)
        return error_set(err, ERROR_ARGUMENT, "the samples of a batch differ in size");
    if (program)
        plan_end_program(plan, program, made->mixing);
    return 0;
}

/* Returns a hash of the batch, or the code of its failure. */
static uint64_t run_plan(const struct scene *scene, struct program *program, int filler)
{
    const struct outputs *outputs = &source.plan.outputs;
    size_t size = outputs_bytes(outputs, SAMPLES);
    struct error err = {0};
    struct made made = {0};
    require(posix_memalign((void **)&made.slot, TENSOR_ALIGNMENT, size + !size) == 0, "no memory");
    memset(made.slot, filler, size);
    bool whole = succeeded(make_batch(&made, scene, program, &err), &err);
    require(err.code != ERROR_DAEMON, err.message); /* which is how it tells of its own bugs */
    uint64_t hash = whole ? 0 : err.code;
    for (unsigned k = 0; k < SAMPLES * outputs->count; k++) {
        struct piece *piece = &made.pieces[k % SAMPLES][k / SAMPLES];
        if (whole && !program)
            hash = XXH3_64bits_withSeed(
                piece->data, piece_bytes(&outputs->of[k / SAMPLES], &piece->shape), hash);
        piece_free(piece, &allowance);
    }
    mixing_clear(&made.mixing);
    free(made.slot);
    arena_trim(&worker.arena);
    require(budget_used(&budget, BUDGET_RINGS) + budget_used(&budget, BUDGET_WORK) == 0,
            "the budget did not get everything back");
    return hash;
}

static void record_plan(const struct scene *scene)
{
    struct program_sizes sizes = program_sizes(source.plan.needs, SAMPLES, MIB, MAX_GPU_UPLOAD);
    AUTO_FREE uint8_t *staging = malloc(sizes.upload);
    AUTO_FREE struct program *program = program_new(source.plan.needs, sizes, SAMPLES, staging);
    run_plan(scene, program, 0);
}

static uint64_t serve_with(unsigned cpu, const Pb__OpenStream *open, const struct scene *scene)
{
    struct error err = {0};
    uint64_t hash = ERROR_ARGUMENT;
    dsp_init(&engine.dsp, cpu);
    jpeg_dsp_init(&engine.jpeg, cpu);
    if (succeeded(plan_init(&source.plan, open, &source.annotations, cpu, &err), &err) &&
        outputs_bytes(&source.plan.outputs, SAMPLES) <= MOST_SLOT) {
        hash = run_plan(scene, NULL, cpu ? 0xff : 0);
        if (cpu && !*source.plan.cpu_reason)
            record_plan(scene);
    }
    plan_clear(&source.plan);
    return hash;
}

static void serve_stream(const Pb__OpenStream *open, const struct scene *scene)
{
    uint64_t fast = serve_with(cpu_detect(), open, scene);
    if (fast == ERROR_ARGUMENT || fast == ERROR_MEMORY)
        return;
    uint64_t plain = serve_with(0, open, scene);
    require(plain == fast || plain == ERROR_MEMORY, "the plain and the fast kernels differ");
}

static void serve_request(const Pb__Request *request, int fd)
{
    struct order order;
    struct error err = {0};
    uint64_t size = request->id % MAX_POSITION + 1;
    if (request->count == 0 || !succeeded(order_init(&order, request, fd, size, 3, &err), &err))
        return;
    for (uint64_t number = 0, k = 0; number < 4 && k < order.count; number++) {
        int count = order_batch_size(&order, number, k, &err);
        if (!succeeded(count, &err))
            break;
        for (; count-- > 0; k++)
            require(order_index(&order, k, &err) < (int64_t)size &&
                        order_replacement(&order, k, 0) < size,
                    "an index lies outside the dataset");
    }
    order_clear(&order);
}

static void serve_frame(const struct frame *frame)
{
    Pb__ClientMessage *message = pb__client_message__unpack(NULL, frame->size, frame->data);
    if (!message)
        return;
    struct error err = {0};
    if (message->body_case == PB__CLIENT_MESSAGE__BODY_REQUEST)
        serve_request(message->request, frame->fds[0]);
    if (message->body_case == PB__CLIENT_MESSAGE__BODY_OPEN_STREAM &&
        succeeded(root_from_wire(&source.root, message->open_stream->root, &err), &err))
        serve_stream(message->open_stream, &(struct scene){.width = 13, .height = 9});
    pb__client_message__free_unpacked(message, NULL);
}

static void send_piece(int socket, const uint8_t *data, size_t size, int fd, uint32_t fd_count)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(8 * sizeof(int))];
    } control = {.header = {CMSG_LEN(fd_count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    for (uint32_t i = 0; i < fd_count; i++)
        memcpy(control.bytes + CMSG_LEN(i * sizeof(int)), &fd, sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = fd_count ? CMSG_SPACE(fd_count * sizeof(int)) : 0};
    require(sendmsg(socket, &message, 0) == (ssize_t)size, "cannot send");
}

static bool receive(struct frame_reader *reader, int socket)
{
    struct error err = {0};
    int result = frame_reader_fill(reader, socket, &err);
    while (result > 0) {
        AUTO_FRAME struct frame frame = FRAME_INIT;
        if ((result = frame_reader_next(reader, &frame, &err)) > 0)
            serve_frame(&frame);
    }
    return succeeded(result, &err);
}

/* In pieces, and with about as many descriptors as each frame declares. */
static void send_frames(struct input *input)
{
    static const struct {
        int64_t indices[4];
        uint32_t sizes[2];
    } order = {{1, 0, -1, 1 << 20}, {3, 1}};
    struct error err;
    AUTO_CLOSE int fd =
        memfd_new_constant("order", &(struct iovec){(void *)&order, sizeof(order)}, 1, &err);
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "cannot make sockets");
    struct frame_reader reader = {0};
    uint32_t piece = take(input, 1) + 1, header[2];
    size_t rest = 0, size; /* of the frame */
    for (bool open = true; open && bytes_left(input); input->next += size, rest -= size) {
        header[0] = header[1] = 0;
        if (rest == 0) {
            memcpy(header, input->next, MIN(sizeof(header), bytes_left(input)));
            rest = MIN(sizeof(header) + header[0], bytes_left(input));
        }
        size = MIN(piece, rest);
        send_piece(ends[0], input->next, size, fd, (header[1] + (piece > 250)) % 7);
        open = receive(&reader, ends[1]);
    }
    frame_reader_clear(&reader);
    close(ends[0]);
    close(ends[1]);
}

static void follow_script(struct input *script)
{
    struct error err = {0};
    Pb__OpenStream open = PB__OPEN_STREAM__INIT;
    struct scene scene = take_scene(script, &open);
    AUTO_FREE char *json = take_transform(script);
    if (getenv("STOKER_FUZZ_SHOW"))
        fprintf(stderr, "%d x %d, kind %d, targets %u, seed %u, dtype %d, color %d: %s\n",
                scene.width, scene.height, scene.kind, scene.targets, scene.seed, open.dtype,
                open.color, json);
    AUTO_CLOSE int fd = open.annotated ? take_annotations(script, &scene, SAMPLES) : -1;
    if (succeeded(transform_parse(&open, json, &err), &err) &&
        (fd < 0 || succeeded(annotations_map(&source.annotations, fd, SAMPLES, &err), &err)))
        serve_stream(&open, &scene);
    annotations_unmap(&source.annotations);
    transform_clear(&open);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    if (!worker.arena.standing) {
        budget_init(&budget, MOST_WORK);
        allowance_init(&allowance, &budget);
        require(arena_init(&worker.arena, &budget, MOST_WORK / 2, &err) == 0, err.message);
        for (unsigned i = 0; i < TRIAL_IMAGES; i++)
            require(trial_image_make(&photos[i], i, &err) == 0, err.message);
    }
    struct input input = {data, data + size};
    int descriptors = count_descriptors();
    if (take(&input, 1) % 8 == RAW_FRAMES)
        send_frames(&input);
    else
        follow_script(&input);
    require(count_descriptors() == descriptors, "a descriptor was left open");
    return 0;
}
