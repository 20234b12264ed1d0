"""Has the ranks compare what they are about to shard. Their daemons never talk to each other."""

from __future__ import annotations

from typing import Any

import torch

from .._errors import ArgumentError


def agree(facts: dict[str, object], seed: int | None, generator: torch.Generator | None) -> int:
    """A collective call. Raises on every rank unless all have the same facts and `seed`.

    Returns the seed, which without one is what rank 0 draws.
    """
    if generator is not None:  # a copy, since the sampler's order must not move
        generator = torch.Generator(generator.device).set_state(generator.get_state())
    drawn = seed
    if drawn is None:
        drawn = int(torch.empty((), dtype=torch.int64).random_(generator=generator))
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
