"""What a run measured, as it is kept in JSON: joining several, and the figures drawn from them."""

from __future__ import annotations

import dataclasses
import json
import statistics
from pathlib import Path

SHAPE = ("files", "bytes", "batch_size")


@dataclasses.dataclass(frozen=True)
class Row:
    """Medians over a contender's epochs, but for the ranges and the peak."""

    name: str
    stoker: bool
    reencodes: bool
    dtype: str
    first: float
    later: float
    least: float
    most: float
    first_cpu_us: float
    later_cpu_us: float
    first_batch_seconds: float
    peak_bytes: int
    idle_bytes: int


def _row(name: str, result: dict) -> Row:
    def median(kind: str, what: str) -> float:
        return statistics.median(epoch[what] for epoch in result[kind])

    speeds = [epoch["images_per_second"] for epoch in result["later"]]
    return Row(
        name=name,
        stoker=result["stoker"],
        reencodes=result["reencodes"],
        dtype=result["first"][0]["dtype"],
        first=median("first", "images_per_second"),
        later=statistics.median(speeds),
        least=min(speeds),
        most=max(speeds),
        first_cpu_us=median("first", "cpu_us_per_image"),
        later_cpu_us=median("later", "cpu_us_per_image"),
        first_batch_seconds=median("first", "first_batch_seconds"),
        peak_bytes=max(epoch["peak_bytes"] for epoch in result["first"] + result["later"]),
        idle_bytes=result["idle_bytes"],
    )


def rows(workload: dict) -> list[Row]:
    """Those that finished, the fastest in later epochs first."""
    finished = [
        _row(name, result)
        for name, result in workload["contenders"].items()
        if not result.keys() & {"lacks", "failed"}
    ]
    return sorted(finished, key=lambda row: -row.later)


def fastest_peer(ranked: list[Row]) -> Row | None:
    """Of those that decode the files' own bytes."""
    return next((row for row in ranked if not row.stoker and not row.reencodes), None)


def join(paths: list[Path]) -> dict:
    """Where two runs have the same contender on the same workload, the later one counts."""
    joined = {"workloads": {}, "pixels": {}}
    for path in paths:
        try:
            run = json.loads(path.read_text())
            machine, raced, pixels = run["machine"], run["workloads"], run["pixels"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} was not written by ./run bench --json") from None
        if joined.setdefault("machine", machine) != machine:
            raise ValueError(f"{path} is from another machine than {paths[0]}")
        joined["pixels"].update(pixels)
        for name, workload in raced.items():
            known = joined["workloads"].setdefault(name, workload)
            if any(known[key] != workload[key] for key in SHAPE):
                raise ValueError(f"{path} ran {name} on other files or batches than an earlier run")
            known["contenders"].update(workload["contenders"])
    return joined
