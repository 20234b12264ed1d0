#include "tests/cuda_driver/check/support.h"

#include <ftw.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static char root[] = "/tmp/stoker-standin-XXXXXX";
static TCase *cases;

static FILE *open_report(pid_t pid)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%d/%d.report", root, getpgrp(), pid);
    return fopen(path, "re");
}

const char *next_finding(const char *start)
{
    static char line[1024];
    static long offset;
    FILE *file = open_report(getpid());
    if (!file)
        return NULL;
    fseek(file, offset, SEEK_SET);
    const char *found;
    while ((found = fgets(line, sizeof line, file)) && strncmp(line, "injected", 8) == 0)
        continue;
    offset = ftell(file);
    fclose(file);
    return found && start && strncmp(line, start, strlen(start)) == 0 ? start : found;
}

bool report_has(pid_t pid, const char *text)
{
    char all[8192] = "";
    FILE *file = open_report(pid);
    if (file) {
        all[fread(all, 1, sizeof all - 1, file)] = '\0';
        fclose(file);
    }
    return strstr(all, text);
}

void set(const char *name, const char *value)
{
    ck_assert_int_eq(setenv(name, value, 1), 0);
}

CUcontext open_device(CUdevice device)
{
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

size_t memory_in_use(void)
{
    size_t available, total;
    OK(cuMemGetInfo(&available, &total));
    return total - available;
}

CUstream new_stream(unsigned flags)
{
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

CUevent new_event(void)
{
    CUevent event;
    OK(cuEventCreate(&event, CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
    return event;
}

CUdeviceptr new_memory(size_t size)
{
    CUdeviceptr address;
    OK(cuMemAlloc(&address, size));
    return address;
}

uint8_t *new_pinned(size_t size, uint8_t value)
{
    void *memory;
    OK(cuMemHostAlloc(&memory, size, 0));
    return memset(memory, value, size);
}

static void wait_at(void *gate)
{
    sem_wait(gate);
}

sem_t *hold(CUstream stream)
{
    static sem_t gates[8], *next = gates;
    sem_init(next, 0, 0);
    OK(cuLaunchHostFunc(stream, wait_at, next));
    return next++;
}

uint8_t peek(CUdeviceptr address)
{
    uint8_t value;
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuMemcpyDtoHAsync(&value, address, 1, stream));
    OK(cuStreamDestroy(stream));
    return value;
}

void fill(CUdeviceptr address, uint8_t value, size_t size)
{
    OK(cuMemsetD8Async(address, value, size, NULL));
    OK(cuStreamSynchronize(NULL));
}

CUmemAllocationProp properties(CUdevice device, CUmemAllocationHandleType types)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = types,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
    };
}

CUmemGenericAllocationHandle new_handle(size_t size)
{
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp wanted = properties(0, POSIX_FD);
    OK(cuMemCreate(&handle, size, &wanted, 0));
    return handle;
}

CUresult grant(CUdeviceptr address, size_t size, CUdevice device, CUmemAccess_flags access)
{
    CUmemAccessDesc wanted = {properties(device, 0).location, access};
    return cuMemSetAccess(address, size, &wanted, 1);
}

CUdeviceptr map(CUmemGenericAllocationHandle handle, size_t size)
{
    CUdeviceptr address;
    CUdevice device;
    OK(cuCtxGetDevice(&device));
    OK(cuMemAddressReserve(&address, size, 0, 0, 0));
    OK(cuMemMap(address, size, 0, handle, 0));
    OK(grant(address, size, device, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    return address;
}

CUresult import(CUmemGenericAllocationHandle *handle, int fd)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return cuMemImportFromShareableHandle(handle, (void *)(intptr_t)fd, POSIX_FD);
}

void on_another_thread(void *(*function)(void *), void *data)
{
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, function, data), 0);
    pthread_join(thread, NULL);
}

struct child start_child(void (*body)(int socket))
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    pid_t pid = fork();
    ck_assert_int_ge(pid, 0);
    close(ends[pid ? 1 : 0]);
    if (pid)
        return (struct child){pid, ends[0]};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body(ends[1]);
    exit(0);
}

int wait_for(struct child child)
{
    int status;
    ck_assert_int_eq(waitpid(child.pid, &status, 0), child.pid);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static void transfer(int socket, union rights *rights, bool sending)
{
    struct iovec data = {&(char){0}, 1};
    struct msghdr message = {
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = rights, .msg_controllen = sizeof *rights};
    ck_assert_int_eq(sending ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, 0), 1);
}

void send_descriptor(int socket, int fd)
{
    union rights rights = {
        {.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(rights.space + CMSG_LEN(0), &fd, sizeof fd);
    transfer(socket, &rights, true);
}

int receive_descriptor(int socket)
{
    union rights rights;
    int fd;
    transfer(socket, &rights, false);
    memcpy(&fd, rights.space + CMSG_LEN(0), sizeof fd);
    return fd;
}

void send_signal(int socket)
{
    ck_assert_int_eq(write(socket, "", 1), 1);
}

void await_signal(int socket)
{
    char byte;
    ck_assert_int_eq(read(socket, &byte, 1), 1);
}

/* Check makes each test the leader of a process group, which its children share. */
static void set_up(void)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/%d", root, getpgrp());
    ck_assert_int_eq(mkdir(folder, 0700), 0);
    set("STANDIN_DIR", folder);
    set("STANDIN_GRANULARITY", "65536");
    set("STANDIN_DELAY_US", "200");
    set("STANDIN_GPUS", "2");
    unsetenv("CUDA_VISIBLE_DEVICES");
}

static void tear_down(void)
{
    ck_assert_pstr_eq(next_finding(NULL), NULL);
}

void add_test(const TTest *test, int count)
{
    if (!cases)
        cases = tcase_create("rules");
    tcase_add_loop_test(cases, test, 0, count);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

int main(void)
{
    if (!mkdtemp(root)) {
        perror(root);
        return EXIT_FAILURE;
    }
    Suite *suite = suite_create("CUDA stand-in");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_set_timeout(cases, 30);
    suite_add_tcase(suite, cases);
    SRunner *runner = srunner_create(suite);
    srunner_set_fork_status(runner, CK_FORK);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
