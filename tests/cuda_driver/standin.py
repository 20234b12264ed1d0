"""Sets up the stand-in CUDA driver for other processes, and reads what it saw there.

gpus = Standin(build_folder, tmp_path / "cuda", gpus=2)
subprocess.run(command, env={**os.environ, **gpus.environment(delay=0.1)})
gpus.assert_clean()
"""

from __future__ import annotations

import fcntl
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_COUNTER = struct.Struct("48sq72s")  # struct counter in driver.h
_FAULT_OFFSET = 56
_FLOCK = struct.Struct("hhqqi4x")

_NUMBERS = {"gpus", "memory", "version", "capability", "granularity", "seed"}
_TEXTS = {"only", "skip_barrier"}
_LISTS = {"exclusive", "prohibited", "no_vmm", "no_export", "fail", "skip", "corrupt"}
_SETTINGS = _NUMBERS | _TEXTS | _LISTS


def library_folder(build: str | os.PathLike[str], old: bool = False) -> Path:
    """Where a Meson build folder has libcuda.so.1."""
    return Path(build).resolve() / "tests" / "cuda_driver" / ("old" if old else "")


def is_built(build: str | os.PathLike[str]) -> bool:
    return (library_folder(build) / "libcuda.so.1").exists()


def uuid(gpu: int) -> str:
    """A GPU's name in CUDA_VISIBLE_DEVICES."""
    return f"GPU-5700d1f{gpu}-9a3c-4e82-b615-c708e92b64ad"


def fault(
    function: str,
    call: int = 1,
    error: str = "UNKNOWN",
    *,
    onwards: bool = False,
    sticky: bool = False,
) -> str:
    """An item for the `fail` setting. The function "*" stands for all calls together."""
    return f"{function}:{call}{'+' if onwards else ''}:{error}{':sticky' if sticky else ''}"


@dataclass(frozen=True)
class Finding:
    """A line of a report. `subject` is the broken rule, the leaked kind or the injected error."""

    pid: int
    type: str
    subject: str
    function: str
    detail: str

    def __str__(self) -> str:
        return f"process {self.pid}: {self.type} {self.subject} in {self.function}: {self.detail}"


class Process:
    """A process that has called the driver. Every attribute is read afresh, also after its end."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.pid = int(path.stem)

    def __repr__(self) -> str:
        return f"<{self.program} {self.pid}: contexts {self.contexts}, {self.resources}>"

    def _counters(self) -> dict[str, int]:
        records = _COUNTER.iter_unpack(self._path.read_bytes())
        return {os.fsdecode(name.rstrip(b"\0")): value for name, value, _ in records}

    def _group(self, prefix: str) -> dict[str, int]:
        items = self._counters().items()
        return {name[len(prefix) :]: value for name, value in items if name.startswith(prefix)}

    @property
    def program(self) -> str:
        return next(iter(self._group("program.")))

    @property
    def alive(self) -> bool:
        with self._path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @property
    def contexts(self) -> dict[int, int]:
        """How often each GPU's primary context is retained, for those that are."""
        return {int(gpu): count for gpu, count in self._group("context.").items() if count}

    @property
    def resources(self) -> dict[str, int]:
        """How many objects of each kind it holds, for those that it does."""
        kinds = self._group("object.")
        return {kind: count for kind, count in kinds.items() if count and kind != "default-stream"}

    @property
    def calls(self) -> dict[str, int]:
        """How often it called each function, for those that it did."""
        return {"cu" + name: count for name, count in self._group("cu").items() if count}

    @property
    def total_calls(self) -> int:
        """The calls that a fault on "*" counts."""
        return self._counters()["*"]

    @property
    def queued(self) -> int:
        """Unfinished pieces of work, over all streams."""
        return self._counters()["queued"]

    @property
    def launches(self) -> dict[str, int]:
        """How often it launched each kernel, for those that it did. Names are without stoker_."""
        return {name: count for name, count in self._group("kernel.").items() if count}

    @property
    def cpu_time(self) -> float:
        """The seconds of its CPU time that were the stand-in's, in finished calls and work."""
        return self._counters()["time"] / 1e9

    @property
    def skipped_barriers(self) -> int:
        """How often a thread has passed a barrier that it was told to skip."""
        return self._counters()["skipped-barriers"]

    def each_fault(self, error: str = "UNKNOWN", most: int | None = None) -> Iterator[str]:
        """A `fail` item for each call that it made, or for the first `most` of each function."""
        for function, count in sorted(self.calls.items()):
            for call in range(1, min(count, most or count) + 1):
                yield fault(function, call, error)

    def fail(
        self,
        function: str,
        error: str = "UNKNOWN",
        *,
        after: int = 0,
        onwards: bool = False,
        sticky: bool = False,
    ) -> None:
        """Lets `after` more calls through, then fails one. It must not be calling it meanwhile."""
        call = self._counters()[function] + after + 1
        text = fault(function, call, error, onwards=onwards, sticky=sticky)
        self._set_fault(function, text.partition(":")[2].encode())

    def skip(self, function: str) -> None:
        """From now on the function does nothing and succeeds."""
        self._set_fault(function, b"1+:SUCCESS")

    def heal(self, function: str) -> None:
        """Takes the function's fault away."""
        self._set_fault(function, b"")

    def skip_barrier(self, barrier: str | None) -> None:
        """In later launches this barrier, such as "render.cu:57", does nothing. None ends that."""
        self._set_fault("skipped-barriers", (barrier or "").encode())

    def corrupt(self, kernel: str, on: bool = True) -> None:
        """Later launches of the kernel get one byte wrong."""
        self._set_fault(f"kernel.{kernel}", b"1+" if on else b"")

    def _set_fault(self, function: str, text: bytes) -> None:
        offset = list(self._counters()).index(function) * _COUNTER.size + _FAULT_OFFSET
        with self._path.open("r+b", buffering=0) as file:
            os.pwrite(file.fileno(), b"\0", offset)
            if text:  # the first byte switches it on, so that goes last
                os.pwrite(file.fileno(), text[1:] + b"\0", offset + 1)
                os.pwrite(file.fileno(), text[:1], offset)


