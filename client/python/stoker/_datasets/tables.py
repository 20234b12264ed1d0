"""Datasets that list their files: in Python, in a text file, or in a DataFrame."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _arguments, _native
from .._errors import ArgumentError, DatasetError
from .base import Dataset, free_name, place_targets
from .cells import CHUNK, Text, numbers_or_text, to_cell
from .labels import LabelReader, Labels
from .naming import PathReader, choose_image, choose_label, ends_as_image, find_column
from .paths import local_path
from .rows import read_sheet
from .series import column_values, is_pandas, label_values, series_values
from .textfile import TextFile

_SAMPLE = 20  # rows that show whether a column names images


class _Listed(Dataset):
    def _assemble(
        self,
        root: bytes,
        names: bytes,
        reader: LabelReader,
        labels: Labels | None,
        columns: Mapping[str, Any],
    ) -> None:
        count = names.count(0)
        if labels is not None and len(labels.values) != count:
            raise ArgumentError(f"there are {count} images, but {len(labels.values)} labels")
        columns = {free_name(name): each for name, each in columns.items()}
        numbers, targets = place_targets(labels.values if labels else np.full(count, -1))
        listing = _native.Dataset.from_files(root, names, numbers.tobytes())
        classes = labels.classes if labels else reader.classes or []
        Dataset.__init__(self, listing, {**columns, **targets}, classes)
        if labels and reader.missing == "skip" and labels.gaps.any():
            if labels.gaps.all():
                raise DatasetError(f"{reader.where(0)}: no row has a label")
            Dataset.__init__(self, *self._select(np.flatnonzero(~labels.gaps)), classes)


def _root(root: _arguments.Path | None, default: bytes = b".") -> bytes:
    return default if root is None else local_path("root", root)


def _in_chunks(names: list[str]) -> Iterator[tuple[int, list[str]]]:
    return ((start, names[start : start + CHUNK]) for start in range(0, len(names), CHUNK))


class ImageList(_Listed):
    """Image files, with a label each or with none.

    Args:
        paths: absolute, or relative to `root`.
        labels: integers, names, floats, or for several labels an image, lists or a 2-D array.
        root: by default the current folder.
        classes: the names, in order. By default those that occur, sorted.
        columns: other values per sample, by name.
        label_type: "int", "float" or "text", where the labels leave it open.
        separator: what parts several labels in one string.
        missing: for a sample with no label, "raise", "skip" it, or "keep" it with -1 or NaN.
    """

    def __init__(
        self,
        paths: Iterable[_arguments.Path],
        labels: Any = None,
        *,
        root: _arguments.Path | None = None,
        classes: Sequence[Any] | None = None,
        columns: Mapping[str, Any] | None = None,
        label_type: str | None = None,
        separator: str | None = None,
        missing: str = "raise",
    ) -> None:
        if not isinstance(paths, Iterable) or isinstance(paths, (str, bytes)):
            raise _arguments.wrong_type("paths", "a list of paths", paths)
        others = column_values(columns)
        files = PathReader(_root(root))
        encoded = (_arguments.path("each of paths", path) for path in paths)
        texts = [path.decode(errors="surrogateescape") for path in encoded]
        names = files.read(_in_chunks(texts), lambda row: f"paths[{row}]", typed=False)
        reader = LabelReader(classes, label_type, separator, missing)
        found = None if labels is None else reader.read(label_values(labels, reader))
        self._assemble(files.root, names, reader, found, others)


def _choose_columns(
    names: Sequence[Any], samples: Sequence[Any], files: PathReader, given: Any, source: str
) -> tuple[int, list[int]]:
    """The places of the images and of the labels. `given` is (image=, label=)."""
    image, label = given
    if image is None:
        holds = [any(files.is_image(to_cell(cell)) for cell in sample) for sample in samples]
        place = choose_image(names, holds, source)
    else:
        place = find_column("image", image, names, source)
    if label is False:
        return place, []
    if label is None:
        # pandas writes its index first, with no name.
        index = (
            [0] if len(names) > 2 and names[0] in ("0", "Unnamed: 0") and names[1] != "1" else []
        )
        paths = [k for k, sample in enumerate(samples) if ends_as_image(to_cell(sample[0]))]
        others = [each for each in range(len(names)) if each not in (place, *index, *paths)]
        found = choose_label(names, others, source)
        return place, [] if found is None else [found]
    return place, [find_column("label", name, names, source) for name in _as_list(label)]


def _is_several(label: object) -> bool:
    return isinstance(label, Iterable) and not isinstance(label, str)


def _as_list(label: Any) -> list[Any]:
    return list(label) if _is_several(label) else [label]


def _unique(names: Iterable[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        unique = name
        while unique in taken:
            unique += "_"
        taken[unique] = None
    return list(taken)


class Manifest(_Listed):
    """The images that a file lists: CSV, TSV, JSON Lines, or lines of `path label`.

    Its other columns become the dataset's, with their names in lower case.

    Args:
        image, label: a column's name or number, where the header does not make it plain. `label`
            may be a list of columns, with one for each class, or False.
        root: the folder that the paths start from; by default the file's.
        suffix: completes bare ids, as ".jpg" does.
        classes, label_type, separator, missing: as for ImageList.
        delimiter, decimal, encoding: found from the file unless given.
    """

    def __init__(
        self,
        file: _arguments.Path,
        *,
        image: str | int | None = None,
        label: str | int | Sequence[str | int] | None = None,
        root: _arguments.Path | None = None,
        suffix: str = "",
        classes: Sequence[Any] | None = None,
        label_type: str | None = None,
        separator: str | None = None,
        missing: str = "raise",
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
    ) -> None:
        if delimiter is not None and not (isinstance(delimiter, str) and len(delimiter) == 1):
            raise _arguments.wrong_type("delimiter", "one character", delimiter)
        path = local_path("file", file)
        reader = LabelReader(classes, label_type, separator, missing, decimal)
        files = PathReader(_root(root, os.path.dirname(path)), suffix)
        wanted = [name for name in (image, *_as_list(label)) if isinstance(name, str)]
        sheet = read_sheet(TextFile(path, encoding), delimiter, files.is_image, wanted)
        reader.where, reader.delimiter = sheet.where, sheet.delimiter

        samples = [next(column.chunks())[1][:_SAMPLE] for column in sheet.columns]
        source = sheet.file.name
        place, places = _choose_columns(sheet.names, samples, files, (image, label), source)
        columns = dict(enumerate(sheet.columns))
        sheet.columns = []
        names = files.read(columns[place].chunks(), sheet.where, typed=True)
        labels: Any = {sheet.names[each]: columns[each] for each in places}
        for each in {place, *places}:
            del columns[each]
        found = None
        if places:
            found = reader.read(labels if _is_several(label) else labels.popitem()[1])
        keys = _unique(sheet.names[each].lower() for each in columns)
        others = (
            numbers_or_text(cells, sheet.where, decimal, sheet.delimiter)
            for cells in columns.values()
        )
        self._assemble(files.root, names, reader, found, dict(zip(keys, others)))


class Table(_Listed):
    """The images that a pandas DataFrame lists, in the order of its rows, whatever its index.

    The arguments are Manifest's, and `root` is by default the current folder. A categorical
    label's categories are the classes.
    """

    def __init__(
        self,
        dataframe: Any,
        *,
        image: Any = None,
        label: Any = None,
        root: _arguments.Path | None = None,
        suffix: str = "",
        classes: Sequence[Any] | None = None,
        label_type: str | None = None,
        separator: str | None = None,
        missing: str = "raise",
    ) -> None:
        if not is_pandas(dataframe) or dataframe.ndim != 2:
            raise _arguments.wrong_type("dataframe", "a pandas DataFrame", dataframe)
        reader = LabelReader(classes, label_type, separator, missing)
        index = dataframe.index
        reader.where = lambda row: f"the table's row {row} (index {index[row]})"
        if image is not None and image in index.names and image not in dataframe.columns:
            dataframe = dataframe.reset_index(image)
        files = PathReader(_root(root), suffix)
        titles = list(dataframe.columns)
        series = [dataframe.iloc[:, place] for place in range(len(titles))]
        if dataframe.empty:
            raise DatasetError("the table is empty")

        samples = [each.iloc[:_SAMPLE].tolist() for each in series]
        place, places = _choose_columns(titles, samples, files, (image, label), "the table")
        gaps = series[place].isna().tolist()
        paths = zip(gaps, series[place].tolist())
        cells = Text("" if gap else _path_cell(path) for gap, path in paths)
        names = files.read(cells.chunks(), reader.where, typed=True)
        found = None
        if places:
            labels = dataframe.iloc[:, places] if _is_several(label) else series[places[0]]
            found = reader.read(label_values(labels, reader))
        rest = [each for each in range(len(titles)) if each not in (place, *places)]
        keys = _unique(str(titles[each]) for each in rest)
        others = (series_values(series[each]) for each in rest)
        self._assemble(files.root, names, reader, found, dict(zip(keys, others)))


def _path_cell(path: object) -> str:
    return to_cell(os.fsdecode(path) if isinstance(path, (bytes, os.PathLike)) else path)
