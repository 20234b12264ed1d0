"""The arguments that Albumentations hands on to OpenCV, and the base of the steps with them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Union

from ..._arguments import integer, real, several, text
from ..._errors import ArgumentError, UnsupportedError
from ._base import Transform

# A constant of cv2, or its name without the prefix.
Constant = Union[int, str]
Fill = Union[float, Sequence[float]]

# In the order of cv2's numbers.
_FILTERS = "nearest", "linear", "cubic", "area", "lanczos4", "linear_exact", "nearest_exact"
_BORDERS = "constant", "replicate", "reflect", "wrap", "reflect_101"

# The attributes that travel in messages of their own.
_RESAMPLING = "interpolation", "mask_interpolation", "area_for_downscale"
_OUTSIDE = "border_mode", "fill", "fill_mask"


def _constant(name: str, value: object, prefix: str, names: Sequence[str]) -> str:
    known = dict(enumerate(names))
    found = value.lower() if isinstance(value, str) else known.get(integer(name, value))
    if found not in names:
        raise ArgumentError(f"{name} must be a cv2.{prefix}_* constant, not {value!r}")
    return f"{prefix}_{found}".upper()


def filter_name(value: object, name: str = "interpolation") -> str:
    return _constant(name, value, "INTER", _FILTERS)


def _mask_filter(value: object) -> str:
    name = filter_name(value, "mask_interpolation")
    if "NEAREST" not in name:
        raise UnsupportedError(f"mask_interpolation must be nearest, not {name}")
    return name


def _grouped(fields: dict[str, Any], group: str, names: Sequence[str]) -> dict[str, Any]:
    inner = {name: fields.pop(name) for name in names if name in fields}
    return {**fields, group: inner}


class Resizing(Transform):
    def __init__(
        self,
        interpolation: Constant,
        mask_interpolation: Constant,
        area_for_downscale: str | None,
        p: float,
    ) -> None:
        super().__init__(p)
        self.interpolation = filter_name(interpolation)
        self.mask_interpolation = _mask_filter(mask_interpolation)
        if (
            area_for_downscale is not None
            and text("area_for_downscale", area_for_downscale) != "image"
        ):
            raise UnsupportedError(
                'area_for_downscale must be None or "image", since masks are resized by nearest'
            )
        self.area_for_downscale = area_for_downscale is not None

    def _parameters(self) -> dict[str, Any]:
        return _grouped(super()._parameters(), "resampling", _RESAMPLING)


class Filling(Transform):
    """A step that makes pixels of its own, in a border or a hole."""

    def __init__(self, border_mode: Constant, fill: Fill, fill_mask: Fill | None, p: float) -> None:
        super().__init__(p)
        self.border_mode = _constant("border_mode", border_mode, "BORDER", _BORDERS)
        self.fill = tuple(map(self._level, several(real, "fill", fill, (1, 3))))
        if not all(0 <= level <= 255 for level in self.fill):  # here, so that a translation refuses
            raise ArgumentError(f"fill must be 0 to 255, not {fill}")
        self.fill_mask = (
            None if fill_mask is None else self._level(*several(real, "fill_mask", fill_mask, (1,)))
        )

    @staticmethod
    def _level(value: float) -> int:
        return round(value)

    def _parameters(self) -> dict[str, Any]:
        return _grouped(super()._parameters(), "outside", _OUTSIDE)

    def _channels(self) -> int:
        return len(self.fill)


class Warping(Filling):
    _random = True

    def __init__(
        self,
        interpolation: Constant,
        mask_interpolation: Constant,
        border_mode: Constant,
        fill: Fill,
        fill_mask: Fill | None,
        p: float,
    ) -> None:
        super().__init__(border_mode, fill, fill_mask, p)
        self.interpolation = filter_name(interpolation)
        _mask_filter(mask_interpolation)
