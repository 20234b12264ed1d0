/* Loader: a stoker_loader that any thread may call at any time.
 *
 * Every call into the library runs under the loader's lock and without the GIL. No Python code
 * runs under that lock, so a signal handler or a finaliser may itself use the loader.
 *
 * The caller gives each pass a number other than 0. A call that names a pass other than the
 * current one does nothing, which keeps an old iterator away from a new pass. */
#include "client/python/native/native.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

struct loader {
    PyObject base;
    unsigned forks; /* the value of `forks` when the mutexes were made; under the GIL */
    /* Whoever waits for `lock` holds `queue`, so that a thread that retakes the lock for every
     * slice of a long wait cannot starve the others. */
    pthread_mutex_t queue, lock;
    stoker_loader *handle; /* NULL once closed */
    unsigned long long pass;
    char *last_state;   /* saved by close() */
    stoker_batch *kept; /* of this pass, if its warning was raised as an exception */
};

/* One call into the library. `status` stays CLOSED if the loader was. */
struct call {
    struct loader *loader;
    PyThreadState *thread;
    int status;
};

enum {
    CLOSED = 1000
};

static unsigned forks;

static void count_fork(void)
{
    forks++;
}

bool loader_watch_forks(void)
{
    return pthread_atfork(NULL, NULL, count_fork) == 0;
}

static void make_mutexes(struct loader *self)
{
    self->forks = forks;
    pthread_mutex_init(&self->queue, NULL);
    pthread_mutex_init(&self->lock, NULL);
}

/* Trades the GIL for the lock, until leave(). Returns NULL if the loader is closed. */
static stoker_loader *enter(struct call *call, PyObject *object)
{
    struct loader *self = (struct loader *)object;
    if (self->forks != forks)
        make_mutexes(self); /* their owner may be a thread of the parent */
    *call = (struct call){.loader = self, .thread = PyEval_SaveThread()};
    pthread_mutex_lock(&self->queue);
    pthread_mutex_lock(&self->lock);
    pthread_mutex_unlock(&self->queue);
    call->status = self->handle ? STOKER_OK : CLOSED;
    return self->handle;
}

static void leave(struct call *call)
{
    pthread_mutex_unlock(&call->loader->lock);
    PyEval_RestoreThread(call->thread);
}

static void set_pass(struct loader *self, unsigned long long pass)
{
    stoker_batch_unref(self->kept);
    self->kept = NULL;
    self->pass = pass;
}

/* None, or the exception for a call that failed. */
static PyObject *outcome(const struct call *call)
{
    if (call->status == CLOSED)
        return raise_error(STOKER_ERROR_ARGUMENT, "the loader is closed", "");
    return call->status < 0 ? raise_last_error(call->status) : none();
}

static char *copy_warning(stoker_loader *handle)
{
    const char *warning = handle ? stoker_loader_take_warning(handle) : NULL;
    return warning ? strdup(warning) : NULL;
}

/* Issues and frees `warning`, then any that follow it. */
static bool issue_warnings(PyObject *self, char *warning)
{
    while (warning) {
        bool issued = issue_warning(warning);
        free(warning);
        if (!issued)
            return false;
        struct call call;
        warning = copy_warning(enter(&call, self));
        leave(&call);
    }
    return true;
}

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *dataset, *settings;
    const char *transform;
    if (!PyArg_ParseTuple(args, "O!sO!", dataset_type, &dataset, &transform, &PyDict_Type,
                          &settings))
        return NULL;
    stoker_options *options = options_from_dict(settings);
    if (!options)
        return NULL;
    stoker_loader *handle;
    stoker_status status = stoker_loader_new(dataset_handle(dataset), transform, options, &handle);
    stoker_options_free(options);
    if (status != STOKER_OK)
        return raise_last_error(status);

    struct loader *self = (struct loader *)PyType_GenericAlloc(type, 0);
    if (!self) {
        stoker_loader_free(handle);
        return NULL;
    }
    make_mutexes(self);
    self->handle = handle;
    return &self->base;
}

