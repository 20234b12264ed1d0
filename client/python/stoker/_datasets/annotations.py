"""A dataset's boxes, keypoints and masks, in the tables of proto/annotations.h."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arguments
from .._errors import ArgumentError, DatasetError
from .columns import Column, Indices, Values, take

KINDS = ("boxes", "keypoints", "masks", "mask")  # by their bits
POLYGON, RUNS, PACKED_RUNS = range(3)

_MAGIC = int.from_bytes(b"STKA1", "little")
_PAINTED = -1
_SAMPLE = np.dtype([("first", "i8"), ("count", "i8"), ("mask_file", "i8"), ("size", "u4", 2)])
OBJECT = np.dtype([("box", "f4", 4), ("first", "i8"), ("count", "u4"), ("paint", "u4")])
PART = np.dtype([("first", "i8"), ("count", "u4"), ("kind", "u4")])


class PerImage(Column):
    """Each image's share of the values that there are per annotation."""

    def __init__(self, values: Values, order: Indices, starts: Indices) -> None:
        self._values = values
        self.order = order  # the annotations, by image
        self.starts = starts

    def __len__(self) -> int:
        return len(self.starts) - 1

    def members(self, index: int) -> Indices:
        return self.order[self.starts[index] : self.starts[index + 1]]

    def take(self, indices: Indices) -> Values:
        return [take(self._values, self.members(index)) for index in indices.tolist()]


def sample_table(starts: Indices, sizes: Indices | None = None) -> NDArray[Any]:
    """For images whose objects begin at `starts`, with these heights and widths."""
    samples = np.zeros(len(starts) - 1, _SAMPLE)
    samples["first"], samples["count"] = starts[:-1], np.diff(starts)
    samples["mask_file"] = _PAINTED
    if sizes is not None:
        samples["size"] = sizes[:, ::-1].clip(0, 2**32 - 1)
    return samples


@dataclass(frozen=True, eq=False)
class Annotations:
    """What the daemon needs of the columns in `kinds`. No array is ever changed."""

    kinds: frozenset[str]
    samples: NDArray[Any]
    objects: NDArray[Any] = field(default_factory=lambda: np.zeros(0, OBJECT))
    keypoints: NDArray[np.float32] | None = None
    parts: NDArray[Any] = field(default_factory=lambda: np.zeros(0, PART))
    numbers: NDArray[np.int32] = field(default_factory=lambda: np.zeros(0, np.int32))
    text: bytes = b""
    ignore: int = 255
    per_object: frozenset[str] = frozenset()  # the other columns that lose what a step removes
    label_shift: int = 0  # what "labels" lack for a model that keeps 0 for the background

    def with_mask_files(self, paths: Iterable[str]) -> Annotations:
        names = [os.fsencode(path) + b"\0" for path in paths]
        samples = self.samples.copy()
        samples["mask_file"] = np.cumsum([len(self.text), *map(len, names)])[:-1]
        text = b"".join([self.text, *names])
        return replace(self, kinds=self.kinds | {"mask"}, samples=samples, text=text)

    def select(self, indices: Indices) -> Annotations:
        return replace(self, samples=self.samples[indices])

    def pack(self, kinds: frozenset[str]) -> bytes:
        """Leaves out the tables that these targets do not need."""
        drawn = not kinds.isdisjoint(("masks", "mask"))
        parts, numbers = (each if drawn else each[:0] for each in (self.parts, self.numbers))
        text = (self.text if drawn else b"") + b"\0"
        points = self.keypoints
        if points is None or "keypoints" not in kinds:
            points = np.zeros((0, 0, 3), np.float32)
        bits = sum(1 << KINDS.index(kind) for kind in kinds)
        counts = len(self.samples), len(self.objects), len(parts), points.shape[1], len(numbers)
        header = struct.pack("=8Qq", _MAGIC, bits, *counts, len(text), self.ignore)
        tables = self.samples, self.objects, parts, points, numbers
        return b"".join([header, *(each.ravel().view(np.uint8).data for each in tables), text])


def ignore_value(value: object) -> int:
    number = _arguments.integer("ignore_index", value)
    if abs(number) >= 2**31:
        raise ArgumentError(f"ignore_index must fit in 32 bits, not be {number}")
    return number


def _moved(annotations: Annotations, before: Sequence[Annotations]) -> Annotations:
    """With its places counted in tables that begin with those of others."""
    samples, objects = annotations.samples.copy(), annotations.objects.copy()
    parts = annotations.parts.copy()
    text, numbers = (sum(len(getattr(a, name)) for a in before) for name in ("text", "numbers"))
    samples["first"] += sum(len(each.objects) for each in before)
    samples["mask_file"][samples["mask_file"] != _PAINTED] += text
    objects["first"] += sum(len(each.parts) for each in before)
    parts["first"] += np.where(parts["kind"] == PACKED_RUNS, text, numbers)
    return replace(annotations, samples=samples, objects=objects, parts=parts)


def _join_keypoints(all_: Sequence[Annotations]) -> NDArray[np.float32] | None:
    tables = [each.keypoints for each in all_ if each.keypoints is not None]
    if len(tables) < len(all_):
        return None
    most = max(table.shape[1] for table in tables)
    return np.concatenate([np.pad(t, [(0, 0), (0, most - t.shape[1]), (0, 0)]) for t in tables])


def concatenate(given: Sequence[Annotations | None]) -> Annotations | None:
    """Keeps the targets that all have."""
    all_ = [each for each in given if each is not None]
    if len(all_) < len(given) or not (kinds := frozenset.intersection(*(a.kinds for a in all_))):
        return None
    if "mask" in kinds and len({each.ignore for each in all_}) > 1:
        raise DatasetError("the datasets differ in their ignore_index; give them all the same")
    moved = [_moved(each, all_[:number]) for number, each in enumerate(all_)]
    tables = {
        name: np.concatenate([getattr(each, name) for each in moved])
        for name in ("samples", "objects", "parts", "numbers")
    }
    return Annotations(
        kinds,
        keypoints=_join_keypoints(all_),
        text=b"".join(each.text for each in all_),
        ignore=all_[0].ignore,
        per_object=frozenset.intersection(*(each.per_object for each in all_)),
        label_shift=max(each.label_shift for each in all_),
        **tables,
    )
