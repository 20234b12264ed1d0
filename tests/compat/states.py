"""Positions that the release saved, and the batches that an unbroken run went on with."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torchvision import datasets, transforms

import stoker
from rig import IMAGES, Rig, digest, write_json
from stoker import ops


def _loader(seed: int, **options: Any) -> Any:
    dataset = stoker.ImageFolder(IMAGES).subset([*range(7)] * 3)
    return stoker.Loader(dataset, [ops.RandomResizedCrop(8)], batch_size=2, seed=seed, **options)


def _torch_loader(seed: int, sampler: Any = None, generator: bool = False) -> Any:
    torch.manual_seed(seed)
    steps = transforms.Compose([transforms.RandomResizedCrop(8), transforms.ToTensor()])
    dataset = datasets.ImageFolder(IMAGES, steps)
    order = {"sampler": sampler(dataset)} if sampler else {"shuffle": True}
    source = torch.Generator().manual_seed(seed) if generator else None
    return stoker.torch.DataLoader(dataset, batch_size=2, generator=source, strict=True, **order)


def _distributed(dataset: Any) -> Any:
    sampler: Any = torch.utils.data.DistributedSampler(dataset, num_replicas=2, rank=1)
    sampler.set_epoch(3)
    return sampler


# Each is made with one seed to save and another to load, so that the state has to bring its own.
# With it, the passes that the state decides: torch's global generator is the trainer's to save.
CASES: dict[str, tuple[Callable[[int], Any], int]] = {
    "Loader": (lambda seed: _loader(seed, shuffle=True), 2),
    "Loader of a rank": (lambda seed: _loader(seed, shuffle=True, rank=1, world_size=4), 2),
    "Loader with weights": (lambda seed: _loader(seed, weights=range(21)), 2),
    "DataLoader": (_torch_loader, 1),
    "DataLoader with a generator": (lambda seed: _torch_loader(seed, generator=True), 2),
    "DataLoader of a rank": (lambda seed: _torch_loader(seed, _distributed), 1),
}


def _go_on(rest: Any, loader: Any, passes: int) -> list[str]:
    return [
        digest([each.images, each.labels] if isinstance(each, stoker.Batch) else each)
        for batches in [rest, loader][:passes]
        for each in batches
    ]


def record(folder: Path, rig: Rig) -> None:
    rig.start_daemon()
    saved = {}
    for name, (make, passes) in CASES.items():
        with make(11) as loader:
            if passes > 1:
                list(loader)  # so that the epoch is not 0
            batches = iter(loader)
            next(batches)
            saved[name] = {"state": loader.state_dict(), "then": _go_on(batches, loader, passes)}
    write_json(folder / "states.json", saved)


def check(folder: Path, rig: Rig) -> list[str]:
    rig.start_daemon()
    problems = []
    for name, saved in json.loads((folder / "states.json").read_text()).items():
        make, passes = CASES[name]
        with torch.random.fork_rng([]), make(12) as loader:
            loader.load_state_dict(saved["state"])
            if _go_on(loader, loader, passes) != saved["then"]:
                problems.append(f"{name}: goes on with other batches")
    return problems
