"""Turns samples, as loaders deliver them, back into something to look at."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _arguments
from ._contact_sheet import Cell, draw
from ._errors import ArgumentError

if TYPE_CHECKING:
    from PIL import Image

    from ._loader import Loader

_MOST_SAMPLES = 256
_ON_THE_HOST = {"device": "cpu", "compute": "auto", "dtype": "float32", "layout": "NHWC"}
_DRAWN = frozenset(("boxes", "labels", "keypoints", "masks", "mask", "caption", "txt"))


def choose(size: int, count: int, seed: int, epoch: int) -> list[int]:
    """Indices from all over a dataset, since its first few are often of one class."""
    if not 1 <= _arguments.integer("count", count) <= _MOST_SAMPLES:
        raise ArgumentError(f"count must be from 1 to {_MOST_SAMPLES}, not {count}")
    chosen = np.random.default_rng([seed, epoch]).choice(size, min(count, size), replace=False)
    return [int(index) for index in chosen]


def _last_first(value: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """The steps in a transform's JSON. All views are taken to be normalised alike."""
    for step in reversed(value):
        ((name, fields),) = step.items()
        yield name.lower().replace("_", ""), fields
        yield from _last_first(fields.get("transforms", [])[: 1 if name == "views" else None])


def _corners(boxes: Any, form: str, height: int, width: int) -> NDArray[np.float64]:
    """Boxes of any of the two libraries' formats, as left, top, right and bottom in pixels."""
    corners = np.array(np.asarray(boxes), np.float64).reshape(-1, 4)
    if form in ("cxcywh", "yolo"):
        corners[:, :2] -= corners[:, 2:] / 2
    if form in ("cxcywh", "yolo", "xywh", "coco"):
        corners[:, 2:] += corners[:, :2]
    if form in ("yolo", "albumentations"):
        corners *= (width, height, width, height)
    return corners.round(3)


class Viewer:
    """Makes cells of one loader's samples. `transform` is its JSON, or None if that is unknown."""

    def __init__(self, transform: str | None, classes: Sequence[object], bgr: bool) -> None:
        steps = list(_last_first(json.loads(transform or "[]")))
        normalizers = [fields for name, fields in steps if name.endswith(("normalize", "tofloat"))]
        self._normalizers = None if transform is None else normalizers
        forms = (fields for name, fields in steps if name.endswith(("boxformat", "bboxparams")))
        self._box_form = next(forms, {"format": "xyxy"})["format"].lower()
        self._classes, self._bgr = classes, bgr
        self._cells: list[Cell] = []
        self._views = 1

    def add(self, views: Sequence[NDArray[Any]], label: Any, targets: Mapping[str, Any]) -> None:
        """One sample. Its images have their channels last."""
        self._views = len(views)
        text = next((targets[name] for name in ("caption", "txt") if name in targets), "")
        for image in views:
            cell = Cell(self._levels(image), self._caption(label) or str(text))
            cell.boxes = _corners(targets.get("boxes", ()), self._box_form, *image.shape[:2])
            if "boxes" in targets and "labels" in targets:
                cell.box_names = [self._name(each) for each in np.asarray(targets["labels"])]
            cell.keypoints, cell.masks = targets.get("keypoints", ()), targets.get("masks", ())
            cell.classes = targets.get("mask")
            self._cells.append(cell)

    def finish(self, path: _arguments.Path | None) -> Image.Image:
        sheet = draw(self._cells, self._views if self._views > 2 else None)
        if path is not None:
            try:
                sheet.save(os.fsdecode(_arguments.path("path", path)))
            except (OSError, ValueError) as error:
                raise ArgumentError(f"cannot save the preview as {path!s}: {error}") from None
        return sheet

    def _levels(self, image: NDArray[Any]) -> NDArray[np.uint8]:
        image = np.atleast_3d(image)[:, :, :: -1 if self._bgr else 1]
        if image.dtype == np.uint8:
            return image
        values = np.nan_to_num(image.astype(np.float64))
        if self._normalizers is None and (values.min() < 0 or values.max() > 1):
            values = (values - values.min()) / (np.ptp(values) or 1)
        for fields in self._normalizers or ():
            order = slice(None, None, -1 if self._bgr else 1)
            mean, std = (
                np.atleast_1d(fields.get(*each))[order] for each in (("mean", 0), ("std", 1))
            )
            values = values * std + mean
            values *= fields.get("max_pixel_value", fields.get("max_value", 255)) / 255
        levels: NDArray[np.uint8] = np.rint(values * 255).clip(0, 255).astype(np.uint8)
        return levels

    def _name(self, number: Any) -> str:
        return str(self._classes[int(number)] if 0 <= number < len(self._classes) else number)

    def _caption(self, label: Any) -> str:
        """A class, a text or a number; or of soft or multiple labels, those that weigh most."""
        values = np.asarray("" if label is None else label)
        if values.ndim == 0 and values.dtype.kind in "iu":
            return self._name(values) if values >= 0 else ""
        if values.ndim == 0:
            return f"{float(values):.4g}" if values.dtype.kind == "f" else str(values)
        if values.shape != (len(self._classes),) or values.dtype.kind not in "fiub":
            return " ".join(str(each) for each in values.ravel()[:8].tolist())
        weights = values.astype(float)
        heaviest = [k for k in np.argsort(-weights, kind="stable")[:4] if weights[k] >= 0.05]
        return ", ".join(
            self._name(k) + ("" if weights[k] == 1 else f" {weights[k]:.0%}") for k in heaviest
        )


def view(loader: Loader, count: int) -> Viewer:
    """A twin of the loader makes the samples."""
    state, dataset = loader.state_dict(), loader.dataset
    indices = choose(len(dataset), count, state["seed"], state["epoch"])
    viewer = Viewer(loader._settings[1], dataset.classes, loader._keywords["color"] == "bgr")
    # Buckets make their own batches, so the samples are a dataset and not a sampler.
    with loader._twin(
        dataset.subset(indices),
        batch_size=len(indices),
        seed=state["seed"],
        ragged=not loader._soft_labels,
        **_ON_THE_HOST,
    ) as twin:
        twin.set_epoch(state["epoch"])
        for batch in twin:
            views = batch.images if loader._views else [batch.images]
            views = [each if isinstance(each, list) else np.asarray(each) for each in views]
            columns = {name: batch.columns[name] for name in _DRAWN.intersection(batch.columns)}
            for i, label in enumerate(batch.labels):
                targets = {name: column[i] for name, column in columns.items()}
                viewer.add([np.asarray(each[i]) for each in views], label, targets)
    return viewer
