"""Times contenders. Each is a process group that is frozen except while its own clock runs.

So none can work ahead for free or disturb another, whatever it prefetches.
"""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import footprint
import psutil
from contenders import Contender, Job

PLAYER = Path(__file__).with_name("player.py")
GLANCE = 0.25  # seconds between looks at a contender's health and memory
PATIENCE = 300


class ContenderError(Exception):
    """It crashed, hung, or delivered the wrong batches."""


@dataclasses.dataclass(frozen=True)
class Epoch:
    images_per_second: float  # over all its trainers
    cpu_us_per_image: float  # over all its processes
    seconds: float
    first_batch_seconds: float  # of the last trainer to get one
    peak_bytes: int
    dtype: str


class Runner:
    """A contender's processes, from their start. ready() comes before anything else."""

    def __init__(self, job: Job, process: subprocess.Popen, log: Path, patience: float) -> None:
        self._job, self._process, self._log, self._patience = job, process, log, patience

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def _processes(self) -> list[psutil.Process]:
        try:
            leader = psutil.Process(self._process.pid)
            return [leader, *leader.children(recursive=True)]
        except psutil.NoSuchProcess:
            raise self._crash() from None

    def _cpu_seconds(self) -> float:
        total = 0
        for process in self._processes():
            with contextlib.suppress(psutil.NoSuchProcess, OSError):
                spent = process.cpu_times()  # in ticks of 10 ms, too coarse for a short epoch
                total += time.clock_gettime(~process.pid << 3 | 2)  # clock_getcpuclockid()'s
                total += spent.children_user + spent.children_system
        return total

    def _crash(self) -> ContenderError:
        status = self._process.wait()
        if status < 0:
            return ContenderError(f"died of {signal.Signals(-status).name}")
        lines = self._log.read_text(errors="replace").strip().splitlines()
        return ContenderError(lines[-1][-300:] if lines else f"ended with status {status}")

    def _await_and_freeze(self, glance=lambda: None):
        for _ in range(max(1, round(self._patience / GLANCE))):
            if select.select([self._process.stdout], [], [], GLANCE)[0]:
                if not (answer := self._process.stdout.readline()):
                    raise self._crash()
                self._signal(signal.SIGSTOP)
                return json.loads(answer)
            if self._process.poll() is not None:  # its workers still hold the pipe
                raise self._crash()
            glance()
        raise ContenderError(f"gave no answer in {self._patience:g} s")

    def ready(self) -> dict[str, str]:
        """Waits for its imports, and returns its packages' versions."""
        return self._await_and_freeze()

    def memory(self) -> int:
        dataset = str(Path(self._job.folder).parent)
        return footprint.measure([process.pid for process in self._processes()], dataset)

    def act(self, glance=lambda: None):
        """Has it do its task once, and returns the answer."""
        with contextlib.suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), b"go\n")
        self._signal(signal.SIGCONT)
        return self._await_and_freeze(glance)

    def epoch(self, watch_memory: bool = False) -> Epoch:
        """Looking at its memory takes CPU time, so both it and its clock are stopped for that."""
        pauses, sizes = [], [0]

        def look() -> None:
            began = time.monotonic()
            if pauses and began < pauses[-1][0] + 8 * pauses[-1][1]:
                return  # or most of the run could go on looking
            self._signal(signal.SIGSTOP)
            sizes.append(self.memory())
            pauses.append((began, time.monotonic() - began))
            self._signal(signal.SIGCONT)

        def clock(moment: float) -> float:
            return (
                moment
                - start
                - sum(min(length, moment - at) for at, length in pauses if at < moment)
            )

        cpu, start = self._cpu_seconds(), time.monotonic()
        answer = self.act(look) if watch_memory else self.act()
        seconds, images = clock(time.monotonic()), self._job.files * self._job.trainers
        return Epoch(
            images_per_second=images / seconds,
            cpu_us_per_image=(self._cpu_seconds() - cpu) / images * 1e6,
            seconds=seconds,
            first_batch_seconds=clock(answer["first_batch"]),
            peak_bytes=max(*sizes, self.memory()) if watch_memory else 0,
            dtype=answer["dtype"],
        )

    def kill(self) -> None:
        self._process.kill()  # it may not have made its group yet
        self._signal(signal.SIGKILL)


@contextlib.contextmanager
def start(
    contender: Contender, settings: dict, job: Job, task: str = "race", patience: float = PATIENCE
) -> Iterator[Runner]:
    """Starts a contender in an empty directory. The other tasks are "convert" and "pixels"."""
    order = {"loader": contender.loader, "packages": contender.packages, "task": task}
    order.update(settings=settings, job=dataclasses.asdict(job))
    with contextlib.ExitStack() as stack:
        # Not in $TMPDIR, which can be too long a path for a socket.
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="stoker-bench-", dir="/tmp"))
        log = Path(home, "log")
        process = subprocess.Popen(
            [contender.python, PLAYER, json.dumps(order)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stack.enter_context(log.open("w")),
            text=True,
            cwd=home,
            env={**os.environ, **contender.variables, "TMPDIR": home},
        )
        stack.enter_context(process)
        runner = Runner(job, process, log, patience)
        stack.callback(runner.kill)
        yield runner


@contextlib.contextmanager
def enter(*arguments, **keywords) -> Iterator[Runner]:
    """Like start(), but yields it ready and frozen."""
    with start(*arguments, **keywords) as runner:
        runner.ready()
        yield runner
