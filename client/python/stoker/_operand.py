"""Opens a dataset that is named on a command line."""

from __future__ import annotations

import os
import re

import stoker

from ._datasets import Dataset
from ._datasets.textfile import TextFile

_PROBES = 20


def _coco_names(name: str) -> list[str] | None:
    """The first few images of a COCO file, or None for any other file."""
    try:
        document = TextFile(os.fsencode(name)).json()
    except stoker.DatasetError:  # JSON Lines, or a fault that Manifest explains
        return None
    images = document.get("images") if isinstance(document, dict) else None
    if not isinstance(images, list) or not all(isinstance(each, dict) for each in images):
        return None
    return [str(each.get("file_name")).replace("\\", "/") for each in images[:_PROBES]]


def _coco_folder(name: str, images: list[str]) -> str:
    """annotations/instances_val2017.json has its images in val2017 or images/val2017."""
    here, file = os.path.split(os.path.abspath(name))
    split = os.path.splitext(file)[0].rpartition("_")[2]
    inner = (split, os.path.join("images", split), "", "images", "data")
    folders = [os.path.join(top, each) for top in (here, os.path.dirname(here)) for each in inner]
    for folder in folders:
        if not images or any(os.path.isfile(os.path.join(folder, each)) for each in images):
            return folder
    raise stoker.DatasetError(
        f"{name}: its images are not beside it, nor in a folder {split!r} or 'images' there or "
        "one level up; in Python, make dataset = stoker.Coco(images, annotations) and call "
        "dataset.check(), or its loader's preview()"
    )


def open_dataset(name: str, socket: str | None) -> Dataset:
    """Tar shards, a COCO file or a manifest."""
    if not os.path.isfile(name) or re.search(r"\.(tar(\.\w+)?|tgz)$", name, re.IGNORECASE):
        return stoker.WebDataset(name, socket=socket)
    images = _coco_names(name) if name.lower().endswith(".json") else None
    if images is not None:
        return stoker.Coco(_coco_folder(name, images), name)
    return stoker.Manifest(name)
