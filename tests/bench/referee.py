"""Times contenders. Each is a process group that is frozen except while its own clock runs.

So none can work ahead for free or disturb another, whatever it prefetches.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import contenders
import psutil


class ContenderError(Exception):
    """The contender has already said why, on stderr."""


@dataclasses.dataclass(frozen=True)
class Epoch:
    images_per_second: float
    cpu_us_per_image: float  # over all its processes
    dtype: str


class Runner:
    def __init__(self, name: str, files: int, process: subprocess.Popen) -> None:
        self._name, self._files, self._process = name, files, process
        self._await_and_freeze()

    def _await_and_freeze(self) -> str:
        answer = self._process.stdout.readline()
        if not answer:
            raise ContenderError(f"{self._name} failed")
        os.killpg(self._process.pid, signal.SIGSTOP)
        return answer.strip()

    def _cpu_seconds(self) -> float:
        leader = psutil.Process(self._process.pid)
        times = [each.cpu_times() for each in [leader, *leader.children(recursive=True)]]
        return sum(t.user + t.system + t.children_user + t.children_system for t in times)

    def epoch(self) -> Epoch:
        cpu = self._cpu_seconds()
        print("go", file=self._process.stdin, flush=True)
        start = time.perf_counter()
        os.killpg(self._process.pid, signal.SIGCONT)
        dtype = self._await_and_freeze()
        seconds = time.perf_counter() - start
        return Epoch(self._files / seconds, (self._cpu_seconds() - cpu) / self._files * 1e6, dtype)


@contextlib.contextmanager
def enter(contender: contenders.Contender, settings: dict, job: contenders.Job) -> Iterator[Runner]:
    """Starts a contender in an empty directory, and yields it ready and frozen."""
    settings = dict(settings)
    environment = {**os.environ, **settings.pop("environment", {})}
    order = {"loader": contender.loader, "settings": settings, "job": dataclasses.asdict(job)}
    with contextlib.ExitStack() as stack:
        # Not in $TMPDIR, which can be too long a path for a socket.
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="stoker-bench-", dir="/tmp"))
        process = subprocess.Popen(
            [sys.executable, contenders.__file__, json.dumps(order)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=home,
            env={**environment, "TMPDIR": home},
        )
        stack.enter_context(process)
        try:
            yield Runner(contender.name, job.files, process)
        finally:
            process.kill()  # it may not have made its group yet
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
