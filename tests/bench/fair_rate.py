"""Measures a trainer's rate beside each kind of client that misbehaves.

Its fair rate is its rate beside a second trainer like itself, which is what it would have had if
the other client had been honest. The daemon may open 1,024 files.
"""

import argparse
import contextlib
import itertools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
os.environ.setdefault("STOKER_BUILD", "build/bench-gcc")
os.environ["PYTHONPATH"] = str(SOURCE / os.environ["STOKER_BUILD"] / "client/python")
sys.path[:0] = [os.environ["PYTHONPATH"], str(SOURCE / "tests/integration")]

import helpers  # noqa: E402
import nuisances  # noqa: E402
import stoker  # noqa: E402
from stoker import ops  # noqa: E402

HONEST = "an honest trainer"
FEW_FILES = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))}


def batches(root, seed):
    steps = [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip(), ops.Normalize(0.5, 0.2)]
    options = {"batch_size": 32, "shuffle": True, "cache": "none", "seed": seed}
    with stoker.Loader(stoker.ImageFolder(root), steps, **options) as loader:
        while True:
            yield from loader


def rate(root, seconds):
    with contextlib.closing(batches(root, 0)) as source:
        next(source)
        began, count = time.monotonic(), 0
        while time.monotonic() - began < seconds:
            count += len(next(source).labels)
        return count / (time.monotonic() - began)


@contextlib.contextmanager
def beside(kind, root):
    command = [nuisances.__file__, kind, os.environ["STOKER_SOCKET"], root]
    if kind == HONEST:
        command = [__file__, root, "--train"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, *command], **pipes) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield
            assert process.poll() is None, f"{kind} has ended early"
        finally:
            process.kill()


def measure(root, options):
    rates = {kind: [] for kind in [HONEST, *nuisances.KINDS]}
    rate(root, options.seconds)  # builds the index
    for _, kind in itertools.product(range(options.rounds), rates):
        with beside(kind, root):
            rates[kind].append(rate(root, options.seconds))
    print(f"{'Beside':32} images/s  of the fair rate (median, least)")
    for kind, values in rates.items():
        ratios = [value / fair for value, fair in zip(values, rates[HONEST])]
        figures = f"{statistics.median(values):8.0f}  {statistics.median(ratios):.0%}"
        print(f"{kind.replace('_', ' '):32} {figures}, {min(ratios):.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of JPEG photos")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--train", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.train:
        for number, _ in enumerate(batches(options.folder, 1)):
            if number == 0:
                print("ready", flush=True)
    photos = sorted(options.folder.resolve().rglob("*.[jJ][pP]*[gG]"))
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory, "photos")
        (root / "class").mkdir(parents=True)
        for number, photo in zip(range(4000), itertools.cycle(photos)):
            (root / "class" / f"{number}.jpg").symlink_to(photo)
        os.environ["STOKER_SOCKET"] = f"{directory}/socket"
        daemon = helpers.Daemon(f"{directory}/socket", f"{directory}/cache", popen=FEW_FILES)
        try:
            measure(root, options)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
