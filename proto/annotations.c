#include "proto/annotations.h"

#define MALFORMED "the dataset's annotations are malformed"

static bool header_fits(const struct annotations_header *header, size_t size)
{
    /* No count is above the size, so the sum below cannot overflow. */
    if (header->magic != ANNOTATIONS_MAGIC || header->targets == 0 ||
        header->targets > (TARGETS_OF_OBJECTS | TARGET_MASK) || header->samples > size ||
        header->objects > size || header->parts > size || header->keypoints > MAX_KEYPOINTS ||
        header->numbers > size || header->text_size > size || header->text_size == 0)
        return false;
    uint64_t object_size = sizeof(struct annotated_object) + header->keypoints * 3 * sizeof(float);
    return size == sizeof(*header) + header->samples * sizeof(struct annotated_sample) +
                       header->objects * object_size + header->parts * sizeof(struct shape_part) +
                       header->numbers * sizeof(int32_t) + header->text_size;
}

int annotations_map(struct annotations *annotations, int fd, uint64_t samples, struct error *err)
{
    struct mapping mapping;
    if (memfd_map_constant(fd, &mapping, err) < 0)
        return -1;
    const struct annotations_header *header = mapping.data;
    if (mapping.size < sizeof(*header) || !header_fits(header, mapping.size) ||
        header->samples != samples || ((const char *)mapping.data)[mapping.size - 1] != 0) {
        mapping_clear(&mapping);
        return error_set(err, ERROR_ARGUMENT, MALFORMED);
    }
    annotations->mapping = mapping;
    annotations->header = *header;
    annotations->samples = (const struct annotated_sample *)(header + 1);
    annotations->objects = (const struct annotated_object *)(annotations->samples + samples);
    annotations->parts = (const struct shape_part *)(annotations->objects + header->objects);
    annotations->keypoints = (const float *)(annotations->parts + header->parts);
    annotations->numbers =
        (const int32_t *)(annotations->keypoints + header->objects * header->keypoints * 3);
    annotations->text = (const char *)(annotations->numbers + header->numbers);
    return 0;
}

void annotations_unmap(struct annotations *annotations)
{
    mapping_clear(&annotations->mapping);
    *annotations = (struct annotations){0};
}

int annotations_range(uint64_t first, uint64_t count, uint64_t total, struct error *err)
{
    return first <= total && count <= total - first ? 0 : error_set(err, ERROR_SAMPLE, MALFORMED);
}
