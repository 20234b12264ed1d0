/* Dataset: a listed, immutable stoker_dataset. Names cross as bytes. */
#include "client/python/native/native.h"

#include <string.h>

struct dataset {
    PyObject base;
    stoker_dataset *handle;
};

stoker_dataset *dataset_handle(PyObject *dataset)
{
    return ((struct dataset *)dataset)->handle;
}

static PyObject *wrap(stoker_dataset *handle)
{
    struct dataset *self = (struct dataset *)PyType_GenericAlloc(dataset_type, 0);
    if (!self) {
        stoker_dataset_free(handle);
        return NULL;
    }
    self->handle = handle;
    return &self->base;
}

static void dealloc(PyObject *self)
{
    stoker_dataset_free(dataset_handle(self));
    free_instance(self);
}

/* Waits for the check, or without one for the listing. False with an exception. */
static bool wait_for(stoker_dataset *dataset, stoker_check *check)
{
    stoker_status status;
    do {
        if (PyErr_CheckSignals() < 0)
            return false;
        PyThreadState *thread = PyEval_SaveThread();
        status = check ? stoker_check_wait(check, WAIT_SLICE_MS)
                       : stoker_dataset_wait(dataset, WAIT_SLICE_MS);
        PyEval_RestoreThread(thread);
        const char *warning = stoker_take_warning();
        if (status < 0)
            raise_last_error(status);
        if (status < 0 || (warning && !issue_warning(warning)))
            return false;
    } while (status == STOKER_AGAIN);
    return true;
}

static PyObject *wrap_when_listed(stoker_status status, stoker_dataset *handle)
{
    if (status != STOKER_OK)
        return raise_last_error(status);
    PyObject *self = wrap(handle);
    if (self && !wait_for(handle, NULL))
        Py_CLEAR(self);
    if (self && stoker_dataset_warning(handle) && !issue_warning(stoker_dataset_warning(handle)))
        Py_CLEAR(self);
    return self;
}

static PyObject *from_folder(PyObject *Py_UNUSED(type), PyObject *args)
{
    const char *root, *classes = NULL;
    Py_ssize_t classes_size = 0;
    PyObject *settings;
    if (!PyArg_ParseTuple(args, "yO!|y#", &root, &PyDict_Type, &settings, &classes, &classes_size))
        return NULL;
    stoker_options *options = options_from_dict(settings);
    if (!options)
        return NULL;

    stoker_dataset *handle = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status =
        stoker_dataset_from_classes(root, classes, classes_size, options, &handle);
    PyEval_RestoreThread(thread);
    stoker_options_free(options);
    return wrap_when_listed(status, handle);
}

static PyObject *from_shards(PyObject *Py_UNUSED(type), PyObject *args)
{
    const char *root, *names, *image, *label;
    Py_ssize_t names_size;
    PyObject *settings;
    if (!PyArg_ParseTuple(args, "yy#zzO!", &root, &names, &names_size, &image, &label, &PyDict_Type,
                          &settings))
        return NULL;
    stoker_options *options = options_from_dict(settings);
    if (!options)
        return NULL;

    stoker_dataset *handle = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status =
        stoker_dataset_from_shards(root, names, names_size, image, label, options, &handle);
    PyEval_RestoreThread(thread);
    stoker_options_free(options);
    return wrap_when_listed(status, handle);
}

static PyObject *refuse_label_count(void)
{
    return raise_error(STOKER_ERROR_ARGUMENT, "there must be one label for each sample", "");
}

static PyObject *from_ranges(PyObject *Py_UNUSED(type), PyObject *args)
{
    const char *root, *names, *ranges, *labels;
    Py_ssize_t names_size, ranges_size, labels_size;
    if (!PyArg_ParseTuple(args, "yy#y#y#", &root, &names, &names_size, &ranges, &ranges_size,
                          &labels, &labels_size))
        return NULL;
    size_t count = labels_size / sizeof(int64_t);
    if (ranges_size / sizeof(stoker_range) != count)
        return refuse_label_count();

    stoker_dataset *handle;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status =
        stoker_dataset_from_ranges(root, names, names_size, (const stoker_range *)ranges,
                                   (const int64_t *)labels, count, &handle);
    PyEval_RestoreThread(thread);
    return status == STOKER_OK ? wrap(handle) : raise_last_error(status);
}

/* The caller keeps alive what the images point to. */
static PyObject *from_memory(PyObject *Py_UNUSED(type), PyObject *args)
{
    const char *images, *labels;
    Py_ssize_t images_size, labels_size;
    if (!PyArg_ParseTuple(args, "y#y#", &images, &images_size, &labels, &labels_size))
        return NULL;
    size_t count = labels_size / sizeof(int64_t);
    if (images_size / sizeof(stoker_image) != count)
        return refuse_label_count();

    stoker_dataset *handle;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status = stoker_dataset_from_memory((const stoker_image *)images,
                                                      (const int64_t *)labels, count, &handle);
    PyEval_RestoreThread(thread);
    return status == STOKER_OK ? wrap(handle) : raise_last_error(status);
}

