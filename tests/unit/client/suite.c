#include "tests/unit/client/suite.h"

int main(void)
{
    return RUN_CASES("client", cursor_case(), transform_case());
}
