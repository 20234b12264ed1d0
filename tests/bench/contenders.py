"""The loaders that race. Run as a program, this is one of them, obeying referee.py.

A loader is a function of a Job and its own settings. It may import and list the folder, but must
read no image. It returns a function that gives one epoch's batches, as arrays or tensors.
"""

from __future__ import annotations

import atexit
import functools
import json
import os
import subprocess
import sys
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from workloads import NORMALIZE, RECIPES, SIDE

BUILDS = Path(__file__).resolve().parents[2] / "build"


@dataclass(frozen=True)
class Job:
    folder: str
    files: int
    recipe: str
    batch_size: int


@dataclass(frozen=True)
class Contender:
    """`loader` names a function here. Of several `candidates` for its settings, the fastest races.

    The setting `environment` goes to the process instead of the function.
    """

    name: str
    loader: str
    candidates: list[dict] = field(default_factory=lambda: [{}])


def textbook(job, workers):
    """PyTorch's ImageNet example: Pillow, ToTensor and Normalize, to float32."""
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    recipe = RECIPES[job.recipe]
    steps = [*recipe.build(transforms), transforms.ToTensor(), transforms.Normalize(*NORMALIZE)]
    dataset = datasets.ImageFolder(job.folder, transforms.Compose(steps))
    loader = DataLoader(dataset, job.batch_size, recipe.shuffle, num_workers=workers)
    return lambda: (images for images, _ in loader)


def tuned(job, workers, prefetch):
    """torchvision.io and v2 transforms. It stops at uint8, and leaves normalising to a GPU."""
    from torch.utils.data import DataLoader
    from torchvision import datasets, io
    from torchvision.transforms import v2

    recipe = RECIPES[job.recipe]
    steps = recipe.build(v2)

    def load(path):
        image = io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)
        for step in steps:
            image = step(image)
        # The pixels are interleaved all along. As CHW, stacking them would transpose each image.
        return image.permute(1, 2, 0)

    warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores
    loader = DataLoader(
        datasets.ImageFolder(job.folder, loader=load),
        job.batch_size,
        recipe.shuffle,
        num_workers=workers,
        prefetch_factor=prefetch,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    return lambda: (images for images, _ in loader)


def stoker(job, build, flags, keywords):
    """A new daemon with an empty cache directory, to normalised float16."""
    sys.path.insert(0, str(BUILDS / build / "client" / "python"))
    import numpy

    from stoker import ImageFolder, Loader, ops

    socket = os.path.abspath("socket")
    command = [BUILDS / build / "stokerd", "--socket", socket, "--cache-dir", Path.cwd() / "cache"]
    daemon = subprocess.Popen(command + flags, stderr=subprocess.PIPE, text=True)
    atexit.register(daemon.kill)
    if "listening on" not in (line := daemon.stderr.readline()):
        sys.exit(line.strip())

    recipe = RECIPES[job.recipe]
    steps = [*recipe.build(ops), ops.Normalize(*NORMALIZE)]
    dataset = ImageFolder(job.folder, socket=socket)
    options = {"batch_size": job.batch_size, "shuffle": recipe.shuffle, "cache": "none", **keywords}

    @functools.cache
    def loader():  # made in the first epoch, since it starts work at once
        return Loader(dataset, steps, socket=socket, **options)

    return lambda: (numpy.from_dlpack(batch.images) for batch in loader())


LOADERS = {loader.__name__: loader for loader in (textbook, tuned, stoker)}

# One thread per worker, and a heap that keeps its pages instead of faulting them in for each image.
TUNED_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


def peers(cores: int) -> list[Contender]:
    return [
        Contender("textbook", "textbook", [{"workers": cores}]),
        Contender(
            "tuned",
            "tuned",
            [
                {"workers": workers, "prefetch": 4, "environment": TUNED_ENVIRONMENT}
                for workers in sorted({cores, cores + max(1, cores // 2), 2 * cores})
            ],
        ),
    ]


def stoker_variant(compiler: str, variant: str) -> Contender:
    """`variant` is empty, or like "stokerd.simd=avx2,decode=fast"."""
    flags, keywords = [], {}
    for item in filter(None, variant.split(",")):
        name, _, value = item.partition("=")
        if name.startswith("stokerd."):
            flags.append("--" + item.removeprefix("stokerd."))
        else:
            keywords[name] = int(value) if value.isdigit() else value
    settings = {"build": f"bench-{compiler}", "flags": flags, "keywords": keywords}
    return Contender(f"stoker {compiler} {variant}".strip(), "stoker", [settings])


def main() -> None:
    os.setpgrp()
    order = json.loads(sys.argv[1])
    # Whatever a library prints must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    job = Job(**order["job"])
    epoch = LOADERS[order["loader"]](job, **order["settings"])
    print("ready", file=answers)
    for _ in sys.stdin:
        count = 0
        for images in epoch():
            if sorted(images.shape[1:]) != [3, SIDE, SIDE]:
                sys.exit(f"a batch has the shape {images.shape}")
            count += len(images)
        if count != job.files:
            sys.exit(f"an epoch had {count} images instead of {job.files}")
        print(str(images.dtype).removeprefix("torch."), file=answers)


if __name__ == "__main__":
    main()
