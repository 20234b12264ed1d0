#include "client/lib/cursor.h"

#include "client/lib/state.h"
#include "tests/unit/client/suite.h"

#define MAX_RANKS 4
#define MAX_SIZE 14
#define FINGERPRINT "0123456789abcdef0123456789abcdef"

static struct error err;

/* Every rank of one job, and how often each position has been handed out. */
struct job {
    stoker_options options[MAX_RANKS];
    struct cursor ranks[MAX_RANKS];
    unsigned *seen;
};

static void start_job(struct job *job, stoker_options options, uint64_t size, struct place place)
{
    for (options.rank = 0; options.rank < options.world_size; options.rank++) {
        struct cursor *cursor = &job->ranks[options.rank];
        job->options[options.rank] = options;
        *cursor = (struct cursor){.options = &job->options[options.rank], .size = size};
        cursor_restore(cursor, 0, place);
        EXPECT(cursor_start(cursor, &err) == 0);
    }
}

/* Returns how many ranks had a batch. Those must agree on the saved position. */
static unsigned step(struct job *job)
{
    unsigned active = 0;
    for (struct cursor *at = job->ranks; at < job->ranks + job->options[0].world_size; at++) {
        int fd;
        Pb__Request request = PB__REQUEST__INIT;
        uint64_t count = cursor_batch_size(at);
        if (count == 0)
            continue;
        EXPECT(cursor_request(at, &request, &fd, &err) == 0 && count <= request.count);
        for (uint64_t k = 0; k < count; k++)
            job->seen[request.first + k * request.stride]++;
        cursor_advance(at);
        EXPECT(at->saved.position == job->ranks[0].saved.position);
        active++;
    }
    return active;
}

static stoker_options shape(unsigned number, bool pad)
{
    return (stoker_options){
        .batch_size = 1 + number % 3, .world_size = 1 + number / 3 % MAX_RANKS, .pad = pad};
}

static void check_resuming(uint64_t size, stoker_options before, unsigned steps,
                           stoker_options after)
{
    unsigned seen[MAX_SIZE + 2 * MAX_RANKS] = {0};
    struct job job = {.seen = seen};
    start_job(&job, before, size, (struct place){5, 0});
    while (steps-- > 0)
        step(&job);
    EXPECT(job.ranks[0].saved.epoch == 5);
    start_job(&job, after, size, job.ranks[0].saved);
    for (unsigned active; (active = step(&job));)
        EXPECT(!after.pad || active == after.world_size);
    for (uint64_t position = 0; position < COUNT_OF(seen); position++)
        EXPECT(position < size ? seen[position] == 1 : seen[position] <= (unsigned)after.pad);
}

START_TEST(every_position_comes_once_across_any_change_of_shape)
{
    for (uint64_t size = 1; size <= MAX_SIZE; size++)
        for (unsigned shapes = 0; shapes < 12 * 12; shapes++)
            for (unsigned steps = 0; steps < 6; steps++)
                for (int pad = 0; pad < 2; pad++)
                    check_resuming(size, shape(shapes % 12, pad), steps, shape(shapes / 12, pad));
}
END_TEST

START_TEST(the_length_is_the_number_of_batches)
{
    for (unsigned trial = 0; trial < MAX_SIZE * 12 * 4; trial++) {
        stoker_options options = shape(trial / 4 % 12, trial & 1);
        options.drop_last = trial >> 1 & 1;
        struct job job;
        start_job(&job, options, 1 + trial / 48, (struct place){0});
        for (struct cursor *at = job.ranks; at < job.ranks + options.world_size; at++) {
            uint64_t batches = 0;
            for (; cursor_batch_size(at); cursor_advance(at), batches++)
                EXPECT(!options.drop_last || cursor_batch_size(at) == options.batch_size);
            EXPECT(batches == cursor_length(at));
        }
    }
}
END_TEST

