"""Repeated augmentation."""

import itertools

import numpy as np
import pytest
import torchvision
from timm.data.distributed_sampler import RepeatAugSampler
from torchvision import transforms as v1

import helpers
import stoker
from helpers import samples
from stoker import ops

CROP = [ops.RandomResizedCrop(8)]


def open_loader(dataset, **options):
    return stoker.Loader(dataset, CROP, **{"batch_size": 4, "shuffle": True, "seed": 5, **options})


def over_ranks(dataset, world_size, state=None, **options):
    """All ranks' samples, by position."""
    shares = []
    for rank in range(world_size):
        with open_loader(dataset, rank=rank, world_size=world_size, **options) as loader:
            if state:
                loader.load_state_dict(state)
            shares.append(samples(loader))
    return [sample for step in itertools.zip_longest(*shares) for sample in step if sample]


@pytest.mark.parametrize("size", [50, 1100])
@pytest.mark.parametrize("repeats", [3, 2.5])
def test_each_sample_of_the_shuffle_fills_positions_in_a_row(daemon, size, repeats):
    dataset = stoker.Arrays(np.zeros((size, 8, 8, 3), np.uint8), np.zeros(size, int))
    plain = open_loader(dataset, batch_size=64)
    with plain, open_loader(dataset, batch_size=64, repeats=repeats) as loader:
        assert len(loader) == len(plain)
        for _ in range(2):
            order = helpers.indices_of(plain)
            assert helpers.indices_of(loader) == [order[int(p // repeats)] for p in range(size)]


def test_copies_differ_and_any_ranks_resume_them(daemon, folder):
    dataset = stoker.ImageFolder(folder)
    whole = over_ranks(dataset, 1, repeats=3)
    assert len(set(whole)) == 50 and len({index for index, _ in whole}) == 17
    assert over_ranks(dataset, 3, repeats=3) == whole
    with open_loader(dataset, repeats=3, world_size=2) as loader:
        next(iter(loader))
        state = loader.state_dict()
    assert sorted(over_ranks(dataset, 3, state, repeats=3, batch_size=5)) == sorted(whole[8:])


def test_epoch_size_and_weights(daemon, folder):
    dataset = stoker.ImageFolder(folder)
    with open_loader(dataset, repeats=2, epoch_size=100) as loader:
        assert np.bincount(helpers.indices_of(loader)).tolist() == [2] * 50
    once = open_loader(dataset, weights="balanced")
    with once, open_loader(dataset, weights="balanced", repeats=2) as twice:
        assert helpers.indices_of(twice) == np.repeat(helpers.indices_of(once)[:25], 2).tolist()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"repeats": 0}, "at least 1"),
        ({"repeats": "3"}, "must be a number"),
        ({"repeats": 3, "shuffle": False}, "needs shuffle=True"),
        ({"repeats": 3, "pad": False}, "which repeats do not"),
    ],
)
def test_bad_arguments_are_named(daemon, folder, options, cause):
    with pytest.raises(stoker.Error, match=cause):
        open_loader(stoker.ImageFolder(folder), **options)


def test_timms_sampler_gives_each_rank_another_crop(daemon, folder):
    transform = v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor()])
    dataset = torchvision.datasets.ImageFolder(folder, transform)
    dataset.samples = [(path, index) for index, (path, _) in enumerate(dataset.samples)]
    crops = set()
    for rank in range(3):
        sampler = RepeatAugSampler(dataset, num_replicas=3, rank=rank)
        sampler.set_epoch(2)
        with stoker.torch.DataLoader(dataset, 17, sampler=sampler, seed=0, strict=True) as loader:
            ((images, indices),) = loader
        assert indices.tolist() == list(sampler)
        crops.update(image.numpy().tobytes() for image in images)
    assert len(crops) == 3 * 17
