/* The cases of this folder's test program, one to a file. */
#pragma once

#include "tests/unit/cases.h"

TCase *cursor_case(void);
TCase *transform_case(void);
