"""find_batch_size(): tries a training step at growing sizes, and undoes what the tries did."""

from __future__ import annotations

import contextlib
import gc
import itertools
import re
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .. import _arguments
from .._errors import ArgumentError, Error, OutOfMemoryError
from . import _twins
from ._alone import alone
from ._order import in_process_group
from ._snapshot import Snapshot, all_generators_kept

# The RuntimeErrors in which torch and its libraries report a lack of memory. cuDNN's own two are
# what it says when no algorithm's workspace fits, or a tensor is too large for it.
_TOO_LARGE = re.compile(
    r"(CUDA|HIP)( \w*\s?error:)? out of memory|DefaultCPUAllocator: |std::bad_alloc"
    r"|CU\w+_ALLOC(ATION)?_FAILED|CUDNN_STATUS_NOT_SUPPORTED"
    r"|nable to find (a valid cuDNN algorithm|an engine to execute)"
)

_MOST_WAITING_STEPS = 32  # for an optimiser that a GradScaler or accumulation holds back


def find_batch_size(
    step: Callable[[Any], object],
    *state: object,
    loader: Iterable[Any] | None = None,
    maximum: int = 65536,
    multiple_of: int = 1,
    margin: float = 0.1,
    steps: int = 3,
) -> int:
    """The largest batch size per rank that `step` has the memory for, less a margin.

    In a process group every rank must call it, and all get the same answer.

    Args:
        step: a whole training step. It gets a batch like `loader`'s, or without one the size.
        state: what the step changes: models, optimisers, schedulers, a GradScaler. They and the
            global generators are left as they were, also if the step raises.
        loader: a DataLoader or a stoker.Loader. Its batch size, epoch and position stay.
        maximum: no larger size is tried, nor one above the loader's number of samples. If that
            size fits, it is the answer.
        multiple_of: only its multiples are tried and returned.
        margin: the share of the largest size that is given up.
        steps: how often the step must survive at a size.
    """
    try:
        if not callable(step):
            raise _arguments.wrong_type("step", "a function", step)
        unit, steps = _at_least(1, "multiple_of", multiple_of), _at_least(2, "steps", steps)
        most = _at_least(unit, "maximum", maximum)
        if not 0 <= _arguments.real("margin", margin) < 1:
            raise ArgumentError(f"margin must be at least 0 and below 1, not {margin}")
        if loader is not None:
            most = max(min(most, _twins.samples_of(loader)), unit)
        with all_generators_kept(), alone():
            size = _search(_Trials(step, state, loader, steps), unit, most // unit, margin)
    except Exception as error:
        _exchange((_is_too_large(error), f"{type(error).__name__}: {error}"))
        raise
    outcomes = _exchange(size)
    for rank, outcome in enumerate(outcomes):
        if isinstance(outcome, tuple):
            kind = OutOfMemoryError if outcome[0] else Error
            raise kind(f"find_batch_size failed on rank {rank}: {outcome[1]}")
    return int(min(outcomes))


def _at_least(least: int, name: str, value: object) -> int:
    number = _arguments.integer(name, value)
    if number < least:
        raise ArgumentError(f"{name} must be at least {least}, not {number}")
    return number


def _exchange(outcome: int | tuple[bool, str]) -> list[Any]:
    """Each rank's size or failure. This is the only collective, and every rank reaches it."""
    if not in_process_group():
        return [outcome]
    outcomes: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(outcomes, outcome)
    return outcomes


def _is_too_large(error: Exception) -> bool:
    if isinstance(error, (MemoryError, torch.cuda.OutOfMemoryError)):
        return True
    return isinstance(error, RuntimeError) and _TOO_LARGE.search(str(error)) is not None


def _search(trials: _Trials, unit: int, most: int, margin: float) -> int:
    """Doubles and then bisects, in units. Batch normalisation refuses 1, so that comes last."""
    good, bad = 0, most + 1
    count = min(2 if unit == 1 else 1, most)
    while bad - good > 1:
        good, bad = (count, bad) if trials.fits(count * unit) else (good, count)
        count = min(2 * good, most) if bad > most else (good + bad) // 2
    if good == 0:
        raise OutOfMemoryError(f"even a batch of {unit} does not fit: {trials.failure}")
    return unit * (good if good == most else max(int(good * (1 - margin) + 1e-9), 1))


class _Trials:
    """Each starts from the state that the caller had, and ends in it."""

    def __init__(
        self, step: Callable[[Any], object], state: Iterable[object], loader: object, steps: int
    ) -> None:
        self._step = step
        self._snapshot = Snapshot(state)
        self._loader = loader
        self._steps = steps
        self.failure = ""  # only the text: an exception would hold the step's tensors

    def fits(self, size: int) -> bool:
        try:
            fitted = self._survives(size)
            if not fitted:
                gc.collect()
            return fitted
        finally:
            self._snapshot.restore()
            torch.cuda.empty_cache()

    def _survives(self, size: int) -> bool:
        try:
            if self._loader is None:
                self._train(itertools.repeat(size))
            else:
                with contextlib.closing(_twins.batches_like(self._loader, size)) as batches:
                    self._train(batches)
        except Exception as error:
            if not _is_too_large(error):
                raise
            self.failure = str(error) or type(error).__name__
            return False
        return True

    def _train(self, batches: Iterable[Any]) -> None:
        """An optimiser's state appears at its first update, so one more step must follow that."""
        waiting = set(self._snapshot.optimizers)
        with contextlib.ExitStack() as hooks:
            for each in self._snapshot.optimizers:
                if hasattr(each, "_optimizer_step_post_hooks"):  # a wrapper may lack them
                    hooks.enter_context(
                        each.register_step_post_hook(lambda updated, *_: waiting.discard(updated))
                    )
                else:
                    waiting.discard(each)
            for number, batch in enumerate(batches, 1):
                settled = not waiting or number > _MOST_WAITING_STEPS
                _result = self._step(batch)  # a training loop also holds it during the next step
                if settled and number >= self._steps:
                    break
        if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
            torch.cuda.synchronize()
