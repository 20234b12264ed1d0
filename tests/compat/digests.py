"""What a seed gives: the batches of every operation, and of each way to order and decode.
test_determinism.py pins the plain shuffle and the crops, and test_recipes.py the recipes.

A case is stored as its Python text, so a release's cases stay as they were."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import stoker
from rig import IMAGES, Rig, batches_digest, write_json
from stoker import ops

MODULES = {"ops": ops, "timm": ops.timm, "A": ops.albumentations}

# For parameters without a default, by name.
NEEDED = {
    "bits": 3,
    "border_size": 2,
    "degrees": 30,
    "height": 20,
    "input_size": (48, 48),
    "kernel_size": 5,
    "max_size": 50,
    "mean": (0.4, 0.5, 0.6),
    "min_size": 20,
    "padding": 3,
    "quality": (20, 90),
    "sharpness_factor": 2,
    "size": (20, 24),
    "std": (0.2, 0.3, 0.4),
    "target_size": (30, 30),
    "threshold": 100,
    "width": 24,
}
PAIR = "[{0}.RandomResizedCrop((20, 24)), {0}.GaussianBlur(5)]"

# Where the defaults would do nothing, or do not suit small images. None: it needs annotations.
ARGUMENTS = {
    **dict.fromkeys(["ops.Operation", "A.BboxParams", "A.KeypointParams", "ops.RandomIoUCrop"]),
    **dict.fromkeys(["ops.ClampBoundingBoxes", "ops.ConvertBoundingBoxFormat"]),
    "ops.SanitizeBoundingBoxes": None,
    "ops.BucketCrop": "[(16, 32), (24, 24), (32, 16)]",
    "ops.ColorJitter": "0.4, 0.4, 0.4, 0.1",
    "ops.CutMix": "num_classes=2",
    "ops.MixUp": "num_classes=2",
    "ops.RandomAffine": "30, (0.1, 0.2), (0.8, 1.2), 10",
    "timm.AugMixAugment": "[timm.AugmentOp('Rotate'), timm.AugmentOp('Color')]",
    "timm.AugmentOp": "'Rotate'",
    "timm.AutoAugment": "[[timm.AugmentOp('Rotate')], [timm.AugmentOp('Color')]]",
    "timm.Mixup": "cutmix_alpha=1.0, num_classes=2",
    "timm.RandAugment": "[timm.AugmentOp('Rotate'), timm.AugmentOp('Color')]",
    "timm.ResizeKeepRatio": "24, random_scale_prob=0.5, random_aspect_prob=0.5",
    "A.Affine": "scale=(0.8, 1.2), rotate=(-20, 20), shear=(-5, 5)",
    "A.Crop": "2, 3, 20, 24",
    "A.LongestMaxSize": "24",
    "A.PadIfNeeded": "48, 48, position='random'",
    "A.SmallestMaxSize": "24",
}
OPTIONS = [
    "weights=range(28)",
    "weights=range(28), epoch_size=9, rank=1, world_size=2",
    "shuffle=True, repeats=2, epoch_size=40",
    "shuffle=True, repeats=3, rank=2, world_size=3",
    "shuffle=True, drop_last=True, rank=1, world_size=3",
    "shuffle=True, pad=False, rank=2, world_size=3",
    "color='gray'",
    "color='bgr'",
    "decode='fast'",
]


def _arguments(prefix: str, name: str, operation: type) -> str | None:
    if f"{prefix}.{name}" in ARGUMENTS:
        return ARGUMENTS[f"{prefix}.{name}"]
    parameters = inspect.signature(operation).parameters.values()
    values = {
        **{key: repr(each) for key, each in NEEDED.items()},
        "transforms": PAIR.format(prefix),
    }
    return ", ".join(f"{p.name}={values[p.name]}" for p in parameters if p.default is p.empty)


def _cases() -> Iterator[str]:
    for prefix, module in MODULES.items():
        for name, value in sorted(vars(module).items()):
            if isinstance(value, type) and (given := _arguments(prefix, name, value)) is not None:
                mixes = "num_classes" in given
                more = "" if mixes or name == "BucketCrop" else ", ragged=True"
                yield f"[ops.Resize((40, 44)), {prefix}.{name}({given})]{more}"
    for options in OPTIONS:
        yield f"[ops.RandomResizedCrop(6)], {options}"


def _digests(cases: list[str], rig: Rig) -> dict[str, str]:
    rig.start_daemon()
    dataset = stoker.ImageFolder(IMAGES).subset([*range(7)] * 4)

    def run(transform: list[ops.Operation], **options: Any) -> str:
        with stoker.Loader(dataset, transform, batch_size=8, seed=5, **options) as loader:
            loader.set_epoch(2)
            return batches_digest(loader)

    return {case: eval(f"run({case})", {"run": run, **MODULES}) for case in cases}


def record(folder: Path, rig: Rig) -> None:
    write_json(folder / "digests.json", _digests(list(_cases()), rig))


def check(folder: Path, rig: Rig) -> list[str]:
    then = json.loads((folder / "digests.json").read_text())
    now = _digests(list(then), rig)
    return [f"other batches: {case}" for case in then if now[case] != then[case]]
