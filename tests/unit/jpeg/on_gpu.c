#include "tests/unit/jpeg/on_gpu.h"

#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/gpu/program.h"
#include "kernels/jpeg/index.h"
#include "tests/cuda_driver/executor/executor.h"

#define GAP 4096
#define PIECES 10

struct memory {
    uint8_t *data;
    size_t size, used;
};

/* `from` may be NULL. */
static uint32_t place(struct memory *memory, const void *from, size_t size)
{
    size_t start = memory->used;
    memory->used = round_up(start + size, GPU_ALIGNMENT) + GAP;
    assert(memory->used <= memory->size);
    ASAN_UNPOISON_MEMORY_REGION(memory->data + start, size);
    if (from)
        memcpy(memory->data + start, from, size);
    else
        memset(memory->data + start, 0xa5, size);
    return start;
}

/* With nothing mapped as far beyond it as an index entry can point. */
static struct memory memory_new(size_t size)
{
    uint8_t *data = mmap(NULL, size + JPEG_MAX_SCAN_BYTES, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (data == MAP_FAILED || mprotect(data, size, PROT_READ | PROT_WRITE) < 0)
        abort();
    ASAN_POISON_MEMORY_REGION(data, size);
    return (struct memory){data, size, 0};
}

static void memory_free(struct memory memory)
{
    ASAN_UNPOISON_MEMORY_REGION(memory.data, memory.size);
    munmap(memory.data, memory.size + JPEG_MAX_SCAN_BYTES);
}

static void spread_out(struct memory *memory, const struct program *program, struct gpu_jpeg *job)
{
    size_t entries = job->run.last - job->run.first + 1;
    job->entries = place(memory, program_at(program, job->entries), entries * JPEG_ENTRY_SIZE);
    job->data = place(memory, program_at(program, job->data), job->size);
    uint32_t inside = job->out.origin - job->stored[0].origin;
    for (int c = 0; c < job->header.channels; c++)
        job->stored[c].origin =
            place(memory, NULL, (size_t)job->stored[c].width * job->stored[c].height);
    job->out.origin = job->header.channels == 1 ? job->stored[0].origin + inside
                                                : place(memory, NULL, (size_t)3 * job->out.plane);
}

static bool shows(const uint8_t *memory, struct gpu_image image, struct rect crop,
                  struct picture expected)
{
    for (int y = 0; y < crop.height; y++)
        for (int x = 0; x < crop.width; x++)
            for (int c = 0; c < expected.channels; c++) {
                size_t pixel = (size_t)(crop.y + y) * expected.width + crop.x + x;
                if (memory[image.origin + c * image.plane + y * image.stride + x] !=
                    expected.levels[pixel * expected.channels + c])
                    return false;
            }
    return true;
}

static enum jpeg_status run(const struct program *program, struct picture expected, bool *same)
{
    const struct gpu_task *task = program_at(program, program->launches[STAGE_DECODE].tasks);
    struct gpu_jpeg job = *(const struct gpu_jpeg *)program_at(program, task->command);
    struct memory memory = memory_new(program->uploaded + program->scratch_used + 2 * PIECES * GAP);
    uint32_t *stale = (uint32_t *)(memory.data + place(&memory, &(uint32_t){0}, sizeof(*stale)));
    spread_out(&memory, program, &job);
    struct gpu_task moved = {place(&memory, &job, sizeof(job)), 0};
    uint32_t tasks = place(&memory, &moved, sizeof(moved));

    for (enum stage stage = STAGE_DECODE; stage <= STAGE_CONVERT; stage++) {
        const struct kernel_code *code = &kernel_codes[program->launches[stage].kernel];
        struct kernel_launch launch = {code,
                                       program->launches[stage].blocks,
                                       code->threads,
                                       memory.data,
                                       .tasks = tasks,
                                       .count = 1,
                                       .seed = job.size};
        struct findings findings;
        if (launch.blocks && !execute_launch(&launch, &findings))
            abort();
    }
    enum jpeg_status status = *stale ? JPEG_STALE_INDEX : JPEG_OK;
    *same = status == JPEG_OK && shows(memory.data, job.out, job.crop, expected);
    memory_free(memory);
    return status;
}

enum jpeg_status decode_on_gpu(struct file file, const struct indexed *indexed, struct rect crop,
                               struct picture expected, bool *same)
{
    *same = false;
    struct jpeg_source source = {&indexed->header, indexed->index, indexed->index_size,
                                 .size = file.size};
    if (jpeg_needed_bytes(&source, crop) != JPEG_OK)
        return JPEG_STALE_INDEX;
    source.data = file.data + source.offset;

    struct program_needs needs = {0};
    struct program_sizes sizes = program_sizes(needs, 1, MAX_GPU_SCRATCH, 2 * file.size + 64 * KIB);
    AUTO_FREE uint8_t *staging = malloc(sizes.upload);
    AUTO_FREE struct program *program = program_new(needs, sizes, 1, staging);
    struct gpu_image image;
    if (!script_decode(program->scripts, &source, crop, GPU_RGB, &image))
        abort();
    program_end(program);
    return run(program, expected, same);
}
