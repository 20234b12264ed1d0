"""The colour of the parts that a step adds to an image, and the value of those of a mask."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, Union

from .._arguments import real, several
from ._translation import MOVE_UP, Pipeline, refuse

Fill = Union[float, Sequence[float], None]


def fill_levels(fill: Fill) -> tuple[int, ...]:
    return tuple(map(int, several(real, "fill", 0 if fill is None else fill, (1, 3))))


# ---- Translation ----


def _fills_by_type(pipeline: Pipeline, fills: dict[object, Fill]) -> tuple[Fill, int | None]:
    tv_tensors = sys.modules["torchvision.tv_tensors"]
    held = pipeline.image_type()
    for_masks = fill_levels(fills.get(tv_tensors.Mask, fills.get("others")))
    return fills.get(held, fills.get("others")), for_masks[0] if len(for_masks) == 1 else None


def translate_fill(
    pipeline: Pipeline, step: Any, used: bool = True
) -> tuple[tuple[int, ...] | None, int | None]:
    """The levels that `step` fills the image with, and its mask_fill. Either may be None."""
    fill, mask_fill = step.fill, None
    if hasattr(step, "_fill"):  # v2
        fill, mask_fill = _fills_by_type(pipeline, step._fill)
    values = () if fill is None else several(real, "fill", fill, (1, 3))
    if used and pipeline.floating and (pipeline.normalized or any(values)):
        raise refuse(step, "fills a float tensor with a value that is not a level", MOVE_UP)
    levels = tuple(map(int, values))
    if not all(0 <= level <= 255 for level in levels):
        raise refuse(step, "has a fill that is not a level", "give it one from 0 to 255")
    pipeline.require_channels(step, len(levels))
    return levels or None, mask_fill
