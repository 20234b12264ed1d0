/* Device and pinned memory. The addresses that a program gets for device memory are never
 * accessible. The bytes lie at the same offset in a second range, the shadow. */
#pragma once

#include "tests/cuda_driver/driver.h"

/* Memory on a GPU, wherever it is mapped. */
struct physical {
    int gpu;
    size_t size;
    int bytes; /* a memfd */
    int claim; /* see ledger.h */
};

struct handle {
    struct object object;
    struct physical physical;
    bool exportable;
};

/* handle.c */

CUresult physical_create(int gpu, size_t size, struct physical *physical);
void physical_close(const struct physical *physical);
CUresult check_granularity(const char *what, uint64_t value);
void fill_with_garbage(void *memory, size_t size);
void handles_close_in_child(void);
void exports_report_leaks(void);

/* mapping.c */

/* Where work on `gpu` finds a range of device memory, if it may use it in that way. */
CUresult device_resolve(CUdeviceptr address, size_t size, int gpu, CUmemAccess_flags access,
                        void **bytes);
/* The start and size of the allocation or mapping around an address, or else of that one byte. */
CUdeviceptr device_extent(CUdeviceptr address, size_t *size);
bool is_device_address(uintptr_t address, size_t size);

/* pinned.c */

CUresult host_classify(const void *memory, size_t size, CUmemAccess_flags access, bool *pinned);
