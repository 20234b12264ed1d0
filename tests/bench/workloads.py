"""What the contenders race on: a recipe, and the files that it is applied to."""

from __future__ import annotations

import functools
import io
import itertools
import random
import shutil
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps
from recipes import CIFAR_SIDE

CLASSES = 10


def mosaic(tiles: Iterator[Path], width: int, height: int) -> Image.Image:
    """Rows of photos at their own size, so that every pixel is real detail."""
    canvas = Image.new("RGB", (width, height))
    top = 0
    while top < height:
        left, row_height = 0, height
        while left < width:
            with Image.open(next(tiles)) as tile:
                canvas.paste(tile.convert("RGB"), (left, top))
                left += tile.width
                row_height = min(row_height, tile.height)  # the next row covers what sticks out
        top += row_height
    return canvas


def mosaics(count: int, width: int, height: int, photos: list[Path], scratch: Path) -> list[Path]:
    """Encoded as a phone does: 4:2:0, quality 92."""
    tiles = itertools.cycle(random.Random(0).sample(photos, len(photos)))
    paths = [scratch / f"mosaic{number}.jpg" for number in range(count)]
    for path in paths:
        mosaic(tiles, width, height).save(path, quality=92, subsampling="4:2:0")
    return paths


def spread(photos: list[Path], count: int) -> list[Path]:
    return photos[:: max(1, len(photos) // count)][:count]


def saved_again(photos: list[Path], scratch: Path, suffix: str, change, **options) -> list[Path]:
    paths = []
    for number, photo in enumerate(spread(photos, 32)):
        paths.append(scratch / f"{number}{suffix}")
        with Image.open(photo) as image:
            change(image.convert("RGB")).save(paths[-1], icc_profile=None, **options)
    return paths


def unchanged(photos: list[Path], _scratch: Path) -> list[Path]:
    return photos


def pngs(photos: list[Path], scratch: Path) -> list[Path]:
    return saved_again(photos, scratch, ".png", lambda image: image)


def thumbnails(photos: list[Path], scratch: Path) -> list[Path]:
    shrink = functools.partial(ImageOps.fit, size=(CIFAR_SIDE, CIFAR_SIDE))
    return saved_again(photos, scratch, ".jpg", shrink, quality=92)


@dataclass(frozen=True)
class Workload:
    """`originals(photos, scratch)` gives the files to copy. The two numbers are defaults."""

    title: str
    recipe: str
    files_per_core: int
    batch_size: int
    originals: Callable[[list[Path], Path], list[Path]] = unchanged
    in_shards: bool = False
    trainers: int = 1


WORKLOADS = {
    "train": Workload("ImageNet training", "train", 512, 64),
    "val": Workload("ImageNet validation", "val", 384, 64),
    "randaugment": Workload("RandAugment", "randaugment", 256, 32),
    "dino": Workload("DINO, ten views", "dino", 48, 8),
    "diffusion": Workload(
        "Diffusion, 512 x 512", "diffusion", 96, 16, functools.partial(mosaics, 32, 1152, 864)
    ),
    "12mp": Workload(
        "12-megapixel photos", "train", 16, 4, functools.partial(mosaics, 8, 4000, 3000)
    ),
    "png": Workload("PNG", "train", 192, 32, pngs),
    "cifar": Workload("CIFAR-sized images", "cifar", 4096, 256, thumbnails),
    "tar": Workload("Tar shards", "train", 512, 64, in_shards=True),
    "four": Workload("Four trainers", "train", 128, 32, trainers=4),
    "jitter": Workload("ColorJitter", "jitter", 256, 32),
}
USUAL = [name for name in WORKLOADS if name != "jitter"]


def find_photos(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in (".jpg", ".jpeg") and not path.name.startswith(".")
    )


def copy_into_classes(originals: list[Path], count: int, folder: Path) -> int:
    """Makes `count` real copies, spread evenly over the originals. Returns their size in bytes."""
    total = 0
    for number in range(count):
        original = originals[number * max(1, len(originals) // count) % len(originals)]
        suffix = ".png" if original.suffix == ".png" else ".jpg"
        path = folder / f"class{number * CLASSES // count}" / f"{number:07}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, path)
        total += path.stat().st_size
    return total


def samples(folder: Path | str) -> list[tuple[str, int]]:
    """The path and label of each file that copy_into_classes() made, in ImageFolder's order."""
    paths = sorted(Path(folder).glob("class*/*"))
    return [(str(path), int(path.parent.name.removeprefix("class"))) for path in paths]


def pack_into_shards(folder: Path, count: int, shards: Path) -> None:
    """Writes `count` WebDataset shards, each with every class."""
    shards.mkdir()
    everything = samples(folder)
    for number in range(count):
        with tarfile.open(shards / f"{number:04}.tar", "w", format=tarfile.USTAR_FORMAT) as shard:
            for path, label in everything[number::count]:
                shard.add(path, Path(path).name)
                member, text = tarfile.TarInfo(f"{Path(path).stem}.cls"), str(label).encode()
                member.size = len(text)
                shard.addfile(member, io.BytesIO(text))
