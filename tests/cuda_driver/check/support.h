/* What the stand-in's own tests share. Each test runs in a process of its own, with an empty
 * folder, and fails if it leaves a violation or a leak in the report that it did not expect. */
#pragma once

#include <check.h>
#include <cuda.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

/* The tests set this granularity. */
#define GRAIN ((size_t)65536)
#define POSIX_FD CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

#define OK(call) ck_assert_int_eq(call, CUDA_SUCCESS)
/* An error that is no fault of the caller's. */
#define GIVES(error, call) ck_assert_int_eq(call, CUDA_ERROR_##error)
#define BREAKS(rule, error, call)          \
    do {                                   \
        GIVES(error, call);                \
        REPORTED("violation " rule " cu"); \
    } while (0)
/* The next violation or leak in this process's report starts with this. */
#define REPORTED(start) ck_assert_pstr_eq(next_finding(start), start)

/* Defines a test and adds it to the suite. With TEST_EACH, `_i` counts up to `count`. */
#define TEST(name) TEST_EACH(name, 1)
#define TEST_EACH(name, count)                                \
    static void name##_body(int _i);                          \
    START_TEST(name)                                          \
    {                                                         \
        name##_body(_i);                                      \
    }                                                         \
    END_TEST                                                  \
    __attribute__((constructor)) static void add_##name(void) \
    {                                                         \
        add_test(name, count);                                \
    }                                                         \
    static void name##_body(__attribute__((unused)) int _i)

void add_test(const TTest *test, int count);
/* `start` if the next finding starts with it, else the whole finding, or NULL if there is none. */
const char *next_finding(const char *start);
bool report_has(pid_t pid, const char *text);

/* Before the first call. */
void set(const char *name, const char *value);
/* Initialises the driver, and makes a device's context current. */
CUcontext open_device(CUdevice device);
size_t memory_in_use(void);

CUstream new_stream(unsigned flags);
CUevent new_event(void);
CUdeviceptr new_memory(size_t size);
uint8_t *new_pinned(size_t size, uint8_t value);
/* The stream does nothing more until the result is posted. */
sem_t *hold(CUstream stream);
/* Waits for no other stream. */
uint8_t peek(CUdeviceptr address);
void fill(CUdeviceptr address, uint8_t value, size_t size);

CUmemAllocationProp properties(CUdevice device, CUmemAllocationHandleType types);
CUmemGenericAllocationHandle new_handle(size_t size);
CUresult grant(CUdeviceptr address, size_t size, CUdevice device, CUmemAccess_flags access);
CUdeviceptr map(CUmemGenericAllocationHandle handle, size_t size);
CUresult import(CUmemGenericAllocationHandle *handle, int fd);

void on_another_thread(void *(*function)(void *), void *data);

/* A process with a socket to the test. Start it before the test's first call, unless it is meant to
 * inherit the driver. */
struct child {
    pid_t pid;
    int socket;
};

struct child start_child(void (*body)(int socket));
/* Its exit status, or minus the signal that ended it. */
int wait_for(struct child child);
void send_descriptor(int socket, int fd);
int receive_descriptor(int socket);
void send_signal(int socket);
void await_signal(int socket);
