/* The cases of this folder's test program, one to a file. */
#pragma once

#include "tests/unit/cases.h"

TCase *frame_case(void);
TCase *listing_case(void);
TCase *parse_case(void);
