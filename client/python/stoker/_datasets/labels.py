"""The one reader of labels, for lists, tables and arrays. docs/manifests.md has its rules."""

from __future__ import annotations

import ast
import json
import math
import re
import unicodedata
from array import array
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _arguments
from .._errors import ArgumentError, DatasetError
from . import cells as _cells
from .cells import NESTED, Text, Where, is_missing, is_number, number, shown
from .columns import Column, Indices, Values

MAX_CLASSES = 2**24

_TRUTH = {"true": 1, "false": 0}
_MARKS = re.compile(r"\s*[|;,]\s*|\s+")
_MISSING_FIX = 'fill it in, or pass missing="skip" to leave such rows out, or missing="keep"'


class Labels(NamedTuple):
    values: Values  # int64 for the listing, or else the column "label"
    classes: list[str]
    gaps: NDArray[np.bool_]  # the rows that have no label


class MultiHot(Column):
    """Each sample's class numbers, given as a float32 row of zeros and ones."""

    def __init__(self, starts: Indices, members: NDArray[Any], width: int) -> None:
        self._starts = starts
        self._members = members
        self._width = width

    def __len__(self) -> int:
        return len(self._starts) - 1

    def take(self, indices: Indices) -> Values:
        rows = np.zeros((len(indices), self._width), np.float32)
        for row, index in zip(rows, indices.tolist()):
            row[self._members[self._starts[index] : self._starts[index + 1]]] = 1
        return rows


def _tidy(name: str) -> str:
    """Removes differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\u200b", "").split())


def _folded(name: str) -> str:
    """Also removes those that are more often slips than meant."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".") or name


def _class_names(classes: Any) -> list[str]:
    if isinstance(classes, Mapping) and set(classes.values()) == set(range(len(classes))):
        classes = sorted(classes, key=classes.__getitem__)
    elif isinstance(classes, Mapping) and set(classes) == set(range(len(classes))):
        classes = [classes[index] for index in range(len(classes))]
    if not isinstance(classes, Iterable) or isinstance(classes, (str, Mapping, set, frozenset)):
        raise _arguments.wrong_type("classes", "a list of names, in order", classes)
    return [_cells.to_cell(name) for name in classes]


def _holds_names(labels: Any) -> bool:
    """Whether Python's values are strings, which a file's cells cannot tell."""
    if isinstance(labels, Text):
        return False
    for label in labels:
        if isinstance(label, str):
            if label.strip()[:1] != "[" and not is_missing(label.strip()):
                return True
        elif isinstance(label, (list, tuple, set, np.ndarray)) and _holds_names(label):
            return True
    return False


