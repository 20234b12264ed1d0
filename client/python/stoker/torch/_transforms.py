"""What the daemon has to do for a PyTorch dataset's transform."""

from __future__ import annotations

import torch

from .. import ops
from ..ops._translation import Pipeline, UntranslatableError


def translate(transform: object, gray: bool = False) -> tuple[list[ops.Operation], torch.dtype]:
    """The steps that give what `transform` makes of a Pillow image, and that result's dtype."""
    pipeline = Pipeline(gray=gray)
    if transform is not None:
        pipeline.translate(transform)
    if pipeline.dtype is None:
        raise UntranslatableError("the transform gives Pillow images", "end it with ToTensor()")
    pipeline.settle()
    return pipeline.steps, getattr(torch, pipeline.dtype)
