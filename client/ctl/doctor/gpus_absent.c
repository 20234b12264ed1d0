/* The GPU findings of a build without the CUDA Toolkit. */
#include "client/ctl/doctor/doctor.h"

void examine_gpus(void)
{
    finding(NOTE, "driver",
            "for device=\"cuda\", install the wheel, or build where cuda.h is found",
            "this Stoker was built without the CUDA Toolkit");
}
