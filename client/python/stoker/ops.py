"""The steps of a transform. Names, arguments, defaults and pixels are torchvision's on Pillow."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, ClassVar

from ._arguments import flag, integer, real, several, text, wrong_type
from ._errors import ArgumentError, ArgumentTypeError, UnsupportedError, warn

__all__ = [
    "CenterCrop",
    "Normalize",
    "Operation",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
]


class Operation:
    """The base of all steps.

    A step's `_name` is its field in stoker.proto's Operation, and its attributes are the fields of
    that message. One that is None is left out.
    """

    _name: ClassVar[str]
    _random: ClassVar[bool] = False
    _moves_pixels: ClassVar[bool] = True

    def _fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._fields().items())
        return f"{type(self).__name__}({fields})"


class Resize(Operation):
    """Resizes to (height, width), or so that the shorter side is `size`.

    `max_size` caps the longer side, and with size=None sets it. `pillow` is the major release
    of Pillow whose pixels to equal.
    """

    _name = "resize"

    def __init__(
        self,
        size: int | Sequence[int] | None,
        interpolation: object = "bilinear",
        max_size: int | None = None,
        antialias: bool | None = True,
        *,
        pillow: int = 13,
    ) -> None:
        self.size = None if size is None else several(integer, "size", size, (1, 2))
        self.interpolation = _interpolation(interpolation, antialias)
        self.pillow = _pillow(pillow)
        self.max_size = None if max_size is None else integer("max_size", max_size)
        if size is None and max_size is None:
            raise ArgumentError("size=None needs a max_size")
        if self.max_size == 0:  # which the wire reads as none
            raise ArgumentError("max_size must be positive, not 0")


class CenterCrop(Operation):
    """Takes the middle, and pads a smaller image with black."""

    _name = "center_crop"

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = _size(size)


class RandomCrop(Operation):
    """Pads if asked to, then crops at a random place."""

    _name = "random_crop"
    _random = True

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill: float | Sequence[float] | None = 0,
        padding_mode: str = "constant",
    ) -> None:
        self.size = _size(size)
        self.padding = None if padding is None else several(integer, "padding", padding, (1, 2, 4))
        self.pad_if_needed = flag("pad_if_needed", pad_if_needed)
        self.fill = tuple(map(int, several(real, "fill", 0 if fill is None else fill, (1, 3))))
        self.padding_mode = text("padding_mode", padding_mode)


class RandomResizedCrop(Operation):
    """Crops a random share of the area, of a random aspect ratio, and resizes it to `size`."""

    _name = "random_resized_crop"
    _random = True

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: object = "bilinear",
        antialias: bool | None = True,
        *,
        pillow: int = 13,
    ) -> None:
        self.size = _size(size)
        self.scale = several(real, "scale", scale, (2,))
        self.ratio = several(real, "ratio", ratio, (2,))
        self.interpolation = _interpolation(interpolation, antialias)
        self.pillow = _pillow(pillow)


class RandomHorizontalFlip(Operation):
    """Swaps left and right with probability `p`."""

    _name = "random_horizontal_flip"
    _random = True

    def __init__(self, p: float = 0.5) -> None:
        self.p = real("p", p)


class RandomVerticalFlip(Operation):
    """Swaps top and bottom with probability `p`."""

    _name = "random_vertical_flip"
    _random = True

    def __init__(self, p: float = 0.5) -> None:
        self.p = real("p", p)


class Normalize(Operation):
    """Turns a level into (level / 255 - mean) / std, in float32. `inplace` changes nothing."""

    _name = "normalize"
    _moves_pixels = False

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self.mean = several(real, "mean", mean, (1, 3))
        self.std = several(real, "std", std, (1, 3))


def _size(size: object) -> tuple[int, int]:
    sides = several(integer, "size", size, (1, 2))
    return sides[0], sides[-1]


_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def _pillow(release: int) -> str | None:
    """Pillow 13 orders the two passes of a resize by another rule than all before it."""
    return "pillow_12" if integer("pillow", release) < 13 else None


def _interpolation(mode: object, antialias: bool | None) -> str:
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


def _encode(transform: Sequence[Operation]) -> str:
    """The JSON that stoker_loader_new() takes."""
    if not isinstance(transform, (list, tuple)):
        raise wrong_type("transform", "a list of steps from stoker.ops", transform)
    for index, step in enumerate(transform):
        if not isinstance(step, Operation) or type(step) is Operation:
            raise ArgumentTypeError(
                f"transform[{index}] must be a step from stoker.ops, not {step!r}; "
                "stoker.torch.DataLoader takes torchvision's transforms"
            )
    return json.dumps([{step._name: step._fields()} for step in transform])
