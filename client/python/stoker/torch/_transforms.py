"""Translates torchvision's transforms into stoker.ops, where the bytes would be the same.

Types are matched exactly. torchvision is never imported: whoever has its objects has imported it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from .. import ops
from .._errors import ArgumentError, UnsupportedError


class UntranslatableError(UnsupportedError):
    """Something that only PyTorch can run: why, and the way to full speed."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy


@dataclass
class Pipeline:
    """The steps so far, and what torchvision would hold after them."""

    steps: list[ops.Operation] = field(default_factory=list)
    dtype: torch.dtype | None = None  # None while it is a Pillow image
    least_size: tuple[int, int] = (1, 1)  # no image is smaller than this
    reciprocal: bool = False  # levels were multiplied by 1 / 255, not divided by 255
    normalize: ops.Normalize | None = None
    gray: bool = False  # the image has one channel

    @property
    def floating(self) -> bool:
        return self.dtype is not None and self.dtype.is_floating_point

    def finish(self) -> list[ops.Operation]:
        """Normalize goes last: what was accepted after it commutes with it."""
        last = self.normalize
        if self.reciprocal:
            last = _ReciprocalNormalize(last or ops.Normalize(0, 1))
        return [*self.steps, last] if last else self.steps


class _ReciprocalNormalize(ops.Normalize):
    def __init__(self, plain: ops.Normalize) -> None:
        super().__init__(plain.mean, plain.std)
        self.reciprocal = True


def type_name(value: object) -> str:
    return str(getattr(value, "__qualname__", type(value).__qualname__))


def _refuse(step: object, cause: str, remedy: str) -> UntranslatableError:
    return UntranslatableError(f"{type_name(step)} {cause}", remedy)


_MOVE_UP = "move it before the step that makes a tensor"


def _require_channels(pipeline: Pipeline, step: object, channels: int = 3) -> None:
    if pipeline.gray and channels > 1:
        raise _refuse(step, "is for colour, and the images are grey", "keep to one channel")


# ---- Geometry ----


def _require_pillow(pipeline: Pipeline, step: object) -> None:
    if pipeline.dtype is not None:
        raise _refuse(step, "is given a tensor, which is not resampled as Pillow does it", _MOVE_UP)


def _pillow() -> int:
    """The release that DataLoader would resize with. torchvision has imported it."""
    return int(sys.modules["PIL"].__version__.partition(".")[0])


def _resize(pipeline: Pipeline, step: Any) -> None:
    _require_pillow(pipeline, step)
    resize = ops.Resize(step.size, step.interpolation, step.max_size, pillow=_pillow())
    pipeline.steps.append(resize)
    size = resize.size if resize.size and resize.max_size is None else (1,)
    pipeline.least_size = size[0], size[-1]


def _random_resized_crop(pipeline: Pipeline, step: Any) -> None:
    _require_pillow(pipeline, step)
    crop = ops.RandomResizedCrop(
        step.size, step.scale, step.ratio, step.interpolation, pillow=_pillow()
    )
    pipeline.steps.append(crop)
    pipeline.least_size = crop.size


def _center_crop(pipeline: Pipeline, step: Any) -> None:
    crop = ops.CenterCrop(step.size)
    if pipeline.normalize and any(side > has for side, has in zip(crop.size, pipeline.least_size)):
        raise _refuse(step, "may have to pad after Normalize", "move it before Normalize")
    pipeline.steps.append(crop)
    pipeline.least_size = crop.size


def _add_random_crop(pipeline: Pipeline, step: Any, crop: ops.RandomCrop, fill: Any) -> None:
    fills = crop.padding_mode == "constant" and (crop.pad_if_needed or any(crop.padding or ()))
    if fills and pipeline.floating and (pipeline.normalize or fill not in (None, 0)):
        raise _refuse(step, "fills a float tensor with a value that is not a level", _MOVE_UP)
    if not all(0 <= level <= 255 for level in crop.fill):
        raise _refuse(step, "has a fill that is not a level", "give it one from 0 to 255")
    _require_channels(pipeline, step, len(crop.fill))
    if any(side < 0 for side in crop.padding or ()):
        raise _refuse(step, "has negative padding", "crop with a step of its own")
    pipeline.steps.append(crop)
    pipeline.least_size = crop.size


def _random_crop_v1(pipeline: Pipeline, step: Any) -> None:
    crop = ops.RandomCrop(step.size, step.padding, step.pad_if_needed, step.fill, step.padding_mode)
    _add_random_crop(pipeline, step, crop, step.fill)


def _random_crop_v2(pipeline: Pipeline, step: Any) -> None:
    if set(step._fill) != {"others"}:
        raise _refuse(step, "has a fill for each type", "give it one fill")
    padding, fill = step.padding, step._fill["others"]
    if padding is not None:
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    crop = ops.RandomCrop(step.size, padding, step.pad_if_needed, fill, step.padding_mode)
    mirrors = crop.padding_mode in ("reflect", "symmetric")
    if mirrors and crop.pad_if_needed and any(crop.padding or ()):
        raise _refuse(step, "mirrors once where the daemon mirrors twice", "use v1's RandomCrop")
    _add_random_crop(pipeline, step, crop, fill)


def _horizontal_flip(pipeline: Pipeline, step: Any) -> None:
    pipeline.steps.append(ops.RandomHorizontalFlip(min(max(step.p, 0), 1)))


def _vertical_flip(pipeline: Pipeline, step: Any) -> None:
    pipeline.steps.append(ops.RandomVerticalFlip(min(max(step.p, 0), 1)))


# ---- Types and values ----


