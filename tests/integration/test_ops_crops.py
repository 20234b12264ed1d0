"""FiveCrop and TenCrop."""

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import stoker
from helpers import MEAN, STD
from stoker import ops
from stoker.torch import DataLoader
from torch_loading import MARKS, assert_same

pytestmark = MARKS

TO_FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]

TRANSLATED = {
    "v1 five": [v1.ToTensor(), v1.FiveCrop((9, 20))],
    "v1 ten": [v1.Resize(21), v1.ToTensor(), v1.Normalize(MEAN, STD), v1.TenCrop(14)],
    "v1 ten down": [v1.PILToTensor(), v1.TenCrop((1, 32), vertical_flip=True)],
    "v2 five": [v2.FiveCrop(11), v2.Resize(7), v2.RandomVerticalFlip(1), *TO_FLOATS],
    "v2 ten": [*TO_FLOATS, v2.TenCrop(11), v2.ToPureTensor()],
}


@pytest.mark.parametrize("name", TRANSLATED)
def test_they_equal_torchvisions(folder, name):
    dataset = ImageFolder(folder, v1.Compose(TRANSLATED[name]))
    assert_same(DataLoader(dataset, 25, strict=True), data.DataLoader(dataset, 25))


def stack(crops):
    assert type(crops) is tuple
    return torch.stack([v1.ToTensor()(crop) for crop in crops])


SPLIT = {
    "is given several views": [v1.TenCrop(9), stack],
    "Normalize is given several": [v1.ToTensor(), v2.FiveCrop(9), v2.Normalize(MEAN, STD)],
    "holds a step that makes": [v1.ToTensor(), v1.RandomApply([v1.FiveCrop(9)], p=1)],
}


@pytest.mark.parametrize("cause", SPLIT)
def test_other_steps_get_the_tuple(folder, cause):
    dataset = ImageFolder(folder, v1.Compose(SPLIT[cause]))
    with pytest.warns(stoker.LoaderWarning, match=cause):
        ours = DataLoader(dataset, 25)
    assert_same(ours, data.DataLoader(dataset, 25))


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_later_steps_draw_the_same_for_all_views(folder, color):
    def views(*steps):
        options = {"batch_size": 50, "dtype": "uint8", "color": color}
        with stoker.Loader(stoker.ImageFolder(folder), steps, **options) as loader:
            return np.array(next(iter(loader)).images)

    plain, drawn = views(ops.FiveCrop(16)), views(ops.FiveCrop(16), ops.RandomHorizontalFlip())
    flipped = (plain[0] != drawn[0]).any(axis=(1, 2, 3))
    assert 10 < flipped.sum() < 40
    plain[:, flipped] = plain[:, flipped, :, ::-1]
    assert np.array_equal(plain, drawn)


def test_crops_that_do_not_fit_are_named(folder):
    dataset = stoker.ImageFolder(folder)
    with pytest.raises(stoker.ArgumentError, match="TenCrop: crops of 9 x 9 are larger"):
        stoker.Loader(dataset, [ops.Resize((8, 9)), ops.TenCrop(9)], batch_size=1)
    with pytest.raises(stoker.ArgumentError, match="size must be"):
        stoker.Loader(dataset, [ops.FiveCrop(0)], batch_size=1)
    with pytest.raises(stoker.SampleError, match="larger than the image"):
        next(iter(stoker.Loader(dataset, [ops.FiveCrop(900)], batch_size=1)))
