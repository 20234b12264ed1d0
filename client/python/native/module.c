/* The module itself, and what its types share. */
#include "client/python/native/native.h"

PyTypeObject *dataset_type, *batch_type;

static PyTypeObject *loader_type;
static PyObject *errors; /* stoker._errors */

PyObject *raise_error(stoker_status status, const char *message, const char *path)
{
    PyObject *error = PyObject_CallMethod(errors, "from_status", "iyy", (int)status, message, path);
    if (error) {
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
        Py_DECREF(error);
    }
    return NULL;
}

PyObject *raise_last_error(stoker_status status)
{
    return raise_error(status, stoker_error_message(), stoker_error_path());
}

bool issue_warning(const char *message)
{
    PyObject *result = PyObject_CallMethod(errors, "warn", "y", message);
    Py_XDECREF(result);
    return result != NULL;
}

void free_instance(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static bool set_option(stoker_options *options, PyObject *name, PyObject *value)
{
    char *name_text, *value_text;
    if (PyBytes_AsStringAndSize(name, &name_text, NULL) < 0 ||
        PyBytes_AsStringAndSize(value, &value_text, NULL) < 0)
        return false;
    stoker_status status = stoker_options_set(options, name_text, value_text);
    if (status != STOKER_OK)
        raise_last_error(status);
    return status == STOKER_OK;
}

stoker_options *options_from_dict(PyObject *settings)
{
    stoker_options *options = stoker_options_new();
    if (!options) {
        PyErr_NoMemory();
        return NULL;
    }
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(settings, &position, &name, &value);) {
        if (!set_option(options, name, value)) {
            stoker_options_free(options);
            return NULL;
        }
    }
    return options;
}

static bool add_type(PyObject *module, const char *name, PyType_Spec *spec, PyTypeObject **type)
{
    *type = (PyTypeObject *)PyType_FromSpec(spec);
    return *type && PyObject_SetAttrString(module, name, (PyObject *)*type) == 0;
}

PyObject *refuse_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)args;
    (void)keywords;
    return PyErr_Format(PyExc_TypeError, "cannot create %R directly", (PyObject *)type);
}

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "stoker._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    errors = PyImport_ImportModule("stoker._errors");
    if (!errors)
        return NULL;
    if (!loader_watch_forks())
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    if (module && add_type(module, "Dataset", &dataset_spec, &dataset_type) &&
        add_type(module, "Loader", &loader_spec, &loader_type) &&
        add_type(module, "Batch", &batch_spec, &batch_type) &&
        PyModule_AddStringConstant(module, "version", stoker_version()) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
