"""The rules by which Albumentations' steps filter boxes and keypoints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._arguments import flag, real, text
from ..._errors import ArgumentError, UnsupportedError
from .._base import Operation

_BOX_FORMATS = "pascal_voc", "coco", "yolo", "albumentations"


class BboxParams(Operation):
    """After each step, clips the boxes and removes the objects that are left with too little.

    `format` is the one that boxes are delivered in. Objects go from every column that has a value
    per object, so `label_fields` changes nothing.
    """

    _name = "albumentations.BboxParams"
    _moves_pixels = False

    def __init__(
        self,
        format: str = "pascal_voc",
        label_fields: Sequence[str] | None = None,
        min_area: float = 0.0,
        min_visibility: float = 0.0,
        min_width: float = 0.0,
        min_height: float = 0.0,
        check_each_transform: bool = True,
        clip: bool = False,
        filter_invalid_bboxes: bool = False,
        max_accept_ratio: float | None = None,
    ) -> None:
        self.format = text("format", format)
        if self.format not in _BOX_FORMATS:
            raise ArgumentError(f"format must be one of {', '.join(_BOX_FORMATS)}, not {format}")
        self.min_area = real("min_area", min_area)
        self.min_visibility = real("min_visibility", min_visibility)
        self.min_width = real("min_width", min_width)
        self.min_height = real("min_height", min_height)
        self.check_each_transform = flag("check_each_transform", check_each_transform)
        self.clip = flag("clip", clip)
        self.filter_invalid_bboxes = flag("filter_invalid_bboxes", filter_invalid_bboxes)
        ratio = max_accept_ratio
        self.max_accept_ratio = None if ratio is None else real("max_accept_ratio", ratio)


class KeypointParams(Operation):
    """With `remove_invisible`, a keypoint outside the image or in a hole gets the visibility 0.

    None is removed and none has an angle, so `label_fields` and `angle_in_degrees` change nothing.
    """

    _name = "albumentations.KeypointParams"
    _moves_pixels = False

    def __init__(
        self,
        format: str = "xy",
        label_fields: Sequence[str] | None = None,
        remove_invisible: bool = True,
        angle_in_degrees: bool = True,
        check_each_transform: bool = True,
    ) -> None:
        if text("format", format) != "xy":
            raise UnsupportedError(f'the format of keypoints must be "xy", not "{format}"')
        self.remove_invisible = flag("remove_invisible", remove_invisible)
        self.check_each_transform = flag("check_each_transform", check_each_transform)


# ---- Translation ----


def rules_of(compose: Any) -> list[Operation]:
    """The steps for the bbox_params and keypoint_params of Albumentations' Compose."""
    kinds = {"bboxes": BboxParams, "keypoints": KeypointParams}
    return [kinds[name](**vars(each.params)) for name, each in compose.processors.items()]
