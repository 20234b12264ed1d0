"""Runs a trainer and a daemon again and again, each time with one call of either made to fail.

tests/faults/injector.h says which calls, and tests/faults/trainer.c what the trainer does.
"""

import collections
import json
import os
import shutil
import subprocess
from dataclasses import dataclass, field

import pytest

import helpers

TOOLS = helpers.BUILD and helpers.BUILD / "tests" / "faults"
OBJECTS = {"daemon": "stokerd", "client": "libstoker"}

# These crash or leak by themselves after some failed allocations.
FRAIL = "libarchive", "libjson-c", "libtiff"


@dataclass
class Outcome:
    """`trouble` is whatever must never be: a crash, a hang, a second failure, a refusal unsaid."""

    trouble: list = field(default_factory=list)
    digest: str = ""
    errors: str = ""
    refused: bool = False  # the daemon said why it cannot start
    report: dict = field(default_factory=lambda: collections.defaultdict(list))

    def leftovers(self):
        return collections.Counter(self.report["live"] + self.report["open"])


def file_of(frames):
    """The innermost one but the injector and libc, as in "libtiff"."""
    names = [os.path.basename(frame).partition(".")[0] for frame in frames.split()]
    return next((name for name in names if name not in ("libinjector", "libc")), "libc")


def library_at_fault(outcome, frames, leaks):
    """The library that crashed or leaked by itself when an allocation of its own failed, if any."""
    library = file_of(frames)
    if library not in FRAIL:
        return None
    if f"Fatal Internal Error in {library}" in outcome.errors:
        return library
    if outcome.report["crashed"]:
        return library if file_of(outcome.report["crashed"][0]) == library else None
    is_own = leaks and all("+0x" in each and file_of(each) in (library, "libc") for each in leaks)
    return library if is_own else None


def name_frames(frames):
    """The functions at FILE+OFFSET, for a message."""
    names = []
    for frame in frames.split():
        path, _, offset = frame.rpartition("+")
        if not path or "libinjector" in path or "/libc.so" in path:
            continue
        if "stoker" in os.path.basename(path) and shutil.which("addr2line"):
            command = ["addr2line", "--functions", "--inlines", "--exe", path, offset]
            names += subprocess.check_output(command, text=True).splitlines()[::2]
        else:
            names.append(os.path.basename(frame))
    return " < ".join(names)


class Campaign:
    """Fails the calls of `side`, which is "daemon" or "client"."""

    def __init__(self, side, folder):
        self.side, self.folder = side, folder
        self.points = collections.Counter()
        self.excused = collections.Counter()
        self.findings = []

    def environment(self, side, one_in):
        faults = {
            "LD_PRELOAD": str(TOOLS / "libinjector.so"),
            "FAULTS_WITHIN": OBJECTS[side],
            "FAULTS_FOLDER": str(self.folder),
            "FAULTS_ONE_IN": str(one_in),
            "MALLOC_PERTURB_": "165",
        }
        return {
            **os.environ,
            "STOKER_RECONNECT_SECONDS": "1",
            **(faults if side == self.side else {}),
        }

    def train(self, outcome, arguments, one_in):
        trainer = subprocess.run(
            [TOOLS / "faults_trainer", *map(str, arguments)],
            env=self.environment("client", one_in),
            capture_output=True,
            text=True,
            check=False,
        )
        outcome.errors = trainer.stderr
        if trainer.returncode != 0:
            outcome.trouble.append(f"the trainer ended with {trainer.returncode}")
            return
        status, _, outcome.digest = trainer.stdout.strip().rpartition("\n")
        try:
            json.loads(status)
        except ValueError:
            outcome.trouble.append("the status is not JSON")

    def serve(self, outcome, arguments, flags, one_in):
        cache = self.folder / "cache"
        shutil.rmtree(cache, ignore_errors=True)
        for note in self.folder.glob("socket.*"):  # or a crash would be held against a file
            note.unlink()
        popen = {"env": self.environment("daemon", one_in)}
        try:
            daemon = helpers.Daemon(os.environ["STOKER_SOCKET"], cache, popen=popen, **flags)
        except helpers.DaemonRefusedError as error:
            outcome.refused, outcome.errors = True, str(error)
            return
        try:
            self.train(outcome, arguments, one_in)
            if daemon.process.poll() is None:
                daemon.wait_for_descriptors()
                helpers.wait_until(lambda: is_at_rest(daemon), "the budget has everything back")
        finally:
            daemon.process.terminate()
            try:
                if daemon.process.wait(helpers.PATIENCE) != 0:
                    outcome.trouble.append(f"stokerd ended with {daemon.process.returncode}")
            finally:
                daemon.kill()
        outcome.errors += daemon.log

    def run(self, arguments, flags, one_in):
        outcome = Outcome()
        try:
            self.serve(outcome, arguments, flags, one_in)
        except (pytest.fail.Exception, subprocess.TimeoutExpired) as error:
            outcome.trouble.append(str(error))
        for line in (self.folder / "report").read_text().splitlines():
            word, _, rest = line.partition(" ")
            outcome.report[word].append(rest.strip())
        return outcome

    def judge(self, outcome, clean, frames):
        trouble = list(outcome.trouble)
        if " is not served: " in outcome.errors:  # a root that fails at the start stays closed
            trouble = [each for each in trouble if each != "the trainer ended with 1"]
        leaks = {} if trouble or outcome.refused else outcome.leftovers() - clean.leftovers()
        if library := library_at_fault(outcome, frames, leaks):
            self.excused[f"{'leaks' if leaks else 'crashes'} in {library}"] += 1
            trouble, leaks = [], {}
        if outcome.refused:
            # Its memory goes with it. Only a return from main() leaves blocks in the report.
            if not (outcome.errors.strip() and outcome.report["live"]):
                trouble.append("stokerd failed to start, and did not say why")
        elif outcome.digest not in ("", clean.digest):
            trouble.append("the trainer was given something else")
        return trouble + [f"it leaked {name_frames(each) or each}" for each in leaks]

    def exhaust(self, arguments, flags, one_in):
        """Runs until no point is left, and notes what goes wrong."""
        clean = self.run(arguments, flags, 0)
        assert clean.digest and not clean.trouble, (clean.trouble, clean.errors)
        while True:
            outcome = self.run(arguments, flags, one_in)
            self.excused["calls by libuv"] += len(outcome.report["spared"])
            kind, _, frames = "".join(outcome.report["failed"]).partition(" ")
            if trouble := self.judge(outcome, clean, frames):
                where = f"{kind or 'nothing'} failed in {name_frames(frames)}"
                self.findings.append(f"{'; '.join(trouble)}: {where}\n{outcome.errors}")
                print(self.findings[-1], flush=True)
            if not kind:
                return
            self.points[kind] += 1


def is_at_rest(daemon):
    """The point that fails may lie in this very question."""
    result = helpers.stokerctl("--socket", daemon.socket, "status", "--json")
    status = json.loads(result.stdout) if result.returncode == 0 else {}
    memory = status.get("memory", {})
    return daemon.process.poll() is not None or memory.get("rings") == memory.get("work") == 0
