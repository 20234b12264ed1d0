"""Translates the user's dataset into a list of files for the daemon, or the other way round."""

from __future__ import annotations

import os
import re
import sys
import zlib
from array import array
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch.utils.data

from .. import _native
from .._datasets import Dataset
from .._datasets.arrays import list_images
from ..ops._translation import UntranslatableError, is_exactly, type_name
from ._annotated import StandIn, stand_in, wrapped_kind

_IN_MEMORY = ("CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "KMNIST")

# Of images that Pillow, or a plug-in for it, reads and the daemon does not.
_PILLOW_SUFFIX = re.compile(
    rb"\.(avif|hei[cf]|jxl|jp[2fx]|j2[ck]|ico|icns|tga|pcx|psd|qoi|dds|sgi|ras|pfm|xbm|xpm|fits)\0",
    re.IGNORECASE,
)


class Files:
    """A dataset's samples at one moment, as the daemon takes them."""

    def __init__(self, listing: _native.Dataset, samples: list[Any] | None, plain: bool) -> None:
        self.listing = listing
        self.samples = samples  # torchvision's (path, target) pairs
        self.plain = plain  # the listing's labels are the targets
        self.gray = False  # the dataset's Pillow images have one channel
        self.contents: object = None  # of images in memory: what tells that they have changed
        self.annotated: Dataset | None = None  # the same samples, if they have boxes or masks
        self.stand_in: StandIn | None = None  # where that comes from, for torchvision's

    @cached_property
    def foreign(self) -> str | None:
        """The first file that, going by its name, the daemon cannot read."""
        names = self.listing.names()
        found = _PILLOW_SUFFIX.search(names)
        if found is None:
            return None
        return os.fsdecode(names[names.rfind(b"\0", 0, found.start()) + 1 : found.end() - 1])


def _check_folder(dataset: Any) -> None:
    folder = sys.modules.get("torchvision.datasets.folder")
    if folder is None or type(dataset) not in (folder.ImageFolder, folder.DatasetFolder):
        raise UntranslatableError(
            f"the dataset is a {type_name(dataset)}, whose __getitem__ may do anything",
            "pass torchvision's ImageFolder itself, or stoker.ImageFolder with transform=",
        )
    if dataset.loader not in (folder.default_loader, folder.pil_loader):
        raise UntranslatableError(
            f"the dataset opens files with {type_name(dataset.loader)}", "leave out its loader="
        )
    backend = sys.modules["torchvision"].get_image_backend()
    if dataset.loader is folder.default_loader and backend != "PIL":
        raise UntranslatableError(f"the image backend is {backend}", "set it to PIL")
    if len(dataset.samples) == 0:
        raise UntranslatableError("the dataset is empty", "give it samples")


def is_timm_folder(dataset: Any) -> bool:
    return is_exactly(dataset, "ImageDataset", "timm.data.dataset") and is_exactly(
        dataset.reader, "ReaderImageFolder", "timm.data.readers.reader_image_folder"
    )


def _check_timm_folder(dataset: Any) -> None:
    features = getattr(dataset, "additional_features", None)
    if (
        dataset.load_bytes
        or features is not None
        or getattr(dataset, "input_img_mode", "RGB") != "RGB"
    ):
        raise UntranslatableError(
            "timm's dataset gives something other than RGB images and their targets",
            'leave out load_bytes and additional_features, and pass input_img_mode="RGB"',
        )
    if not dataset.reader.samples or any(target is None for _, target in dataset.reader.samples):
        raise UntranslatableError("timm's dataset lacks targets", "give each sample one")


def _list_folder(dataset: Any) -> Files:
    samples = [tuple(sample) for sample in dataset.samples]
    paths = [os.fsdecode(path) for path, _ in samples]

    # Names relative to the root give copies of a dataset the same fingerprint.
    prefix = os.path.join(os.fsdecode(dataset.root or ""), "")
    if not (os.path.isdir(prefix) and all(path.startswith(prefix) for path in paths)):
        prefix = ""
    root = prefix if os.path.isabs(prefix) else os.path.join(os.getcwd(), prefix)
    names = "".join([path[len(prefix) :].lstrip("/" if prefix else "") + "\0" for path in paths])

    plain = all(type(target) is int for _, target in samples)
    labels = array("q", [target if plain else 0 for _, target in samples])
    listing = _native.Dataset.from_files(os.fsencode(root), os.fsencode(names), labels.tobytes())
    return Files(listing, samples, plain)


def _lies_in_memory(dataset: Any) -> bool:
    module = sys.modules.get("torchvision.datasets")
    return any(type(dataset) is getattr(module, name, None) for name in _IN_MEMORY)


def _list_memory(dataset: Any, previous: Files | None) -> Files:
    """Scripts change `data` and `targets` in place, to add label noise for instance."""
    gray = isinstance(dataset, sys.modules["torchvision.datasets"].MNIST)
    data = dataset.data
    if gray and isinstance(data, torch.Tensor) and data.is_cpu and data.dtype == torch.uint8:
        data = data.numpy()
    usual = isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.size > 0
    if not usual or data.ndim < 3 or data.shape[3:] != (() if gray else (3,)):
        raise UntranslatableError(
            "the dataset's data is not an array of uint8 images", "use stoker.Arrays"
        )
    if len(dataset.targets) < len(data):
        raise UntranslatableError("the dataset has fewer targets than images", "give it more")
    if gray:
        targets = np.asarray(dataset.targets[: len(data)]).astype(np.int64).tolist()
    else:
        targets = [dataset.targets[index] for index in range(len(data))]
    plain = all(type(target) is int for target in targets)
    labels = targets if plain else [0] * len(data)
    contents = data.shape, data.strides, zlib.crc32(data.ravel(order="K").data), labels
    if previous and previous.contents == contents and previous.plain == plain:
        files = previous
    else:
        files = Files(list_images(data, labels, "NHWC"), None, plain)
        files.gray, files.contents = gray, contents
    files.samples = None if plain else [(None, target) for target in targets]
    return files


def is_stoker_dataset(dataset: object) -> bool:
    """A subclass with its own __getitem__ is a PyTorch dataset like any other."""
    return isinstance(dataset, Dataset) and not hasattr(dataset, "__getitem__")


def _list_own(dataset: Dataset, source: StandIn | None = None) -> Files:
    files = Files(dataset._listing, None, plain=True)
    files.annotated, files.stand_in = dataset if dataset._annotations else None, source
    return files


def list_files(dataset: Any, previous: Files | None) -> Files:
    """Gives `previous` again while the dataset still has those samples."""
    if is_stoker_dataset(dataset):
        return previous or _list_own(dataset)
    if wrapped_kind(dataset):
        found = stand_in(dataset, previous.stand_in if previous else None)
        return (
            previous if previous and found is previous.stand_in else _list_own(found.dataset, found)
        )
    if _lies_in_memory(dataset):
        return _list_memory(dataset, previous)
    if is_timm_folder(dataset):
        _check_timm_folder(dataset)
        dataset = dataset.reader  # which has torchvision's `root` and `samples`
    else:
        _check_folder(dataset)
    if previous and previous.plain and _same_samples(previous, dataset.samples):
        return previous
    return _list_folder(dataset)


def _same_samples(files: Files, samples: object) -> bool:
    try:
        return isinstance(samples, list) and files.samples == samples
    except (ValueError, RuntimeError):  # targets have become arrays, which do not compare
        return False


def require_daemon_formats(files: Files) -> None:
    if files.foreign is not None:
        raise UntranslatableError(
            f"{files.foreign} is in a format that only Pillow reads", "convert it to PNG or JPEG"
        )


def pillow_accepts_truncated() -> bool:
    return bool(getattr(sys.modules.get("PIL.ImageFile"), "LOAD_TRUNCATED_IMAGES", False))


class PillowDataset(torch.utils.data.Dataset[tuple[Any, int]]):
    """A Stoker dataset, read as torchvision's ImageFolder would read it."""

    def __init__(self, dataset: Dataset, transform: Callable[[Any], Any]) -> None:
        self._dataset = dataset
        self._targets = dataset.targets
        self._transform = transform

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        from PIL import Image  # only this path needs Pillow

        with Image.open(self._dataset._open(index)) as image:
            return self._transform(image.convert("RGB")), self._targets[index]
