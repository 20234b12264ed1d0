"""timm's policies, resizes and crops, and all that timm.data.create_transform makes.

The references are timm's own steps, with our draws in the place of Python's and NumPy's.
"""

import functools
import types

import numpy as np
import pytest
import timm.data
import torch
import torchvision
from PIL import Image
from timm.data import auto_augment
from timm.data import transforms as geometry

import augmenting
import stoker
from augmenting_geometry import (
    assert_alike,
    assert_outcomes_alike,
    assert_placed_alike,
    odd_images,
    translated,
)
from draws import Draws
from stoker import ops

images = pytest.fixture(odd_images, name="images")

HPARAMS = {"translate_const": 20, "img_mean": (124, 116, 104)}
CONFIGS = [
    "rand-m9-mstd0.5-inc1",
    "rand-m14-n3-p0.9-mmax20-mstd101",
    "rand-m7-n4-tweights",
    "rand-t3a",
    "rand-t3aw-p1",
    "original",
    "originalr-mstd0.5",
    "v0",
    "v0r",
    "3a",
    "augmix",
    "augmix-m8-w2-d2-a0.4-b1",
]


def policy(module, config, **hparams):
    make = {"rand": module.rand_augment_transform, "augmix": module.augment_and_mix_transform}
    return make.get(config.split("-")[0], module.auto_augment_transform)(config, hparams)


class Chance:
    """Stands for the modules `random` and `numpy.random`."""

    def __init__(self, draws):
        self.draws = draws
        self.uniform, self.gauss, self.dirichlet = draws.uniform, draws.normal, draws.shares

    def random(self):
        return self.draws.uniform(0, 1)

    def randint(self, low, high):
        return self.draws.between(low, high)

    def choice(self, among):
        return among[self.draws.below(len(among))]

    def choices(self, among, count, replace, p=None):
        """Yields them one by one, since each op draws before the next is chosen."""
        weights = None if replace else list(p)
        for _ in range(count):
            index = self.draws.weighted(weights) if weights else self.draws.below(len(among))
            if weights:
                weights[index] = 0
            yield among[index]

    def run(self, op, image):
        if not self.draws.chance(op.prob):
            return image
        magnitude = op.magnitude
        if op.magnitude_std == np.inf:
            magnitude = self.uniform(0, magnitude)
        elif op.magnitude_std:
            magnitude = self.gauss(magnitude, op.magnitude_std)
        self.negative = self.draws.chance(0.5)
        fixed = types.SimpleNamespace(**vars(op))
        fixed.prob, fixed.magnitude, fixed.magnitude_std = 1, magnitude, 0
        if not isinstance(op.kwargs["resample"], tuple):
            fixed.kwargs = {**op.kwargs, "resample": [op.kwargs["resample"]]}
        return RUN_OP(fixed, image)


RUN_OP = auto_augment.AugmentOp.__call__


@pytest.fixture
def replay(monkeypatch):
    def reference(step, image, draws):
        chance = Chance(draws(0))
        as_method = functools.partialmethod(functools.partial(chance.run))
        numpy_chance = types.SimpleNamespace(
            choice=chance.choices,
            dirichlet=chance.dirichlet,
            beta=lambda *alphas: chance.dirichlet(alphas)[0],
            randint=lambda low, high: chance.randint(low, high - 1),
        )
        with monkeypatch.context() as patch:
            patch.setattr(np, "random", numpy_chance)
            patch.setattr(geometry, "random", chance)
            patch.setattr(auto_augment, "random", chance)
            patch.setattr(auto_augment, "_randomly_negate", lambda v: -v if chance.negative else v)
            patch.setattr(auto_augment.AugmentOp, "__call__", as_method)
            return step(image)

    return lambda step: functools.partial(reference, step)


def test_every_op_is_timms(images, replay):
    for seed, name in enumerate(auto_augment.NAME_TO_OP):
        hparams = {**HPARAMS, "magnitude_std": 6, "magnitude_max": 14}
        step = auto_augment.AugmentOp(name, 0.9, 7, hparams)
        images.assert_matches(translated(step), replay(step), seed=seed)


def test_policies_are_timms(images, folder, photos, replay):
    sources = [images, augmenting.Images(folder, 30), augmenting.Images(photos, 1)]
    for seed, config in enumerate(CONFIGS):
        step = policy(auto_augment, config, **HPARAMS)
        for source in sources:
            source.assert_matches(translated(step), replay(step), seed=seed)


def test_grey_images_are_changed_as_by_timm(daemon, folder, replay):
    source = augmenting.Images(folder)
    source.originals = [Image.fromarray(each[..., 0]) for each in source.run([], color="gray")]
    hparams = {"img_mean": 50, "interpolation": Image.Resampling.BICUBIC}
    ours, theirs = (policy(each, "rand-n3-m6", **hparams) for each in (ops.timm, auto_augment))
    source.assert_matches([ours], replay(theirs), color="gray")


@pytest.mark.parametrize("config", CONFIGS)
def test_strings_are_read_as_by_timm(config):
    ours = policy(ops.timm, config, **HPARAMS)
    (theirs,) = translated(policy(auto_augment, config, **HPARAMS))
    weights = [vars(each).pop("choice_weights", None) for each in (ours, theirs)]
    assert weights[0] == pytest.approx(weights[1])
    assert ours == theirs


@pytest.mark.parametrize("config", ["rand-m9-n1-inc1", "rand-t3aw-m9-p1", "v0"])
def test_outcomes_are_as_likely_as_timms(daemon, tmp_path, config):
    assert_outcomes_alike(tmp_path, policy(auto_augment, config))


