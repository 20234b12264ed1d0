/* The transforms that a card is checked with. Between them they use every kind of command. */
#pragma once

#include "daemon/pipeline/plan.h"

#define TRIAL_PLANS 4

/* Returns what to call it, or NULL. Clear the plan either way. */
const char *trial_plan_init(struct plan *plan, unsigned number, unsigned cpu, struct error *err);
