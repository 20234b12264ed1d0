"""The command: runs every job inside one time limit, and writes the report as it goes."""

from __future__ import annotations

import argparse
import dataclasses
import os
import signal
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from . import job, machine, photos
from .job import FAILED, PASSED, SKIPPED, Job, Outcome
from .rig import Settings, find_program

# In seconds. The whole leaves half a minute of the promised eight for starting and clearing up.
TOTAL_LIMIT = 450
PROBE_LIMIT = 45
CHECK_LIMIT = 45
LONG_LIMIT = 75  # for a speed, and for a framework, which may be slow to import

_MADE_UP_FILES = 8192
_TRANSPORTS = {
    "host": "host memory",
    "cuda_ipc": "GPU, shared by the daemon",
    "client_upload": "GPU, uploaded by the trainer",
}
_STAND_IN = (
    "THE DRIVER IS STOKER'S STAND-IN, NOT A GPU. Nothing below says how a real GPU behaves, "
    "and no GPU speed is given."
)


class Report:
    def __init__(self, file: TextIO, settings: Settings, limit: float = TOTAL_LIMIT) -> None:
        self._file = file
        self._settings = settings
        self._start = time.monotonic()
        self._limit = limit
        self._verdicts: Counter[str] = Counter()
        self._failures: list[tuple[str, str]] = []
        self._gpus: list[str] = []
        self._stand_in = False

    def say(self, text: str = "") -> None:
        for stream in self._file, sys.stdout:
            print(text.encode(errors="backslashreplace").decode(), file=stream, flush=True)

    def _heading(self, text: str) -> None:
        self.say(f"\n== {text}\n")

    def _time_left(self) -> float:
        return self._start + self._limit - time.monotonic()

    def _run(self, each: Job, limit: float, settings: Settings | None = None) -> Outcome:
        if self._time_left() < 1:
            outcome = Outcome(FAILED, "there was no time left to run it")
        else:
            outcome = job.run(each, settings or self._settings, min(limit, self._time_left()))
        if outcome.verdict == FAILED:
            self._failures.append((each.name, outcome.output))
        return outcome

    def _line(self, each: Job, outcome: Outcome) -> None:
        self._verdicts[outcome.verdict] += 1
        self.say(f"{outcome.verdict:8} {outcome.seconds:5.1f} s  {each.name.replace('_', ' ')}")
        for remark in filter(None, [outcome.value, *outcome.warnings]):
            self.say(f"{'':19}{remark}")

    def describe_machine(self) -> None:
        self._heading("Machine")
        for name, value in machine.describe_host().items():
            self.say(f"{name:8} {value}")
        outcome = self._run(job.DRIVER, PROBE_LIMIT)
        if outcome.verdict != PASSED:
            self.say(f"{'Driver':8} it could not be asked: {outcome.value}")
            return
        self._gpus, self._stand_in = outcome.value["gpus"], outcome.value["stand_in"]
        self.say(f"{'Driver':8} {outcome.value['driver']}")
        for number, gpu in enumerate(self._gpus):
            self.say(f"cuda:{number:<3} {gpu}")
        if self._stand_in:
            self.say(f"\n{_STAND_IN}")

    def ask_doctor(self) -> None:
        self._heading("stokerctl doctor")
        limit = max(min(PROBE_LIMIT, self._time_left()), 0)
        with job.private_directory() as directory:
            environment = job.confine(directory, os.environ)
            del environment["STOKER_SOCKET"]  # a named socket with no daemon would be a finding
            command = [self._settings.stokerctl, "doctor"]
            status, output = job.run_limited(command, limit, environment)
        self.say(output.rstrip() + ("\n(stopped at its time limit)" if status is None else ""))

    def check(self, title: str, jobs: Sequence[Job], limit: float, reserve: float = 0) -> None:
        """Leaves `reserve` seconds for what follows, however many checks hang."""
        self._heading(title)
        if not self._gpus:
            self.say("Not run: there is no GPU.")
            return
        self._limit -= reserve
        for each in jobs:
            self._line(each, self._run(each, limit))
        self._limit += reserve

    def measure(self, settings: Settings, source: str) -> None:
        self._heading("Speed")
        self.say(f"RandomResizedCrop(224), flip, Normalize, float16, on {source}.")
        self.say("The rate is for a trainer that does nothing; next() is with its batch ready.\n")
        for each in job.SPEEDS if self._gpus else job.SPEEDS[:1]:
            outcome = self._run(each, LONG_LIMIT, settings)
            if outcome.verdict == PASSED:
                self.say(self._speed(outcome.value))
            else:
                self._line(each, outcome)

    def _speed(self, result: dict[str, Any]) -> str:
        name = f"{_TRANSPORTS[result['transport']]:29}"
        if self._stand_in and result["transport"] != "host":
            return f"{name} ran on the stand-in, so it has no speed"
        figures = f"{result['rate']:7.0f} images/s {result['next'] * 1e3:8.3f} ms per next()"
        return f"{name} {figures}  ({result['setting']})"

    def conclude(self) -> bool:
        for name, output in self._failures:
            if output:
                self._heading(f"Output of {name.replace('_', ' ')}")
                self.say(textwrap.indent(output.rstrip(), "  "))
        self._heading("Result")
        counts = f"{self._verdicts[PASSED]} passed, {self._verdicts[SKIPPED]} skipped"
        seconds = time.monotonic() - self._start
        self.say(f"{counts}, {len(self._failures)} failed, in {seconds:.0f} seconds.")
        if self._stand_in or not self._gpus:
            self.say(_STAND_IN.replace("below", "above") if self._gpus else "No GPU was tested.")
        return bool(self._gpus) and not self._failures


def _run_all(file: TextIO, folder: Path | None, directory: Path) -> bool:
    small = photos.write_small(directory / "small")
    settings = Settings(str(small), [find_program("stokerd")], find_program("stokerctl"))
    report = Report(file, settings)
    report.say(f"Stoker's GPU self-check, {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}")
    report.describe_machine()
    report.ask_doctor()
    report.check("Checks on cuda:0", job.DRIVER_CHECKS, CHECK_LIMIT, reserve=2 * LONG_LIMIT)
    large = folder or photos.write_large(directory / "large", _MADE_UP_FILES)
    source = "the given folder" if folder else "made-up photos of 500 x 375"
    report.measure(dataclasses.replace(settings, folder=str(large)), source)
    report.check("Checks with frameworks", job.FRAMEWORK_CHECKS, LONG_LIMIT)
    return report.conclude()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="python -m stoker.selftest",
        description="Tests and times Stoker's GPU path on cuda:0, in under 8 minutes.",
    )
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        metavar="FOLDER",
        help="JPEGs in class folders, for the speeds (default: made-up photos)",
    )
    parser.add_argument(
        "--report",
        default="stoker-report.txt",
        metavar="FILE",
        help="where to write the report (default: %(default)s)",
    )
    options = parser.parse_args(arguments)
    if options.folder and not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    try:
        file = open(options.report, "w", encoding="utf-8")  # noqa: SIM115
    except OSError as error:
        parser.error(f"cannot write the report: {error}")
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:  # so that the job is killed too
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    with file, job.private_directory() as directory:
        passed = _run_all(file, options.folder, Path(directory))
    print(f"\nThe report is in {options.report}.")
    return 0 if passed else 1
