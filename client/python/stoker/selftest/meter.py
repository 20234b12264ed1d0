"""Times a loop that takes batches, and finds what the daemon did meanwhile."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from .rig import Rig, require, require_kernels

_T = TypeVar("_T")

Step = Callable[[], int]  # takes one batch, and returns its size

# The daemon judges a share after 32 batches and a second, and first lets its slots empty.
_TRIAL_BATCHES, _TRIAL_SECONDS = 48, 1.5
_POLL_SECONDS = 0.25


def endless(epoch: Iterable[_T]) -> Iterator[_T]:
    while True:
        yield from epoch


def run_for(step: Step, seconds: float, multiple: int = 1) -> tuple[int, int]:
    """The batches, a `multiple` of them, and their images."""
    deadline, batches, images = time.perf_counter() + seconds, 0, 0
    while not batches or batches % multiple or time.perf_counter() < deadline:
        images += step()
        batches += 1
    return batches, images


def settle(step: Step, share: Callable[[], float], limit: float) -> bool:
    """Runs until the share has reached no new height for two trials. False at the limit."""
    start = risen = time.perf_counter()
    highest, batches = 0.0, 0
    while time.perf_counter() - start < limit:
        batches += run_for(step, _POLL_SECONDS)[0]
        if (now := share()) > highest:
            highest, batches, risen = now, 0, time.perf_counter()
        elif batches >= 2 * _TRIAL_BATCHES and time.perf_counter() - risen >= 2 * _TRIAL_SECONDS:
            return True
    return False


def _cpu_seconds(pid: int) -> float:
    """Of all its threads, the driver's too."""
    clock = ctypes.c_int()
    failure = ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    require(not failure, "the daemon has gone")
    return time.clock_gettime(clock.value)


def time_steps(
    rig: Rig, step: Step, finish: Callable[[], object] = lambda: None, multiple: int = 1
) -> dict[str, Any]:
    """`finish` waits for whatever the steps have queued."""

    def clocks() -> tuple[float, float, float]:
        finish()
        return time.perf_counter(), time.thread_time(), _cpu_seconds(rig.daemon.pid)

    before = clocks()
    batches, images = run_for(step, rig.settings.seconds, multiple)
    wall, trainer, daemon = (end - start for start, end in zip(before, clocks()))
    return {
        "batches": batches,
        "rate": images / wall,
        "daemon_cpu": daemon / images,
        "trainer_busy": trainer / wall,
    }


def time_stream(
    rig: Rig, step: Step, finish: Callable[[], object] = lambda: None
) -> dict[str, Any]:
    """For steps that read the latest loader. It raises if compute="gpu" did not use the kernels."""
    run_for(step, rig.settings.seconds / 4)  # maps the slots
    before = rig.stream()
    result = {key: before[key] for key in ("compute", "transport", "batch_size")}
    if "kernels" not in before or before["compute"] == "cpu":
        return {**result, **time_steps(rig, step, finish)}
    if before["compute"] == "auto":
        limit = rig.settings.settling
        result["settled"] = settle(step, lambda: rig.stream()["kernels"]["percent"], limit)
        before = rig.stream()
    result.update(time_steps(rig, step, finish))
    after = rig.stream()
    if after["compute"] == "gpu":
        require_kernels(after)

    def part(ours: str, whole: str) -> float:
        done: int = after["kernels"][ours] - before["kernels"][ours]
        return min(done / max(int(after[whole] - before[whole]), 1), 1)

    shares = {"share": part("batches", "batches"), "decoded": part("decoded", "samples")}
    return {**result, **shares, "reason": after["kernels"].get("reason")}
