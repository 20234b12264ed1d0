"""The loaders that race. Run as a program, this is one of them, obeying referee.py.

A loader is a function of a Job and its own settings. It may import and list the folder, but must
read no image. It returns a function that gives one epoch's batches, each a list with an
array or tensor for each view.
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

from recipes import BLUR_TAPS, NORMALIZE, RECIPES, pillow_blur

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


def _batches(job, load, views, **options):
    """A DataLoader in which each of `views` is called on what `load` makes of a path."""
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder

    warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores
    dataset = ImageFolder(job.folder, lambda image: [view(image) for view in views], loader=load)
    shuffle = RECIPES[job.recipe].shuffle
    loader = DataLoader(dataset, job.batch_size, shuffle, multiprocessing_context="fork", **options)
    return lambda: (images for images, _ in loader)


def _tuned_batches(job, load, views, workers, prefetch):
    options = {"num_workers": workers, "prefetch_factor": prefetch, "persistent_workers": True}
    return _batches(job, load, views, **options)


def textbook(job, workers):
    """PyTorch's ImageNet example: Pillow, ToTensor and Normalize, to float32."""
    from torchvision import datasets, transforms

    last = [transforms.ToTensor(), transforms.Normalize(*NORMALIZE)]
    views = RECIPES[job.recipe].torchvision(transforms, pillow_blur)
    views = [transforms.Compose(steps + last) for steps in views]
    return _batches(job, datasets.folder.pil_loader, views, num_workers=workers)


def tuned(job, **settings):
    """torchvision.io and v2 transforms. It stops at uint8, and leaves normalising to a GPU."""
    from torchvision import io, transforms
    from torchvision.transforms import v2

    def load(path):
        return io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)

    def channels_last(image):
        """Decoded pixels are interleaved. As CHW, stacking them would transpose each image."""
        return image.permute(1, 2, 0)

    views = RECIPES[job.recipe].torchvision(v2, lambda sigma: v2.GaussianBlur(BLUR_TAPS, sigma))
    views = [transforms.Compose([*steps, channels_last]) for steps in views]
    return _tuned_batches(job, load, views, **settings)


def pillow(job, **settings):
    """The same on Pillow images, on which some of torchvision's steps are faster."""
    import numpy
    from torchvision import datasets, transforms

    views = RECIPES[job.recipe].torchvision(transforms, pillow_blur)
    views = [transforms.Compose([*steps, numpy.array]) for steps in views]
    return _tuned_batches(job, datasets.folder.pil_loader, views, **settings)


def albumentations(job, **settings):
    """OpenCV decodes, with one thread per worker as the library's manual advises. Also uint8."""
    import albumentations as library
    import cv2

    def load(path):
        return cv2.imread(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)

    def view(steps):
        compose = library.Compose(steps)
        return lambda image: compose(image=image)["image"]

    cv2.setNumThreads(0)
    views = [view(steps) for steps in RECIPES[job.recipe].albumentations(library)]
    return _tuned_batches(job, load, views, **settings)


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
    views = recipe.torchvision(ops, ops.PillowBlur)
    steps = [*([ops.Views(views)] if views[1:] else views[0]), ops.Normalize(*NORMALIZE)]
    dataset = ImageFolder(job.folder, socket=socket)
    options = {"batch_size": job.batch_size, "shuffle": recipe.shuffle, "cache": "none", **keywords}

    @functools.cache
    def loader():  # made in the first epoch, since it starts work at once
        return Loader(dataset, steps, socket=socket, **options)

    def arrays(batch):
        return [numpy.from_dlpack(view) for view in (batch.images if views[1:] else [batch.images])]

    return lambda: map(arrays, loader())


LOADERS = {loader.__name__: loader for loader in (textbook, tuned, pillow, albumentations, stoker)}

# One thread per worker, and a heap that keeps its pages instead of faulting them in for each image.
TUNED_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


def peers(cores: int) -> list[Contender]:
    candidates = [
        {"workers": workers, "prefetch": 4, "environment": TUNED_ENVIRONMENT}
        for workers in sorted({cores, cores + max(1, cores // 2), 2 * cores})
    ]
    return [
        Contender("textbook", "textbook", [{"workers": cores}]),
        *(Contender(name, name, candidates) for name in ("tuned", "pillow", "albumentations")),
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
        for views in epoch():
            shapes = [sorted(images.shape[1:]) for images in views]
            if shapes != [[3, side, side] for side in RECIPES[job.recipe].sides]:
                sys.exit(f"a batch has the shapes {shapes}")
            count += len(views[0])
        if count != job.files:
            sys.exit(f"an epoch had {count} images instead of {job.files}")
        print(str(views[0].dtype).removeprefix("torch."), file=answers)


if __name__ == "__main__":
    main()
