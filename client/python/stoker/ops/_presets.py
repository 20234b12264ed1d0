"""The transform that torchvision's classification weights come with."""

from __future__ import annotations

import sys
from typing import Any

from ._translation import V1, Pipeline, translates


@translates("ImageClassification", f"{V1}._presets")
def _image_classification(pipeline: Pipeline, step: Any) -> None:
    """Its forward() calls the functions of these steps."""
    v1 = sys.modules[V1]
    pipeline.translate(v1.Resize(step.resize_size, step.interpolation, antialias=step.antialias))
    pipeline.translate(v1.CenterCrop(step.crop_size))
    if pipeline.dtype is None:
        pipeline.translate(v1.PILToTensor())
    pipeline.translate(v1.ConvertImageDtype(sys.modules["torch"].float32))
    pipeline.translate(v1.Normalize(step.mean, step.std))
