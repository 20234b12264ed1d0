"""Albumentations' steps that copy pixels: crops, padding, flips and quarter turns."""

from __future__ import annotations

from typing import ClassVar

from ..._arguments import flag, integer, text
from ..._errors import ArgumentError
from ._base import Transform, translated
from ._opencv import Constant, Fill, Filling


def _positive(name: str, value: object) -> int:
    """The wire reads 0 as left out."""
    number = integer(name, value)
    if number == 0:
        raise ArgumentError(f"{name} must be positive, not 0")
    return number


class _Cropping(Filling):
    def __init__(
        self,
        pad_if_needed: bool,
        pad_position: str,
        border_mode: Constant,
        fill: Fill,
        fill_mask: Fill | None,
        p: float,
    ) -> None:
        super().__init__(border_mode, fill, fill_mask, p)
        self.pad_if_needed = flag("pad_if_needed", pad_if_needed)
        self.pad_position = text("pad_position", pad_position)

    def _draws(self) -> bool:
        return self.pad_position == "random"


class _SizedCrop(_Cropping):
    def __init__(
        self,
        height: int,
        width: int,
        pad_if_needed: bool = False,
        pad_position: str = "center",
        border_mode: Constant = "constant",
        fill: Fill = 0.0,
        fill_mask: Fill | None = 0.0,
        p: float = 1.0,
    ) -> None:
        super().__init__(pad_if_needed, pad_position, border_mode, fill, fill_mask, p)
        self.height = integer("height", height)
        self.width = integer("width", width)


@translated
class CenterCrop(_SizedCrop):
    """Takes the middle. A smaller image is an error, unless `pad_if_needed`."""


@translated
class RandomCrop(_SizedCrop):
    """Crops at a random place. A smaller image is an error, unless `pad_if_needed`."""

    _random = True


@translated
class Crop(_Cropping):
    """Takes columns `x_min` up to `x_max` of rows `y_min` up to `y_max`."""

    def __init__(
        self,
        x_min: int = 0,
        y_min: int = 0,
        x_max: int = 1024,
        y_max: int = 1024,
        pad_if_needed: bool = False,
        pad_position: str = "center",
        border_mode: Constant = "constant",
        fill: Fill = 0,
        fill_mask: Fill | None = 0,
        p: float = 1.0,
    ) -> None:
        super().__init__(pad_if_needed, pad_position, border_mode, fill, fill_mask, p)
        self.x_min = integer("x_min", x_min)
        self.y_min = integer("y_min", y_min)
        self.x_max = _positive("x_max", x_max)
        self.y_max = _positive("y_max", y_max)


def _least_or_divisor(side: str, least: object, divisor: object) -> tuple[int | None, int | None]:
    if (least is None) == (divisor is None):
        raise ArgumentError(f"one of min_{side} and pad_{side}_divisor must be None, and only one")
    if divisor is None:
        return _positive(f"min_{side}", least), None
    return None, _positive(f"pad_{side}_divisor", divisor)


@translated
class PadIfNeeded(Filling):
    """Pads each side to a least length, or to a multiple of a divisor."""

    def __init__(
        self,
        min_height: int | None = 1024,
        min_width: int | None = 1024,
        pad_height_divisor: int | None = None,
        pad_width_divisor: int | None = None,
        position: str = "center",
        border_mode: Constant = "constant",
        fill: Fill = 0,
        fill_mask: Fill | None = 0,
        p: float = 1.0,
    ) -> None:
        super().__init__(border_mode, fill, fill_mask, p)
        self.min_height, self.pad_height_divisor = _least_or_divisor(
            "height", min_height, pad_height_divisor
        )
        self.min_width, self.pad_width_divisor = _least_or_divisor(
            "width", min_width, pad_width_divisor
        )
        self.position = text("position", position)

    def _draws(self) -> bool:
        return self.position == "random"


class _Reflection(Transform):
    _takes_floats: ClassVar[bool] = True

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)


@translated
class HorizontalFlip(_Reflection):
    """Swaps left and right."""


@translated
class VerticalFlip(_Reflection):
    """Swaps top and bottom."""


@translated
class Transpose(_Reflection):
    """Swaps rows and columns."""


class _RandomSymmetry(_Reflection):
    _random = True

    def __init__(self, p: float = 1) -> None:
        super().__init__(p)


@translated
class RandomRotate90(_RandomSymmetry):
    """Turns the image by 0 to 3 quarters."""


@translated
class D4(_RandomSymmetry):
    """Applies one of the eight symmetries of a square."""
