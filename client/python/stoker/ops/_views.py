"""torchvision's steps that make several views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._arguments import flag
from ._base import Operation, two_sides
from ._translation import V1, V2, Pipeline, translates


class FiveCrop(Operation):
    """Five views: the top left, top right, bottom left and bottom right corners, and the middle.

    The steps after it run on each view, and draw the same for all.
    """

    _name = "five_crop"
    _takes_floats = True

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = two_sides(size)

    def _view_count(self) -> int:
        return 5


class TenCrop(Operation):
    """FiveCrop's views, and then those of the image flipped across, or else down."""

    _name = "ten_crop"
    _takes_floats = True

    def __init__(self, size: int | Sequence[int], vertical_flip: bool = False) -> None:
        self.size = two_sides(size)
        self.vertical_flip = flag("vertical_flip", vertical_flip)

    def _view_count(self) -> int:
        return 10


# ---- Translation ----


@translates("FiveCrop", V1, V2)
def _five_crop(pipeline: Pipeline, step: Any) -> None:
    crop = FiveCrop(step.size)
    pipeline.add(crop, crop.size)


@translates("TenCrop", V1, V2)
def _ten_crop(pipeline: Pipeline, step: Any) -> None:
    crop = TenCrop(step.size, step.vertical_flip)
    pipeline.add(crop, crop.size)
