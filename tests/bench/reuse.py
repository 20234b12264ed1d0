"""What sharing and the prefix cache save.

./run bench-reuse FOLDER
"""

from __future__ import annotations

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import solo
import workloads

import stoker
from stoker import recipes

BATCH_SIZE = 64
STEP = 0.08  # seconds, so that a trainer takes 800 images a second

# Each trainer's delay and step.
SWEEPS = {
    "four, as fast as they can": [(0, 0)] * 4,
    "four, with equal steps": [(0, STEP)] * 4,
    "four, started 2 s apart": [(2 * n, STEP) for n in range(4)],
    "four, with steps 10% apart": [(0, STEP * 1.1**n) for n in range(4)],
    "four, with both": [(2 * n, STEP * 1.1**n) for n in range(4)],
}


def sweep(data: Path, trainers: list[tuple[float, float]], epochs: int) -> tuple[float, float]:
    """The daemon's CPU seconds, and the share of samples that came from the window."""

    def train(delay: float, step: float) -> stoker.Loader:
        time.sleep(delay)
        options = {"batch_size": BATCH_SIZE, "shuffle": True, "cache": "none"}
        loader = stoker.Loader(dataset, recipes.imagenet_train(), **options)
        for _ in range(epochs):
            for _ in loader:
                time.sleep(step)
        return loader

    with solo.new_daemon() as pid, ThreadPoolExecutor(len(trainers)) as pool:
        dataset = stoker.ImageFolder(data)
        loaders = list(pool.map(train, *zip(*trainers)))
        seconds = solo.cpu_seconds(pid)
        streams = solo.status()["streams"]
        for loader in loaders:
            loader.close()
    return seconds, sum(each["hits"]["window"] for each in streams) / sum(
        each["samples"] for each in streams
    )


def report_sweeps(data: Path, arguments: argparse.Namespace) -> None:
    print("| Trainers | Daemon's CPU, times one trainer's | Hits, of at most 75% |\n|---|---|---|")
    for name, trainers in SWEEPS.items():
        rounds = [
            (
                sweep(data, trainers[:1], arguments.epochs)[0],
                *sweep(data, trainers, arguments.epochs),
            )
            for _ in range(arguments.rounds)
        ]
        ratio = statistics.median(four / one for one, four, _ in rounds)
        print(
            f"| {name} | {ratio:.2f} | {statistics.median(each[2] for each in rounds):.0%} |",
            flush=True,
        )


def report_validation(data: Path) -> None:
    """One worker against one thread's memcpy, from as much memory into as few batches."""
    with solo.new_daemon("--threads", "1"):
        dataset = stoker.ImageFolder(data)
        with stoker.Loader(dataset, recipes.imagenet_eval(), batch_size=BATCH_SIZE) as loader:
            outputs = [np.array(batch.images) for batch in loader]
            slots = [np.ones_like(outputs[0]) for _ in range(4)]
            ours, copies = [], []
            for _ in range(9):
                ours.append(solo.drain(loader))
                start = time.perf_counter()
                for number, output in enumerate(outputs):
                    slots[number % 4][: len(output)] = output
                copies.append(time.perf_counter() - start)
    rates = [len(dataset) / statistics.median(each) for each in (ours, copies)]
    print(
        f"A cached validation epoch on one thread: {rates[0]:,.0f} images/s, "
        f"{rates[0] / rates[1]:.2f} of memcpy's {rates[1]:,.0f}\n",
        flush=True,
    )


def main() -> None:
    parser = solo.make_parser("bench-reuse", __doc__)
    parser.add_argument("--files", type=int, default=4096)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    with solo.private_folder() as folder:
        data = folder / "data"
        workloads.copy_into_classes(arguments.photos, arguments.files, data)
        with solo.new_daemon():
            solo.stokerctl("index", data)
        report_validation(data)
        report_sweeps(data, arguments)


if __name__ == "__main__":
    main()