class LabelReader:
    """The options that say how labels are written, and the reading itself."""

    def __init__(
        self,
        classes: Any = None,
        label_type: str | None = None,
        separator: str | None = None,
        missing: str = "raise",
        decimal: str | None = None,
    ) -> None:
        for name, value, choices in (
            ("label_type", label_type, (None, "int", "float", "text")),
            ("missing", missing, ("raise", "skip", "keep")),
            ("decimal", decimal, (None, ".", ",")),
        ):
            if value not in choices:
                raise ArgumentError(f"{name} must be one of {choices}, not {value!r}")
        if separator is not None and not (isinstance(separator, str) and separator):
            raise _arguments.wrong_type("separator", "some text", separator)
        self.classes = None if classes is None else _class_names(classes)
        self.missing = missing
        self.decimal = decimal
        self.delimiter = ""  # of the file that the labels are from
        self.where: Where = lambda row: f"labels[{row}]"
        self._type = label_type
        self._separator = separator
        self._named = False  # the labels came as strings
        self.wants_numbers = label_type in ("int", "float")

    def read(self, labels: Any) -> Labels:
        """Takes a Text, an array, a list of any values, or a dict of those with one per class."""
        result = self._several(labels) if isinstance(labels, dict) else self._column(labels)
        if self.missing == "raise" and result.gaps.any():
            row = int(result.gaps.argmax())
            value = "" if isinstance(labels, dict) else _cells.to_cell(labels[row])
            problem = f"the label {shown(value)} marks a gap" if value else "a label is missing"
            fix = ' (label_type="text" takes it as a name)' if value else ""
            raise DatasetError(f"{self.where(row)}: {problem}{fix}; {_MISSING_FIX}")
        return result

    def _column(self, labels: Any) -> Labels:
        if isinstance(labels, np.ndarray) and labels.dtype.kind in "biuf":
            if labels.ndim > 1:
                return self._vectors(labels.astype(np.float32))
            if not self.classes and self._type != "text" and not np.isinf(labels).any():
                if self._type == "float" or (labels.dtype.kind == "f" and self._type is None):
                    return Labels(labels.astype(np.float32), [], np.isnan(labels))
                if labels.dtype.kind != "f":
                    return Labels(labels.astype(np.int64), [], np.zeros(len(labels), bool))
        cells = labels if isinstance(labels, Text) else Text(map(_cells.to_cell, labels))
        self._named = bool(self.classes) and not self._separator and _holds_names(labels)
        if self._separator or cells.find(self._is_list):
            return self._lists(cells)
        return self._scalars(cells, self.where)

    def _refuse(self, cells: Text, where: Where, test: Callable[[str], object], why: str) -> None:
        found = cells.find(test)
        if found:
            raise DatasetError(f"{where(found[0])}: the label {shown(found[1])} {why}")

    # ---- One label a row ----

    def _is_gap(self, cell: str) -> bool:
        if not is_missing(cell):
            return False
        return not cell or not (self._type == "text" or cell in (self.classes or ()))

    def _scalars(self, cells: Text, where: Where) -> Labels:
        kind = self._type
        if self.classes and kind != "float":
            return self._match_classes(cells, where, self.classes)
        if kind is None:
            kind = self._guess_kind(cells, where)
        if kind == "text" and self.classes is not None:  # no classes: only numbers fit
            return self._match_classes(cells, where, self.classes)
        if kind == "text":
            return self._find_classes(cells, where)
        values = self._numbers(cells, where)
        gaps = np.isnan(values)
        whole = gaps | (values == np.floor(values))
        if kind == "float" or (kind == "number" and not whole.all()):
            return Labels(values.astype(np.float32), [], gaps)
        wrong = np.flatnonzero(~whole | (np.abs(values) >= 2**53))
        if len(wrong):
            raise DatasetError(
                f"{where(int(wrong[0]))}: the label {shown(cells[int(wrong[0])])} is not a whole "
                'number below 2**53; pass label_type="float" or label_type="text"'
            )
        values[gaps] = -1
        return Labels(values.astype(np.int64), [], gaps)

    def _guess_kind(self, cells: Text, where: Where) -> str:
        def sort(cell: str) -> int:
            return 0 if is_missing(cell) else 1 if is_number(cell) or cell.lower() in _TRUTH else 2

        sorts = cells.convert(sort, np.int8)
        numbers, words = np.count_nonzero(sorts == 1), np.count_nonzero(sorts == 2)
        if words:
            self._refuse(
                cells,
                where,
                lambda cell: len(each := _MARKS.split(cell)) > 1 and all(map(str.isdigit, each)),
                'looks like several; pass separator=, or label_type="text" if it is one name',
            )
        if words and numbers >= words:
            self._refuse(
                cells,
                where,
                lambda cell: sort(cell) == 2,
                'is not a number, as most are; correct it, or pass label_type="text"',
            )
        if words:
            return "text"
        self._refuse(
            cells,
            where,
            _cells.ZERO_PADDED.fullmatch,
            'could be a number or the name of a class; pass label_type="int" or label_type="text"',
        )
        if self.decimal is None:
            # Where commas part the fields, decimals have points.
            self._refuse(
                cells,
                where,
                lambda cell: self.delimiter != ";" and re.fullmatch(r"-?\d+,\d+", cell),
                'could be one number or two labels; pass decimal="," (or "." if that comma '
                'marks thousands), or separator=","',
            )
            self._refuse(
                cells,
                where,
                lambda cell: re.fullmatch(r"\d+( \d+)+|\d+(,\d+){2,}", cell),
                'could be one number or several labels; pass label_type="int" or separator=',
            )
        return "number"

    def _numbers(self, cells: Text, where: Where) -> NDArray[np.float64]:
        mark = self.decimal or _cells.decimal_mark(cells, where, self.delimiter)

        def read(cell: str) -> float:
            value = math.nan if is_missing(cell) else _TRUTH.get(cell.lower(), number(cell, mark))
            return math.inf if value is None or abs(value) > 3e38 else value

        values = cells.convert(read, np.float64)
        if np.isinf(values).any():
            self._refuse(
                cells, where, lambda cell: read(cell) == math.inf, "is not a number; correct it"
            )
        return values

    def _find_classes(self, cells: Text, where: Where) -> Labels:
        names: dict[str, str] = {}
        for _, chunk in cells.chunks():
            names.update((cell, _tidy(cell)) for cell in set(chunk).difference(names))
            if len(names) > MAX_CLASSES:
                raise DatasetError(f"{where(0)}: the labels have over {MAX_CLASSES} names")
        names = {cell: name for cell, name in names.items() if not self._is_gap(cell)}
        classes = sorted(set(names.values()))
        if self._type is None:
            self._check_names(cells, where, names)
        numbers = {name: index for index, name in enumerate(classes)}
        values = cells.convert(lambda cell: numbers[names[cell]] if cell in names else -1, np.int64)
        return Labels(values, classes, values < 0)

    def _check_names(self, cells: Text, where: Where, names: dict[str, str]) -> None:
        """Stops at what would silently become a class of its own."""

        def find(name: str) -> tuple[int, str] | None:
            return cells.find(lambda cell: names.get(cell) == name)

        known = set(names.values())
        spellings: dict[str, str] = {}
        for name in sorted(known):
            other = spellings.setdefault(_folded(name), name)
            if other != name:
                first, second = sorted(filter(None, map(find, (name, other))))
                raise DatasetError(
                    f"{where(second[0])}: the label {shown(second[1])} is nearly "
                    f"{shown(first[1])} ({where(first[0])}); spell them alike, pass classes= to "
                    'merge them, or pass label_type="text" to keep both'
                )

        def is_several(cell: str) -> bool:
            parts = _MARKS.split(names.get(cell, ""))
            return len(parts) > 1 and ("|" in cell or known.issuperset(parts))

        self._refuse(
            cells,
            where,
            is_several,
            'looks like several; pass separator=, or label_type="text" if it is one name',
        )

    def _match_classes(self, cells: Text, where: Where, classes: list[str]) -> Labels:
        exact = {_tidy(name): index for index, name in enumerate(classes)}
        if self._type == "int":
            exact = {}
        loose: dict[object, int] = {}
        for name, index in exact.items():
            key = _folded(name) if number(name) is None else number(name)
            loose[key] = -2 if key in loose else index
        # Numbers are places in the list, unless its names are numbers too.
        numbered = any(map(is_number, exact))
        if self._type != "text" and not numbered:
            loose.update((index, index) for index in range(len(classes)))
            loose[-1] = -1

        def read(cell: str) -> int:
            name = _tidy(cell)
            if name in exact or self._is_gap(cell):
                return exact.get(name, -1)
            return loose.get(_folded(name) if number(name) is None else number(name), -2)

        values = cells.convert(read, np.int64)
        if (values == -2).any():
            why = f"is not among the {len(classes)} classes {shown(classes)}; correct it or add it"
            if self._type == "int":
                why = f"is not a place among the {len(classes)} classes, which count from 0"
            elif self._type is None and numbered:
                why += ', or pass label_type="int" if the labels are places in that list'
            self._refuse(cells, where, lambda cell: read(cell) == -2, why)

        def is_no_place(cell: str) -> bool:
            place = None if _cells.ZERO_PADDED.fullmatch(cell) else number(cell)
            fits = place is not None and place % 1 == 0 and -1 <= place < len(classes)
            return not fits and not self._is_gap(cell)

        if self._type is None and numbered and not self._named and not cells.find(is_no_place):
            self._refuse(
                cells,
                where,
                lambda cell: not self._is_gap(cell) and read(cell) != number(cell),
                f"could be a place in the classes {shown(classes)} or a name there; pass "
                'label_type="int" for places, as targets are, or label_type="text" for names',
            )
        return Labels(values, classes, cells.convert(self._is_gap, bool))

    # ---- Several labels a row ----

    def _is_list(self, cell: str) -> bool:
        return cell[:1] == NESTED or (cell[:1] == "[" and _parse_list(cell) is not None)

    def _items(self, cell: str, row: int) -> list[str]:
        items = _parse_list(cell) if cell[:1] in (NESTED, "[") else None
        if items is None and cell[:1] != NESTED:
            items = cell.split(self._separator) if self._separator else [cell]
        if items is None or any(isinstance(item, (list, tuple, dict)) for item in items):
            raise DatasetError(
                f"{self.where(row)}: the label {shown(cell)} is not a number, a name or a flat "
                "list; choose another column with label="
            )
        return [item for item in map(_cells.to_cell, items) if item]

    def _lists(self, cells: Text) -> Labels:
        items, counts = Text(), array("q")
        # An empty cell among separated names has none of them.
        gaps = cells.convert(lambda c: self._is_gap(c) and bool(c or not self._separator), bool)
        for first, chunk in cells.chunks():
            rows = enumerate(chunk, first)
            lists = [[] if gaps[row] else self._items(cell, row) for row, cell in rows]
            counts.extend(map(len, lists))
            items.extend([item for each in lists for item in each])
        lengths = np.frombuffer(counts, np.int64)
        starts = np.concatenate([[0], np.cumsum(lengths)])

        def where(item: int) -> str:
            return self.where(int(np.searchsorted(starts, item, side="right")) - 1)

        even = len(np.unique(lengths[~gaps])) == 1 and len(items) > 0
        if even and self._is_vector(items, where, int(lengths.max())):
            vectors = np.full((len(cells), lengths.max()), np.nan, np.float32)
            vectors[~gaps] = self._numbers(items, where).reshape(-1, lengths.max())
            return self._vectors(vectors)
        members, classes, _ = self._scalars(items, where)
        members = np.asarray(members)
        wrong = np.flatnonzero(~((members >= 0) & (members < MAX_CLASSES) & (members % 1 == 0)))
        if len(wrong):
            raise DatasetError(
                f"{where(int(wrong[0]))}: {shown(items[int(wrong[0])])} is not a class, and the "
                'lists differ in length; correct it, or pass label_type="text"'
            )
        width = len(classes) or int(members.max(initial=-1)) + 1
        return Labels(MultiHot(starts, members.astype(np.int32), width), classes, gaps)

    def _is_vector(self, items: Text, where: Where, length: int) -> bool:
        """Whether lists of one length hold a value for each class, not the numbers of some."""
        if self._type is not None:
            return self._type == "float"
        if items.find(lambda item: number(item) is None and item.lower() not in _TRUTH):
            return False
        values = self._numbers(items, where)
        if (values % 1).any() or (length > 1 and np.isin(values, (0, 1)).all()):
            return True
        if length == 1 or (self.classes and len(self.classes) != length):
            return False
        raise DatasetError(
            f"{where(0)}: every label is {length} whole numbers, which could be classes or "
            'values; pass label_type="int" for classes, or label_type="float"'
        )

    def _vectors(self, rows: NDArray[np.float32], names: list[str] | None = None) -> Labels:
        classes = names or self.classes or []
        if classes and rows.shape[1:] != (len(classes),):
            raise DatasetError(
                f"labels of shape {rows.shape[1:]} do not fit {len(classes)} classes"
            )
        gaps = np.asarray(np.isnan(rows).any(axis=tuple(range(1, rows.ndim))))
        return Labels(rows, classes, gaps)

    def _several(self, columns: dict[str, Any]) -> Labels:
        if self.classes:
            raise ArgumentError("the label columns are the classes; leave out classes=")
        rows = np.empty((len(next(iter(columns.values()))), len(columns)), np.float32)
        for place, column in enumerate(columns.values()):
            cells = column if isinstance(column, Text) else Text(map(_cells.to_cell, column))
            rows[:, place] = self._numbers(cells, self.where)
        return self._vectors(rows, list(columns))


def _parse_list(cell: str) -> list[Any] | None:
    """A list as JSON, pandas or NumPy writes it into a cell."""
    text = cell.lstrip(NESTED)
    if not text.endswith("]"):
        return None
    if "," not in text:
        text = re.sub(r"(?<=[\d.'])\s+(?=[-\d'])", ",", text) if cell[0] != NESTED else text
    for parse in (json.loads, ast.literal_eval):
        try:
            items = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return items if isinstance(items, list) else None
    return None
