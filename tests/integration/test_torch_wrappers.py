"""Pipelines inside wrappers, and several views, in stoker.torch.DataLoader."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import stoker
import wrappers
from stoker import ops
from stoker.torch import DataLoader, _bytecode
from torch_loading import FIXED, MARKS, RANDOM, assert_same, identity

pytestmark = MARKS

SMALL = v1.Compose([v1.Resize((9, 11)), v1.ToTensor()])
SIZED = v1.Resize((20, 24))


def test_what_is_read_from_code():
    wrappers.check(_bytecode)


class Preset:
    def __init__(self, transforms):
        self.transforms = transforms

    def __call__(self, image):
        return self.transforms(image)


class Slotted:
    __slots__ = ("transforms",)
    __init__, __call__ = Preset.__init__, Preset.__call__


class Module(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = torch.nn.ModuleList([SIZED, v2.ToImage()])

    def forward(self, image):
        for step in self.steps:
            image = step(image)
        return image


class Views:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, image):
        return [transform(image) for transform in self.transforms]


def with_shared_step(image):
    image = SIZED(image)
    return FIXED(image), SMALL(image)


TRANSLATED = {
    "preset": Preset(FIXED),
    "slots": Slotted(FIXED),
    "nested": v1.Compose([Preset(v1.Lambda(Preset(SIZED))), v1.ToTensor()]),
    "module": Module(),
    "method": Preset(FIXED).__call__,
    "lambda": lambda image: FIXED(image.convert("RGB")),
    "array": lambda image: np.array(SIZED(image)),
    "array and back": v1.Compose([np.array, Image.fromarray, SIZED, np.array, v1.ToTensor()]),
    "views": Views(FIXED, Preset(SMALL)),
    "views of one resize": with_shared_step,
}


@pytest.mark.parametrize("name", TRANSLATED)
def test_wrappers_translate(folder, name):
    dataset = ImageFolder(folder, TRANSLATED[name])
    assert_same(DataLoader(dataset, 16, strict=True), data.DataLoader(dataset, 16))


class Turning(Preset):
    def __call__(self, image):
        return self.transforms(image).flip(1)


class Redirecting(Preset):
    def __getattribute__(self, name):
        return SMALL if name == "transforms" else super().__getattribute__(name)


def hooked():
    module = Module()
    module.register_forward_hook(lambda module, inputs, image: image.flip(1))
    return module


def partly_shared(image):
    shared = SIZED(image)
    return FIXED(shared), SMALL(shared), SMALL(image)


SPLIT = {
    "Turning": Turning(FIXED),
    "Redirecting": Redirecting(FIXED),
    "Module": hooked(),
    "partly_shared": partly_shared,
    "identity": Preset(v1.Compose([SIZED, identity, v1.ToTensor()])),
    "ToTensor": Views(v1.Compose([SMALL, torch.neg]), FIXED),
    "stack": v1.Compose([Views(*[v1.Compose([SIZED, v1.PILToTensor()])] * 2), torch.stack]),
    "RandomHorizontalFlip": v1.Compose([SIZED, np.array, v2.RandomHorizontalFlip(0)]),
}


@pytest.mark.parametrize("name", SPLIT)
def test_what_does_more_is_run_as_it_is(folder, name):
    dataset = ImageFolder(folder, SPLIT[name])
    with pytest.warns(stoker.LoaderWarning, match=f"split before [\\w.]*{name},"):
        ours = DataLoader(dataset, 16)
    assert_same(ours, data.DataLoader(dataset, 16))


def test_two_crops_draw_for_themselves(folder):
    def two_crops(image):
        return [RANDOM(image), RANDOM(image)]

    one = [ops.RandomResizedCrop(16), ops.RandomHorizontalFlip()]
    (ours,) = DataLoader(ImageFolder(folder, two_crops), 50, seed=1, strict=True)
    assert not torch.equal(*ours[0])
    steps = [ops.Views([one, one])]
    assert_same([ours], DataLoader(stoker.ImageFolder(folder), 50, seed=1, transform=steps))


@pytest.mark.parametrize("last", [v1.Compose([]), v1.Lambda(identity)], ids=["daemon", "split"])
def test_views_take_dtype_and_memory_format(folder, last):
    dataset = ImageFolder(folder, Views(v1.Compose([FIXED, last]), SMALL))
    (ours,) = DataLoader(dataset, 50, dtype=torch.float16, memory_format=torch.channels_last)
    (theirs,) = data.DataLoader(dataset, 50)
    assert all(view.is_contiguous(memory_format=torch.channels_last) for view in ours[0])
    assert_same(ours[0], [view.half() for view in theirs[0]])


def test_a_step_that_is_changed_in_place_is_followed(folder):
    dataset = ImageFolder(folder, Preset(v1.Compose([v1.Resize((8, 8)), v1.ToTensor()])))
    loader = DataLoader(dataset, 25, strict=True)
    assert_same(loader, data.DataLoader(dataset, 25))
    dataset.transform.transforms.transforms[0].size = 12, 10
    assert_same(loader, data.DataLoader(dataset, 25))