static void dealloc(PyObject *object)
{
    struct loader *self = (struct loader *)object;
    if (self->handle) {
        /* This may wait for GPU work, and that for a callback that needs the GIL. */
        PyThreadState *thread = PyEval_SaveThread();
        stoker_loader_free(self->handle);
        PyEval_RestoreThread(thread);
    }
    stoker_batch_unref(self->kept);
    free(self->last_state);
    free_instance(object);
}

static PyObject *close_loader(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct call call;
    stoker_loader *handle = enter(&call, self);
    if (handle) {
        call.loader->last_state = strdup(stoker_loader_save(handle));
        call.loader->handle = NULL;
        set_pass(call.loader, 0);
        stoker_loader_free(handle);
    }
    leave(&call);
    return none();
}

/* Waits for the stream, and with `json` for its stats too. False with an exception. */
static bool reach_daemon(struct call *call, PyObject *self, char **json)
{
    do {
        if (PyErr_CheckSignals() < 0)
            return false;
        stoker_loader *handle = enter(call, self);
        if (handle)
            call->status = json ? stoker_loader_stats(handle, WAIT_SLICE_MS, json)
                                : stoker_loader_connect(handle, WAIT_SLICE_MS);
        char *warning = call->status >= 0 ? copy_warning(handle) : NULL;
        leave(call);
        if (!issue_warnings(self, warning))
            return false;
    } while (call->status == STOKER_AGAIN);
    return true;
}

static PyObject *connect_loader(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct call call;
    return reach_daemon(&call, self, NULL) ? outcome(&call) : NULL;
}

static PyObject *stats(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct call call;
    char *json = NULL;
    PyObject *result = NULL;
    if (reach_daemon(&call, self, &json))
        result = json ? PyUnicode_FromString(json) : outcome(&call);
    free(json);
    return result;
}

static PyObject *length(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct call call;
    stoker_loader *handle = enter(&call, self);
    uint64_t batches = handle ? stoker_loader_length(handle) : 0;
    leave(&call);
    return handle ? PyLong_FromUnsignedLongLong(batches) : outcome(&call);
}

static PyObject *set_epoch(PyObject *self, PyObject *args)
{
    unsigned long long epoch;
    if (!PyArg_ParseTuple(args, "K", &epoch))
        return NULL;
    struct call call;
    stoker_loader *handle = enter(&call, self);
    if (handle)
        stoker_loader_set_epoch(handle, epoch);
    leave(&call);
    return outcome(&call);
}

static PyObject *set_transform(PyObject *self, PyObject *args)
{
    const char *transform;
    if (!PyArg_ParseTuple(args, "s", &transform))
        return NULL;
    struct call call;
    stoker_loader *handle = enter(&call, self);
    if (handle)
        call.status = stoker_loader_set_transform(handle, transform);
    leave(&call);
    return outcome(&call);
}

static PyObject *set_batch_size(PyObject *self, PyObject *args)
{
    unsigned long long batch_size;
    if (!PyArg_ParseTuple(args, "K", &batch_size))
        return NULL;
    struct call call;
    stoker_loader *handle = enter(&call, self);
    if (handle)
        call.status = stoker_loader_set_batch_size(handle, batch_size);
    leave(&call);
    return outcome(&call);
}

/* start(pass, indices=None, batch_sizes=None), with int64 and uint32 values as bytes. */
static PyObject *start(PyObject *self, PyObject *args)
{
    unsigned long long pass;
    const char *indices = NULL, *sizes = NULL;
    Py_ssize_t indices_size = 0, sizes_size = 0;
    if (!PyArg_ParseTuple(args, "K|z#z#", &pass, &indices, &indices_size, &sizes, &sizes_size))
        return NULL;
    struct call call;
    stoker_loader *handle = enter(&call, self);
    if (handle && call.loader->pass != pass) {
        if (indices)
            call.status = stoker_loader_start_order(
                handle, (const int64_t *)indices, indices_size / sizeof(int64_t),
                (const uint32_t *)sizes, sizes_size / sizeof(uint32_t));
        else
            call.status = stoker_loader_start(handle);
        if (call.status == STOKER_OK)
            set_pass(call.loader, pass);
    }
    leave(&call);
    return outcome(&call);
}

