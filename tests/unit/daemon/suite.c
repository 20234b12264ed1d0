#include "tests/unit/daemon/suite.h"

int main(void)
{
    return RUN_CASES("daemon", balance_case(), depth_case(), draws_case(), machine_case(),
                     memory_case(), memory_cache_case(), pad_case(), pool_case(), pressure_case(),
                     text_case(), thrift_case(), verdict_case());
}
