"""The daemon's own CPU time per image while the GPU's kernels make the batches.

    ./run bench-gpu FOLDER

It runs on the stand-in driver, whose CPU time is left out. The stand-in drops the launches once the
card has been checked, so that this says nothing about a GPU's speed.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "cuda_driver"))

import solo
import standin
import workloads

import stoker
from stoker import recipes

ON_GPU = {"device": "cuda:0", "compute": "gpu"}
RECIPES = {
    "imagenet_train()": recipes.imagenet_train(),
    "imagenet_eval()": recipes.imagenet_eval(),
    'imagenet_train(auto_augment="ra")': recipes.imagenet_train(auto_augment="ra"),
    "deit()": recipes.deit(),
    "simclr()": recipes.simclr(),
    "dino()": recipes.dino(),
}


def measure(gpus: standin.Standin, pid: int, loader: stoker.Loader, rounds: int) -> list[float]:
    """Microseconds per image in each epoch but the first, which gets the slots."""
    driver = gpus.process(pid)
    clocks = []
    for _ in range(rounds + 1):
        solo.drain(loader)
        clocks.append(solo.cpu_seconds(pid) - driver.cpu_time)
    return [1e6 * (b - a) / len(loader.dataset) for a, b in zip(clocks, clocks[1:])]


def report(gpus: standin.Standin, pid: int, data: Path, arguments: argparse.Namespace) -> None:
    solo.stokerctl("index", data)
    dataset = stoker.ImageFolder(data)
    keeps_card = stoker.Loader(dataset.subset([0]), recipes.imagenet_eval(), batch_size=1, **ON_GPU)
    list(keeps_card)
    gpus.process(pid).skip("cuLaunchKernel")
    print("| Recipe | CPU us/image | Range | KB uploaded | Decoded by the kernels |")
    print("|---" * 5 + "|")
    for name, steps in RECIPES.items():
        if arguments.recipe not in name:
            continue
        with stoker.Loader(dataset, steps, batch_size=256, shuffle=True, **ON_GPU) as loader:
            times = measure(gpus, pid, loader, arguments.rounds)
            kernels = solo.status()["streams"][-1]["kernels"]
        if "reason" in kernels:
            raise SystemExit(kernels["reason"])
        samples = kernels["decoded"] + kernels["joined"] + kernels["no_room"]
        print(
            f"| `{name}` | {statistics.median(times):.1f} "
            f"| {min(times):.1f} to {max(times):.1f} "
            f"| {kernels['uploaded_bytes'] / samples / 1e3:.0f} "
            f"| {kernels['decoded'] / samples:.1%} |",
            flush=True,
        )


def main() -> None:
    parser = solo.make_parser("bench-gpu", __doc__)
    parser.add_argument("--files", type=int, default=4096)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--recipe", default="", help="only those with this in their name")
    parser.add_argument("--threads", default="1", help="the daemon's")
    parser.add_argument("--io", default="auto", help="the daemon's")
    parser.add_argument("--place", default="/var/tmp", help="where the copies go, to be cached")
    arguments = parser.parse_args()
    if "STANDIN_DIR" not in os.environ:  # the library path is read when a process starts
        with solo.private_folder(arguments.place) as folder:
            gpus = standin.Standin(solo.BUILD, folder / "cuda", delay=0)
            environment = {**os.environ, **gpus.environment()}
            sys.exit(subprocess.call([sys.executable, *sys.argv], env=environment))
    gpus = standin.Standin(solo.BUILD, os.environ["STANDIN_DIR"])
    data = Path(os.environ["STOKER_SOCKET"]).with_name("data")
    workloads.copy_into_classes(arguments.photos, arguments.files, data)
    with solo.new_daemon("--threads", arguments.threads, "--io", arguments.io) as pid:
        report(gpus, pid, data, arguments)


if __name__ == "__main__":
    main()
