"""Tar shards in WebDataset's layout."""

from __future__ import annotations

import glob
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .. import _arguments, _native
from .._errors import ArgumentError, DatasetError
from .base import Dataset, decode_names, free_name
from .columns import Column, Indices
from .paths import common_root, local_path, refuse_url

MAX_SHARDS = 100_000

_RANGE = re.compile(rb"(\d+)\.\.(\d+)")
_IN_FOLDER = (b".tar", b".tar.gz", b".tgz")


def _numbers(inside: bytes) -> Iterable[bytes]:
    match = _RANGE.fullmatch(inside)
    if match is None:
        raise ArgumentError(
            f"shards: {{{os.fsdecode(inside)}}} is neither a range such as {{000..127}} "
            "nor a list such as {train,val}"
        )
    padded = any(len(end) > 1 and end.startswith(b"0") for end in match.groups())
    width = max(map(len, match.groups())) if padded else 0
    first, last = map(int, match.groups())
    step = 1 if first <= last else -1
    return (b"%0*d" % (width, number) for number in range(first, last + step, step))


def _expand_braces(pattern: bytes) -> Iterator[bytes]:
    depth, cuts = 0, []
    for mark in re.finditer(rb"[{,}]", pattern):
        depth += mark[0] == b"{"
        if depth == 1:
            cuts.append(mark.start())
        depth -= depth > 0 and mark[0] == b"}"
        if cuts and depth == 0:
            choices = [pattern[start + 1 : end] for start, end in zip(cuts, cuts[1:])]
            for choice in choices if len(choices) > 1 else _numbers(choices[0]):
                yield from _expand_braces(pattern[: cuts[0]] + choice + pattern[mark.end() :])
            return
    yield pattern


def _match(pattern: bytes) -> list[bytes]:
    if os.path.isdir(pattern):
        everything = glob.glob(os.path.join(glob.escape(pattern), b"*"))
        found = [path for path in everything if path.endswith(_IN_FOLDER)]
    elif os.path.lexists(pattern):
        return [pattern]
    else:
        found = glob.glob(pattern, recursive=True)
    if not found:
        raise DatasetError(f"{os.fsdecode(pattern)}: there is no such shard")
    return sorted(found)


def _find_shards(shards: Any) -> Iterator[bytes]:
    single = isinstance(shards, (str, bytes, os.PathLike)) or not isinstance(shards, Iterable)
    for each in [shards] if single else shards:
        given = local_path("shards", each)
        literal = os.path.lexists(given)
        for part in [given] if literal else given.split(b"::"):
            refuse_url(part)
            for pattern in [part] if literal else _expand_braces(part):
                yield from _match(pattern)


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig")


# By the last part of the extension, as WebDataset's own decoder goes. Nothing is unpickled.
_DECODERS: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(("txt", "text", "transcript"), _text),
    **dict.fromkeys(("cls", "cls2", "class", "count", "index", "inx", "id"), int),
    **dict.fromkeys(("json", "jsn"), json.loads),
    "__key__": os.fsdecode,
}


class _Members(Column):
    """The members with one extension, read from the shards when they are wanted."""

    def __init__(self, listing: _native.Dataset, extension: str) -> None:
        self._listing = listing
        self._extension = extension

    def __len__(self) -> int:
        return self._listing.size()

    def take(self, indices: Indices) -> Any:
        decode = _DECODERS.get(self._extension.rpartition(".")[2], bytes)
        values = [self._read(index, decode) for index in indices.tolist()]
        if decode is int and all(type(value) is int and abs(value) < 2**63 for value in values):
            return np.array(values, np.int64)
        return values

    def _read(self, index: int, decode: Callable[[bytes], Any]) -> Any:
        data = self._listing.read(index, os.fsencode(self._extension))
        try:
            return None if data is None else decode(data)
        except (ValueError, RecursionError) as error:
            if decode is int:  # such as the name of a class
                return os.fsdecode(data or b"")
            key = os.fsdecode(self._listing.read(index, b"__key__") or b"")
            shard = os.fsdecode(os.path.join(self._listing.root(), self._listing.name(index)))
            raise DatasetError(f"{shard}: cannot read {key}.{self._extension}: {error}") from None


def _extension(name: str, value: object) -> str:
    text = _arguments.text(name, value).lstrip(".")
    if not text:
        raise ArgumentError(f'{name} must be an extension, such as "jpg" or "cls"')
    return text


class WebDataset(Dataset):
    """Tar shards, indexed once by the daemon and then read in place, in any order.

    Args:
        shards: a path, a glob, a brace pattern such as "train-{000..127}.tar", a folder of shards,
            or a list of those.
        image: the extension of the image, or several as in "jpg;png". By default any image's.
        label: the extension of the integer label, or None. Shards with no "cls" are unlabelled.

    Every other extension is a column, and so is "__key__".
    """

    def __init__(
        self,
        shards: _arguments.Path | Iterable[_arguments.Path],
        image: str | None = None,
        label: str | None = "cls",
        *,
        socket: _arguments.Path | None = None,
    ) -> None:
        image = None if image is None else _extension("image", image)
        label = "" if label is None else _extension("label", label)
        paths = list(itertools.islice(_find_shards(shards), MAX_SHARDS + 1))
        if not 0 < len(paths) <= MAX_SHARDS:
            raise ArgumentError(f"there must be from 1 to {MAX_SHARDS:,} shards")
        here = b"/" if all(map(os.path.isabs, paths)) else os.getcwdb()
        listing = _native.Dataset.from_shards(
            *common_root([os.path.join(here, path) for path in paths]),
            image,
            None if label == "cls" else label,
            _arguments.options(socket=socket),
        )
        extensions = decode_names(listing.member_names())
        super().__init__(listing, {free_name(name): _Members(listing, name) for name in extensions})
