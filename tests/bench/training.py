"""Trains one small network from each loader, and compares the accuracy and the time.

    ./run bench-training FOLDER

FOLDER has `train/` and `test/`, each with a folder of 32 x 32 images per class, as CIFAR-10 has.
The exit status is 1 if the mean accuracies differ by more than the seeds of one loader do.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
import solo
import torch
from torch import nn
from torchvision import transforms
from torchvision.datasets import ImageFolder

import stoker.torch

BATCH_SIZE = 128
PLAIN = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.47] * 3, [0.25] * 3)])
AUGMENTED = transforms.Compose(
    [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip(), *PLAIN.transforms]
)


class Run(NamedTuple):
    accuracy: float  # in percent
    wall: float
    cpu: float


def network(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, stride in (3, 24, 2), (24, 48, 2), (48, 64, 2), (64, 64, 1):
        convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 4 * 4, classes))


def accuracy(model: nn.Module, batches: Iterable[list[torch.Tensor]]) -> float:
    model.eval()
    with torch.inference_mode():
        right = torch.cat([model(images).argmax(1) == labels for images, labels in batches])
    return 100 * right.double().mean().item()


def cpu_seconds(pids: Iterable[int]) -> float:
    """Of these processes and of their children that have ended."""
    return sum(sum(psutil.Process(pid).cpu_times()[:4]) for pid in pids)


def train(
    loader_class: Callable[..., torch.utils.data.DataLoader],
    options: argparse.Namespace,
    seed: int,
    helpers: Iterable[int] = (),
) -> Run:
    pids = [psutil.Process().pid, *helpers]
    start, start_cpu = time.perf_counter(), cpu_seconds(pids)
    torch.manual_seed(seed)
    dataset = ImageFolder(options.folder / "train", AUGMENTED)
    model = network(len(dataset.classes))
    make_loader = partial(loader_class, batch_size=BATCH_SIZE, num_workers=options.workers)
    loader = make_loader(dataset, shuffle=True, drop_last=True)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=5e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, options.epochs * len(loader))
    for _ in range(options.epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
    reached = accuracy(model, make_loader(ImageFolder(options.folder / "test", PLAIN)))
    return Run(reached, time.perf_counter() - start, cpu_seconds(pids) - start_cpu)


def from_pytorch(options: argparse.Namespace, seed: int) -> Run:
    return train(torch.utils.data.DataLoader, options, seed)


def from_stoker(options: argparse.Namespace, seed: int) -> Run:
    """With a new daemon and empty caches. `strict` forbids leaving any work to PyTorch."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        socket = f"{scratch}/socket"
        with solo.new_daemon("--socket", socket, "--cache-dir", f"{scratch}/cache") as daemon:
            loader_class = partial(stoker.torch.DataLoader, strict=True, socket=socket)
            return train(loader_class, options, seed, [daemon])


def show(loader: str, seed: object, run: Run) -> None:
    print(
        f"| {loader} | {seed} | {run.accuracy:.2f}% | {run.wall:.1f} | {run.cpu:.1f} |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="with train/ and test/")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2, help="of PyTorch's loader (default: 2)")
    parser.add_argument("--threads", type=int, default=1, help="of the network (default: 1)")
    options = parser.parse_args()
    if not all((options.folder / part).is_dir() for part in ("train", "test")):
        parser.error(f"{options.folder} must hold the folders train and test")
    if options.seeds < 2:
        parser.error("a spread needs at least 2 seeds")
    torch.set_num_threads(options.threads)

    print("| Loader | Seed | Accuracy | Wall, s | CPU, s |\n|---|---|---|---|---|")
    runs: dict[str, list[Run]] = {"PyTorch": [], "Stoker": []}
    for seed in range(options.seeds):  # in turns, so that both meet the same machine
        for name, contender in zip(runs, (from_pytorch, from_stoker)):
            runs[name].append(contender(options, seed))
            show(name, seed, runs[name][-1])
    for name, each in runs.items():
        show(name, "mean", Run(*map(statistics.mean, zip(*each))))

    theirs, ours = ([run.accuracy for run in each] for each in runs.values())
    difference = statistics.mean(ours) - statistics.mean(theirs)
    spread = max(max(each) - min(each) for each in (ours, theirs))
    print(f"\nStoker's mean differs by {difference:+.2f} points, and the seeds by {spread:.2f}.")
    sys.exit(abs(difference) > spread)


if __name__ == "__main__":
    main()
