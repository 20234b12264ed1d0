/* Modules and launches, on a driver that has the toy kernels. */
#include "tests/cuda_driver/check/support.h"
#include "tests/cuda_driver/check/toys.h"
#include "tests/cuda_driver/executor/sanitizer.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* A fatbin with PTX for compute capability 8.0. test_kernels.py loads what nvcc makes. */
static struct image {
    uint32_t magic, version;
    uint64_t size;
    uint32_t kind, header_size;
    uint64_t text_size;
    uint32_t compressed_size, unused[2], capability;
    char text[256];
} image = {
    .magic = 0xba55ed50,
    .version = 0x100001,
    .size = sizeof image - 16,
    .kind = 1,
    .header_size = 32,
    .text_size = sizeof image.text,
    .capability = 80,
    .text = ".target sm_80 .entry stoker_reverse( .entry stoker_diverge( .entry stoker_poke( "
            ".entry stoker_linger( .entry stoker_other( .entry stoker_swapped(",
};

static CUmodule module;

static void load(void)
{
    open_device(0);
    OK(cuModuleLoadData(&module, &image));
}

static CUfunction find(enum toy toy)
{
    char name[32];
    CUfunction function;
    snprintf(name, sizeof name, "stoker_%s", kernel_codes[toy].name);
    OK(cuModuleGetFunction(&function, module, name));
    return function;
}

/* Two blocks. The parameters are gone when it returns. */
static CUresult launch(enum toy toy, CUstream stream, CUdeviceptr memory, CUdeviceptr slot,
                       uint32_t tasks, uint32_t count)
{
    void *parameters[] = {&memory, &slot, &tasks, &count};
    CUresult result = cuLaunchKernel(find(toy), 2, 1, 1, kernel_codes[toy].threads, 1, 1, 0, stream,
                                     parameters, NULL);
    for (int i = 0; i < 4; i++)
        explicit_bzero(parameters[i], sizeof(uint32_t));
    return result;
}

static CUdeviceptr new_counting_words(void)
{
    uint32_t words[256];
    for (uint32_t i = 0; i < 256; i++)
        words[i] = i;
    CUdeviceptr memory = new_memory(sizeof words);
    OK(cuMemcpyHtoD(memory, words, sizeof words));
    return memory;
}

static unsigned wrong_words(void)
{
    uint32_t words[128], wrong = 0;
    CUdeviceptr slot = new_memory(sizeof words);
    OK(launch(TOY_reverse, NULL, new_counting_words(), slot, 0, 128));
    OK(cuMemcpyDtoH(words, slot, sizeof words));
    for (uint32_t i = 0; i < 128; i++)
        wrong += words[i] != (i ^ 63);
    return wrong;
}

TEST(a_kernel_runs_in_its_turn_with_the_parameters_of_the_call)
{
    load();
    CUdeviceptr memory = new_counting_words(), slot = map(new_handle(GRAIN), GRAIN) + 256;
    OK(cuMemsetD32Async(slot, 0x01020304, 128, NULL));
    OK(cuStreamSynchronize(NULL));
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    sem_t *gate = hold(stream);
    OK(launch(TOY_reverse, stream, memory + 40, slot, 8, 100));
    ck_assert_int_eq(peek(slot), 4);
    sem_post(gate);
    OK(cuStreamSynchronize(stream));
    uint32_t words[128];
    OK(cuMemcpyDtoH(words, slot, sizeof words));
    for (uint32_t i = 0; i < 128; i++)
        ck_assert_uint_eq(words[i], i < 100 ? 12 + (i ^ 63) : 0x01020304);
}

TEST(a_fill_of_words_is_aligned_and_in_bounds)
{
    open_device(0);
    CUdeviceptr memory = new_memory(16);
    BREAKS("argument", INVALID_VALUE, cuMemsetD32Async(memory + 2, 0, 1, NULL));
    BREAKS("address", INVALID_VALUE, cuMemsetD32Async(memory, 0, 5, NULL));
}

TEST(a_function_must_be_in_the_image_and_in_the_table)
{
    load();
    CUfunction function;
    GIVES(NOT_FOUND, cuModuleGetFunction(&function, module, "stoker_swap"));
    GIVES(NOT_FOUND, cuModuleGetFunction(&function, module, "stoker_other"));
    GIVES(NOT_FOUND, cuModuleGetFunction(&function, module, "reverse"));
}

TEST(an_image_must_be_a_sound_fatbin_that_suits_the_gpu)
{
    open_device(0);
    struct image bad[] = {image, image, image, image, image, image, image};
    bad[0].magic++;
    bad[1].size--;
    bad[2].header_size = 0;
    bad[3].text_size = UINT64_MAX;
    bad[4].compressed_size = 100;
    bad[5].kind = 2;
    bad[6].text[0] = ' ';
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        BREAKS("image", INVALID_IMAGE, cuModuleLoadData(&module, &bad[i]));
    BREAKS("image", INVALID_IMAGE, cuModuleLoadData(&module, ""));
    image.capability = 100;
    GIVES(NO_BINARY_FOR_GPU, cuModuleLoadData(&module, &image));
}

