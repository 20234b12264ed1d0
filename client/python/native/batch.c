/* Batch: one reference to a stoker_batch, whose tensors are addressed by their index. */
#include "client/python/native/native.h"

#include <string.h>

struct batch {
    PyObject base;
    stoker_batch *handle;
};

static stoker_batch *handle_of(PyObject *self)
{
    return ((struct batch *)self)->handle;
}

PyObject *batch_wrap(stoker_batch *batch)
{
    struct batch *self = (struct batch *)PyType_GenericAlloc(batch_type, 0);
    if (!self) {
        stoker_batch_unref(batch);
        return NULL;
    }
    self->handle = batch;
    return &self->base;
}

static void dealloc(PyObject *self)
{
    stoker_batch_unref(handle_of(self));
    free_instance(self);
}

static const stoker_tensor *tensor_at(PyObject *self, Py_ssize_t index)
{
    if (index >= 0 && (size_t)index < stoker_batch_tensor_count(handle_of(self)))
        return stoker_batch_tensor(handle_of(self), index);
    PyErr_Format(PyExc_IndexError, "no tensor %zd", index);
    return NULL;
}

/* find(name) gives the start and the end of the run of tensors with that name. */
static PyObject *find(PyObject *self, PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    const stoker_batch *batch = handle_of(self);
    Py_ssize_t count = stoker_batch_tensor_count(batch), start = 0;
    while (start < count &&
           strcmp(stoker_tensor_name(stoker_batch_tensor(batch, start)), name) != 0)
        start++;
    Py_ssize_t end = start;
    while (end < count && strcmp(stoker_tensor_name(stoker_batch_tensor(batch, end)), name) == 0)
        end++;
    return Py_BuildValue("nn", start, end);
}

/* read(name) gives a copy of a host tensor. */
static PyObject *read_tensor(PyObject *self, PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    const stoker_tensor *tensor = stoker_batch_find(handle_of(self), name);
    if (!tensor || stoker_tensor_device(tensor) >= 0)
        return raise_error(STOKER_ERROR_PROTOCOL, "a batch lacks one of its host tensors", "");
    return PyByteArray_FromStringAndSize(stoker_tensor_data(tensor), tensor_bytes(tensor));
}

static PyObject *shape_of(const stoker_tensor *tensor)
{
    size_t ndim = stoker_tensor_ndim(tensor);
    PyObject *shape = PyTuple_New(ndim);
    for (size_t i = 0; shape && i < ndim; i++) {
        PyObject *extent = PyLong_FromLongLong(stoker_tensor_shape(tensor)[i]);
        if (!extent || PyTuple_SetItem(shape, i, extent) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

/* describe(index) gives the shape, dtype, device and address. */
static PyObject *describe(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    if (!PyArg_ParseTuple(args, "n", &index))
        return NULL;
    const stoker_tensor *tensor = tensor_at(self, index);
    if (!tensor)
        return NULL;
    return Py_BuildValue("NiiK", shape_of(tensor), (int)stoker_tensor_dtype(tensor),
                         stoker_tensor_device(tensor),
                         (unsigned long long)(uintptr_t)stoker_tensor_data(tensor));
}

/* export(index, versioned, copy) gives a DLPack capsule. */
static PyObject *export(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    int versioned, copy;
    if (!PyArg_ParseTuple(args, "npp", &index, &versioned, &copy))
        return NULL;
    const stoker_tensor *tensor = tensor_at(self, index);
    return tensor ? dlpack_export(handle_of(self), tensor, versioned, copy) : NULL;
}

static PyMethodDef methods[] = {
    {"find", find, METH_VARARGS, NULL},
    {"read", read_tensor, METH_VARARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {"export", export, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, refuse_new},
    {Py_tp_dealloc, dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec batch_spec = {
    .name = "stoker._native.Batch",
    .basicsize = sizeof(struct batch),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};
