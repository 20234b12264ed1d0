/* Tensors as DLPack capsules. A consumer may call the deleter on any thread, without the GIL, and
 * after the interpreter has gone, so it touches nothing of Python's. */
#include "client/python/native/native.h"

#include <string.h>

/* The binary interface of DLPack 1.0. Debian 12's dlpack.h predates the versioned half. */

enum {
    DL_CPU = 1,
    DL_CUDA = 2
};
enum {
    DL_INT = 0,
    DL_UINT = 1,
    DL_FLOAT = 2,
    DL_BFLOAT = 4,
    DL_BOOL = 6
};
enum {
    DL_IS_COPIED = 1 << 1
};

struct dl_dtype {
    uint8_t code, bits;
    uint16_t lanes;
};

struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t ndim;
    struct dl_dtype dtype;
    int64_t *shape;
    int64_t *strides; /* in elements */
    uint64_t byte_offset;
};

struct dl_legacy {
    struct dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_legacy *);
};

struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *);
    uint64_t flags;
    struct dl_tensor tensor;
};

static const char LEGACY_NAME[] = "dltensor";
static const char VERSIONED_NAME[] = "dltensor_versioned";

static const struct dl_dtype dtypes[] = {
    [STOKER_FLOAT16] = {DL_FLOAT, 16, 1}, [STOKER_BFLOAT16] = {DL_BFLOAT, 16, 1},
    [STOKER_FLOAT32] = {DL_FLOAT, 32, 1}, [STOKER_UINT8] = {DL_UINT, 8, 1},
    [STOKER_INT64] = {DL_INT, 64, 1},     [STOKER_BOOL] = {DL_BOOL, 8, 1},
};

enum {
    ALIGNMENT = 256,
    LONG_COPY = 1 << 20 /* bytes that are worth letting go of the GIL, and waiting for it again */
};

/* What a capsule points to. It holds either `batch` or `copy`. */
struct loan {
    union {
        struct dl_legacy legacy;
        struct dl_versioned versioned;
    };
    stoker_batch *batch;
    void *copy;
    int64_t extents[]; /* the shape, then the strides */
};

static void end_loan(struct loan *loan)
{
    if (loan->batch)
        stoker_batch_unref(loan->batch);
    free(loan->copy);
    free(loan);
}

static void delete_legacy(struct dl_legacy *managed)
{
    end_loan(managed->context);
}

static void delete_versioned(struct dl_versioned *managed)
{
    end_loan(managed->context);
}

/* A consumer renames the capsule when it takes over the duty to call the deleter. */
static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, LEGACY_NAME) || PyCapsule_IsValid(capsule, VERSIONED_NAME))
        end_loan(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

size_t tensor_bytes(const stoker_tensor *tensor)
{
    size_t bytes = dtypes[stoker_tensor_dtype(tensor)].bits / 8;
    for (size_t i = 0; i < stoker_tensor_ndim(tensor); i++)
        bytes *= stoker_tensor_shape(tensor)[i];
    return bytes;
}

static void *copy_data(const stoker_tensor *tensor)
{
    size_t bytes = tensor_bytes(tensor);
    void *copy;
    if (posix_memalign(&copy, ALIGNMENT, bytes ? bytes : 1) != 0)
        return NULL;
    PyThreadState *thread = bytes >= LONG_COPY ? PyEval_SaveThread() : NULL;
    memcpy(copy, stoker_tensor_data(tensor), bytes);
    if (thread)
        PyEval_RestoreThread(thread);
    return copy;
}

/* Height, width and channels become channels, height and width. */
static void rotate(int64_t last[3])
{
    int64_t channels = last[2];
    last[2] = last[1];
    last[1] = last[0];
    last[0] = channels;
}

static struct dl_tensor describe(struct loan *loan, const stoker_tensor *tensor, unsigned how)
{
    size_t ndim = stoker_tensor_ndim(tensor);
    int64_t *shape = loan->extents, *strides = loan->extents + ndim, stride = 1;
    for (size_t i = ndim; i-- > 0;) {
        shape[i] = stoker_tensor_shape(tensor)[i];
        strides[i] = stride;
        stride *= shape[i];
    }
    if (how & EXPORT_CHANNELS_FIRST && ndim >= 3) {
        rotate(shape + ndim - 3);
        rotate(strides + ndim - 3);
    }
    int device = stoker_tensor_device(tensor);
    return (struct dl_tensor){
        .data = loan->copy ? loan->copy : stoker_tensor_data(tensor),
        .device_type = device < 0 ? DL_CPU : DL_CUDA,
        .device_id = device < 0 ? 0 : device,
        .ndim = ndim,
        .dtype = dtypes[stoker_tensor_dtype(tensor)],
        .shape = shape,
        .strides = strides,
    };
}

PyObject *dlpack_export(stoker_batch *batch, const stoker_tensor *tensor, unsigned how)
{
    bool versioned = how & EXPORT_VERSIONED, copy = how & EXPORT_COPY;
    struct loan *loan = malloc(sizeof *loan + 2 * stoker_tensor_ndim(tensor) * sizeof(int64_t));
    if (!loan)
        return PyErr_NoMemory();
    loan->batch = copy ? NULL : stoker_batch_ref(batch);
    loan->copy = copy ? copy_data(tensor) : NULL;
    if (copy && !loan->copy) {
        end_loan(loan);
        return PyErr_NoMemory();
    }

    if (versioned)
        loan->versioned = (struct dl_versioned){
            .major = 1,
            .context = loan,
            .deleter = delete_versioned,
            .flags = copy ? DL_IS_COPIED : 0,
            .tensor = describe(loan, tensor, how),
        };
    else
        loan->legacy = (struct dl_legacy){describe(loan, tensor, how), loan, delete_legacy};

    PyObject *capsule =
        PyCapsule_New(loan, versioned ? VERSIONED_NAME : LEGACY_NAME, destroy_capsule);
    if (!capsule)
        end_loan(loan);
    return capsule;
}
