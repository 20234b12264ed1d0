"""What the daemon can do of a PyTorch dataset's transform, and what is then left to Python."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import ops
from ..ops._base import view_count, walk
from ..ops._translation import (
    V1,
    V2,
    Pipeline,
    UntranslatableError,
    has_translator,
    is_exactly,
    refuse,
)
from ._bytecode import ByKeyword, to_rgb
from ._wrappers import (
    EachView,
    Fan,
    flatten,
    is_albumentations,
    makes_array,
    makes_pillow,
    open_compose,
)

_FLIPS = ops.RandomHorizontalFlip, ops.RandomVerticalFlip


@dataclass(frozen=True)
class Form:
    """What the transform holds for a sample, where the daemon stops."""

    dtype: str | None  # None for a Pillow image
    array: bool = False  # NumPy's, with the channels last
    tv_image: bool = False  # a tv_tensors.Image
    views: type | None = None  # the list or the tuple that it has several images in
    mask_dtype: Any = None  # torch's, if a step has chosen one

    @property
    def channels_last(self) -> bool:
        return self.array or self.dtype is None


@dataclass
class Translation:
    steps: list[ops.Operation]
    form: Form
    rest: list[Any]  # the steps that are left to Python
    refusal: UntranslatableError | None = None  # why any are


@dataclass(frozen=True)
class _State:
    pipeline: Pipeline
    tv_image: bool = False
    views: type | None = None

    def copy(self) -> _State:
        return replace(self, pipeline=replace(self.pipeline, steps=list(self.pipeline.steps)))

    def form(self) -> Form:
        held = self.pipeline
        return Form(held.dtype, held.array, self.tv_image, self.views, held.mask_dtype)


def translate(transform: object, pipeline: Pipeline) -> Translation:
    """Continues `pipeline`, which holds a Pillow image, with as much of `transform` as it can."""
    if is_albumentations(transform):
        steps = [np.array, ByKeyword(transform)]
    else:
        steps = [] if transform is None else flatten(transform)
    try:
        state = _follow(_State(pipeline), steps)
    except UntranslatableError as refusal:
        state, rest = _cut(_State(pipeline), steps)
        return Translation(state.pipeline.steps, state.form(), rest, refusal.with_traceback(None))
    state.pipeline.settle()
    return Translation(state.pipeline.steps, state.form(), [])


def _follow(state: _State, steps: list[Any]) -> _State:
    """Leaves the given state as it is."""
    state = state.copy()
    for step in steps:
        if state.views:
            state = _continue_views(state, step)
        elif type(step) is Fan:
            state = _fan_out(state, step, [_follow(_branch(state), b) for b in step.branches])
        else:
            state = _continue(state, step)
    return state


def _continue(state: _State, step: Any) -> _State:
    pipeline = state.pipeline
    pipeline.tv_image = state.tv_image
    if not _convert(pipeline, step):
        pipeline.translate(_for_arrays(step) if pipeline.array else _for_others(step))
    if sum(bool(each._view_count()) for each in walk(pipeline.steps)) > sum(
        bool(each._view_count()) for each in pipeline.steps
    ):
        raise refuse(step, "holds a step that makes several views", "move that step out of it")
    keeps_class = _is_v2(step) and not is_exactly(step, "ToPureTensor", V2)
    tv_image = is_exactly(step, "ToImage", V2) or (state.tv_image and keeps_class)
    return _State(pipeline, tv_image, tuple if view_count(pipeline.steps) else None)


def _convert(pipeline: Pipeline, step: Any) -> bool:
    """Follows a step between Pillow images and arrays. False if it is none."""
    levels_in_array = pipeline.array and not pipeline.floating
    if makes_array(step) and (pipeline.array or pipeline.dtype is None):
        pipeline.array, pipeline.dtype = True, pipeline.dtype or "uint8"
        return True
    to_tensor = is_exactly(step, "ToTensor", V1, V2) or is_exactly(step, "ToImage", V2)
    if levels_in_array and (to_tensor or makes_pillow(step)):
        pipeline.array, pipeline.dtype = False, None  # they take it as they take a Pillow image
        return not to_tensor
    return step is to_rgb and pipeline.dtype is None and not pipeline.gray


def _for_arrays(step: Any) -> Any:
    if type(step) is ByKeyword and is_albumentations(step.step):
        return step.step
    if has_translator(step):
        raise refuse(step, "is given a NumPy array", "use Albumentations' steps on arrays")
    return step


def _for_others(step: Any) -> Any:
    if type(step) is ByKeyword or is_albumentations(step):
        step = step.step if type(step) is ByKeyword else step
        raise refuse(step, "is not given a NumPy array", "pass it image=numpy.array(image)")
    return step


def _is_v2(step: object) -> bool:
    return type(step).__module__.startswith(V2)


def _continue_views(state: _State, step: Any) -> _State:
    """After FiveCrop, v2 draws once for all the views. Of plain tensors it takes only the first."""
    before = state.pipeline.steps[:]
    takes_all = _is_v2(step) and (state.tv_image or state.pipeline.dtype is None)
    if takes_all and not any(type(each) is ops.Views for each in before):
        state = _continue(state, step)
        added = walk(state.pipeline.steps[len(before) :])
        if not any(op._view_count() or (op._random and type(op) not in _FLIPS) for op in added):
            return state
    raise refuse(step, "is given several views", "move it before the step that makes them")


def _branch(state: _State) -> _State:
    return replace(state, pipeline=replace(state.pipeline, steps=[]))


def _fan_out(state: _State, fan: Fan, ends: list[_State]) -> _State:
    """Joins the branches, each of which has been followed to its end."""
    for end in ends:
        end.pipeline.settle()
    forms = {end.form() for end in ends}
    if state.pipeline.floating or len(forms) > 1 or ends[0].views:
        raise UntranslatableError(
            "the views are made of floats, of other views, or differ in type",
            "make them all from the Pillow image, and end them alike",
        )
    steps = [*state.pipeline.steps, ops.Views([end.pipeline.steps for end in ends])]
    return _State(replace(ends[0].pipeline, steps=steps), ends[0].tv_image, fan.kind)


def _cut(state: _State, steps: list[Any]) -> tuple[_State, list[Any]]:
    """Goes as far as the steps translate and the image has levels. Also gives the steps left."""
    for index, step in enumerate(steps):
        with contextlib.suppress(UntranslatableError):
            after = _follow(state, [step])
            if not after.pipeline.floating:
                state = after
                continue
        later = steps[index + 1 :]
        if inner := open_compose(step):
            return _cut(state, inner + later)
        if type(step) is Fan and not state.views:
            ends, rests = zip(*(_cut(_branch(state), branch) for branch in step.branches))
            with contextlib.suppress(UntranslatableError):
                return _fan_out(state, step, list(ends)), [EachView(list(rests), step.kind), *later]
        return state, [step, *later]
    return state, []
