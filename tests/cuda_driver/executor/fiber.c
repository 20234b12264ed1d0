#include "tests/cuda_driver/executor/fiber.h"

#include "tests/cuda_driver/executor/sanitizer.h"

#include <stdint.h>
#include <sys/mman.h>

enum {
    GUARD_SIZE = 64 << 10,
    STACK_SIZE = 256 << 10, /* a sanitizer writes its report on it */
    CACHE_LINE = 64,
};

static void depart(struct fiber *from, struct fiber *to, void **fake_stack)
{
#if WITH_ASAN
    to->previous = from;
    __sanitizer_start_switch_fiber(fake_stack, to->bottom, to->size);
#else
    (void)from, (void)to, (void)fake_stack;
#endif
}

/* This is also how the bounds of a thread's own stack become known. */
static void arrive(struct fiber *fiber, void *fake_stack)
{
#if WITH_ASAN
    __sanitizer_finish_switch_fiber(fake_stack, &fiber->previous->bottom, &fiber->previous->size);
#else
    (void)fiber, (void)fake_stack;
#endif
}

static void begin(struct fiber *fiber)
{
    arrive(fiber, NULL);
    fiber->body(fiber->data);
}

#ifdef FIBER_UCONTEXT

static void begin_from_halves(unsigned high, unsigned low)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    begin((struct fiber *)(uintptr_t)((uint64_t)high << 32 | low));
}

static void prepare(struct fiber *fiber, char *bottom, size_t size)
{
    uint64_t address = (uintptr_t)fiber;
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = bottom, .ss_size = size};
    makecontext(&fiber->context, (void (*)(void))begin_from_halves, 2, (unsigned)(address >> 32),
                (unsigned)address);
}

#define fiber_swap swapcontext

#else

void fiber_swap(void **from, void **to);
void fiber_entry(void);

__asm__(".pushsection .text\n"
        ".globl fiber_swap, fiber_entry\n"
        ".hidden fiber_swap, fiber_entry\n"
        ".p2align 4\n"
        "fiber_swap:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov (%rsi), %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        "fiber_entry:\n"
        "    mov %r15, %rdi\n"
        "    call *%r14\n"
        "    ud2\n"
        ".popsection");

/* What fiber_swap pops. The rest are zero, which ends a backtrace. */
static void prepare(struct fiber *fiber, char *bottom, size_t size)
{
    uintptr_t *frame = (uintptr_t *)(bottom + size) - 7;
    frame[0] = (uintptr_t)fiber;
    frame[1] = (uintptr_t)begin;
    frame[6] = (uintptr_t)fiber_entry;
    fiber->context = frame;
}

#endif

bool fiber_create(struct fiber *fiber, unsigned number, void (*body)(void *data), void *data)
{
    char *mapping = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED)
        return false;
    char *bottom = mapping + GUARD_SIZE;
    *fiber = (struct fiber){
        .bottom = bottom, .size = STACK_SIZE, .body = body, .data = data, .mapping = mapping};
    if (mprotect(bottom, STACK_SIZE, PROT_READ | PROT_WRITE) < 0) {
        fiber_destroy(fiber);
        return false;
    }
    /* Tops at the same place in their pages would evict each other from the cache. */
    prepare(fiber, bottom, STACK_SIZE - (number * 5 % 64 + 1) * CACHE_LINE);
    return true;
}

void fiber_destroy(struct fiber *fiber)
{
    ASAN_UNPOISON_MEMORY_REGION(fiber->bottom, fiber->size);
    munmap(fiber->mapping, GUARD_SIZE + STACK_SIZE);
}

void fiber_switch(struct fiber *from, struct fiber *to)
{
    void *fake_stack = NULL;
    depart(from, to, &fake_stack);
    fiber_swap(&from->context, &to->context);
    arrive(from, fake_stack);
}
