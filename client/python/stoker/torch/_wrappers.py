"""Takes a transform apart into the steps that it runs in turn, through containers and wrappers."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..ops._translation import ALBUMENTATIONS, V1, V2, has_hook, has_translator, is_exactly
from ._bytecode import ByKeyword, Image, read, stored, to_rgb

_DEEPEST = 32


@dataclass
class Fan:
    """Makes a list or a tuple with an image by each of `branches`."""

    branches: list[list[Any]]
    kind: type

    def __call__(self, image: Any) -> Any:
        return self.kind(run(branch, image) for branch in self.branches)


class EachView(Fan):
    """Continues each of several views by a branch of its own."""

    def __call__(self, image: Any) -> Any:
        return self.kind(map(run, self.branches, image))


def run(steps: Sequence[Any], image: Any) -> Any:
    for step in steps:
        image = step(image)
    return image


def is_albumentations(step: object) -> bool:
    kinds = (getattr(sys.modules.get(ALBUMENTATIONS), name, ()) for name in _ALBUMENTATIONS_BASES)
    return isinstance(step, tuple(kinds))


_ALBUMENTATIONS_BASES = "BaseCompose", "BasicTransform"


def makes_array(step: object) -> bool:
    return any(step is getattr(sys.modules["numpy"], name) for name in ("array", "asarray"))


def makes_pillow(step: object) -> bool:
    return step is getattr(sys.modules.get("PIL.Image"), "fromarray", makes_pillow)


def flatten(step: Any, depth: int = 0) -> list[Any]:
    """Steps that do what `step` does when they are called in turn."""
    if depth == _DEEPEST or has_hook(step):
        return [step]
    if is_exactly(step, "Compose", V1, V2):
        return _flatten_all(step.transforms, depth)
    if type(step) is torch.nn.Sequential:
        return _flatten_all(list(step), depth)
    return [step] if _is_known(step) else _unwrap(step, depth) or [step]


def open_compose(step: object) -> list[Any] | None:
    """The steps of an Albumentations Compose that does no more than run them."""
    if type(step) is not ByKeyword or not is_exactly(step.step, "Compose", ALBUMENTATIONS):
        return None
    compose = step.step
    if compose.p != 1 or compose.processors:
        return None
    return [ByKeyword(each) for each in compose.transforms]


def _flatten_all(steps: Sequence[Any], depth: int) -> list[Any]:
    return [each for step in steps for each in flatten(step, depth + 1)]


def _is_known(step: object) -> bool:
    if type(step) is ByKeyword:
        return is_albumentations(step.step)
    conversion = step is to_rgb or makes_array(step) or makes_pillow(step)
    return conversion or type(step) is Fan or has_translator(step)


def _code_of(step: Any) -> object:
    """The function or the method that calling `step` runs."""
    call = next((vars(kind)["__call__"] for kind in type(step).__mro__ if _calls(kind)), None)
    try:
        if call is torch.nn.Module.__call__:
            return stored(step, "forward")
        return call.__get__(step) if type(call) is type(_calls) else step
    except LookupError:
        return None


def _calls(kind: type) -> bool:
    return "__call__" in vars(kind)


def _unwrap(wrapper: object, depth: int) -> list[Any] | None:
    """None for what is no wrapper, and for one that holds nothing which the daemon knows."""
    result = read(_code_of(wrapper))
    if result is None:
        return None
    if isinstance(result, Image):
        steps = _steps(result.history(), depth)
        return steps if any(map(_is_known, steps)) else None
    histories = [image.history() for image in result]
    shared = sum(len(set(column)) == 1 for column in zip(*histories))
    own = [each for history in histories for each in history[shared:]]
    if len(set(own)) < len(own):  # some of the views share draws, but not all
        return None
    fan = Fan([_steps(history[shared:], depth) for history in histories], type(result))
    return [*_steps(histories[0][:shared], depth), fan]


def _steps(history: list[Image], depth: int) -> list[Any]:
    return _flatten_all([image.step for image in history], depth)
