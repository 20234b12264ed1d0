"""torchvision's photometric steps, and Pillow's blur."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Union

from .._arguments import integer, real, several
from .._errors import ArgumentError
from ._base import Operation
from ._translation import V1, V2, Pipeline, chance, refuse, translates

Spread = Union[float, Sequence[float], None]


class _Photometric(Operation):
    _random = True
    _moves_pixels = False

    tensor: bool | None = None  # a translation sets it; see proto/ops/color.proto


class _ByChance(_Photometric):
    def __init__(self, p: float = 0.5) -> None:
        self.p = real("p", p)


def _around(name: str, spread: Spread, middle: float) -> tuple[float, ...] | None:
    """A range of ColorJitter, or None if it would change nothing."""
    ends = several(real, name, 0 if spread is None else spread, (1, 2))
    if len(ends) == 1:
        if ends[0] < 0:
            raise ArgumentError(f"{name} must not be negative, as {ends[0]} is")
        ends = max(middle - ends[0], 0.0) if middle else -ends[0], middle + ends[0]
    return None if ends == (middle, middle) else ends


def _ends(name: str, value: object, convert: Any = real) -> tuple[Any, Any]:
    ends = several(convert, name, value, (1, 2))
    return ends[0], ends[-1]


class ColorJitter(_Photometric):
    """Changes four properties in a random order, each by a factor from (min, max).

    One number x stands for (max(0, 1 - x), 1 + x), and for the hue (-x, x) of a turn.
    """

    _name = "color_jitter"

    def __init__(
        self, brightness: Spread = 0, contrast: Spread = 0, saturation: Spread = 0, hue: Spread = 0
    ) -> None:
        self.brightness = _around("brightness", brightness, 1)
        self.contrast = _around("contrast", contrast, 1)
        self.saturation = _around("saturation", saturation, 1)
        self.hue = _around("hue", hue, 0)


class RandomPhotometricDistort(_Photometric):
    """SSD's distortion: four changes and a shuffle of the channels, each with probability `p`."""

    _name = "random_photometric_distort"

    def __init__(
        self,
        brightness: Sequence[float] = (0.875, 1.125),
        contrast: Sequence[float] = (0.5, 1.5),
        saturation: Sequence[float] = (0.5, 1.5),
        hue: Sequence[float] = (-0.05, 0.05),
        p: float = 0.5,
    ) -> None:
        self.brightness = several(real, "brightness", brightness, (2,))
        self.contrast = several(real, "contrast", contrast, (2,))
        self.saturation = several(real, "saturation", saturation, (2,))
        self.hue = several(real, "hue", hue, (2,))
        self.p = real("p", p)


class RandomChannelPermutation(_Photometric):
    """Puts the channels in a random order."""

    _name = "random_channel_permutation"


class Grayscale(_Photometric):
    """Turns the image grey, in one channel or in three equal ones."""

    _name = "grayscale"
    _random = False

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = integer("num_output_channels", num_output_channels)


class RandomGrayscale(_ByChance):
    """Turns the image grey with probability `p`, and keeps its number of channels."""

    _name = "random_grayscale"

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)


class RandomInvert(_ByChance):
    """Takes each level from 255, with probability `p`."""

    _name = "random_invert"


class RandomPosterize(_ByChance):
    """Keeps the top `bits` of each level, with probability `p`."""

    _name = "random_posterize"

    def __init__(self, bits: int, p: float = 0.5) -> None:
        self.bits = integer("bits", bits)
        super().__init__(p)


class RandomSolarize(_ByChance):
    """Inverts the levels from `threshold` (of 255) up, with probability `p`."""

    _name = "random_solarize"

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        self.threshold = real("threshold", threshold)
        super().__init__(p)


class RandomAdjustSharpness(_ByChance):
    """Smooths (a factor below 1) or sharpens (above 1), with probability `p`."""

    _name = "random_adjust_sharpness"

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        self.sharpness_factor = real("sharpness_factor", sharpness_factor)
        super().__init__(p)


class RandomAutocontrast(_ByChance):
    """Stretches each channel to span 0 to 255, with probability `p`."""

    _name = "random_autocontrast"


class RandomEqualize(_ByChance):
    """Flattens each channel's histogram, with probability `p`."""

    _name = "random_equalize"


class GaussianBlur(_Photometric):
    """Blurs by a kernel of (width, height), with a deviation from `sigma`. Edges reflect."""

    _name = "gaussian_blur"

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] = (0.1, 2.0)
    ) -> None:
        self.kernel_size = _ends("kernel_size", kernel_size, integer)
        self.sigma = _ends("sigma", sigma)


class PillowBlur(_Photometric):
    """Pillow's ImageFilter.GaussianBlur with a radius from (min, max), as DINO and MoCo have it."""

    _name = "pillow_blur"

    def __init__(self, radius: float | Sequence[float] = (0.1, 2.0)) -> None:
        self.radius = _ends("radius", radius)


class JPEG(_Photometric):
    """Saves the image as a JPEG and loads it again, at a quality from (min, max), both included."""

    _name = "jpeg"

    def __init__(self, quality: int | Sequence[int]) -> None:
        self.quality = _ends("quality", quality, integer)


# ---- Translation ----


def _add(pipeline: Pipeline, step: Any, ours: _Photometric, two_roundings: bool) -> None:
    if pipeline.array:
        raise refuse(step, "is given a NumPy array", "give it a Pillow image or a tensor")
    pipeline.require_levels(step)
    if two_roundings and pipeline.dtype is not None:
        ours.tensor = True
    pipeline.add(ours)


def _same_arguments(
    kind: type[_Photometric], modules: Sequence[str], *names: str, two_roundings: bool = False
) -> None:
    """Translates a class of the same name, which keeps its arguments as attributes."""

    @translates(kind.__name__, *modules)
    def translator(pipeline: Pipeline, step: Any) -> None:
        arguments = {name: getattr(step, name) for name in names}
        if "p" in arguments:
            arguments["p"] = chance(step.p)
        _add(pipeline, step, kind(**arguments), two_roundings)


_BOTH = V1, V2
_RANGES = "brightness", "contrast", "saturation", "hue"
_same_arguments(ColorJitter, _BOTH, *_RANGES, two_roundings=True)
_same_arguments(RandomPhotometricDistort, [V2], *_RANGES, "p", two_roundings=True)
_same_arguments(RandomChannelPermutation, [V2])
_same_arguments(RandomGrayscale, _BOTH, "p", two_roundings=True)
_same_arguments(RandomInvert, _BOTH, "p")
_same_arguments(RandomPosterize, _BOTH, "bits", "p")
_same_arguments(RandomSolarize, _BOTH, "threshold", "p")
_same_arguments(RandomAdjustSharpness, _BOTH, "sharpness_factor", "p", two_roundings=True)
_same_arguments(RandomAutocontrast, _BOTH, "p", two_roundings=True)
_same_arguments(RandomEqualize, _BOTH, "p")
_same_arguments(GaussianBlur, _BOTH, "kernel_size", "sigma")
_same_arguments(JPEG, [V2], "quality")


@translates("Grayscale", V1, V2)
def _grayscale(pipeline: Pipeline, step: Any) -> None:
    _add(pipeline, step, Grayscale(step.num_output_channels), two_roundings=True)
    pipeline.gray = step.num_output_channels == 1


@translates("RGB", V2)
def _rgb(pipeline: Pipeline, step: Any) -> None:
    if pipeline.gray:
        _add(pipeline, step, Grayscale(3), two_roundings=False)
        pipeline.gray = False
