"""Reads a manifest into columns of cells, whichever way its rows are written."""

from __future__ import annotations

import itertools
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._errors import DatasetError
from .cells import CHUNK, Text, batches, is_number, shown, to_cell
from .naming import IMAGE_NAMES, IMAGE_SUFFIX, LABEL_NAMES, key
from .textfile import MAX_LINE, TextFile, parse_json

MAX_COLUMNS = 65536
SPACES = " "  # the delimiter of `path label` text
HEAD = 200  # rows that are looked at for the delimiter and the header

Lines = Iterator[tuple[int, str]]
Row = tuple[int, list[str]]  # its first line's number, and its cells

_DELIMITERS = ("\t", ";", ",", "|", SPACES)
_PATH_THEN_REST = re.compile(rf'"([^"]+)"\s*(.*)|(.*?{IMAGE_SUFFIX})(?:\s+(.*))?', re.IGNORECASE)
_NAMES_AN_IMAGE = re.compile(rf'{IMAGE_SUFFIX}"?\s*(?:$|[\t;,|])', re.IGNORECASE)
_QUOTED = re.compile(r'[^"]*(?:""[^"]*)*')


class Sheet:
    """A manifest's cells. Without a header, the columns are named by their numbers."""

    def __init__(self, file: TextFile) -> None:
        self.file = file
        self.names: list[str] = []
        self.columns: list[Text] = []
        self.delimiter = ""
        self.lines = array("I")  # of each row
        self.unit = "line"

    def where(self, row: int) -> str:
        return self.at(self.lines[row])

    def at(self, line: int) -> str:
        return f"{self.file.name}, {self.unit} {line}"

    def add_column(self, name: str, line: int) -> None:
        if len(self.names) == MAX_COLUMNS:
            raise DatasetError(f"{self.at(line)}: more than the limit of {MAX_COLUMNS} columns")
        self.names.append(name)
        self.columns.append(Text())
        for start in range(0, len(self.lines), CHUNK):
            self.columns[-1].extend([""] * min(CHUNK, len(self.lines) - start))


def read_sheet(
    file: TextFile, delimiter: str | None, is_image: Callable[[str], bool], wanted: Sequence[str]
) -> Sheet:
    """`wanted` are names that the header is said to have."""
    sheet = Sheet(file)
    opening = file.opening()
    lines = (each for each in file.lines() if not each[1].startswith("```"))
    if opening == "[{":
        sheet.unit = "record"
        _read_records(sheet, enumerate(file.json(), 1))
    elif opening == '{"' or file.name.lower().endswith((".jsonl", ".ndjson")):
        _read_records(sheet, _json_lines(file.name, lines))
    else:
        _read_table(sheet, lines, delimiter, is_image, wanted)
    if not sheet.lines:
        raise DatasetError(f"{file.name}: the file lists no images")
    return sheet


# ---- JSON ----


def _json_lines(name: str, lines: Lines) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        text = line.strip().removesuffix(",")
        if text and not text.startswith(("//", "#")):
            yield number, parse_json(text, name, number)


def _read_records(sheet: Sheet, records: Iterable[tuple[int, Any]]) -> None:
    known: set[str] = set()
    for batch in batches(records):
        for line, record in batch:
            if not isinstance(record, dict):
                raise DatasetError(
                    f"{sheet.at(line)}: {shown(record)} is not an object; write each image as "
                    '{"image": "a.jpg", "label": 0}'
                )
            if not known.issuperset(record):
                if "images" in record and "annotations" in record:
                    raise DatasetError(f"{sheet.file.name}: a COCO file is for stoker.Coco")
                for name in [name for name in record if name not in known]:
                    sheet.add_column(name, line)
                    known.add(name)
        for name, column in zip(sheet.names, sheet.columns):
            column.extend([to_cell(record.get(name)) for _, record in batch])
        sheet.lines.extend(line for line, _ in batch)


