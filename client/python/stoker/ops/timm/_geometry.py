"""timm's resizes and crops, and the translation of its ways to a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._arguments import flag, integer, real, several, text
from ..._errors import ArgumentError
from .._base import Operation, interpolation_name, pillow_rule, two_sides
from .._fill import Fill, fill_levels, translate_fill
from .._normalize import to_levels, to_unit_floats
from .._translation import Pipeline, installed_pillow, translates

_MODULE = "timm.data.transforms"


class _AnyFilter(Operation):
    """A resize whose interpolation may be "random", for bilinear or bicubic, or a list."""

    _random = True

    def __init__(self, size: int | Sequence[int], interpolation: object, pillow: int) -> None:
        self.size = two_sides(size)
        filters = ("bilinear", "bicubic") if interpolation == "random" else interpolation
        listed = filters if isinstance(filters, (list, tuple)) else [filters]
        self.interpolation = tuple(interpolation_name(each, None) for each in listed)
        self.resizer = pillow_rule(pillow)

    def _message(self) -> dict[str, Any]:
        each = [{self._name: {**self._fields(), "interpolation": f}} for f in self.interpolation]
        return each[0] if len(each) == 1 else {"random_choice": {"transforms": each}}


def _range(name: str, ends: Sequence[float]) -> tuple[float, ...]:
    return tuple(sorted(several(real, name, ends, (2,))))


class RandomResizedCropAndInterpolation(_AnyFilter):
    """RandomResizedCrop, whose interpolation may be "random"."""

    _name = "random_resized_crop"

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: object = "bilinear",
        *,
        pillow: int = 13,
    ) -> None:
        super().__init__(size, interpolation, pillow)
        self.scale = _range("scale", scale)
        self.ratio = _range("ratio", ratio)


class ResizeKeepRatio(_AnyFilter):
    """Resizes to cover `size`, or with longest=1 to fit in it, and may scale or stretch that."""

    _name = "timm.resize_keep_ratio"

    def __init__(
        self,
        size: int | Sequence[int],
        longest: float = 0.0,
        interpolation: object = "bilinear",
        random_scale_prob: float = 0.0,
        random_scale_range: Sequence[float] = (0.85, 1.05),
        random_scale_area: bool = False,
        random_aspect_prob: float = 0.0,
        random_aspect_range: Sequence[float] = (0.9, 1.11),
        *,
        pillow: int = 13,
    ) -> None:
        super().__init__(size, interpolation, pillow)
        self.longest = real("longest", longest)
        self.random_scale_prob = real("random_scale_prob", random_scale_prob)
        self.random_scale_range = _range("random_scale_range", random_scale_range)
        self.random_scale_area = flag("random_scale_area", random_scale_area)
        self.random_aspect_prob = real("random_aspect_prob", random_aspect_prob)
        self.random_aspect_range = _range("random_aspect_range", random_aspect_range)

    @property
    def _random(self) -> bool:  # type: ignore[override]
        return len(self.interpolation) > 1 or self.random_scale_prob + self.random_aspect_prob > 0


class _CropOrPad(Operation):
    def __init__(
        self, size: int | Sequence[int], fill: Fill = 0, padding_mode: str = "constant"
    ) -> None:
        self.size = two_sides(size)
        self.fill = fill_levels(fill)
        self.padding_mode = text("padding_mode", padding_mode)


class CenterCropOrPad(_CropOrPad):
    """Cuts or pads each side to `size`, about the middle."""

    _name = "timm.center_crop_or_pad"


class RandomCropOrPad(_CropOrPad):
    """Cuts or pads each side to `size`, at a random place."""

    _name = "timm.random_crop_or_pad"
    _random = True


class RandomPad(Operation):
    """Pads a side that is shorter than `input_size`, at a random place."""

    _name = "timm.random_pad"
    _random = True

    def __init__(self, input_size: int | Sequence[int], fill: Fill = 0) -> None:
        self.input_size = two_sides(input_size)
        self.fill = fill_levels(fill)


class TrimBorder(Operation):
    """Cuts `border_size` pixels off each side."""

    _name = "pad"

    def __init__(self, border_size: int) -> None:
        self.border_size = integer("border_size", border_size)
        if self.border_size < 0:  # which would pad
            raise ArgumentError(f"border_size must not be negative, as {border_size} is")

    def _message(self) -> dict[str, Any]:
        return {self._name: {"padding": -self.border_size}}


# ---- Translation ----


@translates("RandomResizedCropAndInterpolation", _MODULE)
def _random_resized_crop(pipeline: Pipeline, step: Any) -> None:
    pipeline.require_pillow(step)
    crop = RandomResizedCropAndInterpolation(
        step.size, step.scale, step.ratio, step.interpolation, pillow=installed_pillow()
    )
    pipeline.add(crop, crop.size)


@translates("ResizeKeepRatio", _MODULE)
def _resize_keep_ratio(pipeline: Pipeline, step: Any) -> None:
    pipeline.require_pillow(step)
    scale = step.random_scale_prob, step.random_scale_range, step.random_scale_area
    aspect = step.random_aspect_prob, step.random_aspect_range
    pipeline.add(
        ResizeKeepRatio(
            step.size, step.longest, step.interpolation, *scale, *aspect, pillow=installed_pillow()
        )
    )


@translates("CenterCropOrPad", _MODULE)
@translates("RandomCropOrPad", _MODULE)
def _crop_or_pad(pipeline: Pipeline, step: Any) -> None:
    kind = CenterCropOrPad if type(step).__name__ == "CenterCropOrPad" else RandomCropOrPad
    fill, _ = translate_fill(pipeline, step, step.padding_mode == "constant")
    crop = kind(step.size, fill, step.padding_mode)
    pipeline.add(crop, crop.size)


@translates("RandomPad", _MODULE)
def _random_pad(pipeline: Pipeline, step: Any) -> None:
    pad = RandomPad(step.input_size, translate_fill(pipeline, step)[0])
    pipeline.add(pad, pad.input_size)


@translates("TrimBorder", _MODULE)
def _trim_border(pipeline: Pipeline, step: Any) -> None:
    pipeline.add(TrimBorder(step.border_size))


translates("MaybeToTensor", _MODULE)(to_unit_floats)
translates("MaybePILToTensor", _MODULE)(to_levels)
translates("ToNumpy", _MODULE)(to_levels)