static PyObject *from_files(PyObject *Py_UNUSED(type), PyObject *args)
{
    const char *root, *names, *labels;
    Py_ssize_t names_size, labels_size;
    if (!PyArg_ParseTuple(args, "yy#y#", &root, &names, &names_size, &labels, &labels_size))
        return NULL;

    stoker_dataset *handle;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status = stoker_dataset_from_files(
        root, names, names_size, (const int64_t *)labels, labels_size / sizeof(int64_t), &handle);
    PyEval_RestoreThread(thread);
    return status == STOKER_OK ? wrap(handle) : raise_last_error(status);
}

static PyObject *load(PyObject *Py_UNUSED(type), PyObject *args)
{
    const char *root, *saved;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "yy#", &root, &saved, &size))
        return NULL;

    stoker_dataset *handle;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status = stoker_dataset_load(root, saved, size, &handle);
    PyEval_RestoreThread(thread);
    return status == STOKER_OK ? wrap(handle) : raise_last_error(status);
}

static PyObject *save(PyObject *self, PyObject *Py_UNUSED(args))
{
    size_t size;
    const char *saved = stoker_dataset_save(dataset_handle(self), &size);
    return PyBytes_FromStringAndSize(saved, size);
}

static PyObject *select_samples(PyObject *self, PyObject *args)
{
    const char *indices, *labels = NULL;
    Py_ssize_t size, labels_size = 0;
    if (!PyArg_ParseTuple(args, "z#|z#", &indices, &size, &labels, &labels_size))
        return NULL;
    if (!indices)
        size = stoker_dataset_size(dataset_handle(self)) * sizeof(int64_t);
    if (labels && labels_size != size)
        return refuse_label_count();

    stoker_dataset *handle;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status =
        stoker_dataset_select(dataset_handle(self), (const int64_t *)indices,
                              (const int64_t *)labels, size / sizeof(int64_t), &handle);
    PyEval_RestoreThread(thread);
    return status == STOKER_OK ? wrap(handle) : raise_last_error(status);
}

static PyObject *concatenate(PyObject *Py_UNUSED(type), PyObject *args)
{
    Py_ssize_t count = PyTuple_Size(args);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!PyObject_TypeCheck(PyTuple_GetItem(args, i), dataset_type))
            return PyErr_Format(PyExc_TypeError, "part %zd is not a listing", i);
    const stoker_dataset **parts = calloc(count + 1, sizeof(const stoker_dataset *));
    if (!parts)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        parts[i] = dataset_handle(PyTuple_GetItem(args, i));

    stoker_dataset *handle;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status = stoker_dataset_concatenate(parts, count, &handle);
    PyEval_RestoreThread(thread);
    free(parts);
    return status == STOKER_OK ? wrap(handle) : raise_last_error(status);
}

static PyObject *annotate(PyObject *self, PyObject *args)
{
    const char *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &bytes, &size))
        return NULL;
    stoker_dataset *handle;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status = stoker_dataset_annotate(dataset_handle(self), bytes, size, &handle);
    PyEval_RestoreThread(thread);
    return status == STOKER_OK ? wrap(handle) : raise_last_error(status);
}

static PyObject *size(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyLong_FromSize_t(stoker_dataset_size(dataset_handle(self)));
}

static PyObject *root(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyBytes_FromString(stoker_dataset_root(dataset_handle(self)));
}

static PyObject *fingerprint(PyObject *self, PyObject *Py_UNUSED(args))
{
    return PyUnicode_FromString(stoker_dataset_fingerprint(dataset_handle(self)));
}

static PyObject *name(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    if (!PyArg_ParseTuple(args, "n", &index))
        return NULL;
    const char *text = stoker_dataset_name(dataset_handle(self), index);
    return text ? PyBytes_FromString(text) : PyErr_Format(PyExc_IndexError, "no file %zd", index);
}

/* Every string that `get` gives, each ended by a NUL. */
static PyObject *join(const stoker_dataset *handle, size_t count,
                      const char *(*get)(const stoker_dataset *, size_t))
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += strlen(get(handle, i)) + 1;
    PyObject *joined = PyBytes_FromStringAndSize(NULL, total);
    if (!joined)
        return NULL;
    char *end = PyBytes_AsString(joined);
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, get(handle, i)) + 1;
    return joined;
}

