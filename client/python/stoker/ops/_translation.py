"""Turns other libraries' transforms into steps. Each step's module has its translators.

Types are matched exactly. No library is ever imported: whoever has its objects has imported it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from .._errors import ArgumentError, UnsupportedError
from ._base import Operation, pillow_rule

# The modules that export the classes.
V1 = "torchvision.transforms"
V2 = "torchvision.transforms.v2"
ALBUMENTATIONS = "albumentations"

MOVE_UP = "move it before the step that makes a tensor"


class UntranslatableError(UnsupportedError):
    """Something that only PyTorch can run: why, and the way to full speed."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}. For full speed, {self.remedy}"


def type_name(value: object) -> str:
    return str(getattr(value, "__qualname__", type(value).__qualname__))


def refuse(step: object, cause: str, remedy: str) -> UntranslatableError:
    return UntranslatableError(f"{type_name(step)} {cause}", remedy)


def installed_pillow() -> int:
    """The release that DataLoader would resize with. torchvision has imported it."""
    return int(sys.modules["PIL"].__version__.partition(".")[0])


@dataclass
class Pipeline:
    """The steps so far, and what the source library would hold after them."""

    steps: list[Operation] = field(default_factory=list)
    dtype: str | None = None  # such as "uint8"; None while it is a Pillow image
    array: bool = False  # it is a NumPy array with the channels last, as Albumentations has
    tv_image: bool = False  # it is a tv_tensors.Image, and not a plain tensor
    mask_dtype: object = None  # torch's, once a step has chosen one for masks
    gray: bool = False  # it has one channel
    least_size: tuple[int, int] = (1, 1)  # no image is smaller than this
    normalized: bool = False
    # The step that turns levels into the floats that it holds, if that is not in `steps` yet. It
    # waits, since crops and flips commute with it and cost less on levels.
    to_floats: Operation | None = None
    settled: bool = False  # such a step is in `steps`

    @property
    def floating(self) -> bool:
        return self.dtype not in (None, "uint8")

    def image_type(self) -> object:
        """The key that v2 looks the image up by, in an argument with a value for each type."""
        if self.dtype is None:
            return sys.modules["PIL.Image"].Image
        if self.tv_image:
            return sys.modules["torchvision.tv_tensors"].Image
        return sys.modules["torch"].Tensor

    def add(self, step: Operation, least_size: tuple[int, int] | None = None) -> None:
        """Appends a step. One that moves pixels forgets the least size, unless it gives it."""
        if self.settled and not (step._takes_floats or hasattr(step, "transforms")):
            raise refuse(step, "follows a step on floats", MOVE_UP)
        self.steps.append(step)
        if least_size or step._moves_pixels:
            self.least_size = least_size or (1, 1)

    def settle(self) -> None:
        """Comes before a step that works on floats, and at the end."""
        if self.to_floats is not None:
            self.steps.append(self.to_floats)
            self.to_floats, self.settled = None, True

    def require_channels(self, step: object, channels: int = 3) -> None:
        if self.gray and channels > 1:
            raise refuse(step, "is for colour, and the images are grey", "keep to one channel")

    def add_resize(self, step: Any, ours: Any, least_size: tuple[int, int] | None = None) -> None:
        """Appends the equal of torchvision's `step`, which resamples as it would at this point."""
        self.require_levels(step)
        ours.resizer = pillow_rule(installed_pillow())
        if self.dtype is not None:
            if ours.interpolation != "nearest" and not step.antialias:
                raise refuse(step, "does not antialias a tensor", "give it antialias=True")
            exact = getattr(step.interpolation, "value", step.interpolation) == "nearest-exact"
            ours.resizer = "torch" if exact or ours.interpolation != "nearest" else "torch_corners"
        self.add(ours, least_size)

    def require_pillow(self, step: object) -> None:
        if self.dtype is not None:
            cause = "is given a tensor, which is not resampled as Pillow does it"
            raise refuse(step, cause, MOVE_UP)

    def require_levels(self, step: object) -> None:
        """For a step that the daemon has only for 8-bit images."""
        if self.floating:
            raise refuse(step, "is given floats", "move it before the step that makes them")

    def translate(self, step: object) -> None:
        """Appends whatever a library's `step` amounts to."""
        translator = _translator_of(step)
        if translator is None:
            cause = f"the daemon has no step like {type_name(step)}"
            raise UntranslatableError(cause, "remove it, or apply it to whole batches")
        if has_hook(step):
            raise refuse(step, "has a hook or a forward of its own", "remove that")
        try:
            translator(self, step)
        except UntranslatableError:
            raise
        except (ArgumentError, UnsupportedError) as error:
            cause = f"has an argument that the daemon does not take ({error})"
            raise refuse(step, cause, "change that argument") from None

    def branch(self, holder: object, steps: Iterable[object]) -> list[Operation]:
        """Translates steps that `holder` may or may not run, and returns them."""
        if self.floating:
            self.settle()
        inner = replace(self, steps=[], least_size=(1, 1))
        for step in steps:
            inner.translate(step)
        if replace(inner, steps=self.steps, least_size=self.least_size) != self:
            cause = "holds a step that changes the image's type or normalises it"
            raise refuse(holder, cause, "move that step out of it")
        return inner.steps


Translator = Callable[[Pipeline, Any], None]

_TRANSLATORS: dict[str, list[tuple[str, Translator]]] = {}


def translates(name: str, *modules: str) -> Callable[[Translator], Translator]:
    """Makes a function the translator of the class that these modules export under `name`."""

    def register(translator: Translator) -> Translator:
        _TRANSLATORS.setdefault(name, []).extend((module, translator) for module in modules)
        return translator

    return register


def is_exactly(step: object, name: str, *modules: str) -> bool:
    """Whether its class is the one that any of these modules exports under `name`."""
    return any(getattr(sys.modules.get(module), name, None) is type(step) for module in modules)


def has_hook(step: object) -> bool:
    hooks = "_forward_hooks", "_forward_pre_hooks", "forward"
    return any(getattr(step, "__dict__", {}).get(name) for name in hooks)


def has_translator(step: object) -> bool:
    return _translator_of(step) is not None


def _translator_of(step: object) -> Translator | None:
    name = type(step).__name__
    known = _TRANSLATORS.get(name, ())
    return next((each for module, each in known if is_exactly(step, name, module)), None)


def chance(p: float) -> float:
    """The probability that a library's `p` amounts to, where it checks no bounds."""
    return min(max(p, 0), 1)
