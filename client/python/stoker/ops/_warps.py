"""torchvision's warps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from .._arguments import flag, integer, real, several
from .._errors import ArgumentError
from ._base import Operation, interpolation_name
from ._fill import Fill, fill_levels, translate_fill
from ._translation import V1, V2, Pipeline, chance, refuse, translates


class Warp(Operation):
    """A random step that resamples, and may leave parts to fill."""

    _random = True
    _always_tensor: ClassVar[bool] = False  # torchvision makes one of a Pillow image first

    def __init__(self, interpolation: object, fill: Fill, mask_fill: int | None = None) -> None:
        self.interpolation = interpolation_name(interpolation, None)
        self.fill = None if fill is None else fill_levels(fill)
        self.mask_fill = None if mask_fill is None else integer("mask_fill", mask_fill)
        self.tensor: bool | None = None


def _angles(name: str, value: object, lengths: tuple[int, ...]) -> tuple[float, ...]:
    angles = several(real, name, value, (1, *lengths))
    if len(angles) == 1 and angles[0] < 0:
        raise ArgumentError(f"{name} must not be negative if it is one number")
    return (-angles[0], angles[0]) if len(angles) == 1 else angles


def _pair(name: str, value: object) -> tuple[float, ...] | None:
    return None if value is None else several(real, name, value, (2,))


class RandomAffine(Warp):
    """Turns, shifts, scales and shears about `center`. Angles are in degrees."""

    _name = "random_affine"

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: object = "nearest",
        fill: Fill = 0,
        center: Sequence[float] | None = None,
        *,
        mask_fill: int | None = None,
    ) -> None:
        self.degrees = _angles("degrees", degrees, (2,))
        self.translate = _pair("translate", translate)
        self.scale = _pair("scale", scale)
        self.shear = None if shear is None else _angles("shear", shear, (2, 4))
        self.center = _pair("center", center)
        super().__init__(interpolation, fill, mask_fill)


class RandomRotation(Warp):
    """Turns against the clock. With `expand`, the image grows so that its corners stay."""

    _name = "random_rotation"

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: object = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
        *,
        mask_fill: int | None = None,
    ) -> None:
        self.degrees = _angles("degrees", degrees, (2,))
        self.expand = flag("expand", expand)
        self.center = _pair("center", center)
        super().__init__(interpolation, fill, mask_fill)


class RandomPerspective(Warp):
    """With probability `p`, pulls each corner in by up to `distortion_scale` of half a side."""

    _name = "random_perspective"

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: object = "bilinear",
        fill: Fill = 0,
        *,
        mask_fill: int | None = None,
    ) -> None:
        self.distortion_scale = real("distortion_scale", distortion_scale)
        self.p = real("p", p)
        super().__init__(interpolation, fill, mask_fill)


class ElasticTransform(Warp):
    """Moves each pixel by noise, which is blurred by `sigma` and scaled by `alpha`."""

    _name = "elastic_transform"
    _always_tensor = True

    def __init__(
        self,
        alpha: float | Sequence[float] = 50.0,
        sigma: float | Sequence[float] = 5.0,
        interpolation: object = "bilinear",
        fill: Fill = 0,
        *,
        mask_fill: int | None = None,
    ) -> None:
        self.alpha = several(real, "alpha", alpha, (1, 2))
        self.sigma = several(real, "sigma", sigma, (1, 2))
        super().__init__(interpolation, fill, mask_fill)


# ---- Translation ----


def add_warp(pipeline: Pipeline, step: Any, warp: Warp, keeps_size: bool = True) -> None:
    """Gives `warp` the fill of `step`, and the sampling of what the pipeline holds."""
    pipeline.require_levels(step)
    warp.fill, warp.mask_fill = translate_fill(pipeline, step)
    tensor = pipeline.dtype is not None or warp._always_tensor
    if warp.interpolation == "lanczos" or (tensor and warp.interpolation == "bicubic"):
        raise refuse(step, f"has {warp.interpolation} interpolation", "choose nearest or bilinear")
    warp.tensor = True if tensor and not warp._always_tensor else None
    pipeline.add(warp, pipeline.least_size if keeps_size else None)


@translates("RandomAffine", V1, V2)
def _random_affine(pipeline: Pipeline, step: Any) -> None:
    affine = RandomAffine(
        step.degrees, step.translate, step.scale, step.shear, step.interpolation, center=step.center
    )
    add_warp(pipeline, step, affine)


@translates("RandomRotation", V1, V2)
def _random_rotation(pipeline: Pipeline, step: Any) -> None:
    rotation = RandomRotation(step.degrees, step.interpolation, step.expand, step.center)
    right_angle = len(set(rotation.degrees)) == 1 and rotation.degrees[0] % 180 == 90
    if right_angle and step.expand and pipeline.dtype is not None and not hasattr(step, "_fill"):
        raise refuse(step, "can give a tensor one more row at a right angle", "use v2's")
    add_warp(pipeline, step, rotation, keeps_size=not step.expand)


@translates("RandomPerspective", V1, V2)
def _random_perspective(pipeline: Pipeline, step: Any) -> None:
    if not 0 <= step.distortion_scale <= 1:
        raise refuse(step, "has a distortion_scale outside 0 to 1", "give it one inside")
    perspective = RandomPerspective(step.distortion_scale, chance(step.p), step.interpolation)
    add_warp(pipeline, step, perspective)


@translates("ElasticTransform", V1, V2)
def _elastic_transform(pipeline: Pipeline, step: Any) -> None:
    add_warp(pipeline, step, ElasticTransform(step.alpha, step.sigma, step.interpolation))
