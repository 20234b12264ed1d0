"""Runs the user's own steps and collate_fn on a batch, in a worker or in the trainer."""

from __future__ import annotations

import contextlib
import importlib
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ._bytecode import ByKeyword
from ._jobs import Job
from ._tensors import restyle
from ._transforms import Form
from ._wrappers import Fan, is_albumentations, run


@dataclass
class Finisher:
    """Makes batches of jobs."""

    form: Form
    steps: list[Any]
    collate_fn: Callable[[list[Any]], Any]
    dtype: torch.dtype | None
    memory_format: torch.memory_format

    def finish(self, job: Job) -> Any:
        """Leaves the global generators seeded."""
        own_generators = _with_generators(self.steps)
        samples = []
        for views, others, seed in zip(job.images, job.others, job.seeds):
            images = [_in_form(view, self.form) for view in views]
            if self.steps:
                _seed(seed, own_generators)
            image = run(self.steps, self.form.views(images) if self.form.views else images[0])
            samples.append((image, *others))
        if not self.steps:  # else the collate_fn goes on with the last sample's generators
            _seed(job.seeds[-1], [])
        return restyle(self.collate_fn(samples), self.dtype, self.memory_format)


def _in_form(array: NDArray[Any], form: Form) -> Any:
    if not form.channels_last:
        image = torch.from_numpy(array).view(getattr(torch, str(form.dtype)))
        return _as_tv_image(image) if form.tv_image else image
    array = array[..., 0] if array.shape[2] == 1 else array  # a grey array has no channels
    if form.array:
        return array
    from PIL import Image  # only this path needs Pillow

    return Image.fromarray(array if array.ndim == 3 else array.copy())  # it shares a grey one


def _as_tv_image(image: torch.Tensor) -> Any:
    return importlib.import_module("torchvision.tv_tensors").Image(image)


def _with_generators(steps: list[Any], depth: int = 3) -> list[Any]:
    """The Albumentations objects among the steps or stored in them. Each draws from its own."""
    found = []
    for step in steps:
        if is_albumentations(step):
            found += [step] if hasattr(step, "set_random_seed") else []
        elif isinstance(step, Fan):
            found += _with_generators([each for branch in step.branches for each in branch], depth)
        elif type(step) is ByKeyword:
            found += _with_generators([step.step], depth)
        elif depth and callable(step):
            held = [*getattr(step, "__dict__", {}).values()]
            held += [each for value in held if type(value) in (list, tuple) for each in value[:64]]
            found += _with_generators(held, depth - 1)
    return found


def _seed(seed: int, own_generators: list[Any]) -> None:
    """NumPy and torch take 32 of its 53 bits, and would draw the same from the same ones."""
    random.seed(seed)
    np.random.seed(seed >> 21)
    torch.default_generator.manual_seed(seed)
    for number, step in enumerate(own_generators, 1):
        step.set_random_seed(seed + number)


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    """Puts the global generators back as they were."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
