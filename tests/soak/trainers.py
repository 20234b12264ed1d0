"""The soak's data, and trainers that check every sample against a plain daemon's."""

import random
import tarfile
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np

import helpers
import stoker
from stoker import ops

SAMPLES = 96
EPOCHS = 3
NORMALIZE = ops.Normalize(helpers.MEAN, helpers.STD)

# Whether the dataset is a shard, the transform, and the options that decide bytes.
KINDS: list[tuple[bool, list[Any], dict[str, Any]]] = [
    (False, [ops.RandomResizedCrop(64), ops.RandomHorizontalFlip(), NORMALIZE], {}),
    (False, [ops.Resize(56), ops.CenterCrop(48), NORMALIZE], {"layout": "NCHW"}),
    (False, [ops.RandomResizedCrop(32), ops.RandAugment(), ops.RandomErasing()], {}),
    (False, [], {"ragged": True, "dtype": "uint8"}),
    (True, [ops.RandomResizedCrop(40), ops.ColorJitter(0.4, 0.4)], {"dtype": "float32"}),
]

Checksums = dict[tuple[int, int, int], int]  # by kind, epoch and index


def make_data(root: Path) -> None:
    folder = helpers.make_folder(root / "folder", SAMPLES)
    with tarfile.open(root / "shard.tar", "w") as shard:
        shard.add(folder, "images")
    helpers.picture(90, 70).save(folder / "class000" / "other.png")
    helpers.save_jpeg(folder / "class001" / "other.jpg", helpers.picture(99, 80), progressive=True)
    (folder / "class002" / "bad.jpg").write_bytes(helpers.jpeg_bytes(0)[:-40])


def open_loader(root: Path, kind: int, **options: Any) -> stoker.Loader:
    in_shard, steps, fixed = KINDS[kind]
    dataset = (
        stoker.WebDataset(root / "shard.tar") if in_shard else stoker.ImageFolder(root / "folder")
    )
    options = {"shuffle": True, "pad": False, "on_error": "replace", **fixed, **options}
    return stoker.Loader(dataset, steps, **options)


def checksums_of(batch: stoker.Batch) -> dict[int, int]:
    images = batch.images if isinstance(batch.images, (list, tuple)) else np.asarray(batch.images)
    return {
        int(index): zlib.crc32(np.asarray(image).tobytes(), int(label) % 2**32)
        for image, label, index, valid in zip(images, batch.labels, batch.indices, batch.valid)
        if valid
    }


def expected_checksums(root: Path) -> Checksums:
    expected = {}
    for kind in range(len(KINDS)):
        with open_loader(root, kind, batch_size=32, cache="none") as loader:
            for epoch in range(EPOCHS):
                for batch in loader:
                    expected.update({(kind, epoch, i): v for i, v in checksums_of(batch).items()})
    return expected


def use_loader(root: Path, expected: Checksums, dice: random.Random, counts: Any) -> None:
    kind, world_size = dice.randrange(len(KINDS)), dice.randint(1, 3)
    loader = open_loader(
        root,
        kind,
        batch_size=dice.randint(4, 32),
        cache=dice.choice(["auto", "none", "memory", "disk"]),
        rank=dice.randrange(world_size),
        world_size=world_size,
    )
    counts[0] += 1
    held = []
    for epoch in dice.sample(range(EPOCHS), 2):
        loader.set_epoch(epoch)
        for batch in loader:
            held.append((epoch, batch))
            time.sleep(dice.uniform(0, 0.04))
            while len(held) > dice.randrange(6):  # only now, so that a reused slot would show
                made_in, oldest = held.pop(0)
                for index, checksum in checksums_of(oldest).items():
                    if checksum != expected[kind, made_in, index]:
                        raise ValueError(
                            f"wrong bytes: kind {kind}, epoch {made_in}, index {index}"
                        )
                    counts[1] += 1
            if dice.random() < 0.05:
                break
    loader.close()


def train(root: Path, expected: Checksums, seed: int, counts: Any) -> None:
    """One process's life. It adds its loaders and its checked samples to `counts`."""
    dice = random.Random(seed)
    for _ in range(dice.randint(1, 4)):
        use_loader(root, expected, dice, counts)
