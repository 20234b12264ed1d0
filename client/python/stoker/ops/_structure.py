"""Steps that hold other steps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Union

from .._arguments import real, several
from ._base import Operation, steps_of, walk
from ._translation import V1, V2, Pipeline, chance, translates

Branch = Union[Operation, Sequence[Operation]]


class Compose(Operation):
    """Several steps as one."""

    _name = "compose"
    _moves_pixels = False

    def __init__(self, transforms: Sequence[Operation]) -> None:
        self.transforms = steps_of("transforms", transforms)


class RandomApply(Operation):
    """Runs all of its steps with probability `p`, and else none."""

    _name = "random_apply"
    _random = True
    _moves_pixels = False

    def __init__(self, transforms: Sequence[Operation], p: float = 0.5) -> None:
        self.transforms = steps_of("transforms", transforms)
        self.p = real("p", p)


class RandomChoice(Operation):
    """Runs one of its steps, chosen in proportion to the weights `p`. A list counts as one."""

    _name = "random_choice"
    _random = True
    _moves_pixels = False

    def __init__(self, transforms: Sequence[Branch], p: Sequence[float] | None = None) -> None:
        self.transforms = branches(transforms)
        self.p = None if p is None else several(real, "p", p, (len(self.transforms),))


class RandomOrder(Operation):
    """Runs all of its steps, in a random order. A list counts as one."""

    _name = "random_order"
    _random = True
    _moves_pixels = False

    def __init__(self, transforms: Sequence[Branch]) -> None:
        self.transforms = branches(transforms)


class Views(Operation):
    """Makes an image by each of `transforms` from one decode, and a batch has a list of them.

    The steps after it run on each view, with draws of its own.
    """

    _name = "views"
    _moves_pixels = False

    def __init__(self, transforms: Sequence[Branch]) -> None:
        self.transforms = branches(transforms)

    def _view_count(self) -> int:
        return len(self.transforms)


def branches(transforms: Sequence[Branch]) -> tuple[Operation, ...]:
    """Checks a list of steps and lists of steps."""
    if isinstance(transforms, (list, tuple)):
        transforms = [Compose(t) if isinstance(t, (list, tuple)) else t for t in transforms]
    return steps_of("transforms", transforms)


def top_level(transform: object) -> list[Operation]:
    """Checks a loader's transform, and takes its steps out of any Compose."""
    steps = [transform] if isinstance(transform, Compose) else transform
    flat: list[Operation] = []
    for step in steps_of("transform", steps):
        flat += top_level(step.transforms) if isinstance(step, Compose) else [step]
    return flat


# ---- Translation ----


def add_holder(pipeline: Pipeline, holder: Operation) -> None:
    moves = any(step._moves_pixels for step in walk([holder]))
    pipeline.add(holder, (1, 1) if moves else None)


@translates("Identity", "torch.nn", V2)
@translates("ToPureTensor", V2)
def _nothing(pipeline: Pipeline, step: Any) -> None:
    """For a step that leaves an image's values as they are."""


@translates("Compose", V1, V2)
def _compose(pipeline: Pipeline, step: Any) -> None:
    for each in step.transforms:
        pipeline.translate(each)


@translates("Sequential", "torch.nn")
def _sequential(pipeline: Pipeline, step: Any) -> None:
    for each in step:
        pipeline.translate(each)


@translates("RandomApply", V1, V2)
def _random_apply(pipeline: Pipeline, step: Any) -> None:
    inner = pipeline.branch(step, step.transforms)
    add_holder(pipeline, RandomApply(inner, chance(step.p)))


@translates("RandomChoice", V1, V2)
def _random_choice(pipeline: Pipeline, step: Any) -> None:
    inner = [pipeline.branch(step, [each]) for each in step.transforms]
    add_holder(pipeline, RandomChoice(inner, step.p))


@translates("RandomOrder", V1, V2)
def _random_order(pipeline: Pipeline, step: Any) -> None:
    add_holder(pipeline, RandomOrder([pipeline.branch(step, [each]) for each in step.transforms]))
