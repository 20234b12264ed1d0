"""What a loader yields."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._datasets import Dataset
from ._datasets.columns import BatchColumns
from ._targets import TargetColumns
from ._tensor import Tensor

_INT64, _BOOL = np.dtype(np.int64), np.dtype(np.bool_)
_NO_COLUMNS = BatchColumns({}, np.zeros(0, np.int64))


def _images(batch: _native.Batch, ragged: bool, views: int | None) -> Any:
    images: list[Any] = [Tensor(batch, index) for index in range(*batch.find("images"))]
    if ragged:
        count = len(images) // (views or 1)
        images = [images[start : start + count] for start in range(0, len(images), count)]
    return images if views else images[0]


class Batch:
    """One step's samples.

    `images` is a Tensor, or with `ragged` a list of one per sample. If the transform makes
    several views, it is a list with such an entry for each. `labels`, `indices` (into the
    dataset) and `valid` (false for padding and replacements) are the caller's own NumPy arrays.
    `columns[name]` is these samples' share of the dataset's column, with boxes, keypoints and
    masks as the steps have left them. After a step such as MixUp, `labels` is float32
    [samples, num_classes].
    After a BucketCrop, `conditioning` is int64 [samples, 6]: the original height and width, the
    crop's top and left, and the bucket's height and width. Otherwise it is None.
    """

    __slots__ = ("_mix", "columns", "conditioning", "images", "indices", "labels", "valid")

    def __init__(
        self,
        batch: _native.Batch,
        ragged: bool,
        dataset: Dataset | None = None,
        targets: frozenset[str] = frozenset(),
        views: int | None = None,
    ) -> None:
        place, labels, indices, valid, conditioning, partners, weights = batch.contents()
        self.images: Any = (
            _images(batch, ragged, views) if ragged or views else Tensor(batch, place)
        )
        self.labels: Any = np.frombuffer(labels, _INT64)
        self.indices: NDArray[np.int64] = np.frombuffer(indices, _INT64)
        self.valid: NDArray[np.bool_] = np.frombuffer(valid, _BOOL)
        self.conditioning: Any = conditioning and np.frombuffer(conditioning, _INT64).reshape(-1, 6)
        self._mix: Any = partners and (  # what SoftLabels takes
            np.frombuffer(partners, _INT64),
            np.frombuffer(weights, np.float32).reshape(-1, 2),
        )
        self.columns = _NO_COLUMNS
        if dataset is not None and dataset._columns:
            if dataset._annotations:
                self.columns = TargetColumns(dataset, self.indices.copy(), batch, targets, ragged)
            else:
                self.columns = BatchColumns(dataset.columns, self.indices.copy())
            if dataset._label_column() is not None:
                self.labels = self.columns["label"]

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"<stoker.Batch of {len(self)} samples>"
