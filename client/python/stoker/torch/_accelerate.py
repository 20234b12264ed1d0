"""Accelerate builds a plain DataLoader from the parts of the one that it is given.

prepare() lets it, and then puts a Stoker loader with the same batch sampler in that one's place.
So Accelerate still shards, places the batches and finds the end of an epoch.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch.utils.data
from numpy.typing import NDArray

from .._errors import ArgumentError, UnsupportedError
from ..ops._translation import is_exactly
from ._loader import DataLoader
from ._order import in_process_group
from ._plain import worker_arguments
from ._samplers import Shards

_MODULE = "accelerate.data_loader"


def prepare(accelerator: Any, *objects: Any, **options: Any) -> Any:
    """accelerator.prepare(*objects), after which the daemon still serves Stoker's loaders."""
    # What Accelerate has prepared claims the class of the loader inside it.
    ours = [issubclass(type(each), DataLoader) for each in objects]
    given = [_plain(accelerator, each) if own else each for each, own in zip(objects, ours)]
    result = accelerator.prepare(*given, **options)
    for each, own, prepared in zip(objects, ours, result if len(objects) > 1 else [result]):
        if own:
            _take_over(prepared, each)
    return result


def _plain(accelerator: Any, loader: DataLoader) -> torch.utils.data.DataLoader[Any]:
    iterable = isinstance(loader.dataset, torch.utils.data.IterableDataset)
    if iterable or loader.batch_sampler is None or accelerator.dispatch_batches:
        raise UnsupportedError(
            "the daemon cannot serve an IterableDataset, batch_size=None or dispatch_batches=True "
            "under Accelerate; use PyTorch's DataLoader for that"
        )
    if loader._order.shards_by_itself() and accelerator.num_processes > 1:
        raise ArgumentError(
            "Accelerate would shard this loader a second time; leave out distributed=True or the "
            "distributed sampler, or do not prepare the loader"
        )
    order: dict[str, Any] = {"batch_sampler": loader.batch_sampler}
    if loader.batch_size is not None:
        order = {name: getattr(loader, name) for name in ("batch_size", "sampler", "drop_last")}
    return torch.utils.data.DataLoader(loader.dataset, **order, **worker_arguments(loader))


def _take_over(shard: Any, loader: DataLoader) -> None:
    if not is_exactly(shard, "DataLoaderShard", _MODULE):
        raise UnsupportedError(f"the daemon cannot serve Accelerate's {type(shard).__name__}")
    batches = shard.batch_sampler
    inner = _Prepared(
        loader.dataset,
        batch_sampler=batches,
        rank=getattr(batches, "process_index", 0),
        world_size=getattr(batches, "num_processes", 1),
        **worker_arguments(loader),
        **loader._own_arguments(),
    )
    inner._warned, inner._shard_of = loader._warned, weakref.ref(shard)
    inner._finish = loader._finish
    if inner.world_size != 1 and in_process_group():
        inner._agree(batch_size=getattr(batches, "batch_size", None))
    shard.base_dataloader = inner
    shard.dl_state_dict = inner.state_dict()


class _Prepared(DataLoader):
    """Inside a DataLoaderShard, which forwards to it whatever attribute it lacks."""

    _shard_of: Callable[[], Any] | None = None

    def state_dict(self) -> dict[str, Any]:
        # Accelerate asks a step ahead, and saves torch's generator at the right moment itself.
        state = super().state_dict()
        state.pop("torch_rng", None)
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        share, position = self._share(), isinstance(state, Mapping) and state.get("position")
        step = (share or 1) * (self.world_size or 1)
        if isinstance(position, int) and position % step:
            raise ArgumentError(
                f"Accelerate deals out whole batches, so steps of {step} samples cannot go on from "
                f"position {position}; resume with a total batch size that divides it"
            )
        super().load_state_dict(state)
        if self._shard_of and (shard := self._shard_of()) is not None:
            shard.iteration, shard.dl_state_dict = state["epoch"], self.state_dict()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_shard_of": None}

    def _share(self) -> int | None:
        """This rank's samples in a full step, if Accelerate shards even batches."""
        batches: Any = self.batch_sampler
        if not is_exactly(batches, "BatchSamplerShard", _MODULE) or batches.batch_size is None:
            return None
        return int(batches.batch_size // (batches.num_processes if batches.split_batches else 1))

    def _padded(self, ordinals: NDArray[np.int64], shards: Shards | None) -> NDArray[np.bool_]:
        batches: Any = self.batch_sampler
        share = self._share()
        if share is None or not hasattr(batches.batch_sampler, "sampler"):
            return super()._padded(ordinals, shards)
        turns = ordinals // share * batches.num_processes + batches.process_index
        return np.asarray(turns * share + ordinals % share >= len(batches.batch_sampler.sampler))
