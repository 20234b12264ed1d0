"""What every kind of dataset has."""

from __future__ import annotations

import copyreg
import io
import json
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _native
from .._errors import ArgumentError, SampleIndexError
from . import columns as _columns
from .annotations import Annotations
from .columns import Indices, Values


def int64_bytes(values: Any) -> bytes:
    """Indices or labels as _native.Dataset takes them."""
    return np.asarray(values, np.int64).tobytes()


def decode_names(names: bytes) -> list[str]:
    """Names that are each ended by a NUL."""
    return [os.fsdecode(name) for name in names.split(b"\0")[:-1]]


def free_name(name: str) -> str:
    """The name for a column that is not the target, although the data may call it "label"."""
    return "label_" if name == "label" else name


def place_targets(values: Values) -> tuple[Indices, dict[str, Values]]:
    """The listing's labels, and the column "label" if they cannot say it all."""
    if isinstance(values, np.ndarray) and values.dtype == np.int64 and values.ndim == 1:
        return values, {}
    return np.full(len(values), -1), {"label": values}


def read_sizes(
    listing: _native.Dataset, exif_orientation: bool, socket: _arguments.Path | None
) -> NDArray[np.int64]:
    options = _arguments.options(
        exif_orientation=exif_orientation, truncated="accept", socket=socket
    )
    return np.frombuffer(listing.sizes(options), np.uint16).reshape(-1, 2).astype(np.int64)


def _load_listing(root: bytes, saved: bytes) -> _native.Dataset:
    return _native.Dataset.load(root, saved)


# As an object of its own, a listing that a dataset shares with its columns is pickled once.
copyreg.pickle(_native.Dataset, lambda listing: (_load_listing, (listing.root(), listing.save())))


class Dataset:
    """A list of samples. It never changes, and a pickle carries the whole list.

    The listing holds one integer label per sample. Targets of any other type are the column named
    "label", which then takes their place.
    """

    _annotations: Annotations | None = None  # of the columns that follow the geometry

    def __init__(
        self,
        listing: _native.Dataset,
        columns: Mapping[str, Any] | None = None,
        classes: Sequence[str] = (),
    ) -> None:
        self._listing = listing
        self._columns = {name: _columns.normalize(each) for name, each in (columns or {}).items()}
        for name, column in self._columns.items():
            if len(column) != len(self):
                raise ArgumentError(
                    f"there are {len(self)} images, but {len(column)} values of {name!r}"
                )
        self.classes = list(classes)
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return self._listing.size()

    @property
    def root(self) -> str:
        """The absolute path of the folder."""
        return os.fsdecode(self._listing.root())

    @property
    def columns(self) -> Mapping[str, Values]:
        """Other values per sample, by name. A batch has its share of them."""
        return MappingProxyType(self._columns)

    @cached_property
    def targets(self) -> Any:
        """Each sample's label: a list of integers, or else the column "label"."""
        column = self._label_column()
        return self._labels().tolist() if column is None else column

    def path(self, index: int) -> str:
        """The absolute path of the file that a sample lies in."""
        name = self._listing.name(self._index(index))
        if not name:
            raise ArgumentError(f"sample {index} lies in memory, so it has no path")
        return os.fsdecode(os.path.join(self._listing.root(), name))

    def subset(self, indices: Any) -> Dataset:
        """The samples at `indices`, which may also be a slice or a boolean mask."""
        from .views import Subset

        return Subset(self, indices)

    def split(
        self, sizes: Sequence[float], *, seed: int = 0, stratify: bool | str = False
    ) -> list[Dataset]:
        """Random subsets that share out the samples. `sizes` are fractions or counts.

        With `stratify`, each gets its share of every class, or of every value of a named column.
        """
        from .views import split

        return split(self, sizes, seed, stratify)

    def annotate(
        self,
        *,
        boxes: Any = None,
        keypoints: Any = None,
        mask: Any = None,
        ignore_index: int = 255,
        **per_object: Any,
    ) -> Dataset:
        """The same samples with targets, which loaders move along with the images.

        Args, each with an entry for every image:
            boxes: [n, 4], as left, top, right and bottom in pixels.
            keypoints: [n, k, 2], or [n, k, 3] with a visibility that is 0 for a missing point.
            mask: the path of a file of class indices, absolute or relative to the root.
                `ignore_index` is the class of the pixels that steps add.
            per_object: any other columns with n values, such as labels=.
        """
        from .annotated import Annotated

        given = {"boxes": boxes, "keypoints": keypoints, **per_object}
        return Annotated(
            self, {n: v for n, v in given.items() if v is not None}, mask, ignore_index
        )

    def check(
        self,
        *,
        color: str = "rgb",
        exif_orientation: bool = False,
        truncated: str = "error",
        socket: _arguments.Path | None = None,
    ) -> dict[str, Any]:
        """Has the daemon decode every image, and returns what `stokerctl check --json` prints.

        That is the bad files by cause, formats, sizes, class counts, and the "mean" and "std" that
        Normalize takes. The keywords are Loader's.
        """
        options = _arguments.options(
            color=color, exif_orientation=exif_orientation, truncated=truncated, socket=socket
        )
        report: dict[str, Any] = json.loads(self._listing.check(options))
        if self._label_column() is not None:
            report["classes"] = []
        for entry in report["classes"]:
            if entry["name"] is None and entry["label"] < len(self.classes):
                entry["name"] = self.classes[entry["label"]]
        return report

    def sizes(
        self, *, exif_orientation: bool = False, socket: _arguments.Path | None = None
    ) -> NDArray[np.int64]:
        """Each image's (height, width), or zeros for a bad one. The daemon reads only headers."""
        return read_sizes(self._listing, exif_orientation, socket)

    def _index(self, index: int) -> int:
        index, size = _arguments.integer("index", index), len(self)
        if not -size <= index < size:
            raise SampleIndexError(f"index {index} is outside a dataset of {size} samples")
        return index % size

    def _open(self, index: int) -> BinaryIO:
        """A sample's encoded image, wherever it lies."""
        return io.BytesIO(self._listing.read(self._index(index)) or b"")

    def _labels(self) -> NDArray[np.int64]:
        """The listing's labels, read-only."""
        return np.frombuffer(self._listing.labels(), np.int64)

    def _label_column(self) -> Values | None:
        """The targets, unless they are the listing's labels."""
        column = self._columns.get("label")
        plain = isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "iu"
        return None if plain else column

    def _select(self, indices: Indices) -> tuple[_native.Dataset, dict[str, Values]]:
        """The listing and columns of the samples at `indices`, none of which is negative."""
        listing = self._listing.select(int64_bytes(indices))
        return listing, {
            name: _columns.select(column, indices) for name, column in self._columns.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "targets"}

    def __repr__(self) -> str:
        classes = f", {len(self.classes)} classes" if self.classes else ""
        return f"<stoker.{type(self).__name__}: {len(self)} images{classes}>"
