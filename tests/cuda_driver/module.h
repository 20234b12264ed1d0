/* Loaded modules. An image only decides which kernels exist: what runs is their source. */
#pragma once

#include "tests/cuda_driver/driver.h"
#include "tests/cuda_driver/executor/executor.h"

/* A function of a module that is loaded in the current context. */
CUresult function_find(CUfunction function, uint64_t *module, const struct kernel_code **kernel);
