"""torchvision's resizes, crops and flips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._arguments import flag, integer, real, several, text
from .._errors import ArgumentError
from ._base import Operation, interpolation_name, pillow_rule, two_sides
from ._fill import fill_levels, translate_fill
from ._translation import MOVE_UP, V1, V2, Pipeline, chance, refuse, translates


class Resize(Operation):
    """Resizes to (height, width), or so that the shorter side is `size`.

    `max_size` caps the longer side, and with size=None sets it. `pillow` is the major release
    of Pillow whose pixels to equal.
    """

    _name = "resize"

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: object = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
        *,
        pillow: int = 13,
    ) -> None:
        self.size = None if size is None else several(integer, "size", size, (1, 2))
        self.interpolation = interpolation_name(interpolation, antialias)
        self.resizer = pillow_rule(pillow)
        self.max_size = None if max_size is None else integer("max_size", max_size)
        if size is None and max_size is None:
            raise ArgumentError("size=None needs a max_size")
        if self.max_size == 0:  # which the wire reads as none
            raise ArgumentError("max_size must be positive, not 0")


class CenterCrop(Operation):
    """Takes the middle, and pads a smaller image with black."""

    _name = "center_crop"
    _takes_floats = True

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = two_sides(size)


class RandomCrop(Operation):
    """Pads if asked to, then crops at a random place.

    Masks are padded with `mask_fill`, or else with the dataset's ignore_index.
    """

    _name = "random_crop"
    _takes_floats = True
    _random = True

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: float | Sequence[float] | None = 0,
        padding_mode: str = "constant",
        *,
        mask_fill: int | None = None,
    ) -> None:
        self.size = two_sides(size)
        self.mask_fill = None if mask_fill is None else integer("mask_fill", mask_fill)
        self.padding = None if padding is None else several(integer, "padding", padding, (1, 2, 4))
        self.pad_if_needed = flag("pad_if_needed", pad_if_needed)
        self.fill = fill_levels(fill)
        self.padding_mode = text("padding_mode", padding_mode)


class RandomResizedCrop(Operation):
    """Crops a random share of the area, of a random aspect ratio, and resizes it to `size`."""

    _name = "random_resized_crop"
    _random = True

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: object = "bilinear",
        antialias: bool | None = True,
        *,
        pillow: int = 13,
    ) -> None:
        self.size = two_sides(size)
        self.scale = several(real, "scale", scale, (2,))
        self.ratio = several(real, "ratio", ratio, (2,))
        self.interpolation = interpolation_name(interpolation, antialias)
        self.resizer = pillow_rule(pillow)


class RandomHorizontalFlip(Operation):
    """Swaps left and right with probability `p`."""

    _name = "random_horizontal_flip"
    _takes_floats = True
    _random = True

    def __init__(self, p: float = 0.5) -> None:
        self.p = real("p", p)


class RandomVerticalFlip(Operation):
    """Swaps top and bottom with probability `p`."""

    _name = "random_vertical_flip"
    _takes_floats = True
    _random = True

    def __init__(self, p: float = 0.5) -> None:
        self.p = real("p", p)


# ---- Translation ----


@translates("Resize", V1, V2)
def _resize(pipeline: Pipeline, step: Any) -> None:
    resize = Resize(step.size, step.interpolation, step.max_size)
    size = resize.size if resize.size and resize.max_size is None else (1,)
    pipeline.add_resize(step, resize, (size[0], size[-1]))


@translates("RandomResizedCrop", V1, V2)
def _random_resized_crop(pipeline: Pipeline, step: Any) -> None:
    crop = RandomResizedCrop(step.size, step.scale, step.ratio, step.interpolation)
    pipeline.add_resize(step, crop, crop.size)


@translates("CenterCrop", V1, V2)
def _center_crop(pipeline: Pipeline, step: Any) -> None:
    crop = CenterCrop(step.size)
    pads = any(side > has for side, has in zip(crop.size, pipeline.least_size))
    if pads and (pipeline.normalized or pipeline.settled):
        raise refuse(step, "may have to pad after Normalize", "move it before Normalize")
    pipeline.add(crop, crop.size)


def _add_random_crop(pipeline: Pipeline, step: Any, crop: RandomCrop) -> None:
    pads = crop.pad_if_needed or any(crop.padding or ())
    if pipeline.settled and pads:
        raise refuse(step, "pads after a step on floats", MOVE_UP)
    fill, crop.mask_fill = translate_fill(pipeline, step, pads and crop.padding_mode == "constant")
    crop.fill = fill_levels(fill)
    if any(side < 0 for side in crop.padding or ()):
        raise refuse(step, "has negative padding", "crop with a step of its own")
    pipeline.add(crop, crop.size)


@translates("RandomCrop", V1)
def _random_crop_v1(pipeline: Pipeline, step: Any) -> None:
    crop = RandomCrop(step.size, step.padding, step.pad_if_needed, 0, step.padding_mode)
    _add_random_crop(pipeline, step, crop)


@translates("RandomCrop", V2)
def _random_crop_v2(pipeline: Pipeline, step: Any) -> None:
    padding = step.padding
    if padding is not None:
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    crop = RandomCrop(step.size, padding, step.pad_if_needed, 0, step.padding_mode)
    mirrors = crop.padding_mode in ("reflect", "symmetric")
    if mirrors and crop.pad_if_needed and any(crop.padding or ()):
        raise refuse(step, "mirrors once where the daemon mirrors twice", "use v1's RandomCrop")
    _add_random_crop(pipeline, step, crop)


@translates("RandomHorizontalFlip", V1, V2)
def _horizontal_flip(pipeline: Pipeline, step: Any) -> None:
    pipeline.add(RandomHorizontalFlip(chance(step.p)), pipeline.least_size)


@translates("RandomVerticalFlip", V1, V2)
def _vertical_flip(pipeline: Pipeline, step: Any) -> None:
    pipeline.add(RandomVerticalFlip(chance(step.p)), pipeline.least_size)
