"""timm's erasing and mixing."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ..._arguments import flag, integer, real, several, text
from ..._errors import ArgumentError
from .._base import Operation
from .._mixing import Mixing
from .._translation import Pipeline, chance, refuse, translates
from .._values import add_on_values


class RandomErasing(Operation):
    """Fills boxes with 0 ("const"), a normal colour each ("rand") or normal noise ("pixel").

    It follows Normalize. As on timm's single images, `num_splits` and `device` change nothing.
    """

    _name = "timm.random_erasing"
    _random = True
    _moves_pixels = False
    _takes_floats = True

    def __init__(
        self,
        probability: float = 0.5,
        min_area: float = 0.02,
        max_area: float = 1 / 3,
        min_aspect: float = 0.3,
        max_aspect: float | None = None,
        mode: str = "const",
        min_count: int = 1,
        max_count: int | None = None,
        num_splits: int = 0,
        device: object = "cuda",
    ) -> None:
        if not real("min_aspect", min_aspect) > 0:
            raise ArgumentError(f"min_aspect must be positive, not {min_aspect}")
        aspect = float(min_aspect), real("max_aspect", max_aspect or 1 / min_aspect)
        self.p = real("probability", probability)
        self.area = sorted((real("min_area", min_area), real("max_area", max_area)))
        self.aspect = sorted(aspect)
        self.mode = text("mode", mode).lower() or "const"
        self.min_count = integer("min_count", min_count)
        self.max_count = integer("max_count", max_count or min_count)


class Mixup(Mixing):
    """Blends sample i of n with sample n - 1 - i, or gives it a box of that one.

    It goes last, and labels become soft. The middle sample of an odd batch stays as it is.
    """

    _name = "timm.mixup"

    def __init__(
        self,
        mixup_alpha: float = 1.0,
        cutmix_alpha: float = 0.0,
        cutmix_minmax: Sequence[float] | None = None,
        prob: float = 1.0,
        switch_prob: float = 0.5,
        mode: str = "batch",
        correct_lam: bool = True,
        label_smoothing: float = 0.1,
        num_classes: int = 1000,
        multi_label: bool = False,
    ) -> None:
        self.mixup_alpha = real("mixup_alpha", mixup_alpha)
        self.cutmix_alpha = real("cutmix_alpha", cutmix_alpha)
        self.cutmix_minmax = (
            None if cutmix_minmax is None else several(real, "cutmix_minmax", cutmix_minmax, (2,))
        )
        self.prob = real("prob", prob)
        self.switch_prob = real("switch_prob", switch_prob)
        self.mode = text("mode", mode)
        self.correct_lam = flag("correct_lam", correct_lam)
        self.label_smoothing = real("label_smoothing", label_smoothing)
        self.num_classes = integer("num_classes", num_classes)
        self.multi_label = flag("multi_label", multi_label)
        self._soft_labels()


# ---- Translation ----


@translates("RandomErasing", "timm.data.random_erasing")
def _random_erasing(pipeline: Pipeline, step: Any) -> None:
    least, most = map(math.exp, step.log_aspect_ratio)
    mode = "pixel" if step.per_pixel else "rand" if step.rand_color else "const"
    areas, counts = (step.min_area, step.max_area), (step.min_count, step.max_count)
    erasing = RandomErasing(chance(step.probability), *areas, least, most, mode, *counts)
    add_on_values(pipeline, step, erasing, levels=mode == "const")


@translates("Mixup", "timm.data.mixup")
@translates("FastCollateMixup", "timm.data.mixup")
def _mixup(pipeline: Pipeline, step: Any) -> None:
    collates = type(step).__name__ == "FastCollateMixup"
    if step.mode not in ("batch", "pair", "elem"):
        raise refuse(step, f"has mode {step.mode!r}", 'use "batch", "pair" or "elem"')
    if collates and pipeline.floating:
        raise refuse(step, "is given floats", "give it uint8 tensors")
    mixup = Mixup(
        max(step.mixup_alpha, 0),
        max(step.cutmix_alpha, 0),
        step.cutmix_minmax,
        chance(step.mix_prob) if step.mixup_enabled else 0,
        chance(step.switch_prob),
        step.mode,
        step.correct_lam,
        step.label_smoothing,
        step.num_classes,
        getattr(step, "multi_label", False),
    )
    add_on_values(pipeline, step, mixup, levels=collates)
