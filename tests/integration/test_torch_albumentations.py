"""Albumentations' pipelines in stoker.torch.DataLoader."""

import albumentations as alb
import numpy as np
import pytest
import torch
from albumentations.pytorch import ToTensorV2
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder

import stoker
from stoker.torch import DataLoader
from torch_loading import MARKS, assert_same, images

pytestmark = MARKS


class Wrapper:
    def __init__(self, *steps):
        self.t = alb.Compose(list(steps))

    def __call__(self, img):
        return self.t(image=np.array(img))["image"]


class Darken(alb.ImageOnlyTransform):
    def apply(self, img, level, **params):
        return np.minimum(img, level)

    def get_params(self):
        return {"level": self.py_random.randrange(9)}


CROP = [alb.CenterCrop(20, 24), alb.HorizontalFlip(p=1)]
PIPELINE = alb.Compose([*CROP, alb.Normalize(), ToTensorV2()])


def in_a_function(image):
    augmented = PIPELINE(image=np.asarray(image))
    return augmented["image"]


TRANSLATED = {
    "class": Wrapper(*PIPELINE.transforms),
    "function": in_a_function,
    "lambda": lambda image: PIPELINE(image=np.array(image))["image"],
    "array of levels": Wrapper(*CROP),
    "array of floats": Wrapper(*CROP, alb.Normalize()),
    "among torchvision's": v1.Compose([v1.Resize(30), Wrapper(*CROP), v1.ToTensor()]),
    "two views": lambda image: [in_a_function(image), in_a_function(image)],
}


@pytest.mark.parametrize("name", TRANSLATED)
def test_the_usual_wrappers_translate(folder, name):
    dataset = ImageFolder(folder, TRANSLATED[name])
    assert_same(DataLoader(dataset, 25, strict=True), data.DataLoader(dataset, 25))


def test_a_stoker_dataset_takes_a_bare_compose(folder):
    ours = DataLoader(stoker.ImageFolder(folder), 25, transform=PIPELINE, strict=True)
    assert_same(ours, data.DataLoader(ImageFolder(folder, in_a_function), 25))


def test_a_grey_array_has_no_channels(folder):
    ours = DataLoader(ImageFolder(folder, Wrapper(*CROP)), 25, color="gray", strict=True)
    theirs = ImageFolder(folder, v1.Compose([v1.Grayscale(), Wrapper(*CROP)]))
    assert_same(ours, data.DataLoader(theirs, 25))


def test_a_compose_is_split_at_the_users_transform(folder):
    def load(p, **options):
        transform = Wrapper(*CROP, Darken(p=p), ToTensorV2())
        with pytest.warns(stoker.LoaderWarning, match="split before Darken"):
            return DataLoader(ImageFolder(folder, transform), 10, seed=1, **options)

    assert_same(load(0), data.DataLoader(load(0).dataset, 10))
    drawn = images(load(1))
    assert len(drawn.amax((1, 2, 3)).unique()) > 5
    assert torch.equal(images(load(1, num_workers=1)), drawn)


def test_a_pipeline_inside_any_step_is_seeded_too(folder):
    class Opaque(Wrapper):
        def __call__(self, img):
            return super().__call__(img)

    def epoch():
        with pytest.warns(stoker.LoaderWarning, match="Opaque"):
            loader = DataLoader(ImageFolder(folder, Opaque(alb.RandomCrop(9, 9))), 25, seed=1)
        return images(loader)

    assert torch.equal(epoch(), epoch())
