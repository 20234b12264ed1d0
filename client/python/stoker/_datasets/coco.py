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
from .annotations import (
    OBJECT,
    PACKED_RUNS,
    PART,
    POLYGON,
    RUNS,
    Annotations,
    PerImage,
    sample_table,
)
from .base import Dataset
from .cells import Text, shown, to_cell
from .columns import Column, Indices, Values, take
from .naming import PathReader
from .paths import local_path
from .textfile import TextFile

MAX_PIXELS = 2**30  # of one mask
_MAX_NUMBER = 1e15
_CHUNK = 2**16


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


class _Shapes:
    """Gathers every annotation's segmentation."""

    def __init__(self) -> None:
        self._coordinates = array("d")  # those that are not among the numbers yet
        self._numbers = array("i")
        self._text = bytearray()
        self._parts = array("q")  # first, count and kind
        self._first_parts = array("q", [0])

    def add(self, shape: Any, size: tuple[int, int]) -> None:
        if shape and not 0 < size[0] * size[1] <= MAX_PIXELS:
            raise ValueError(f"its image needs a width and a height, of 1 to {MAX_PIXELS} pixels")
        if shape and isinstance(shape, dict):
            self._add_runs(shape, size)
        elif shape:
            nested = isinstance(shape, list) and isinstance(shape[0], list)
            for polygon in filter(None, shape if nested else [shape]):
                first = len(self._numbers) + len(self._coordinates)
                self._coordinates.extend(_numbers("polygon", polygon, 2))
                self._parts.extend((first, len(polygon), POLYGON))
        if len(self._coordinates) > _CHUNK:
            self._round()
        self._first_parts.append(len(self._parts) // 3)

    def _round(self) -> None:
        corners = masks.on_fine_grid(np.array(self._coordinates))
        self._numbers.frombytes(corners.astype(np.int32).tobytes())
        self._coordinates = array("d")

    def _add_runs(self, shape: dict[str, Any], size: tuple[int, int]) -> None:
        if tuple(_numbers("size", shape["size"])) != size:
            raise ValueError(f"its mask's size {shape['size']} is not the image's, {list(size)}")
        runs = shape["counts"]
        if isinstance(runs, str):
            self._parts.extend((len(self._text), len(runs), PACKED_RUNS))
            self._text += runs.encode() if runs.isascii() else b"~" * len(runs)
            return
        runs = np.array(_numbers("counts", runs)).astype(np.int64)
        masks.run_toggles(runs, *size)
        self._round()
        self._parts.extend((len(self._numbers), len(runs), RUNS))
        self._numbers.frombytes(runs.astype(np.int32).tobytes())

    def tables(self, order: Indices) -> dict[str, Any]:
        """As Annotations has them, with the objects in this order."""
        self._round()
        objects, parts = np.zeros(len(order), OBJECT), np.zeros(len(self._parts) // 3, PART)
        objects["first"] = np.array(self._first_parts)[order]
        objects["count"] = np.diff(self._first_parts)[order]
        parts["first"], parts["count"], parts["kind"] = np.array(self._parts).reshape(-1, 3).T
        numbers = np.frombuffer(self._numbers, np.int32)
        return {"objects": objects, "parts": parts, "numbers": numbers, "text": bytes(self._text)}


class InstanceMasks(Column):
    """For each image, uint8 [objects, height, width], drawn when it is asked for."""

    def __init__(self, name: str, annotations: Annotations, order: Indices) -> None:
        self._name = name
        self._all = annotations
        self._order = order  # each object's place in the file

    def __len__(self) -> int:
        return len(self._all.samples)

    def _toggles(self, number: int, height: int, width: int) -> Iterator[Indices]:
        """Of each of the parts whose union is this object's mask."""
        _, start, parts, _ = self._all.objects[number].item()
        for first, count, kind in self._all.parts[start : start + parts].tolist():
            if kind == PACKED_RUNS:
                runs = masks.decode_runs(self._all.text[first : first + count].decode())
                yield masks.run_toggles(runs, height, width)
            else:
                find = masks.polygon_toggles if kind == POLYGON else masks.run_toggles
                yield find(self._all.numbers[first : first + count].astype(np.int64), height, width)

    def _draw(self, index: int) -> NDArray[np.uint8]:
        first, count, _, size = self._all.samples[index].item()
        width, height = size.tolist()
        result = np.zeros((count, height, width), np.uint8)
        for number, mask in enumerate(result, first):
            try:
                for toggles in self._toggles(number, height, width):
                    np.maximum(mask, masks.fill(toggles, height, width), out=mask)
            except ValueError as error:
                place = self._order[number]
                raise DatasetError(f"{self._name}, annotations[{place}]: {error}") from None
        return result

    def take(self, indices: Indices) -> Values:
        return [self._draw(index) for index in indices.tolist()]


class _Reader:
    """Checks a file's records, and gathers their values in arrays."""

    def __init__(self, name: str, document: Any) -> None:
        self.name = name
        self._document = document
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

    def _per_image(self, owners: array[int]) -> Callable[[Values], PerImage]:
        indices = np.array(owners, np.int64)
        order = np.argsort(indices, kind="stable")
        starts = np.searchsorted(indices[order], np.arange(len(self.images) + 1))
        return lambda values: PerImage(values, order, starts)

    def columns(self) -> tuple[dict[str, Values], Annotations | None]:
        sizes = np.array([self.images[each][2] for each in self.image_ids], np.int64)
        columns: dict[str, Values] = {"image_id": _id_column(self.image_ids), "size": sizes}
        if self._captions:
            columns["captions"] = self._per_image(self._caption_owners)(Text(self._captions))
        if self._captions and not self._owners:
            return columns, None
        grouped = self._per_image(self._owners)
        facts = np.array(self._facts).reshape(-1, 7)
        labels = facts[:, 6].astype(np.int64)
        columns["boxes"] = boxes = grouped(facts[:, :4].astype(np.float32))
        columns["labels"] = grouped(labels)
        columns["category_ids"] = grouped(take(_id_column(self.category_ids), labels))
        columns["area"] = grouped(facts[:, 4].astype(np.float32))
        columns["iscrowd"] = grouped(facts[:, 5].astype(np.int64))
        annotations = self._annotations(facts, boxes, sizes)
        if "masks" in annotations.kinds:
            columns["masks"] = InstanceMasks(self.name, annotations, boxes.order)
        if annotations.keypoints is not None:
            columns["keypoints"] = PerImage(
                annotations.keypoints, np.arange(len(facts)), boxes.starts
            )
        return columns, annotations

    def _annotations(self, facts: NDArray[Any], boxes: PerImage, sizes: Indices) -> Annotations:
        tables = self._shapes.tables(boxes.order)
        tables["objects"]["box"] = facts[boxes.order, :4]
        tables["objects"]["paint"] = facts[boxes.order, 6] + 1
        kinds = {"boxes", "masks"} if len(tables["parts"]) else {"boxes"}
        if self._keypoints:
            points = np.zeros((len(facts), max(map(len, self._keypoints.values()))), np.float32)
            for number, values in self._keypoints.items():
                points[number, : len(values)] = values
            tables["keypoints"] = points.reshape(len(facts), -1, 3)[boxes.order]
            kinds.add("keypoints")
        return Annotations(
            frozenset(kinds),
            sample_table(boxes.starts, sizes),
            per_object=frozenset(("labels", "category_ids", "area", "iscrowd")),
            label_shift=1,
            **tables,
        )


class Coco(Dataset):
    """The images of a COCO instances, keypoints or captions file, in the order of their ids.

    Targets are columns, which loaders move along with the images. `classes[k]` is the category
    whose id in the file is `category_ids[k]`.
    """

    def __init__(self, images: _arguments.Path, annotations: _arguments.Path) -> None:
        files = PathReader(local_path("images", images), root_argument="images")
        file = TextFile(local_path("annotations", annotations))
        name, document = file.name, file.json()
        del file  # and with it the text
        self._read(files, _Reader(name, document))

    @classmethod
    def _from_document(cls, images: _arguments.Path, name: str, document: dict[str, Any]) -> Coco:
        """Empties `document`."""
        dataset = cls.__new__(cls)
        dataset._read(PathReader(local_path("images", images)), _Reader(name, document))
        return dataset

    def _read(self, files: PathReader, reader: _Reader) -> None:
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
        columns, self._annotations = reader.columns()
        super().__init__(listing, columns, classes)
        self.category_ids = reader.category_ids
