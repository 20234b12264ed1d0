"""Normalize, and the translation of the steps that change an image's type."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from .._arguments import real, several
from ._base import Operation
from ._translation import V1, V2, Pipeline, refuse, translates


class Normalize(Operation):
    """Turns a level into (level / 255 - mean) / std, in float32. `inplace` changes nothing."""

    _name = "normalize"
    _moves_pixels = False

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self.mean = several(real, "mean", mean, (1, 3))
        self.std = several(real, "std", std, (1, 3))


class _ReciprocalNormalize(Normalize):
    """Levels are multiplied by 1 / 255, not divided by 255."""

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        super().__init__(mean, std)
        self.reciprocal = True


# ---- Translation ----


def _convert(
    pipeline: Pipeline, step: Any, dtype: object, kind: type[Normalize], scale: bool = True
) -> None:
    name = str(dtype).removeprefix("torch.")
    if name == pipeline.dtype:
        return
    if pipeline.dtype == "uint8" and name == "float32" and scale:
        pipeline.to_floats = kind(0, 1)
    elif pipeline.dtype != "float32" or name not in ("float16", "bfloat16"):
        raise refuse(
            step,
            f"turns {_held(pipeline)} into {dtype}" + ("" if scale else " without scaling"),
            "scale to torch.float32, and give the loader dtype= for anything narrower",
        )
    pipeline.dtype = name


def _held(pipeline: Pipeline) -> str:
    return f"torch.{pipeline.dtype}" if pipeline.dtype else "a Pillow image"


@translates("PILToTensor", V2)
@translates("ToImage", V2)
def to_levels(pipeline: Pipeline, step: Any) -> None:
    if pipeline.dtype is None:
        pipeline.dtype = "uint8"


@translates("ToTensor", V2)
def to_unit_floats(pipeline: Pipeline, step: Any) -> None:
    if pipeline.dtype is None:
        pipeline.dtype = "uint8"
        _convert(pipeline, step, sys.modules["torch"].get_default_dtype(), Normalize)


@translates("ToTensor", V1)
@translates("PILToTensor", V1)
def _from_pillow(pipeline: Pipeline, step: Any) -> None:
    """v1 raises on a tensor, where v2 passes it through."""
    if pipeline.dtype is not None:
        raise refuse(step, "is given a tensor", "remove it")
    (to_unit_floats if type(step).__name__ == "ToTensor" else to_levels)(pipeline, step)


@translates("ConvertImageDtype", V1)
def _convert_v1(pipeline: Pipeline, step: Any) -> None:
    _convert(pipeline, step, step.dtype, Normalize)


@translates("ConvertImageDtype", V2)
def _convert_v2(pipeline: Pipeline, step: Any) -> None:
    _convert(pipeline, step, step.dtype, _ReciprocalNormalize)


def _dtypes_by_type(pipeline: Pipeline, step: Any) -> object:
    """Notes the dtype of masks, and returns that of the image."""
    tv_tensors, others = sys.modules["torchvision.tv_tensors"], step.dtype.get("others")
    if pipeline.dtype and not step.dtype.keys() & {pipeline.image_type(), "others"}:
        raise refuse(step, "has no dtype for the image", 'add one for its type, or for "others"')
    for name in ("BoundingBoxes", "KeyPoints"):
        if str(step.dtype.get(getattr(tv_tensors, name, ""), others)) not in (
            "None",
            "torch.float32",
        ):
            raise refuse(step, "has a dtype for boxes or keypoints", "leave them in float32")
    pipeline.mask_dtype = step.dtype.get(tv_tensors.Mask, others) or pipeline.mask_dtype
    return step.dtype.get(pipeline.image_type(), others)


@translates("ToDtype", V2)
def _to_dtype(pipeline: Pipeline, step: Any) -> None:
    dtype = _dtypes_by_type(pipeline, step) if isinstance(step.dtype, dict) else step.dtype
    if pipeline.dtype is not None and dtype is not None:  # it passes Pillow images through
        _convert(pipeline, step, dtype, _ReciprocalNormalize, step.scale)


@translates("Normalize", V1, V2)
def _normalize(pipeline: Pipeline, step: Any) -> None:
    if pipeline.dtype != "float32":
        raise refuse(step, f"is given {_held(pipeline)}", "give it float32, as ToTensor does")
    if pipeline.normalized:
        raise refuse(step, "is applied twice", "merge the two")
    kind = type(pipeline.to_floats) if isinstance(pipeline.to_floats, Normalize) else Normalize
    pipeline.to_floats = normalize = kind(step.mean, step.std)
    pipeline.normalized = True
    pipeline.require_channels(step, max(len(normalize.mean), len(normalize.std)))
