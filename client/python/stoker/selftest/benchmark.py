"""How fast batches arrive: RandomResizedCrop(224), flip and Normalize, as float16."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from typing import Any

from .. import Batch, Loader
from .consumer import Consumer
from .rig import Rig, require_same, training_steps

_PACED_STEPS = 15


def _endless(loader: Loader) -> Iterator[Batch]:
    while True:
        yield from loader


def _rate(batches: Iterator[Batch], seconds: float) -> float:
    """Images per second, for a trainer that does nothing."""
    start, images = time.perf_counter(), 0
    while not images or time.perf_counter() - start < seconds:
        images += len(next(batches))
    return images / (time.perf_counter() - start)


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


def _options(rig: Rig) -> dict[str, Any]:
    size = min(rig.settings.batch_size, len(rig.dataset))
    return {"batch_size": size, "drop_last": True, "on_error": "replace"}


def _measure(rig: Rig, loader: Loader) -> dict[str, Any]:
    seconds, size = rig.settings.seconds, _options(rig)["batch_size"]
    batches = _endless(loader)
    _rate(batches, seconds / 2)  # maps the slots, and indexes the files if they are few
    rate = _rate(batches, seconds)
    per_next = _time_per_next(batches, min(3 * size / rate, seconds), seconds)
    stream, status = rig.stream(), rig.status()
    return {
        "rate": rate,
        "next": per_next,
        "transport": stream["transport"],
        "setting": f"{len(rig.dataset)} files, batches of {size}, "
        f"{status['threads']} threads, {status['simd']}, {status['io']}",
    }


def host_speed(rig: Rig) -> dict[str, Any]:
    with rig.loader(training_steps(224), device="cpu", **_options(rig)) as loader:
        return _measure(rig, loader)


def gpu_speed(rig: Rig) -> dict[str, Any]:
    """A speed counts only if the first batch is right."""
    steps = training_steps(224)
    with rig.loader(steps, device="cpu", **_options(rig)) as loader:
        wanted = next(iter(loader)).images.__array__(copy=True)
    with Consumer() as gpu, rig.loader(steps, **_options(rig)) as loader:
        require_same([gpu.read(next(iter(loader)).images)], [wanted], "the first batch")
        return _measure(rig, loader)
