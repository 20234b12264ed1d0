#include "proto/frame.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "proto/memfd.h"
#include "proto/wire.h"
#include "tests/unit/proto/suite.h"

static struct error err;
static struct frame_reader reader;
static struct frame_writer writer;
static int ends[2];

static void connect_ends(void)
{
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
}

static void close_ends(void)
{
    frame_reader_clear(&reader);
    frame_writer_clear(&writer);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
}

/* Queues a Hello with `size` bytes of the value `mark`. */
static int push(size_t size, uint8_t mark, int fd)
{
    AUTO_FREE uint8_t *bytes = malloc(size + 1);
    Pb__Hello hello = PB__HELLO__INIT;
    hello.cpus = (ProtobufCBinaryData){size, memset(bytes, mark, size)};
    return frame_writer_push(&writer, &hello.base, fd, &err);
}

static void receive(struct frame *frame)
{
    int result;
    while ((result = frame_reader_next(&reader, frame, &err)) == 0) {
        EXPECT(frame_writer_flush(&writer, ends[0], &err) == 0);
        EXPECT(frame_reader_fill(&reader, ends[1], &err) == 1);
    }
    ck_assert_int_eq(result, 1);
}

START_TEST(frames_of_any_size_keep_their_bytes_and_descriptors)
{
    static const size_t sizes[] = {0, 1, 16373, 5, 16384, 0, 0, 300000, FRAME_MAX_SIZE - 5, 9, 2};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        ck_assert_int_eq(push(sizes[i], i, i % 3 ? memfd_new_writable("test", i, &err) : -1), 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        AUTO_FRAME struct frame frame = FRAME_INIT;
        receive(&frame);
        Pb__Hello *hello = pb__hello__unpack(NULL, frame.size, frame.data);
        ck_assert_uint_eq(hello->cpus.len, sizes[i]);
        for (size_t k = 0; k < sizes[i]; k++)
            EXPECT(hello->cpus.data[k] == i);
        pb__hello__free_unpacked(hello, NULL);

        struct stat status;
        if (i % 3 == 0) {
            ck_assert_int_eq(frame.fds[0], -1);
        } else {
            ck_assert(fstat(frame.fds[0], &status) == 0 && status.st_size == (off_t)i);
            ck_assert_int_eq(fcntl(frame.fds[0], F_GETFD), FD_CLOEXEC);
        }
    }
    ck_assert(!frame_writer_pending(&writer));
    ck_assert_int_eq(frame_reader_fill(&reader, ends[1], &err), 0);
}
END_TEST

START_TEST(an_announced_size_takes_no_memory)
{
    struct frame frame = FRAME_INIT;
    ck_assert_int_eq(write(ends[0], "\0\0\x40\0\0\0\0\0abc", 11), 11);
    ck_assert_int_eq(frame_reader_fill(&reader, ends[1], &err), 1);
    ck_assert_int_eq(frame_reader_next(&reader, &frame, &err), 0);
    ck_assert_int_eq(frame_reader_fill(&reader, ends[1], &err), 0);
    ck_assert_uint_le(reader.capacity, 64 * KIB);
}
END_TEST

START_TEST(both_ends_refuse_one_byte_too_many)
{
    struct frame frame = FRAME_INIT;
    int fd = dup(ends[0]);
    EXPECT_ERROR(push(FRAME_MAX_SIZE - 4, 0, fd), err, ERROR_ARGUMENT, "4194305 bytes");
    ck_assert_int_eq(fcntl(fd, F_GETFD), -1);
    ck_assert_int_eq(write(ends[0], "\1\0\x40\0\0\0\0\0", 8), 8);
    ck_assert_int_eq(frame_reader_fill(&reader, ends[1], &err), 1);
    EXPECT_ERROR(frame_reader_next(&reader, &frame, &err), err, ERROR_PROTOCOL, "4194305 bytes");
}
END_TEST

START_TEST(a_peer_that_has_gone_is_an_error_and_no_signal)
{
    int fd = memfd_new_writable("test", 1, &err);
    close_fd(&ends[1]);
    ck_assert_int_eq(push(1, 0, fd), 0);
    EXPECT_ERROR(frame_writer_flush(&writer, ends[0], &err), err, ERROR_DAEMON, "closed");
    EXPECT_ERROR(frame_reader_fill(&reader, ends[0], &err), err, ERROR_DAEMON, "closed");
    frame_writer_clear(&writer);
    ck_assert_int_eq(fcntl(fd, F_GETFD), -1);
}
END_TEST

TCase *frame_case(void)
{
    TCase *tests = CASE("frame", frames_of_any_size_keep_their_bytes_and_descriptors,
                        an_announced_size_takes_no_memory, both_ends_refuse_one_byte_too_many,
                        a_peer_that_has_gone_is_an_error_and_no_signal);
    tcase_add_checked_fixture(tests, connect_ends, close_ends);
    return tests;
}
