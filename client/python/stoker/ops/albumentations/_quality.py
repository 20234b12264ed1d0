"""Albumentations' blurs, sharpening, noise and lossy compression."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..._arguments import flag, integer, real, several
from ..._errors import UnsupportedError
from ._base import translated
from ._pixels import Limit, RandomPixelTransform, WholeLimit, one_of, reaching

_MAX_WINDOW = 255


def _require_window(side: int) -> None:
    """Albumentations has no limit, so a translation has to meet it before the daemon does."""
    if side > _MAX_WINDOW:
        raise UnsupportedError(f"a window's side is at most {_MAX_WINDOW}, not {side}")


def _odd_sides(limit: WholeLimit) -> tuple[int, int]:
    """Mends a range as Albumentations does: a side is odd, and at least 3."""
    ends = (3, *several(integer, "blur_limit", limit, (1, 2)))[-2:]
    least, most = (max(end, 3) | 1 for end in ends)
    _require_window(most)
    return min(least, most), most


@translated
class Blur(RandomPixelTransform):
    """Takes the mean of a square window with an odd side."""

    def __init__(self, blur_limit: WholeLimit = (3, 7), p: float = 0.5) -> None:
        super().__init__(p)
        self.blur_limit = _odd_sides(blur_limit)


@translated
class MedianBlur(Blur):
    """Takes the median of a square window with an odd side."""


@translated
class MotionBlur(Blur):
    """Takes the mean along a line in a square window. A direction shortens half of the line."""

    def __init__(
        self,
        blur_limit: WholeLimit = (3, 7),
        allow_shifted: bool = True,
        angle_range: Sequence[float] = (0, 360),
        direction_range: Sequence[float] = (-1.0, 1.0),
        p: float = 0.5,
    ) -> None:
        super().__init__(blur_limit, p)
        self.allow_shifted = flag("allow_shifted", allow_shifted)
        self.angle_range = several(real, "angle_range", angle_range, (2,))
        self.direction_range = several(real, "direction_range", direction_range, (2,))


@translated
class GaussianBlur(RandomPixelTransform):
    """Blurs with a bell curve. A side of 0 makes the window reach 3.5 sigmas each way."""

    def __init__(
        self, blur_limit: WholeLimit = 0, sigma_limit: Limit = (0.5, 3.0), p: float = 0.5
    ) -> None:
        super().__init__(p)
        self.blur_limit = reaching(integer, "blur_limit", blur_limit, 0)
        self.sigma_limit = reaching(real, "sigma_limit", sigma_limit, 0.0)
        by_sigma = 0 if self.blur_limit[0] else 7 * math.ceil(self.sigma_limit[1]) + 1
        _require_window(max(self.blur_limit[1], by_sigma))


@translated
class Sharpen(RandomPixelTransform):
    """Mixes in a sharpened image: by a 3 x 3 kernel, or by the difference from a Gaussian blur."""

    def __init__(
        self,
        alpha: Sequence[float] = (0.2, 0.5),
        lightness: Sequence[float] = (0.5, 1.0),
        method: str = "kernel",
        kernel_size: int = 5,
        sigma: float = 1.0,
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.alpha = tuple(sorted(several(real, "alpha", alpha, (2,))))
        self.lightness = tuple(sorted(several(real, "lightness", lightness, (2,))))
        self.method = one_of("method", method, "kernel", "gaussian")
        self.kernel_size = integer("kernel_size", kernel_size)
        self.sigma = real("sigma", sigma)


@translated
class GaussNoise(RandomPixelTransform):
    """Adds normal noise, whose deviation and mean are shares of 255.

    With a `noise_scale_factor` below 1, the noise is made that much smaller and then enlarged.
    """

    def __init__(
        self,
        std_range: Sequence[float] = (0.2, 0.44),
        mean_range: Sequence[float] = (0.0, 0.0),
        per_channel: bool = True,
        noise_scale_factor: float = 1,
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.std_range = several(real, "std_range", std_range, (2,))
        self.mean_range = several(real, "mean_range", mean_range, (2,))
        self.per_channel = flag("per_channel", per_channel)
        self.noise_scale_factor = real("noise_scale_factor", noise_scale_factor)


@translated
class ISONoise(RandomPixelTransform):
    """Adds a camera sensor's noise: normal to the hue, and Poisson's to the lightness."""

    def __init__(
        self,
        color_shift: Sequence[float] = (0.01, 0.05),
        intensity: Sequence[float] = (0.1, 0.5),
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.color_shift = several(real, "color_shift", color_shift, (2,))
        self.intensity = several(real, "intensity", intensity, (2,))

    def _channels(self) -> int:
        return 3


@translated
class ImageCompression(RandomPixelTransform):
    """Saves the image as a JPEG or a WebP, and loads it again."""

    def __init__(
        self,
        compression_type: str = "jpeg",
        quality_range: Sequence[int] = (99, 100),
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.compression_type = one_of("compression_type", compression_type, "jpeg", "webp")
        self.quality_range = several(integer, "quality_range", quality_range, (2,))
