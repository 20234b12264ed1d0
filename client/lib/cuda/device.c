#include "client/lib/cuda/device.h"

#include "client/lib/options.h"

/* Freeing stalls the GPU, so as many blocks are kept as a steady loop goes through. */
#define SPARES_PER_PORT (MAX_WAITING_LOANS + 1)

static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list devices = {&devices, &devices};

/* That of the thread's context, as a framework's set_device leaves it, else the first. */
static int current_ordinal(int count, int *ordinal, struct error *err)
{
    CUcontext context = NULL;
    CUdevice current = 0, candidate = 0;
    *ordinal = 0;
    if (CUDA(err, cuCtxGetCurrent, &context) < 0 ||
        (context && CUDA(err, cuCtxGetDevice, &current) < 0))
        return -1;
    for (int i = 0; context && i < count; i++) {
        if (CUDA(err, cuDeviceGet, &candidate, i) < 0)
            return -1;
        if (candidate == current)
            *ordinal = i;
    }
    return 0;
}

static int find_or_add(int ordinal, struct device **found, struct error *err)
{
    LIST_FOR_EACH (at, &devices) {
        *found = CONTAINER_OF(at, struct device, link);
        if ((*found)->ordinal == ordinal)
            return 0;
    }
    AUTO_FREE struct device *device = malloc(sizeof(*device));
    if (!device)
        return error_no_memory(err);
    *device = (struct device){.ordinal = ordinal,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .can_record = cuda.cuCtxRecordEvent != NULL};
    if (CUDA(err, cuDeviceGet, &device->handle, ordinal) < 0 ||
        cuda_device_id(device->handle, &device->id, err) < 0)
        return -1;
    list_init(&device->unfenced);
    list_init(&device->fenced);
    list_init(&device->spares);
    list_append(&devices, &device->link);
    *found = TAKE(device);
    return 0;
}

int device_find(int ordinal, struct device **device, struct error *err)
{
    int count = 0;
    if (cuda_load(err) < 0 || CUDA(err, cuDeviceGetCount, &count) < 0 ||
        (ordinal == DEVICE_CURRENT && current_ordinal(count, &ordinal, err) < 0))
        return -1;
    if (ordinal >= count)
        return error_set(err, ERROR_DEVICE, "there is no cuda:%d: this process sees %d GPU%s",
                         ordinal, count, count == 1 ? "" : "s");
    pthread_mutex_lock(&devices_lock);
    int result = find_or_add(ordinal, device, err);
    pthread_mutex_unlock(&devices_lock);
    return result;
}

int device_enter(struct device *device, struct error *err)
{
    if (cuda_is_inherited())
        return cuda_load(err);
    pthread_mutex_lock(&device->lock);
    if ((device->context.handle || context_open(&device->context, device->handle, err) == 0) &&
        context_enter(&device->context, &device->visit, err) == 0)
        return 0;
    device_leave(device);
    return -1;
}

void device_leave(struct device *device)
{
    context_leave(&device->visit);
    if (device->ports == 0 && device->blocks == 0)
        context_close(&device->context);
    pthread_mutex_unlock(&device->lock);
}

static int new_block(struct device *device, struct gpu_memory *memory, struct block **block,
                     struct error *err)
{
    if (!(*block = malloc(sizeof(**block)))) {
        gpu_memory_free(memory);
        return error_no_memory(err);
    }
    **block = (struct block){.memory = *memory, .users = 1};
    list_init(&(*block)->link);
    device->blocks++;
    return 0;
}

static void free_block(struct device *device, struct block *block)
{
    list_remove(&block->link);
    gpu_memory_free(&block->memory);
    free(block);
    device->blocks--;
}

void device_free_spares(struct device *device)
{
    LIST_FOR_EACH (at, &device->spares)
        free_block(device, CONTAINER_OF(at, struct block, link));
}

int device_import(struct device *device, int fd, uint64_t size, struct block **block,
                  struct error *err)
{
    struct gpu_memory memory;
    return gpu_memory_import(&memory, device->handle, fd, size, err)
               ?: new_block(device, &memory, block, err);
}

int device_allocate(struct device *device, uint64_t size, struct block **block, struct error *err)
{
    LIST_FOR_EACH (at, &device->spares) {
        struct block *spare = CONTAINER_OF(at, struct block, link);
        if (spare->memory.size >= size && spare->memory.size / 2 <= size) {
            list_remove(at);
            spare->users = 1;
            *block = spare;
            return 0;
        }
    }
    struct gpu_memory memory;
    int result = gpu_memory_allocate(&memory, size, err);
    if (result < 0 && !list_empty(&device->spares)) {
        device_free_spares(device);
        result = gpu_memory_allocate(&memory, size, err);
    }
    return result ?: new_block(device, &memory, block, err);
}

void device_unref_block(struct device *device, struct block *block)
{
    if (!block || --block->users > 0)
        return;
    if (block->memory.shared || device->ports == 0) {
        free_block(device, block);
        return;
    }
    if (list_length(&device->spares) >= (size_t)SPARES_PER_PORT * device->ports)
        free_block(device, CONTAINER_OF(device->spares.next, struct block, link));
    list_append(&device->spares, &block->link);
}
