#include "daemon/output/slot.h"

#include <sys/mman.h>

struct slot_memory *slot_memory_new(struct allowance *allowance, uint64_t size, struct error *err)
{
    size = round_up(size, getpagesize());
    if (!allowance_try(allowance, size)) {
        struct ring_memory rings = allowance_look(allowance);
        error_format(
            err, ERROR_MEMORY, 0,
            "no room for a batch of %.1f MiB: other batches take %.1f of the %.1f MiB that "
            "%s for them; keep fewer, use a smaller batch_size, or %s",
            in_mib(size), in_mib(rings.limit - rings.room), in_mib(rings.limit), rings.whose,
            rings.remedy);
        return NULL;
    }
    struct slot_memory *memory = calloc(1, sizeof(*memory));
    AUTO_CLOSE int fd =
        memory ? memfd_new_writable("stoker-slot", size, err) : error_no_memory(err);
    if (fd < 0 || memfd_map_writable(fd, &memory->host, err) < 0) {
        allowance_return(allowance, size);
        free(memory);
        return NULL;
    }
    madvise(memory->host.data, size, MADV_HUGEPAGE); /* a hint, for machines that allow it */
    memory->allowance = allowance;
    memory->unsent_fd = take_fd(&fd);
    return memory;
}

static void give_back(struct task *task)
{
    struct slot_memory *memory = CONTAINER_OF(task, struct slot_memory, disposal);
    size_t size = memory->host.size;
    if (memory->pinned_by)
        memory->unpin(memory);
    if (memory->wipe)
        madvise(memory->host.data, size, MADV_REMOVE);
    mapping_clear(&memory->host);
    close_fd(&memory->unsent_fd);
    allowance_return(memory->allowance, size);
}

static void forget(struct task *task)
{
    free(CONTAINER_OF(task, struct slot_memory, disposal));
}

void slot_memory_free(struct slot_memory *memory, bool wipe)
{
    if (!memory)
        return;
    memory->wipe = wipe;
    give_back(&memory->disposal);
    free(memory);
}

void slot_memory_dispose(struct slot_memory *memory, bool wipe, struct mailbox *mailbox)
{
    if (!memory)
        return;
    struct error ignored;
    memory->wipe = wipe;
    memory->disposal = (struct task){.run = give_back, .finish = forget, .name = "unmap"};
    if (task_start(&memory->disposal, mailbox, &ignored) < 0)
        slot_memory_free(memory, wipe);
}