def test_crops_and_pads_are_timms(images, replay):
    for step in [
        geometry.CenterCropOrPad((40, 35), (1, 2, 3)),
        geometry.CenterCropOrPad(50, padding_mode="reflect"),
        geometry.RandomCropOrPad((30, 60), padding_mode="symmetric"),
        geometry.RandomCropOrPad(41, 9),
        geometry.RandomPad((90, 310), 9),
        geometry.ResizeKeepRatio((30, 40)),
        geometry.ResizeKeepRatio(33, 1, "bicubic", 0.6, (0.7, 2), True, 0.6, (0.5, 2)),
        geometry.ResizeKeepRatio(33, 0.3, "lanczos", 1, random_aspect_prob=1),
    ]:
        images.assert_matches(translated(step), replay(step))


def test_random_interpolation_is_timms(daemon, folder):
    step = geometry.RandomResizedCropAndInterpolation(20, interpolation="random")

    def reference(image, draws):
        which = draws(0).weighted([1, 1])
        area = draws(1 + which).resized_crop(image.height, image.width, step.scale, step.ratio)
        return geometry.F.resized_crop(image, *area, step.size, step.interpolation[which])

    augmenting.Images(folder).assert_matches(translated(step), reference)


def test_random_geometry_is_as_likely_as_timms(daemon):
    augmenting.seed_libraries(0)
    for step in [
        geometry.RandomPad((20, 30)),
        geometry.RandomCropOrPad((20, 9)),
        geometry.ResizeKeepRatio(30, 0, "random", 0.5, (0.5, 2), True, 0.5, (0.5, 2)),
    ]:
        assert_placed_alike(step)

    step, image = geometry.RandomResizedCropAndInterpolation(8), Image.new("L", (90, 40))
    assert_alike(
        [Draws(0, 0, i, 0).resized_crop(40, 90, step.scale, step.ratio) for i in range(1000)],
        [step.get_params(image, step.scale, step.ratio) for _ in range(1000)],
    )


def batch_of(folder, transform):
    dataset = torchvision.datasets.ImageFolder(folder, transform)
    with stoker.torch.DataLoader(dataset, 6, strict=True) as loader:
        ours, _ = next(iter(loader))
    return ours, torch.utils.data.default_collate([dataset[i][0] for i in range(6)])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"crop_mode": "squash", "interpolation": "bicubic", "crop_pct": 0.95},
        {"crop_mode": "border", "crop_border_pixels": 3},
        {"input_size": (3, 24, 40), "use_prefetcher": True},
        {"normalize": False},
        {"is_training": True, "no_aug": True},
    ],
)
def test_create_transform_gives_the_same_for_evaluation(daemon, folder, options):
    assert torch.equal(
        *batch_of(folder, timm.data.create_transform(**{"input_size": 32, **options}))
    )


@pytest.mark.parametrize(
    "options",
    [
        {"interpolation": "random"},
        {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25},
        {"auto_augment": "3a", "color_jitter_prob": 0.5, "train_crop_mode": "rkrc"},
        {"auto_augment": "augmix-m5-w4", "train_crop_mode": "rkrr", "use_prefetcher": True},
        {"auto_augment": "original", "re_prob": 1, "re_mode": "pixel", "re_count": 2},
        {"vflip": 0.5, "grayscale_prob": 0.2, "gaussian_blur_prob": 0.5},
    ],
)
def test_create_transform_translates_for_training(daemon, folder, options):
    ours, theirs = batch_of(folder, timm.data.create_transform(32, is_training=True, **options))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)


def test_to_numpy_collates_to_levels(daemon, folder):
    steps = [geometry.CenterCropOrPad(20), geometry.ToNumpy()]
    assert torch.equal(*batch_of(folder, torchvision.transforms.Compose(steps)))


def test_an_op_that_is_not_timms_does_not_translate():
    step = policy(auto_augment, "rand")
    step.ops[3].aug_fn = lambda image, *_, **__: image
    with pytest.raises(stoker.Error, match="not timm's own"):
        translated(step)


def test_the_ops_of_all_policies_are_counted_together(images):
    op = ops.timm.AugmentOp("Invert")
    most = [ops.timm.RandAugment([op] * 256)] * 32
    images.run(most)
    for policy in ops.timm.RandAugment, ops.timm.AugMixAugment:
        with pytest.raises(stoker.Error, match="list at most 8192 ops in all"):
            images.run([*most, policy([op])])


def test_bad_parameters_are_named(images):
    op = ops.timm.AugmentOp("Invert")
    for make, cause in [
        (lambda: ops.timm.rand_augment_transform("rand-q3"), "cannot read 'q3'"),
        (lambda: ops.timm.rand_augment_transform("rand-m9.5"), "cannot read 'm9.5'"),
        (lambda: ops.timm.rand_augment_transform("rand-tall"), "transforms must be"),
        (lambda: ops.timm.auto_augment_transform("v1"), "must start with v0 or"),
        (lambda: ops.timm.AugmentOp("Cutout"), "not a known Name"),
        (lambda: ops.timm.AugmentOp("Rotate", 2), "prob must be"),
        (lambda: ops.timm.RandAugment([]), "needs an op"),
        (lambda: ops.timm.RandAugment([op, op], 2, [1, 0]), "only 1 ops have any weight"),
        (lambda: ops.timm.AutoAugment([]), "the number of sub-policies"),
        (lambda: ops.timm.AugMixAugment([op], width=0), "the number of chains"),
        (lambda: ops.timm.ResizeKeepRatio(8, longest=2), "longest must be"),
        (lambda: ops.timm.TrimBorder(1), "leaves nothing"),
        (lambda: ops.timm.TrimBorder(-1), "border_size must not be negative"),
    ]:
        with pytest.raises(stoker.Error, match=cause):
            images.run([make()])
