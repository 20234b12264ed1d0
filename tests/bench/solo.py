"""What the benchmarks of Stoker alone share. Importing it puts the build's package on the path."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import workloads
from contenders import BUILDS

BUILD = BUILDS / os.environ.get("STOKER_BENCH", "bench-gcc")
sys.path.insert(0, str(BUILD / "client" / "python"))


def photos_in(folder: str) -> list[Path]:
    if not (photos := workloads.find_photos(Path(folder))):
        raise argparse.ArgumentTypeError(f"{folder} has no JPEG files")
    return photos


def make_parser(verb: str, doc: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"./run {verb}", description=doc.splitlines()[0])
    parser.add_argument("photos", metavar="folder", type=photos_in, help="photos to copy")
    return parser


@contextlib.contextmanager
def private_folder(place: str | None = "/dev/shm") -> Iterator[Path]:
    """Daemons and clients have their socket and cache in it from now on."""
    with tempfile.TemporaryDirectory(prefix="stoker-", dir=place) as folder:
        os.environ.update(STOKER_SOCKET=f"{folder}/socket", STOKER_CACHE_DIR=f"{folder}/cache")
        yield Path(folder)


@contextlib.contextmanager
def new_daemon(*flags: object, **environment: object) -> Iterator[int]:
    """Gives its process ID."""
    command = [BUILD / "stokerd", *map(str, flags)]
    env = {**os.environ, **{name: str(value) for name, value in environment.items()}}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as daemon:
        try:
            if not any("listening on" in line for line in daemon.stderr):
                sys.exit("stokerd did not start")
            yield daemon.pid
        finally:
            daemon.terminate()


def stokerctl(*arguments: object) -> bytes:
    command = [BUILD / "stokerctl", *map(str, arguments)]
    return subprocess.check_output(command, stderr=subprocess.DEVNULL)


def status() -> dict[str, Any]:
    return json.loads(stokerctl("status", "--json"))


def cpu_seconds(pid: int) -> float:
    """Of all of a process's threads. The number is what clock_getcpuclockid() would give."""
    return time.clock_gettime(~pid << 3 | 2)


def drain(loader: Any) -> float:
    """Runs an epoch, and returns its seconds."""
    start = time.perf_counter()
    for _ in loader:
        pass
    return time.perf_counter() - start
