"""The programs' verbs, flags and choices, as --help shows them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import helpers
from rig import Rig, lost_facts, output, write_facts

ENTRY = re.compile(r"^  (--[-a-z]+|[a-z]+)(?: (\S+))?(?:  |$)", re.MULTILINE)


def _entries(program: str, *verb: str) -> Iterator[str]:
    environment = {**os.environ, "STOKER_PYTHON": sys.executable}
    text = output(helpers.program(program), *verb, "--help", env=environment)
    for name, value in ENTRY.findall(text):
        if verb and not name.startswith("-"):
            continue
        words = " ".join([program, *verb, name])
        choices = re.findall(r"[a-z][\w-]*", value)
        yield from [f"{words} {each}" for each in choices] or [words + " VALUE" * bool(value)]
        if not name.startswith("-"):
            yield from _entries(program, name)


def _facts() -> list[str]:
    return [*_entries("stokerd"), *_entries("stokerctl")]


def record(folder: Path, rig: Rig) -> None:
    write_facts(folder / "flags.txt", _facts())


def check(folder: Path, rig: Rig) -> list[str]:
    return lost_facts(folder / "flags.txt", _facts())
