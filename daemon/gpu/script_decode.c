/* The command that decodes a crop of an indexed JPEG. */
#include <string.h>

#include "daemon/gpu/program.h"

/* Everything in one claim, so that a sample which does not fit takes nothing. */
static bool place_planes(struct script *script, struct gpu_jpeg *job)
{
    const struct jpeg_header *header = &job->header;
    struct rect mcus = job->mcus, crop = job->crop;
    int planes = header->channels == 1 ? 0 : job->color == GPU_GRAY ? 1 : 3;
    uint64_t blocks = (uint64_t)mcus.width * mcus.height * header->mcu_blocks;
    uint32_t place =
        script_scratch(script, 64 * blocks + (uint64_t)planes * crop.width * crop.height);
    if (!place)
        return false;
    for (int c = 0; c < header->channels; c++) {
        int width = 8 * mcus.width * (c ? 1 : header->luma_across);
        int height = 8 * mcus.height * (c ? 1 : header->luma_down);
        job->stored[c] = gpu_image_packed(place, width, height, 1);
        place += (uint32_t)width * height;
    }
    struct rect inside = {crop.x - 8 * mcus.x, crop.y - 8 * mcus.y, crop.width, crop.height};
    job->out = planes ? gpu_image_packed(place, crop.width, crop.height, planes)
                      : gpu_image_part(job->stored[0], inside);
    return true;
}

/* The index stores entries as the kernel reads them, except for the very first. */
static bool copy_entries(struct script *script, struct gpu_jpeg *job, const uint8_t *index)
{
    size_t count = job->run.last - job->run.first;
    if (!(job->entries = script_upload(script, (count + 1) * JPEG_ENTRY_SIZE)))
        return false;
    uint64_t *entries = program_at(script->program, job->entries);
    entries[0] = jpeg_pack_entry(jpeg_read_entry(index, job->run.first));
    memcpy(entries + 1, index + JPEG_INDEX_HEAD + (size_t)job->run.first * JPEG_ENTRY_SIZE,
           count * JPEG_ENTRY_SIZE);
    return true;
}

static bool place_data(struct script *script, struct gpu_jpeg *job,
                       const struct jpeg_source *source)
{
    if (source->data)
        return (job->data = script_copy(script, source->data, source->size));
    job->data = script_upload(script, source->size);
    script->unread = (struct unread){source->offset, source->size, job->data};
    return job->data;
}

bool script_decode(struct script *script, const struct jpeg_source *source, struct rect crop,
                   enum gpu_color color, struct gpu_image *image)
{
    const struct jpeg_header *header = source->header;
    struct gpu_jpeg job = {.header = *header,
                           .crop = crop,
                           .mcus = jpeg_crop_mcus(header, crop),
                           .first_byte = source->offset - header->scan_offset,
                           .size = source->size,
                           .color = color};
    jpeg_read_grid(&job.grid, source);
    job.run = jpeg_find_run(job.grid, job.mcus, job.mcus.y, job.mcus.y + job.mcus.height - 1);
    int last = job.run.last - 1 - job.run.first;
    job.spans_across = last % job.grid.band_spans + 1;
    job.spans = (last / job.grid.band_spans + 1) * job.spans_across;

    uint32_t command = 0;
    if (!place_planes(script, &job) || !place_data(script, &job, source) ||
        !copy_entries(script, &job, source->index) ||
        !(command = script_copy(script, &job, sizeof(job))))
        return false;
    script_add_task(script, STAGE_DECODE, command, divide_up(job.spans, THREADS_decode));
    if (header->channels > 1)
        script_add_task(script, STAGE_CONVERT, command,
                        divide_up(crop.width, CONVERT_TILE) * divide_up(crop.height, CONVERT_TILE));
    *image = job.out;
    return true;
}
