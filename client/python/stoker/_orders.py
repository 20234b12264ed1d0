"""Orders that Loader works out in the client: weighted draws, repeats, and a user's sampler."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sized
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _philox
from ._datasets import Dataset
from ._datasets.columns import Indices
from ._datasets.views import as_indices, group_numbers
from ._errors import ArgumentError

MAX_UNSIZED = 2**26  # indices in one pass of a sampler that has no len(), and so may be endless


class Share(NamedTuple):
    """This rank's part of an epoch, as stoker_loader_start_order() takes it."""

    indices: Indices
    batch_sizes: list[int] | None = None
    valid: NDArray[np.bool_] | None = None  # false for padding, among those the pass hands out


class Drawn:
    """Draws with replacement by `weights`, or without them the shuffle, each `repeats` times over.

    The sample at a position depends only on the seed and the epoch.
    """

    def __init__(
        self,
        dataset: Dataset,
        weights: Any,
        size: int | None,
        repeats: float,
        rank: int,
        world_size: int,
    ) -> None:
        self._bounds = None if weights is None else np.cumsum(_check_weights(dataset, weights))
        self._count = len(dataset)
        self._repeats = float(repeats)
        self._size = len(dataset) if size is None else _arguments.unsigned("epoch_size", size, 40)
        self._rank = rank
        self._world_size = world_size

    def samples(self) -> int:
        return -(-self._size // self._world_size)

    def share(self, seed: int, epoch: int, position: int) -> Share:
        # All ranks get as many after a loaded position, though the world size may not divide it.
        each = -(-max(self._size - position, 0) // self._world_size)
        positions = np.arange(self._rank, position + each * self._world_size, self._world_size)
        places = (positions // self._repeats).astype(np.int64)
        if self._bounds is None:
            indices = _philox.shuffled(seed, epoch, self._count, places % self._count)
        else:
            draws = _philox.uniform(seed, epoch, _philox.WEIGHTS_STREAM, places)
            indices = np.searchsorted(self._bounds, draws * self._bounds[-1], side="right")
        return Share(indices.astype(np.int64), valid=positions[positions >= position] < self._size)


def _check_weights(dataset: Dataset, weights: Any) -> Any:
    if isinstance(weights, str) and weights == "balanced":
        groups = group_numbers('weights="balanced"', dataset)
        return 1 / np.bincount(groups)[groups]
    try:
        array = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        raise _arguments.wrong_type("weights", '"balanced" or numbers', weights) from None
    if array.shape != (len(dataset),):
        raise ArgumentError(
            f"weights must have one number for each of {len(dataset)} samples, "
            f"not shape {array.shape}"
        )
    wrong = np.flatnonzero(~np.isfinite(array) | (array < 0))
    if len(wrong):
        raise ArgumentError(f"weights[{wrong[0]}] must be finite and >= 0, not {array[wrong[0]]}")
    if not array.any():
        raise ArgumentError("weights must not all be 0")
    return array / array.max()


class _Seen(int):
    """A sampler's epoch that has been read. Setting any epoch, even an equal one, replaces it."""

    def __reduce__(self) -> tuple[type[int], tuple[int]]:
        return int, (int(self),)


class Given:
    """A sampler or a batch sampler. Its indices are this rank's, and are read anew at each pass."""

    def __init__(self, dataset: Dataset, sampler: Any, batched: bool) -> None:
        self._name = "batch_sampler" if batched else "sampler"
        if not isinstance(sampler, Iterable) or isinstance(sampler, str):
            raise _arguments.wrong_type(self._name, "an iterable", sampler)
        self.batched = batched
        self._size = len(dataset)
        self._sampler = sampler
        self._layers: list[Any] = [sampler, getattr(sampler, "sampler", None)]
        self._epoch_seen = 0
        self._used = False
        self._marked: list[dict[str, Any]] = []
        self._mark()

    def attribute(self, name: str) -> int | None:
        """An integer that the sampler, or the one inside it, has under this name."""
        values = (getattr(layer, name, None) for layer in self._layers)
        return next((int(value) for value in values if isinstance(value, Integral)), None)

    def new_epoch(self) -> int | None:
        """The sampler's epoch, if someone else has set it since the last call."""
        epoch, seen = self.attribute("epoch"), self._epoch_seen
        was_set = any(not isinstance(each.get("epoch"), _Seen) for each in self._marked)
        self._epoch_seen = epoch or 0
        self._mark()
        return epoch if was_set or epoch != seen else None

    def _mark(self) -> None:
        attributes = (getattr(layer, "__dict__", {}) for layer in self._layers)
        self._marked = [each for each in attributes if isinstance(each.get("epoch"), Integral)][:1]
        for each in self._marked:
            each["epoch"] = _Seen(each["epoch"])

    def samples(self) -> int:
        """Or batches, for a batch sampler."""
        if not isinstance(self._sampler, Sized):
            raise _arguments.wrong_type(self._name, "of known length for len()", self._sampler)
        return len(self._sampler)

    def share(self, seed: int, epoch: int, position: int) -> Share:
        if self._used and isinstance(self._sampler, Iterator):
            raise ArgumentError(
                f"{self._name} is an iterator, which the first pass has used up; "
                "pass a list, or an object with __iter__"
            )
        self._used = True
        for layer in self._layers:
            if hasattr(layer, "set_epoch"):
                layer.set_epoch(epoch)
        sizes: list[int] = []
        flat = self._flatten(sizes) if self.batched else self._sampler
        if not isinstance(self._sampler, Sized):
            flat = list(itertools.islice(flat, MAX_UNSIZED + 1))
            if len(flat) > MAX_UNSIZED:
                raise ArgumentError(
                    f"{self._name} has no len() and goes on past {MAX_UNSIZED} indices; "
                    "make it end after an epoch's worth"
                )
        indices = as_indices(self._name, flat, self._size)
        self.new_epoch()
        return Share(indices, sizes or None)

    def _flatten(self, sizes: list[int]) -> Iterator[Any]:
        for batch in self._sampler:
            indices = list(batch) if isinstance(batch, Iterable) else []
            if not indices:
                raise _arguments.wrong_type("each batch of batch_sampler", "some indices", batch)
            sizes.append(len(indices))
            yield from indices
