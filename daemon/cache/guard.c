#include "daemon/cache/guard.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

static _Thread_local sigjmp_buf *volatile escape;
static struct sigaction earlier;

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    bool fault = info->si_code > 0;
    if (fault && escape) {
        /* Restored here and not by the jump, so that a guarded step costs no system call. */
        pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
        siglongjmp(*escape, 1);
    }
    sigaction(number, &earlier, NULL);
    if (!fault)
        raise(number); /* a fault comes again by itself */
}

static void install(void)
{
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, &earlier);
}

void guard_install(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
}

bool guard_run(void (*step)(void *context), void *context)
{
    sigjmp_buf here;
    if (sigsetjmp(here, 0)) {
        escape = NULL;
        return false;
    }
    escape = &here;
    step(context);
    escape = NULL;
    return true;
}
