"""The least that a GPU framework does with a DLPack tensor, through the CUDA driver API alone.

It runs the same on the stand-in and on a real GPU:

    with Consumer(device=0) as gpu:
        copy = gpu.take(batch.images, gpu.new_stream(), delay=0.2)
        del batch                    # the copy is still queued
        pixels = copy.result()
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The driver and DLPack give the default streams the same numbers.
LEGACY_STREAM = 1
PER_THREAD_STREAM = 2

_CAPTURE_GLOBAL = 0
_NOT_READY = 600
_DL_CUDA = 2
_DL_KINDS = {0: "int", 1: "uint", 2: "float", 4: "uint"}  # 4 is bfloat


class CudaError(RuntimeError):
    def __init__(self, function: str, code: int, name: str) -> None:
        super().__init__(f"{function} failed with {name}")
        self.code = code
        self.name = name


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int),
        ("device_id", c_int),
        ("ndim", c_int),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


# Called without the GIL, as frameworks do.
Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class DLManagedTensor(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("context", c_void_p), ("deleter", Deleter))


class DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", Deleter),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    )


def _python_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, ctypes.py_object, *arguments)((name, ctypes.pythonapi))


_capsule_name = _python_function("PyCapsule_GetName", c_char_p)
_capsule_pointer = _python_function("PyCapsule_GetPointer", c_void_p, c_char_p)
_capsule_rename = _python_function("PyCapsule_SetName", c_int, c_char_p)

# A capsule keeps the pointer to its name, so these must live on.
_CAPSULES: dict[bytes, tuple[Any, bytes]] = {
    b"dltensor": (DLManagedTensor, b"used_dltensor"),
    b"dltensor_versioned": (DLManagedTensorVersioned, b"used_dltensor_versioned"),
}

_libc = ctypes.CDLL(None)


@contextlib.contextmanager
def consume(capsule: object) -> Iterator[DLTensor]:
    """Takes over a capsule's tensor, and calls its deleter at the end of the block."""
    name = _capsule_name(capsule)
    layout, used = _CAPSULES[name]
    address = _capsule_pointer(capsule, name)
    _capsule_rename(capsule, used)
    managed = layout.from_address(address)
    try:
        yield managed.tensor
    finally:
        if managed.deleter:
            managed.deleter(address)


@dataclass(frozen=True)
class Layout:
    """Where a tensor lay. Strides are in bytes, and bfloat16 comes as uint16."""

    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: DLTensor) -> Layout:
        dtype = np.dtype("bool" if tensor.code == 6 else f"{_DL_KINDS[tensor.code]}{tensor.bits}")
        shape = tuple(tensor.shape[i] for i in range(tensor.ndim))
        steps = [
            tensor.strides[i] if tensor.strides else int(np.prod(shape[i + 1 :]))
            for i in range(tensor.ndim)
        ]
        strides = tuple(step * dtype.itemsize for step in steps)
        return cls((tensor.data or 0) + tensor.byte_offset, dtype, shape, strides)

    @property
    def span(self) -> int:
        if 0 in self.shape:
            return 0
        last = sum((count - 1) * stride for count, stride in zip(self.shape, self.strides))
        return last + self.dtype.itemsize

    def host_bytes(self) -> bytes:
        """Only for a tensor in host memory that is still alive."""
        return ctypes.string_at(self.address, self.span)


class Gate:
    """Holds a stream back until it is opened. Until then, whatever waits for the stream hangs."""

    def __init__(self) -> None:
        self.semaphore = (c_int64 * 8)()
        _libc.sem_init(self.semaphore, 0, 0)

    def open(self) -> None:
        _libc.sem_post(self.semaphore)


@dataclass
class Copy:
    """A queued copy of a tensor, into the consumer's own GPU memory."""

    consumer: Consumer
    layout: Layout
    memory: c_uint64
    event: c_void_p
    gate: Gate | None

    def release(self) -> None:
        """Lets a held copy go ahead."""
        if self.gate:
            self.gate.open()

    def done(self) -> bool:
        return self.consumer.call("cuEventQuery", self.event, allow=_NOT_READY) == 0

    def result(self) -> NDArray[Any]:
        """Releases the copy, waits for it, and returns what it read."""
        self.release()
        self.consumer.call("cuEventSynchronize", self.event)
        data = self.consumer.download(self.memory.value, self.layout.span)
        return np.ndarray(self.layout.shape, self.layout.dtype, data, 0, self.layout.strides)


