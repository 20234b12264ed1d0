"""Images with a class for each pixel."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _native
from .._errors import ArgumentError, DatasetError, SampleError, UnsupportedError
from .annotations import Annotations, ignore_value, sample_table
from .base import Dataset
from .cells import Text
from .coco import Coco
from .columns import Column, Indices, Values, take
from .naming import IMAGE_SUFFIX
from .paths import local_path

# Pillow stretches grey of 2 and 4 bits over 0 to 255.
_STRETCH = {"L;2": 85, "L;4": 17}


def _walk(root: str, folder: str = "", above: tuple[str, ...] = ()) -> Iterator[str]:
    """Relative names, less hidden ones. Links are followed, but never in a loop."""
    path = os.path.join(root, folder)
    real = os.path.realpath(path)
    if real in above:
        return
    try:
        with os.scandir(path) as listing:
            entries = [(entry.name, entry.is_dir()) for entry in listing if entry.name[0] != "."]
    except OSError as error:
        raise DatasetError(f"{path}: cannot list the folder: {error.strerror}") from None
    for name, is_folder in sorted(entries):
        relative = os.path.join(folder, name)
        yield from _walk(root, relative, (*above, real)) if is_folder else [relative]


def _by_stem(root: str, suffix: str, other_than: Sequence[str] = ()) -> dict[str, str]:
    ending = f"(?:{IMAGE_SUFFIX})?" if re.search(IMAGE_SUFFIX + "$", suffix) else IMAGE_SUFFIX
    pattern = re.compile(f"(.*){re.escape(suffix)}{ending}", re.IGNORECASE | re.DOTALL)
    taken = set(other_than)
    found: dict[str, str] = {}
    for name in _walk(root):
        match = pattern.fullmatch(name)
        if match and os.path.join(root, name) not in taken:
            first = found.setdefault(match[1], name)
            if first != name:
                raise DatasetError(
                    f"{root}: {first} and {name} have the same stem; remove one, or tell them "
                    "apart with image_suffix= or mask_suffix="
                )
    return found


def _check_pairs(images: dict[str, str], masks: dict[str, str]) -> None:
    problems = []
    for these, others, what in (
        (images, masks, "images have no mask"),
        (masks, images, "masks have no image"),
    ):
        alone = [name for stem, name in these.items() if stem not in others]
        if alone:
            more = ", ..." if len(alone) > 5 else ""
            problems.append(f"{len(alone)} of {len(these)} {what} ({', '.join(alone[:5])}{more})")
    if problems:
        raise DatasetError(
            f'{" and ".join(problems)}; pass unpaired="skip" to leave them out, or image_suffix= '
            "and mask_suffix= if the names differ at their ends"
        )


def _class_indices(image: Any) -> NDArray[Any]:
    if image.format == "JPEG":
        raise ValueError("JPEG does not keep class indices exactly; save masks as PNG")
    raw_mode = image.tile[0][3] if image.format == "PNG" else None
    pixels: NDArray[Any] = np.array(image)
    if image.mode == "1":
        return np.asarray(pixels != 0, np.uint8)
    if pixels.ndim == 3:
        if pixels.shape[2] > 2 and (pixels[..., 1:3] != pixels[..., :1]).any():
            raise ValueError("it has colours, not class indices; save it as a palette or grey PNG")
        return np.ascontiguousarray(pixels[..., 0])
    return pixels // _STRETCH[raw_mode] if raw_mode in _STRETCH else pixels


class MaskFiles(Column):
    def __init__(self, root: str, names: Text) -> None:
        self._root = root
        self._names = names

    def __len__(self) -> int:
        return len(self._names)

    def _read(self, name: str) -> NDArray[Any]:
        try:
            from PIL import Image
        except ImportError:
            raise UnsupportedError("reading mask files needs Pillow: pip install pillow") from None
        path = os.path.join(self._root, name)
        try:
            if not os.path.isfile(path):
                raise ValueError("it is gone, or is not a regular file")
            with Image.open(path) as image:
                return _class_indices(image)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise SampleError(f"{path}: {error}", path, str(error)) from None

    def take(self, indices: Indices) -> Values:
        return [self._read(name) for name in self._names.take(indices)]


class _Painted(Column):
    """Objects' masks in one image: 0 for none, and `overlap` where classes meet."""

    def __init__(self, coco: Coco, overlap: int) -> None:
        self._masks, self._labels = coco.columns["masks"], coco.columns["labels"]
        self._overlap = overlap
        self._dtype = np.result_type(*map(np.min_scalar_type, (overlap, len(coco.classes))))

    def __len__(self) -> int:
        return len(self._masks)

    def _paint(self, masks: NDArray[np.uint8], labels: Indices) -> NDArray[Any]:
        result = np.zeros(masks.shape[1:], self._dtype)
        meet = np.zeros(result.shape, bool)
        for inside, value in zip(masks.view(bool), (labels + 1).tolist()):
            meet |= inside & (result != 0) & (result != value)
            result[inside] = value
        result[meet] = self._overlap
        return result

    def take(self, indices: Indices) -> Values:
        pairs = zip(indices.tolist(), take(self._labels, indices))
        return [self._paint(self._masks[index], labels) for index, labels in pairs]


