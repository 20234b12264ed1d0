/* What an image looks like after it has been saved as a JPEG and loaded again, with libjpeg's
 * defaults, which are Pillow's and OpenCV's: 4:2:0, or one component for a grey image. */
#pragma once

#include "daemon/pipeline/ops/op.h"
#include "kernels/color/lossy.h"

struct jpeg_trip {
    struct lossy_dsp dsp;
    bool gray;
    bool bgr; /* the first channel is taken for blue, as OpenCV does */
};

void jpeg_trip_init(struct jpeg_trip *trip, const struct outlook *outlook, bool bgr);

/* `quality` is 1 to 100. */
int jpeg_trip_apply(const struct jpeg_trip *trip, struct canvas *canvas, int quality,
                    struct error *err);