START_TEST(epochs)
{
    stoker_options options = shape(1, true);
    struct cursor cursor = {.options = &options, .size = 10};
    cursor_restore(&cursor, 0, (struct place){3, 4});
    cursor_set_epoch(&cursor, 3);
    ck_assert(cursor_start(&cursor, &err) == 0 && cursor.pass.first == 4);
    cursor_advance(&cursor);
    cursor_leave(&cursor);
    ck_assert(cursor.saved.epoch == 3 && cursor.saved.position == 6);
    ck_assert(cursor_start(&cursor, &err) == 0 && cursor.pass.first == 0);
    cursor_finish(&cursor);
    ck_assert(cursor.saved.epoch == 5 && cursor.saved.position == 0);
    cursor_set_epoch(&cursor, MAX_EPOCH);
    ck_assert_int_eq(cursor_start(&cursor, &err), 0);
    EXPECT_ERROR(cursor_start(&cursor, &err), err, ERROR_ARGUMENT, "not 4294967296");
    ck_assert_uint_eq(cursor_batch_size(&cursor), 0);
}
END_TEST

START_TEST(a_given_order_resumes_inside_a_batch)
{
    static const int64_t indices[] = {9, 8, 7, 6, 5, 4, 3};
    stoker_options options = {.batch_size = 2, .rank = 1, .world_size = 2};
    struct cursor cursor = {.options = &options, .size = 10};
    cursor_restore(&cursor, 0, (struct place){0, 6});
    EXPECT_ERROR(cursor_start_order(&cursor, (int64_t[]){10}, 1, NULL, 0, &err), err,
                 ERROR_ARGUMENT, "index 10");
    EXPECT_ERROR(cursor_start_order(&cursor, indices, 7, (uint32_t[]){6}, 1, &err), err,
                 ERROR_ARGUMENT, "add up to 6");
    EXPECT_ERROR(cursor_start_order(&cursor, indices, 7, (uint32_t[]){0, 7}, 2, &err), err,
                 ERROR_ARGUMENT, "not 0");
    ck_assert_int_eq(cursor_start_order(&cursor, indices, 7, (uint32_t[]){1, 3, 2, 1}, 4, &err), 0);
    ck_assert_uint_eq(cursor_batch_size(&cursor), 1);
    cursor_advance(&cursor);
    ck_assert_uint_eq(cursor.saved.position, 8);

    AUTO_CLOSE int fd = -1;
    Pb__Request request = PB__REQUEST__INIT;
    ck_assert_int_eq(cursor_request(&cursor, &request, &fd, &err), 0);
    ck_assert(request.first == 9 && request.stride == 2 && request.count == 3);
    ck_assert(request.given_order && request.given_batches == 2);
    struct {
        int64_t indices[3];
        uint32_t sizes[2];
    } sent;
    ck_assert_int_eq(pread(fd, &sent, sizeof(sent), 0), sizeof(sent));
    ck_assert(sent.indices[0] == 5 && sent.indices[1] == 4 && sent.indices[2] == 3);
    ck_assert(sent.sizes[0] == 2 && sent.sizes[1] == 1);
    cursor_leave(&cursor);
}
END_TEST

START_TEST(the_largest_state_survives_saving)
{
    char text[STATE_SIZE];
    struct cursor saved = {0}, loaded = {0};
    cursor_restore(&saved, UINT64_MAX, (struct place){MAX_EPOCH, MAX_POSITION});
    state_write(text, &saved, FINGERPRINT);
    EXPECT_ERROR(state_read(text, &loaded, "other", &err), err, ERROR_ARGUMENT, "another dataset");
    EXPECT_ERROR(state_read("[]", &loaded, FINGERPRINT, &err), err, ERROR_ARGUMENT, "version");
    ck_assert_uint_eq(loaded.seed, 0);
    ck_assert_int_eq(state_read(text, &loaded, FINGERPRINT, &err), 0);
    ck_assert(loaded.seed == UINT64_MAX && loaded.next.epoch == MAX_EPOCH);
    ck_assert_uint_eq(loaded.next.position, MAX_POSITION);
}
END_TEST

TCase *cursor_case(void)
{
    return CASE("cursor", every_position_comes_once_across_any_change_of_shape,
                the_length_is_the_number_of_batches, epochs, a_given_order_resumes_inside_a_batch,
                the_largest_state_survives_saving);
}
