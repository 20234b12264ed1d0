"""A folder of images."""

from __future__ import annotations

import os

from .. import _arguments, _native
from .base import Dataset
from .paths import local_path


class ImageFolder(Dataset):
    """A folder with one subfolder of images per class, listed by the daemon.

    Classes, labels and order are those of torchvision's ImageFolder, less hidden files and folders.
    """

    def __init__(self, root: _arguments.Path, socket: _arguments.Path | None = None) -> None:
        options = _arguments.options(socket=socket)
        listing = _native.Dataset.from_folder(local_path("root", root), options)
        found = [os.fsdecode(name) for name in listing.class_names().split(b"\0")[:-1]]
        super().__init__(listing, classes=found)

    def __repr__(self) -> str:
        return (
            f"<stoker.ImageFolder {self.root!r}: {len(self)} images, {len(self.classes)} classes>"
        )
