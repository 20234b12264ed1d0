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


def _images(batch: _native.Batch, ragged: bool, views: int | None) -> Any:
    images: list[Any] = [Tensor(batch, index) for index in range(*batch.find("images"))]
    if ragged:
        count = len(images) // (views or 1)
        images = [images[start : start + count] for start in range(0, len(images), count)]
    return images if views else images[0]


def _partners_and_weights(batch: _native.Batch) -> Any:
    """What SoftLabels takes, or None if the samples were not mixed."""
    if not range(*batch.find("partners")):
        return None
    weights = np.frombuffer(batch.read("weights"), np.float32).reshape(-1, 2)
    return np.frombuffer(batch.read("partners"), np.int64), weights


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
        self.images: Any = _images(batch, ragged, views)
        self.labels: Any = np.frombuffer(batch.read("labels"), np.int64)
        self.indices: NDArray[np.int64] = np.frombuffer(batch.read("indices"), np.int64)
        self.valid: NDArray[np.bool_] = np.frombuffer(batch.read("valid"), np.bool_)
        self.conditioning: Any = None
        if range(*batch.find("conditioning")):
            self.conditioning = np.frombuffer(batch.read("conditioning"), np.int64).reshape(-1, 6)
        self.columns = BatchColumns(dataset.columns if dataset else {}, self.indices.copy())
        if dataset and dataset._annotations:
            self.columns = TargetColumns(dataset, self.indices.copy(), batch, targets, ragged)
        if dataset and dataset._label_column() is not None:
            self.labels = self.columns["label"]
        self._mix = _partners_and_weights(batch)

    def __len__(self) -> int:
        return len(self.indices)

    def __repr__(self) -> str:
        return f"<stoker.Batch of {len(self)} samples>"
