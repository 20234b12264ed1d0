/* One loader's use of a GPU: the slots that it has imported, and the loans made from them. */
#include "client/lib/cuda/device.h"

#define CLOSING_PATIENCE_MS 5000 /* the GPU may be stuck, in a collective that lost a rank, say */
#define CLOSING_POLL_US 200

struct gpu_port {
    struct device *device;
    uint64_t number;
    struct block *slots[MAX_SLOTS];
};

#define AUTO_DEVICE __attribute__((cleanup(leave)))

static void leave(struct device **device)
{
    if (*device)
        device_leave(*device);
}

static struct device *enter(const struct gpu_port *port, struct error *err)
{
    return device_enter(port->device, err) < 0 ? NULL : port->device;
}

/* What cannot be freed now is lost until the process ends, so this is worth a second try. */
static struct device *enter_to_free(const struct gpu_port *port)
{
    struct error ignored;
    return enter(port, &ignored) ?: enter(port, &ignored);
}

int gpu_port_open(struct gpu_port **opened, int ordinal, struct error *err)
{
    AUTO_FREE struct gpu_port *port = calloc(1, sizeof(*port));
    if (!port)
        return error_no_memory(err);
    if (device_find(ordinal, &port->device, err) < 0)
        return -1;
    AUTO_DEVICE struct device *device = enter(port, err);
    if (!device)
        return -1;
    device->ports++;
    port->number = ++device->last_port;
    *opened = TAKE(port);
    return 0;
}

static void forget_slots(struct gpu_port *port)
{
    for (unsigned slot = 0; slot < MAX_SLOTS; slot++)
        device_unref_block(port->device, TAKE(port->slots[slot]));
}

void gpu_port_forget_slots(struct gpu_port *port)
{
    AUTO_DEVICE struct device *device = enter_to_free(port);
    if (device)
        forget_slots(port);
}

/* The last port also waits for the batches of those that went before it. */
static int collect_to_close(const struct gpu_port *port)
{
    struct error ignored;
    AUTO_DEVICE struct device *device = enter(port, &ignored);
    if (!device)
        return -1;
    return device_collect(device, device->ports == 1 ? ANY_PORT : port->number, true, &ignored);
}

/* It sleeps without the device's lock, so that other threads' loaders go on. */
static void await_fences(const struct gpu_port *port)
{
    int64_t deadline = now_ms() + CLOSING_PATIENCE_MS;
    for (int failures = 0; failures < 2 && now_ms() < deadline; usleep(CLOSING_POLL_US)) {
        int waiting = collect_to_close(port);
        if (waiting == 0)
            return;
        failures += waiting < 0;
    }
}

static void detach(struct gpu_port *port)
{
    AUTO_DEVICE struct device *device = enter_to_free(port);
    if (!device)
        return;
    forget_slots(port);
    device_free_spares(device);
    device->ports--;
}

void gpu_port_close(struct gpu_port *port)
{
    if (!port)
        return;
    await_fences(port);
    detach(port);
    free(port);
}

int gpu_port_ordinal(const struct gpu_port *port)
{
    return port->device->ordinal;
}

const struct gpu_id *gpu_port_id(const struct gpu_port *port)
{
    return &port->device->id;
}

int gpu_port_import(struct gpu_port *port, const Pb__Ready *ready, int fd, struct error *err)
{
    AUTO_DEVICE struct device *device = enter(port, err);
    if (!device)
        return -1;
    device_unref_block(device, TAKE(port->slots[ready->slot]));
    return device_import(device, fd, ready->size, &port->slots[ready->slot], err);
}

int gpu_port_collect(struct gpu_port *port, bool urgent, struct error *err)
{
    AUTO_DEVICE struct device *device = enter(port, err);
    return device ? device_collect(device, port->number, urgent, err) : -1;
}

/* `slot` is NULL if the lease is on host memory. */
static int copy_out(struct device *device, const struct block *slot, struct lease *lease,
                    uint64_t size, struct block **copy, struct error *err)
{
    if (device_allocate(device, lease->size, copy, err) < 0)
        return -1;
    CUdeviceptr to = (*copy)->memory.address;
    if ((slot ? context_copy(&device->context, to, slot->memory.address, size, err)
              : context_upload(&device->context, to, lease->host, size, err)) < 0) {
        device_unref_block(device, *copy);
        return -1;
    }
    lease_end(lease);
    return 0;
}

int gpu_port_borrow(struct gpu_port *port, struct lease *lease, uint64_t size,
                    struct gpu_loan **result, void **address, struct error *err)
{
    struct block *slot = lease->host ? NULL : port->slots[lease->slot];
    if (!lease->host && (!slot || slot->memory.size != lease->size))
        return error_set(err, ERROR_PROTOCOL, "the daemon offers a GPU slot that it never sent");
    AUTO_FREE struct gpu_loan *loan = calloc(1, sizeof(*loan));
    if (!loan)
        return error_no_memory(err);
    AUTO_DEVICE struct device *device = enter(port, err);
    if (!device)
        return -1;

    if (slot && lease->spare + (int)device_returning_slots(device, lease->session) > 0) {
        slot->users++;
        loan->block = slot;
        loan->lease = *lease;
        *lease = (struct lease){0};
    } else if (copy_out(device, slot, lease, size, &loan->block, err) < 0) {
        return -1;
    }
    loan->device = device;
    loan->port = port->number;
    *address = (void *)(uintptr_t)loan->block->memory.address; // NOLINT(performance-no-int-to-ptr)
    *result = TAKE(loan);
    return 0;
}
