"""stoker.recipes."""

import hashlib

import numpy as np
import pytest
import timm.data
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

import helpers
import stoker
from helpers import MEAN, STD
from stoker import recipes

# Per recipe: its arguments, the size of each view, and a digest of the first epoch on golden/.
CASES = {
    "imagenet_train": (
        {"size": 32, "auto_augment": "ra", "random_erasing": 0.5},
        [32],
        "7d5ee0f0f6db",
    ),
    "imagenet_eval": ({"size": 28}, [28], "b38ef2ed11ad"),
    "deit": ({"size": 32, "num_classes": 2}, [32], "2a220f825a39"),
    "simclr": ({"size": 32}, [32, 32], "052eb4d16c1f"),
    "dino": (
        {"size": 32, "local_size": 16, "local_views": 3},
        [32, 32, 16, 16, 16],
        "2547ebd92da7",
    ),
    "segmentation": ({"size": 40, "base_size": 44}, [40], "752fd8fe10ad"),
    "diffusion": ({"size": 24, "random_crop": True, "flip": True}, [24], "2f0b4aa5b349"),
}


@pytest.mark.parametrize("options", [{"threads": 1, "simd": "c"}, {"threads": 4}])
def test_recipes_give_the_same_bytes_everywhere(start_daemon, options):
    start_daemon(**options)
    dataset = stoker.ImageFolder(helpers.SOURCE / "tests/integration/golden").subset(
        [*range(7)] * 8
    )
    digests = {}
    for name, (arguments, sides, _) in CASES.items():
        with stoker.Loader(dataset, getattr(recipes, name)(**arguments), batch_size=56) as loader:
            (batch,) = loader
        views = [np.asarray(each) for each in (batch.images if sides[1:] else [batch.images])]
        assert [view.shape for view in views] == [(56, side, side, 3) for side in sides]
        digests[name] = hashlib.sha256(b"".join([*views, batch.labels])).hexdigest()[:12]
    assert digests == {name: digest for name, (*_, digest) in CASES.items()}


LAST = [v1.ToTensor(), v1.Normalize(MEAN, STD)]
SOURCES = {
    "train": (
        recipes.imagenet_train(32, auto_augment="ta_wide", random_erasing=0.3),
        v1.Compose(
            [
                v1.RandomResizedCrop(32),
                v1.RandomHorizontalFlip(),
                # v1's rounds Solarize's thresholds differently.
                v2.TrivialAugmentWide(interpolation=v1.InterpolationMode.BILINEAR),
                *LAST,
                v1.RandomErasing(0.3),
            ]
        ),
    ),
    "eval": (recipes.imagenet_eval(), v1.Compose([v1.Resize(256), v1.CenterCrop(224), *LAST])),
    "deit": (
        recipes.deit(64, num_classes=None),
        timm.data.create_transform(
            64,
            is_training=True,
            auto_augment="rand-m9-mstd0.5-inc1",
            interpolation="bicubic",
            re_prob=0.25,
            re_mode="pixel",
        ),
    ),
    "cifar": (
        recipes.cifar(),
        v1.Compose(
            [
                v1.RandomCrop(32, 4),
                v1.RandomHorizontalFlip(),
                v1.ToTensor(),
                v1.Normalize((0.4914, 0.4822, 0.4465), (0.2470, 0.2435, 0.2616)),
            ]
        ),
    ),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_recipe_is_its_sources_pipeline(daemon, folder, name):
    def images(transform):
        options = {"transform": transform, "seed": 3, "strict": True}
        with stoker.torch.DataLoader(stoker.ImageFolder(folder), 50, **options) as loader:
            return next(iter(loader))[0]

    assert torch.equal(*map(images, SOURCES[name]))


@pytest.mark.parametrize("policy", ["hflip", "multiscale", "ssd", "ssdlite"])
def test_detection_keeps_boxes_inside_and_with_their_labels(daemon, policy):
    root = helpers.real_data("coco")
    dataset = stoker.Coco(root / "images", root / "instances.json")
    options = {"batch_size": len(dataset), "ragged": True, "targets": ["boxes"]}
    with stoker.Loader(dataset, recipes.detection(policy), **options) as loader:
        (batch,) = loader
    assert sum(map(len, batch.columns["boxes"])) > 0
    for image, boxes, labels in zip(batch.images, batch.columns["boxes"], batch.columns["labels"]):
        assert len(boxes) == len(labels)
        assert (boxes[:, :2] >= 0).all() and (boxes[:, 2:] > boxes[:, :2]).all()
        assert (boxes[:, 2:] <= image.shape[1::-1]).all()


def test_diffusion_in_buckets(daemon, folder):
    steps = recipes.diffusion(128, buckets=True)
    with stoker.Loader(stoker.ImageFolder(folder), steps, batch_size=4) as loader:
        images = [np.array(batch.images) for batch in loader]
    assert len({each.shape[1:3] for each in images}) > 1
    assert all(each.shape[1:3] in stoker.ops.bucket_sizes(128) for each in images)
    assert (min(map(np.min, images)), max(map(np.max, images))) == (-1, 1)


def test_an_unknown_policy_is_named():
    with pytest.raises(stoker.ArgumentError, match="one of hflip, multiscale, ssd, ssdlite"):
        recipes.detection("yolo")
    with pytest.raises(stoker.ArgumentError, match="auto_augment must be one of ra"):
        recipes.imagenet_train(auto_augment="rand")
