"""COCO's annotation files: instances, keypoints and captions."""

from __future__ import annotations

import math
import unicodedata
from array import array
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _native
from .._errors import DatasetError
from . import masks
from .base import Dataset
from .cells import Text, shown, to_cell
from .columns import Column, Indices, Values, take
from .naming import PathReader
from .paths import local_path
from .textfile import TextFile

MAX_PIXELS = 2**30  # of one mask
_MAX_NUMBER = 1e15


def _numbers(name: str, values: Any, multiple: int = 1) -> array[float]:
    """Some tools write numbers as text."""
    if not isinstance(values, list) or len(values) % multiple:
        raise ValueError(f"its {name} {shown(values)} is not a list of numbers in {multiple}s")
    try:
        result = array("d", map(float, values))
        if math.hypot(*result) < _MAX_NUMBER:
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    if len(values) == 1:
        raise ValueError(f"its {name} has {shown(values[0])}, which is not a usable number")
    return array("d", (_numbers(name, [value])[0] for value in values))


def _identifier(record: dict[str, Any], name: str) -> int | str:
    value = record[name]
    if isinstance(value, str):
        value = value.strip()
        return int(value) if value.isdecimal() and len(value) < 19 else value
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value) if abs(value) < 2**63 else str(int(value))
    raise ValueError(f"its {name} is {shown(value)}, not a whole number or a name")


def _sorted(identifiers: Any) -> list[Any]:
    return sorted(identifiers, key=lambda each: (isinstance(each, str), each))


def _id_column(identifiers: list[Any]) -> Values:
    if all(isinstance(each, int) for each in identifiers):
        return np.array(identifiers, np.int64)
    return Text(map(str, identifiers))


class _PerImage(Column):
    """Each image's share of the values that there are per annotation."""

    def __init__(self, values: Values, order: Indices, starts: Indices) -> None:
        self._values = values
        self._order = order  # the annotations, by image
        self._starts = starts

    def __len__(self) -> int:
        return len(self._starts) - 1

    def members(self, index: int) -> Indices:
        return self._order[self._starts[index] : self._starts[index + 1]]

    def take(self, indices: Indices) -> Values:
        return [take(self._values, self.members(index)) for index in indices.tolist()]


class _Shapes:
    """Every annotation's segmentation, as it is written."""

    def __init__(self) -> None:
        self._coordinates = array("d")
        self._polygon_starts = array("q", [0])
        self._first_polygons = array("q", [0])
        self._runs: dict[int, str | Indices] = {}

    def any(self) -> bool:
        return bool(self._coordinates or self._runs)

    def add(self, shape: Any, size: tuple[int, int]) -> None:
        if shape and not 0 < size[0] * size[1] <= MAX_PIXELS:
            raise ValueError(f"its image needs a width and a height, of 1 to {MAX_PIXELS} pixels")
        if shape and isinstance(shape, dict):
            self._add_runs(shape, size)
        elif shape:
            nested = isinstance(shape, list) and isinstance(shape[0], list)
            for polygon in filter(None, shape if nested else [shape]):
                self._coordinates.extend(_numbers("polygon", polygon, 2))
                self._polygon_starts.append(len(self._coordinates))
        self._first_polygons.append(len(self._polygon_starts) - 1)

    def _add_runs(self, shape: dict[str, Any], size: tuple[int, int]) -> None:
        if tuple(_numbers("size", shape["size"])) != size:
            raise ValueError(f"its mask's size {shape['size']} is not the image's, {list(size)}")
        runs = shape["counts"]
        if not isinstance(runs, str):
            runs = np.array(_numbers("counts", runs)).astype(np.int64)
            masks.run_toggles(runs, *size)
        self._runs[len(self._first_polygons) - 1] = runs

    def toggles(self, number: int, height: int, width: int) -> Iterator[Indices]:
        """Of each of the parts whose union is this annotation's mask."""
        runs = self._runs.get(number)
        if runs is not None:
            lengths = masks.decode_runs(runs) if isinstance(runs, str) else runs
            yield masks.run_toggles(lengths, height, width)
        for polygon in range(*self._first_polygons[number : number + 2]):
            start, end = self._polygon_starts[polygon : polygon + 2]
            yield masks.polygon_toggles(np.array(self._coordinates[start:end]), height, width)


