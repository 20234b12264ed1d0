/* What a confined or shared daemon does before it has threads or clients. */
#pragma once

#include "daemon/config.h"
#include "daemon/server/listener.h"

/* Landlock is a second fence, so a kernel without it is no failure: `refusal` then says why. */
int startup_confine(const struct config *config, const struct policy *policy,
                    const struct listener *listener, struct error *refusal, struct error *err);

/* For --check. */
void startup_describe(const struct policy *policy);
