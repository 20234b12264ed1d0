"""Stoker's equals of torchvision's CocoDetection and VOCSegmentation, when wrapped for v2."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._datasets import Coco, Dataset
from .._datasets.base import int64_bytes
from .._errors import DatasetError
from ..ops._translation import UntranslatableError, type_name

_COCO_KEYS = frozenset(("image_id", "boxes", "labels", "masks"))


@dataclass(frozen=True)
class StandIn:
    dataset: Dataset
    keys: frozenset[str]  # of a target; {"mask"} if it is one tensor
    contents: object  # what tells that the source has changed


def wrapped_kind(dataset: object) -> str | None:
    """Which of the two wrap_dataset_for_transforms_v2() was given, if either."""
    module = sys.modules.get("torchvision.tv_tensors._dataset_wrapper")
    for name in ("CocoDetection", "VOCSegmentation") if module else ():
        kind = getattr(sys.modules["torchvision.datasets"], name)
        if type(dataset).__bases__ == (getattr(module, "VisionDatasetTVTensorWrapper", None), kind):
            return name
    return None


def joint_transform(dataset: Any) -> Any:
    """What a wrapped dataset gives both the image and the target to."""
    if dataset.transform is not None or dataset.target_transform is not None:
        raise UntranslatableError(
            f"the {type_name(dataset)} transforms images and targets apart", "give it transforms="
        )
    return dataset.transforms


def _coco_keys(dataset: Any) -> frozenset[str]:
    given = dataset._target_keys
    keys = _COCO_KEYS - {"masks"} if given is None else frozenset(given)
    if not keys <= _COCO_KEYS or keys.isdisjoint(("boxes", "masks")):
        raise UntranslatableError(
            f"the dataset's target_keys are {given!r}",
            "choose boxes or masks, and perhaps labels and image_id",
        )
    return keys


def _coco(dataset: Any) -> Dataset:
    coco, ids = dataset.coco, list(dict.fromkeys(dataset.ids))
    document = {
        "images": [coco.imgs[each] for each in ids],
        "categories": list(coco.cats.values()),
        "annotations": [record for each in ids for record in coco.imgToAnns.get(each, ())],
    }
    whole = Coco._from_document(dataset.root, "the CocoDetection", document)
    places = {each: place for place, each in enumerate(whole.columns["image_id"])}
    if not places.keys() >= set(ids):
        raise DatasetError("its ids are numbers written as text")
    return whole.subset([places[each] for each in dataset.ids])


def _voc(dataset: Any) -> Dataset:
    root = os.path.abspath(dataset.root)
    names = "".join(os.path.relpath(path, root) + "\0" for path in dataset.images)
    labels = int64_bytes([-1] * len(dataset.images))
    images = Dataset(_native.Dataset.from_files(os.fsencode(root), os.fsencode(names), labels))
    return images.annotate(mask=map(os.path.abspath, dataset.masks), ignore_index=0)


def stand_in(dataset: Any, previous: StandIn | None) -> StandIn:
    """Gives `previous` again while the wrapped dataset still has those samples."""
    source, detects = dataset._dataset, wrapped_kind(dataset) == "CocoDetection"
    keys = _coco_keys(dataset) if detects else frozenset(["mask"])
    lists = (source.ids, [source.coco]) if detects else (source.images, source.masks)
    contents = source.root, keys, *map(list, lists)
    if previous and previous.contents == contents:
        return previous
    if len(source) == 0:
        raise UntranslatableError("the dataset is empty", "give it samples")
    try:
        return StandIn(_coco(source) if detects else _voc(source), keys, contents)
    except DatasetError as error:
        raise UntranslatableError(f"the daemon cannot take {error}", "correct that") from None
