"""Aspect-ratio buckets: the batch sampler, and what a batch has beside images and targets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.utils.data

from .. import _arguments, ops
from .._batch import Batch
from .._buckets import Bucketed
from .._datasets import columns
from .._datasets.base import read_sizes
from .._errors import ArgumentError, UnsupportedError
from ..ops._translation import UntranslatableError
from ._datasets import is_stoker_dataset
from ._order import find_ranks
from ._parts import Parts


class BucketBatchSampler(torch.utils.data.Sampler[list[int]]):
    """Batches whose images all fall into one of `crop`'s buckets, in stoker.Loader's order.

    It has the daemon read every image's header once, and advances its own epoch. All ranks, which
    by default are the process group's, get as many batches and must give the same `seed`.
    `exif_orientation` must be the loader's.
    """

    def __init__(
        self,
        dataset: Any,
        crop: ops.BucketCrop,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        exif_orientation: bool = False,
        socket: _arguments.Path | None = None,
    ) -> None:
        if not isinstance(crop, ops.BucketCrop):
            raise _arguments.wrong_type("crop", "the transform's ops.BucketCrop", crop)
        if _arguments.integer("batch_size", batch_size) < 1:
            raise ArgumentError(f"batch_size must be at least 1, not {batch_size}")
        self.batch_size = batch_size
        self.drop_last = _arguments.flag("drop_last", drop_last)
        self.seed = _arguments.unsigned("seed", seed)
        self.rank, self.num_replicas = find_ranks(rank, world_size, (None, None))
        self.epoch = 0
        try:
            listing = Parts(dataset, None).listing
        except UntranslatableError as error:
            raise UnsupportedError(f"the daemon cannot find the sizes: {error}") from None
        self._order = Bucketed(
            crop,
            read_sizes(listing, exif_orientation, socket),
            batch_size,
            shuffle=_arguments.flag("shuffle", shuffle),
            drop_last=self.drop_last,
            rank=self.rank,
            world_size=self.num_replicas,
        )

    def set_epoch(self, epoch: int) -> None:
        self.epoch = _arguments.unsigned("epoch", epoch, 32)

    def __len__(self) -> int:
        return self._order.steps()

    def __iter__(self) -> Iterator[list[int]]:
        batches = self._order.batches(self.seed, self.epoch)
        self.epoch += 1
        return (batch.tolist() for batch, _ in batches)


def sample_notes(parts: Parts, batch: Batch) -> list[dict[str, Any]]:
    """Each sample's "conditioning", and its values in its dataset's columns, such as a caption."""
    notes = []
    for (owner, index), numbers in zip(parts.locate(batch), torch.from_numpy(batch.conditioning)):
        dataset = parts.datasets[owner]
        named = dataset.columns if is_stoker_dataset(dataset) and not dataset._annotations else {}
        note = {name: columns.take(named[name], np.array([index]))[0] for name in named}
        note.pop("label", None)
        notes.append({**note, "conditioning": numbers})
    return notes


def batch_notes(parts: Parts, batch: Batch) -> dict[str, Any]:
    """The same by name, with numbers in tensors and other values in lists."""
    notes = sample_notes(parts, batch)
    joined: dict[str, Any] = {}
    for name in dict.fromkeys(name for note in notes for name in note):
        values = [note.get(name) for note in notes]
        numeric = all(isinstance(value, (np.number, np.bool_, torch.Tensor)) for value in values)
        joined[name] = torch.utils.data.default_collate(values) if numeric else values
    return joined
