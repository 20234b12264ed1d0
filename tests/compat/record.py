"""Writes the fixtures of the release that is built, into releases/VERSION.

Fixtures that are there already are replaced only if the build keeps all that they promise."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RELEASES = HERE / "releases"
CHECKS = [
    "c_abi",
    "configuration",
    "conversation",
    "digests",
    "flags",
    "python_api",
    "reports",
    "schema",
    "states",
    "stores",
]


@contextlib.contextmanager
def _new_rig() -> Iterator[Any]:
    import helpers
    from rig import Rig

    with tempfile.TemporaryDirectory(dir="/tmp") as name, contextlib.ExitStack() as stack:
        socket = os.environ["STOKER_SOCKET"] = f"{name}/socket"

        def start_daemon(cache_dir: object = f"{name}/cache", **options: object) -> Any:
            daemon = helpers.Daemon(socket, cache_dir, **options)
            stack.callback(daemon.stop)
            return daemon

        yield Rig(Path(name), start_daemon)


def _run(step: str, folder: Path) -> list[str]:
    problems = []
    for name in CHECKS:
        with _new_rig() as rig:
            found = getattr(importlib.import_module(name), step)(folder, rig)
        problems += [f"{name}: {each}" for each in found or []]
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--force", action="store_true", help="for a release that is not out yet")
    force = parser.parse_args().force
    sys.path.append(str(HERE.parent / "integration"))
    package = str(importlib.import_module("helpers").BUILD / "client" / "python")
    sys.path.insert(0, package)
    os.environ["PYTHONPATH"] = package
    folder = RELEASES / importlib.import_module("stoker").__version__
    if folder.exists() and not force and (problems := _run("check", folder)):
        print(*problems, f"{folder} is left as it is; see --help", sep="\n", file=sys.stderr)
        return 1
    with tempfile.TemporaryDirectory() as new:
        _run("record", Path(new))
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(new, folder)
    print(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
