/* Opens a stream: checks the transform and the memory at once, and the dataset and the GPU on
 * another thread.
 */
#pragma once

#include "daemon/pipeline/stream.h"

/* Loop thread only. Answers through the stream's outbox, with StreamOpened or a Failure. */
void stream_open(struct stream *stream, const struct credentials *who, const Pb__OpenStream *open,
                 int listing_fd, int annotations_fd);
