"""Albumentations' transforms that hold others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._arguments import flag, integer
from .._base import Operation, steps_of
from .._structure import add_holder
from .._translation import ALBUMENTATIONS, Pipeline, refuse, translates
from ._base import Transform, require_array
from ._targets import BboxParams, KeypointParams, rules_of


class Holder(Transform):
    _moves_pixels = False

    def __init__(self, transforms: Sequence[Operation], p: float) -> None:
        super().__init__(p)
        self.transforms = steps_of("transforms", transforms)


class Compose(Holder):
    """Several steps as one. The loader's seed and targets= stand for the other arguments."""

    _name = "compose"

    def __init__(
        self,
        transforms: Sequence[Operation],
        bbox_params: BboxParams | None = None,
        keypoint_params: KeypointParams | None = None,
        *,
        p: float = 1.0,
    ) -> None:
        rules: Sequence[Operation] = [
            each for each in (bbox_params, keypoint_params) if each is not None
        ]
        if rules:  # they hold whether or not the steps run
            rules = steps_of("bbox_params and keypoint_params", rules)
            transforms, p = [*rules, Sequential(transforms, p)], 1
        super().__init__(transforms, p)


class Sequential(Holder):
    """Runs all of its steps with probability `p`, each subject to its own."""

    _name = "compose"

    def __init__(self, transforms: Sequence[Operation], p: float = 0.5) -> None:
        super().__init__(transforms, p)


class OneOf(Holder):
    """Runs one of its steps. Each one's `p` is its weight, and is not drawn against again."""

    _name = "random_choice"
    _random = True

    def __init__(self, transforms: Sequence[Operation], p: float = 0.5) -> None:
        super().__init__(transforms, p)

    def _forced(self) -> dict[str, Any]:
        return super()._forced() if self.transforms else {"compose": {}}

    def _parameters(self) -> dict[str, Any]:
        return {
            "transforms": [_when_chosen(step) for step in self.transforms],
            "p": [step.p if isinstance(step, Transform) else 1 for step in self.transforms],
        }


def _when_chosen(step: Operation) -> dict[str, Any]:
    """Albumentations' SomeOf does not let itself be forced."""
    if isinstance(step, Transform) and not isinstance(step, SomeOf):
        return step._forced()
    return step._message()


class SomeOf(Holder):
    """Picks `n` of its steps, all equally likely, and runs them in order, each subject to its p."""

    _random = True

    def __init__(
        self, transforms: Sequence[Operation], n: int = 1, replace: bool = False, p: float = 1
    ) -> None:
        super().__init__(transforms, p)
        self.replace = flag("replace", replace)
        self.n = integer("n", n) if replace else min(integer("n", n), len(self.transforms))


class RandomOrder(SomeOf):
    """SomeOf, in the order in which the steps were picked."""


class NoOp(Transform):
    """Does nothing."""

    _name = "compose"
    _moves_pixels = False

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)


# ---- Translation ----


def _held(pipeline: Pipeline, holder: Any, steps: Sequence[object]) -> list[Operation]:
    require_array(pipeline, holder)
    pipeline.require_levels(holder)
    return pipeline.branch(holder, steps)


def _as_one(pipeline: Pipeline, holder: Any, step: Any) -> Operation:
    """Translates a step that `holder` may choose into one with the same `p`."""
    if type(step).__name__ in ("Compose", "Sequential") and step.p == 1:
        return Compose(_held(pipeline, holder, [step]))
    (ours,) = _held(pipeline, holder, [step])
    return ours


@translates("Sequential", ALBUMENTATIONS)
def _sequential(pipeline: Pipeline, step: Any) -> None:
    require_array(pipeline, step)
    if step.p != 1:
        add_holder(pipeline, Sequential(_held(pipeline, step, step.transforms), step.p))
        return
    for each in step.transforms:
        pipeline.translate(each)


@translates("Compose", ALBUMENTATIONS)
def _compose(pipeline: Pipeline, step: Any) -> None:
    if step.additional_targets:
        raise refuse(step, "has additional_targets", "remove them")
    if step.save_applied_params:
        raise refuse(step, "has save_applied_params=True", "remove that")
    for rules in rules_of(step) if step.main_compose else ():
        pipeline.add(rules)
    if pipeline.dtype is None:
        pipeline.array, pipeline.dtype = True, "uint8"
    _sequential(pipeline, step)


@translates("OneOf", ALBUMENTATIONS)
def _one_of(pipeline: Pipeline, step: Any) -> None:
    add_holder(pipeline, OneOf([_as_one(pipeline, step, each) for each in step.transforms], step.p))


@translates("SomeOf", ALBUMENTATIONS)
@translates("RandomOrder", ALBUMENTATIONS)
def _some_of(pipeline: Pipeline, step: Any) -> None:
    kind = SomeOf if type(step).__name__ == "SomeOf" else RandomOrder
    inner = [_as_one(pipeline, step, each) for each in step.transforms]
    add_holder(pipeline, kind(inner, step.n, step.replace, step.p))


@translates("NoOp", ALBUMENTATIONS)
def _no_op(pipeline: Pipeline, step: Any) -> None:
    pipeline.add(NoOp(step.p))
