"""Albumentations' steps that call cv2.resize. Only the area filter antialiases."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..._arguments import integer, real, several, wrong_type
from ._base import Transform, symmetric, translated
from ._opencv import Constant, Resizing, filter_name


@translated
class Resize(Resizing):
    """Resizes to `height` x `width`."""

    def __init__(
        self,
        height: int,
        width: int,
        interpolation: Constant = "linear",
        mask_interpolation: Constant = "nearest",
        area_for_downscale: str | None = None,
        p: float = 1,
    ) -> None:
        super().__init__(interpolation, mask_interpolation, area_for_downscale, p)
        self.height = integer("height", height)
        self.width = integer("width", width)


@translated
class RandomResizedCrop(Resizing):
    """Crops a random share of the area, of a random aspect ratio, and resizes it to `size`."""

    _random = True

    def __init__(
        self,
        size: Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Constant = "linear",
        mask_interpolation: Constant = "nearest",
        area_for_downscale: str | None = None,
        p: float = 1.0,
    ) -> None:
        super().__init__(interpolation, mask_interpolation, area_for_downscale, p)
        self.size = several(integer, "size", size, (2,))
        self.scale = several(real, "scale", scale, (2,))
        self.ratio = several(real, "ratio", ratio, (2,))


def _limit(name: str, side: object) -> int:
    return 0 if side is None else integer(name, side)


class _MaxSize(Resizing):
    def __init__(
        self,
        max_size: int | Sequence[int] | None = None,
        max_size_hw: Sequence[int | None] | None = None,
        interpolation: Constant = "linear",
        mask_interpolation: Constant = "nearest",
        area_for_downscale: str | None = None,
        p: float = 1,
    ) -> None:
        super().__init__(interpolation, mask_interpolation, area_for_downscale, p)
        count = len(max_size) if isinstance(max_size, (list, tuple)) else 1
        self.max_size = (
            None if max_size is None else several(integer, "max_size", max_size, (count,))
        )
        self.max_size_hw = (
            None if max_size_hw is None else several(_limit, "max_size_hw", max_size_hw, (2,))
        )

    def _draws(self) -> bool:
        return len(self.max_size or ()) > 1


@translated
class LongestMaxSize(_MaxSize):
    """Scales the longer side to `max_size`, or to one of several, or to fit in `max_size_hw`."""


@translated
class SmallestMaxSize(_MaxSize):
    """Scales the shorter side to `max_size`, or to one of several, or to cover `max_size_hw`."""


@translated
class RandomScale(Resizing):
    """Scales both sides by 1 plus a number from `scale_limit`."""

    _random = True

    def __init__(
        self,
        scale_limit: float | Sequence[float] = (-0.1, 0.1),
        interpolation: Constant = "linear",
        mask_interpolation: Constant = "nearest",
        area_for_downscale: str | None = None,
        p: float = 0.5,
    ) -> None:
        super().__init__(interpolation, mask_interpolation, area_for_downscale, p)
        self.scale_limit = symmetric(real, "scale_limit", scale_limit)


@translated
class Downscale(Transform):
    """Shrinks the image and enlarges it again, by nearest unless `interpolation_pair` is given."""

    _random = True
    _moves_pixels = False

    def __init__(
        self,
        scale_range: Sequence[float] = (0.25, 0.25),
        interpolation_pair: Mapping[str, Constant] | None = None,
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.scale_range = several(real, "scale_range", scale_range, (2,))
        pair = {"downscale": 0, "upscale": 0} if interpolation_pair is None else interpolation_pair
        if not isinstance(pair, Mapping) or set(pair) != {"downscale", "upscale"}:
            raise wrong_type("interpolation_pair", 'a dict of "downscale" and "upscale"', pair)
        self.downscale = filter_name(pair["downscale"], "downscale")
        self.upscale = filter_name(pair["upscale"], "upscale")
