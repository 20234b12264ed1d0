"""The ways to feed a PyTorch training loop with ImageNet's training recipe, without end.

Each gives float16 images in channels_last order, and int64 labels, on the device.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import torch
import torch.utils.data

from .. import recipes
from ..torch import DataLoader
from .meter import endless
from .rig import MEAN, STD, Rig

Pair = tuple[torch.Tensor, torch.Tensor]

_EPOCH_BATCHES = 2048  # more than any measurement takes
_MOST_WORKERS = 32


@dataclass
class Feed:
    batches: Iterator[Pair]
    setting: str
    burst: int = 1  # batches that arrive together


def _workers() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_WORKERS)


def _long_epoch(rig: Rig, size: int) -> torch.utils.data.RandomSampler:
    return torch.utils.data.RandomSampler(range(len(rig.dataset)), True, _EPOCH_BATCHES * size)


@contextlib.contextmanager
def synthetic(rig: Rig, size: int, device: torch.device) -> Iterator[Feed]:
    side = rig.settings.side
    images = torch.randn(size, side, side, 3, device=device).half().permute(0, 3, 1, 2)
    labels = torch.randint(len(rig.dataset.classes), (size,), device=device)
    yield Feed(itertools.repeat((images, labels)), "one batch that stays on the device")


@contextlib.contextmanager
def stoker(rig: Rig, size: int, device: torch.device, compute: str) -> Iterator[Feed]:
    with DataLoader(
        rig.dataset,
        size,
        sampler=_long_epoch(rig, size),
        transform=recipes.imagenet_train(rig.settings.side),
        dtype=torch.float16,
        memory_format=torch.channels_last,
        device=device,
        compute=compute,
        on_error="replace",
        socket=rig.socket,
    ) as loader:
        yield Feed(endless(loader), f"{rig.status()['threads']} threads")


@contextlib.contextmanager
def data_loader(rig: Rig, size: int, device: torch.device) -> Iterator[Feed]:
    """Tuned: the workers hand over bytes, and the device normalises them."""
    from torchvision import datasets, transforms

    crop = transforms.RandomResizedCrop(rig.settings.side)
    steps = transforms.Compose([crop, transforms.RandomHorizontalFlip(), transforms.PILToTensor()])
    loader = torch.utils.data.DataLoader(
        datasets.ImageFolder(rig.settings.folder, steps),
        size,
        sampler=_long_epoch(rig, size),
        num_workers=_workers(),
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork",
    )
    mean, std = (255 * torch.tensor(each, device=device).view(3, 1, 1) for each in (MEAN, STD))

    def finish() -> Generator[Pair, None, None]:
        for pair in endless(loader):
            levels, labels = (each.to(device, non_blocking=True) for each in pair)
            images = levels.to(torch.float16, memory_format=torch.channels_last)
            yield images.sub_(mean).div_(std), labels

    with contextlib.closing(finish()) as batches:  # which ends the workers
        yield Feed(batches, f"{_workers()} workers, pinned uint8", _workers())


@contextlib.contextmanager
def dali(rig: Rig, size: int, device: torch.device) -> Iterator[Feed]:
    library = importlib.import_module("nvidia.dali")
    plugin = importlib.import_module("nvidia.dali.plugin.pytorch")
    fn, types, side = library.fn, library.types, rig.settings.side
    on_gpu = device.type == "cuda"
    decoder = "mixed" if on_gpu else "cpu"
    pipeline = library.Pipeline(size, _workers(), device.index if on_gpu else None)
    with pipeline:
        files, labels = fn.readers.file(file_root=rig.settings.folder, random_shuffle=True)
        crops = fn.decoders.image_random_crop(
            files,
            device=decoder,
            output_type=types.RGB,
            random_area=[0.08, 1.0],
            random_aspect_ratio=[3 / 4, 4 / 3],
        )
        images = fn.crop_mirror_normalize(
            fn.resize(crops, size=[side, side], interp_type=types.INTERP_LINEAR, antialias=True),
            mirror=fn.random.coin_flip(),
            mean=[255 * each for each in MEAN],
            std=[255 * each for each in STD],
            dtype=types.FLOAT16,
            output_layout="HWC",
        )
        pipeline.set_outputs(images, labels.gpu() if on_gpu else labels)
    pipeline.build()
    # With no size and no reader's name, it goes from one epoch into the next.
    outputs = plugin.DALIGenericIterator(pipeline, ["images", "labels"])
    batches = (
        (each["images"].permute(0, 3, 1, 2), each["labels"].view(-1).long()) for (each,) in outputs
    )
    yield Feed(batches, f"DALI {library.__version__}, {decoder} decoder, {_workers()} threads")
