"""Well-known transforms. Each function returns a new list of steps, which may be changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from . import ops
from ._arguments import flag, integer, real
from ._errors import ArgumentError

__all__ = [
    "cifar",
    "deit",
    "detection",
    "diffusion",
    "dino",
    "imagenet_eval",
    "imagenet_train",
    "segmentation",
    "simclr",
]

_T = TypeVar("_T")
_Steps = list[ops.Operation]

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CIFAR10 = (0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)
_BLUR_RADII = 0.1, 2.0


def _one_of(name: str, choice: object, choices: Mapping[str, _T]) -> _T:
    if not isinstance(choice, str) or choice not in choices:
        raise ArgumentError(f"{name} must be one of {', '.join(choices)}, not {choice!r}")
    return choices[choice]


def imagenet_train(
    size: int = 224,
    *,
    interpolation: object = "bilinear",
    auto_augment: str | None = None,
    random_erasing: float = 0.0,
) -> _Steps:
    """torchvision's classification preset.

    `auto_augment` is "ra", "ta_wide", "augmix" or "imagenet", and `random_erasing` a probability.
    """
    policies: dict[str, Callable[..., ops.Operation]] = {
        "ra": ops.RandAugment,
        "ta_wide": ops.TrivialAugmentWide,
        "augmix": ops.AugMix,
        "imagenet": ops.AutoAugment,
    }
    steps = [ops.RandomResizedCrop(size, interpolation=interpolation), ops.RandomHorizontalFlip()]
    if auto_augment is not None:
        steps.append(_one_of("auto_augment", auto_augment, policies)(interpolation=interpolation))
    steps.append(ops.Normalize(*_IMAGENET))
    return [*steps, ops.RandomErasing(random_erasing)] if random_erasing else steps


def imagenet_eval(
    size: int = 224, *, resize: int | None = None, interpolation: object = "bilinear"
) -> _Steps:
    """The middle of the image, after its shorter side became `resize`: by default size / 0.875."""
    shorter = integer("size", size) * 8 // 7 if resize is None else resize
    return [ops.Resize(shorter, interpolation), ops.CenterCrop(size), ops.Normalize(*_IMAGENET)]


def deit(size: int = 224, *, num_classes: int | None = 1000) -> _Steps:
    """DeiT's, in timm's steps. Labels become soft; with num_classes=None nothing is mixed.

    DeiT also draws each image three times, as Loader(repeats=3) does.
    """
    hparams = {
        "translate_const": int(integer("size", size) * 0.45),
        "img_mean": tuple(round(255 * mean) for mean in _IMAGENET[0]),
        "interpolation": "bicubic",
    }
    steps = [
        ops.timm.RandomResizedCropAndInterpolation(size, interpolation="bicubic"),
        ops.RandomHorizontalFlip(),
        ops.timm.rand_augment_transform("rand-m9-mstd0.5-inc1", hparams),
        ops.Normalize(*_IMAGENET),
        ops.timm.RandomErasing(0.25, mode="pixel", max_count=1),
    ]
    if num_classes is not None:
        steps.append(ops.timm.Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=num_classes))
    return steps


def _distorted(size: int, scale: Sequence[float], jitter: Sequence[float], blur: float) -> _Steps:
    return [
        ops.RandomResizedCrop(size, scale, interpolation="bicubic"),
        ops.RandomHorizontalFlip(),
        ops.RandomApply([ops.ColorJitter(*jitter)], 0.8),
        ops.RandomGrayscale(0.2),
        ops.RandomApply([ops.PillowBlur(_BLUR_RADII)], blur),
    ]


def simclr(size: int = 224, *, strength: float = 1.0, blur: float = 0.5) -> _Steps:
    """Two views. `strength` scales the colour jitter, and `blur` is a probability."""
    jitter = [real("strength", strength) * share for share in (0.8, 0.8, 0.8, 0.2)]
    return [ops.Views([_distorted(size, (0.08, 1), jitter, blur)] * 2), ops.Normalize(*_IMAGENET)]


def dino(
    size: int = 224,
    *,
    local_size: int = 96,
    local_views: int = 8,
    scale: Sequence[float] = (0.4, 1.0),
    local_scale: Sequence[float] = (0.05, 0.4),
) -> _Steps:
    """Two global views, and then the local ones."""
    jitter = 0.4, 0.4, 0.2, 0.1
    views = [
        _distorted(size, scale, jitter, 1.0),
        [*_distorted(size, scale, jitter, 0.1), ops.RandomSolarize(128, 0.2)],
        *[_distorted(local_size, local_scale, jitter, 0.5)] * integer("local_views", local_views),
    ]
    return [ops.Views(views), ops.Normalize(*_IMAGENET)]


def cifar(*, train: bool = True) -> _Steps:
    """Shifts by up to 4 pixels and flips, for training; and normalises as for CIFAR-10."""
    shifts = [ops.RandomCrop(32, padding=4), ops.RandomHorizontalFlip()]
    return [*(shifts if flag("train", train) else []), ops.Normalize(*_CIFAR10)]


def detection(policy: str = "hflip") -> _Steps:
    """torchvision's detection presets: "hflip", "multiscale", "ssd" or "ssdlite".

    Sizes differ, so the batches are ragged. The models resize and normalise by themselves.
    """
    policies: dict[str, _Steps] = {
        "hflip": [],
        "multiscale": [ops.RandomShortestSize(range(480, 801, 32), max_size=1333)],
        "ssd": [
            ops.RandomPhotometricDistort(),
            ops.RandomZoomOut(fill=(123, 117, 104)),
            ops.RandomIoUCrop(),
        ],
        "ssdlite": [ops.RandomIoUCrop()],
    }
    last = ops.RandomHorizontalFlip(), ops.SanitizeBoundingBoxes()
    return [*_one_of("policy", policy, policies), *last]


def segmentation(size: int = 480, *, base_size: int = 520) -> _Steps:
    """torchvision's segmentation preset: a crop, from half to twice `base_size`."""
    return [
        ops.RandomResize(integer("base_size", base_size) // 2, 2 * base_size),
        ops.RandomHorizontalFlip(),
        ops.RandomCrop(size, pad_if_needed=True),
        ops.Normalize(*_IMAGENET),
    ]


def diffusion(
    size: int = 512, *, buckets: bool = False, random_crop: bool = False, flip: bool = False
) -> _Steps:
    """Values from -1 to 1, in a square, or in the bucket of that area that fits an image best."""
    steps: _Steps
    if flag("buckets", buckets):
        steps = [ops.BucketCrop(ops.bucket_sizes(size), random_crop)]
    else:
        crop = ops.RandomCrop if flag("random_crop", random_crop) else ops.CenterCrop
        steps = [ops.Resize(size), crop(size)]
    if flag("flip", flip):
        steps.append(ops.RandomHorizontalFlip())
    return [*steps, ops.Normalize(0.5, 0.5)]
