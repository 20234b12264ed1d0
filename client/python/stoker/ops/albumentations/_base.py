"""What all of Albumentations' transforms have in common, and how they are translated."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from ..._arguments import real, several
from ..._errors import ArgumentError
from .._base import Operation
from .._translation import ALBUMENTATIONS, Pipeline, refuse, translates

N = TypeVar("N", int, float)


class Transform(Operation):
    """A step that runs with probability `p`.

    Its message is the one of its class's name in the package `albumentations`, and has no field
    for `p`: unless that is 1, the step travels inside a RandomApply, which draws first.
    """

    def __init_subclass__(cls) -> None:
        cls._name = vars(cls).get("_name", f"albumentations.{cls.__name__}")

    def __init__(self, p: float) -> None:
        self.p = real("p", p)
        if not 0 <= self.p <= 1:  # a OneOf would take any weight
            raise ArgumentError(f"p must be between 0 and 1, not {self.p:g}")

    @property
    def _random(self) -> bool:  # type: ignore[override]
        """A class whose message always draws sets this to True."""
        return 0 < self.p < 1 or self._draws()

    def _draws(self) -> bool:
        """For a class whose message draws with some arguments only."""
        return False

    def _parameters(self) -> dict[str, Any]:
        """The fields of its own message."""
        return {name: value for name, value in self._fields().items() if name != "p"}

    def _forced(self) -> dict[str, Any]:
        """The message that runs it whatever `p` is."""
        return {self._name: self._parameters()}

    def _message(self) -> dict[str, Any]:
        if self.p == 1:
            return self._forced()
        return {"random_apply": {"transforms": [self._forced()], "p": self.p}}

    def _channels(self) -> int:
        """3 if it cannot run on grey images."""
        return 1


def symmetric(convert: Callable[[str, Any], N], name: str, limit: object) -> tuple[N, N]:
    """Reads a range whose ends may come in either order. One number x stands for (-x, x)."""
    ends = several(convert, name, limit, (1, 2))
    first = ends[0] if len(ends) == 2 else -ends[0]
    return min(first, ends[-1]), max(first, ends[-1])


# ---- Translation ----

T = TypeVar("T", bound=Transform)


def require_array(pipeline: Pipeline, step: object) -> None:
    if not pipeline.array:
        raise refuse(step, "is not given a NumPy array", "put it in a Compose, before ToTensorV2")
    if getattr(step, "replay_mode", False) or getattr(step, "deterministic", False):
        raise refuse(step, "records or replays its parameters", "take it out of ReplayCompose")


def add_transform(pipeline: Pipeline, step: object, ours: Transform) -> None:
    """Appends the equal of Albumentations' `step`, if it can run at this point."""
    require_array(pipeline, step)
    if not ours._takes_floats:
        pipeline.require_levels(step)
    pipeline.require_channels(step, ours._channels())
    pipeline.add(ours)


def copy_of(kind: type[T], step: object, **given: object) -> T:
    """Makes a `kind` whose arguments, but for those given, are the attributes of `step`."""
    names = inspect.signature(kind).parameters
    return kind(**{name: given[name] if name in given else getattr(step, name) for name in names})  # type: ignore[arg-type]


def translated(kind: type[T]) -> type[T]:
    """Decorates a class whose namesake keeps each argument in an attribute of the same name."""

    @translates(kind.__name__, ALBUMENTATIONS)
    def translate(pipeline: Pipeline, step: Any) -> None:
        add_transform(pipeline, step, copy_of(kind, step))

    return kind
