#include "daemon/output/ring.h"

#include <assert.h>

#include "daemon/system/numa.h"

int ring_init(struct ring *ring, struct mailbox *mailbox, int node, struct error *err)
{
    *ring = (struct ring){.mailbox = mailbox, .node = node};
    AUTO_CLOSE int fd = memfd_new_writable("stoker-tickets", sizeof(struct tickets), err);
    if (fd < 0 || memfd_map_writable(fd, &ring->tickets, err) < 0)
        return -1;
    return take_fd(&fd);
}

static void drop_memory(struct ring *ring, struct slot *slot, bool wipe)
{
    slot_memory_dispose(TAKE(slot->memory), wipe, ring->mailbox);
    slot->bytes = 0;
}

void ring_clear(struct ring *ring)
{
    ring_withdraw(ring);
    for (struct slot *slot = ring->slots; slot < ring->slots + MAX_SLOTS; slot++) {
        assert(slot->state != SLOT_FILLING);
        drop_memory(ring, slot, slot->state == SLOT_FREE);
    }
    mapping_clear(&ring->tickets);
}

struct ring_census ring_count(const struct ring *ring)
{
    struct tickets *tickets = ring->tickets.data;
    struct ring_census census = {0};
    for (unsigned i = 0; i < MAX_SLOTS; i++) {
        const struct slot *slot = &ring->slots[i];
        census.with_memory += slot->bytes > 0;
        census.bytes += slot->bytes;
        census.filling += slot->state == SLOT_FILLING;
        if (slot->state == SLOT_LENT)
            ++*(tickets->of_slot[i] == slot->ticket ? &census.offered : &census.held);
    }
    return census;
}

int ring_find_free(const struct ring *ring, unsigned limit)
{
    int empty = -1;
    for (unsigned i = 0; i < MAX_SLOTS; i++) {
        if (ring->slots[i].state != SLOT_FREE)
            continue;
        if (ring->slots[i].memory)
            return (int)i;
        if (empty < 0 && i < limit)
            empty = (int)i;
    }
    return empty;
}

int ring_provide(struct ring *ring, unsigned number, struct allowance *allowance, uint64_t bytes,
                 struct error *err)
{
    struct slot *slot = &ring->slots[number];
    if (slot->bytes >= bytes)
        return 0;
    drop_memory(ring, slot, true);
    if (!(slot->memory = slot_memory_new(allowance, bytes, err)))
        return -1;
    slot->bytes = slot->memory->host.size;
    numa_prefer(slot->memory->host.data, slot->bytes, ring->node);
    return 0;
}

struct slot_memory *ring_begin_filling(struct ring *ring, unsigned slot)
{
    ring->slots[slot].state = SLOT_FILLING;
    return TAKE(ring->slots[slot].memory);
}

void ring_end_filling(struct ring *ring, unsigned slot, struct slot_memory *memory)
{
    ring->slots[slot] = (struct slot){SLOT_FREE, memory, memory ? memory->host.size : 0, 0};
}

uint64_t ring_offer(struct ring *ring, unsigned slot)
{
    struct tickets *tickets = ring->tickets.data;
    ring->slots[slot].state = SLOT_LENT;
    ring->slots[slot].ticket = ++ring->last_ticket;
    tickets->of_slot[slot] = ring->last_ticket;
    return ring->last_ticket;
}

unsigned ring_withdraw(struct ring *ring)
{
    unsigned withdrawn = 0;
    for (unsigned i = 0; i < MAX_SLOTS; i++) {
        struct slot *slot = &ring->slots[i];
        if (slot->state == SLOT_LENT && ticket_take(ring->tickets.data, i, slot->ticket)) {
            slot->state = SLOT_FREE;
            withdrawn++;
        }
    }
    return withdrawn;
}

int ring_release(struct ring *ring, uint32_t slot, bool retire, struct error *err)
{
    if (slot >= MAX_SLOTS || ring->slots[slot].state != SLOT_LENT)
        return error_set(err, ERROR_PROTOCOL, "slot %u was released but is not lent", slot);
    ring->slots[slot].state = SLOT_FREE;
    if (retire)
        drop_memory(ring, &ring->slots[slot], false);
    return 0;
}

void ring_shed(struct ring *ring, unsigned count)
{
    for (unsigned i = MAX_SLOTS; i-- > 0 && count > 0;) {
        if (ring->slots[i].state == SLOT_FREE && ring->slots[i].memory) {
            drop_memory(ring, &ring->slots[i], true);
            count--;
        }
    }
}

void ring_trim(struct ring *ring)
{
    ring_shed(ring, MAX_SLOTS);
}
