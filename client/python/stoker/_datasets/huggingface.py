"""A table of the `datasets` package, whose images are read in place in its Arrow files.

Neither `datasets` nor pyarrow is imported: whoever has such a table has imported them.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _native
from .._errors import ArgumentError, ArgumentTypeError, DatasetError, UnsupportedError
from .arrays import IMAGE
from .base import Dataset, free_name, int64_bytes, place_targets
from .columns import Column, Indices, Values
from .labels import LabelReader, MultiHot
from .paths import common_root, local_path

_NO_BYTES = -1
_OFFSET_TYPES = {"binary": np.int32, "large_binary": np.int64}
_TEXT_TYPES = ("string", "large_string")


def _check_kind(dataset: object) -> None:
    module = sys.modules.get("datasets")
    if module and isinstance(dataset, (module.IterableDataset, module.IterableDatasetDict)):
        raise UnsupportedError(
            "a streaming dataset has no files to read in place; load it without streaming=True"
        )
    if module and isinstance(dataset, module.DatasetDict):
        raise ArgumentTypeError(f"dataset has the splits {list(dataset)}; pass one of them")
    if not module or not isinstance(dataset, module.Dataset):
        raise _arguments.wrong_type("dataset", "a datasets.Dataset", dataset)


def _find_column(dataset: Any, argument: str, name: str, advice: str = "") -> Any:
    if _arguments.text(argument, name) not in dataset.column_names:
        raise ArgumentError(
            f"there is no column {name!r} among {dataset.column_names}; "
            f"name one with {argument}={advice}"
        )
    return dataset.data.column(name)


def _rows(dataset: Any) -> Indices:
    """select, shuffle and filter leave the table as it is, and keep a list of its rows."""
    if dataset._indices is None:
        return np.arange(len(dataset))
    return np.asarray(dataset._indices.column(0).to_numpy(), np.int64)


def _split_cells(name: str, column: Any) -> tuple[Any, Any]:
    """The column of bytes and the column of paths. Either may be None."""
    if str(column.type) in _OFFSET_TYPES:
        return column, None
    if str(column.type) in _TEXT_TYPES:
        return None, column
    if str(column.type).startswith("struct"):
        fields = dict(zip((field.name for field in column.type), column.flatten()))
        if "bytes" in fields and str(fields["bytes"].type) in _OFFSET_TYPES:
            return fields["bytes"], fields.get("path")
    raise DatasetError(
        f"the column {name!r} holds {column.type}, not one image, its bytes or its path per row"
    )


def _locate_bytes(column: Any) -> tuple[Indices, Indices]:
    """Each cell's address in this process, and its length. No cell is touched."""
    addresses, lengths = [], []
    for chunk in filter(len, column.chunks):
        _, offsets, data = chunk.buffers()
        bounds = np.frombuffer(
            offsets, _OFFSET_TYPES[str(chunk.type)], chunk.offset + len(chunk) + 1
        )
        bounds = bounds[chunk.offset :].astype(np.int64)
        addresses.append(bounds[:-1] + (0 if data is None else data.address))
        lengths.append(np.diff(bounds))
        if chunk.null_count:
            lengths[-1][chunk.is_null().to_numpy(zero_copy_only=False)] = _NO_BYTES
    return np.concatenate(addresses), np.concatenate(lengths)


def _mapped_files() -> tuple[NDArray[np.int64], list[bytes]]:
    """This process's read-only mappings of files: (start, end, offset) in order, and the paths."""
    spans, paths = [(0, 0, 0)], [b""]
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, access, offset, _, _, *name = line.rstrip(b"\n").split(None, 5)
            # The name of a file that was removed or replaced ends in " (deleted)".
            if access.startswith(b"r--") and name and os.path.isfile(name[0]):
                start, end = (int(each, 16) for each in span.split(b"-"))
                spans.append((start, end, int(offset, 16)))
                paths.append(name[0])
    return np.array(spans, np.int64), paths


def _list_ranges(paths: list[bytes], ranges: NDArray[np.int64], labels: Indices) -> _native.Dataset:
    """`ranges` has a row of (place in `paths`, offset, length) for each sample."""
    used, ranges[:, 0] = np.unique(ranges[:, 0], return_inverse=True)
    root, names = common_root([paths[number] for number in used])
    return _native.Dataset.from_ranges(root, names, ranges.tobytes(), int64_bytes(labels))


def _list_copies(addresses: Indices, lengths: Indices, labels: Indices) -> _native.Dataset:
    images = np.zeros(len(labels), IMAGE)
    images["data"], images["size"] = addresses, np.maximum(lengths, 0)
    return _native.Dataset.from_memory(images.tobytes(), int64_bytes(labels))


def _list_paths(cells: list[str], labels: Indices) -> _native.Dataset:
    here = os.getcwdb()
    paths = [os.path.join(here, local_path("an image's path", cell)) for cell in cells]
    return _native.Dataset.from_files(*common_root(paths), int64_bytes(labels))


