"""Trainers come, go and are killed, and the daemon must end as it was after warming up.

The run has 12 rounds, and the daemon is measured at rest after each. The first four warm it up. The
median of the last four is compared with that of the four before them.
"""

import argparse
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import psutil
import trainers

import helpers

ROUNDS = 12
AT_ONCE = 4
MIB = 1 << 20

# How much each may grow. Memory is what is resident and not a file's, less the caches.
ALLOWED = {"memory": MIB // 4, "descriptors": 0, "mappings": 8, "threads": 0}


def count_threads(daemon: helpers.Daemon) -> int:
    """Less io_uring's, which the kernel starts and ends as it sees fit."""
    return sum(not name.startswith("iou-") for name in daemon.threads().values())


def measure(daemon: helpers.Daemon) -> dict[str, int]:
    def memory_at_rest() -> object:
        status = daemon.status()
        busy = status["streams"] or status["memory"]["rings"] or status["memory"]["work"]
        return None if busy else status["memory"]

    caches = helpers.wait_until(memory_at_rest, "the daemon is at rest")["caches"]
    process = Path(f"/proc/{daemon.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    resident = sum(int(status[name].split()[0]) << 10 for name in ("RssAnon", "RssShmem", "VmSwap"))
    return {
        "memory": resident - caches,
        "descriptors": len(daemon.descriptors()),
        "mappings": len((process / "maps").read_text().splitlines()),
        "threads": count_threads(daemon),
    }


def growth(rounds: list[dict[str, int]], name: str) -> int:
    figures, third = [each[name] for each in rounds], len(rounds) // 3
    return statistics.median_low(figures[-third:]) - statistics.median_high(figures[third:-third])


class Crowd:
    """Keeps up to AT_ONCE trainers going, and kills about half of them."""

    def __init__(self, root: Path, expected: trainers.Checksums, cores: float) -> None:
        self.root, self.expected, self.cores = root, expected, cores
        self.context = multiprocessing.get_context("fork")
        self.dice = random.Random(0)
        self.running: dict = {}  # each process's time to die, and its counts
        self.started = self.killed = self.failed = self.loaders = self.samples = 0

    def start(self) -> None:
        counts = self.context.RawArray("q", 2)
        arguments = self.root, self.expected, self.started, counts
        process = self.context.Process(target=trainers.train, args=arguments, daemon=True)
        process.start()
        life = self.dice.choice([self.dice.uniform(0, 0.03), self.dice.uniform(0, 0.6), None, None])
        self.running[process] = time.monotonic() + (life or 4 * helpers.PATIENCE), life, counts
        self.started += 1

    def reap(self) -> None:
        for process, (deadline, doomed, counts) in list(self.running.items()):
            if time.monotonic() > deadline:
                process.kill()
                process.join()
            if process.exitcode is not None:
                killed = bool(doomed) and process.exitcode == -signal.SIGKILL
                self.killed += killed
                self.failed += not killed and process.exitcode != 0
                self.loaders += counts[0]
                self.samples += counts[1]
                del self.running[process]
                process.close()

    def run_round(self, daemon: helpers.Daemon, seconds: float) -> None:
        def cpu_seconds() -> float:
            return sum(os.times()[:4]) + sum(psutil.Process(daemon.pid).cpu_times()[:2])

        began, cpu_before = time.monotonic(), cpu_seconds()
        self.start()
        while (elapsed := time.monotonic() - began) < seconds or self.running:
            has_room = elapsed < seconds and len(self.running) < AT_ONCE
            if has_room and cpu_seconds() - cpu_before < self.cores * elapsed:
                self.start()
            time.sleep(0.02)
            self.reap()


def soak(root: Path, seconds: float, cores: float, preload: str) -> list[str]:
    """Returns what went wrong."""
    socket = os.environ["STOKER_SOCKET"] = str(root / "socket")
    trainers.make_data(root)
    daemon = helpers.Daemon(socket, root / "plain", threads=1, simd="c", jpeg="libjpeg", io="pread")
    try:
        crowd = Crowd(root, trainers.expected_checksums(root), cores)
    finally:
        daemon.stop()

    environment = {**os.environ, "LD_PRELOAD": preload} if preload else None
    daemon = helpers.Daemon(socket, root / "cache", popen={"env": environment}, threads=2)
    try:
        rounds = []
        for number in range(1, ROUNDS + 1):
            crowd.run_round(daemon, seconds / ROUNDS)
            rounds.append(measure(daemon))
            figures = ", ".join(f"{name} {value}" for name, value in rounds[-1].items())
            print(f"round {number:2}: {figures}", flush=True)
        problems = [
            f"{name} grew by {growth(rounds, name)}, and {allowed} is allowed"
            for name, allowed in ALLOWED.items()
            if growth(rounds, name) > allowed
        ]
        if not problems:
            daemon.wait_for_descriptors()
    finally:
        daemon.stop()
    print(
        f"{crowd.started} trainers, of which {crowd.killed} were killed, "
        f"made {crowd.loaders} loaders and checked {crowd.samples} samples"
    )
    return problems + [f"{crowd.failed} trainers failed or hung"] * bool(crowd.failed)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run soak", description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=30)
    parser.add_argument("--cores", type=float, default=0.25, help="how much CPU to use at most")
    parser.add_argument("--preload", default="", help="a library for the daemon")
    options = parser.parse_args()
    if not (options.minutes > 0 and options.cores > 0):
        parser.error("the minutes and the cores must be more than 0")
    warnings.filterwarnings("ignore", message=".*bad.jpg")
    with tempfile.TemporaryDirectory(prefix="stoker-", dir="/tmp") as root:
        problems = soak(Path(root), 60 * options.minutes, options.cores, options.preload)
    print("\n".join(problems) or "flat")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
