"""Albumentations' steps that call cv2.warpAffine or cv2.remap."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Union

from ..._arguments import flag, integer, real, several, text, wrong_type
from .._translation import ALBUMENTATIONS, Pipeline, translates
from ._base import add_transform, copy_of, symmetric, translated
from ._opencv import Constant, Fill, Warping

Range = Union[float, Sequence[float]]
Ranges = Union[Range, Mapping[str, Range]]


def _range(name: str, value: object) -> tuple[float, float]:
    """One number stands for itself."""
    ends = several(real, name, value, (1, 2))
    return min(ends), max(ends)


def _ranges(name: str, value: object, default: float) -> dict[str, tuple[float, float]]:
    given = value if isinstance(value, Mapping) else {"x": value, "y": value}
    if not given or not set(given) <= {"x", "y"}:
        raise wrong_type(name, 'a number, a range, or a dict of "x" and "y"', value)
    return {axis: _range(name, given.get(axis, default)) for axis in "xy"}


@translated
class Affine(Warping):
    """Scales, turns, shears and shifts the image about its middle.

    `scale`, `shear` and the shifts are drawn for each axis, from one range or a dict of two. As in
    Albumentations, an axis that `shear` leaves out is sheared by 1 degree.
    """

    def __init__(
        self,
        scale: Ranges = (1.0, 1.0),
        translate_percent: Ranges | None = None,
        translate_px: Ranges | None = None,
        rotate: Range = 0.0,
        shear: Ranges = (0.0, 0.0),
        interpolation: Constant = "linear",
        mask_interpolation: Constant = "nearest",
        fit_output: bool = False,
        keep_ratio: bool = False,
        rotate_method: str = "largest_box",
        balanced_scale: bool = False,
        border_mode: Constant = "constant",
        fill: Fill = 0,
        fill_mask: Fill | None = 0,
        p: float = 0.5,
    ) -> None:
        super().__init__(interpolation, mask_interpolation, border_mode, fill, fill_mask, p)
        self.scale = _ranges("scale", scale, 1)
        self.translate_percent = (
            None
            if translate_percent is None
            else _ranges("translate_percent", translate_percent, 0)
        )
        self.translate_px = (
            None if translate_px is None else _ranges("translate_px", translate_px, 0)
        )
        self.rotate = _range("rotate", rotate)
        self.shear = _ranges("shear", shear, 1)
        self.fit_output = flag("fit_output", fit_output)
        self.keep_ratio = flag("keep_ratio", keep_ratio)
        self.rotate_method = text("rotate_method", rotate_method)
        self.balanced_scale = flag("balanced_scale", balanced_scale)


class ShiftScaleRotate(Affine):
    """An Affine with limits: shifts are shares of the sides, and the scales are 1 plus theirs."""

    _name = Affine._name

    def __init__(
        self,
        shift_limit: Range = (-0.0625, 0.0625),
        scale_limit: Range = (-0.1, 0.1),
        rotate_limit: Range = (-45, 45),
        interpolation: Constant = "linear",
        border_mode: Constant = "constant",
        shift_limit_x: Range | None = None,
        shift_limit_y: Range | None = None,
        rotate_method: str = "largest_box",
        mask_interpolation: Constant = "nearest",
        fill: Fill = 0,
        fill_mask: Fill | None = 0,
        p: float = 0.5,
    ) -> None:
        shifts = {"x": shift_limit_x, "y": shift_limit_y}
        super().__init__(
            scale=[1 + end for end in symmetric(real, "scale_limit", scale_limit)],
            translate_percent={
                axis: symmetric(real, "shift_limit", shift_limit if own is None else own)
                for axis, own in shifts.items()
            },
            rotate=symmetric(real, "rotate_limit", rotate_limit),
            interpolation=interpolation,
            mask_interpolation=mask_interpolation,
            rotate_method=rotate_method,
            border_mode=border_mode,
            fill=fill,
            fill_mask=fill_mask,
            p=p,
        )


@translates("ShiftScaleRotate", ALBUMENTATIONS)
def _shift_scale_rotate(pipeline: Pipeline, step: Any) -> None:
    add_transform(pipeline, step, copy_of(Affine, step))


@translated
class Rotate(Warping):
    """Turns the image anticlockwise. `crop_border` keeps the largest part that needs no fill."""

    def __init__(
        self,
        limit: Range = (-90, 90),
        interpolation: Constant = "linear",
        border_mode: Constant = "constant",
        rotate_method: str = "largest_box",
        crop_border: bool = False,
        mask_interpolation: Constant = "nearest",
        fill: Fill = 0,
        fill_mask: Fill | None = 0,
        p: float = 0.5,
    ) -> None:
        super().__init__(interpolation, mask_interpolation, border_mode, fill, fill_mask, p)
        self.limit = symmetric(real, "limit", limit)
        self.rotate_method = text("rotate_method", rotate_method)
        self.crop_border = flag("crop_border", crop_border)


@translated
class GridDistortion(Warping):
    """Stretches each row and column of a grid by its own factor."""

    def __init__(
        self,
        num_steps: int = 5,
        distort_limit: Range = (-0.3, 0.3),
        interpolation: Constant = "linear",
        normalized: bool = True,
        mask_interpolation: Constant = "nearest",
        keypoint_remapping_method: str = "mask",
        p: float = 0.5,
        border_mode: Constant = "constant",
        fill: Fill = 0,
        fill_mask: Fill | None = 0,
    ) -> None:
        super().__init__(interpolation, mask_interpolation, border_mode, fill, fill_mask, p)
        self.num_steps = integer("num_steps", num_steps)
        self.distort_limit = symmetric(real, "distort_limit", distort_limit)
        self.normalized = flag("normalized", normalized)
        self.keypoint_remapping_method = text(
            "keypoint_remapping_method", keypoint_remapping_method
        )


@translated
class OpticalDistortion(Warping):
    """Bends the image as a lens does, into a barrel or a cushion."""

    def __init__(
        self,
        distort_limit: Range = (-0.05, 0.05),
        interpolation: Constant = "linear",
        mask_interpolation: Constant = "nearest",
        mode: str = "camera",
        keypoint_remapping_method: str = "mask",
        p: float = 0.5,
        border_mode: Constant = "constant",
        fill: Fill = 0,
        fill_mask: Fill | None = 0,
    ) -> None:
        super().__init__(interpolation, mask_interpolation, border_mode, fill, fill_mask, p)
        self.distort_limit = symmetric(real, "distort_limit", distort_limit)
        self.mode = text("mode", mode)
        self.keypoint_remapping_method = text(
            "keypoint_remapping_method", keypoint_remapping_method
        )
