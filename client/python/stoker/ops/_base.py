"""What all steps have in common, and the arguments that several take."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from .._arguments import integer, several, text, wrong_type
from .._errors import ArgumentTypeError, UnsupportedError, warn


class Operation:
    """The base of all steps.

    A step's `_name` names its message in proto/ops/, and its attributes are that message's fields.
    One that is None is left out.
    """

    _name: ClassVar[str]
    _random: ClassVar[bool] = False
    _moves_pixels: ClassVar[bool] = True
    _takes_floats: ClassVar[bool] = False  # it may follow Normalize

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def _message(self) -> dict[str, Any]:
        """The step as JSON, in which any step that it holds may still be an Operation."""
        return {self._name: self._fields()}

    def _view_count(self) -> int | None:
        """How many images it makes of each, if it delivers a list of them."""
        return None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"{type(self).__name__}({fields})"


def steps_of(name: str, transform: object) -> tuple[Operation, ...]:
    """Checks a list of steps."""
    if not isinstance(transform, (list, tuple)):
        raise wrong_type(name, "a list of steps from stoker.ops", transform)
    for index, step in enumerate(transform):
        if not isinstance(step, Operation) or type(step) is Operation:
            raise ArgumentTypeError(
                f"{name}[{index}] must be a step from stoker.ops, not {step!r}; "
                "stoker.torch.DataLoader takes torchvision's transforms"
            )
    return tuple(transform)


def walk(steps: Sequence[object]) -> Iterator[Operation]:
    """The steps, each followed by those that it holds in `transforms`."""
    for step in steps:
        if isinstance(step, Operation):
            yield step
            yield from walk(getattr(step, "transforms", ()))


def view_count(steps: Sequence[Operation]) -> int | None:
    """The length of the list of images that a batch has, or None if it has one tensor."""
    return next(filter(None, (step._view_count() for step in walk(steps))), None)


def encode(transform: object) -> str:
    """The JSON that stoker_loader_new() takes."""
    return json.dumps(steps_of("transform", transform), default=lambda step: step._message())


def two_sides(size: object) -> tuple[int, int]:
    sides = several(integer, "size", size, (1, 2))
    return sides[0], sides[-1]


_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def pillow_rule(release: int) -> str | None:
    """Pillow 13 orders the two passes of a resize by another rule than all before it."""
    return "pillow_12" if integer("pillow", release) < 13 else None


def interpolation_name(mode: object, antialias: bool | None) -> str:
    """Takes a name, torchvision's InterpolationMode, or one of Pillow's constants."""
    if antialias is False:
        warn("antialias=False is ignored, as torchvision ignores it for Pillow images")
    value: Any = getattr(mode, "value", mode)
    name = text("interpolation", _PILLOW_FILTERS.get(value, value) if type(value) is int else value)
    if name in ("box", "hamming"):
        raise UnsupportedError(
            f"interpolation must be nearest, bilinear, bicubic or lanczos, not {name}"
        )
    return "nearest" if name == "nearest-exact" else name  # on Pillow images they are one filter
