/* A batch as work for the GPU's kernels: commands and their data in staging memory, which is
 * uploaded in one piece, and places in the scratch memory that follows it on the GPU. No CUDA here.
 *
 * Workers write their own samples' scripts side by side. Both memories are bounded, so each sample
 * also has a reserve, which holds its levels if the CPU has to make them. */
#pragma once

#include <stdatomic.h>

#include "kernels/cuda/commands.h"
#include "proto/base.h"

#define MAX_GPU_SCRATCH (2 * GIB)
#define MAX_GPU_UPLOAD (GIB + GIB / 2) /* so that places have 32 bits */

/* A launch each, unless it is empty. An image can go through render and adjust in turn. */
enum stage {
    STAGE_WEIGH,
    STAGE_DECODE,
    STAGE_CONVERT,
    STAGE_RENDER,
    STAGE_ADJUST,
    STAGE_FINISH = STAGE_RENDER + 2 * 3,
    STAGE_COUNT,
};

/* What each sample of a plan comes to. */
struct program_needs {
    unsigned views;
    uint64_t pixels;  /* in all views */
    unsigned patches; /* the most that a view has */
};

struct program_sizes {
    uint64_t upload, scratch;
    uint64_t pool; /* the part of the upload that is in no reserve */
};

/* What ordinary photos need. */
uint64_t program_usual_scratch(struct program_needs needs, uint32_t samples);

/* The upload passes `most_upload` only if the reserves alone do. */
struct program_sizes program_sizes(struct program_needs needs, uint32_t samples, uint64_t scratch,
                                   uint64_t most_upload);

enum route {
    ROUTE_GPU,     /* the kernels decode it */
    ROUTE_JOINED,  /* the CPU decodes it, and the kernels do the rest */
    ROUTE_NO_ROOM, /* the CPU makes its levels */
    ROUTE_COUNT,
};

struct script {
    struct program *program;
    enum route route;
    bool full; /* it has been refused room */
    uint32_t reserve, reserve_used;
    uint32_t finish; /* its command, if it has one */
    struct unread {
        uint64_t offset; /* in the sample */
        uint32_t size, place;
    } unread; /* what its worker has yet to read into the staging */
    unsigned task_count;
    struct script_task *tasks;
};

struct launch {
    enum gpu_kernel kernel;
    uint32_t tasks, count, blocks;
};

struct program {
    uint8_t *staging;
    struct program_needs needs;
    struct program_sizes sizes;
    _Atomic uint64_t uploaded, pool_used, scratch_used;
    _Atomic uint32_t refusals;           /* of samples that more memory would have suited */
    struct launch launches[STAGE_COUNT]; /* after program_end() */
    uint32_t count;
    struct script scripts[];
};

/* `staging` has sizes.upload bytes. Free the program with free(). NULL without memory. */
struct program *program_new(struct program_needs needs, struct program_sizes sizes,
                            uint32_t samples, uint8_t *staging);

/* Once every script is whole. */
void program_end(struct program *program);

uint32_t program_store(unsigned view);

static inline void *program_at(const struct program *program, uint32_t place)
{
    return program->staging + place;
}

/* Forgets what an earlier attempt at the sample has written. */
void script_begin(struct script *script, enum route route);

/* Each gives a place, or 0 if there is no room. With ROUTE_NO_ROOM there is room for the uploads
 * that `needs` promised. */
uint32_t script_upload(struct script *script, uint64_t size);
uint32_t script_upload_decoded(struct script *script, uint64_t size); /* once at most */
uint32_t script_copy(struct script *script, const void *data, uint64_t size);
uint32_t script_scratch(struct script *script, uint64_t size);

void script_add_task(struct script *script, enum stage stage, uint32_t command, uint32_t blocks);

/* Has `crop` decoded, from a source that jpeg_needed_bytes() has narrowed. If that has no `data`,
 * it is left `unread`. False without room. */
bool script_decode(struct script *script, const struct jpeg_source *source, struct rect crop,
                   enum gpu_color color, struct gpu_image *image);

/* Three planes one after the other, or one that stands for three. */
static inline struct gpu_image gpu_image_packed(uint32_t place, int width, int height, int channels)
{
    return (struct gpu_image){place, 1, width, channels == 1 ? 0 : width * height, width, height};
}

static inline struct gpu_image gpu_image_part(struct gpu_image image, struct rect area)
{
    image.origin += (uint32_t)area.x * image.step + (uint32_t)area.y * image.stride;
    image.width = area.width;
    image.height = area.height;
    return image;
}
