/* The client's side of GPU batches.
 *
 * A batch's last reference may go while the trainer's GPU work on it is still queued, on any
 * stream. So dropping a loan only queues it. Inside calls on a loader, a fence is put behind all of
 * the context's work, and the memory is reused or returned once the fence has been passed.
 *
 * A port belongs to its loader's thread. All ports on one GPU share its fences, so any of them
 * clears up after batches that outlived their own loader. */
#pragma once

#include "client/lib/session.h"
#include "proto/gpu_id.h"

struct gpu_port;
struct gpu_loan;

/* `ordinal` may be DEVICE_CURRENT. The error says what is missing. */
int gpu_port_open(struct gpu_port **port, int ordinal, struct error *err);

/* Waits a while for the fences, so that memory comes back now if it can. Takes NULL. */
void gpu_port_close(struct gpu_port *port);

int gpu_port_ordinal(const struct gpu_port *port);
const struct gpu_id *gpu_port_id(const struct gpu_port *port);

/* Makes the daemon's memory behind `fd` stand for the slot. */
int gpu_port_import(struct gpu_port *port, const Pb__Ready *ready, int fd, struct error *err);

/* The session has ended, and its slots with it. */
void gpu_port_forget_slots(struct gpu_port *port);

/* Fences the loans that were dropped, and ends those whose fences have been passed. Returns how
 * many of this port's still wait. With a driver that can only fence by waiting for the whole GPU,
 * it lets a few gather first, unless it is `urgent`. */
int gpu_port_collect(struct gpu_port *port, bool urgent, struct error *err);

/* With this many of a port's loans waiting, the trainer is far enough ahead of its GPU. */
#define MAX_WAITING_LOANS 4

/* Gives the first `size` bytes of a leased slot an address on the GPU, where they are complete for
 * any stream: the slot's own if it is there and can be spared, else a copy's. Takes over the lease
 * if it succeeds. */
int gpu_port_borrow(struct gpu_port *port, struct lease *lease, uint64_t size,
                    struct gpu_loan **loan, void **address, struct error *err);

/* Any thread. Makes no CUDA call. Takes NULL. */
void gpu_loan_drop(struct gpu_loan *loan);
