"""What a check works with: a daemon of its own, loaders on it, and the bytes that they owe."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import ImageFolder, Loader, Tensor, ops
from .consumer import Layout, consume

PATIENCE = 30  # seconds; only a failing check waits this long

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class CheckError(Exception):
    """Stoker did something wrong."""


class NotApplicableError(Exception):
    """The check cannot be made on this machine."""


def require(condition: object, complaint: str) -> None:
    """Not an assert, which `python -O` would remove."""
    if not condition:
        raise CheckError(complaint)


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        require(time.monotonic() < deadline, f"timed out waiting until {what}")
        time.sleep(0.005)


def find_program(name: str) -> str:
    """In the package, as a wheel has it; else in the build folder that holds the package."""
    package = Path(os.path.abspath(__file__)).parents[1]
    folders = os.pathsep.join(map(str, [package, package.parent.parent.parent]))
    return shutil.which(name, path=folders) or shutil.which(name) or name


def host_array(tensor: Tensor) -> NDArray[Any]:
    """A copy of a host tensor, with bfloat16 as uint16 like the consumer's."""
    with consume(tensor.__dlpack__()) as described:
        layout = Layout.of(described)
        return np.ndarray(layout.shape, layout.dtype, layout.host_bytes(), 0, layout.strides)


def require_same(got: Sequence[NDArray[Any]], wanted: Sequence[NDArray[Any]], what: str) -> None:
    require(len(got) == len(wanted) > 0, f"{what}: {len(got)} tensors, not {len(wanted)}")
    for number, (a, b) in enumerate(zip(got, wanted)):
        kinds = f"{a.dtype} {a.shape}", f"{b.dtype} {b.shape}"
        require(kinds[0] == kinds[1], f"{what}: tensor {number} is {kinds[0]}, not {kinds[1]}")
        require(a.tobytes() == b.tobytes(), f"{what}: tensor {number} has the wrong bytes")


def require_kernels(stream: dict[str, Any]) -> None:
    """Right bytes prove nothing about the kernels, since the CPU makes whatever they do not."""
    kernels = stream["kernels"]
    require("reason" not in kernels, f"the kernels did not run: {kernels.get('reason')}")
    require(
        not kernels["batches_remade"],
        f"the CPU had to remake {kernels['batches_remade']} of the kernels' batches",
    )
    require(
        kernels["decoded"],
        f"the kernels decoded nothing: {kernels['joined']} samples were not JPEGs with a seek "
        f"index, and {kernels['no_room']} found no room",
    )


def training_steps(size: int = 32, normalize: bool = True) -> list[ops.Operation]:
    steps: list[ops.Operation] = [ops.RandomResizedCrop(size), ops.RandomHorizontalFlip()]
    return [*steps, ops.Normalize(MEAN, STD)] if normalize else steps


@dataclass
class Settings:
    """What a job is told. It travels as JSON."""

    folder: str
    stokerd: list[str]  # the command
    stokerctl: str
    stall: float = 0.5  # the longest that a check holds GPU work back, in seconds
    seconds: float = 4  # the length of each of the benchmark's runs
    settling: float = 20  # the longest wait for compute="auto" to find its share
    batch_size: int = 256  # the benchmark's
    side: int = 224  # of the recipes' images
    links: str = ""  # the folder that choose_files makes


class Rig:
    """Its daemon runs from `with` to the end of the block, and must then stop cleanly."""

    def __init__(self, settings: Settings, directory: Path) -> None:
        self.settings = settings
        self.socket = str(directory / "socket")
        self._cache = str(directory / "cache")

    def __enter__(self) -> Rig:
        self.start_daemon()
        self.dataset = ImageFolder(self.settings.folder, socket=self.socket)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self.kill_daemon()
        else:
            self.stop_daemon()

    def stop_daemon(self) -> None:
        self.daemon.terminate()
        require(self.daemon.wait(PATIENCE) == 0, f"the daemon ended with {self.daemon.returncode}")
        self._relay.join(PATIENCE)

    def start_daemon(self, *flags: str) -> None:
        command = [*self.settings.stokerd, "--socket", self.socket, "--cache-dir", self._cache]
        self.daemon = subprocess.Popen([*command, *flags], stderr=subprocess.PIPE, errors="replace")
        log = self.daemon.stderr or ()
        for line in log:
            sys.stderr.write(line)
            if "listening on" in line:
                self._relay = threading.Thread(
                    target=sys.stderr.writelines, args=[log], daemon=True
                )
                self._relay.start()
                return
        raise CheckError(f"the daemon did not start: it ended with {self.daemon.wait()}")

    def kill_daemon(self) -> None:
        self.daemon.kill()
        self.daemon.wait()

    def _ask(self, *words: str) -> bytes:
        return subprocess.check_output([self.settings.stokerctl, "--socket", self.socket, *words])

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self._ask("status", "--json"))
        return status

    def index(self) -> None:
        """The kernels decode only files that have a seek index."""
        self._ask("index", self.settings.folder)

    def stream(self, gpu: bool = False) -> dict[str, Any]:
        """The status of the loader that was opened last, or of the last that has a GPU."""
        streams: list[dict[str, Any]] = self.status()["streams"]
        streams = [each for each in streams if "kernels" in each or not gpu]
        return max(streams, key=lambda stream: stream["id"])

    def loader(self, steps: Sequence[ops.Operation] | None = None, **options: Any) -> Loader:
        options = {"batch_size": 4, "shuffle": True, "device": "cuda:0", **options}
        steps = training_steps() if steps is None else steps
        return Loader(self.dataset, steps, socket=self.socket, **options)

    def expected(
        self, steps: Sequence[ops.Operation] | None = None, epoch: int = 0, **options: Any
    ) -> list[NDArray[Any]]:
        """The images of the same loader with device="cpu"."""
        with self.loader(steps, device="cpu", **options) as loader:
            loader.set_epoch(epoch)
            return [host_array(tensor) for batch in loader for tensor in tensors_of(batch.images)]


def tensors_of(images: Tensor | list[Tensor]) -> list[Tensor]:
    return images if isinstance(images, list) else [images]
