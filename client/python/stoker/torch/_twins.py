"""Batches of any size like a loader's, from a twin of it, so that the loader does not move on."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Sized
from typing import Any

import numpy as np
import torch
import torch.utils.data

from .. import _arguments
from .._buckets import Bucketed
from .._errors import ArgumentError
from .._loader import Loader
from ._loader import DataLoader
from ._plain import worker_arguments

_BATCHES = 4  # different ones, which then come round again


def samples_of(loader: object) -> int:
    """This rank's in an epoch, at most. Raises unless the loader can have a twin."""
    if not isinstance(loader, (Loader, torch.utils.data.DataLoader)):
        raise _arguments.wrong_type("loader", "a DataLoader or a stoker.Loader", loader)
    dataset: Any = loader.dataset
    if (
        loader.batch_size is None
        or isinstance(dataset, torch.utils.data.IterableDataset)
        or (isinstance(loader, Loader) and isinstance(loader._order, Bucketed))
    ):
        raise ArgumentError(
            "a loader with a batch_sampler, buckets, an IterableDataset or batch_size=None cannot "
            "promise batches of a given size; leave out loader=, and step gets the size to try"
        )
    if isinstance(loader, Loader):
        count = -(-len(dataset) // int(loader._keywords["world_size"]))
    else:
        count = len(loader.sampler if isinstance(loader.sampler, Sized) else dataset)
    if count == 0:
        raise ArgumentError("the loader has no samples")
    return count


def batches_like(loader: Any, batch_size: int) -> Generator[Any, None, None]:
    """Full batches without end."""
    indices = np.random.default_rng(0).integers(len(loader.dataset), size=_BATCHES * batch_size)
    order = {"batch_size": batch_size, "sampler": indices.tolist()}
    own = isinstance(loader, Loader)
    twin = loader._twin(loader.dataset, **order) if own else _of_data_loader(loader, **order)
    with twin if isinstance(twin, (Loader, DataLoader)) else contextlib.nullcontext():
        while True:
            yield from twin


def _of_data_loader(loader: Any, **order: Any) -> Any:
    options = {**worker_arguments(loader), **order, "generator": torch.Generator()}
    if not isinstance(loader, DataLoader):
        return torch.utils.data.DataLoader(loader.dataset, **options)
    twin = DataLoader(loader.dataset, **options, **loader._own_arguments())
    twin._finish = loader._finish
    twin._warned = loader._warned
    return twin