class Standin:
    """One machine with fake GPUs. All processes that get its environment share them.

    Settings are README.md's variables in lower case and without STANDIN_, and also `delay` in
    seconds, `old` for the driver without cuCtxRecordEvent, `build` for another build folder's
    driver, and `visible` for CUDA_VISIBLE_DEVICES.
    """

    def __init__(
        self, build: str | os.PathLike[str], folder: str | os.PathLike[str], **settings: Any
    ) -> None:
        if not is_built(build):
            raise FileNotFoundError(f"the stand-in driver is not built in {library_folder(build)}")
        self._build = build
        self._settings = settings
        self.folder = Path(folder).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)

    def environment(self, **overrides: Any) -> dict[str, str]:
        """Variables to lay over os.environ for a new process. Unused ones are there, and empty."""
        settings = {**self._settings, **overrides}
        library = library_folder(settings.pop("build", self._build), settings.pop("old", False))
        delay = settings.pop("delay", None)
        visible = settings.pop("visible", None)
        if visible is None:  # the machine's own value would be about its real GPUs
            visible = range(settings.get("gpus", 1))
        if unknown := settings.keys() - _SETTINGS:
            raise TypeError(f"the stand-in has no setting {sorted(unknown)}")
        search = [str(library), os.environ.get("LD_LIBRARY_PATH")]
        return {
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, search)),
            "CUDA_VISIBLE_DEVICES": _text(visible),
            "STANDIN_DIR": str(self.folder),
            "STANDIN_DELAY_US": "" if delay is None else str(round(delay * 1e6)),
            **{f"STANDIN_{name.upper()}": _text(settings.get(name)) for name in _SETTINGS},
        }

    def process(self, pid: int) -> Process | None:
        """None if it has never called the driver."""
        path = self.folder / f"{pid}.state"
        return Process(path) if path.exists() else None

    def processes(self) -> list[Process]:
        """All that have called the driver, alive or not."""
        return sorted(map(Process, self.folder.glob("*.state")), key=lambda each: each.pid)

    def contexts(self, gpu: int = 0) -> set[int]:
        """The living processes that have a context on a GPU."""
        return {each.pid for each in self.processes() if each.alive and gpu in each.contexts}

    def memory_in_use(self, gpu: int = 0) -> int:
        """Bytes over all processes, with shared memory counted once."""
        with (self.folder / f"gpu{gpu}.ledger").open("ab") as ledger:
            return _locked_bytes(ledger.fileno(), 1, 2**63 - 1)

    def findings(self, *types: str, pid: int | None = None) -> list[Finding]:
        """The report lines of these types, or of all."""
        found = [
            Finding(int(path.stem), *line.split(" ", 3))
            for path in sorted(self.folder.glob(f"{pid or '*'}.report"))
            for line in path.read_text().split("\n")[:-1]
        ]
        return [each for each in found if not types or each.type in types]

    def violations(self, pid: int | None = None) -> list[Finding]:
        return self.findings("violation", pid=pid)

    def leaks(self, pid: int | None = None) -> list[Finding]:
        return self.findings("leak", pid=pid)

    def injected(self, pid: int | None = None) -> list[Finding]:
        """The faults that fired, skipped calls included."""
        return self.findings("injected", pid=pid)

    def assert_clean(self, pid: int | None = None) -> None:
        if found := self.findings("violation", "leak", pid=pid):
            raise AssertionError("\n".join(["the CUDA stand-in reports:", *map(str, found)]))


def _text(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(str, value))
    return "" if value is None else str(value)


def _locked_bytes(fd: int, start: int, end: int) -> int:
    """See ledger.h."""
    total = 0
    ranges = [(start, end)]
    while ranges:
        start, end = ranges.pop()
        if start < end:
            question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
            kind, _, first, size, _ = _FLOCK.unpack(fcntl.fcntl(fd, fcntl.F_OFD_GETLK, question))
            if kind != fcntl.F_UNLCK:
                total += size
                ranges += [(start, first), (first + size, end)]
    return total
