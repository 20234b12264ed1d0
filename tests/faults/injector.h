/* A library to preload, which makes one allocation or system call of a program fail.
 *
 * A point is a kind of call together with the whole call stack that makes it. Each run fails the
 * first point that no earlier run has, so runs until none is left reach them all, however the
 * threads interleave. Only calls during main() count.
 *
 *   FAULTS_WITHIN  a part of the name of the program or library that the stack must pass through
 *   FAULTS_FOLDER  has `tried`, which the runs share, and gets a `report` with these lines:
 *                    failed KIND FILE+OFFSET...   the point
 *                    spared KIND FILE+OFFSET...   a point that cannot be failed; see is_spared()
 *                    crashed FILE+OFFSET...       where SIGSEGV came
 *                    live FILE+OFFSET             the maker of a block that outlived main()
 *                    open NAME                    a descriptor or a shared mapping that did
 *   FAULTS_ONE_IN  fail only one point in so many, or with 0 none */
#pragma once

#include "proto/base.h"

#define EXPORT __attribute__((visibility("default")))

/* Set while a thread is inside this library or the allocator, whose own calls are left alone. */
extern __thread __attribute__((tls_model("initial-exec"))) bool busy;

/* Whether the call that is being made is the one to fail. */
bool should_fail(const char *kind);

void report(const char *word, const char *text, void *const *stack, int depth);

void trap_system_calls(void);
void report_live_blocks(void);
