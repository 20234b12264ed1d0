"""A batch's samples as the daemon has left them, and their way to a worker process."""

from __future__ import annotations

import ctypes
import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.dlpack import from_dlpack

from .._tensor import Tensor
from ._buckets import sample_notes
from ._passes import Batches
from ._plan import Plan


@dataclass
class Job:
    images: list[list[NDArray[Any]]]  # each sample's views
    others: list[tuple[Any, ...]]  # what follows its image, such as its target
    seeds: list[int]
    position: int  # after this batch
    indices: list[int]
    valid: list[bool]


def _array(lent: Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16, so that goes as its bits."""
    if lent.dtype == "bfloat16":
        return from_dlpack(lent).view(torch.int16).numpy()
    return np.asarray(lent)


def next_job(batches: Batches, plan: Plan) -> Job:
    batch = plan.wrap(next(batches))
    views = batch.images if plan.views else [batch.images]
    arrays: list[Any] = [map(_array, view) if plan.ragged else _array(view) for view in views]
    notes = [] if batch.conditioning is None else [sample_notes(plan.files, batch)]
    others = list(zip(plan.sample_targets(batch), *notes))
    images: list[list[NDArray[Any]]] = list(map(list, zip(*arrays)))
    rows = batch.indices.tolist(), batch.valid.tolist()
    return Job(images, others, batches.seeds(batch), batches.position, *rows)


class Outgoing:
    """Arrives in the worker as a Parcel. The queue's thread copies the images, not the trainer's.

    That thread would lose an exception and leave the trainer waiting, so nothing there may raise.
    """

    def __init__(self, job: Job) -> None:
        self._images = job.images
        self._rest = pickle.dumps((job.others, job.seeds, job.position, job.indices, job.valid))

    def __reduce__(self) -> tuple[type[Parcel], tuple[Any, ...]]:
        arrays = [view.reshape(-1) for views in self._images for view in views]
        shapes = [[view.shape for view in views] for views in self._images]
        try:
            size = sum(array.nbytes for array in arrays)
            memory = torch.UntypedStorage._new_shared(size)  # type: ignore[no-untyped-call]
            raw = (ctypes.c_char * size).from_address(memory.data_ptr())
            np.concatenate(arrays, out=np.frombuffer(memoryview(raw), arrays[0].dtype))
        except (RuntimeError, MemoryError) as error:
            memory = error
        return Parcel, (memory, arrays[0].dtype, shapes, self._rest)


@dataclass
class Parcel:
    memory: torch.UntypedStorage | Exception  # all the images, or why there was no room for them
    dtype: np.dtype[Any]
    shapes: list[list[tuple[int, ...]]]
    rest: bytes

    def open(self) -> Job:
        if isinstance(self.memory, Exception):
            raise self.memory
        flat = torch.empty(0, dtype=torch.uint8).set_(self.memory).numpy().view(self.dtype)
        ends = np.cumsum([np.prod(shape) for shapes in self.shapes for shape in shapes])
        parts = iter(np.split(flat, ends))
        images = [[next(parts).reshape(shape) for shape in shapes] for shapes in self.shapes]
        return Job(images, *pickle.loads(self.rest))
