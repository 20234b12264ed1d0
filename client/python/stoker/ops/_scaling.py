"""torchvision's borders, and its resizes to a random size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._arguments import integer, real, several, text
from ._base import Operation, interpolation_name, pillow_rule
from ._fill import Fill, fill_levels, translate_fill
from ._translation import V1, V2, Pipeline, translates


class Pad(Operation):
    """Adds a border. A negative side is cut off."""

    _name = "pad"

    def __init__(
        self,
        padding: int | Sequence[int],
        fill: Fill = 0,
        padding_mode: str = "constant",
        *,
        mask_fill: int | None = None,
    ) -> None:
        self.padding = several(integer, "padding", padding, (1, 2, 4))
        self.fill = fill_levels(fill)
        self.padding_mode = text("padding_mode", padding_mode)
        self.mask_fill = None if mask_fill is None else integer("mask_fill", mask_fill)


class RandomZoomOut(Operation):
    """With probability `p`, puts the image anywhere on a ground `side_range` times its size."""

    _name = "random_zoom_out"
    _random = True

    def __init__(
        self,
        fill: Fill = 0,
        side_range: Sequence[float] = (1.0, 4.0),
        p: float = 0.5,
        *,
        mask_fill: int | None = None,
    ) -> None:
        self.fill = fill_levels(fill)
        self.side_range = several(real, "side_range", side_range, (2,))
        self.p = real("p", p)
        self.mask_fill = None if mask_fill is None else integer("mask_fill", mask_fill)


class RandomScaling(Operation):
    """A resize to a random size, which keeps the aspect ratio."""

    _random = True

    def __init__(self, interpolation: object, antialias: bool | None, pillow: int) -> None:
        self.interpolation = interpolation_name(interpolation, antialias)
        self.resizer = pillow_rule(pillow)


class ScaleJitter(RandomScaling):
    """Resizes to fit `target_size`, which is (width, height), times a scale in `scale_range`."""

    _name = "scale_jitter"

    def __init__(
        self,
        target_size: Sequence[int],
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: object = "bilinear",
        antialias: bool | None = True,
        *,
        pillow: int = 13,
    ) -> None:
        self.target_size = several(integer, "target_size", target_size, (2,))
        self.scale_range = several(real, "scale_range", scale_range, (2,))
        super().__init__(interpolation, antialias, pillow)


class RandomShortestSize(RandomScaling):
    """Resizes the shorter side to one of `min_size`, unless the longer would pass `max_size`."""

    _name = "random_shortest_size"

    def __init__(
        self,
        min_size: int | Sequence[int],
        max_size: int | None = None,
        interpolation: object = "bilinear",
        antialias: bool | None = True,
        *,
        pillow: int = 13,
    ) -> None:
        sizes = min_size if isinstance(min_size, Sequence) else [min_size]
        self.min_size = tuple(integer("min_size", size) for size in sizes)
        self.max_size = None if max_size is None else integer("max_size", max_size)
        super().__init__(interpolation, antialias, pillow)


class RandomResize(RandomScaling):
    """Resizes the shorter side to at least `min_size`, and less than `max_size`."""

    _name = "random_resize"

    def __init__(
        self,
        min_size: int,
        max_size: int,
        interpolation: object = "bilinear",
        antialias: bool | None = True,
        *,
        pillow: int = 13,
    ) -> None:
        self.min_size = integer("min_size", min_size)
        self.max_size = integer("max_size", max_size)
        super().__init__(interpolation, antialias, pillow)


# ---- Translation ----


@translates("Pad", V1, V2)
def _pad(pipeline: Pipeline, step: Any) -> None:
    fill, mask_fill = translate_fill(pipeline, step, step.padding_mode == "constant")
    pad = Pad(step.padding, fill, step.padding_mode, mask_fill=mask_fill)
    pipeline.add(pad, pipeline.least_size if min(pad.padding) >= 0 else None)


@translates("RandomZoomOut", V2)
def _random_zoom_out(pipeline: Pipeline, step: Any) -> None:
    fill, mask_fill = translate_fill(pipeline, step)
    zoom = RandomZoomOut(fill, step.side_range, step.p, mask_fill=mask_fill)
    pipeline.add(zoom, pipeline.least_size)


@translates("ScaleJitter", V2)
def _scale_jitter(pipeline: Pipeline, step: Any) -> None:
    pipeline.add_resize(step, ScaleJitter(step.target_size, step.scale_range, step.interpolation))


@translates("RandomShortestSize", V2)
def _random_shortest_size(pipeline: Pipeline, step: Any) -> None:
    pipeline.add_resize(step, RandomShortestSize(step.min_size, step.max_size, step.interpolation))


@translates("RandomResize", V2)
def _random_resize(pipeline: Pipeline, step: Any) -> None:
    pipeline.add_resize(step, RandomResize(step.min_size, step.max_size, step.interpolation))
