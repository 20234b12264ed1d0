/* The formats that are known by their first bytes, and the codecs of those that are read. */
#pragma once

#include "daemon/codec/codec.h"

extern const struct codec bmp_codec, gif_codec, png_codec, pnm_codec, tiff_codec, webp_codec;

/* Sets decoder->format and returns its codec. Else names what the file is, if it can. */
const struct codec *recognise_format(struct decoder *decoder, struct error *err);

const char *format_name(enum format format);