class InstanceMasks(Column):
    """For each image, uint8 [objects, height, width], drawn when it is asked for."""

    def __init__(self, name: str, shapes: _Shapes, objects: _PerImage, sizes: Indices) -> None:
        self._name = name
        self._shapes = shapes
        self._objects = objects
        self._sizes = sizes

    def __len__(self) -> int:
        return len(self._sizes)

    def _draw(self, index: int) -> NDArray[np.uint8]:
        height, width = self._sizes[index].tolist()
        numbers = self._objects.members(index).tolist()
        result = np.zeros((len(numbers), height, width), np.uint8)
        for mask, number in zip(result, numbers):
            try:
                for toggles in self._shapes.toggles(number, height, width):
                    np.maximum(mask, masks.fill(toggles, height, width), out=mask)
            except ValueError as error:
                raise DatasetError(f"{self._name}, annotations[{number}]: {error}") from None
        return result

    def take(self, indices: Indices) -> Values:
        return [self._draw(index) for index in indices.tolist()]


class _Reader:
    """Checks a file's records, and gathers their values in arrays."""

    def __init__(self, file: TextFile) -> None:
        self.name = file.name
        self._document = file.json()
        if not isinstance(self._document, dict) or "images" not in self._document:
            raise DatasetError(
                f'{self.name}: there is no "images" list, so this is not a COCO annotation file'
            )
        self.categories: dict[Any, str] = {}
        self.images: dict[Any, tuple[int, str, tuple[int, int]]] = {}  # place, file and size
        self._visit("categories", self._category)
        self._visit("images", self._image)
        self.category_ids, self.image_ids = _sorted(self.categories), _sorted(self.images)
        self._labels = {each: label for label, each in enumerate(self.category_ids)}
        self._indices = {each: index for index, each in enumerate(self.image_ids)}

        self._owners, self._caption_owners = array("q"), array("q")
        self._captions: list[str] = []
        self._facts = array("d")  # per object: its box, area, iscrowd and label
        self._keypoints: dict[int, array[float]] = {}
        self._shapes = _Shapes()
        self._visit("annotations", self._annotation)

    def _visit(self, section: str, read: Callable[[dict[str, Any]], None]) -> None:
        records = self._document.pop(section, None) or []
        if not isinstance(records, list):
            raise DatasetError(f'{self.name}: "{section}" must be a list, not {shown(records)}')
        for place, record in enumerate(records):
            try:
                if not isinstance(record, dict):
                    raise ValueError(f"{shown(record)} is not an object")
                read(record)
            except (KeyError, ValueError) as error:
                cause = f'it has no "{error.args[0]}"' if isinstance(error, KeyError) else error
                raise DatasetError(
                    f"{self.name}, {section}[{place}]: {cause}; correct or remove that entry"
                ) from None

    def _new_id(self, record: dict[str, Any], known: dict[Any, Any]) -> int | str:
        identifier = _identifier(record, "id")
        if identifier in known:
            raise ValueError(f"an earlier entry has its id, {identifier!r}")
        return identifier

    def _category(self, record: dict[str, Any]) -> None:
        name = " ".join(unicodedata.normalize("NFC", to_cell(record["name"])).split())
        self.categories[self._new_id(record, self.categories)] = name

    def _image(self, record: dict[str, Any]) -> None:
        if "file_name" not in record and "coco_url" in record:  # as in LVIS
            record["file_name"] = "/".join(str(record["coco_url"]).split("/")[-2:])
        height, width = map(
            int, _numbers("size", [record.get(n) or 0 for n in ("height", "width")])
        )
        if min(height, width) < 0:
            raise ValueError(f"its size is {width} x {height}")
        entry = len(self.images), to_cell(record["file_name"]), (height, width)
        self.images[self._new_id(record, self.images)] = entry

    def _annotation(self, record: dict[str, Any]) -> None:
        image = _identifier(record, "image_id")
        if image not in self.images:
            raise ValueError(f'its image_id {image!r} is not in "images"')
        if "segments_info" in record:
            raise ValueError("it is panoptic, and only instances, keypoints and captions are read")
        if "caption" in record:
            self._captions.append(to_cell(record["caption"]))
            self._caption_owners.append(self._indices[image])
        if "caption" not in record or "bbox" in record:
            self._object(record, self.images[image][2])
            self._owners.append(self._indices[image])

    def _object(self, record: dict[str, Any], size: tuple[int, int]) -> None:
        category = _identifier(record, "category_id")
        if category not in self._labels:
            raise ValueError(f'its category_id {category!r} is not in "categories"')
        box = _numbers("bbox", record["bbox"])
        if len(box) != 4 or min(box[2:]) < 0:
            raise ValueError(f"its bbox {shown(record['bbox'])} is not [x, y, width, height]")
        x, y, width, height = box
        area = record.get("area")
        area = width * height if area is None else _numbers("area", [area])[0]
        crowd = _numbers("iscrowd", [record.get("iscrowd") or 0])[0]
        self._facts.extend((x, y, x + width, y + height, area, crowd, self._labels[category]))
        if record.get("keypoints"):
            self._keypoints[len(self._owners)] = _numbers("keypoints", record["keypoints"], 3)
        self._shapes.add(record.get("segmentation"), size)

    def _per_image(self, owners: array[int]) -> Callable[[Values], _PerImage]:
        indices = np.array(owners, np.int64)
        order = np.argsort(indices, kind="stable")
        starts = np.searchsorted(indices[order], np.arange(len(self.images) + 1))
        return lambda values: _PerImage(values, order, starts)

    def columns(self) -> dict[str, Values]:
        sizes = np.array([self.images[each][2] for each in self.image_ids], np.int64)
        columns: dict[str, Values] = {"image_id": _id_column(self.image_ids), "size": sizes}
        if self._captions:
            columns["captions"] = self._per_image(self._caption_owners)(Text(self._captions))
        if self._captions and not self._owners:
            return columns
        grouped = self._per_image(self._owners)
        facts = np.array(self._facts).reshape(-1, 7)
        labels = facts[:, 6].astype(np.int64)
        columns["boxes"] = objects = grouped(facts[:, :4].astype(np.float32))
        columns["labels"] = grouped(labels)
        columns["category_ids"] = grouped(take(_id_column(self.category_ids), labels))
        columns["area"] = grouped(facts[:, 4].astype(np.float32))
        columns["iscrowd"] = grouped(facts[:, 5].astype(np.int64))
        if self._shapes.any():
            columns["masks"] = InstanceMasks(self.name, self._shapes, objects, sizes)
        if self._keypoints:
            points = np.zeros((len(labels), max(map(len, self._keypoints.values()))), np.float32)
            for number, values in self._keypoints.items():
                points[number, : len(values)] = values
            columns["keypoints"] = grouped(points.reshape(len(labels), -1, 3))
        return columns


class Coco(Dataset):
    """The images of a COCO instances, keypoints or captions file, in the order of their ids.

    Targets are columns, in the original images' coordinates. `classes[k]` is the category whose id
    in the file is `category_ids[k]`.
    """

    _spatial = frozenset(("boxes", "area", "masks", "keypoints"))

    def __init__(self, images: _arguments.Path, annotations: _arguments.Path) -> None:
        files = PathReader(local_path("images", images), root_argument="images")
        reader = _Reader(TextFile(local_path("annotations", annotations)))
        entries = [reader.images[each] for each in reader.image_ids]
        if not entries:
            raise DatasetError(f"{reader.name}: the file lists no images")
        names = files.read(
            Text(name for _, name, _ in entries).chunks(),
            lambda row: f"{reader.name}, images[{entries[row][0]}]",
            typed=True,
        )
        labels = np.full(len(entries), -1, np.int64).tobytes()
        classes = [reader.categories[each] for each in reader.category_ids]
        listing = _native.Dataset.from_files(files.root, names, labels)
        super().__init__(listing, reader.columns(), classes)
        self.category_ids = reader.category_ids
        self._spatial = self._spatial.intersection(self.columns)
