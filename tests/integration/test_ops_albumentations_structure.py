"""Albumentations' holders, Normalize, ToFloat and ToTensorV2, and whole pipelines."""

import collections
import random

import albumentations as A
import numpy as np
import pytest
import scipy.stats
import torch
import torchvision
from albumentations.pytorch import ToTensorV2

import stoker
from replaying import translate
from stoker.ops import albumentations as ours
from stoker.ops._translation import UntranslatableError

LEVELS = np.arange(256, dtype=np.uint8).repeat(3).reshape(8, 32, 3)


def run(images, steps, **options):
    options = {"batch_size": 250, "dtype": "uint8", "ragged": True, **options}
    with stoker.Loader(stoker.Arrays(images, layout="NHWC"), steps, **options) as loader:
        return [np.array(image) for batch in loader for image in batch.images]


def marks(*chances):
    """Steps that leave their number and their order in a 2 x 2 image."""
    kinds = A.HorizontalFlip, A.Transpose, A.VerticalFlip
    return [kind(p=p) for kind, p in zip(kinds, chances)]


@pytest.mark.parametrize(
    "holder",
    [
        A.Compose(marks(1, 0.5, 0.2), p=0.7),
        A.Sequential(marks(1, 0.5)),
        A.OneOf([*marks(0.1, 0.5, 0), A.NoOp(p=0.2)], p=0.9),
        A.OneOf([A.Sequential(marks(1, 0.5), p=0.1), A.Compose(marks(0, 0.9, 1))], p=1),
        A.OneOf([A.OneOf(marks(1, 0.2), p=0.2), A.SomeOf(marks(0, 0, 1), 3, p=0.4)], p=1),
        A.SomeOf(marks(1, 0.9, 0.3), 2, p=0.9),
        A.SomeOf(marks(0.5, 1), 3, replace=True),
        A.RandomOrder(marks(1, 1, 0.8), 2),
        A.RandomOrder(marks(0.5, 1), 3, replace=True),
    ],
    ids=lambda holder: type(holder).__name__,
)
def test_holders_choose_as_the_library_does(daemon, holder):
    image, count = LEVELS[:2, :2].copy(), 2000
    transform = A.Compose([holder])
    transform.set_random_state(np.random.default_rng(0), random.Random(0))
    expected = collections.Counter(transform(image=image)["image"].tobytes() for _ in range(count))
    actual = collections.Counter(x.tobytes() for x in run([image] * count, translate(transform)))
    assert set(actual) == set(expected)
    table = [[each[key] for key in actual] for each in (actual, expected)]
    assert scipy.stats.chi2_contingency(table).pvalue > 1e-3


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(
    "steps",
    [
        [A.Normalize()],
        [A.Normalize((0.5, 0.4, 0), (0.5, 0.1, 3), 200), A.HorizontalFlip(1), A.Transpose(1)],
        [A.Normalize(0.449, 0.226)],
        [A.ToFloat()],
        [A.ToFloat(100), A.ToFloat(3)],
        [A.ToFloat(), A.Normalize(max_pixel_value=1)],
    ],
)
def test_floats_equal_the_librarys(daemon, steps, dtype):
    transform = A.Compose(steps)
    (actual,) = run([LEVELS], translate(transform), dtype=dtype)
    assert np.array_equal(actual, transform(image=LEVELS)["image"].astype(dtype))


def test_a_grey_image_takes_the_first_mean(daemon):
    image = LEVELS[..., :1].copy()
    (actual,) = run([image], translate(A.Normalize(), gray=True), dtype="float32", color="gray")
    assert np.array_equal(actual, A.Normalize()(image=image)["image"])


@pytest.mark.parametrize("ending", [[A.Normalize(), ToTensorV2()], [ToTensorV2()], [A.ToFloat()]])
def test_a_whole_pipeline_translates(daemon, folder, ending):
    steps = [A.SmallestMaxSize(37), A.OneOf([A.CenterCrop(30, 33)], p=1), A.VerticalFlip(1)]
    transform = A.Compose([*steps, *ending])
    wrapped = torchvision.datasets.ImageFolder(
        folder, lambda image: transform(image=np.array(image))["image"]
    )
    expected = torch.stack([torch.as_tensor(image) for image, _ in wrapped])
    for dataset, options in [(wrapped, {}), (stoker.ImageFolder(folder), {"transform": transform})]:
        with stoker.torch.DataLoader(dataset, 50, strict=True, **options) as loader:
            ((actual, _),) = loader
        assert actual.dtype == expected.dtype and torch.equal(actual, expected)


def test_only_steps_that_draw_count_as_random():
    fixed = [ours.LongestMaxSize(9), ours.PadIfNeeded(), ours.Transpose(1), ours.Normalize()]
    drawing = [ours.LongestMaxSize([8, 9]), ours.PadIfNeeded(position="random"), ours.Transpose()]
    assert not any(step._random for step in fixed) and all(step._random for step in drawing)


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (A.Compose([A.D4()], additional_targets={"other": "image"}), "has additional_targets"),
        (A.Compose([A.D4()], save_applied_params=True), "has save_applied_params"),
        (A.ReplayCompose([A.D4()]), "no step like ReplayCompose"),
        (A.Normalize(p=0.5), "leaves the image's type to chance"),
        (A.Normalize(normalization="min_max"), 'normalization must be "standard"'),
        (A.OneOf([A.Normalize()]), "holds a step that changes the image's type"),
        (A.Compose([A.Normalize(), A.Resize(8, 8)]), "Resize is given floats"),
        (A.Compose([ToTensorV2(), A.D4()]), "D4 is not given a NumPy array"),
    ],
)
def test_what_cannot_be_honoured_is_refused(transform, cause):
    with pytest.raises(UntranslatableError, match=cause):
        translate(transform)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (ours.Normalize(std=0), "std and max_pixel_value must not be 0"),
        (ours.Normalize(mean=1e38), "mean times max_pixel_value must be finite"),
        (ours.Normalize(p=0.5), "it cannot be left to chance"),
        (ours.ToFloat(0), "max_value must be finite, and not 0"),
        (ours.OneOf([ours.D4(p=0)]), "p must not be all zeros"),
        (ours.SomeOf([ours.D4()], -1), "n must be between 0 and 1"),
        (ours.SomeOf([ours.SomeOf([ours.D4()], 99, True)], 99, True), "at most 1024 steps"),
    ],
)
def test_bad_parameters_are_named(daemon, step, cause):
    with pytest.raises(stoker.Error, match=cause):
        run([LEVELS], [step], dtype="float32")
