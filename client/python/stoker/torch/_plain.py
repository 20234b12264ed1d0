"""The pass that leaves all the work to PyTorch, for a dataset that the daemon cannot read."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import torch.utils.data

from ._datasets import PillowDataset
from ._order import Cursor, Order, Route
from ._output import Step
from ._parts import holds_stoker_datasets, replace_leaves
from ._tensors import find_device, restyle

# What the plain DataLoader takes over. Older PyTorch lacks the last.
_WORKER_ARGUMENTS = (
    "num_workers",
    "collate_fn",
    "pin_memory",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "generator",
    "prefetch_factor",
    "persistent_workers",
    "pin_memory_device",
    "in_order",
)


def worker_arguments(loader: Any) -> dict[str, Any]:
    return {name: getattr(loader, name) for name in _WORKER_ARGUMENTS if hasattr(loader, name)}


class Feed:
    """The sampler of a plain DataLoader, which its persistent workers keep."""

    def __init__(self) -> None:
        self.batches: Iterator[Any] = iter(())

    def __iter__(self) -> Feed:
        return self

    def __next__(self) -> Any:
        return next(self.batches)


def _open(loader: Any, batches: Iterator[list[Any]], **changes: Any) -> Iterator[Any]:
    dataset = loader.dataset
    if holds_stoker_datasets(dataset):
        dataset = replace_leaves(dataset, lambda leaf: PillowDataset(leaf, loader.transform))
    if isinstance(dataset, torch.utils.data.IterableDataset):
        return torch.utils.data.DataLoader.__iter__(loader)
    if loader._plain is None or not loader.persistent_workers:
        feed, options = Feed(), {**worker_arguments(loader), **changes}
        if loader.batch_sampler is None:
            options.update(batch_size=None, sampler=loader.sampler)
        else:
            options.update(batch_sampler=feed)
        loader._plain = feed, torch.utils.data.DataLoader(dataset, **options)
    feed, plain = loader._plain
    feed.batches = batches
    results: Iterator[Any] = iter(plain)
    return results


def _remaining(
    order: Order, cursor: Cursor, limit: int, sent: deque[list[Any]]
) -> Iterator[list[Any]]:
    """The batches after the cursor. Notes each in `sent`."""
    rank, world_size = order.ranks()
    skip = len(range(rank, cursor.position, world_size))
    for chunk in order.chunks(cursor, limit):
        for batch in chunk.batches:
            if skip and skip >= len(batch):
                skip -= len(batch)
                continue
            sent.append(batch[skip:])
            yield batch[skip:]
            skip = 0


def _remaining_even(
    order: Order, route: Route, position: int, sent: deque[list[Any]]
) -> Iterator[list[Any]]:
    """The same for batches of the loader's own batch size."""
    done = route.count(position)
    while batch := route.take(done, order.batch_size() or 0):
        done += len(batch)
        sent.append(batch)
        yield batch


class TorchPass:
    """PyTorch's own iterator, with a position, and with dtype=, memory_format= and device=."""

    def __init__(self, loader: Any, order: Order, cursor: Cursor, limit: int) -> None:
        self._loader = loader
        self._order = order
        self._cursor = cursor
        self.device = find_device(loader.device)
        self.pin = False  # PyTorch sees to that
        self._sent: deque[list[Any]] = deque()
        self._route = Route(order, cursor, limit)
        self._batch_size = order.batch_size()  # of what the workers have been sent
        changes = {"generator": self._spare_generator()} if cursor.position else {}
        if order.even is None:
            self._batches = _open(loader, _remaining(order, cursor, limit, self._sent), **changes)
        else:
            self._open_even(**changes)

    def _open_even(self, **changes: Any) -> None:
        self._batch_size, self._sent = self._order.batch_size(), deque()
        batches = _remaining_even(self._order, self._route, self._cursor.position, self._sent)
        self._batches = _open(self._loader, batches, **changes)

    def _spare_generator(self) -> torch.Generator:
        """Seeds workers in mid-epoch, where an unbroken pass draws nothing from the loader's."""
        order, cursor = self._order, self._cursor
        seed = hash((order.generator.initial_seed(), cursor.epoch, cursor.position))
        return torch.Generator().manual_seed(seed)

    def _follow_batch_size(self) -> None:
        """Takes back what the workers have been sent, if the cursor tells what that is."""
        loader = self._loader
        if not loader.num_workers or not getattr(loader, "in_order", True):
            return
        if not isinstance(loader.dataset, torch.utils.data.IterableDataset):
            self._batches = iter(())
            self._open_even(generator=self._spare_generator())

    def __next__(self) -> Step:
        if self._batch_size != self._order.batch_size():
            self._follow_batch_size()
        try:
            batch = restyle(next(self._batches), self._loader.dtype, self._loader.memory_format)
            return Step(batch, self._sent[0] if self._sent else ())
        finally:  # PyTorch also moves on from a batch that raises
            if self._sent:
                self._order.advance(
                    self._cursor, len(self._sent.popleft()) * self._route.world_size
                )
