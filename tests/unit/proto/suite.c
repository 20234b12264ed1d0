#include "tests/unit/proto/suite.h"

int main(void)
{
    return RUN_CASES("proto", frame_case(), listing_case(), parse_case());
}
