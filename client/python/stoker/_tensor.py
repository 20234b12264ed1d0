"""Memory that the daemon lends."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import ArgumentError, ExportError

_DTYPES = ("float16", "bfloat16", "float32", "uint8", "int64", "bool")  # by stoker_dtype
_DLPACK_CPU, _DLPACK_CUDA = 1, 2


class _NoCopyError(ExportError, TypeError):
    """On a TypeError, torch.from_dlpack(copy=True) borrows the tensor and copies it by itself."""


def _is_cuda_stream(stream: object) -> bool:
    """The array API forbids 0, which could mean either default stream."""
    return stream is None or (isinstance(stream, Integral) and (stream == -1 or int(stream) > 0))


class _ArrayOwner:
    """The `base` of a NumPy view. Unlike numpy.from_dlpack, this is writable in every NumPy."""

    def __init__(self, batch: _native.Batch, interface: dict[str, object]) -> None:
        self.batch = batch
        self.__array_interface__ = interface


class Tensor:
    """Contiguous, writable memory that the daemon has filled, for any framework's from_dlpack.

    The memory is reused only when this object and every array made from it are gone.
    """

    __slots__ = ("_batch", "_index")

    def __init__(self, batch: _native.Batch, index: int) -> None:
        self._batch = batch
        self._index = index

    @property
    def shape(self) -> tuple[int, ...]:
        return self._batch.describe(self._index)[0]

    @property
    def dtype(self) -> str:
        """The name of the element type, as Loader takes it."""
        return _DTYPES[self._batch.describe(self._index)[1]]

    @property
    def device(self) -> str:
        """Where the memory lies: "cpu" or "cuda:N"."""
        kind, number = self.__dlpack_device__()
        return "cpu" if kind == _DLPACK_CPU else f"cuda:{number}"

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._batch.describe(self._index)[2]
        return (_DLPACK_CPU, 0) if device < 0 else (_DLPACK_CUDA, device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # A batch is complete before it is lent, so no stream has anything to wait for.
        device = self.__dlpack_device__()
        if device[0] == _DLPACK_CPU and stream not in (None, -1):
            raise ExportError(f"stream must be None for a batch in host memory, not {stream!r}")
        if device[0] == _DLPACK_CUDA and not _is_cuda_stream(stream):
            raise ExportError(
                "stream must be None, 1 (the legacy default), 2 (the per-thread default), "
                f"-1 (no synchronisation) or a stream's address, not {stream!r}"
            )
        if dl_device is not None and tuple(dl_device) != device:
            raise ExportError(
                f"the batch is on {self.device}, not on DLPack device {dl_device}; "
                "choose where batches arrive with the loader's device="
            )
        if copy and device[0] != _DLPACK_CPU:
            raise _NoCopyError(f"a batch on {self.device} is only lent; copy it after from_dlpack")
        versioned = max_version is not None and max_version[0] >= 1
        return self._batch.export(self._index, versioned, bool(copy))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        shape, code, device, address = self._batch.describe(self._index)
        if device >= 0:
            raise ExportError(
                f"NumPy cannot reach a batch on {self.device}; use your framework's from_dlpack"
            )
        if _DTYPES[code] == "bfloat16":
            raise ExportError("NumPy has no bfloat16; use from_dlpack of torch or jax")
        typestr = np.dtype(_DTYPES[code]).str
        interface = {"version": 3, "shape": shape, "typestr": typestr, "data": (address, False)}
        view = np.asarray(_ArrayOwner(self._batch, interface))
        if dtype is None or view.dtype == dtype:
            return view.copy() if copy else view
        if copy is False:
            raise ArgumentError(f"{view.dtype} cannot become {np.dtype(dtype)} without a copy")
        return view.astype(dtype)

    def __reduce__(self) -> str:
        raise ExportError("a lent tensor cannot be pickled; pickle numpy.array(tensor)")

    def __repr__(self) -> str:
        return f"<stoker.Tensor {self.dtype} {self.shape} on {self.device}>"
