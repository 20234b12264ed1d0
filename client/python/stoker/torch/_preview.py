"""DataLoader.preview(): a twin of the loader makes the samples, so that nothing moves on."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .._errors import LoaderWarning
from .._preview import Viewer, choose
from ._parts import leaves
from ._plan import make_plan
from ._samples import generators_kept

_KEPT = (
    "transform",
    "targets",
    "on_error",
    "decode",
    "color",
    "exif_orientation",
    "truncated",
    "socket",
)


def _views(image: Any) -> list[NDArray[Any]]:
    """With the channels last."""
    if isinstance(image, (list, tuple)) or getattr(image, "ndim", 0) == 4:
        return [view for each in image for view in _views(each)]
    if not isinstance(image, torch.Tensor):
        return [np.asarray(image)]
    image = image.float() if image.is_floating_point() else image
    return [(image.permute(1, 2, 0) if image.shape[0] in (1, 3) else image).numpy()]


def view(loader: Any, kind: Any, count: int, epoch: int) -> Viewer:
    seed = loader._order.seed or 0
    indices = choose(len(loader.dataset), count, seed, epoch)
    options = {name: getattr(loader, name) for name in _KEPT}
    with generators_kept(), warnings.catch_warnings():
        warnings.simplefilter("ignore", LoaderWarning)  # the loader itself has given them
        plan = make_plan(loader)
        mixes = plan is not None and plan.soft_labels is not None
        options.update(seed=seed, sampler=indices, collate_fn=None if mixes else list)
        with kind(loader.dataset, len(indices), **options) as twin:
            twin.set_epoch(epoch)
            batch = next(iter(twin))
    known = plan.transform if plan is not None and not plan.rest else None
    classes = getattr(next(iter(leaves(loader.dataset))), "classes", ())
    if plan is not None and plan.targets:
        classes = [*["background"] * plan.targets.label_shift, *classes]
    viewer = Viewer(known, classes, loader.color == "bgr")
    for image, target, *_ in zip(*batch) if mixes else batch:
        if isinstance(target, Mapping):
            viewer.add(_views(image), None, target)
        elif getattr(target, "ndim", 0) >= 2:
            viewer.add(_views(image), None, {"mask": np.asarray(target).squeeze()})
        else:
            viewer.add(_views(image), target, {})
    return viewer
