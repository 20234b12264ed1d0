"""torchvision's steps for boxes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._arguments import integer, real, text
from .._errors import ArgumentError
from ._base import Operation
from ._translation import V2, Pipeline, translates


class RandomIoUCrop(Operation):
    """Crops so that some box overlaps the crop by at least one of `sampler_options`.

    Objects whose middles are outside get empty boxes, for SanitizeBoundingBoxes to remove.
    """

    _name = "random_iou_crop"
    _random = True

    def __init__(
        self,
        min_scale: float = 0.3,
        max_scale: float = 1.0,
        min_aspect_ratio: float = 0.5,
        max_aspect_ratio: float = 2.0,
        sampler_options: Sequence[float] | None = None,
        trials: int = 40,
    ) -> None:
        self.scale = real("min_scale", min_scale), real("max_scale", max_scale)
        least = real("min_aspect_ratio", min_aspect_ratio)
        self.aspect_ratio = least, real("max_aspect_ratio", max_aspect_ratio)
        self.sampler_options = None
        if sampler_options is not None:
            self.sampler_options = tuple(real("sampler_options", each) for each in sampler_options)
        if self.sampler_options == ():  # which the wire reads as the default
            raise ArgumentError("sampler_options must not be empty")
        self.trials = integer("trials", trials)


class SanitizeBoundingBoxes(Operation):
    """Removes the objects whose boxes are too small or reach outside the image.

    They go from every column that has a value per object, so `labels_getter` changes nothing.
    """

    _name = "sanitize_bounding_boxes"
    _moves_pixels = False
    _takes_floats = True

    def __init__(
        self, min_size: float = 1.0, min_area: float = 1.0, labels_getter: object = "default"
    ) -> None:
        self.min_size = real("min_size", min_size)
        self.min_area = real("min_area", min_area)
        if 0 in (self.min_size, self.min_area):  # which the wire reads as 1
            raise ArgumentError("min_size and min_area must be at least 1, not 0")


class ClampBoundingBoxes(Operation):
    """Clips the boxes to the image."""

    _name = "clamp_bounding_boxes"
    _moves_pixels = False
    _takes_floats = True


class ConvertBoundingBoxFormat(Operation):
    """Has the boxes delivered as "XYXY", "XYWH" or "CXCYWH"."""

    _name = "convert_bounding_box_format"
    _moves_pixels = False
    _takes_floats = True

    def __init__(self, format: object) -> None:
        self.format = text("format", getattr(format, "name", format)).upper()
        if self.format not in ("XYXY", "XYWH", "CXCYWH"):
            raise ArgumentError(f"format must be XYXY, XYWH or CXCYWH, not {self.format}")


# ---- Translation ----


@translates("RandomIoUCrop", V2)
def _iou_crop(pipeline: Pipeline, step: Any) -> None:
    ratios = step.min_aspect_ratio, step.max_aspect_ratio
    pipeline.add(RandomIoUCrop(step.min_scale, step.max_scale, *ratios, step.options, step.trials))


@translates("SanitizeBoundingBoxes", V2)
def _sanitize(pipeline: Pipeline, step: Any) -> None:
    pipeline.add(SanitizeBoundingBoxes(step.min_size, step.min_area))


@translates("ClampBoundingBoxes", V2)
def _clamp(pipeline: Pipeline, step: Any) -> None:
    if getattr(step, "clamping_mode", "auto") is not None:  # the others differ for turned boxes
        pipeline.add(ClampBoundingBoxes())


@translates("ConvertBoundingBoxFormat", V2)
def _convert_format(pipeline: Pipeline, step: Any) -> None:
    pipeline.add(ConvertBoundingBoxFormat(step.format))
