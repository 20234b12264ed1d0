"""The daemon's peak resident memory, rings included, while three trainers fill its cache.

Each dataset is copies of a few made-up photos, since links would share their cache entries. They
are written to a temporary folder. Exits with 1 if any peak passes the budget.
"""

from __future__ import annotations

import argparse
import multiprocessing
import re
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import solo
from PIL import Image

import stoker
from stoker import ops

TRAINERS = 3
BATCH_SIZE = 32


def make_folder(root: Path, count: int, size: tuple[int, int], progressive: bool) -> None:
    (root / "class").mkdir(parents=True)
    originals = max(1, count // 300)
    for index in range(count):
        path = root / "class" / f"{index}.jpg"
        if index >= originals:
            shutil.copy(root / "class" / f"{index % originals}.jpg", path)
            continue
        shape = (size[1] // 8, size[0] // 8, 3)
        coarse = np.random.default_rng(index).integers(64, 192, shape, dtype=np.uint8)
        photo = Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)
        photo.save(path, quality=85, progressive=progressive)


def train(root: Path, seed: int, epochs: int) -> int:
    steps = [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip(), ops.Normalize(0.5, 0.2)]
    options = {"batch_size": BATCH_SIZE, "shuffle": True, "seed": seed, "cache": "memory"}
    with stoker.Loader(stoker.ImageFolder(root), steps, **options) as loader:
        return sum(len(batch.labels) for _ in range(epochs) for batch in loader)


def measure(options: argparse.Namespace, folder: Path, name: str) -> bool:
    threads = ["--threads", options.threads] if options.threads else []
    with solo.new_daemon("--memory", options.memory, *threads) as pid:
        start = time.monotonic()
        jobs = [(folder / "data", seed, options.epochs) for seed in range(TRAINERS)]
        with multiprocessing.Pool(TRAINERS) as trainers:
            samples = sum(trainers.starmap(train, jobs))
        seconds = time.monotonic() - start
        memory = solo.status()["memory"]
        status = Path(f"/proc/{pid}/status").read_text()
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    print(
        f"{name}: peak {peak / 2**20:.0f} of {memory['limit'] / 2**20:.0f} MiB; "
        f"{memory['caches'] / 2**20:.0f} MiB cached at the end; "
        f"{samples} samples in {seconds:.0f} s",
        flush=True,
    )
    return bool(peak <= memory["limit"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", default="512M")
    parser.add_argument("--threads")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--images", type=int, default=30000, help="of 512 x 512")
    parser.add_argument("--photos", type=int, default=32, help="of 50 megapixels")
    options = parser.parse_args()
    inside = True
    for count, size, progressive in [
        (options.images, (512, 512), False),
        (options.photos, (8688, 5792), False),
        (options.photos, (8688, 5792), True),
    ]:
        if count == 0:
            continue
        with solo.private_folder(None) as folder:
            make_folder(folder / "data", count, size, progressive)
            name = f"{count} {'progressive ' * progressive}JPEGs of {size[0]} x {size[1]}"
            inside &= measure(options, folder, name)
    return 0 if inside else 1


if __name__ == "__main__":
    sys.exit(main())
