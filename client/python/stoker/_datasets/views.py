"""Datasets made of other datasets' samples: subsets, splits and concatenations."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import _arguments, _native, _philox
from .._errors import ArgumentError, DatasetError, SampleIndexError
from . import annotations as _annotations
from . import columns as _columns
from .base import Dataset, int64_bytes
from .columns import Column, Indices, Values


def as_indices(name: str, values: Any, size: int) -> Indices:
    """Integers from any iterable, with negative ones counted from the end."""
    if not isinstance(values, Iterable):
        raise _arguments.wrong_type(name, "an iterable of integers", values)
    array = np.asarray(values if hasattr(values, "__array__") else list(values))
    if array.ndim != 1 or (len(array) and array.dtype.kind not in "iu"):
        raise _arguments.wrong_type(name, "an iterable of integers", values)
    outside = array[(array < -size) | (array >= size)]
    if len(outside):
        raise SampleIndexError(f"index {outside[0]} is outside a dataset of {size} samples")
    return array.astype(np.int64) % size


def group_numbers(name: str, dataset: Dataset, column: str | None = None) -> Indices:
    """Numbers the samples alike where their labels, or their values in `column`, are equal."""
    values: Values | None = dataset._label_column()
    if column is not None:
        if column not in dataset.columns:
            raise ArgumentError(f"{name}: there is no {column!r} among {list(dataset.columns)}")
        values = dataset.columns[column]
    elif values is not None or (dataset._labels() == -1).all():
        raise ArgumentError(f"{name} needs one class per sample, which this dataset does not have")
    array = dataset._labels() if values is None else values
    if not _columns.is_numeric(array):
        array = np.array([str(value) for value in array])
    if np.ndim(array) != 1:
        raise ArgumentError(f"{name} needs one value per sample, and {column!r} has several")
    return np.unique(array, return_inverse=True)[1].astype(np.int64)


class Subset(Dataset):
    """The samples of `dataset` at `indices`, with all its classes."""

    def __init__(self, dataset: Dataset, indices: Any) -> None:
        if isinstance(indices, slice):
            indices = np.arange(len(dataset))[indices]
        elif isinstance(indices, Iterable) and not hasattr(indices, "__array__"):
            indices = list(indices)
        if np.ndim(indices) == 1 and np.asarray(indices).dtype == bool:
            if len(indices) != len(dataset):
                raise ArgumentError(f"a mask of {len(indices)} cannot select from {len(dataset)}")
            indices = np.flatnonzero(np.asarray(indices))
        self.dataset = dataset
        self.indices = as_indices("indices", indices, len(dataset))
        if len(self.indices) == 0:
            raise DatasetError("the subset has no samples")
        super().__init__(*dataset._select(self.indices), dataset.classes)
        if dataset._annotations:
            self._annotations = dataset._annotations.select(self.indices)


def _split_sizes(sizes: Any, total: int) -> list[int]:
    """Counts as they are. Fractions are rounded down, and the largest remainders get the rest."""
    if not isinstance(sizes, Iterable):
        raise _arguments.wrong_type("sizes", "a list such as [0.8, 0.2]", sizes)
    given = [_arguments.real("sizes", size) for size in sizes]
    if all(size.is_integer() for size in given) and sum(given) == total:
        counts = [int(size) for size in given]
    elif math.isclose(math.fsum(given), 1):
        counts = [math.floor(size * total) for size in given]
        neediest = sorted(range(len(given)), key=lambda k: counts[k] - given[k] * total)
        for k in neediest[: total - sum(counts)]:
            counts[k] += 1
    else:
        raise ArgumentError(f"sizes must add up to 1 or to {total}, not to {math.fsum(given):g}")
    if min(counts) < 1:
        raise ArgumentError(f"sizes {given} leave a part of the {total} samples empty")
    return counts


def split(dataset: Dataset, sizes: Any, seed: int, stratify: bool | str) -> list[Dataset]:
    counts = _split_sizes(sizes, len(dataset))
    seed = _arguments.unsigned("seed", seed)
    everyone = np.arange(len(dataset))
    order = np.argsort(_philox.uniform(seed, 0, _philox.SPLIT_STREAM, everyone), kind="stable")
    if isinstance(stratify, str) or _arguments.flag("stratify", stratify):
        column = stratify if isinstance(stratify, str) else None
        groups = group_numbers("stratify", dataset, column)
        # Spreads each group evenly over [0, 1), so that any interval has its share of them all.
        members = np.bincount(groups)
        order = order[np.argsort(groups[order], kind="stable")]
        groups = groups[order]
        ranks = everyone - (np.cumsum(members) - members)[groups]
        shifts = _philox.uniform(seed, 0, _philox.SPLIT_STREAM, np.arange(len(members)), draw=1)
        order = order[np.argsort((ranks + shifts[groups]) / members[groups], kind="stable")]
    return [Subset(dataset, np.sort(part)) for part in np.split(order, np.cumsum(counts)[:-1])]


class _Widened(Column):
    """Rows with a value per class, moved to those classes' places among more."""

    def __init__(self, rows: Values, places: Indices, width: int) -> None:
        self._rows = rows
        self._places = places
        self._width = width

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, indices: Indices) -> Values:
        rows = np.asarray(_columns.take(self._rows, indices))
        wide = np.zeros((len(indices), self._width), rows.dtype)
        wide[:, self._places] = rows.reshape(len(indices), len(self._places))
        return wide


