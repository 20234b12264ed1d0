/* The way of a dropped loan: queued from any thread, fenced, and ended once the fence is passed.
 *
 * The fence covers the whole context. An event on the consumer's stream would not do, since PyTorch
 * lets a tensor in foreign memory be used on other streams without telling anyone. */
#include "client/lib/cuda/device.h"

/* How many loans gather before the whole GPU is waited for, with a driver older than CUDA 12.5. */
#define LOANS_PER_SYNCHRONIZE 3

void gpu_loan_drop(struct gpu_loan *loan)
{
    if (!loan)
        return;
    struct device *device = loan->device;
    loan->next_dropped = device->dropped;
    while (!atomic_compare_exchange_weak(&device->dropped, &loan->next_dropped, loan))
        continue;
}

static void gather_dropped(struct device *device)
{
    for (struct gpu_loan *loan = atomic_exchange(&device->dropped, NULL); loan;
         loan = loan->next_dropped)
        list_append(&device->unfenced, &loan->link);
}

static void end_loan(struct device *device, struct gpu_loan *loan)
{
    list_remove(&loan->link);
    if (loan->fence)
        CUDA_UNDO(cuEventDestroy_v2, loan->fence);
    lease_end(&loan->lease);
    device_unref_block(device, loan->block);
    free(loan);
}

/* Ends the loans of `loans` that come before `end`. */
static void end_loans(struct device *device, struct list *loans, const struct list *end)
{
    LIST_FOR_EACH (at, loans) {
        if (at == end)
            break;
        end_loan(device, CONTAINER_OF(at, struct gpu_loan, link));
    }
}

/* The fence that every driver has, and the way out when the better one fails. */
static int synchronize(struct device *device, struct error *err)
{
    CUresult result = cuda.cuCtxSynchronize();
    if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED ||
        result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        return error_set(err, ERROR_DEVICE,
                         "a CUDA graph is being captured, and fencing used batches has invalidated "
                         "it; take batches before the capture begins or after it ends");
    if (cuda_check(result, "cuCtxSynchronize", err) < 0)
        return cuda_is_poisoned()
                   ? error_context(err, "earlier GPU work in this process has failed")
                   : -1;
    end_loans(device, &device->fenced, NULL);
    end_loans(device, &device->unfenced, NULL);
    return 0;
}

static bool record_fence(struct device *device)
{
    CUevent fence;
    if (CUDA(NULL, cuEventCreate, &fence, CU_EVENT_DISABLE_TIMING) < 0)
        return false;
    CUresult result = cuda.cuCtxRecordEvent(device->context.handle, fence);
    if (result != CUDA_SUCCESS) {
        CUDA_UNDO(cuEventDestroy_v2, fence);
        device->can_record = result != CUDA_ERROR_NOT_SUPPORTED;
        return false;
    }
    CONTAINER_OF(device->unfenced.previous, struct gpu_loan, link)->fence = fence;
    LIST_FOR_EACH (at, &device->unfenced) {
        list_remove(at);
        list_append(&device->fenced, at);
    }
    return true;
}

static bool end_passed_loans(struct device *device)
{
    LIST_FOR_EACH (at, &device->fenced) {
        CUevent fence = CONTAINER_OF(at, struct gpu_loan, link)->fence;
        if (!fence)
            continue;
        CUresult result = cuda.cuEventQuery(fence);
        if (result != CUDA_SUCCESS)
            return result == CUDA_ERROR_NOT_READY;
        end_loans(device, &device->fenced, at->next);
    }
    return true;
}

static int count_loans(struct list *loans, uint64_t port)
{
    int count = 0;
    LIST_FOR_EACH (at, loans)
        count += port == ANY_PORT || CONTAINER_OF(at, struct gpu_loan, link)->port == port;
    return count;
}

int device_collect(struct device *device, uint64_t port, bool urgent, struct error *err)
{
    gather_dropped(device);
    size_t unfenced = list_length(&device->unfenced);
    bool well = device->can_record ? unfenced == 0 || record_fence(device)
                                   : unfenced < (urgent ? 1 : LOANS_PER_SYNCHRONIZE);
    if ((!well || !end_passed_loans(device)) && synchronize(device, err) < 0)
        return -1;
    return count_loans(&device->unfenced, port) + count_loans(&device->fenced, port);
}

static unsigned count_leases(struct list *loans, const struct session *session)
{
    unsigned count = 0;
    LIST_FOR_EACH (at, loans)
        count += CONTAINER_OF(at, struct gpu_loan, link)->lease.session == session;
    return count;
}

unsigned device_returning_slots(struct device *device, const struct session *session)
{
    gather_dropped(device);
    return count_leases(&device->unfenced, session) + count_leases(&device->fenced, session);
}
