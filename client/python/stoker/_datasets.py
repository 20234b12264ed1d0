"""Datasets: lists of files and labels, held by libstoker."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any

from . import _arguments, _native
from ._errors import SampleIndexError


class Dataset:
    """What every kind of dataset has. It never changes, and a pickle carries the whole list."""

    def __init__(self, listing: _native.Dataset) -> None:
        self._listing = listing

    def __len__(self) -> int:
        return self._listing.size()

    @property
    def root(self) -> str:
        """The absolute path of the folder."""
        return os.fsdecode(self._listing.root())

    @cached_property
    def targets(self) -> list[int]:
        """Each sample's label."""
        return memoryview(self._listing.labels()).cast("q").tolist()

    def path(self, index: int) -> str:
        """The absolute path of a sample's file."""
        index, size = _arguments.integer("index", index), len(self)
        if not -size <= index < size:
            raise SampleIndexError(f"index {index} is outside a dataset of {size} samples")
        return os.fsdecode(os.path.join(self._listing.root(), self._listing.name(index % size)))

    def __getstate__(self) -> dict[str, Any]:
        listing = self._listing
        state = {**vars(self), "_listing": (listing.root(), listing.names(), listing.labels())}
        state.pop("targets", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _listing=_native.Dataset.from_files(*state["_listing"]))


class ImageFolder(Dataset):
    """A folder with one subfolder of images per class, listed by the daemon.

    Classes, labels and order are those of torchvision's ImageFolder, less hidden files and folders.
    """

    def __init__(self, root: _arguments.Path, socket: _arguments.Path | None = None) -> None:
        folder = os.path.expanduser(_arguments.path("root", root))
        super().__init__(_native.Dataset.from_folder(folder, _arguments.options(socket=socket)))
        self.classes = [os.fsdecode(name) for name in self._listing.class_names().split(b"\0")[:-1]]
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    def __repr__(self) -> str:
        return (
            f"<stoker.ImageFolder {self.root!r}: {len(self)} images, {len(self.classes)} classes>"
        )
