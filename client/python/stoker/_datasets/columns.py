"""Values per sample that stay in the client: captions, float labels, boxes and the like.

A column is a NumPy array with one row per sample, a Column that finds its values when asked, or
any other sequence. take() gives numbers as an array, and everything else as a list.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from .._errors import SampleIndexError

Indices = NDArray[np.int64]
Values = Union[NDArray[Any], Sequence[Any]]

_CHUNK = 4096


def is_numeric(values: object) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biufc"


def normalize(values: Any) -> Values:
    """Turns a tensor, a pandas column or a list of plain numbers into an array."""
    if isinstance(values, (np.ndarray, Column)):
        return values
    if hasattr(values, "__array__"):
        return np.asarray(values)
    listed = values if isinstance(values, Sequence) else list(values)
    numeric = all(isinstance(value, (int, float, np.number, np.bool_)) for value in listed)
    return np.asarray(listed) if numeric else listed


def take(column: Values, indices: Indices) -> Values:
    """The values at `indices`, which are in range and not negative."""
    if isinstance(column, Column):
        return column.take(indices)
    if isinstance(column, np.ndarray):
        values: Values = column[indices] if is_numeric(column) else column[indices].tolist()
        return values
    return [column[index] for index in indices.tolist()]


def select(column: Values, indices: Indices) -> Values:
    """The column of a subset. A Column stays lazy."""
    return _Selected(column, indices) if isinstance(column, Column) else take(column, indices)


def concatenate(parts: Sequence[Values]) -> Values:
    """The column of a concatenation. Nothing lazy is read."""
    if all(map(is_numeric, parts)) and len({np.shape(part)[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    return _Joined(parts)


class Column(Sequence[Any]):
    """A column whose values are found only when they are wanted. It must pickle."""

    @abstractmethod
    def take(self, indices: Indices) -> Values:
        """See the function of this name."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.take(np.arange(*index.indices(len(self))))
        if not -len(self) <= index < len(self):
            raise SampleIndexError(f"index {index} is outside a dataset of {len(self)} samples")
        return self.take(np.array([index % len(self)], np.int64))[0]

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), _CHUNK):
            yield from self[start : start + _CHUNK]

    def __repr__(self) -> str:
        return f"<column of {len(self)} values>"


class _Selected(Column):
    def __init__(self, column: Column, indices: Indices) -> None:
        self._column = column
        self._indices = indices

    def __len__(self) -> int:
        return len(self._indices)

    def take(self, indices: Indices) -> Values:
        return self._column.take(self._indices[indices])


class _Joined(Column):
    def __init__(self, parts: Sequence[Values]) -> None:
        self._parts = list(parts)
        self._starts = np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def take(self, indices: Indices) -> Values:
        # Every part is asked, so that the result's type does not depend on who is in the batch.
        owners = np.searchsorted(self._starts, indices, side="right") - 1
        pieces = [
            take(part, indices[owners == number] - self._starts[number])
            for number, part in enumerate(self._parts)
        ]
        joined: Values
        if all(map(is_numeric, pieces)) and len({np.shape(each)[1:] for each in pieces}) == 1:
            joined = np.concatenate(pieces)
        else:
            joined = [value for piece in pieces for value in piece]
        return take(joined, np.argsort(np.argsort(owners, kind="stable")))


class BatchColumns(Mapping[str, Any]):
    """A dataset's columns at one batch's indices. Each is looked up at its first use."""

    def __init__(self, columns: Mapping[str, Values], indices: Indices) -> None:
        self._columns = columns
        self._indices = indices
        self._taken: dict[str, Values] = {}

    def _look_up(self, name: str) -> Values:
        return take(self._columns[name], self._indices)

    def __getitem__(self, name: str) -> Any:
        if name not in self._taken:
            self._taken[name] = self._look_up(name)
        return self._taken[name]

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return f"<columns {list(self._columns)}>"
