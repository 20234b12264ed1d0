"""Albumentations' changes of brightness, contrast and colour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._arguments import flag, integer, real, several
from ..._errors import ArgumentError
from .._translation import ALBUMENTATIONS, Pipeline, refuse, translates
from ._base import add_transform, copy_of, symmetric, translated
from ._pixels import Limit, PixelTransform, RandomPixelTransform, WholeLimit, one_of, reaching


@translated
class RandomBrightnessContrast(RandomPixelTransform):
    """Multiplies levels by 1 + contrast, and adds the brightness times 255 or times their mean."""

    def __init__(
        self,
        brightness_limit: Limit = (-0.2, 0.2),
        contrast_limit: Limit = (-0.2, 0.2),
        brightness_by_max: bool = True,
        ensure_safe_range: bool = False,
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.brightness_limit = symmetric(real, "brightness_limit", brightness_limit)
        self.contrast_limit = symmetric(real, "contrast_limit", contrast_limit)
        self.brightness_by_max = flag("brightness_by_max", brightness_by_max)
        self.ensure_safe_range = flag("ensure_safe_range", ensure_safe_range)


@translated
class HueSaturationValue(RandomPixelTransform):
    """Shifts each channel of OpenCV's HSV, in which a turn is 180 hues. Grey stays grey."""

    def __init__(
        self,
        hue_shift_limit: Limit = (-20, 20),
        sat_shift_limit: Limit = (-30, 30),
        val_shift_limit: Limit = (-20, 20),
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.hue_shift_limit = symmetric(real, "hue_shift_limit", hue_shift_limit)
        self.sat_shift_limit = symmetric(real, "sat_shift_limit", sat_shift_limit)
        self.val_shift_limit = symmetric(real, "val_shift_limit", val_shift_limit)


@translated
class RGBShift(RandomPixelTransform):
    """Adds a number to each channel. Limits within (-1, 1) are shares of 255."""

    def __init__(
        self,
        r_shift_limit: Limit = (-20, 20),
        g_shift_limit: Limit = (-20, 20),
        b_shift_limit: Limit = (-20, 20),
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.r_shift_limit = symmetric(real, "r_shift_limit", r_shift_limit)
        self.g_shift_limit = symmetric(real, "g_shift_limit", g_shift_limit)
        self.b_shift_limit = symmetric(real, "b_shift_limit", b_shift_limit)


@translated
class RandomGamma(RandomPixelTransform):
    """Raises levels / 255 to a power, whose limits are in hundredths."""

    def __init__(self, gamma_limit: Limit = (80, 120), p: float = 0.5) -> None:
        super().__init__(p)
        self.gamma_limit = reaching(real, "gamma_limit", gamma_limit, 1.0)


@translated
class ColorJitter(RandomPixelTransform):
    """Changes brightness, contrast, saturation and hue in a random order."""

    def __init__(
        self,
        brightness: Limit = (0.8, 1.2),
        contrast: Limit = (0.8, 1.2),
        saturation: Limit = (0.8, 1.2),
        hue: Limit = (-0.5, 0.5),
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.brightness = _factors("brightness", brightness)
        self.contrast = _factors("contrast", contrast)
        self.saturation = _factors("saturation", saturation)
        self.hue = symmetric(real, "hue", hue)


def _factors(name: str, limit: Limit) -> tuple[float, ...]:
    ends = several(real, name, limit, (1, 2))
    if len(ends) == 2:
        return ends
    if ends[0] < 0:
        raise ArgumentError(f"{name} must not be negative, and is {ends[0]:g}")
    return max(1 - ends[0], 0), 1 + ends[0]


class ToGray(PixelTransform):
    """Makes three equal channels, or one. Of Albumentations' methods, "pca" is missing."""

    def __init__(
        self, num_output_channels: int = 3, method: str = "weighted_average", p: float = 0.5
    ) -> None:
        super().__init__(p)
        self.num_output_channels = integer("num_output_channels", num_output_channels)
        methods = "weighted_average", "from_lab", "desaturation", "average", "max"
        self.method = one_of("method", method, *methods)


@translated
class Solarize(RandomPixelTransform):
    """Inverts the levels from a threshold up, which is a share of 255."""

    def __init__(self, threshold_range: Sequence[float] = (0.5, 0.5), p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold_range = several(real, "threshold_range", threshold_range, (2,))


@translated
class Posterize(RandomPixelTransform):
    """Keeps the top bits of each level: a number, a range, or three ranges, by channel."""

    def __init__(self, num_bits: WholeLimit | Sequence[WholeLimit] = 4, p: float = 0.5) -> None:
        super().__init__(p)
        each = num_bits if isinstance(num_bits, Sequence) and len(num_bits) == 3 else [num_bits]
        ranges = [several(integer, "num_bits", bits, (1, 2)) for bits in each]
        self.num_bits = tuple(end for ends in ranges for end in (min(ends), max(ends)))

    def _channels(self) -> int:
        return len(self.num_bits) // 2


@translated
class InvertImg(PixelTransform):
    """Takes each level from 255."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)


@translated
class ChannelShuffle(RandomPixelTransform):
    """Puts the channels in a random order."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)


@translated
class CLAHE(RandomPixelTransform):
    """Equalises the L of L*a*b* tile by tile, with limited contrast. The grid is (across, down)."""

    def __init__(
        self, clip_limit: Limit = 4.0, tile_grid_size: Sequence[int] = (8, 8), p: float = 0.5
    ) -> None:
        super().__init__(p)
        self.clip_limit = reaching(real, "clip_limit", clip_limit, 1.0)
        self.tile_grid_size = several(integer, "tile_grid_size", tile_grid_size, (2,))


class Equalize(PixelTransform):
    """Flattens the histogram of each channel, or of the Y of YCrCb. It takes no mask."""

    def __init__(self, mode: str = "cv", by_channels: bool = True, *, p: float = 0.5) -> None:
        super().__init__(p)
        self.mode = one_of("mode", mode, "cv", "pil")
        self.by_channels = flag("by_channels", by_channels)


# ---- Translation ----


@translates("ToGray", ALBUMENTATIONS)
def _to_gray(pipeline: Pipeline, step: Any) -> None:
    channels = step.num_output_channels
    if channels not in (1, 3):
        raise refuse(step, f"makes {channels} channels", "ask for 1 or 3")
    if channels == 1 and step.p != 1 and not pipeline.gray:
        raise refuse(step, "leaves one channel by chance", "pass p=1 or num_output_channels=3")
    add_transform(pipeline, step, copy_of(ToGray, step))
    pipeline.gray |= channels == 1


@translates("Equalize", ALBUMENTATIONS)
def _equalize(pipeline: Pipeline, step: Any) -> None:
    if step.mask is not None or step.mask_params:
        raise refuse(step, "has a mask", "remove mask and mask_params")
    add_transform(pipeline, step, copy_of(Equalize, step))