def _joint_classes(parts: Sequence[Dataset]) -> list[str]:
    names = {name for part in parts for name in part.classes}
    for number, part in enumerate(parts):
        if names and not part.classes and (part._labels() != -1).any():
            raise DatasetError(
                f"datasets[{number}] has numbers for labels, and the others have named classes; "
                "give it classes=, so that they can be matched"
            )
    complete = (part.classes for part in parts if len(set(part.classes)) == len(names))
    return next(complete, sorted(names))


def _relabel(part: Dataset, classes: list[str]) -> tuple[_native.Dataset, dict[str, Values]]:
    columns = dict(part.columns)
    if not part.classes or part.classes == classes:
        return part._listing, columns
    if part._annotations:
        raise DatasetError("datasets with boxes or masks can be joined only if their classes match")
    numbers = {name: number for number, name in enumerate(classes)}
    places = np.array([numbers[name] for name in part.classes])
    rows = part._label_column()
    if rows is not None:
        return part._listing, {**columns, "label": _Widened(rows, places, len(classes))}
    labels = part._labels()
    labels = np.where(labels < 0, labels, places[np.maximum(labels, 0)])
    if "label" in columns:
        columns["label"] = labels
    return part._listing.select(None, int64_bytes(labels)), columns


def _target_kind(dataset: Dataset) -> str:
    column = dataset._label_column()
    if column is None:
        return "one integer"
    first = column[0]
    if not isinstance(first, np.ndarray):
        return "one float" if isinstance(first, (float, np.floating)) else "an object"
    return "a value per class" if dataset.classes else f"an array of shape {first.shape}"


class Concatenation(Dataset):
    """The samples of `datasets` in turn."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        kinds = sorted(set(map(_target_kind, datasets)))
        if len(kinds) > 1:
            raise DatasetError(f"the datasets' labels are of different kinds: {', '.join(kinds)}")
        classes = _joint_classes(datasets)
        listings, columns = zip(*(_relabel(part, classes) for part in datasets))
        shared = {
            name: _columns.concatenate([each[name] for each in columns])
            for name in columns[0]
            if all(name in each for each in columns)
        }
        super().__init__(_native.Dataset.concatenate(*listings), shared, classes)
        self._annotations = _annotations.concatenate([part._annotations for part in datasets])


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """One dataset with the samples of several, of any kinds, and the columns that all of them have.

    Classes are matched by name. Their order is that of the first dataset to have them all, or else
    sorted.
    """
    parts = list(datasets) if isinstance(datasets, Iterable) else []
    if not parts or not all(isinstance(part, Dataset) for part in parts):
        raise _arguments.wrong_type("datasets", "a list of Stoker datasets", datasets)
    return Concatenation(parts)
