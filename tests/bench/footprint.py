"""The memory that a group of stopped processes holds, with each page counted once.

That is their anonymous and shared memory. The page cache is left out, whether it is read or mapped:
program code, and the dataset.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
from pathlib import Path


def _kilobytes(field: str, text: str) -> int:
    return sum(map(int, re.findall(rf"^{field}: +(\d+) kB", text, re.MULTILINE)))


@functools.cache
def _on_tmpfs(folder: str) -> bool:
    device = os.stat(folder).st_dev
    pattern = rf" {os.major(device)}:{os.minor(device)} .* - tmpfs "
    return bool(re.search(pattern, Path("/proc/self/mountinfo").read_text()))


def _mapped_memory(process: Path, maps: str, dataset: str) -> int:
    rollup = (process / "smaps_rollup").read_text()
    shared = _kilobytes("Pss_Shmem", rollup)
    if dataset in maps and _on_tmpfs(dataset):  # its files then pass for shared memory
        pattern = rf" {re.escape(dataset)}.*\n(?:.*\n)*?Pss: +(\d+) kB"
        shared -= sum(map(int, re.findall(pattern, (process / "smaps").read_text())))
    return 1024 * (_kilobytes("Pss_Anon", rollup) + shared)


def _open_segments(process: Path) -> dict[tuple[str, int], int]:
    """The bytes in each segment of shared memory that it has open, by name and inode."""
    segments = {}
    for descriptor in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            name = os.readlink(descriptor)
            if name.startswith(("/memfd:", "/dev/shm/")) and name.endswith(" (deleted)"):
                status = descriptor.stat()
                segments[name, status.st_ino] = 512 * status.st_blocks
    return segments


def measure(pids: list[int], dataset: str) -> int:
    """In bytes. `dataset` is the folder that holds the files, converted or not."""
    total, segments, mapped = 0, {}, set()
    for process in (Path("/proc", str(pid)) for pid in pids):
        with contextlib.suppress(
            FileNotFoundError, ProcessLookupError, PermissionError
        ):  # it ended
            maps = (process / "maps").read_text()
            total += _mapped_memory(process, maps, dataset + "/")
            segments.update(_open_segments(process))
            found = re.findall(r" (\d+) +(/.* \(deleted\))$", maps, re.MULTILINE)
            mapped.update((name, int(inode)) for inode, name in found)
    # A batch on its way from a worker to the trainer is open, but mapped by neither.
    return total + sum(size for segment, size in segments.items() if segment not in mapped)
