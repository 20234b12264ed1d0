/* stoker._native: libstoker's handles as Python objects, on the stable ABI of Python 3.9.
 * It is private and thin. Arguments are checked, and names chosen, in the Python source. */
#pragma once

#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x03090000
#include <Python.h>

#include <stdbool.h>

#include "client/stoker.h"

/* A wait is cut into slices, because a signal may be delivered to another thread, and because
 * other threads may want the loader. */
enum {
    WAIT_SLICE_MS = 50
};

extern PyType_Spec dataset_spec, loader_spec, batch_spec;
extern PyTypeObject *dataset_type, *batch_type;

stoker_dataset *dataset_handle(PyObject *dataset);

/* Called once, before there is any loader. */
bool loader_watch_forks(void);

/* Takes over the reference to `batch`, also when it fails. */
PyObject *batch_wrap(stoker_batch *batch);

enum {
    EXPORT_VERSIONED = 1,
    EXPORT_COPY = 2,          /* of a host tensor, so that the capsule does not hold the batch */
    EXPORT_CHANNELS_FIRST = 4 /* in the shape, of a tensor that has them last in memory */
};

/* A DLPack capsule. `how` is a sum of the above. */
PyObject *dlpack_export(stoker_batch *batch, const stoker_tensor *tensor, unsigned how);
size_t tensor_bytes(const stoker_tensor *tensor);

/* `settings` is a dict of bytes to bytes. Returns NULL with an exception set. */
stoker_options *options_from_dict(PyObject *settings);

/* These raise the stoker.Error for `status` and return NULL. The first takes this thread's
 * message from libstoker. */
PyObject *raise_last_error(stoker_status status);
PyObject *raise_error(stoker_status status, const char *message, const char *path);

/* Returns false with an exception set, as when warnings are errors. */
bool issue_warning(const char *message);

/* The tp_new of a type whose instances come only from our functions, with their handle. */
PyObject *refuse_new(PyTypeObject *type, PyObject *args, PyObject *keywords);

/* Ends the tp_dealloc of a heap type. */
void free_instance(PyObject *self);

/* Py_RETURN_NONE from the headers of Python 3.12 takes no reference, which 3.9 needs. */
static inline PyObject *none(void)
{
    Py_INCREF(Py_None);
    return Py_None;
}
