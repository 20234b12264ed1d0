/* The first byte of an input of texts_fuzz says whose text the rest is. */
#pragma once

enum form {
    FORM_VALUE,  /* a number, a size, a choice, or a name to print */
    FORM_OPTION, /* a loader's: NAME=VALUE */
    FORM_STATE,
    FORM_TRANSFORM,
    FORM_FIGURES, /* the files of /proc and /sys, each ended by a NUL */
    FORM_FLAGS,   /* stokerd's, each ended by a newline */
    FORM_CONFIGURATION,
    FORMS,
};

#define FINGERPRINT "0123456789abcdef0123456789abcdef"
