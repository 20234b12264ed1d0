/* Lists a folder of images as torchvision's ImageFolder does, less hidden files and folders. A
 * folder with no subfolders is unlabelled: every label is -1. */
#pragma once

#include "daemon/dataset/progress.h"
#include "daemon/dataset/root.h"

/* Returns the listing's memfd. `root` is as root_init() left it. Blocks, so never call it on the
 * loop thread. */
int folder_list(const Pb__ListFolder *request, struct root *root, struct scan_progress *progress,
                struct error *err);