# ---- Delimited text ----


def _split_spaces(line: str) -> list[str]:
    """The path may hold spaces. It ends with its suffix, or else at the last space."""
    match = _PATH_THEN_REST.fullmatch(line.strip())
    if match is None:
        return line.strip().rsplit(None, 1)
    return [match[1] or match[3], match[2] or match[4] or ""]


def _split_quoted(line: str, delimiter: str) -> list[str] | None:
    """None if the line ends inside quotes. Unlike the csv module, it allows padding around them."""
    cells, start = [], 0
    while start <= len(line):
        end = line.find(delimiter, start) % (len(line) + 1)
        cell = line[start:end].strip()
        if cell.startswith('"'):
            opened = line.index('"', start) + 1
            inside = _QUOTED.match(line, opened)
            if inside is None or inside.end() == len(line):
                return None
            after = line.find(delimiter, inside.end()) % (len(line) + 1)
            # With more text after the closing quote, the quotes are part of that text.
            if not line[inside.end() + 1 : after].strip():
                cell, end = inside[0].replace('""', '"').strip(), after
        cells.append(cell)
        start = end + 1
    return cells


def _finish_row(sheet: Sheet, number: int, line: str, lines: Lines) -> list[str]:
    """Reads on until a quote closes, but never through what looks like another row."""
    pieces, size = [line], len(line)
    for _, more in lines:
        size += len(more) + 1
        if size > MAX_LINE or len(pieces) > 10_000 or _swallows_row(line, more):
            break
        pieces.append(more)
        if '"' in more and (cells := _split_quoted("\n".join(pieces), sheet.delimiter)):
            return cells
    raise DatasetError(
        f"{sheet.at(number)}: a quote in {shown(line)} is not closed before the next row; "
        'put that cell in quotes, and double the quotes inside it ("")'
    )


def _swallows_row(first: str, more: str) -> bool:
    # The row's own image may follow the cell that spans lines.
    before_quote = more if _NAMES_AN_IMAGE.search(first) else more.partition('"')[0]
    return bool(_NAMES_AN_IMAGE.search(before_quote))


def _rows(sheet: Sheet, lines: Lines) -> Iterator[Row]:
    delimiter = sheet.delimiter
    for number, line in lines:
        if delimiter == SPACES:
            cells = _split_spaces(line)
        elif '"' in line:
            cells = _split_quoted(line, delimiter) or _finish_row(sheet, number, line, lines)
        else:
            cells = list(map(str.strip, line.split(delimiter)))
        if any(cells):
            yield number, cells


def _find_delimiter(lines: list[str], is_image: Callable[[str], bool]) -> str:
    """The one that parts the most rows, into cells of which one names an image."""

    def split(line: str, delimiter: str) -> list[str]:
        if delimiter == SPACES:
            return _split_spaces(line)
        return _split_quoted(line, delimiter) or line.split(delimiter)

    def merit(delimiter: str) -> tuple[int, int, int]:
        rows = [split(line, delimiter) for line in lines]
        widths = [len(row) for row in rows if len(row) > 1 and (delimiter != SPACES or row[1])]
        if not widths and delimiter != SPACES:
            return 0, 0, -1
        named = [row for row in rows if any(is_image(cell) for cell in row[:64])]
        headed = any(key(cell) in IMAGE_NAMES for row in rows[:20] if len(row) > 1 for cell in row)
        if delimiter == SPACES:  # a line that merely ends with an image shows nothing
            return sum(bool(row[1:] and row[1]) for row in named), 0, 0
        return len(named), headed, max(map(widths.count, set(widths)))

    best = max(_DELIMITERS, key=merit)
    # A stray comma in one name of a plain list is no delimiter.
    whole = sum(best not in line and is_image(line.strip()) for line in lines)
    return SPACES if 2 * whole > len(lines) and not merit(best)[1] else best


