"""torchvision's automatic augmentations."""

from __future__ import annotations

from typing import Any

from .._arguments import flag, integer, real, text
from ._fill import Fill
from ._translation import V1, V2, Pipeline, refuse, translates
from ._warps import Warp, add_warp


class Policy(Warp):
    """Draws changes of shape and colour."""

    def __init__(self, interpolation: object, fill: Fill) -> None:
        super().__init__(interpolation, fill)
        self.v1: bool | None = None


class RandAugment(Policy):
    """Makes `num_ops` of 14 changes, each as strong as bin `magnitude`."""

    _name = "rand_augment"

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: object = "nearest",
        fill: Fill = None,
    ) -> None:
        self.num_ops = integer("num_ops", num_ops)
        self.magnitude = integer("magnitude", magnitude)
        self.num_magnitude_bins = integer("num_magnitude_bins", num_magnitude_bins)
        super().__init__(interpolation, fill)


class TrivialAugmentWide(Policy):
    """Makes one of 14 changes, of any strength."""

    _name = "trivial_augment_wide"

    def __init__(
        self, num_magnitude_bins: int = 31, interpolation: object = "nearest", fill: Fill = None
    ) -> None:
        self.num_magnitude_bins = integer("num_magnitude_bins", num_magnitude_bins)
        super().__init__(interpolation, fill)


class AutoAugment(Policy):
    """Draws one of the 25 pairs of changes of the policy "imagenet", "cifar10" or "svhn"."""

    _name = "auto_augment"

    def __init__(
        self, policy: object = "imagenet", interpolation: object = "nearest", fill: Fill = None
    ) -> None:
        self.policy = text("policy", getattr(policy, "value", policy))
        super().__init__(interpolation, fill)


class AugMix(Policy):
    """Mixes the image with `mixture_width` chains of changes to it."""

    _name = "aug_mix"
    _always_tensor = True

    def __init__(
        self,
        severity: int = 3,
        mixture_width: int = 3,
        chain_depth: int = -1,
        alpha: float = 1.0,
        all_ops: bool = True,
        interpolation: object = "bilinear",
        fill: Fill = None,
    ) -> None:
        self.severity = integer("severity", severity)
        self.mixture_width = integer("mixture_width", mixture_width)
        self.chain_depth = integer("chain_depth", chain_depth)
        self.alpha = real("alpha", alpha)
        self.all_ops = flag("all_ops", all_ops)
        super().__init__(interpolation, fill)


# ---- Translation ----


def _add_policy(pipeline: Pipeline, step: Any, policy: Policy) -> None:
    if any("augmentation_space" in name.lower() for name in vars(step)):
        raise refuse(step, "has changes of its own", "keep to torchvision's")
    add_warp(pipeline, step, policy)
    policy.mask_fill = None  # torchvision's take no masks
    policy.v1 = None if hasattr(step, "_fill") else True


@translates("RandAugment", V1, V2)
def _rand_augment(pipeline: Pipeline, step: Any) -> None:
    policy = RandAugment(step.num_ops, step.magnitude, step.num_magnitude_bins, step.interpolation)
    _add_policy(pipeline, step, policy)


@translates("TrivialAugmentWide", V1, V2)
def _trivial_augment_wide(pipeline: Pipeline, step: Any) -> None:
    _add_policy(pipeline, step, TrivialAugmentWide(step.num_magnitude_bins, step.interpolation))


@translates("AutoAugment", V1, V2)
def _auto_augment(pipeline: Pipeline, step: Any) -> None:
    pairs = step._policies if hasattr(step, "_policies") else step.policies
    if pairs != step._get_policies(step.policy):
        raise refuse(step, "has pairs of changes of its own", "keep to torchvision's")
    _add_policy(pipeline, step, AutoAugment(step.policy, step.interpolation))


@translates("AugMix", V1, V2)
def _aug_mix(pipeline: Pipeline, step: Any) -> None:
    shape = step.severity, step.mixture_width, step.chain_depth
    _add_policy(pipeline, step, AugMix(*shape, step.alpha, step.all_ops, step.interpolation))
