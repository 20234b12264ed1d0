/* Lists a folder of images as torchvision's ImageFolder does, less hidden files and folders. A
 * folder with no subfolders is unlabelled: every label is -1. */
#pragma once

#include "daemon/dataset/root.h"

#define MAX_NESTING 64            /* folders above an image, its class's included */
#define MAX_CLASS_FOLDERS 4000000 /* links can make a few folders look like countless ones */

/* Returns the listing's memfd. `root` is as root_init() left it. Blocks, so never call it on the
 * loop thread. */
int folder_list(const Pb__ListFolder *request, struct root *root, const _Atomic bool *abandoned,
                struct error *err);

/* Orders file names as Python orders their str forms, where a byte that is not part of a UTF-8
 * character is the code point U+DC00 + byte. */
int compare_names(const char *left, const char *right);
