"""How far each contender's pixels are from those of torchvision on Pillow images."""

from __future__ import annotations

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import race
import referee
import workloads
from contenders import CORES, Contender, Job
from recipes import NORMALIZE, RECIPES

FILES = 32


@functools.cache
def reference(job: Job) -> numpy.ndarray:
    from torchvision import datasets, transforms  # slow to import, and --draw has no use for it

    (steps,) = RECIPES[job.recipe].torchvision(transforms, None)
    dataset = datasets.ImageFolder(job.folder, transforms.Compose(steps))
    return numpy.stack([numpy.asarray(image) for image, _ in dataset])


def levels(images: numpy.ndarray) -> numpy.ndarray:
    """Any loader's output as NHWC, from 0 to 255."""
    if images.shape[1] == 3:
        images = images.transpose(0, 2, 3, 1)
    if images.dtype == numpy.uint8:
        return images.astype(float)
    mean, deviation = NORMALIZE
    return numpy.rint((images.astype(float) * deviation + mean) * 255)


def distance(contender: Contender, job: Job, patience: float) -> dict:
    if "val" in contender.lacks:
        job = dataclasses.replace(job, recipe="squash")
    with referee.enter(contender, contender.candidates[0], job, "pixels", patience) as runner:
        errors = abs(levels(numpy.load(runner.act()["path"])) - reference(job))
    return {
        "recipe": job.recipe,
        "mean": errors.mean(),
        "most": errors.max(),
        "equal": (errors == 0).mean(),
    }


def compare(field: list[Contender], photos: list[Path], scratch: Path, patience: float) -> dict:
    """By name, for those that are installed and read folders."""
    job, _ = race.make_job(workloads.WORKLOADS["val"], photos, FILES, FILES // 2, scratch)
    field = [each for each in field if "train" not in each.lacks and not each.why_not_installed()]
    results = {each.name: {} for each in field}
    race.convert(field, results, job, patience)

    def measure(each: Contender) -> None:
        with race.recording_failure(each.name, results[each.name]):
            results[each.name] = distance(each, job, patience)

    reference(job)  # so that no two threads import torchvision at once
    with ThreadPoolExecutor(CORES) as pool:  # nothing here is timed
        list(pool.map(measure, race.still_in(field, results)))
    return results