static PyObject *stop(PyObject *self, PyObject *args)
{
    unsigned long long pass;
    if (!PyArg_ParseTuple(args, "K", &pass))
        return NULL;
    struct call call;
    stoker_loader *handle = enter(&call, self);
    if (handle && call.loader->pass == pass) {
        set_pass(call.loader, 0);
        stoker_loader_stop(handle);
    }
    leave(&call);
    return none();
}

static double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* One slice of next(). Returns the first warning, if the slice did not fail. */
static char *next_slice(struct call *call, PyObject *self, unsigned long long pass,
                        stoker_batch **batch)
{
    stoker_loader *handle = enter(call, self);
    if (handle && call->loader->pass != pass)
        call->status = STOKER_END;
    else if (handle && !(*batch = call->loader->kept))
        call->status = stoker_loader_next(handle, WAIT_SLICE_MS, batch);
    else
        call->loader->kept = NULL;
    char *warning = call->status >= 0 ? copy_warning(handle) : NULL;
    leave(call);
    return warning;
}

/* The position has passed the batch, so dropping it would lose its samples. */
static void keep_for_next_call(PyObject *self, unsigned long long pass, stoker_batch *batch)
{
    struct call call;
    if (enter(&call, self) && call.loader->pass == pass && !call.loader->kept)
        call.loader->kept = batch;
    else
        stoker_batch_unref(batch);
    leave(&call);
}

/* next(pass, timeout=0) gives a Batch, or None when the pass is over. 0 seconds is no limit. */
static PyObject *next(PyObject *self, PyObject *args)
{
    unsigned long long pass;
    double timeout = 0;
    if (!PyArg_ParseTuple(args, "K|d", &pass, &timeout))
        return NULL;
    double deadline = timeout > 0 ? seconds_now() + timeout : 0;
    for (;;) {
        struct call call;
        stoker_batch *batch = NULL;
        if (!issue_warnings(self, next_slice(&call, self, pass, &batch))) {
            if (call.status == STOKER_OK)
                keep_for_next_call(self, pass, batch);
            return NULL;
        }
        if (call.status == STOKER_OK)
            return batch_wrap(batch);
        if (call.status != STOKER_AGAIN)
            return outcome(&call);
        if (PyErr_CheckSignals() < 0)
            return NULL;
        if (timeout > 0 && seconds_now() >= deadline) {
            char message[80];
            snprintf(message, sizeof message, "DataLoader timed out after %g seconds", timeout);
            return raise_error(STOKER_AGAIN, message, "");
        }
    }
}

static PyObject *save(PyObject *self, PyObject *Py_UNUSED(args))
{
    struct call call;
    stoker_loader *handle = enter(&call, self);
    char *state = handle ? strdup(stoker_loader_save(handle)) : NULL;
    const char *text = handle ? state : call.loader->last_state;
    leave(&call);
    PyObject *result = text ? PyUnicode_FromString(text) : PyErr_NoMemory();
    free(state);
    return result;
}

static PyObject *load(PyObject *self, PyObject *args)
{
    const char *state;
    if (!PyArg_ParseTuple(args, "s", &state))
        return NULL;
    struct call call;
    stoker_loader *handle = enter(&call, self);
    if (handle)
        call.status = stoker_loader_load(handle, state);
    if (call.status == STOKER_OK)
        set_pass(call.loader, 0);
    leave(&call);
    return outcome(&call);
}

static PyMethodDef methods[] = {
    {"close", close_loader, METH_NOARGS, NULL},
    {"connect", connect_loader, METH_NOARGS, NULL},
    {"stats", stats, METH_NOARGS, NULL},
    {"length", length, METH_NOARGS, NULL},
    {"set_epoch", set_epoch, METH_VARARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {"stop", stop, METH_VARARGS, NULL},
    {"next", next, METH_VARARGS, NULL},
    {"save", save, METH_NOARGS, NULL},
    {"load", load, METH_VARARGS, NULL},
    {"set_transform", set_transform, METH_VARARGS, NULL},
    {"set_batch_size", set_batch_size, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, create},
    {Py_tp_dealloc, dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec loader_spec = {
    .name = "stoker._native.Loader",
    .basicsize = sizeof(struct loader),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};
