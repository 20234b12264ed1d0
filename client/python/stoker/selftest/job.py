"""Runs one check or measurement in a process of its own, with a private daemon and a time limit."""

from __future__ import annotations

import contextlib
import dataclasses
import faulthandler
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import LoaderWarning
from . import benchmark, checks, frameworks, kernels, machine, training
from .rig import NotApplicableError, Rig, Settings

PASSED, FAILED, SKIPPED = "passed", "FAILED", "skipped"

_LONGEST_OUTPUT = 6000
_DYING_SECONDS = 2


@dataclass(frozen=True)
class Job:
    function: Callable[..., Any]
    upload: bool = False  # the trainer uploads, as it does where memory cannot be shared
    arguments: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return ", ".join([self.function.__name__, *self.arguments, *["uploaded"] * self.upload])


DRIVER = Job(machine.describe_driver)
DRIVER_CHECKS = [
    *map(Job, checks.ONCE + checks.BOTH_WAYS),
    *(Job(check, upload=True) for check in checks.BOTH_WAYS),
]
KERNEL_CHECKS = list(map(Job, kernels.CHECKS))
FRAMEWORK_CHECKS = list(map(Job, frameworks.ONCE))
CHOOSE_FILES = Job(benchmark.choose_files)
SPEEDS = [
    Job(benchmark.host_speed),
    Job(benchmark.gpu_speed, True, ("ImageNet", "cpu")),
    *(Job(benchmark.gpu_speed, False, ("ImageNet", each)) for each in ("cpu", "gpu", "auto")),
    *(Job(benchmark.gpu_speed, False, (recipe, "gpu")) for recipe in ("DeiT", "DINO")),
]
STEP_TIMES = [Job(training.resnet50, False, (feed,)) for feed in training.FEEDS]
_ALL = [
    DRIVER,
    *DRIVER_CHECKS,
    *KERNEL_CHECKS,
    *FRAMEWORK_CHECKS,
    CHOOSE_FILES,
    *SPEEDS,
    *STEP_TIMES,
]


@dataclass
class Outcome:
    verdict: str
    value: Any = None  # what the job returned, or why it failed or was skipped
    warnings: Sequence[str] = ()
    output: str = ""
    seconds: float = 0


def run_limited(
    command: Sequence[str], limit: float, environment: Mapping[str, str]
) -> tuple[int | None, str]:
    """The exit status, or None at the limit, and the end of the output. Nothing is left running."""
    # A file, since a process that is stuck in the driver would keep a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            return 127, str(error)
        try:
            ended = _await_end(process.pid, limit)
        finally:  # it has not been reaped, so the group's number is still its own
            os.killpg(process.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_DYING_SECONDS)
        output.seek(max(os.fstat(output.fileno()).st_size - _LONGEST_OUTPUT, 0))
        return process.returncode if ended else None, output.read().decode(errors="replace")


def _await_end(pid: int, limit: float) -> bool:
    deadline = time.monotonic() + limit
    while not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def private_directory() -> tempfile.TemporaryDirectory[str]:
    """Its path is short enough for a socket, which a batch system's $TMPDIR often is not."""
    return tempfile.TemporaryDirectory(
        prefix="stoker-", dir=None if len(tempfile.gettempdir()) < 60 else "/tmp"
    )


def confine(directory: str, environment: Mapping[str, str]) -> dict[str, str]:
    """Keeps a process away from the user's daemons."""
    places = dict.fromkeys(["STOKER_RUNTIME_DIR", "XDG_RUNTIME_DIR"], directory)
    return {**environment, **places, "STOKER_SOCKET": f"{directory}/socket"}


def run(
    job: Job, settings: Settings, limit: float, environment: Mapping[str, str] = os.environ
) -> Outcome:
    start = time.monotonic()
    with private_directory() as directory:
        arguments = [job.name, json.dumps(dataclasses.asdict(settings)), directory, str(limit)]
        status, output = run_limited(
            [sys.executable, "-m", __name__, *arguments],
            limit,
            {**confine(directory, environment), "STOKER_CUDA_UPLOAD": str(int(job.upload))},
        )
        if status == 0:
            outcome = Outcome(**json.loads(Path(directory, "outcome").read_text()))
        elif status is None:
            outcome = Outcome(FAILED, f"it did not end within {limit:.0f} seconds")
        else:
            outcome = Outcome(FAILED, f"its process ended with status {status}")
    return dataclasses.replace(outcome, output=output, seconds=time.monotonic() - start)


def _attempt(job: Job, settings: Settings, directory: Path) -> Outcome:
    try:
        if job == DRIVER:
            return Outcome(PASSED, job.function())
        with Rig(settings, directory) as rig:
            return Outcome(PASSED, job.function(rig, *job.arguments))
    except NotApplicableError as error:
        return Outcome(SKIPPED, str(error))
    except Exception as error:
        traceback.print_exc()
        return Outcome(FAILED, f"{type(error).__name__}: {error}")


def _serve(name: str, settings: str, directory: str, limit: str) -> None:
    faulthandler.enable()
    faulthandler.dump_traceback_later(0.95 * float(limit))  # says where a hang is
    jobs = {job.name: job for job in _ALL}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LoaderWarning)
        outcome = _attempt(jobs[name], Settings(**json.loads(settings)), Path(directory))
    faulthandler.cancel_dump_traceback_later()
    ours = [str(each.message) for each in caught if each.category is LoaderWarning]
    outcome.warnings = list(dict.fromkeys(ours))[:3]
    Path(directory, "outcome").write_text(json.dumps(dataclasses.asdict(outcome)))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
