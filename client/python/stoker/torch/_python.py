"""The pass that hands the daemon's samples to the user's own steps and collate_fn."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.utils.data

from ._jobs import Outgoing, Parcel, next_job
from ._order import Cursor
from ._output import Step
from ._passes import Batches
from ._plain import Feed, worker_arguments
from ._plan import Plan
from ._samples import Finisher, generators_kept


def _regroup(batch: Any) -> Any:
    return tuple(zip(*batch))


def _only_regroups(collate_fn: object) -> bool:
    """Sending the images to a worker would then cost more than the work."""
    ours, theirs = _regroup.__code__, getattr(collate_fn, "__code__", None)
    return theirs is not None and (theirs.co_code, theirs.co_names) == (ours.co_code, ours.co_names)


class _Jobs(Iterator[Any]):
    """What the workers are sent.

    An exception inside PyTorch's sampler would lose a batch. So the error waits here, and its
    number goes through the workers in the place of jobs until the trainer has been given it.
    """

    def __init__(self, batches: Batches, plan: Plan) -> None:
        self._batches = batches
        self._plan = plan
        self._error: Exception | None = None
        self._errors = 0

    def __next__(self) -> Outgoing | int:
        if self._error is None:
            try:
                return Outgoing(next_job(self._batches, self._plan))
            except StopIteration:
                raise
            except Exception as error:
                self._error = error
                self._errors += 1
        return self._errors

    def raise_error(self, number: int) -> None:
        if self._error is not None and number == self._errors:
            try:
                raise self._error
            finally:
                self._error = None


class _Work(torch.utils.data.Dataset[Any]):
    """The workers' dataset. It has the attributes of the user's, for a worker_init_fn."""

    def __init__(self, dataset: Any, finisher: Finisher) -> None:
        self._dataset = dataset
        self._finisher = finisher

    def __getitem__(self, index: Parcel | int) -> Any:
        if isinstance(index, int):
            return index
        job = index.open()
        return [job.position, job.indices, job.valid, self._finisher.finish(job)]

    def __len__(self) -> int:
        return len(self._dataset)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._dataset, name)


def _as_it_is(result: Any) -> Any:
    return result


class Workers:
    """PyTorch's own worker processes, with jobs for indices. One pass has them at a time."""

    def __init__(self, loader: Any, finisher: Finisher, pin: bool) -> None:
        self.finisher = finisher
        self.feed = Feed()
        options = worker_arguments(loader)
        options.pop("in_order", None)
        # Its own generator, because the loader has already drawn what PyTorch would.
        generator = torch.Generator().manual_seed(loader._order.seed)
        options.update(collate_fn=_as_it_is, generator=generator, pin_memory=pin)
        work = _Work(loader.dataset, finisher)
        self.loader = torch.utils.data.DataLoader(work, None, sampler=self.feed, **options)


class PythonPass:
    def __init__(self, loader: Any, plan: Plan, cursor: Cursor, batches: Batches) -> None:
        self._workers: Workers | None = None
        self._loader = loader
        self._plan = plan
        self._cursor = cursor
        self._batches = batches
        self._pin = loader.pin_memory and torch.cuda.is_available()
        dtype = loader.dtype if plan.rest or loader.dtype != plan.dtype else None
        self._finisher = Finisher(
            plan.form, plan.rest, loader.collate_fn, dtype, loader.memory_format
        )
        self._in_workers = loader.num_workers and (
            plan.rest or not _only_regroups(loader.collate_fn)
        )
        self.device = plan.device
        self.pin = self._pin and not self._in_workers
        self._jobs = _Jobs(batches, plan)
        self._results: Iterator[Any] | None = None
        self._healthy = True
        self._batch_size = loader._order.batch_size()  # of the jobs that the workers have

    def __next__(self) -> Step:
        made = self._from_workers() if self._in_workers else self._from_here()
        position, indices, valid, batch = made
        self._loader._order.advance(self._cursor, position - self._cursor.position)
        return Step(batch, indices, np.array(valid))

    def _from_here(self) -> Any:
        job = next_job(self._batches, self._plan)
        with generators_kept():
            return job.position, job.indices, job.valid, self._finisher.finish(job)

    def _from_workers(self) -> Any:
        if self._batch_size != self._loader._order.batch_size():
            self._take_jobs_back()
        while True:
            try:
                self._results = self._start() if self._results is None else self._results
                result = next(self._results)
            except StopIteration:
                self._release()
                raise
            except BaseException:
                self._healthy = False
                raise
            if not isinstance(result, int):
                return result
            self._jobs.raise_error(result)

    def _take_jobs_back(self) -> None:
        self._release()
        self._batches.rewind(self._cursor.position)
        self._jobs, self._results = _Jobs(self._batches, self._plan), None
        self._batch_size = self._loader._order.batch_size()

    def _start(self) -> Iterator[Any]:
        workers, self._loader._workers = self._loader._workers, None
        if workers is None or workers.finisher != self._finisher:
            workers = Workers(self._loader, self._finisher, self._pin)
        self._workers, workers.feed.batches = workers, self._jobs
        results: Iterator[Any] = iter(workers.loader)
        return results

    def _release(self) -> None:
        """Workers end with their last reference. Persistent ones go back to the loader."""
        workers, self._workers, self._results = self._workers, None, iter(())
        if workers is not None:
            workers.feed.batches = iter(())
            if self._healthy and self._loader.persistent_workers:
                self._loader._workers = workers

    def __del__(self) -> None:
        self._release()
