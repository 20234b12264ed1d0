"""How fast batches arrive, for a trainer that does nothing with them."""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import Batch, Loader, ops, recipes
from . import meter, photos
from .kernels import require_cpu_bytes
from .rig import Rig, require_kernels

MOST_FILES = 8192  # each job's daemon has to index them

_RECIPES: dict[str, Callable[[int], list[ops.Operation]]] = {
    "ImageNet": recipes.imagenet_train,
    "DeiT": recipes.deit,
    "DINO": lambda side: recipes.dino(side, local_size=side * 3 // 7),
}
_HIGHEST_RATE = 250_000  # images a second, at which one epoch still outlasts a measurement
_CHECKED_BATCHES = 3
_PACED_STEPS = 15


def choose_files(rig: Rig) -> str:
    """Links to an even spread of the files, so that every loader reads the same, from memory."""
    total = len(rig.dataset)
    count = min(total, MOST_FILES)
    paths = [rig.dataset.path(number * total // count) for number in range(count)]
    photos.link(Path(rig.settings.links), paths)
    size = statistics.mean(map(os.path.getsize, paths))
    return f"{count} of {total} files, of {size / 1000:.0f} kB on average"


def _time_per_next(batches: Iterator[Batch], pause: float, seconds: float) -> float:
    """The median, for a trainer whose steps are so long that its next batch is ready."""
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or (len(times) < _PACED_STEPS and time.perf_counter() < deadline):
        time.sleep(pause)
        start = time.perf_counter()
        next(batches)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _options(rig: Rig, recipe: str, compute: str) -> dict[str, Any]:
    """Draws with replacement make an epoch of any length. DINO's ten views take smaller batches."""
    settings = rig.settings
    seconds = 2 * settings.seconds + (settings.settling if compute == "auto" else 0)
    size = max(settings.batch_size // 4, 1) if recipe == "DINO" else settings.batch_size
    return {
        "batch_size": size,
        "weights": np.ones(len(rig.dataset)),
        "epoch_size": int(_HIGHEST_RATE * seconds / size + _CHECKED_BATCHES) * size,
        "on_error": "replace",
        "compute": compute,
    }


def _measure(rig: Rig, loader: Loader, recipe: str) -> dict[str, Any]:
    batches, seconds = meter.endless(loader), rig.settings.seconds / 4
    next(batches)  # draws the order
    result = meter.time_stream(rig, lambda: len(next(batches)))
    size, status = result["batch_size"], rig.status()
    return {
        **result,
        "recipe": recipe,
        "next": _time_per_next(batches, min(3 * size / result["rate"], seconds), seconds),
        "setting": f"{len(rig.dataset)} files, batches of {size}, "
        f"{status['threads']} threads, {status['simd']}, {status['io']}",
    }


def host_speed(rig: Rig) -> dict[str, Any]:
    rig.index()
    steps = recipes.imagenet_train(rig.settings.side)
    with rig.loader(steps, device="cpu", **_options(rig, "ImageNet", "cpu")) as loader:
        return _measure(rig, loader, "ImageNet")


def gpu_speed(rig: Rig, recipe: str, compute: str) -> dict[str, Any]:
    """A speed counts only if the first batches are right."""
    rig.index()
    steps, options = _RECIPES[recipe](rig.settings.side), _options(rig, recipe, compute)
    short = {**options, "epoch_size": _CHECKED_BATCHES * options["batch_size"]}
    with rig.loader():  # the idle loader keeps the contexts
        with rig.loader(steps, **short) as loader:
            require_cpu_bytes(rig, loader, steps, **short)
            if compute == "gpu":
                require_kernels(rig.stream(gpu=True))
        with rig.loader(steps, **options) as loader:
            return _measure(rig, loader, recipe)
