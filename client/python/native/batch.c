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

/* Of the first tensor with this name, or the number of tensors if there is none. */
static Py_ssize_t place_of(const stoker_batch *batch, const char *name)
{
    Py_ssize_t count = stoker_batch_tensor_count(batch), place = 0;
    while (place < count &&
           strcmp(stoker_tensor_name(stoker_batch_tensor(batch, place)), name) != 0)
        place++;
    return place;
}

/* find(name) gives the start and the end of the run of tensors with that name. */
static PyObject *find(PyObject *self, PyObject *args)
{
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    const stoker_batch *batch = handle_of(self);
    Py_ssize_t count = stoker_batch_tensor_count(batch), start = place_of(batch, name), end = start;
    while (end < count && strcmp(stoker_tensor_name(stoker_batch_tensor(batch, end)), name) == 0)
        end++;
    return Py_BuildValue("nn", start, end);
}

static PyObject *refuse_host_tensor(void)
{
    return raise_error(STOKER_ERROR_PROTOCOL, "a batch lacks one of its host tensors", "");
}

static PyObject *copy_or_none(const stoker_tensor *tensor)
{
    if (!tensor)
        return none();
    if (stoker_tensor_device(tensor) >= 0)
        return refuse_host_tensor();
    return PyByteArray_FromStringAndSize(stoker_tensor_data(tensor), tensor_bytes(tensor));
}

/* contents() gives the index of the first images, and then a copy of each tensor that has a row per
 * sample, or None for one that is absent. */
static PyObject *contents(PyObject *self, PyObject *Py_UNUSED(args))
{
    static const char *const names[] = {"images",       "labels",   "indices", "valid",
                                        "conditioning", "partners", "weights"};
    const stoker_batch *batch = handle_of(self);
    Py_ssize_t count = sizeof(names) / sizeof(*names);
    PyObject *items = PyTuple_New(count);
    for (Py_ssize_t i = 0; items && i < count; i++) {
        PyObject *item = i == 0 ? PyLong_FromSsize_t(place_of(batch, names[i]))
                                : copy_or_none(stoker_batch_find(batch, names[i]));
        if (!item || PyTuple_SetItem(items, i, item) < 0)
            Py_CLEAR(items);
    }
    return items;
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

/* export(index, versioned, copy, channels_first=False) gives a DLPack capsule. */
static PyObject *export(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    int versioned, copy, channels_first = false;
    if (!PyArg_ParseTuple(args, "npp|p", &index, &versioned, &copy, &channels_first))
        return NULL;
    const stoker_tensor *tensor = tensor_at(self, index);
    unsigned how =
        versioned * EXPORT_VERSIONED | copy * EXPORT_COPY | channels_first * EXPORT_CHANNELS_FIRST;
    return tensor ? dlpack_export(handle_of(self), tensor, how) : NULL;
}

static const stoker_tensor *find_labels(PyObject *self)
{
    const stoker_tensor *labels = stoker_batch_find(handle_of(self), "labels");
    if (labels && stoker_tensor_device(labels) < 0)
        return labels;
    refuse_host_tensor();
    return NULL;
}

/* pair(channels_first) gives DLPack capsules of the first images, and of a copy of the labels. */
static PyObject *pair(PyObject *self, PyObject *channels_first)
{
    stoker_batch *batch = handle_of(self);
    const stoker_tensor *images = tensor_at(self, place_of(batch, "images"));
    const stoker_tensor *labels = images ? find_labels(self) : NULL;
    if (!labels)
        return NULL;
    PyObject *first =
        dlpack_export(batch, images, channels_first == Py_True ? EXPORT_CHANNELS_FIRST : 0);
    PyObject *second = first ? dlpack_export(batch, labels, EXPORT_COPY) : NULL;
    PyObject *both = second ? PyTuple_Pack(2, first, second) : NULL;
    Py_XDECREF(first);
    Py_XDECREF(second);
    return both;
}

static Py_ssize_t count_samples(PyObject *self)
{
    const stoker_tensor *labels = find_labels(self);
    return labels ? stoker_tensor_shape(labels)[0] : -1;
}

static PyMethodDef methods[] = {
    {"find", find, METH_VARARGS, NULL},
    {"contents", contents, METH_NOARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {"export", export, METH_VARARGS, NULL},
    {"pair", pair, METH_O, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, refuse_new},
    {Py_tp_dealloc, dealloc},
    {Py_tp_methods, methods},
    {Py_mp_length, count_samples},
    {0},
};

PyType_Spec batch_spec = {
    .name = "stoker._native.Batch",
    .basicsize = sizeof(struct batch),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};
