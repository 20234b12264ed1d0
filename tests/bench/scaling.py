"""What would keep the daemon from using many cores: work that only one thread can do.

    ./run bench-scaling FOLDER

It times the loop thread and every mutex for each image, and races two workers against one.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import statistics
from pathlib import Path

import numpy as np
import solo
import workloads

import stoker
from stoker import recipes

BATCH_SIZE = 256
LOCK_RECORD = np.dtype([(name, "i8") for name in ("mutex", "since", "held_ns", "holds")])


def train(data: Path, cache: str = "none", socket: str | None = None) -> stoker.Loader:
    dataset = stoker.ImageFolder(data, socket=socket)
    options = {"batch_size": BATCH_SIZE, "shuffle": True, "cache": cache, "socket": socket}
    return stoker.Loader(dataset, recipes.imagenet_train(), **options)


def serial_work(pid: int, locks: Path) -> np.ndarray:
    """Nanoseconds so far: the loop thread's CPU time, then how long each mutex has been held."""
    loop = int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0])
    return np.append(loop, np.fromfile(locks, LOCK_RECORD)["held_ns"])


def serial_epochs(folder: Path, cache: str, epochs: int) -> list[np.ndarray]:
    """Microseconds per image in each epoch of a new daemon."""
    shutil.rmtree(folder / "cache", ignore_errors=True)
    locks = folder / "locks"
    timer = {"LD_PRELOAD": solo.BUILD / "tests" / "held_locks.so", "STOKER_HELD_LOCKS": locks}
    with solo.new_daemon(**timer) as pid, train(folder / "data", cache) as loader:
        totals = [serial_work(pid, locks)]
        for _ in range(epochs):
            solo.drain(loader)
            totals.append(serial_work(pid, locks))
        return list(np.diff(totals, axis=0) / 1e3 / len(loader.dataset))


def report_serial(folder: Path, rounds: int) -> None:
    print("| Microseconds per image | The loop thread | The busiest lock | All locks |")
    print("|---" * 4 + "|")
    for cache in ("none", "memory"):
        runs = [serial_epochs(folder, cache, 3) for _ in range(rounds)]
        for name, part in (("first epoch", slice(1)), ("later", slice(1, None))):
            epochs = [(e[0], e[1:].max(), e[1:].sum()) for run in runs for e in run[part]]
            figures = " | ".join(f"{each:.2f}" for each in np.median(epochs, axis=0))
            print(f'| `cache="{cache}"`, {name} | {figures} |', flush=True)


def report_speedup(folder: Path, rounds: int) -> None:
    with contextlib.ExitStack() as stack:
        loaders = []
        for threads in (1, 2):
            socket = str(folder / f"socket{threads}")
            stack.enter_context(solo.new_daemon("--socket", socket, "--threads", threads))
            loaders.append(stack.enter_context(train(folder / "data", socket=socket)))
            solo.drain(loaders[-1])
        seconds = [[solo.drain(loader) for loader in loaders] for _ in range(3 * rounds)]
        one, two = len(loaders[0].dataset) / np.median(seconds, axis=0)
    ratios = [alone / together for alone, together in seconds]
    print(
        f"\nOne worker makes {one:,.0f} images/s, and two {two:,.0f}: "
        f"{statistics.median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def main() -> None:
    parser = solo.make_parser("bench-scaling", __doc__)
    parser.add_argument("--files", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("this needs two CPUs")
    with solo.private_folder() as folder:
        workloads.copy_into_classes(arguments.photos, arguments.files, folder / "data")
        report_serial(folder, arguments.rounds)
        report_speedup(folder, arguments.rounds)


if __name__ == "__main__":
    main()
