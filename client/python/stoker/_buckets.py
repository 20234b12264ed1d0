"""The order that draws each step from one aspect-ratio bucket. docs/determinism.md specifies it."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _philox
from ._datasets import Dataset
from ._datasets.columns import Indices
from ._errors import ArgumentError
from ._orders import Given, Share
from .ops import BucketCrop, Operation
from .ops._buckets import find_bucket_crop


class Bucketed:
    """All ranks take a step from the same bucket, so their batches are of one size and shape."""

    def __init__(
        self,
        crop: BucketCrop,
        sizes: NDArray[np.int64],
        batch_size: int,
        *,
        shuffle: bool,
        drop_last: bool,
        rank: int,
        world_size: int,
    ) -> None:
        known = sizes[:, 0] > 0
        self._buckets = np.zeros(len(sizes), np.int64)
        self._buckets[known] = crop._nearest(sizes[known])
        # A bad file is replaced from its own batch, which is best done in a full one.
        self._buckets[~known] = np.bincount(self._buckets[known], minlength=1).argmax()
        self._shuffle, self._rank, self._world_size = shuffle, rank, world_size
        step = batch_size * world_size
        ends = np.cumsum(np.bincount(self._buckets)).tolist()
        self._spans = [
            (start, min(start + step, end))
            for first, end in zip([0, *ends], ends)
            for start in range(first, end - (step - 1 if drop_last else 0), step)
        ]
        settings = f"{step} {world_size} {shuffle} {drop_last}".encode()
        # What a position in an epoch means depends on all this.
        self.layout = zlib.crc32(self._buckets.astype("<i8").data, zlib.crc32(settings))

    def steps(self) -> int:
        return len(self._spans)

    def batches(self, seed: int, epoch: int) -> Iterator[tuple[Indices, int]]:
        """This rank's batches, each with the number of samples before its padding."""
        order = self._permutation(seed, epoch, len(self._buckets), 0)
        order = order[np.argsort(self._buckets[order], kind="stable")]
        for number in self._permutation(seed, epoch, len(self._spans), 1).tolist():
            step = order[slice(*self._spans[number])]
            padded = np.resize(step, len(step) + -len(step) % self._world_size)
            real = len(range(self._rank, len(step), self._world_size))
            yield padded[self._rank :: self._world_size], real

    def share(self, seed: int, epoch: int, position: int) -> Share:
        batches = list(self.batches(seed, epoch))
        if not batches:
            return Share(np.empty(0, np.int64))
        valid = np.concatenate([np.arange(len(batch)) < real for batch, real in batches])
        indices = np.concatenate([batch for batch, _ in batches])
        skipped = len(range(self._rank, position, self._world_size))
        return Share(indices, [len(batch) for batch, _ in batches], valid[skipped:])

    def _permutation(self, seed: int, epoch: int, count: int, draw: int) -> Indices:
        numbers = np.arange(count)
        if not self._shuffle:
            return numbers
        keys = _philox.uniform(seed, epoch, _philox.BUCKETS_STREAM, numbers, draw)
        return np.argsort(keys, kind="stable")


class Bucketing:
    """Chooses a Loader's order for each transform that it is given."""

    def __init__(self, dataset: Dataset, keywords: Mapping[str, Any], order: Any) -> None:
        self._dataset = dataset
        self._keywords = keywords
        self._asked_for = order

    @cached_property
    def _sizes(self) -> NDArray[np.int64]:
        upright, socket = self._keywords["exif_orientation"], self._keywords["socket"]
        return self._dataset.sizes(exif_orientation=upright, socket=socket)

    def order_for(self, steps: Sequence[Operation], batch_size: int) -> Any:
        """The one that was asked for, unless the steps make images that it could not stack."""
        crop, given = find_bucket_crop(steps), self._keywords
        final = isinstance(self._asked_for, Given)
        if crop is None or len(crop.sizes) == 1 or final or given["ragged"]:
            return self._asked_for
        if self._asked_for is not None:
            raise ArgumentError("BucketCrop decides the order, so it takes no weights or repeats")
        if given["world_size"] > 1 and not (given["pad"] or given["drop_last"]):
            raise ArgumentError("BucketCrop keeps the ranks in step, so it needs pad or drop_last")
        return Bucketed(
            crop,
            self._sizes,
            batch_size,
            shuffle=bool(given["shuffle"]),
            drop_last=bool(given["drop_last"]),
            rank=int(given["rank"]),
            world_size=int(given["world_size"]),
        )
