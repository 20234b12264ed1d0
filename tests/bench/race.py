"""Runs one workload: makes its files, and interleaves the contenders' epochs on them."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import referee
import workloads
from contenders import CORES, Contender, Job

LEAST_SECONDS = 0.5  # a contender that is done with its later epochs sooner runs more of them


@dataclasses.dataclass(frozen=True)
class Rules:
    rounds: int = 1
    epochs: int = 2
    tune: bool = False
    patience: float = referee.PATIENCE


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def make_job(
    workload: workloads.Workload, photos: list[Path], files: int, batch_size: int, scratch: Path
) -> tuple[Job, int]:
    """Rounds `files` up to whole batches. Also returns their size in bytes."""
    files += -files % batch_size
    folder, shards = scratch / "data", scratch / "shards"
    size = workloads.copy_into_classes(workload.originals(photos, scratch), files, folder)
    job = Job(str(folder), files, workload.recipe, batch_size, trainers=workload.trainers)
    if workload.in_shards:
        workloads.pack_into_shards(
            folder, min(files, 6 * CORES), shards
        )  # even for 1, 1.5 or 2 a core
        job = dataclasses.replace(job, shards=str(shards))
    return job, size


@contextlib.contextmanager
def recording_failure(name: str, result: dict) -> Iterator[None]:
    try:
        yield
    except referee.ContenderError as error:
        progress(f"{name} failed: {error}")
        result["failed"] = str(error)


def convert(field: list[Contender], results: dict[str, dict], job: Job, patience: float) -> None:
    """Has those with a format of their own write it, one at a time."""
    field = [each for each in field if each.converts_to]
    with contextlib.ExitStack() as stack:
        runners = [
            stack.enter_context(referee.start(each, each.candidates[0], job, "convert", patience))
            for each in field
        ]
        for each, runner in zip(field, runners):
            with recording_failure(each.name, results[each.name]):
                runner.ready()
        for each, runner in zip(field, runners):
            if "failed" in results[each.name]:
                continue
            with recording_failure(each.name, results[each.name]):
                start = time.monotonic()
                runner.act()
                results[each.name]["conversion"] = {
                    "seconds": time.monotonic() - start,
                    "bytes": os.path.getsize(job.converted(each.converts_to)),
                }


def fastest_settings(contender: Contender, job: Job, patience: float) -> dict:
    def speed(settings: dict) -> float:
        with referee.enter(contender, settings, job, patience=patience) as runner:
            best = max(runner.epoch().images_per_second for _ in range(3))
        progress(f"Trying {contender.name} with {settings}: {best:,.0f} images/s")
        return best

    candidates = contender.candidates
    return max(candidates, key=speed) if len(candidates) > 1 else candidates[0]


def blank_result(contender: Contender, workload: str) -> dict:
    result = {"stoker": contender.is_stoker, "reencodes": contender.reencodes}
    if workload in contender.lacks:
        return {**result, "lacks": contender.lacks[workload]}
    if why := contender.why_not_installed():
        return {**result, "failed": f"not installed: {why}"}
    return {**result, "settings": contender.candidates[0], "first": [], "later": []}


def still_in(field: list[Contender], results: dict[str, dict]) -> list[Contender]:
    return [each for each in field if not results[each.name].keys() & {"lacks", "failed"}]


def greet(runner: referee.Runner, result: dict) -> None:
    result["versions"] = runner.ready()
    result["idle_bytes"] = runner.memory()


def first_epoch(runner: referee.Runner, result: dict) -> None:
    result["first"].append(dataclasses.asdict(runner.epoch(watch_memory=True)))


def later_epochs(runner: referee.Runner, result: dict) -> None:
    seconds = 0
    while seconds < LEAST_SECONDS:
        epoch = runner.epoch(watch_memory=True)
        result["later"].append(dataclasses.asdict(epoch))
        seconds += epoch.seconds


def run_round(field: list[Contender], results: dict[str, dict], job: Job, rules: Rules) -> None:
    with contextlib.ExitStack() as stack:
        runners = {
            each.name: stack.enter_context(
                referee.start(each, results[each.name]["settings"], job, patience=rules.patience)
            )
            for each in field
        }
        for step in [greet, first_epoch] + [later_epochs] * (rules.epochs - 1):
            for name, runner in list(runners.items()):
                with recording_failure(name, results[name]):
                    step(runner, results[name])
                if "failed" in results[name]:
                    runners.pop(name).kill()


def race(field: list[Contender], workload: str, job: Job, rules: Rules) -> dict[str, dict]:
    """For each contender, its settings and its `first` and `later` epochs, or why it has none."""
    results = {each.name: blank_result(each, workload) for each in field}
    convert(still_in(field, results), results, job, rules.patience)
    for each in still_in(field, results) if rules.tune else []:
        with recording_failure(each.name, results[each.name]):
            results[each.name]["settings"] = fastest_settings(each, job, rules.patience)
    for number in range(rules.rounds):
        field = still_in(field, results)
        turn = number * len(field) // rules.rounds  # so that none always goes first
        progress(f"Round {number + 1} of {rules.rounds}")
        run_round(field[turn:] + field[:turn], results, job, rules)
    return results
