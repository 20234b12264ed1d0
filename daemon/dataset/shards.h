/* Lists tar files by WebDataset's rules: neighbouring members whose names agree up to the first dot
 * of the last component are one sample. That part is its member "__key__", and the rest of each
 * name, in lower case, names the others. */
#pragma once

#include "daemon/dataset/tar.h"
#include "proto/wire.h"

/* Returns the listing's memfd, and fills `warning` if members were passed over. `root` is as
 * root_init() left it. Blocks, so never call it on the loop thread. */
int shards_list(const Pb__ListShards *request, struct root *root, struct tar_context *context,
                struct error *warning, struct error *err);
