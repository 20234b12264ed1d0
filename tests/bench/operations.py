"""Times each operation beside its source library, on one thread. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import contextlib
import ctypes
import os
import time
import warnings
from pathlib import Path

import numpy as np
import solo
from PIL import Image
from workloads import find_photos

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import cv2
import torch
from operation_cases import BATCH, BOXES, CASES, FORMS, NAMES

import stoker
from stoker import ops
from stoker.ops._base import view_count
from stoker.ops._translation import Pipeline

SIZES = (224, 224), (500, 375)
PHOTOS = 8
REPEATS = 8  # on one photo in a row, so that reading it counts for little
ROUNDS = 5
SECONDS = 0.015  # of each side's work in a round
IMAGES, MOST_SECONDS = (
    PHOTOS * REPEATS,
    0.2,
)  # so many even out the draws; a slow source stops earlier
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

# The daemon puts off whatever it can. Erasing a pixel or two has it make the whole image.
MAKE = ops.RandomErasing(1, scale=(1e-4, 1e-4), ratio=(1, 1))
DISCARD = ops.CenterCrop(1)

# For steps that are not translated one by one: the same words, with Stoker's classes.
OUR_NAMES = {"v2": ops, "timm": ops.timm, "pillow_blur": ops.PillowBlur}


@contextlib.contextmanager
def one_thread_daemon():
    """Yields the socket, and a function that reads the daemon's CPU time."""
    with solo.private_folder() as folder, solo.new_daemon("--threads", 1) as pid:
        yield str(folder / "socket"), lambda: solo.cpu_seconds(pid)


def steps_for(text: str, form: str) -> tuple[list, list, str]:
    """The daemon's steps with and without the operation, and the type that they deliver."""
    pipeline = Pipeline()
    for transform in FORMS[form].before:
        pipeline.translate(transform)
    pipeline.settle()
    before = list(pipeline.steps)
    if form == "batch":  # mixing is a part of the delivery
        return [*before, eval(text, OUR_NAMES)], before, pipeline.dtype
    if text.startswith("pillow_blur"):
        pipeline.add(eval(text, OUR_NAMES))
    else:
        pipeline.translate(eval(text, NAMES))
    pipeline.settle()
    start, end = [*before, MAKE], [MAKE, DISCARD]
    return [*start, *pipeline.steps[len(before) :], *end], [*start, *end], pipeline.dtype or "uint8"


class Timer:
    """Seconds of CPU time per image, from one that lies decoded in memory to another."""

    def __init__(self, images: list[Image.Image], socket: str, clock) -> None:
        self._images, self._socket, self._clock = images, socket, clock
        self._plain = stoker.Arrays(np.stack(images), [0] * len(images))
        self._with_boxes = self._plain.annotate(boxes=[BOXES] * len(images))

    def compare(self, text: str, forms: tuple[str, ...]) -> tuple[float, float]:
        """The source's time in the fastest of these forms, and the daemon's in the slowest."""
        sources, ours = zip(*(self._both(text, form) for form in forms))
        return min(sources), max(ours)

    def _both(self, text: str, form: str) -> tuple[float, float]:
        transform, (with_it, without, dtype) = eval(text, NAMES), steps_for(text, form)
        inputs = [FORMS[form].make(image) for image in self._images]
        dataset = self._with_boxes if form == "boxes" else self._plain
        options = {"dtype": dtype, "layout": "NCHW", "socket": self._socket, "batch_size": BATCH}
        if form in ("boxes", "batch") or view_count(with_it):
            dataset = dataset.subset([index // REPEATS for index in range(IMAGES)])
        else:
            with_it, without = ([ops.Views([steps] * REPEATS)] for steps in (with_it, without))
        working, idle = (stoker.Loader(dataset, steps, **options) for steps in (with_it, without))
        with working, idle:
            rounds = [
                (self._source(transform, FORMS[form], inputs), *map(self._daemon, (working, idle)))
                for _ in range(ROUNDS)
            ]
        source, total, overhead = map(min, zip(*rounds))
        return source, max(total - overhead, 0)

    def _source(self, transform, form, inputs: list) -> float:
        count, spent, start = 0, 0.0, time.process_time()
        while spent < (SECONDS if count * form.images >= IMAGES else MOST_SECONDS):
            form.call(transform, inputs[count // REPEATS % PHOTOS])
            count, spent = count + 1, time.process_time() - start
        return spent / count / form.images

    def _daemon(self, loader: stoker.Loader) -> float:
        """The fastest of some passes, which all make the same draws."""
        times: list[float] = []
        while sum(times) < SECONDS:
            loader.set_epoch(0)
            start = self._clock()
            for _ in loader:
                pass
            times.append(self._clock() - start)
        return min(times) / IMAGES


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench-operations", description=__doc__)
    parser.add_argument("folder", type=Path, help="JPEGs, at any depth")
    parser.add_argument("words", nargs="*", help="only the operations whose names have one")
    arguments = parser.parse_args()
    paths = find_photos(arguments.folder)[:PHOTOS]
    if len(paths) < PHOTOS:
        parser.error(f"{arguments.folder} has fewer than {PHOTOS} JPEGs")
    for option in M_TRIM_THRESHOLD, M_MMAP_THRESHOLD:  # so that the sources' heap keeps its pages
        ctypes.CDLL(None).mallopt(option, 1 << 30)
    warnings.simplefilter("ignore")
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
            times = [each for timer in timers for each in timer.compare(text, forms)]
            print(f"| `{text}` |", " | ".join(f"{1e6 * t:,.0f}" for t in times), "|", flush=True)


if __name__ == "__main__":
    main()
