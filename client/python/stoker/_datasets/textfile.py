"""Text files as editors and spreadsheets save them, and JSON within limits."""

from __future__ import annotations

import codecs
import io
import json
import os
import re
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from .._errors import ArgumentError, DatasetError, warn

MAX_BYTES = 64 * 2**30
MAX_JSON_BYTES = 4 * 2**30  # of a document that is parsed whole
MAX_LINE = 16 * 2**20  # characters
MAX_NESTING = 64

_BLOCK = 2**20
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_NOT_TEXT = (
    (b"PK\3\4", "an Excel workbook or a zip archive", "save it as CSV, or unpack it"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook", "save it as CSV"),
    (b"\x1f\x8b", "compressed", "unpack it with gunzip"),
    (b"PAR1\x15", "a Parquet file", "read it with pandas, and pass that to stoker.Table"),
    (b"\xff\xd8\xff", "an image", "pass the file that lists the images"),
    (b"\x89PNG", "an image", "pass the file that lists the images"),
)
# Western text has its accents one or two at a time. Other scripts come in runs.
_NOT_WESTERN = re.compile(
    rb"[\x81\x8d\x8f\x90\x9d]|[\x80-\xff]{4}"
    rb"|(?<![A-Za-z\x80-\xff])[\x80-\xff]{2,3}(?![A-Za-z\x80-\xff])"
)
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?')


class TextFile:
    """A regular file, decoded by its byte-order mark, else as UTF-8, else as Windows-1252."""

    def __init__(self, path: bytes, encoding: str | None = None) -> None:
        self.name = os.fsdecode(path)
        with self._open() as file:
            self.size = os.fstat(file.fileno()).st_size
            self._check_size(MAX_BYTES)
            self._encoding = self._find_encoding(file, encoding)

    def _open(self) -> BinaryIO:
        try:
            if not stat.S_ISREG(os.stat(self.name).st_mode):
                raise DatasetError(f"{self.name}: not a regular file")
            return open(self.name, "rb")
        except OSError as error:
            raise DatasetError(f"{self.name}: {error.strerror}") from None

    def _check_size(self, limit: int) -> None:
        if self.size > limit:
            raise DatasetError(
                f"{self.name}: its {self.size} bytes are over the limit of {limit}; "
                "split it, and join the parts with stoker.concat"
            )

    def _find_encoding(self, file: BinaryIO, given: str | None) -> str:
        head = file.read(4096)
        for magic, kind, fix in _NOT_TEXT:
            if head.startswith(magic):
                raise DatasetError(f"{self.name}: this is {kind}, not text; {fix}")
        encoding = next((name for mark, name in _MARKS if head.startswith(mark)), given)
        if encoding is None and head.count(0) > len(head) // 8:
            encoding = "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
        fault = _first_fault(file, encoding or "utf-8")
        if fault is None:
            return encoding or "utf-8"
        line, sample, only_ascii_before = fault
        problem = f"{self.name}, line {line}: {sample!r} is not {encoding or 'UTF-8'}"
        fix = 'save the file as UTF-8, or pass encoding=, such as "cp1251", "gbk" or "cp932"'
        file.seek(0)
        blocks = iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b"")
        if encoding or not only_ascii_before or any(map(_NOT_WESTERN.search, blocks)):
            raise DatasetError(f"{problem}; {fix}")
        warn(f"{problem}, and is read as Windows-1252: {sample.decode('cp1252')!r}. If not, {fix}")
        return "cp1252"

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line's number and text, without its end."""
        with io.TextIOWrapper(self._open(), self._encoding) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE + 2), ""), 1):
                text = line.rstrip("\n")
                if len(text) > MAX_LINE:
                    raise DatasetError(
                        f"{self.name}, line {number}: longer than the limit of {MAX_LINE} "
                        "characters; give each image a line of its own"
                    )
                if "\0" in text or "\ufeff" in text:  # padding, and the marks of joined files
                    text = text.replace("\0", "").replace("\ufeff", "")
                yield number, text

    def opening(self) -> str:
        """The first two characters that are not spaces."""
        with io.TextIOWrapper(self._open(), self._encoding) as file:
            return re.sub(r"\s+", "", file.read(4096))[:2]

    def json(self) -> Any:
        """The whole file as one value."""
        self._check_size(MAX_JSON_BYTES)
        with io.TextIOWrapper(self._open(), self._encoding) as file:
            return parse_json(file.read(), self.name, 1)


def _first_fault(file: BinaryIO, encoding: str) -> tuple[int, bytes, bool] | None:
    """The line that does not decode, the bytes there, and whether all before them were ASCII."""
    try:
        decoder = codecs.getincrementaldecoder(encoding)()
    except (LookupError, TypeError):
        raise ArgumentError(f"encoding {encoding!r} is not one that Python knows") from None
    file.seek(0)
    line, plain = 1, True
    while True:
        block = file.read(_BLOCK)
        try:
            line += decoder.decode(block, final=not block).count("\n")
        except UnicodeDecodeError as error:
            before, after = error.object[: error.start], error.object[error.start :]
            sample = re.split(rb"[\r\n]", before[-12:])[-1] + re.split(rb"[\r\n]", after[:12])[0]
            return line + before.count(b"\n"), sample, plain and before.isascii()
        except UnicodeError:  # UTF-16 without the mark that its decoder wants
            return line, block[:12], False
        if not block:
            return None
        plain = plain and block.isascii()


def _too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return False
    brackets = re.sub(r"[^][{}]+", "", _STRING.sub("", text))
    codes = np.frombuffer(brackets.encode(), np.uint8)
    steps = np.where((codes == ord("[")) | (codes == ord("{")), np.int8(1), np.int8(-1))
    return bool(np.cumsum(steps, dtype=np.int32).max(initial=0) > MAX_NESTING)


def parse_json(text: str, name: str, line: int) -> Any:
    """`text` starts at this line of the named file."""
    if _too_deep(text):
        raise DatasetError(
            f"{name}, line {line}: the JSON is nested deeper than the limit of {MAX_NESTING}"
        )
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20]
        raise DatasetError(
            f"{name}, line {line + error.lineno - 1}, column {error.colno}: not valid JSON near "
            f"{near!r} ({error.msg}); JSON has no comments, and no comma after a last item"
            if text.strip()
            else f"{name}: the file is empty"
        ) from None
    except ValueError as error:  # a number of thousands of digits
        raise DatasetError(f"{name}, line {line}: {error}") from None
