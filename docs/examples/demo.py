"""Feeds two trainer processes from one daemon, and shows its status and their speed.

    demo.py [FOLDER]

FOLDER holds JPEGs, in class folders or loose. Without it the demo makes some, which needs Pillow.
`stokerd` and `stokerctl` must be on the PATH; `./run demo` sees to that.
"""

from __future__ import annotations

import argparse
import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path

import numpy

import stoker
from stoker import ops

SECONDS = 5
TRAINERS = 2
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def train(folder: Path, socket: Path, rank: int) -> tuple[float, str]:
    """One trainer. Returns its images per second, and a line about them."""
    dataset = stoker.ImageFolder(folder, socket=socket)
    steps = [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip(), ops.Normalize(MEAN, STD)]
    with stoker.Loader(
        dataset,
        steps,
        batch_size=64,
        shuffle=True,
        rank=rank,
        world_size=TRAINERS,
        on_error="replace",
        socket=socket,
    ) as loader:
        count, start = 0, time.perf_counter()
        while True:
            for batch in loader:  # one epoch
                images = numpy.from_dlpack(batch.images)  # no copy; a model would take it from here
                count += len(images)
                if (elapsed := time.perf_counter() - start) > SECONDS:
                    shape = " x ".join(map(str, images.shape[1:]))
                    return count / elapsed, f"{count:,} images of {shape} {images.dtype}"


def make_images(folder: Path, count: int = 512) -> None:
    """Clouds with grain, about as large as ImageNet's photos in pixels and in bytes."""
    from PIL import Image

    print(f"Making {count} JPEGs of 500 x 375", flush=True)
    random = numpy.random.default_rng(0)
    grain = random.integers(0, 28, (375, 500, 1), dtype=numpy.uint8)
    for index in range(count):
        coarse = Image.fromarray(random.integers(32, 200, (12, 16, 3), dtype=numpy.uint8))
        clouds = numpy.asarray(coarse.resize((500, 375), Image.Resampling.BILINEAR))
        path = folder / f"class{index % 8}" / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(clouds + grain).save(path, quality=94, subsampling=0)


def find_images(folder: Path | None, spare: Path) -> Path:
    """A folder of class folders. Loose files become one class, through a link in `spare`."""
    if folder is None:
        make_images(spare)
    elif any(path.is_dir() and not path.name.startswith(".") for path in folder.iterdir()):
        return folder
    else:
        spare.mkdir()
        (spare / folder.resolve().name).symlink_to(folder.resolve())
    return spare


@contextlib.contextmanager
def private_daemon(directory: Path) -> Iterator[Path]:
    """Yields its socket. A real trainer needs none of this: its first loader starts a daemon."""
    socket = directory / "socket"
    command = ["stokerd", "--socket", str(socket), "--cache-dir", str(directory / "cache")]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            for line in daemon.stderr or ():
                print(line, end="", flush=True)
                if "listening on" in line:
                    break
            else:
                sys.exit("demo: stokerd did not start")
            yield socket
        finally:
            daemon.terminate()
            daemon.communicate()


def demo(source: Path | None, directory: Path) -> None:
    folder = find_images(source, directory / "images")
    with private_daemon(directory) as socket, ProcessPoolExecutor(TRAINERS) as pool:
        size = len(stoker.ImageFolder(folder, socket=socket))
        print(f"Feeding {TRAINERS} trainers from {size:,} images for {SECONDS} seconds", flush=True)
        trainers = [pool.submit(train, folder, socket, rank) for rank in range(TRAINERS)]
        if not wait(trainers, timeout=SECONDS * 0.8).done:
            print("\n$ stokerctl status", flush=True)
            subprocess.run(["stokerctl", "--socket", str(socket), "status"], check=True)
            print()
        results = [trainer.result() for trainer in trainers]
    for rank, (speed, what) in enumerate(results):
        print(f"Trainer {rank}: {speed:7,.0f} images per second ({what})")
    print(f"Together:  {sum(speed for speed, _ in results):7,.0f} images per second")


def main() -> None:
    parser = argparse.ArgumentParser(description="Feeds two trainers from one daemon.")
    parser.add_argument("folder", nargs="?", type=Path, help="JPEGs (default: made-up ones)")
    source = parser.parse_args().folder
    try:
        # Not in $TMPDIR, which can be too long a path for a socket.
        with tempfile.TemporaryDirectory(prefix="stoker-demo-", dir="/tmp") as directory:
            demo(source, Path(directory))
    except (stoker.Error, OSError) as error:
        sys.exit(f"demo: {error}")


if __name__ == "__main__":
    main()
