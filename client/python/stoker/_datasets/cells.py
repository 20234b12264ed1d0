"""A table's cells as text, stored with no Python object each, and the numbers that they spell."""

from __future__ import annotations

import itertools
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .._errors import DatasetError, warn
from .columns import Column, Indices, Values

T = TypeVar("T")

CHUNK = 4096  # cells that are Python objects at a time
NESTED = "\x1e"  # opens a cell that holds a list or an object as JSON; strip() takes it off text

# Names a row in a message: "train.csv, line 7".
Where = Callable[[int], str]

MISSING = frozenset(("", "na", "n/a", "nan", "null", "<na>", "#n/a"))
SPREADSHEET_ERROR = re.compile(r"#(?:[A-Z/0]+[!?]|#+)")

_GROUPED = r"[1-9]\d{0,2}(?:[%s '\u2019]\d{3})+"
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d+|{_GROUPED % other})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
ZERO_PADDED = re.compile(r"0\d+", re.ASCII)


def shown(value: object) -> str:
    text = repr(value.lstrip(NESTED) if isinstance(value, str) else value)
    return text if len(text) <= 80 else text[:77] + "..."


def to_cell(value: Any) -> str:
    """A value of JSON, of pandas or of the user's as a cell."""
    if type(value) is str:
        return value.replace("\0", "").strip()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, (list, tuple, set, frozenset, dict)):
        return NESTED + json.dumps(value, default=_plain)
    return "" if value is None else str(value).replace("\0", "").strip()


def _plain(value: Any) -> Any:
    if isinstance(value, (set, frozenset)):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def batches(items: Iterable[T]) -> Iterator[list[T]]:
    iterator = iter(items)
    return iter(lambda: list(itertools.islice(iterator, CHUNK)), [])


class Text(Column):
    """Cells back to back in UTF-8, each ended by a NUL. It is filled first, and then read."""

    def __init__(self, cells: Iterable[str] = ()) -> None:
        self._data = bytearray()
        self._chunk_ends = [0]
        self._count = 0
        for batch in batches(cells):
            self.extend(batch)

    def extend(self, cells: Sequence[str]) -> None:
        if cells:
            self._data += ("\0".join(cells) + "\0").encode(errors="surrogatepass")
            self._chunk_ends.append(len(self._data))
            self._count += len(cells)

    def __len__(self) -> int:
        return self._count

    def chunks(self) -> Iterator[tuple[int, list[str]]]:
        """The cells, some at a time, each time with the row of the first."""
        row = 0
        for start, end in zip(self._chunk_ends, self._chunk_ends[1:]):
            cells = self._data[start : end - 1].decode(errors="surrogatepass").split("\0")
            yield row, cells
            row += len(cells)

    def find(self, test: Callable[[str], object]) -> tuple[int, str] | None:
        """The first cell that passes, and its row."""
        for row, cells in self.chunks():
            for cell in dict.fromkeys(cells):
                if test(cell):
                    return row + cells.index(cell), cell
        return None

    def convert(self, function: Callable[[str], Any], dtype: Any) -> NDArray[Any]:
        result = np.empty(len(self), dtype)
        for row, cells in self.chunks():
            table = {cell: function(cell) for cell in dict.fromkeys(cells)}
            result[row : row + len(cells)] = list(map(table.__getitem__, cells))
        return result

    def with_plain_spaces(self) -> Text:
        """Without the no-break spaces of text that was copied from a web page."""
        if "\xa0".encode() not in self._data:
            return self
        result = Text()
        for _, cells in self.chunks():
            result.extend([cell.replace("\xa0", " ") for cell in cells])
        return result

    @cached_property
    def _starts(self) -> Indices:
        starts, row = np.zeros(len(self) + 1, np.int64), 1
        for start, end in zip(self._chunk_ends, self._chunk_ends[1:]):
            found = np.flatnonzero(np.frombuffer(self._data[start:end], np.uint8) == 0)
            starts[row : row + len(found)] = found + start + 1
            row += len(found)
        return starts

    def take(self, indices: Indices) -> Values:
        bounds = zip(self._starts[indices].tolist(), self._starts[indices + 1].tolist())
        cells = (
            self._data[start : end - 1].decode(errors="surrogatepass") for start, end in bounds
        )
        return [json.loads(cell[1:]) if cell.startswith(NESTED) else cell for cell in cells]


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING or (cell[0] == "#" and bool(SPREADSHEET_ERROR.fullmatch(cell)))


