/* Stoker's kernels, compiled for the CPU. */
#include "tests/cuda_driver/executor/executor.h"
#include "tests/cuda_driver/executor/prelude.h"

#ifdef NO_KERNELS
const struct kernel_code kernel_codes[] = {{0}};
#else
#include "kernels/cuda/module.cu" /* NOLINT(bugprone-suspicious-include) */

#define KERNEL_CODE(name, threads) {#name, threads, stoker_##name},
const struct kernel_code kernel_codes[] = {GPU_KERNELS(KERNEL_CODE){0}};
#endif
