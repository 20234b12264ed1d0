"""Compose, RandomApply, RandomChoice, RandomOrder and Views."""

import collections
import itertools

import numpy as np
import pytest
import scipy.stats
import torch
import torchvision
from torchvision import transforms as v1
from torchvision.transforms import v2

import augmenting
import stoker
from draws import Draws
from stoker import ops

ACROSS, DOWN = ops.RandomHorizontalFlip(1), ops.RandomVerticalFlip(1)


@pytest.fixture
def images(daemon, folder):
    return augmenting.Images(folder)


def test_compose_changes_no_draw(images):
    steps = [ops.RandomCrop(32), ops.RandomHorizontalFlip(), ops.RandomCrop(20)]
    nested = [ops.RandomApply([ops.Compose(steps[:1]), ops.Compose(steps[1:])], p=1)]
    flat = [ops.RandomApply([], p=1), *steps]
    assert np.array_equal(images.run(nested), images.run(flat))
    assert np.array_equal(images.run(ops.Compose(steps)), images.run(steps))


def test_held_steps_draw_from_their_own_streams(images):
    steps = [
        ops.RandomApply([ops.RandomCrop(36), ACROSS], p=0.4),
        ops.RandomChoice([DOWN, [ops.CenterCrop(34), ACROSS], []], p=[1, 2, 0]),
        ops.RandomCrop(30),
    ]

    def reference(image, draws):
        if draws(0).chance(0.4):
            top, left = draws(1).crop(image.height, image.width, 36, 36)
            image = v2.functional.hflip(v2.functional.crop(image, top, left, 36, 36))
        if draws(3).weighted([1, 2, 0]) == 0:
            image = v2.functional.vflip(image)
        else:
            image = v2.functional.hflip(v2.functional.center_crop(image, 34))
        return v2.functional.crop(image, *draws(6).crop(image.height, image.width, 30, 30), 30, 30)

    images.assert_matches(steps, reference)


def test_random_order_follows_its_permutation(images):
    sizes = [(50, 40), (30, 45), (20, 25)]

    def reference(image, draws):
        for which in draws(0).permutation(3):
            image = v2.functional.resize(image, sizes[which])
        return image

    images.assert_matches([ops.RandomOrder([ops.Resize(size) for size in sizes])], reference)


def test_choices_and_orders_are_as_likely_as_torchvisions():
    streams = [Draws(0, 0, position, 0) for position in range(3000)]
    marks = [lambda seen, mark=mark: (*seen, mark) for mark in range(3)]
    for ours, theirs in [
        (lambda draws: (draws.weighted([1, 2, 5]),), v1.RandomChoice(marks, [1, 2, 5])),
        (lambda draws: tuple(draws.permutation(3)), v1.RandomOrder(marks)),
    ]:
        augmenting.seed_libraries(0)
        counts = [
            collections.Counter(map(ours, streams)),
            collections.Counter(theirs(()) for _ in streams),
        ]
        assert set(counts[0]) == set(counts[1])
        table = [[each[key] for key in counts[0]] for each in counts]
        assert scipy.stats.chi2_contingency(table).pvalue > 1e-3


@pytest.mark.parametrize("ragged", [False, True])
def test_views_share_the_steps_before_them_and_draw_their_own(images, ragged):
    views = [ops.RandomResizedCrop(24), [ops.CenterCrop(50), ops.RandomCrop(9)], []]
    steps = [ops.Resize((40, 44)), ops.Views(views), ops.RandomHorizontalFlip()]
    options = {"batch_size": 50, "dtype": "uint8", "ragged": ragged}
    with stoker.Loader(images.dataset, steps, **options) as loader:
        (batch,) = loader
    made = [np.array([np.asarray(x) for x in view]) if ragged else view for view in batch.images]
    # A step that is left out still has its stream.
    skipped = ops.RandomApply([ACROSS], p=0)
    flip = ops.RandomHorizontalFlip()
    alone = [[views[0], flip], [skipped, *views[1], flip], [skipped, skipped, flip]]
    for view, own in itertools.zip_longest(made, alone):
        assert np.array_equal(view, images.run([steps[0], *own]))


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([ops.Views([[]]), ops.Views([[]])], "only one step of a transform can"),
        ([ops.RandomApply([ops.Views([[]])])], "not inside another"),
        ([ops.Views([])], "the number of views must be between 1 and 32"),
        ([ops.RandomApply([ops.Normalize(0, 1)])], "Normalize: it cannot be left to chance"),
        ([ops.RandomChoice([])], "needs a step to choose"),
        ([ops.RandomChoice([ACROSS], p=[0])], "p must not be all zeros"),
        ([ops.RandomChoice([ACROSS], p=[-1])], "p must be between 0"),
        ([ops.RandomOrder([ops.CenterCrop(0)])], "RandomOrder: CenterCrop: size must be"),
    ],
)
def test_what_cannot_run_is_named(images, steps, cause):
    with pytest.raises(stoker.Error, match=cause):
        stoker.Loader(images.dataset, steps, batch_size=1)


def test_a_batch_with_too_many_tensors_to_describe_is_named(daemon):
    dataset = stoker.Arrays(np.zeros((7000, 2, 2, 3), np.uint8), [0] * 7000)
    loader = stoker.Loader(
        dataset, [ops.Views([[]] * 32)], batch_size=7000, ragged=True, dtype="uint8"
    )
    with loader, pytest.raises(stoker.ArgumentError, match="224003 tensors.*smaller batch_size"):
        next(iter(loader))


@pytest.mark.parametrize("module", [v1, v2])
def test_holders_translate(daemon, folder, module):
    transform = v1.Compose(
        [
            module.RandomApply([module.Resize((30, 31))], p=1),
            module.RandomChoice([module.CenterCrop(9), module.CenterCrop(20)], p=[0, 1]),
            module.RandomOrder([module.RandomHorizontalFlip(1), module.RandomVerticalFlip(1)]),
            v1.ToTensor(),
        ]
    )
    dataset = torchvision.datasets.ImageFolder(folder, transform)
    with stoker.torch.DataLoader(dataset, 50, strict=True) as loader:
        ((ours, _),) = loader
    assert torch.equal(ours, torch.stack([image for image, _ in dataset]))
