"""What the checks share. Each is a pair of functions: record(folder, rig) writes a release's
fixtures, and check(folder, rig) returns what today's build no longer keeps of them, as lines."""

from __future__ import annotations

import hashlib
import json
import subprocess
import tarfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import helpers

HERE = Path(__file__).resolve().parent
IMAGES = helpers.SOURCE / "tests" / "integration" / "golden"


class Rig(NamedTuple):
    scratch: Path  # empty, with a path short enough for sockets
    start_daemon: Callable[..., helpers.Daemon]  # the first one listens on $STOKER_SOCKET


def output(*command: object, **options: Any) -> str:
    words = list(map(str, command))
    result = subprocess.run(
        words, capture_output=True, text=True, timeout=helpers.PATIENCE, check=False, **options
    )
    assert result.returncode == 0, f"{words} failed:\n{result.stderr}"
    return str(result.stdout)


def write_facts(path: Path, facts: Iterable[str]) -> None:
    path.write_text("".join(f"{fact}\n" for fact in sorted(set(facts))))


def read_facts(path: Path) -> list[str]:
    facts = path.read_text().splitlines()
    assert facts, f"{path} is empty"
    return facts


def lost_facts(path: Path, facts: Iterable[str]) -> list[str]:
    """An interface is a set of facts, which may only grow."""
    return [f"lost: {fact}" for fact in sorted(set(read_facts(path)) - set(facts))]


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n")


def digest(value: Any) -> str:
    """Of arrays, with their shapes and types, in lists of any depth."""
    if isinstance(value, (list, tuple)):
        data = " ".join(map(digest, value)).encode()
    else:
        array = np.asarray(value)
        data = f"{array.shape} {array.dtype}".encode() + array.tobytes()
    return hashlib.sha256(data).hexdigest()[:16]


def batches_digest(batches: Iterable[Any]) -> str:
    return digest([[each.images, each.labels, each.indices, each.valid] for each in batches])


def write_shard(path: Path) -> Path:
    """The images as one tar file, whose bytes never vary."""
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as shard:
        for image in sorted(IMAGES.rglob("*.jpg")):
            member = tarfile.TarInfo(image.name)
            member.size = image.stat().st_size
            with image.open("rb") as content:
                shard.addfile(member, content)
    return path