TEST(a_launch_is_checked_at_the_call)
{
    load();
    CUfunction poke = find(TOY_poke);
    CUdeviceptr memory = new_memory(64), read_only = map(new_handle(GRAIN), GRAIN);
    OK(grant(read_only, GRAIN, 0, CU_MEM_ACCESS_FLAGS_PROT_READ));
    BREAKS("launch", INVALID_VALUE, cuLaunchKernel(poke, 1, 1, 1, 64, 1, 1, 0, NULL, NULL, NULL));
    BREAKS("launch", INVALID_VALUE, cuLaunchKernel(poke, 0, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL));
    BREAKS("launch", INVALID_VALUE, cuLaunchKernel(poke, 1, 2, 1, 32, 1, 1, 0, NULL, NULL, NULL));
    BREAKS("unmodelled", INVALID_VALUE,
           cuLaunchKernel(poke, 1, 1, 1, 32, 1, 1, 4, NULL, NULL, NULL));
    BREAKS("argument", INVALID_VALUE, cuLaunchKernel(poke, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL));
    BREAKS("handle", INVALID_HANDLE,
           cuLaunchKernel((CUfunction)module, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL));
    BREAKS("address", INVALID_VALUE, launch(TOY_poke, NULL, memory + 64, 0, 0, 0));
    BREAKS("address", INVALID_VALUE, launch(TOY_poke, NULL, memory, (uintptr_t)&image, 0, 0));
    BREAKS("access", INVALID_VALUE, launch(TOY_poke, NULL, memory, read_only, 0, 0));
    OK(cuModuleUnload(module));
    BREAKS("handle", INVALID_HANDLE, cuLaunchKernel(poke, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL));
    BREAKS("handle", INVALID_HANDLE, cuModuleUnload(module));
}

TEST(a_module_belongs_to_its_context)
{
    load();
    CUfunction poke = find(TOY_poke);
    CUstream stream = new_stream(0);
    open_device(1);
    BREAKS("context", INVALID_HANDLE, cuLaunchKernel(poke, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL));
    OK(cuModuleLoadData(&module, &image));
    BREAKS("context", INVALID_HANDLE, launch(TOY_poke, stream, 0, 0, 0, 0));
    OK(cuDevicePrimaryCtxRelease(1));
    REPORTED("leak module cuModuleLoadData");
}

TEST(a_rule_that_a_kernel_breaks_is_a_sticky_error)
{
    load();
    OK(launch(TOY_diverge, NULL, 0, 0, THREAD_MISSES_BARRIER, 0));
    BREAKS("barrier", LAUNCH_FAILED, cuStreamSynchronize(NULL));
    GIVES(LAUNCH_FAILED, cuMemAlloc(&(CUdeviceptr){0}, 1));
}

TEST_EACH(a_queued_kernel_needs_its_memory_and_its_module, 3)
{
    load();
    CUdeviceptr pointers[] = {new_memory(4096), new_memory(64)};
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    sem_t *gate = hold(stream);
    OK(launch(TOY_poke, stream, pointers[0] + 100, pointers[1], 0, 0));
    OK(cuMemFree(new_memory(64)));
    OK(_i < 2 ? cuMemFree(pointers[_i]) : cuModuleUnload(module));
    sem_post(gate);
    BREAKS("in-use", ILLEGAL_ADDRESS, cuStreamSynchronize(stream));
}

#ifndef __SANITIZE_THREAD__ /* which would see the race between the kernel and peek() */
TEST(calls_go_on_beside_a_kernel_and_freeing_its_memory_does_not_crash)
{
    load();
    CUdeviceptr memory = new_memory(4);
    fill(memory, 0, 4);
    OK(launch(TOY_linger, NULL, memory, 0, 0, 1 << 20));
    while (!peek(memory + 1))
        continue;
    OK(cuMemFree(memory));
    BREAKS("in-use", ILLEGAL_ADDRESS, cuCtxSynchronize());
}
#endif

TEST(a_barrier_can_be_skipped)
{
    set("STANDIN_SKIP_BARRIER", toy_barrier(TOY_reverse));
    load();
    ck_assert_uint_eq(wrong_words(), 64);
    ck_assert(report_has(getpid(), "injected skip-barrier cuLaunchKernel toys.c:"));
}

TEST(a_kernel_can_be_corrupted)
{
    set("STANDIN_CORRUPT", "poke,reverse:2+");
    load();
    for (int i = 0; i < 3; i++)
        ck_assert_uint_eq(wrong_words(), i > 0);
    ck_assert(report_has(getpid(), "injected corrupt cuLaunchKernel a byte from reverse"));
    CUdeviceptr memory = new_memory(8);
    fill(memory, 0, 8);
    OK(launch(TOY_poke, NULL, memory, new_memory(8), 5, 0));
    OK(cuStreamSynchronize(NULL));
    ck_assert_int_eq(peek(memory + 5), 0x41);
}

static const struct {
    size_t size; /* 0: shared memory */
    int32_t inside, outside;
} bounds[] = {
    {GRAIN, GRAIN - 1, GRAIN}, {GRAIN, 0, -1},
#if WITH_ASAN
    {1001, 1000, 1001},        {1001, 0, INT32_MAX}, {0, 255, 256},
#endif
};
static int bound;

static void poke_both_sides(int socket)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    load();
    CUdeviceptr memory = bounds[bound].size ? new_memory(bounds[bound].size) : 0;
    new_memory(GRAIN); /* a neighbour, which it must not be able to hit */
    OK(launch(TOY_poke, NULL, memory, 0, bounds[bound].inside, 0));
    OK(cuStreamSynchronize(NULL));
    send_signal(socket);
    launch(TOY_poke, NULL, memory, 0, bounds[bound].outside, 0);
    cuStreamSynchronize(NULL);
    _exit(0);
}

TEST_EACH(a_write_out_of_bounds_ends_the_process, sizeof bounds / sizeof *bounds)
{
    bound = _i;
    struct child child = start_child(poke_both_sides);
    await_signal(child.socket);
    ck_assert_int_ne(wait_for(child), 0);
}
