/* What processes know of each other's use of a GPU. Each GPU has an empty file, and n bytes of its
 * memory are a lock on n bytes of that file. The lock belongs to an open file description, the
 * claim, so the kernel lifts it when the last descriptor or mapping of the claim goes, in whichever
 * process and however that process ends. Byte 0 stands for exclusive use of the GPU. */
#pragma once

#include "tests/cuda_driver/driver.h"

CUresult ledger_claim(int gpu, size_t size, int *claim);
CUresult ledger_in_use(int gpu, uint64_t *bytes);
/* Keeps a claim alive without a descriptor, in this process only. NULL if that fails. */
void *ledger_hold(int claim);
CUresult ledger_take_gpu(int gpu, void **hold);
void ledger_drop(void *hold);
