"""A cache directory that the release filled: its seek index, a shard's listing, and shelves of
samples. A daemon that ignored it would give the same batches, so the hits are counted."""

from __future__ import annotations

import os
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import helpers
import stoker
from rig import HERE, IMAGES, Rig, batches_digest, lost_facts, output, write_facts, write_shard
from stoker import ops

CROP = [ops.RandomResizedCrop(16)]
CASES: dict[str, tuple[Any, dict[str, Any]]] = {
    "index": (CROP, {"cache": "none"}),
    "pixels": (CROP, {"cache": "disk"}),
    "prefix": ([ops.Resize(20), ops.CenterCrop(16)], {"cache": "disk"}),
}


def _start(rig: Rig, cache: Path) -> helpers.Daemon:
    shim = rig.scratch / "same_files.so"
    output("gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", HERE / "same_files.c", "-o", shim)
    sanitizer = os.getenv("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    environment = {**os.environ, "LD_PRELOAD": str(shim), "ASAN_OPTIONS": sanitizer}
    return rig.start_daemon(cache_dir=cache, index_size="256K", popen={"env": environment})


def _facts(rig: Rig, daemon: helpers.Daemon) -> Iterator[str]:
    stoker.WebDataset(write_shard(rig.scratch / "shard.tar"))
    yield f"shards recalled: {daemon.status()['scans']['shards_recalled']}"
    # A shelf is named after its dataset's root, and only this one is the same everywhere.
    dataset = stoker.ImageList(sorted(IMAGES.rglob("*.jpg")), root="/")
    for name, (steps, options) in CASES.items():
        before = daemon.status()["decoded"]["indexed"]
        with stoker.Loader(dataset, steps, batch_size=7, **options) as loader:
            yield f"{name} gives {batches_digest(loader)}"
            status = daemon.status()
            hits = {"index": status["decoded"]["indexed"] - before, **status["streams"][-1]["hits"]}
            yield f"{name} has hits: {hits[name]}"
        daemon.wait_for_descriptors()


def _served_from(archive: Path, rig: Rig) -> list[str]:
    cache = rig.scratch / "unpacked"
    cache.mkdir(mode=0o700)
    output("tar", "-xzf", archive, "-C", cache, "--touch", "--no-same-owner")
    return list(_facts(rig, _start(rig, cache)))


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def record(folder: Path, rig: Rig) -> None:
    daemon = _start(rig, rig.scratch / "filled")
    afresh = list(_facts(rig, daemon))
    daemon.stop()
    with tarfile.open(folder / "stores.tar.gz", "w:gz") as archive:
        archive.add(daemon.cache_dir, ".", filter=_anonymous)
    facts = _served_from(folder / "stores.tar.gz", rig)
    for first, again in zip(afresh, facts):
        assert (first == again) == (" gives " in first), f"{first}, and then {again}"
    write_facts(folder / "stores.txt", facts)


def check(folder: Path, rig: Rig) -> list[str]:
    return lost_facts(folder / "stores.txt", _served_from(folder / "stores.tar.gz", rig))
