/* A hold on a GPU's primary context, which is the one that frameworks use, with a stream of our own
 * for copies. One thread copies at a time. */
#pragma once

#include "proto/cuda/driver.h"

struct context {
    CUdevice device;
    CUcontext handle; /* NULL when closed */
    CUstream stream;
    CUevent copied;
};

int context_open(struct context *context, CUdevice device, struct error *err);
void context_close(struct context *context);

/* Between these two the context is current, and our allocations and queries do not spoil a graph
 * capture that another thread has under way. The thread gets its own state back. */
struct visit {
    CUstreamCaptureMode capture_mode;
    bool entered, relaxed;
};

int context_enter(const struct context *context, struct visit *visit, struct error *err);
/* The same, tried twice: what is not freed now is lost until the process ends. */
int context_enter_to_free(const struct context *context, struct visit *visit);
void context_leave(struct visit *visit);
#define AUTO_LEAVE __attribute__((cleanup(context_leave)))

/* In the context. Each returns when the bytes have arrived, sleeping rather than spinning. After a
 * failure nothing is still queued, unless the driver is poisoned. */
int context_upload(const struct context *context, CUdeviceptr to, const void *from, size_t size,
                   struct error *err);
int context_download(const struct context *context, void *to, CUdeviceptr from, size_t size,
                     struct error *err);
int context_copy(const struct context *context, CUdeviceptr to, CUdeviceptr from, size_t size,
                 struct error *err);

/* The same for whatever has been queued on the stream. */
int context_wait(const struct context *context, struct error *err);
