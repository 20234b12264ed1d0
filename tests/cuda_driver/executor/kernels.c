/* Stoker's kernels, compiled for the CPU. */
#include "tests/cuda_driver/executor/executor.h"
#include "tests/cuda_driver/executor/prelude.h"

#include "kernels/cuda/module.cu" /* NOLINT(bugprone-suspicious-include) */

#define KERNEL_CODE(name, threads) {#name, threads, stoker_##name},
const struct kernel_code kernel_codes[] = {GPU_KERNELS(KERNEL_CODE){0}};
