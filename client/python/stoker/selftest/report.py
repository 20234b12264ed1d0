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
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO

from . import benchmark, job, machine, photos
from .job import FAILED, PASSED, SKIPPED, Job, Outcome
from .rig import Settings, find_program

# In seconds. The whole leaves half a minute of the promised eight for starting and clearing up.
TOTAL_LIMIT = 450
PROBE_LIMIT = 45
CHECK_LIMIT = 45
LONG_LIMIT = 75  # for a speed, and for a framework, which may be slow to import

# What each part leaves for those after it, however many of its jobs hang.
_AFTER_CHECKS, _AFTER_KERNELS, _AFTER_SPEEDS, _AFTER_TRAINING = 290, 250, 160, 30

_TRANSPORTS = {"host": "host", "cuda_ipc": "shared", "client_upload": "uploaded"}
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
        self.reserve = 0.0  # seconds that the present part may not use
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
        return self._start + self._limit - self.reserve - time.monotonic()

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

    def _begin(self, title: str) -> bool:
        self._heading(title)
        if not self._gpus:
            self.say("Not run: there is no GPU.")
        return bool(self._gpus)

    def check(
        self, title: str, jobs: Sequence[Job], limit: float, settings: Settings | None = None
    ) -> None:
        if self._begin(title):
            for each in jobs:
                self._line(each, self._run(each, limit, settings))

    def choose_files(self, folder: Path, links: Path) -> bool:
        """A job, since a folder may be on a mount that hangs."""
        self._heading("Files")
        settings = dataclasses.replace(self._settings, folder=str(folder), links=str(links))
        outcome = self._run(job.CHOOSE_FILES, CHECK_LIMIT, settings)
        self._line(job.CHOOSE_FILES, outcome)
        return outcome.verdict == PASSED

    def _figures(self, each: Job, settings: Settings, show: Callable[[Any], list[str]]) -> None:
        pretend = self._stand_in and each != job.SPEEDS[0]
        if pretend:  # its kernels are slow, and there is nothing to measure
            settings = dataclasses.replace(settings, seconds=0.05, settling=0, batch_size=4)
        outcome = self._run(each, LONG_LIMIT, settings)
        if outcome.verdict != PASSED:
            self._line(each, outcome)
            return
        name, figures, *remarks = show(outcome.value)
        if pretend:
            figures, remarks = "ran on the stand-in, so it has no speed", []
        self.say(f"{name:34} {figures}")
        for remark in filter(None, [*remarks, *outcome.warnings]):
            self.say(f"    {remark}")

    def measure(self, settings: Settings, source: str) -> None:
        self._heading("Speed")
        self.say(f"The training recipes in stoker.recipes, as float16, on {source}.")
        self.say("The rate is for a trainer that does nothing; next() is with its batch ready.\n")
        for each in job.SPEEDS if self._gpus else job.SPEEDS[:1]:
            self._figures(each, settings, show_speed)

    def train(self, settings: Settings) -> None:
        if self._begin("ResNet-50"):
            self.say("torchvision's, with channels_last, float16 autocast and SGD.\n")
            for each in job.STEP_TIMES:
                self._figures(each, settings, show_step_time)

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


def _show_kernels(result: dict[str, Any]) -> str:
    if "share" not in result:
        return ""
    text = f"the kernels made {result['share']:.0%} of the batches"
    text += f" and decoded {result['decoded']:.0%} of the images"
    if "settled" in result:
        text += "; the share had settled" if result["settled"] else "; the share was STILL RISING"
    return text + (f"; they are not used: {result['reason']}" if result["reason"] else "")


def show_speed(result: dict[str, Any]) -> list[str]:
    """A name, the figures, and remarks."""
    return [
        f"{result['recipe']}, {_TRANSPORTS[result['transport']]}, compute={result['compute']}",
        f"{result['rate']:7.0f} images/s {result['daemon_cpu'] * 1e6:6.0f} us of daemon CPU each "
        f"{result['next'] * 1e3:8.3f} ms per next()",
        f"{result['setting']}; the trainer was busy {result['trainer_busy']:.0%} of the time",
        _show_kernels(result),
    ]


def show_step_time(result: dict[str, Any]) -> list[str]:
    size, rate = result["batch_size"], result["rate"]
    return [
        result["feed"],
        f"{size / rate * 1e3:7.1f} ms per step {rate:7.0f} images/s",
        f"{result['batches']} steps of {size}; {result['setting']}",
        _show_kernels(result),
    ]


def _measure_all(report: Report, settings: Settings, folder: Path | None, links: Path) -> None:
    report.reserve = _AFTER_SPEEDS
    if folder is None:
        photos.write_large(links, benchmark.MOST_FILES)
    elif not report.choose_files(folder, links):
        return
    settings = dataclasses.replace(settings, folder=str(links))
    report.measure(settings, "those files" if folder else "made-up photos of 500 x 375")
    report.reserve = _AFTER_TRAINING
    report.train(settings)


def _run_all(file: TextIO, folder: Path | None, directory: Path) -> bool:
    small = photos.write_small(directory / "small")
    settings = Settings(str(small), [find_program("stokerd")], find_program("stokerctl"))
    report = Report(file, settings)
    report.say(f"Stoker's GPU self-check, {time.strftime('%Y-%m-%d %H:%M UTC', time.gmtime())}")
    report.describe_machine()
    report.ask_doctor()
    report.reserve = _AFTER_CHECKS
    report.check("Checks on cuda:0", job.DRIVER_CHECKS, CHECK_LIMIT)
    report.reserve = _AFTER_KERNELS
    varied = dataclasses.replace(settings, folder=str(photos.write_varied(directory / "varied")))
    report.check("The kernels' bytes against the CPU's", job.KERNEL_CHECKS, CHECK_LIMIT, varied)
    _measure_all(report, settings, folder, directory / "large")
    report.reserve = 0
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