class Consumer:
    """Keeps a device's primary context until close(). It is current only during a call."""

    def __init__(self, device: int = 0) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.device = device
        self.context = c_void_p()
        self._gates: list[Gate] = []
        self._undo = contextlib.ExitStack()
        handle = c_int()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", byref(handle), device)
        self._call("cuDevicePrimaryCtxRetain", byref(self.context), handle)
        self._undo.callback(self._call, "cuDevicePrimaryCtxRelease_v2", handle)
        self._downloads = c_void_p(self.new_stream())

    def __enter__(self) -> Consumer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees everything. Nothing is freed sooner, since freeing may wait for a held stream."""
        with self._undo:
            for gate in self._gates:
                gate.open()
            if self.context:
                self.call("cuCtxSynchronize")
        self.context = c_void_p()

    def _call(self, function: str, *arguments: Any, allow: int = 0) -> int:
        code: int = getattr(self.driver, function)(*arguments)
        if code not in (0, allow):
            name = c_char_p()
            self.driver.cuGetErrorName(code, byref(name))
            raise CudaError(function, code, name.value.decode() if name.value else str(code))
        return code

    def call(self, function: str, *arguments: Any, allow: int = 0) -> int:
        """Any driver function, in the context. Arguments wider than an int need their ctype."""
        self._call("cuCtxPushCurrent_v2", self.context)
        try:
            return self._call(function, *arguments, allow=allow)
        finally:
            self._call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def new_stream(self, blocking: bool = False) -> int:
        """A blocking stream takes turns with the legacy one. PyTorch's are not blocking."""
        stream = c_void_p()
        self.call("cuStreamCreate", byref(stream), 0 if blocking else 1)
        self._undo.callback(self.call, "cuStreamDestroy_v2", stream)
        return stream.value or 0

    def free_memory(self) -> int:
        """Of the whole GPU, in bytes."""
        free, total = c_size_t(), c_size_t()
        self.call("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value

    def allocate(self, size: int) -> c_uint64:
        memory = c_uint64()
        self.call("cuMemAlloc_v2", byref(memory), c_size_t(max(size, 1)))
        self._undo.callback(self.call, "cuMemFree_v2", memory)
        return memory

    def download(self, address: int, size: int) -> NDArray[np.uint8]:
        """Reads device memory now, without waiting for any other stream."""
        data = np.empty(size, np.uint8)
        if size:
            arguments = c_void_p(data.ctypes.data), c_uint64(address), c_size_t(size)
            self.call("cuMemcpyDtoHAsync_v2", *arguments, self._downloads)
            self.call("cuStreamSynchronize", self._downloads)
        return data

    # The host functions are libc's, since one written in Python would need the GIL.

    def stall(self, stream: int, seconds: float) -> None:
        """Queues work that takes this long."""
        self.call("cuLaunchHostFunc", c_void_p(stream), _libc.usleep, c_void_p(int(seconds * 1e6)))

    def hold(self, stream: int) -> Gate:
        gate = Gate()
        self._gates.append(gate)
        self.call("cuLaunchHostFunc", c_void_p(stream), _libc.sem_wait, gate.semaphore)
        return gate

    def take(
        self,
        exporter: Any,
        stream: int = LEGACY_STREAM,
        *,
        delay: float = 0,
        hold: bool = False,
        versioned: bool = True,
    ) -> Copy:
        """Imports a tensor on `stream`, queues a copy of it there, and drops it at once.

        The copy starts after `delay` seconds and, with `hold`, not before it is released.
        """
        if (device := tuple(exporter.__dlpack_device__())) != (_DL_CUDA, self.device):
            raise ValueError(f"the tensor is on DLPack device {device}, not cuda:{self.device}")
        options = {"max_version": (1, 0)} if versioned else {}
        with consume(exporter.__dlpack__(stream=stream, **options)) as tensor:
            if (tensor.device_type, tensor.device_id) != device:
                raise ValueError("the capsule and __dlpack_device__ name different devices")
            layout = Layout.of(tensor)
            memory, event = self.allocate(layout.span), c_void_p()
            self.call("cuEventCreate", byref(event), 3)  # blocking, and without timing
            self._undo.callback(self.call, "cuEventDestroy_v2", event)
            if delay:
                self.stall(stream, delay)
            gate = self.hold(stream) if hold else None
            if layout.span:
                source, size = c_uint64(layout.address), c_size_t(layout.span)
                self.call("cuMemcpyDtoDAsync_v2", memory, source, size, c_void_p(stream))
            self.call("cuEventRecord", event, c_void_p(stream))
        return Copy(self, layout, memory, event, gate)

    def read(self, exporter: Any, stream: int = LEGACY_STREAM) -> NDArray[Any]:
        return self.take(exporter, stream).result()

    @contextlib.contextmanager
    def capture(self, stream: int) -> Iterator[None]:
        """Captures a graph, and raises CudaError at the end if something invalidated it."""
        self.call("cuStreamBeginCapture_v2", c_void_p(stream), _CAPTURE_GLOBAL)
        try:
            yield
        finally:
            graph = c_void_p()
            self.call("cuStreamEndCapture", c_void_p(stream), byref(graph))
            self.call("cuGraphDestroy", graph)
