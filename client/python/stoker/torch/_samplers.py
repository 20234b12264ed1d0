"""What a loader can learn from its samplers: their epoch, and how they share out the samples."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

from torch.utils.data import DistributedSampler, Sampler

from ..ops._translation import is_exactly


class ShardSampler(DistributedSampler[int]):
    """The sampler of distributed=True. It advances its own epoch, and need not pad."""

    def __init__(
        self, dataset: Any, rank: int, world_size: int, shuffle: bool, seed: int, pad: bool
    ) -> None:
        super().__init__(dataset, world_size, rank, shuffle, seed)
        self.pad = pad
        if not pad:  # Composer drops what lies beyond the dataset's length from its metrics
            self.num_samples = len(range(rank, len(dataset), world_size))
            self.total_size = len(dataset)

    def __iter__(self) -> Iterator[int]:
        indices = super().__iter__()
        self.epoch += 1
        return indices


def nested(sampler: object) -> list[Any]:
    """A sampler and those inside it, outermost first."""
    found: list[Any] = []
    while sampler is not None and not any(sampler is each for each in found):
        found.append(sampler)
        sampler = getattr(sampler, "sampler", getattr(sampler, "batch_sampler", None))
    return found


class EpochNote:
    """The set_epoch() of a sampler that had none.

    Lightning and Accelerate tell their epoch to samplers only. A loader that did not hear it would
    go on with an epoch that they have left, after a checkpoint on its last step.
    """

    def __init__(self) -> None:
        self.epoch = 0
        self.calls = 0

    def __call__(self, epoch: int) -> None:
        self.epoch = int(epoch)
        self.calls += 1


def listen_for_epochs(samplers: list[Any], hosts: list[Any]) -> EpochNote | None:
    """Gives the first host that is a Sampler a note, unless one of `samplers` hears epochs."""
    setters = [each.set_epoch for each in samplers if hasattr(each, "set_epoch")]
    if setters:
        return next((each for each in setters if isinstance(each, EpochNote)), None)
    for host in hosts:
        if isinstance(host, Sampler):
            note = vars(host)["set_epoch"] = EpochNote()
            return note
    return None


@dataclass(frozen=True)
class Shards:
    """One order, of which position p belongs to rank p % world_size."""

    rank: int
    world_size: int
    samples: int  # the positions after these are padding
    total: int  # positions, after padding or dropping
    level: bool  # all ranks are to get as many

    @staticmethod
    def of(sampler: Any, rank: int, world_size: int) -> Shards | None:
        """None unless the sampler shards as DistributedSampler does."""
        known = isinstance(sampler, DistributedSampler) or is_exactly(
            sampler, "OrderedDistributedSampler", "timm.data.distributed_sampler"
        )
        if not known or not isinstance(getattr(sampler, "dataset", None), Sized):
            return None
        samples, total = len(sampler.dataset), getattr(sampler, "total_size", None)
        if total is None or abs(total - samples) >= world_size:
            return None
        usual = rank, world_size, len(range(rank, total, world_size))
        if (sampler.rank, sampler.num_replicas, len(sampler)) != usual:
            return None
        level = total % world_size == 0 and getattr(sampler, "pad", True)
        return Shards(rank, world_size, samples, total, level)

    def levelled(self, indices: Iterable[Any], start: int) -> Iterator[Any]:
        """This rank's indices, padded or cut so that from `start` on all ranks have as many.

        That changes something only if another number of ranks has got as far as `start`.
        """
        if self.total >= self.samples:
            left = len(range(start, self.samples, self.world_size))
        else:
            left = max(self.total - start, 0) // self.world_size
        count = len(range(self.rank, start, self.world_size)) + left
        yield from itertools.islice(itertools.cycle(indices), count)