def _list_cells(data: Any, paths: Any, rows: Indices, labels: Indices) -> _native.Dataset:
    """A cell with neither bytes nor a path becomes an empty image, which is a bad sample."""
    addresses, lengths = np.zeros_like(rows), np.full_like(rows, _NO_BYTES)
    if data is not None:
        addresses, lengths = (each[rows] for each in _locate_bytes(data))
    spans, files = _mapped_files()
    mappings = np.searchsorted(spans[:, 0], addresses, side="right") - 1
    in_file = (lengths > 0) & (addresses + lengths <= spans[mappings, 1])
    by_path = np.zeros_like(in_file)
    if paths is not None and (lengths == _NO_BYTES).any():
        by_path = (lengths == _NO_BYTES) & np.asarray(paths.is_valid())[rows]
    ranged, named, copied = kinds = list(
        map(np.flatnonzero, (in_file, by_path, ~in_file & ~by_path))
    )

    parts = []
    if len(ranged):
        offsets = addresses + (spans[:, 2] - spans[:, 0])[mappings]
        ranges = np.stack([mappings, offsets, lengths], axis=1)[ranged]
        parts.append(_list_ranges(files, ranges, labels[ranged]))
    if len(named):
        parts.append(_list_paths(paths.take(rows[named]).to_pylist(), labels[named]))
    if len(copied):
        parts.append(_list_copies(addresses[copied], lengths[copied], labels[copied]))
    if len(parts) == 1:
        return parts[0]
    places = np.argsort(np.concatenate(kinds), kind="stable")
    return _native.Dataset.concatenate(*parts).select(int64_bytes(places))


def _is_numeric(column: Any) -> bool:
    types = sys.modules["pyarrow"].types
    kind = column.type
    return not column.null_count and (
        types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    )


class _TableColumn(Column):
    """Asks `datasets` for the values, since its tables pickle as the names of their files."""

    def __init__(self, dataset: Any, name: str) -> None:
        self._dataset = dataset.select_columns([name]).with_format(None)
        self._name = name
        column = dataset.data.column(name)
        self._dtype = column.type.to_pandas_dtype() if _is_numeric(column) else None

    def __len__(self) -> int:
        return len(self._dataset)

    def take(self, indices: Indices) -> Values:
        values: list[Any] = self._dataset[indices.tolist()][self._name] if len(indices) else []
        return values if self._dtype is None else np.array(values, self._dtype)


def _read_labels(
    dataset: Any, name: str, rows: Indices, reader: LabelReader
) -> tuple[Values, list[str]]:
    column = _find_column(dataset, "label", name, ", or pass label=None").take(rows)
    feature, class_label = dataset.features[name], sys.modules["datasets"].ClassLabel
    if reader.classes is None and isinstance(feature, class_label):
        return np.asarray(column.fill_null(-1).to_numpy(), np.int64), feature.names
    inner = getattr(feature, "feature", None)
    if reader.classes is None and isinstance(inner, class_label):
        lists = column.combine_chunks()
        starts = np.cumsum([0, *lists.value_lengths().fill_null(0).to_pylist()])
        return MultiHot(starts, np.asarray(lists.flatten()), len(inner.names)), inner.names

    values = column.to_numpy() if _is_numeric(column) else column.to_pylist()
    by_name = not reader.wants_numbers  # is how the given classes are matched
    if by_name and isinstance(feature, class_label):
        values = [None if each in (None, -1) else feature.names[each] for each in values]
    elif by_name and isinstance(inner, class_label):
        values = [[inner.names[each] for each in row or ()] for row in values]
    reader.where = lambda row: f"row {row} of the column {name!r}"
    return reader.read(values)[:2]


class HuggingFace(Dataset):
    """The rows of a `datasets.Dataset`, after whatever selected, shuffled or joined them.

    Args:
        image: the column of images, of their bytes, or of their paths.
        label: the column of labels, or None. A ClassLabel's names are the classes.
        classes, label_type, separator: as for ImageList.

    The table's other columns are this dataset's.
    """

    def __init__(
        self,
        dataset: Any,
        image: str = "image",
        label: str | None = "label",
        *,
        classes: Sequence[str] | None = None,
        label_type: str | None = None,
        separator: str | None = None,
    ) -> None:
        _check_kind(dataset)
        data, paths = _split_cells(image, _find_column(dataset, "image", image))
        rows = _rows(dataset)
        if len(rows) == 0:
            raise DatasetError("the dataset has no samples")
        reader = LabelReader(classes, label_type, separator, missing="keep")
        values: Values = np.full(len(rows), -1)
        names = reader.classes or []
        if label is not None:
            values, names = _read_labels(dataset, label, rows, reader)
        labels, columns = place_targets(values)
        for name in dataset.column_names:
            if name not in (image, label):
                columns[free_name(name)] = _TableColumn(dataset, name)
        super().__init__(_list_cells(data, paths, rows, labels), columns, names)
