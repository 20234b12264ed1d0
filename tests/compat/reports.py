"""The members and types of the JSON that programs read, and the names and labels of metrics."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import helpers
import stoker
from rig import IMAGES, Rig, lost_facts, write_facts
from stoker import ops


def _members(path: str, value: object) -> Iterator[str]:
    yield f"{path} is {type(value).__name__}"
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _members(f"{path}.{name}", each)
    elif isinstance(value, list):
        for each in value:
            yield from _members(f"{path}[]", each)


def _report(verb: str, *words: object) -> Iterator[str]:
    return _members(verb, json.loads(helpers.stokerctl(verb, "--json", *words).stdout))


def _metrics() -> Iterator[str]:
    # Drives belong to the machine.
    text = re.sub(r".*stoker_nvme.*", "", helpers.stokerctl("metrics").stdout)
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", text, re.MULTILINE):
        yield f"metric {name} is {kind}"
    for name, labels in re.findall(r"^(\w+){(.*)}", text, re.MULTILINE):
        for label in re.findall(r'(\w+)="(?:[^"\\]|\\.)*"', labels):
            yield f"metric {name} has {label}"


def _facts(rig: Rig) -> Iterator[str]:
    rig.start_daemon(io="pread")  # so that no machine gives a reason against io_uring
    dataset = stoker.ImageFolder(IMAGES).subset([*range(7)] * 2)
    with stoker.Loader(dataset, [ops.CenterCrop(8)], batch_size=7, cache="disk") as loader:
        batches = iter(loader)
        next(batches)
        yield from _members("stats", loader.stats())
        yield from _report("status")
        yield from _metrics()
        yield from _report("cache")
    yield from _report("cache", "--clear")
    yield from _report("bench", IMAGES, "--duration", 0.01, "--size", 8)
    root = shutil.copytree(IMAGES, rig.scratch / "images")
    (root / "a" / "bad.jpg").touch()
    yield from _report("check", root)


def record(folder: Path, rig: Rig) -> None:
    write_facts(folder / "reports.txt", _facts(rig))


def check(folder: Path, rig: Rig) -> list[str]:
    return lost_facts(folder / "reports.txt", _facts(rig))
