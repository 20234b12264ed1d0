"""`stokerctl preview`."""

from __future__ import annotations

import argparse
import inspect
import os
import sys
from typing import Any

import stoker

from . import recipes
from ._operand import open_dataset


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stokerctl preview",
        description="Draws a contact sheet of augmented samples, with labels, boxes and masks.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("dataset", help="a folder of images, a manifest, a COCO file, or tar shards")
    add("--masks", metavar="FOLDER", help="the segmentation masks of a folder's images")
    add("--recipe", choices=["none", *recipes.__all__], help="default: by the kind of dataset")
    add("--count", type=int, default=16, help="samples (default: 16)")
    add("--seed", type=int, default=0, help="of the choice and the augmentation (default: 0)")
    add("--output", metavar="FILE", default="preview.png", help="default: preview.png")
    add("--socket", metavar="PATH", help="the daemon's socket")
    return parser


def _open(name: str, masks: str | None, socket: str | None) -> stoker.Dataset:
    if masks is not None:
        return stoker.Segmentation(name, masks, unpaired="skip")
    if os.path.isdir(name) and not any(each.endswith(".tar") for each in os.listdir(name)):
        return stoker.ImageFolder(name, socket=socket)
    return open_dataset(name, socket)


def _steps(name: str | None, dataset: stoker.Dataset) -> Any:
    if name == "none":
        return []
    for column, usual in ("boxes", "detection"), ("mask", "segmentation"):
        name = name or (usual if column in dataset.columns else None)
    recipe = getattr(recipes, name or "imagenet_train")
    if "num_classes" in inspect.signature(recipe).parameters:
        return recipe(num_classes=len(dataset.classes) or None)
    return recipe()


def main() -> int:
    given = _parser().parse_args()
    try:
        dataset = _open(given.dataset, given.masks, given.socket)
        steps = _steps(given.recipe, dataset)
        options = {"seed": given.seed, "socket": given.socket, "on_error": "replace"}
        with stoker.Loader(dataset, steps, batch_size=1, **options) as loader:
            loader.preview(given.output, given.count)
    except (stoker.Error, OSError) as error:
        print("stokerctl:", repr(str(error))[1:-1], file=sys.stderr)
        return 1
    print(given.output)
    return 0


if __name__ == "__main__":
    sys.exit(main())
