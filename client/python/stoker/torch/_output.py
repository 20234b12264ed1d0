"""output=: what the user's function is given in the place of [images, labels]."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._datasets import columns
from .._errors import ArgumentError
from ._datasets import is_stoker_dataset
from ._parts import leaves, places_of


@dataclass
class Step:
    """What a pass makes."""

    batch: Any  # as PyTorch's DataLoader would yield it
    indices: Sequence[Any] | NDArray[np.int64] = ()
    intact: NDArray[np.bool_] | None = None  # false where a bad file was replaced


@dataclass(frozen=True)
class Batch:
    """One step's samples, for a DataLoader's `output` function.

    Attributes:
        images, labels: what the loader would have yielded.
        indices: int64, into the loader's dataset.
        valid: false for padding and for the replacements of bad files.
        padded: true for the repeats that give all ranks as many samples.
        columns: these samples' share of a Stoker dataset's columns: numbers as tensors, and other
            values as lists.
    """

    images: Any
    labels: Any
    indices: torch.Tensor
    valid: torch.Tensor
    padded: torch.Tensor
    columns: Mapping[str, Any]


class _Columns(columns.BatchColumns):
    def _look_up(self, name: str) -> Any:
        values = super()._look_up(name)
        return torch.from_numpy(np.asarray(values)) if columns.is_numeric(values) else values


def _still_columns(dataset: Any) -> Mapping[str, columns.Values]:
    """Those that do not follow the geometry. The others are in the labels."""
    if not is_stoker_dataset(dataset):
        return {}
    notes = dataset._annotations
    moving = notes.kinds | notes.per_object if notes else frozenset()
    return {name: column for name, column in dataset.columns.items() if name not in moving}


class Describer:
    """Makes a Batch of each Step of one pass."""

    def __init__(self, dataset: Any) -> None:
        first, *others = tables = [_still_columns(leaf) for leaf in leaves(dataset)]
        self._columns = {
            name: columns.concatenate([table[name] for table in tables]) if others else column
            for name, column in first.items()
            if all(name in table for table in others)
        }
        self._places = places_of(dataset) if self._columns else None

    def __call__(self, step: Step, padded: NDArray[np.bool_]) -> Batch:
        if not isinstance(step.batch, (list, tuple)) or len(step.batch) < 2:
            kind = type(step.batch).__name__
            raise ArgumentError(f"output= needs batches of [images, labels], and got a {kind}")
        images, labels, *rest = step.batch
        try:
            indices = np.array(step.indices, np.int64).reshape(len(padded))
        except (TypeError, ValueError):
            raise ArgumentError("output= needs a sampler that gives integer indices") from None
        found: Any = {} if self._places is None else _Columns(self._columns, self._places[indices])
        if rest and isinstance(rest[0], dict):  # of a BucketCrop
            found = ChainMap(rest[0], found)
        valid = ~padded if step.intact is None else ~padded & step.intact
        return Batch(
            images,
            labels,
            torch.from_numpy(indices),
            torch.from_numpy(valid),
            torch.from_numpy(padded),
            found,
        )
