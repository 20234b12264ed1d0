"""The pass that leaves all the work to PyTorch, for a dataset that the daemon cannot read."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

import torch.utils.data

from ._datasets import PillowDataset
from ._order import Cursor, Order
from ._parts import holds_stoker_datasets, replace_leaves
from ._tensors import deliver, find_device, restyle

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


def _open(loader: Any, batches: Iterator[list[Any]]) -> Iterator[Any]:
    dataset = loader.dataset
    if holds_stoker_datasets(dataset):
        dataset = replace_leaves(dataset, lambda leaf: PillowDataset(leaf, loader.transform))
    if isinstance(dataset, torch.utils.data.IterableDataset):
        return torch.utils.data.DataLoader.__iter__(loader)
    if loader._plain is None or not loader.persistent_workers:
        feed, options = Feed(), worker_arguments(loader)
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
    order: Order, cursor: Cursor, limit: int, positions: deque[int]
) -> Iterator[list[Any]]:
    """The batches after the cursor. Notes in `positions` how far each will move it."""
    rank, world_size = order.ranks()
    skip = len(range(rank, cursor.position, world_size))
    for chunk in order.chunks(cursor, limit):
        for batch in chunk.batches:
            if skip and skip >= len(batch):
                skip -= len(batch)
                continue
            positions.append((len(batch) - skip) * world_size)
            yield batch[skip:]
            skip = 0


class TorchPass:
    """PyTorch's own iterator, with a position, and with dtype=, memory_format= and device=."""

    def __init__(self, loader: Any, order: Order, cursor: Cursor, limit: int) -> None:
        self._loader = loader
        self._order = order
        self._cursor = cursor
        self._device = find_device(loader.device)
        self._positions: deque[int] = deque()
        self._batches = _open(loader, _remaining(order, cursor, limit, self._positions))

    def __next__(self) -> Any:
        try:
            batch = restyle(next(self._batches), self._loader.dtype, self._loader.memory_format)
            return deliver(batch, self._device)
        finally:  # PyTorch also moves on from a batch that raises
            if self._positions:
                self._order.advance(self._cursor, self._positions.popleft())
