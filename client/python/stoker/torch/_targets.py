"""Boxes, keypoints and masks, in the forms that torchvision's models take."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from .. import _targets
from .._batch import Batch
from .._datasets import Dataset
from .._datasets.columns import Indices, is_numeric
from .._datasets.views import concat
from .._errors import ArgumentError
from .._tensor import Tensor
from ..ops._translation import UntranslatableError
from ._datasets import Files


def _value(value: Any) -> Any:
    if isinstance(value, Tensor):
        return from_dlpack(value)
    if is_numeric(value):
        return torch.from_numpy(value)
    return value.item() if isinstance(value, np.generic) else value


class Targets:
    """The chosen targets of a loader's samples."""

    def __init__(self, dataset: Dataset, chosen: object, keys: frozenset[str] | None) -> None:
        assert dataset._annotations is not None
        self.dataset = dataset
        self.kinds = _targets.choose(dataset, chosen)
        self.listing = _targets.listing_with(dataset, self.kinds)
        self.detects = self.kinds != {"mask"}  # so images and targets come as lists
        self._wrapped = keys is not None  # they are to look like those of torchvision's dataset
        self._keys = keys or self.kinds | dataset._annotations.per_object | {"image_id"}
        self.label_shift = 0 if self._wrapped else dataset._annotations.label_shift

    def _mask(self, mask: Any, dtype: torch.dtype | None) -> torch.Tensor:
        tensor: torch.Tensor = _value(mask)
        if self._wrapped:
            return tensor.unsqueeze(-3).to(dtype or torch.uint8)
        return tensor.to(dtype or torch.int64)

    def of_samples(self, batch: Batch, mask_dtype: torch.dtype | None) -> list[Any]:
        columns = batch.columns
        if not self.detects:
            return [self._mask(each, mask_dtype) for each in columns["mask"]]
        found = {name: columns[name] for name in columns if name in self._keys}
        if "labels" in found and self._wrapped:
            found["labels"] = columns["category_ids"]
        elif "labels" in found and self.label_shift:
            found["labels"] = [labels + self.label_shift for labels in found["labels"]]
        targets = [dict(zip(found, map(_value, values))) for values in zip(*found.values())]
        for name in found.keys() & {"mask", "masks"} if mask_dtype else ():
            for target in targets:
                target[name] = target[name].to(mask_dtype)
        return targets

    def of_batch(self, batch: Batch, mask_dtype: torch.dtype | None) -> Any:
        if self.detects:
            return self.of_samples(batch, mask_dtype)
        return self._mask(batch.columns["mask"], mask_dtype)


def find_targets(files: list[Files], places: Indices | None, chosen: object) -> Targets | None:
    """For the samples at `places` among those of all the `files`. None if the labels are all."""
    keys = {each.stand_in.keys if each.stand_in else None for each in files}
    if len(keys) > 1:
        raise UntranslatableError("the ConcatDataset's parts differ in their targets", "match them")
    parts = [each.annotated for each in files if each.annotated is not None]
    if not parts and chosen:
        raise ArgumentError("targets= is for datasets with boxes, keypoints or masks")
    if not parts or chosen == ():
        return None
    dataset = concat(parts) if len(parts) > 1 else parts[0]
    if len(parts) < len(files) or dataset._annotations is None:
        raise ArgumentError(
            "the ConcatDataset's parts share no boxes, keypoints or masks; pass targets=() to load "
            "the images alone"
        )
    (wanted,) = keys
    if wanted and chosen is None:  # boxes decide which objects stay
        chosen = dataset._annotations.kinds & {"boxes", *wanted}
    return Targets(dataset if places is None else dataset.subset(places), chosen, wanted)
