"""timm's automatic augmentations."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..._arguments import flag, integer, real, text, wrong_type
from .._base import Operation, interpolation_name
from .._fill import fill_levels
from .._translation import Pipeline, chance, is_exactly, refuse, translates

_MODULE = "timm.data.auto_augment"


class AugmentOp(Operation):
    """One of timm's changes, such as "Rotate", made with probability `prob`.

    Of `hparams` it reads magnitude_std, magnitude_max, translate_const, translate_pct, img_mean
    (the fill) and interpolation (one, or several to draw from).
    """

    _name = "timm.augment_op"
    _random = True

    def __init__(
        self,
        name: str,
        prob: float = 0.5,
        magnitude: float = 10,
        hparams: Mapping[str, Any] | None = None,
    ) -> None:
        given = dict(hparams or {})

        def number(key: str) -> float | None:
            return None if given.get(key) is None else real(key, given[key])

        self.name = text("name", name)
        self.prob = real("prob", prob)
        self.magnitude = real("magnitude", magnitude)
        self.magnitude_uniform = given.get("magnitude_std") == math.inf or None
        self.magnitude_std = None if self.magnitude_uniform else number("magnitude_std") or None
        self.magnitude_max = number("magnitude_max")
        self.translate_const = number("translate_const")
        self.translate_pct = number("translate_pct")
        fill = fill_levels(given.get("img_mean", 128))
        self.img_mean = fill[:1] if len(set(fill)) == 1 else fill
        filters = given.get("interpolation", ("bilinear", "bicubic"))
        filters = filters if isinstance(filters, (list, tuple)) else [filters]
        self.interpolation = tuple(interpolation_name(each, None) for each in filters)


def _checked(ops: Iterable[AugmentOp]) -> tuple[AugmentOp, ...]:
    ops = tuple(ops)
    for op in ops:
        if not isinstance(op, AugmentOp):
            raise wrong_type("an op", "a stoker.ops.timm.AugmentOp", op)
    return ops


class _Chooser(Operation):
    _random = True
    ops: tuple[AugmentOp, ...]

    def _message(self) -> dict[str, Any]:
        return {self._name: {**self._fields(), "ops": [op._fields() for op in self.ops]}}


class RandAugment(_Chooser):
    """Runs `num_layers` of its ops. With `choice_weights`, none is chosen twice."""

    _name = "timm.rand_augment"

    def __init__(
        self,
        ops: Sequence[AugmentOp],
        num_layers: int = 2,
        choice_weights: Iterable[float] | None = None,
    ) -> None:
        self.ops = _checked(ops)
        self.num_layers = integer("num_layers", num_layers)
        self.choice_weights = None
        if choice_weights is not None:
            self.choice_weights = tuple(real("choice_weights", each) for each in choice_weights)


class AugMixAugment(_Chooser):
    """Mixes the image with `width` chains of its ops."""

    _name = "timm.aug_mix_augment"

    def __init__(
        self,
        ops: Sequence[AugmentOp],
        alpha: float = 1.0,
        width: int = 3,
        depth: int = -1,
        blended: bool = False,
    ) -> None:
        self.ops = _checked(ops)
        self.alpha = real("alpha", alpha)
        self.width = integer("width", width)
        self.depth = integer("depth", depth)
        self.blended = flag("blended", blended)


class AutoAugment(Operation):
    """Runs one of the lists of ops in `policy`."""

    _name = "timm.auto_augment"
    _random = True

    def __init__(self, policy: Sequence[Sequence[AugmentOp]]) -> None:
        self.policy = tuple(map(_checked, policy))

    def _message(self) -> dict[str, Any]:
        policy = [{"ops": [op._fields() for op in ops]} for ops in self.policy]
        return {self._name: {"policy": policy}}


# ---- Translation ----


def _is_timms_own(op: Any) -> bool:
    module = sys.modules[_MODULE]
    return (
        is_exactly(op, "AugmentOp", _MODULE)
        and op.aug_fn is module.NAME_TO_OP.get(op.name)
        and op.level_fn is module.LEVEL_TO_ARG.get(op.name)
        and getattr(op.aug_fn, "__module__", None) == _MODULE
        and set(op.kwargs) == {"fillcolor", "resample"}
    )


def _op_of(pipeline: Pipeline, holder: object, op: Any) -> AugmentOp:
    if pipeline.dtype is not None:
        raise refuse(holder, "is not given a Pillow image", "move it before the conversion")
    if not _is_timms_own(op):
        raise refuse(holder, "has an op that is not timm's own", "keep to timm's")
    fill = op.kwargs["fillcolor"]
    if isinstance(fill, int) and not pipeline.gray:  # Pillow reads it as a packed colour
        fill = tuple((fill % 2**24).to_bytes(3, "little"))
    hparams = {"img_mean": fill, "interpolation": op.kwargs["resample"]}
    hparams.update(magnitude_std=max(op.magnitude_std, 0), magnitude_max=op.magnitude_max)
    ours = AugmentOp(op.name, chance(op.prob), op.magnitude, {**op.hparams, **hparams})
    if "lanczos" in ours.interpolation:
        raise refuse(holder, "has lanczos interpolation", "choose bilinear or bicubic")
    if not all(0 <= level <= 255 for level in ours.img_mean):
        raise refuse(holder, "has a fill that is not a level", "give it one from 0 to 255")
    pipeline.require_channels(holder, len(ours.img_mean))
    return ours


@translates("AugmentOp", _MODULE)
def _augment_op(pipeline: Pipeline, step: Any) -> None:
    pipeline.add(_op_of(pipeline, step, step), pipeline.least_size)


@translates("RandAugment", _MODULE)
def _rand_augment(pipeline: Pipeline, step: Any) -> None:
    ops = [_op_of(pipeline, step, op) for op in step.ops]
    pipeline.add(RandAugment(ops, step.num_layers, step.choice_weights), pipeline.least_size)


@translates("AutoAugment", _MODULE)
def _auto_augment(pipeline: Pipeline, step: Any) -> None:
    policy = [[_op_of(pipeline, step, op) for op in ops] for ops in step.policy]
    pipeline.add(AutoAugment(policy), pipeline.least_size)


@translates("AugMixAugment", _MODULE)
def _aug_mix(pipeline: Pipeline, step: Any) -> None:
    ops = [_op_of(pipeline, step, op) for op in step.ops]
    mix = AugMixAugment(ops, step.alpha, step.width, step.depth, step.blended)
    pipeline.add(mix, pipeline.least_size)
