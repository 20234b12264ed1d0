"""Albumentations' Normalize and ToFloat, and the translation of ToTensorV2."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._arguments import real, several
from ..._errors import UnsupportedError
from .._translation import ALBUMENTATIONS, Pipeline, refuse, translates
from ._base import Transform, copy_of, require_array


class Normalize(Transform):
    """Turns a level into (level - mean * max_pixel_value) / (std * max_pixel_value)."""

    _moves_pixels = False

    def __init__(
        self,
        mean: float | Sequence[float] = (0.485, 0.456, 0.406),
        std: float | Sequence[float] = (0.229, 0.224, 0.225),
        max_pixel_value: float = 255.0,
        normalization: str = "standard",
        p: float = 1.0,
    ) -> None:
        super().__init__(p)
        if normalization != "standard":
            raise UnsupportedError(f'normalization must be "standard", not {normalization!r}')
        self.mean = several(real, "mean", mean, (1, 3))
        self.std = several(real, "std", std, (1, 3))
        self.max_pixel_value = real("max_pixel_value", max_pixel_value)


class ToFloat(Transform):
    """Divides the levels by `max_value`, which is 255 if None."""

    _moves_pixels = False

    def __init__(self, max_value: float | None = None, p: float = 1.0) -> None:
        super().__init__(p)
        self.max_value = None if max_value is None else real("max_value", max_value)


# ---- Translation ----


def _require_certain(pipeline: Pipeline, step: Any) -> None:
    require_array(pipeline, step)
    if step.p != 1:
        raise refuse(step, "leaves the image's type to chance", "give it p=1")


@translates("Normalize", ALBUMENTATIONS)
def _normalize(pipeline: Pipeline, step: Any) -> None:
    _require_certain(pipeline, step)
    pipeline.settle()
    pipeline.to_floats = copy_of(Normalize, step)
    pipeline.dtype, pipeline.normalized = "float32", True


@translates("ToFloat", ALBUMENTATIONS)
def _to_float(pipeline: Pipeline, step: Any) -> None:
    _require_certain(pipeline, step)
    if not pipeline.floating:
        pipeline.to_floats = copy_of(ToFloat, step)
        pipeline.dtype, pipeline.normalized = "float32", step.max_value not in (None, 255)


@translates("ToTensorV2", "albumentations.pytorch")
def _to_tensor(pipeline: Pipeline, step: Any) -> None:
    """Masks have one channel, so transpose_mask changes nothing."""
    _require_certain(pipeline, step)
    pipeline.array = False
