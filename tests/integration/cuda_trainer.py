"""The other end of cuda_machine.Trainer, and what its functions share. Quick to import."""

import contextlib
import ctypes
import importlib
import inspect
import marshal
import os
import pickle
import sys
import types
import warnings
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

import standin

import stoker
from stoker.selftest import consumer, rig

SLOT = 1 << 16  # the stand-in's granularity here, and so the GPU memory of a small batch's slot


def serve():
    def answer(value):
        pickle.dump(value, answers)
        answers.flush()

    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    warnings.simplefilter("error", stoker.LoaderWarning)
    code, modules, values, cells, arguments = pickle.load(sys.stdin.buffer)
    scope = {"__builtins__": __builtins__, **values}
    scope.update({name: importlib.import_module(module) for name, module in modules.items()})
    closure = tuple(map(types.CellType, cells))
    pickle.load(sys.stdin.buffer)
    result = types.FunctionType(marshal.loads(code), scope, closure=closure)(*arguments)
    if inspect.isgenerator(result):
        try:
            value = next(result)
            while True:
                answer(value)
                value = result.send(pickle.load(sys.stdin.buffer))
        except StopIteration as end:
            result = end.value
    answer(result)


def open_loader(folder, device="cuda:0", size=32, **options):
    options = {"batch_size": 4, "shuffle": True, **options}
    steps = rig.training_steps(size)
    return stoker.Loader(stoker.ImageFolder(folder), steps, device=device, **options)


def expected(folder, **options):
    """Each batch's bytes with device="cpu"."""
    with open_loader(folder, "cpu", **options) as loader:
        return [rig.host_array(batch.images).tobytes() for batch in loader]


def read(batch, size=None):
    """A batch's bytes, or `size` bytes of its slot.

    Of the calls that libstoker makes too, it bears with a failure in any.
    """
    driver, context = ctypes.CDLL("libcuda.so.1"), c_void_p()
    with consumer.consume(batch.images.__dlpack__()) as tensor:
        layout, device = consumer.Layout.of(tensor), tensor.device_id
        data = ctypes.create_string_buffer(size or layout.span)
        assert any(driver.cuDevicePrimaryCtxRetain(byref(context), device) == 0 for _ in range(2))
        driver.cuCtxSetCurrent(context)
        result = driver.cuMemcpyDtoH_v2(data, c_uint64(layout.address), c_size_t(len(data)))
        driver.cuCtxSetCurrent(None)
        driver.cuDevicePrimaryCtxRelease_v2(device)
    assert result == 0
    return data.raw


def read_all(batches):
    return list(map(read, batches))


def me():
    """This process as the stand-in sees it, once it has made a call."""
    return standin.Process(Path(os.environ["STANDIN_DIR"], f"{os.getpid()}.state"))


@contextlib.contextmanager
def warnings_seen():
    """A list that has the messages at the end of the block. Elsewhere a warning is an error."""
    messages = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield messages
    messages += [str(each.message) for each in caught]


def error_of(function, *arguments, **keywords):
    """The type and message of the Stoker error that the call must raise."""
    try:
        function(*arguments, **keywords)
    except stoker.Error as error:
        return type(error), str(error)
    raise AssertionError(f"{function} did not fail")
