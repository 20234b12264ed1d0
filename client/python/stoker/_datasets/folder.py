"""A folder of images."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .. import _arguments, _native
from .._errors import ArgumentError
from .base import Dataset, decode_names
from .paths import local_path


def _encode_classes(classes: object) -> bytes:
    if isinstance(classes, (str, bytes)) or not isinstance(classes, Iterable):
        raise _arguments.wrong_type("classes", "a list of folder names", classes)
    if isinstance(classes, (set, frozenset)):
        raise ArgumentError("classes is a set, which has no order to give labels by; sort it")
    names = list(classes)
    if isinstance(classes, Mapping):
        if set(classes.values()) != set(range(len(names))):
            raise ArgumentError(f"the labels of classes must be 0 to {len(names) - 1}, each once")
        names.sort(key=classes.__getitem__)
    if not names:
        raise ArgumentError("classes is empty; leave it out to take them from the folder")
    return b"".join(_arguments.path("each of classes", name) + b"\0" for name in names)


class ImageFolder(Dataset):
    """A folder with one subfolder of images per class, listed by the daemon.

    Classes, labels and order are those of torchvision's ImageFolder, less hidden files and folders.
    With `classes`, such as the training set's, a label is the place of the folder's name there.
    """

    def __init__(
        self,
        root: _arguments.Path,
        *,
        classes: Iterable[str] | Mapping[str, int] | None = None,
        socket: _arguments.Path | None = None,
    ) -> None:
        listing = _native.Dataset.from_folder(
            local_path("root", root),
            _arguments.options(socket=socket),
            b"" if classes is None else _encode_classes(classes),
        )
        super().__init__(listing, classes=decode_names(listing.class_names()))

    def __repr__(self) -> str:
        return (
            f"<stoker.ImageFolder {self.root!r}: {len(self)} images, {len(self.classes)} classes>"
        )
