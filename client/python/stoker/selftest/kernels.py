"""The checks that the kernels run, and give the CPU's bytes, on photos.write_varied()'s files."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from .. import Loader, ops, recipes
from .checks import DTYPES, LAYOUTS
from .consumer import Consumer
from .photos import VARIED_FOR_THE_CPU
from .rig import (
    MEAN,
    STD,
    CheckError,
    Rig,
    host_array,
    require,
    require_kernels,
    require_same,
    tensors_of,
)

Case = tuple[str, Sequence[ops.Operation], dict[str, Any]]  # a name, steps and the loader's options

_CROP = ops.RandomResizedCrop((45, 38))
_FLIPS = ops.RandomHorizontalFlip(), ops.RandomVerticalFlip()
_NORMALIZE = ops.Normalize(MEAN, STD)
_FILTERS = "nearest", "bilinear", "bicubic"
_CLASSES = 3
_SHARE = 40  # percent


def require_cpu_bytes(
    rig: Rig, loader: Loader, steps: Sequence[ops.Operation], **options: Any
) -> None:
    """Compares the first pass of `loader`, which is rig.loader(steps, **options)."""
    options.update(device="cpu", compute="cpu")
    with Consumer() as gpu, rig.loader(steps, **options) as cpu:
        for number, (ours, plain) in enumerate(itertools.zip_longest(loader, cpu)):
            require(ours and plain, f"only one of the passes has a batch {number}")
            require_same(
                [*map(gpu.read, tensors_of(ours.images)), ours.labels, ours.indices],
                [*map(host_array, tensors_of(plain.images)), plain.labels, plain.indices],
                f"batch {number}",
            )


def _compare(rig: Rig, steps: Sequence[ops.Operation], **options: Any) -> dict[str, Any]:
    """One epoch. Returns the status of its kernels."""
    with rig.loader(steps, **options) as loader:
        require_cpu_bytes(rig, loader, steps, **options)
        stream = rig.stream(gpu=True)
    require_kernels(stream)
    kernels: dict[str, Any] = stream["kernels"]
    joined = kernels["joined"]
    require(joined <= VARIED_FOR_THE_CPU, f"the CPU decoded {joined} files for the kernels")
    return kernels


def _compare_each(rig: Rig, cases: Sequence[Case]) -> str:
    rig.index()
    decoded = 0
    with rig.loader():  # the idle loader saves each case two contexts and the card's trial
        for seed, (name, steps, own) in enumerate(cases):
            options = {"compute": "gpu", "batch_size": 20, "seed": seed, **own}
            try:
                decoded += _compare(rig, steps, **options)["decoded"]
            except CheckError as error:
                raise CheckError(f"{name}: {error}") from None
    total = len(cases) * len(rig.dataset)
    return f"{len(cases)} transforms; the kernels decoded {decoded} of {total} images"


def _after(
    first: Sequence[ops.Operation], steps: Iterable[ops.Operation], **options: Any
) -> list[Case]:
    return [(repr(step), [*first, step], options) for step in steps]


def each_recipe(rig: Rig) -> str:
    side = rig.settings.side
    named = {
        "ImageNet training": recipes.imagenet_train(side),
        "ImageNet evaluation": recipes.imagenet_eval(side),
        "RandAugment": recipes.imagenet_train(side, auto_augment="ra", random_erasing=0.25),
        "TrivialAugment": recipes.imagenet_train(side, auto_augment="ta_wide", random_erasing=0.1),
        "DeiT": recipes.deit(side, num_classes=_CLASSES),
        "SimCLR": recipes.simclr(side),
        "DINO": recipes.dino(side, local_size=side * 3 // 7),
        "CIFAR": [ops.Resize((32, 32)), *recipes.cifar()],
    }
    return _compare_each(rig, [(name, steps, {}) for name, steps in named.items()])


def decoding_and_resizing(rig: Rig) -> str:
    steps = [
        ops.CenterCrop(140),
        *(ops.RandomResizedCrop((45, 38), interpolation=each) for each in (*_FILTERS, "lanczos")),
        ops.Compose([_CROP, ops.Pad((50, 3, 0, 7), padding_mode="reflect")]),
    ]
    return _compare_each(rig, _after(_FLIPS, steps, dtype="uint8"))


def colours_and_blurs(rig: Rig) -> str:
    steps = [
        ops.ColorJitter(0.8, 0.8, 0.8, 0.5),
        ops.Compose([ops.RandomGrayscale(0.3), ops.RandomPosterize(3), ops.RandomSolarize(100)]),
        ops.Compose([ops.ColorJitter(0, (0.3, 0.3)), ops.RandomAutocontrast(0.9)]),
        ops.RandomEqualize(0.9),
        ops.RandomAdjustSharpness(2.3, 0.9),
        ops.GaussianBlur((5, 9)),
        ops.GaussianBlur(23),
        ops.PillowBlur((0, 6)),
    ]
    return _compare_each(rig, _after([_CROP], steps, dtype="uint8"))


def warps_with_each_filter(rig: Rig) -> str:
    steps = [
        step
        for each in _FILTERS
        for step in (
            ops.RandomAffine(40, (0.2, 0.2), (0.7, 1.3), 20, each, (9, 8, 7)),
            ops.RandomAffine(0, (0.2, 0.2), (0.7, 1.3), None, each),
            ops.RandomPerspective(0.6, 0.9, each),
        )
    ]
    return _compare_each(rig, _after([_CROP], steps, dtype="uint8"))


def erasing_and_mixing(rig: Rig) -> str:
    steps = [
        ops.RandomErasing(0.9, value=(0.5, -1, 7e4)),
        ops.RandomErasing(0.9, value="random"),
        ops.timm.RandomErasing(0.8, mode="pixel", max_count=3),
        ops.MixUp(num_classes=_CLASSES),
        ops.CutMix(num_classes=_CLASSES),
        ops.timm.Mixup(1, 1, prob=0.8, mode="elem", num_classes=_CLASSES),
    ]
    return _compare_each(rig, _after([_CROP, _NORMALIZE], steps))


def dtypes_and_layouts(rig: Rig) -> str:
    """Mixed samples are stored by another kernel than plain ones."""
    endings = {"plain": [], "mixed": [ops.MixUp(num_classes=_CLASSES)]}
    cases: list[Case] = [
        (f"{dtype} {layout} {name}", [_CROP, *endings[name]], {"dtype": dtype, "layout": layout})
        for dtype, layout, name in itertools.product(DTYPES, LAYOUTS, endings)
    ]
    return _compare_each(rig, cases)


def a_share_for_each(rig: Rig) -> str:
    """The CPU's batches and the kernels' take turns in the same slots."""
    rig.stop_daemon()
    rig.start_daemon("--gpu-share", str(_SHARE))
    rig.index()
    steps = recipes.deit(rig.settings.side, num_classes=_CLASSES)
    made = _compare(rig, steps, compute="auto", batch_size=2, drop_last=True)["batches"]
    batches = len(rig.dataset) // 2
    remark = f"the kernels made {made} of {batches} batches"
    require(made == batches * _SHARE // 100, f"{remark}, for a share of {_SHARE}%")
    return remark


CHECKS = (
    each_recipe,
    decoding_and_resizing,
    colours_and_blurs,
    warps_with_each_filter,
    erasing_and_mixing,
    dtypes_and_layouts,
    a_share_for_each,
)