def _find_header(
    head: list[Row], is_image: Callable[[str], bool], wanted: Sequence[str]
) -> tuple[list[str] | None, int]:
    """The column names, if there are any, and the place of the first row of data."""
    names = {*map(key, wanted)} or {*IMAGE_NAMES, *LABEL_NAMES}
    hits = [len(names.intersection(key(cell.lstrip("#")) for cell in cells)) for _, cells in head]
    first = next((k for k, (_, cells) in enumerate(head) if any(map(is_image, cells[:64]))), None)
    above = range(min(len(head), 20) if first is None else first)
    best = max(above, key=lambda k: (hits[k], k if first else -k), default=None)
    if best is not None and hits[best]:
        return head[best][1], best + 1
    if not first:
        return None, 0
    return _unknown_header([cells for _, cells in head], first, is_image)


def _unknown_header(
    rows: list[list[str]], first: int, is_image: Callable[[str], bool]
) -> tuple[list[str] | None, int]:
    """Sorts the rows above the first image into titles, a header, and rows with wrong paths."""
    data = rows[first]
    image = next(place for place, cell in enumerate(data) if is_image(cell))
    values = {cell for cells in rows[first:] for cell in cells if cell}

    def is_title(cells: list[str]) -> bool:
        filled, usual = sum(map(bool, cells)), sum(map(bool, data))
        alone = filled == 1 and usual > 1 and cells[0] != ""
        return alone or filled < usual - 1 or len(cells) <= image

    def is_data(cells: list[str]) -> bool:
        return bool(
            re.search(r"^$|[/\\]|\.\w{3,4}$", cells[image])
            or values.intersection(cells)
            or any(is_number(own) and is_number(other) for own, other in zip(cells, data))
        )

    while first and not is_title(rows[first - 1]):
        if not is_data(rows[first - 1]):
            return rows[first - 1], first
        first -= 1
    return None, first


def _read_table(
    sheet: Sheet,
    lines: Lines,
    delimiter: str | None,
    is_image: Callable[[str], bool],
    wanted: Sequence[str],
) -> None:
    start = list(itertools.islice(lines, HEAD))
    declared = re.fullmatch(r'"?sep=(.)"?[\t;,| ]*', start[0][1], re.IGNORECASE) if start else None
    if declared:
        delimiter, start = delimiter or declared[1], start[1:]
    sample = [line for _, line in start if line.strip()]
    sheet.delimiter = delimiter or _find_delimiter(sample, is_image)
    rows = _rows(sheet, itertools.chain(start, lines))
    head = list(itertools.islice(rows, HEAD))
    header, first = _find_header(head, is_image, wanted)
    if first == len(head):
        return
    named = [header] if header else [cells for _, cells in head[first:]]
    widths = [max(place for place, cell in enumerate(cells) if cell) + 1 for cells in named]
    width = max(sorted(set(widths), reverse=True), key=widths.count)
    for place in range(width):
        name = header[place].lstrip("# ") if header else ""
        sheet.add_column(name or str(place), head[first][0])
    for batch in batches(itertools.chain(head[first:], rows)):
        _add_rows(sheet, batch, header)


def _add_rows(sheet: Sheet, batch: list[Row], header: list[str] | None) -> None:
    width = len(sheet.names)
    rows, lines = [], []
    for line, cells in batch:
        if cells == header:  # files that were joined
            continue
        if len(cells) != width:
            if any(cells[width:]):
                raise DatasetError(
                    f"{sheet.at(line)}: {shown(next(filter(None, cells[width:])))} lies beyond the "
                    f"{width} columns of the {'header' if header else 'other rows'}; put quotes "
                    f"around a cell that holds {sheet.delimiter!r}, or name all columns in a header"
                )
            cells.extend([""] * (width - len(cells)))
        rows.append(cells)
        lines.append(line)
    for column, values in zip(sheet.columns, zip(*rows)):
        column.extend(values)
    sheet.lines.extend(lines)
