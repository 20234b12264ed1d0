"""The random steps draw their parameters as torchvision does.

The daemon's parameters are read back from an image whose colours give each pixel's coordinates.
Both sides are seeded, so a result never changes. Each comparison is also shown to notice a
parameter that is a little off.
"""

import functools
import os

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision import transforms as v1

import stoker
from helpers import decode, save_jpeg
from stoker import ops

COPIES, EPOCHS = 500, 12
DRAWS = COPIES * EPOCHS
LEAST_P = 1e-4  # over about 80 comparisons


def colour_codes(pixels):
    return pixels.astype(np.int32) @ [1 << 16, 1 << 8, 1]


@pytest.fixture
def corners(daemon, tmp_path):
    """corners(size, steps) gives the source (y, x) of each output's first and last pixel."""

    def measure(size, steps):
        width, height = size
        y, x = np.mgrid[:height, :width]
        levels = np.stack([x * 4 + 2, y * 4 + 2, np.full_like(x, 128)], -1).astype(np.uint8)
        path = tmp_path / f"{width}x{height}" / "class" / "0.jpg"
        if not path.exists():
            save_jpeg(path, Image.fromarray(levels), quality=100, subsampling=0)
            for copy in range(1, COPIES):
                os.link(path, path.with_stem(str(copy)))
        places = {
            code: place for place, code in np.ndenumerate(colour_codes(np.array(decode(path))))
        }
        assert len(places) == width * height

        dataset = stoker.ImageFolder(path.parents[1])
        with stoker.Loader(dataset, steps, batch_size=COPIES, dtype="uint8", seed=1) as loader:
            ends = [
                np.asarray(batch.images)[:, [0, -1], [0, -1]]
                for _ in range(EPOCHS)
                for batch in loader
            ]
        codes = colour_codes(np.concatenate(ends)).tolist()
        return np.array([places[first] + places[last] for first, last in codes]).T

    return measure


def p_value(ours, theirs):
    """Chi-squared over up to 16 bins of about equal weight."""
    both = np.concatenate([ours, theirs])
    edges = np.unique(np.quantile(both, np.linspace(0, 1, 17), method="nearest"))
    bins = [np.searchsorted(edges, values, side="right") - 1 for values in (ours, theirs)]
    if len(edges) > 2:  # the maximum alone may be too rare for a bin
        bins = [np.minimum(each, len(edges) - 2) for each in bins]
    table = [np.bincount(each, minlength=max(map(max, bins)) + 1) for each in bins]
    return stats.chi2_contingency(table).pvalue


def box_features(top, left, height, width, size):
    return {
        "top": top,
        "left": left,
        "height": height,
        "width": width,
        "area": height * width,
        "ratio": width / height,
        "below": size[1] - top - height,
        "beside": size[0] - left - width,
        "diagonal": top - left,
    }


def compare_boxes(measured, expected, size):
    top, left, bottom, right = measured
    ours = box_features(top, left, bottom - top + 1, right - left + 1, size)
    theirs = box_features(*expected, size)
    return {name: p_value(ours[name], theirs[name]) for name in ours}


@functools.cache
def torchvision_boxes(kind, size, *arguments):
    torch.manual_seed(0)
    image = Image.new("RGB", size)
    return np.array([kind.get_params(image, *arguments) for _ in range(DRAWS)]).T


SCALE, RATIO = (0.08, 1.0), (3 / 4, 4 / 3)


def resized_crop_p_values(corners, size, ours, theirs):
    # Enlarging by nearest keeps the crop's first and last pixel.
    measured = corners(size, [ops.RandomResizedCrop(64, *ours, interpolation="nearest")])
    return compare_boxes(measured, torchvision_boxes(v1.RandomResizedCrop, size, *theirs), size)


@pytest.mark.parametrize(
    ("size", "scale", "ratio"),
    [
        ((60, 45), SCALE, RATIO),
        ((9, 63), SCALE, RATIO),  # often gives up after ten tries
        ((6, 5), SCALE, RATIO),  # rounding decides
        ((48, 60), (0.2, 0.6), (0.2, 3.0)),
    ],
)
def test_random_resized_crop(corners, size, scale, ratio):
    p_values = resized_crop_p_values(corners, size, (scale, ratio), (scale, ratio))
    assert min(p_values.values()) > LEAST_P, p_values


@pytest.mark.parametrize("wrong", [((0.11, 1.0), RATIO), (SCALE, (3 / 4, 1.4))])
def test_a_slightly_wrong_scale_or_ratio_is_noticed(corners, wrong):
    assert min(resized_crop_p_values(corners, (60, 45), wrong, (SCALE, RATIO)).values()) < LEAST_P


def test_random_crop(corners):
    size, crop = (40, 30), (24, 29)
    measured = corners(size, [ops.RandomCrop(crop)])
    expected = torchvision_boxes(v1.RandomCrop, size, crop)
    p_values = compare_boxes(measured, expected, size)
    assert min(p_values.values()) > LEAST_P, p_values
    assert set(zip(*measured[:2])) == set(zip(*expected[:2]))

    one_place_short = torchvision_boxes(v1.RandomCrop, (39, 30), crop)
    assert compare_boxes(measured, one_place_short, size)["left"] < LEAST_P


@pytest.mark.parametrize("p", [0.5, 0.1])
def test_flips(corners, p):
    top, left, _, _ = corners((8, 8), [ops.RandomVerticalFlip(p), ops.RandomHorizontalFlip(p)])
    for flipped in (top > 0, left > 0):
        assert stats.binomtest(int(flipped.sum()), DRAWS, p).pvalue > LEAST_P
        assert stats.binomtest(int(flipped.sum()), DRAWS, p + 0.04).pvalue < LEAST_P


def test_steps_samples_and_epochs_are_independent(corners):
    def p_independent(first, second):
        table = stats.contingency.crosstab(first, second).count
        return stats.chi2_contingency(table).pvalue

    steps = [ops.RandomCrop(8), ops.RandomHorizontalFlip(), ops.RandomVerticalFlip()]
    y0, x0, y1, x1 = corners((12, 12), steps)
    top, left, across, down = np.minimum(y0, y1), np.minimum(x0, x1), x0 > x1, y0 > y1
    for first, second in [
        (top, across),
        (left, across),
        (across, down),
        (top[1:], top[:-1]),
        (across[1:], across[:-1]),
        (top[COPIES:], top[:-COPIES]),
    ]:
        assert p_independent(first, second) > LEAST_P
    assert p_independent(x0, across) < LEAST_P
