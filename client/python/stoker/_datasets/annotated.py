"""Any dataset, with the user's own boxes, keypoints or mask files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arguments
from .._errors import ArgumentError
from .annotations import KINDS, OBJECT, Annotations, PerImage, ignore_value, sample_table
from .base import Dataset
from .cells import Text
from .columns import Indices, Values, normalize
from .paths import local_path
from .segmentation import MaskFiles


def _per_image(name: str, values: Any, images: int) -> list[Any]:
    if not isinstance(values, Iterable) or isinstance(values, (str, bytes)):
        raise _arguments.wrong_type(name, "a list with an entry for each image", values)
    entries = list(values)
    if len(entries) != images:
        raise ArgumentError(f"there are {images} images, but {len(entries)} values of {name!r}")
    return entries


def _starts(name: str, entries: list[Any]) -> Indices:
    for index, entry in enumerate(entries):
        if not hasattr(entry, "__len__") or isinstance(entry, (str, bytes)):
            raise _arguments.wrong_type(
                f"{name}[{index}]", "a list with one entry per object", entry
            )
    return np.cumsum([0, *map(len, entries)])


def _coordinates(name: str, entries: list[Any], wanted: str) -> NDArray[np.float32]:
    """All images' objects in turn."""
    try:
        arrays = [np.asarray(entry, np.float32) for entry in entries if len(entry)]
        table = np.concatenate(arrays or [np.zeros((0, 4) if name == "boxes" else (0, 1, 3), "f4")])
    except (TypeError, ValueError):
        table = np.zeros(0, np.float32)
    if name == "keypoints" and table.ndim == 3 and table.shape[2] == 2:
        table = np.pad(table, [(0, 0), (0, 0), (0, 1)], constant_values=1)
    fits = table.shape[1:] == (4,) if name == "boxes" else table.shape[2:] == (3,)
    if not fits or not np.isfinite(table).all():
        raise ArgumentError(f"each image's {name} must be finite numbers of the shape {wanted}")
    return table


def _join(name: str, entries: list[Any], starts: Indices) -> Values:
    if name == "keypoints":
        return _coordinates(name, entries, "[n, k, 2] or [n, k, 3], with the same k")
    if name != "boxes":
        rows = [row for each in entries for row in (np.asarray(each) if _is_array(each) else each)]
        return np.array(rows) if rows and all(map(_is_array, rows)) else normalize(rows)
    boxes = _coordinates(name, entries, "[n, 4]")
    backward = np.flatnonzero((boxes[:, 2:] < boxes[:, :2]).any(axis=1))
    if len(backward):
        index = np.searchsorted(starts, backward[0], side="right") - 1
        raise ArgumentError(
            f"boxes[{index}] has {boxes[backward[0]].tolist()}, which is not "
            "[left, top, right, bottom]"
        )
    return boxes


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, str)


def _read_objects(given: Mapping[str, Any], images: int) -> tuple[dict[str, Values], Indices]:
    """Each column's values for all objects in turn, and where each image's begin."""
    tables: dict[str, Values] = {}
    starts = np.zeros(images + 1, np.int64)
    for name, values in given.items():
        entries = _per_image(name, values, images)
        own = _starts(name, entries)
        if tables and (own != starts).any():
            index = np.flatnonzero(own != starts)[0] - 1
            raise ArgumentError(
                f"{name}[{index}] has {len(entries[index])} entries, but that image has "
                f"{starts[index + 1] - starts[index]} objects"
            )
        tables[name], starts = _join(name, entries, own), own
    return tables, starts


class Annotated(Dataset):
    """See Dataset.annotate()."""

    def __init__(
        self, dataset: Dataset, given: Mapping[str, Any], mask: Any, ignore_index: int
    ) -> None:
        if dataset._annotations is not None:
            raise ArgumentError("the dataset has boxes, keypoints or masks already")
        if "masks" in given or "label" in given:
            raise ArgumentError("masks= and label= are not taken; did you mean mask= or labels=?")
        kinds = frozenset(given).intersection(KINDS)
        if not kinds and (given or mask is None):
            raise ArgumentError("annotate() needs boxes= or keypoints=, or else only mask=")
        tables, starts = _read_objects(given, len(dataset))
        order = np.arange(starts[-1])
        columns: dict[str, Values] = {n: PerImage(t, order, starts) for n, t in tables.items()}
        objects = np.zeros(len(order), OBJECT)
        objects["box"] = tables.get("boxes", 0)
        annotations = Annotations(
            kinds,
            sample_table(starts),
            objects,
            np.asarray(tables["keypoints"]) if "keypoints" in tables else None,
            ignore=ignore_value(ignore_index),
            per_object=frozenset(given) - kinds,
        )
        if mask is not None:
            names = (local_path("mask", path) for path in _per_image("mask", mask, len(dataset)))
            paths = [os.path.join(dataset.root, os.fsdecode(name)) for name in names]
            columns["mask"] = MaskFiles("", Text(paths))
            annotations = annotations.with_mask_files(paths)
        super().__init__(dataset._listing, {**dataset.columns, **columns}, dataset.classes)
        self._annotations = annotations
