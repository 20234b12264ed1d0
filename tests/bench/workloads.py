"""What the contenders race on: the sets of files that the recipes are applied to."""

from __future__ import annotations

import itertools
import random
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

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


def twelve_megapixels(photos: list[Path], scratch: Path) -> list[Path]:
    """Encoded as a phone does: 4000 x 3000, 4:2:0, quality 92."""
    tiles = itertools.cycle(random.Random(0).sample(photos, len(photos)))
    paths = [scratch / f"mosaic{number}.jpg" for number in range(8)]
    for path in paths:
        mosaic(tiles, 4000, 3000).save(path, quality=92, subsampling="4:2:0")
    return paths


@dataclass(frozen=True)
class Images:
    """`originals(photos, scratch)` gives the files to copy. The numbers are defaults."""

    originals: Callable[[list[Path], Path], list[Path]]
    files_per_core: int
    batch_size: int


IMAGES = {
    "photos": Images(lambda photos, scratch: photos, files_per_core=2000, batch_size=64),
    "12mp": Images(twelve_megapixels, files_per_core=64, batch_size=4),
}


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
        path = folder / f"class{number * CLASSES // count}" / f"{number:07}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        stride = max(1, len(originals) // count)
        shutil.copyfile(originals[number * stride % len(originals)], path)
        total += path.stat().st_size
    return total