def number(cell: str, decimal: str = ".") -> int | float | None:
    """The finite number that a cell spells with this decimal mark. It may have thousands marks."""
    if _INTEGER.fullmatch(cell):
        return int(cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if not _NUMBER[decimal].fullmatch(cell):
        return None
    value = float(re.sub(rf"[^-+\deE{decimal}]", "", cell).replace(",", "."))
    return value if math.isfinite(value) else None


def is_number(cell: str) -> bool:
    return number(cell) is not None or number(cell, ",") is not None


def _check_points(cells: Text, where: Where, delimiter: str) -> None:
    """Stops at 1.200 where all points could mark thousands, and something suggests that they do."""
    point = cells.find(lambda cell: "." in cell)
    if not point or cells.find(lambda cell: "." in cell and number(cell, ",") is None):
        return
    if delimiter == ";" or cells.find(_INTEGER.fullmatch):
        raise DatasetError(
            f"{where(point[0])}: {shown(point[1])} could have a decimal point or a thousands "
            'point; pass decimal="." for the first, or decimal=","'
        )


def decimal_mark(cells: Text, where: Where, delimiter: str) -> str:
    """The mark of a column of numbers. `delimiter` is its file's, or "" if it has no such file."""

    def fits(mark: str) -> bool:
        return not cells.find(lambda cell: number(cell, mark) is None and is_number(cell))

    comma = cells.find(lambda cell: "," in cell)
    if comma is None:
        if delimiter:
            _check_points(cells, where, delimiter)
        return "."
    marks = list(filter(fits, ".,"))
    if len(marks) == 1:
        return marks[0]
    if marks and delimiter == ";":  # which spreadsheets use because their numbers have commas
        return ","
    problem = "could have a decimal comma or a thousands comma"
    raise DatasetError(
        f"{where(comma[0])}: {shown(comma[1])} "
        f"{problem if marks else 'has a comma, and other numbers there use another decimal mark'}; "
        'write them all alike, and pass decimal="," or decimal="."'
    )


def _is_code(cell: str) -> bool:
    """Digits whose first zeros or last places a number would lose."""
    return cell.isdigit() and (len(cell) > 18 or bool(ZERO_PADDED.fullmatch(cell)))


def _read_numbers(cells: Text, where: Where, decimal: str | None, delimiter: str) -> Values:
    if not cells.find(lambda cell: not _INTEGER.fullmatch(cell)):
        return cells.convert(int, np.int64)
    mark = decimal or decimal_mark(cells, where, delimiter)

    def read(cell: str) -> float:
        value = math.nan if is_missing(cell) else number(cell, mark)
        return math.inf if value is None else value

    values = cells.convert(read, np.float64)
    if np.isinf(values).any():
        row = int(np.isinf(values).argmax())
        raise DatasetError(f"{where(row)}: {shown(cells[row])} is not a number, as most there are")
    return values


def numbers_or_text(cells: Text, where: Where, decimal: str | None, delimiter: str) -> Values:
    """A column of numbers as int64, or as float64 with NaN for gaps. Any other is text."""
    chunks = ([cell for cell in chunk if not is_missing(cell)] for _, chunk in cells.chunks())
    sample = next(filter(None, chunks), [])
    if 2 * sum(map(is_number, sample)) > len(sample) and not cells.find(_is_code):
        try:
            return _read_numbers(cells, where, decimal, delimiter)
        except DatasetError as error:
            warn(f"{error}. That column is kept as text")
    return cells.with_plain_spaces()
