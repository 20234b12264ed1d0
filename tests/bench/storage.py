"""How much of its speed Stoker keeps when the files are not in memory.

    ./run bench-storage FOLDER [--disk DIR]

The same copies are read from a tmpfs, from a disk with the page cache emptied, and through a mount
that answers each call late. fio reads the disk's copies as the measure of what the disk can do.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import contenders
import referee
import workloads

COMPILER = "gcc"
FIO_DEPTHS = (1, 16, 64)

Rates = dict[tuple[str, str], list[float]]  # by place and way of reading


def evict(folder: Path) -> None:
    """Root also drops names and inodes. Anyone else can drop only the files' contents."""
    os.sync()
    for path in folder.rglob("*.jpg"):
        descriptor = os.open(path, os.O_RDONLY)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        os.close(descriptor)
    with contextlib.suppress(OSError):
        Path("/proc/sys/vm/drop_caches").write_text("2")


def fio_rate(folder: Path, size: int, files: int) -> float:
    """Files per second, for the best of several numbers of readers, each with its own files."""
    paths = sorted(folder.rglob("*.jpg"), key=lambda path: hash(path.name))
    rates = []
    for readers in FIO_DEPTHS:
        lines = ["[global]", "rw=read", "bs=1m", "thread", "openfiles=1", "group_reporting"]
        lines += ["file_service_type=sequential", "invalidate=0", "bsrange=4k-1m", "bs_unaligned"]
        for reader in range(readers):
            lines += [f"[reader{reader}]", *(f"filename={p}" for p in paths[reader::readers])]
        evict(folder)
        command = ["fio", "--readonly", "--output-format=json", "-"]
        output = subprocess.check_output(command, input="\n".join(lines), text=True)
        rates.append(json.loads(output)["jobs"][0]["read"]["bw_bytes"] / size * files)
    return max(rates)


@contextlib.contextmanager
def slow_mount(folder: Path, path: Path, latency_ms: float) -> Iterator[Path]:
    path.mkdir()
    program = contenders.BUILDS / f"bench-{COMPILER}" / "tests" / "slow_mount"
    command = [program, folder, path, str(int(latency_ms * 1000))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            if process.stdout.readline() != "ready\n":
                raise SystemExit("FUSE cannot be mounted here")
            yield path
        finally:
            process.terminate()
            process.communicate()


def measure(places: dict[str, Path], size: int, files: int, rounds: int) -> Rates:
    rates = defaultdict(list)
    with contextlib.ExitStack() as stack:
        runners = {}
        for io in ("io_uring", "pread"):
            contender = contenders.stoker_variant(COMPILER, f"stokerd.io={io}")
            for place, folder in places.items():
                job = contenders.Job(str(folder), files, "train", batch_size=64)
                runner = stack.enter_context(referee.enter(contender, contender.candidates[0], job))
                runner.epoch()  # builds the seek index
                runners[place, io] = runner
        for _ in range(rounds):
            rates["fio", ""].append(fio_rate(places["cold disk"], size, files))
            for (place, io), runner in runners.items():
                if place == "cold disk":
                    evict(places[place])
                rates[place, io].append(runner.epoch().images_per_second)
    return rates


def report(rates: Rates) -> None:
    median = {key: statistics.median(values) for key, values in rates.items()}
    print(f"{'files on':12} {'read by':9} {'images/s':>9} {'spread':>13}  of the bound")
    for (place, io), values in rates.items():
        bound = median.get(("tmpfs", io), 0)
        if place == "cold disk":
            bound = min(bound, median["fio", ""])
        share = f"{median[place, io] / bound:.0%}" if place not in ("fio", "tmpfs") else ""
        spread = f"{min(values):.0f}-{max(values):.0f}"
        print(f"{place:12} {io:9} {median[place, io]:9.0f} {spread:>13}  {share}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="photos to copy")
    parser.add_argument("--disk", default="/var/tmp", help="a folder on the disk to measure")
    parser.add_argument("--latency", type=float, default=5, help="of the slow mount, in ms")
    parser.add_argument("--files", type=int, default=8000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if not (photos := workloads.find_photos(arguments.folder)):
        parser.error(f"{arguments.folder} has no JPEG files")
    with contextlib.ExitStack() as stack:
        memory, disk = (
            Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stoker-", dir=where)))
            for where in ("/dev/shm", arguments.disk)
        )
        size = workloads.copy_into_classes(photos, arguments.files, memory / "data")
        shutil.copytree(memory / "data", disk / "data")
        slow = stack.enter_context(slow_mount(memory / "data", disk / "mount", arguments.latency))
        places = {"tmpfs": memory / "data", "cold disk": disk / "data", "slow mount": slow}
        report(measure(places, size, arguments.files, arguments.rounds))


if __name__ == "__main__":
    main()
