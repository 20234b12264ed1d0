/* A seccomp filter turns system calls into SIGSYS, whose handler fails them or makes them itself.
 * So the calls that libraries make count too, and so does any that the product comes to use. */
#include <dlfcn.h>
#include <liburing.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/faults/injector.h"

#define BIT_OF(signal) (UINT64_C(1) << ((signal)-1))

/* With right arguments these cannot fail, or their failure is not for the caller to see. Threads
 * fail at pthread_create() instead. */
static const int untouched[] = {
    SYS_brk,          SYS_clock_gettime, SYS_clock_nanosleep, SYS_clone,    SYS_clone3,
    SYS_close,        SYS_epoll_pwait,   SYS_epoll_wait,      SYS_exit,     SYS_exit_group,
    SYS_futex,        SYS_getegid,       SYS_geteuid,         SYS_getgid,   SYS_getpid,
    SYS_getrusage,    SYS_gettid,        SYS_getuid,          SYS_munmap,   SYS_rseq,
    SYS_rt_sigreturn, SYS_sched_yield,   SYS_set_robust_list, SYS_shutdown, SYS_sysinfo,
    SYS_tgkill,       SYS_umask,         SYS_restart_syscall,
};

#define CALL(name, failure)        \
    {                              \
        SYS_##name, failure, #name \
    }

/* Any other fails with ENOMEM. */
static const struct call {
    int number, failure;
    const char *name;
} calls[] = {
    CALL(accept4, EMFILE),      CALL(fallocate, ENOSPC),
    CALL(flock, ENOLCK),        CALL(ftruncate, ENOSPC),
    CALL(getdents64, EIO),      CALL(io_uring_enter, EAGAIN),
    CALL(memfd_create, EMFILE), CALL(mkdir, ENOSPC),
    CALL(mkdirat, ENOSPC),      CALL(mmap, ENOMEM),
    CALL(newfstatat, EIO),      CALL(openat, EMFILE),
    CALL(pread64, EIO),         CALL(preadv, EIO),
    CALL(pwrite64, ENOSPC),     CALL(read, EIO),
    CALL(recvmsg, ENOMEM),      CALL(sendmsg, ENOBUFS),
    CALL(socket, EMFILE),       CALL(write, ENOSPC),
    CALL(writev, ENOSPC),
};

/* The one place whose calls the filter lets through. It takes the number and six arguments. */
long pass_through(const long *call);
extern const char passed_through[];
__asm__(".text\n"
        "pass_through: mov (%rdi), %rax\n mov 16(%rdi), %rsi\n mov 24(%rdi), %rdx\n"
        "mov 32(%rdi), %r10\n mov 40(%rdi), %r8\n mov 48(%rdi), %r9\n mov 8(%rdi), %rdi\n"
        "syscall\n"
        "passed_through: ret\n");

static void *pointer_in(long argument)
{
    return (void *)argument; // NOLINT(performance-no-int-to-ptr)
}

/* A trapped call kills a thread that has SIGSYS blocked, so these two see to it that none has. */
static long change_mask(const long *call, uint64_t *mask)
{
    uint64_t before = *mask, *set = pointer_in(call[2]), *old = pointer_in(call[3]);
    if (set)
        *mask = call[1] == SIG_BLOCK     ? before | *set
                : call[1] == SIG_UNBLOCK ? before & ~*set
                                         : *set;
    *mask &= ~BIT_OF(SIGSYS);
    if (old)
        *old = before;
    return 0;
}

static long change_action(long *call)
{
    uint64_t action[4];     /* the kernel's, which ends with the mask */
    if (call[1] == SIGSEGV) /* the injector's handler stays */
        call[2] = 0;
    if (call[2]) {
        memcpy(action, pointer_in(call[2]), sizeof(action));
        action[3] &= ~BIT_OF(SIGSYS);
    }
    return pass_through((long[7]){call[0], call[1], call[2] ? (long)action : 0, call[3], call[4]});
}

static long fail_or_pass(const long *call)
{
    char number[32];
    snprintf(number, sizeof(number), "call-%ld", call[0]);
    struct call known = {.failure = ENOMEM, .name = number};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (calls[i].number == call[0])
            known = calls[i];
    bool logs = call[1] == STDERR_FILENO; /* and the test waits for a line of that */
    return !logs && should_fail(known.name) ? -known.failure : pass_through(call);
}

static void on_trap(int signal, siginfo_t *info, void *interrupted)
{
    (void)signal;
    ucontext_t *context = interrupted;
    greg_t *registers = context->uc_mcontext.gregs;
    long call[] = {info->si_syscall,   registers[REG_RDI], registers[REG_RSI], registers[REG_RDX],
                   registers[REG_R10], registers[REG_R8],  registers[REG_R9]};
    registers[REG_RAX] = call[0] == SYS_rt_sigprocmask
                             ? change_mask(call, (uint64_t *)&context->uc_sigmask)
                         : call[0] == SYS_rt_sigaction ? change_action(call)
                                                       : fail_or_pass(call);
}

void trap_system_calls(void)
{
    enum {
        COUNT = COUNT_OF(untouched)
    };
    struct sock_filter code[COUNT + 5] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, (uint32_t)(uintptr_t)passed_through, COUNT + 2, 0),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        [COUNT + 3] = BPF_STMT(BPF_RET, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    for (int i = 0; i < COUNT; i++)
        code[3 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, untouched[i], COUNT - i, 0);
    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_NODEFER};
    if (sigaction(SIGSYS, &action, NULL) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(code), code}) < 0)
        abort();
}

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                          void *argument)
{
    if (should_fail("pthread_create"))
        return EAGAIN;
    busy = true; /* its own calls would fail in the same way */
    int result = NEXT(pthread_create)(thread, attributes, run, argument);
    busy = false;
    return result;
}

/* An open or a read that goes through a ring fails with EBADF. */
EXPORT int io_uring_submit(struct io_uring *ring)
{
    for (unsigned at = ring->sq.sqe_head; at != ring->sq.sqe_tail; at++) {
        struct io_uring_sqe *request = &ring->sq.sqes[at & *ring->sq.kring_mask];
        if (request->opcode != IORING_OP_CLOSE && should_fail("io_uring-request"))
            request->fd = -1;
    }
    return NEXT(io_uring_submit)(ring);
}
