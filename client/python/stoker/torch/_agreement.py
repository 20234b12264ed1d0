"""Has the ranks compare what they are about to shard. Their daemons never talk to each other."""

from __future__ import annotations

import os
import time
from typing import Any

import torch

from .._errors import ArgumentError, warn

WAIT_SECONDS = 60


def _all_have_come() -> bool:
    """A roll call in the process group's store, with the same answer on all ranks.

    A collective call cannot be given up, and would pair with whatever an absent rank calls next.
    After one failure the ranks may have made different numbers of loaders, so no more are tried.
    """
    group: Any = torch.distributed
    prefix = f"stoker/{os.getenv('TORCHELASTIC_RESTART_COUNT', '')}"
    store = group.PrefixStore(prefix, group.distributed_c10d._get_default_store())
    call = store.add(f"calls/{group.get_rank()}", 1)
    present, deadline = store.add(f"present/{call}", 1), time.monotonic() + WAIT_SECONDS
    while (
        present < group.get_world_size()
        and time.monotonic() < deadline
        and not store.add("failures", 0)
    ):
        time.sleep(0.05)
        present = store.add(f"present/{call}", 0)
    all_here = present == group.get_world_size() and not store.add("failures", 0)
    if store.compare_set(f"answer/{call}", "", "yes" if all_here else "no") == b"yes":
        return True
    store.add("failures", 1)
    return False


def agree(facts: dict[str, object], seed: int | None, generator: torch.Generator | None) -> int:
    """Raises on every rank unless all have the same facts and `seed`.

    Returns the seed, which without one is what rank 0 draws. If a rank stays away, it only warns.
    """
    if generator is not None:  # a copy, since the sampler's order must not move
        generator = torch.Generator(generator.device).set_state(generator.get_state())
    drawn = seed
    if drawn is None:
        drawn = int(torch.empty((), dtype=torch.int64).random_(generator=generator))
    if not _all_have_come():
        warn(
            f"not all ranks made a loader within {WAIT_SECONDS} seconds of each other, so their "
            "datasets and seeds are not compared; make it on every rank, after a barrier() if some "
            "are slow, or leave out distributed=True for a loader that one rank uses"
        )
        return drawn
    ranks: list[Any] = [None] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(ranks, ({**facts, "seed": seed}, drawn))
    first, shared = ranks[0]
    for rank, (theirs, _) in enumerate(ranks):
        for name, value in theirs.items():
            if value != first[name]:
                raise ArgumentError(
                    f"the ranks disagree on {name}: rank 0 has {first[name]}, and rank {rank} has "
                    f"{value}. They would repeat some samples and miss others; give all the same"
                )
    return int(shared)
