"""What the transforms that move no pixel share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Union

from ..._arguments import several, text
from ..._errors import UnsupportedError
from ._base import N, Transform

Limit = Union[float, Sequence[float]]
WholeLimit = Union[int, Sequence[int]]


class PixelTransform(Transform):
    _moves_pixels = False


class RandomPixelTransform(PixelTransform):
    _random = True


def reaching(convert: Callable[[str, Any], N], name: str, limit: object, start: N) -> tuple[N, N]:
    """Reads a range whose ends may come in either order. One number has `start` as the other."""
    ends = several(convert, name, limit, (1, 2))
    first = ends[0] if len(ends) == 2 else start
    return min(first, ends[-1]), max(first, ends[-1])


def one_of(name: str, value: object, *choices: str) -> str:
    choice = text(name, value)
    if choice not in choices:
        listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
        raise UnsupportedError(f"{name} must be {listed}, not {choice}")
    return choice
