"""Hands the daemon a collate_fn that only mixes samples."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from torch.utils.data import default_collate

from .. import ops
from .._errors import ArgumentError
from ..ops._base import walk
from ..ops._mixing import Mixing, soft_labels
from ..ops._translation import Pipeline, UntranslatableError, is_exactly
from ._bytecode import Image, Unpacking, read
from ._transforms import Translation


def with_mixing(done: Translation, collate_fn: object) -> Translation | None:
    """The translation, followed by what `collate_fn` does. None if that needs Python."""
    mixer = _mixer_of(collate_fn)
    own = [step for step in walk(done.steps) if isinstance(step, (Mixing, ops.BucketCrop))]
    if mixer is None or done.rest or done.form.views or own:
        return None
    pipeline = Pipeline(dtype=done.form.dtype, array=done.form.array)
    try:
        pipeline.translate(mixer)
        kinds = {type(step) is ops.timm.Mixup for step in walk(pipeline.steps) if _mixes(step)}
        if soft_labels(pipeline.steps) is None or len(kinds) > 1 or not _once(pipeline.steps):
            return None
    except (UntranslatableError, ArgumentError):
        return None
    return replace(done, steps=[*done.steps, *pipeline.steps])


def _mixer_of(collate_fn: object) -> object:
    """The step in `return step(*default_collate(samples))`, or one that collates by itself."""
    if is_exactly(collate_fn, "FastCollateMixup", "timm.data.mixup"):
        return collate_fn
    result = read(collate_fn)
    calls = [each.step for each in result.history()] if type(result) is Image else []
    if len(calls) == 2 and calls[0] is default_collate and type(calls[1]) is Unpacking:
        return calls[1].step
    return None


def _mixes(step: ops.Operation) -> bool:
    return isinstance(step, Mixing)


def _once(steps: Any) -> bool:
    """Whether the steps do nothing but mix, and at most once."""
    if len(steps) != 1:
        return not steps
    (step,) = steps
    if type(step) is ops.RandomChoice:
        return all(_once([each]) for each in step.transforms)
    return _once(step.transforms) if type(step) in (ops.Compose, ops.RandomApply) else _mixes(step)
