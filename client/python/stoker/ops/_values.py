"""Steps that work on float32 values after Normalize, and on levels without it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._arguments import flag, real, several
from .._errors import ArgumentError
from ._base import Operation
from ._translation import V1, V2, Pipeline, refuse, translates


class RandomErasing(Operation):
    """With probability `p`, fills a box of random area and shape.

    `value` is one number, one per channel, or "random" for standard normal ones. `inplace` changes
    nothing.
    """

    _name = "random_erasing"
    _random = True
    _moves_pixels = False
    _takes_floats = True

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0.0,
        inplace: bool = False,
    ) -> None:
        if isinstance(value, str) and value != "random":
            raise ArgumentError(f'value must be numbers or "random", not {value!r}')
        self.p = real("p", p)
        self.scale = several(real, "scale", scale, (2,))
        self.ratio = several(real, "ratio", ratio, (2,))
        self.random = isinstance(value, str)
        self.value = None if self.random else several(real, "value", value, (1, 3))


class GaussianNoise(Operation):
    """Adds normal noise, for which 1 is white. With `clip`, values then stay within 0 and 1."""

    _name = "gaussian_noise"
    _random = True
    _moves_pixels = False
    _takes_floats = True

    def __init__(self, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> None:
        self.mean = real("mean", mean)
        self.sigma = real("sigma", sigma)
        self.clip = flag("clip", clip)


# ---- Translation ----


def add_on_values(pipeline: Pipeline, step: Any, ours: Operation, levels: bool = True) -> None:
    """Appends a step that takes a float32 tensor or, with `levels`, a uint8 one."""
    if pipeline.array or pipeline.dtype not in ("float32", "uint8" if levels else "float32"):
        held = "an array" if pipeline.array else pipeline.dtype or "a Pillow image"
        raise refuse(step, f"is given {held}", "give it a float32 tensor, as ToTensor does")
    pipeline.settle()
    pipeline.add(ours, pipeline.least_size)


@translates("RandomErasing", V1, V2)
def _random_erasing(pipeline: Pipeline, step: Any) -> None:
    value = "random" if step.value is None else step.value
    erasing = RandomErasing(step.p, step.scale, step.ratio, value)
    pipeline.require_channels(step, len(erasing.value or ()))
    if not pipeline.floating and not all(0 <= level <= 255 for level in erasing.value or ()):
        raise refuse(step, "has a value that is not a level", "give it one from 0 to 255")
    if erasing.scale[0] > erasing.scale[1] or erasing.ratio[0] > erasing.ratio[1]:
        raise refuse(step, "has a range that runs backwards", "give it (min, max)")
    if pipeline.dtype is None and type(step).__module__.startswith(V2):
        pipeline.add(erasing)
    else:
        add_on_values(pipeline, step, erasing)


@translates("GaussianNoise", V2)
def _gaussian_noise(pipeline: Pipeline, step: Any) -> None:
    add_on_values(pipeline, step, GaussianNoise(step.mean, step.sigma, step.clip))