def _ignore(given: int | None, classes: int) -> int:
    if given is not None:
        return ignore_value(given)
    return 255 if classes <= 255 else 65535


class Segmentation(Dataset):
    """Images and their masks. The column "mask" has class indices.

    Args:
        images: a folder.
        masks: a folder, whose files pair with the images by their relative paths less the
            extension; or a COCO instances file.
        classes: names for the indices in mask files.
        image_suffix, mask_suffix: what follows the shared part of the names, such as "_mask".
        unpaired: "raise" for a file without its partner, or "skip" it.
        ignore_index: the class of the pixels that steps add, and in a COCO file of those where
            classes overlap. By default 255, or 65535 if that is one of the classes.
    """

    def __init__(
        self,
        images: _arguments.Path,
        masks: _arguments.Path,
        *,
        classes: Sequence[str] = (),
        image_suffix: str = "",
        mask_suffix: str = "",
        unpaired: str = "raise",
        ignore_index: int | None = None,
    ) -> None:
        if unpaired not in ("raise", "skip"):
            raise ArgumentError(f'unpaired must be "raise" or "skip", not {unpaired!r}')
        root = os.path.abspath(os.fsdecode(local_path("images", images)))
        source = os.path.abspath(os.fsdecode(local_path("masks", masks)))
        if os.path.isfile(source):
            if classes or image_suffix or mask_suffix:
                raise ArgumentError("classes= and suffixes are for a folder of masks")
            self._from_coco(root, source, ignore_index)
            return
        if root == source and not mask_suffix:
            raise ArgumentError("images and masks are one folder; pass mask_suffix=")
        mask_names = _by_stem(source, _arguments.text("mask_suffix", mask_suffix))
        taken = [os.path.join(source, name) for name in mask_names.values()]
        image_names = _by_stem(root, _arguments.text("image_suffix", image_suffix), taken)
        stems = [stem for stem in image_names if stem in mask_names]
        if unpaired == "raise" or not stems:
            _check_pairs(image_names, mask_names)
        names = os.fsencode("".join(image_names[stem] + "\0" for stem in stems))
        labels = np.full(len(stems), -1, np.int64).tobytes()
        listing = _native.Dataset.from_files(os.fsencode(root), names, labels)
        column = MaskFiles(source, Text(mask_names[stem] for stem in stems))
        super().__init__(listing, {"mask": column}, classes)
        samples = sample_table(np.zeros(len(stems) + 1, np.int64))
        bare = Annotations(frozenset(), samples, ignore=_ignore(ignore_index, len(self.classes)))
        self._annotations = bare.with_mask_files(os.path.join(source, mask_names[s]) for s in stems)

    def _from_coco(self, root: str, annotations: str, ignore_index: int | None) -> None:
        coco = Coco(root, annotations)
        if coco._annotations is None or "masks" not in coco.columns:
            raise DatasetError(f'{annotations}: no annotation has a "segmentation"')
        ignore = _ignore(ignore_index, len(coco.classes) + 1)
        columns = {"mask": _Painted(coco, ignore), "image_id": coco.columns["image_id"]}
        super().__init__(coco._listing, columns, ["background", *coco.classes])
        self._annotations = replace(coco._annotations, kinds=frozenset(["mask"]), ignore=ignore)