def _to_levels(pipeline: Pipeline, step: Any) -> None:
    if pipeline.dtype is None:
        pipeline.dtype = torch.uint8


def _to_unit_floats(pipeline: Pipeline, step: Any) -> None:
    if pipeline.dtype is None:
        pipeline.dtype = torch.uint8
        _convert(pipeline, step, torch.get_default_dtype(), reciprocal=False)


def _pillow_only(translate: _Translator) -> _Translator:
    """v1 raises on a tensor, where v2 passes it through."""

    def checked(pipeline: Pipeline, step: Any) -> None:
        if pipeline.dtype is not None:
            raise _refuse(step, "is given a tensor", "remove it")
        translate(pipeline, step)

    return checked


def _convert(
    pipeline: Pipeline, step: Any, dtype: object, *, reciprocal: bool, scale: bool = True
) -> None:
    if dtype == pipeline.dtype:
        return
    if pipeline.dtype == torch.uint8 and dtype == torch.float32 and scale:
        pipeline.dtype, pipeline.reciprocal = torch.float32, reciprocal
    elif pipeline.dtype == torch.float32 and dtype in (torch.float16, torch.bfloat16):
        pipeline.dtype = torch.float16 if dtype == torch.float16 else torch.bfloat16
    else:
        raise _refuse(
            step,
            f"turns {pipeline.dtype or 'a Pillow image'} into {dtype}"
            + ("" if scale else " without scaling"),
            "scale to torch.float32, and give the loader dtype= for anything narrower",
        )


def _convert_v1(pipeline: Pipeline, step: Any) -> None:
    _convert(pipeline, step, step.dtype, reciprocal=False)


def _convert_v2(pipeline: Pipeline, step: Any) -> None:
    _convert(pipeline, step, step.dtype, reciprocal=True)


def _to_dtype(pipeline: Pipeline, step: Any) -> None:
    if pipeline.dtype is not None:  # it passes Pillow images through
        _convert(pipeline, step, step.dtype, reciprocal=True, scale=step.scale)


def _normalize(pipeline: Pipeline, step: Any) -> None:
    if pipeline.dtype != torch.float32:
        given = pipeline.dtype or "a Pillow image"
        raise _refuse(step, f"is given {given}", "give it float32, as ToTensor does")
    if pipeline.normalize:
        raise _refuse(step, "is applied twice", "merge the two")
    pipeline.normalize = normalize = ops.Normalize(step.mean, step.std)
    _require_channels(pipeline, step, max(len(normalize.mean), len(normalize.std)))


# ---- Structure ----


def _nothing(pipeline: Pipeline, step: Any) -> None:
    """For a step that leaves an image's values as they are."""


def _compose(pipeline: Pipeline, step: Any) -> None:
    for each in step.transforms:
        _translate(pipeline, each)


def _sequential(pipeline: Pipeline, step: Any) -> None:
    for each in step:
        _translate(pipeline, each)


_Translator = Callable[[Pipeline, Any], None]

_BOTH_VERSIONS: dict[str, _Translator] = {
    "Compose": _compose,
    "Resize": _resize,
    "CenterCrop": _center_crop,
    "RandomResizedCrop": _random_resized_crop,
    "RandomHorizontalFlip": _horizontal_flip,
    "RandomVerticalFlip": _vertical_flip,
    "Normalize": _normalize,
}

# By the module that exports the class, then by its name there.
_TRANSLATORS: dict[str, dict[str, _Translator]] = {
    "torch.nn": {"Sequential": _sequential, "Identity": _nothing},
    "torchvision.transforms": {
        **_BOTH_VERSIONS,
        "RandomCrop": _random_crop_v1,
        "ToTensor": _pillow_only(_to_unit_floats),
        "PILToTensor": _pillow_only(_to_levels),
        "ConvertImageDtype": _convert_v1,
    },
    "torchvision.transforms.v2": {
        **_BOTH_VERSIONS,
        "RandomCrop": _random_crop_v2,
        "ToTensor": _to_unit_floats,
        "PILToTensor": _to_levels,
        "ToImage": _to_levels,
        "ConvertImageDtype": _convert_v2,
        "ToDtype": _to_dtype,
        "ToPureTensor": _nothing,
        "Identity": _nothing,
        "RGB": _require_channels,
    },
}


def _translator_of(step: object) -> _Translator:
    name = type(step).__name__
    for module, translators in _TRANSLATORS.items():
        if name in translators and getattr(sys.modules.get(module), name, None) is type(step):
            return translators[name]
    raise UntranslatableError(
        f"the daemon has no step like {type_name(step)}", "remove it, or apply it to whole batches"
    )


def _translate(pipeline: Pipeline, step: object) -> None:
    translator = _translator_of(step)
    if any(vars(step).get(name) for name in ("_forward_hooks", "_forward_pre_hooks", "forward")):
        raise _refuse(step, "has a hook or a forward of its own", "remove that")
    try:
        translator(pipeline, step)
    except UntranslatableError:
        raise
    except (ArgumentError, UnsupportedError) as error:
        cause = f"has an argument that the daemon does not take ({error})"
        raise _refuse(step, cause, "change that argument") from None


def translate(transform: object, gray: bool = False) -> tuple[list[ops.Operation], torch.dtype]:
    """The steps that give what `transform` makes of a Pillow image, and that result's dtype."""
    pipeline = Pipeline(gray=gray)
    if transform is not None:
        _translate(pipeline, transform)
    if pipeline.dtype is None:
        raise UntranslatableError("the transform gives Pillow images", "end it with ToTensor()")
    return pipeline.finish(), pipeline.dtype
