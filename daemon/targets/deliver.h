/* Runs a plan on a sample that has annotations. */
#pragma once

#include "daemon/pipeline/sample.h"

/* plan_run(), and then the pieces of the sample's targets. */
int deliver_with_targets(const struct source *source, struct worker *worker,
                         const struct sample *sample, struct canvas *canvas, struct error *err);