static PyObject *names(PyObject *self, PyObject *Py_UNUSED(args))
{
    const stoker_dataset *handle = dataset_handle(self);
    return join(handle, stoker_dataset_size(handle), stoker_dataset_name);
}

static PyObject *class_names(PyObject *self, PyObject *Py_UNUSED(args))
{
    const stoker_dataset *handle = dataset_handle(self);
    return join(handle, stoker_dataset_class_count(handle), stoker_dataset_class_name);
}

static PyObject *member_names(PyObject *self, PyObject *Py_UNUSED(args))
{
    const stoker_dataset *handle = dataset_handle(self);
    size_t count = 0;
    while (stoker_dataset_member_name(handle, count))
        count++;
    return join(handle, count, stoker_dataset_member_name);
}

static PyObject *read_sample(PyObject *self, PyObject *args)
{
    Py_ssize_t index;
    const char *member = NULL;
    if (!PyArg_ParseTuple(args, "n|y", &index, &member))
        return NULL;

    void *data;
    size_t length;
    PyThreadState *thread = PyEval_SaveThread();
    stoker_status status = stoker_dataset_read(dataset_handle(self), index, member, &data, &length);
    PyEval_RestoreThread(thread);
    if (status != STOKER_OK)
        return raise_last_error(status);
    PyObject *bytes = data ? PyBytes_FromStringAndSize(data, length) : none();
    free(data);
    return bytes;
}

static PyObject *labels(PyObject *self, PyObject *Py_UNUSED(args))
{
    const stoker_dataset *handle = dataset_handle(self);
    return PyBytes_FromStringAndSize((const char *)stoker_dataset_labels(handle),
                                     stoker_dataset_size(handle) * sizeof(int64_t));
}

static PyObject *findings(const stoker_check *check, size_t samples)
{
    const uint16_t *sizes = stoker_check_sizes(check);
    return sizes ? PyBytes_FromStringAndSize((const char *)sizes, samples * 2 * sizeof(*sizes))
                 : PyUnicode_FromString(stoker_check_report(check));
}

static PyObject *run_check(PyObject *self, PyObject *args, bool sizes_only)
{
    PyObject *settings;
    if (!PyArg_ParseTuple(args, "O!", &PyDict_Type, &settings))
        return NULL;
    stoker_options *options = options_from_dict(settings);
    if (!options)
        return NULL;
    stoker_check *check = NULL;
    stoker_dataset *dataset = dataset_handle(self);
    stoker_status status =
        (sizes_only ? stoker_check_new_sizes : stoker_check_new)(dataset, options, &check);
    stoker_options_free(options);
    if (status != STOKER_OK)
        return raise_last_error(status);
    PyObject *report =
        wait_for(dataset, check) ? findings(check, stoker_dataset_size(dataset)) : NULL;
    stoker_check_free(check);
    return report;
}

/* check(options) gives the report as JSON. */
static PyObject *check_images(PyObject *self, PyObject *args)
{
    return run_check(self, args, false);
}

/* sizes(options) gives each image's height and width as uint16 values. */
static PyObject *find_sizes(PyObject *self, PyObject *args)
{
    return run_check(self, args, true);
}

static PyMethodDef methods[] = {
    {"from_folder", from_folder, METH_VARARGS | METH_STATIC, NULL},
    {"from_files", from_files, METH_VARARGS | METH_STATIC, NULL},
    {"from_shards", from_shards, METH_VARARGS | METH_STATIC, NULL},
    {"from_ranges", from_ranges, METH_VARARGS | METH_STATIC, NULL},
    {"from_memory", from_memory, METH_VARARGS | METH_STATIC, NULL},
    {"concatenate", concatenate, METH_VARARGS | METH_STATIC, NULL},
    {"load", load, METH_VARARGS | METH_STATIC, NULL},
    {"check", check_images, METH_VARARGS, NULL},
    {"sizes", find_sizes, METH_VARARGS, NULL},
    {"save", save, METH_NOARGS, NULL},
    {"select", select_samples, METH_VARARGS, NULL},
    {"annotate", annotate, METH_VARARGS, NULL},
    {"size", size, METH_NOARGS, NULL},
    {"root", root, METH_NOARGS, NULL},
    {"fingerprint", fingerprint, METH_NOARGS, NULL},
    {"name", name, METH_VARARGS, NULL},
    {"names", names, METH_NOARGS, NULL},
    {"class_names", class_names, METH_NOARGS, NULL},
    {"member_names", member_names, METH_NOARGS, NULL},
    {"read", read_sample, METH_VARARGS, NULL},
    {"labels", labels, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, refuse_new},
    {Py_tp_dealloc, dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec dataset_spec = {
    .name = "stoker._native.Dataset",
    .basicsize = sizeof(struct dataset),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};
