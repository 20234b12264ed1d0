"""Times each operation beside its source library, on one thread. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from contenders import BUILDS
from PIL import Image
from workloads import find_photos

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
sys.path.insert(0, str(BUILDS / os.environ.get("STOKER_BENCH", "bench-gcc") / "client" / "python"))

import cv2
import torch
from operation_cases import CASES, FORMS, NAMES

import stoker
from stoker.ops._translation import Pipeline

SIZES = (224, 224), (500, 375)
PHOTOS = 8
ROUNDS = 3
SECONDS, LEAST_IMAGES = 0.05, 16  # of the source's work in a round


@contextlib.contextmanager
def one_thread_daemon():
    """Yields the socket, and a function that reads the daemon's CPU time."""
    program = Path(stoker.__file__).parents[3] / "stokerd"
    with tempfile.TemporaryDirectory() as folder:
        socket = f"{folder}/socket"
        command = [program, "--threads", "1", "--socket", socket, "--cache-dir", folder]
        with subprocess.Popen(command, stderr=subprocess.PIPE) as daemon:
            try:
                daemon.stderr.readline()
                yield socket, lambda: time.clock_gettime(~daemon.pid << 3 | 2)
            finally:
                daemon.terminate()


class Timer:
    """Seconds of CPU time per image, for images that lie decoded in memory."""

    def __init__(self, images: list[Image.Image], socket: str, clock) -> None:
        self._images, self._socket, self._clock = images, socket, clock
        self._dataset = stoker.Arrays(np.stack(images), [0] * len(images))

    def compare(self, transform, forms: tuple[str, ...]) -> tuple[float, float]:
        """The source's time in the fastest of these forms, and the daemon's in the first."""
        before = FORMS[forms[0]].before
        rounds = [
            (
                min(self._source(transform, FORMS[form]) for form in forms),
                self._daemon([*before, transform]),
                self._daemon(before),
            )
            for _ in range(ROUNDS)
        ]
        source, with_it, without = map(min, zip(*rounds))
        return source, max(with_it - without, 0)

    def _source(self, transform, form) -> float:
        inputs = [form.make(image) for image in self._images]
        count, start = 0, time.process_time()
        while count < LEAST_IMAGES or time.process_time() - start < SECONDS:
            form.call(transform, inputs[count % PHOTOS])
            count += 1
        return (time.process_time() - start) / count

    def _daemon(self, transforms: list) -> float:
        pipeline = Pipeline()
        for transform in transforms:
            pipeline.translate(transform)
        pipeline.settle()
        order = list(range(PHOTOS)) * 24
        options = {"dtype": pipeline.dtype or "uint8", "layout": "NCHW", "socket": self._socket}
        options.update(batch_size=4, sampler=order, ragged=True)
        with stoker.Loader(self._dataset, pipeline.steps, **options) as loader:
            for _ in range(2):  # the first pass gets the slots
                start = self._clock()
                for _ in loader:
                    pass
            return (self._clock() - start) / len(order)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench-operations", description=__doc__)
    parser.add_argument("folder", type=Path, help="JPEGs, at any depth")
    parser.add_argument("words", nargs="*", help="only the operations whose names have one")
    arguments = parser.parse_args()
    paths = find_photos(arguments.folder)[:PHOTOS]
    if len(paths) < PHOTOS:
        parser.error(f"{arguments.folder} has fewer than {PHOTOS} JPEGs")
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    photos = [Image.open(path).convert("RGB") for path in paths]
    print("| Operation |", " | ".join(f"{w} x {h}: source | Stoker" for w, h in SIZES), "|")
    print("|---" * (1 + 2 * len(SIZES)) + "|")
    with one_thread_daemon() as daemon:
        timers = [Timer([photo.resize(size) for photo in photos], *daemon) for size in SIZES]
        for text, forms in CASES.items():
            if arguments.words and not any(word in text for word in arguments.words):
                continue
            transform = eval(text, NAMES)
            times = [each for timer in timers for each in timer.compare(transform, forms)]
            print(f"| `{text}` |", " | ".join(f"{1e6 * t:,.0f}" for t in times), "|", flush=True)


if __name__ == "__main__":
    main()
