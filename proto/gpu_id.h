/* A GPU's name. Ordinals differ between processes, so the two ends speak of UUIDs. */
#pragma once

#include <stdint.h>
#include <stdio.h>

struct gpu_id {
    uint8_t bytes[16];
};

struct gpu_label {
    char text[48];
};

/* As nvidia-smi writes it. */
static inline struct gpu_label gpu_label(const struct gpu_id *id)
{
    struct gpu_label label = {"GPU"};
    for (int i = 0, used = 3; i < 16; i++) {
        const char *dash = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "";
        used += snprintf(label.text + used, 4, "%s%02x", dash, id->bytes[i]);
    }
    return label;
}
