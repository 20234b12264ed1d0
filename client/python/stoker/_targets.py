"""Asks the daemon for a dataset's boxes, keypoints and masks, and reads them from its batches."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _native
from ._datasets import Dataset
from ._datasets.columns import BatchColumns, Indices, Values, take
from ._errors import ArgumentError
from ._tensor import Tensor


def names_of(targets: object) -> tuple[str, ...]:
    if not isinstance(targets, Iterable) or isinstance(targets, str):
        raise _arguments.wrong_type("targets", 'names, such as ("boxes",)', targets)
    return tuple(_arguments.text("targets", name) for name in targets)


def choose(dataset: Dataset, targets: object) -> frozenset[str]:
    """Checks a loader's targets=."""
    kinds = dataset._annotations.kinds if dataset._annotations else frozenset()
    if targets is None:
        return kinds
    chosen = frozenset(names_of(targets))
    if not chosen <= kinds:
        raise ArgumentError(
            f"targets: the dataset has {sorted(kinds)}, not {min(chosen - kinds)!r}"
        )
    return chosen


def listing_with(dataset: Dataset, targets: frozenset[str]) -> _native.Dataset:
    if dataset._annotations is None or not targets:
        return dataset._listing
    return dataset._listing.annotate(dataset._annotations.pack(targets))


def _small(batch: _native.Batch, name: str) -> NDArray[Any]:
    tensor = Tensor(batch, batch.find(name)[0])
    # An empty tensor counts as a part of the slot, which may be on a GPU.
    return np.array(tensor) if all(tensor.shape) else np.zeros(tensor.shape, tensor.dtype)


def _lent(batch: _native.Batch, name: str) -> list[Any]:
    tensors = [Tensor(batch, index) for index in range(*batch.find(name))]
    return [np.asarray(each) if each.device == "cpu" else each for each in tensors]


class TargetColumns(BatchColumns):
    """A batch's columns, with the chosen targets as the steps have left them and no others."""

    def __init__(
        self,
        dataset: Dataset,
        indices: Indices,
        batch: _native.Batch,
        targets: frozenset[str],
        ragged: bool,
    ) -> None:
        assert dataset._annotations is not None
        self._per_object = dataset._annotations.per_object
        absent = dataset._annotations.kinds - targets
        if "boxes" in absent:
            absent |= {"area"}
        super().__init__({n: c for n, c in dataset.columns.items() if n not in absent}, indices)
        self._kept: list[Indices] | None = None
        if targets - {"mask"}:
            self._read_objects(batch, targets)
        if "mask" in targets:
            masks = _lent(batch, "mask")
            self._taken["mask"] = masks if ragged else masks[0]

    def _read_objects(self, batch: _native.Batch, targets: frozenset[str]) -> None:
        ends = np.cumsum(_small(batch, "object_counts")).tolist()

        def per_image(name: str) -> list[NDArray[Any]]:
            joined = _small(batch, name)
            return [joined[start:end] for start, end in zip([0, *ends], ends)]

        self._kept = per_image("objects")
        self._scales = per_image("area_scales") if "boxes" in targets else None
        for name in targets & {"boxes", "keypoints"}:
            self._taken[name] = per_image(name)
        if "masks" in targets:
            self._taken["masks"] = _lent(batch, "masks")

    def _look_up(self, name: str) -> Values:
        values = super()._look_up(name)
        if self._kept is None or name not in self._per_object:
            return values
        values = [take(each, kept) for each, kept in zip(values, self._kept)]
        if name == "area" and self._scales:
            return [each * scales for each, scales in zip(values, self._scales)]
        return values
