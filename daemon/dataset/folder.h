/* Lists a folder of images as torchvision's ImageFolder does, less hidden files and folders. A
 * folder with no subfolders is unlabelled: it has no classes, and every label is -1. */
#pragma once

#include "daemon/dataset/root.h"

/* Returns the listing's memfd. Blocks, so never call it on the loop thread. */
int folder_list(const struct root *root, struct error *err);

/* Orders file names as Python orders their str forms, where a byte that is not part of a UTF-8
 * character is the code point U+DC00 + byte. */
int compare_names(const char *left, const char *right);
