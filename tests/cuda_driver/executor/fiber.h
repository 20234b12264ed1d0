/* Stacks that take turns on one thread. ThreadSanitizer is not told of them: they cannot race with
 * each other, and it would treat each as a thread, at great cost. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#if !defined(__x86_64__) && !defined(FIBER_UCONTEXT)
#define FIBER_UCONTEXT
#endif
#ifdef FIBER_UCONTEXT
#include <ucontext.h>
#endif

/* A zeroed one stands for the thread's own stack. */
struct fiber {
#ifdef FIBER_UCONTEXT
    ucontext_t context;
#else
    void *context; /* the stack pointer */
#endif
    struct fiber *previous; /* the one that switched to it */
    const void *bottom;
    size_t size;
    void (*body)(void *data);
    void *data;
    void *mapping;
};

/* `body` starts at the first switch to it, and must not return. Fibers that take turns should have
 * different numbers. */
bool fiber_create(struct fiber *fiber, unsigned number, void (*body)(void *data), void *data);
/* It may be in the middle of anything. */
void fiber_destroy(struct fiber *fiber);
void fiber_switch(struct fiber *from, struct fiber *to);
