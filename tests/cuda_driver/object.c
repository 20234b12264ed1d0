/* The table of everything that the program holds, and the leak reports drawn from it. */
#include "tests/cuda_driver/driver.h"

#include <stdlib.h>

static struct object *objects; /* newest first */

const char *kind_name(enum kind kind)
{
    static const char *const names[KINDS] = {
        [STREAM] = "stream",   [DEFAULT_STREAM] = "default-stream",
        [EVENT] = "event",     [ALLOCATION] = "allocation",
        [PINNED] = "pinned",   [REGISTRATION] = "registration",
        [GRAPH] = "graph",     [HANDLE] = "handle",
        [MAPPING] = "mapping", [RESERVATION] = "reservation",
        [MODULE] = "module",
    };
    return names[kind];
}

void *object_new(enum kind kind, int gpu, size_t size)
{
    /* Wider than 32 bits, so that a handle which went through an int is caught. */
    static uint64_t last_id = 1ULL << 48;
    struct object *object = must_allocate(size);
    *object = (struct object){
        .next = objects, .kind = kind, .id = ++last_id, .gpu = gpu, .creator = call_name()};
    objects = object;
    counters[COUNT_OBJECTS + kind].value++;
    return object;
}

void object_free(struct object *object)
{
    struct object **link = &objects;
    while (*link != object)
        link = &(*link)->next;
    *link = object->next;
    if (object->dispose)
        object->dispose(object);
    counters[COUNT_OBJECTS + object->kind].value--;
    free(object);
}

void *object_next(const void *previous, enum kind kind)
{
    struct object *object = previous ? ((const struct object *)previous)->next : objects;
    while (object && object->kind != kind)
        object = object->next;
    return object;
}

void *object_by_id(enum kind kind, uint64_t id)
{
    for (struct object *object = objects; object; object = object->next)
        if (object->kind == kind && object->id == id)
            return object;
    return NULL;
}

void *object_at(enum kind kind, uintptr_t address, size_t size)
{
    for (struct object *object = objects; object; object = object->next)
        if (object->kind == kind && ranges_overlap(object->address, object->size, address, size))
            return object;
    return NULL;
}

bool object_holds(const struct object *object, uintptr_t address, size_t size)
{
    return address >= object->address && size <= object->size &&
           address - object->address <= object->size - size;
}

CUresult bad_handle(CUresult error, enum kind kind, uint64_t id)
{
    return violation(error, "handle", "%#llx is not a live %s", (unsigned long long)id,
                     kind_name(kind));
}

/* After a sticky error nothing can be freed, so nothing counts as a leak. */
static void report_leak(struct object *object, const char *when)
{
    if (object->kind == DEFAULT_STREAM || object->reported || driver.sticky)
        return;
    object->reported = true;
    report("leak", kind_name(object->kind), object->creator, "%zu bytes, GPU %d, %s", object->size,
           object->gpu, when);
}

void objects_end_context(int gpu)
{
    for (struct object *object = objects, *next; object; object = next) {
        next = object->next;
        if (object->gpu != gpu)
            continue;
        report_leak(object, "when its context was destroyed");
        if (object->kind <= LAST_OWNED_KIND)
            object_free(object);
    }
}

void objects_report_leaks(void)
{
    for (struct object *object = objects; object; object = object->next)
        report_leak(object, "at exit");
}
