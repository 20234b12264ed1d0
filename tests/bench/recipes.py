"""The transforms that the contenders race with, up to Normalize, which each adds in its own way."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from PIL import ImageFilter

SIDE = 224
DIFFUSION_SIDE = 512
CIFAR_SIDE, CIFAR_PADDING = 32, 4
NORMALIZE = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
JITTER = (0.4, 0.4, 0.4, 0.1)
BLUR_TAPS = 9  # DINOv2's, for torchvision's blur
CUBIC = 2  # OpenCV's number


@dataclass(frozen=True)
class Recipe:
    """Each function gives a list of steps for each view.

    `torchvision(library, blur)` takes any module with torchvision's names, and makes a blur by
    blur((least, most)). `albumentations(library)` gives the nearest that that library has.
    """

    torchvision: Callable[..., list[list]]
    albumentations: Callable[..., list[list]]
    sides: tuple[int, ...] = (SIDE,)
    shuffle: bool = True


def pillow_blur(radii):
    return lambda image: image.filter(ImageFilter.GaussianBlur(random.uniform(*radii)))


def crop_box(width: int, height: int, scale=(0.08, 1)) -> tuple[int, int, int, int]:
    """RandomResizedCrop's left, top, width and height, for libraries that only crop as told."""
    for _ in range(10):
        area = width * height * random.uniform(*scale)
        ratio = (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < across <= width and 0 < down <= height:
            return random.randint(0, width - across), random.randint(0, height - down), across, down
    across, down = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    return (width - across) // 2, (height - down) // 2, across, down


def centre_box(width: int, height: int, shorter: int, side: int) -> tuple[int, int, int, int]:
    """The width and height after Resize(shorter), and the left and top of CenterCrop(side)."""
    across, down = (length * shorter // min(width, height) for length in (width, height))
    return across, down, round((across - side) / 2), round((down - side) / 2)


def cropped(library):
    return [library.RandomResizedCrop(SIDE), library.RandomHorizontalFlip()]


def cropped_by_opencv(a):
    return [a.RandomResizedCrop((SIDE, SIDE)), a.HorizontalFlip()]


def rand_augment_by_opencv(a):
    """Albumentations has no RandAugment. These are its 14 steps at torchvision's magnitude 9."""
    fixed = {"interpolation": 0, "p": 1}
    steps = [
        a.NoOp(p=1),
        a.Affine(shear={"x": (-5, 5), "y": (0, 0)}, **fixed),
        a.Affine(shear={"x": (0, 0), "y": (-5, 5)}, **fixed),
        a.Affine(translate_px={"x": (-30, 30), "y": (0, 0)}, **fixed),
        a.Affine(translate_px={"x": (0, 0), "y": (-30, 30)}, **fixed),
        a.Affine(rotate=(-9, 9), **fixed),
        a.RandomBrightnessContrast(0.27, 0, p=1),
        a.ColorJitter((1, 1), (1, 1), 0.27, (0, 0), p=1),
        a.RandomBrightnessContrast(0, 0.27, p=1),
        a.Sharpen(p=1),
        a.Posterize(7, p=1),
        a.Solarize((0.7, 0.7), p=1),
        a.AutoContrast(method="pil", p=1),
        a.Equalize(p=1),
    ]
    return a.SomeOf(steps, n=2, replace=True, p=1)


# Per view: its side, its share of the area, and the chances of blur and of solarizing.
DINO_VIEWS = [(SIDE, (0.4, 1), 1, 0), (SIDE, (0.4, 1), 0.1, 0.2), *[(96, (0.05, 0.4), 0.5, 0)] * 8]


def dino(library, blur):
    return [
        [
            library.RandomResizedCrop(side, scale, interpolation=3),  # Pillow's bicubic
            library.RandomHorizontalFlip(),
            library.RandomApply([library.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            library.RandomGrayscale(0.2),
            library.RandomApply([blur((0.1, 2))], blurred),
            *([library.RandomSolarize(128, solarized)] if solarized else []),
        ]
        for side, scale, blurred, solarized in DINO_VIEWS
    ]


def dino_by_opencv(a):
    return [
        [
            a.RandomResizedCrop((side, side), scale, interpolation=CUBIC),
            a.HorizontalFlip(),
            a.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8),
            a.ToGray(p=0.2),
            a.GaussianBlur(0, (0.1, 2), p=blurred),
            *([a.Solarize(p=solarized)] if solarized else []),
        ]
        for side, scale, blurred, solarized in DINO_VIEWS
    ]


def diffusion(library, _):
    side = DIFFUSION_SIDE
    return [[library.Resize(side), library.CenterCrop(side), library.RandomHorizontalFlip()]]


def diffusion_by_opencv(a):
    side = DIFFUSION_SIDE
    return [[a.SmallestMaxSize(side), a.CenterCrop(side, side), a.HorizontalFlip()]]


def cifar(library, _):
    return [[library.RandomCrop(CIFAR_SIDE, CIFAR_PADDING), library.RandomHorizontalFlip()]]


def cifar_by_opencv(a):
    return [[a.Pad(CIFAR_PADDING), a.RandomCrop(CIFAR_SIDE, CIFAR_SIDE), a.HorizontalFlip()]]


RECIPES = {
    "train": Recipe(lambda library, _: [cropped(library)], lambda a: [cropped_by_opencv(a)]),
    "val": Recipe(
        lambda library, _: [[library.Resize(256), library.CenterCrop(SIDE)]],
        lambda a: [[a.SmallestMaxSize(256), a.CenterCrop(SIDE, SIDE)]],
        shuffle=False,
    ),
    "randaugment": Recipe(
        lambda library, _: [[*cropped(library), library.RandAugment()]],
        lambda a: [[*cropped_by_opencv(a), rand_augment_by_opencv(a)]],
    ),
    "jitter": Recipe(
        lambda library, _: [[*cropped(library), library.ColorJitter(*JITTER)]],
        lambda a: [[*cropped_by_opencv(a), a.ColorJitter(*JITTER, p=1)]],
    ),
    "dino": Recipe(dino, dino_by_opencv, tuple(side for side, *_ in DINO_VIEWS)),
    "diffusion": Recipe(diffusion, diffusion_by_opencv, (DIFFUSION_SIDE,)),
    "cifar": Recipe(cifar, cifar_by_opencv, (CIFAR_SIDE,)),
    # Only to compare the pixels of a loader that lacks the steps of "val".
    "squash": Recipe(
        lambda library, _: [[library.Resize((SIDE, SIDE))]],
        lambda a: [[a.Resize(SIDE, SIDE)]],
        shuffle=False,
    ),
}
