/* Every kind of JPEG, through libjpeg-turbo, with Pillow's settings and Pillow's verdicts. */
#pragma once

#include "daemon/codec/codec.h"

extern const struct codec libjpeg_codec;
