/* The cases of this folder's test program, one to a file. */
#pragma once

#include "tests/unit/cases.h"

TCase *balance_case(void);
TCase *depth_case(void);
TCase *draws_case(void);
TCase *machine_case(void);
TCase *memory_case(void);
TCase *memory_cache_case(void);
TCase *pad_case(void);
TCase *pool_case(void);
TCase *pressure_case(void);
TCase *text_case(void);
TCase *thrift_case(void);
TCase *verdict_case(void);
