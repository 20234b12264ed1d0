"""The user's own steps and collate_fn in stoker.torch.DataLoader."""

import contextlib
import itertools
import multiprocessing
import os
import random

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import stoker
from helpers import MEAN, STD, make_folder
from stoker import ops
from stoker.torch import DataLoader
from torch_loading import FIXED, MARKS, assert_same, identity, images, labels, numbered, seeded

pytestmark = [*MARKS, pytest.mark.filterwarnings("ignore:This DataLoader will create")]

SIZED = v1.Resize((20, 24))
FORK = {"multiprocessing_context": "fork"}  # for steps that cannot be pickled
either_place = pytest.mark.parametrize("workers", [0, 2])


def then(function, before=FIXED):
    return v1.Compose([before, v1.Lambda(function)])


def describe(image):
    mode = getattr(image, "mode", None)
    return f"{type(image)} {mode if isinstance(mode, str) else ''}", np.array(np.asarray(image))


@pytest.mark.parametrize(
    "before",
    [
        [],
        [SIZED],
        [SIZED, np.array],
        [SIZED, v1.PILToTensor()],
        [SIZED, v2.ToImage(), v2.RandomVerticalFlip(1)],
        [SIZED, v2.ToImage(), v2.ToPureTensor()],
        [SIZED, v2.ToImage(), v1.RandomVerticalFlip(1)],
        [SIZED, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)],
        [SIZED, v1.ToTensor(), v1.Normalize(MEAN, STD), v1.CenterCrop(9)],
    ],
)
def test_the_step_gets_what_it_would_have_got(daemon, folder, before):
    dataset = data.Subset(ImageFolder(folder, then(describe, v1.Compose(before))), range(6))
    for (ours, _), (theirs, _) in zip(DataLoader(dataset), data.DataLoader(dataset)):
        assert ours[0] == theirs[0]
        assert_same(ours[1:], theirs[1:])
    assert daemon.status()["samples"] == 6


@pytest.mark.parametrize(("before", "shape"), [([], (20, 24)), ([v1.PILToTensor()], (1, 20, 24))])
def test_grey_images_stay_grey(folder, before, shape):
    transform = then(describe, v1.Compose([SIZED, *before]))
    loader = DataLoader(ImageFolder(folder, transform), 50, color="gray")
    assert next(iter(loader))[0][1].shape == (50, *shape)


def test_one_warning_names_the_split(folder):
    dataset = ImageFolder(folder, v1.Compose([SIZED, identity, v1.ToTensor()]))
    with pytest.raises(stoker.UnsupportedError, match="no step like identity"):
        DataLoader(dataset, strict=True)
    with pytest.warns(stoker.LoaderWarning, match="before identity.*in one worker") as caught:
        loader = DataLoader(dataset, 25, num_workers=1)
    assert len(caught) == 1
    assert_same([*loader, *loader], [*data.DataLoader(dataset, 25)] * 2)


def draw(image):
    return torch.tensor([random.random(), np.random.rand(), torch.rand(1).item(), image.mean()])


def drawing(folder, batch_size=8, seed=3, **options):
    before = v1.Compose([v1.RandomResizedCrop(8), v1.ToTensor()])
    return DataLoader(numbered(folder, then(draw, before)), batch_size, seed=seed, **options)


def test_draws_depend_on_seed_epoch_and_position_alone(folder):
    loader = drawing(folder)
    first, second = images(loader), images(loader)
    others = [second, images(drawing(folder, seed=4))]
    assert len(torch.cat([first, *others])[:, :3].unique()) == 3 * 150
    for options in [{"num_workers": 2}, {"num_workers": 1, "persistent_workers": True}]:
        with drawing(folder, 7, **options) as loader:
            assert_same([images(loader), images(loader)], [first, second])
    for rank in range(2):
        shard = drawing(folder, distributed=True, rank=rank, world_size=2)
        assert torch.equal(images(shard), first[rank::2])


@either_place
def test_the_trainers_generators_move_as_without_the_step(folder, workers):
    def draws_after(loader):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        return [draw(torch.zeros(1)) for _ in loader]

    plain = DataLoader(numbered(folder), 8)
    assert_same(draws_after(drawing(folder, num_workers=workers)), draws_after(plain))


def test_resuming_leaves_out_what_the_workers_were_ahead(folder):
    loader = drawing(folder, num_workers=2)
    done = list(itertools.islice(loader, 2))
    assert not multiprocessing.active_children()
    resumed = drawing(folder, 5, seed=9, num_workers=1)
    resumed.load_state_dict(loader.state_dict())
    assert torch.equal(images([*done, *resumed]), images(drawing(folder)))


def mark_worker(number):
    data.get_worker_info().dataset.transform.transforms[1].lambd.number = number


class Whereabouts:
    number = -1

    def __call__(self, image):
        return torch.tensor([self.number, os.getpid()])


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_are_set_up_kept_and_ended(folder, persistent):
    dataset = numbered(folder, then(Whereabouts()))
    options = {"worker_init_fn": mark_worker, "persistent_workers": persistent}
    with DataLoader(dataset, 8, num_workers=2, **options) as loader:
        early = next(iter(loader))[0]
        whole = list(loader)
        assert labels(whole) == list(range(50))
        assert set(images(whole)[:, 0].tolist()) == {0, 1}
        assert torch.equal(early, whole[0][0]) == persistent
        dataset.transform = then(Whereabouts())
        assert not torch.equal(next(iter(loader))[0], whole[0][0])
    assert not multiprocessing.active_children()


def test_a_look_at_another_pass_leaves_persistent_workers_alone(folder):
    with drawing(folder, 20, num_workers=1, persistent_workers=True) as loader:
        seen = [(batch, next(iter(loader)))[0] for batch in loader]
    assert_same(seen, drawing(folder, 20))


def test_spawned_workers(folder):
    dataset = numbered(folder, then(torch.neg))
    ours = DataLoader(dataset, 25, num_workers=1, multiprocessing_context="spawn")
    assert_same(ours, data.DataLoader(dataset, 25))


def reject_five(samples):
    if any(label == 5 for _, label in samples):
        raise KeyError("five")
    return data.default_collate(samples)


@either_place
def test_an_exception_costs_its_batch(folder, workers):
    loader = DataLoader(numbered(folder), 4, collate_fn=reject_five, num_workers=workers)
    batches = iter(loader)
    next(batches)
    with pytest.raises(KeyError, match="five"):
        next(batches)
    assert labels([next(batches)]) == [8, 9, 10, 11]
    assert loader.state_dict()["position"] == 12
    assert labels(batches) == list(range(12, 50))


def test_a_dead_worker_is_an_error(folder):
    loader = DataLoader(
        numbered(folder, then(lambda _: os._exit(3))), sampler=[0], num_workers=1, **FORK
    )
    with pytest.raises(RuntimeError, match="exited unexpectedly"):
        next(iter(loader))


def test_a_pass_survives_a_time_out(folder):
    go = multiprocessing.get_context("fork").Event()
    dataset = numbered(folder, then(lambda _: go.wait()))
    batches = iter(DataLoader(dataset, sampler=[7], num_workers=1, timeout=0.2, **FORK))
    with pytest.raises(RuntimeError, match="timed out"):
        next(batches)
    go.set()
    seen = []
    for _ in range(100):  # a busy machine may time out again
        with contextlib.suppress(RuntimeError):
            seen += batches
    assert labels(seen) == [7]


@either_place
def test_bad_files_are_raised_in_their_turn(tmp_path, workers):
    make_folder(tmp_path, 16, classes=1)
    for name in "000005.jpg", "000009.jpg":
        (tmp_path / "class000" / name).write_bytes(b"")
    dataset = numbered(tmp_path, then(identity))
    batches, seen = iter(DataLoader(dataset, 4, num_workers=workers, seed=1)), []
    for name in "000005", "000009":
        seen.append(next(batches))
        with pytest.raises(stoker.SampleError, match=name):
            next(batches)
    seen += batches
    with pytest.warns(stoker.LoaderWarning, match="takes its place"):
        assert_same(seen, DataLoader(dataset, 4, num_workers=workers, seed=1, on_error="replace"))


@either_place
@pytest.mark.parametrize("collate_fn", [lambda batch: tuple(zip(*batch)), identity])
def test_a_collate_fn_gets_samples_of_any_size(daemon, folder, workers, collate_fn):
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    dataset = ImageFolder(folder, transform, lambda label: {"labels": torch.tensor([label])})
    ours = list(DataLoader(dataset, 20, collate_fn=collate_fn, num_workers=workers, strict=True))
    assert_same(ours, data.DataLoader(dataset, 20, collate_fn=collate_fn))
    assert type(ours[0][0][0]) is tv_tensors.Image
    assert ours[0][0][0].is_shared() == bool(workers and collate_fn is identity)
    assert daemon.status()["samples"] == 50


def test_a_collate_fn_gets_pillow_images_or_stokers_views(folder):
    dataset = ImageFolder(folder)
    (ours,) = DataLoader(dataset, 50, collate_fn=identity, strict=True)
    assert [(image.tobytes(), n) for image, n in ours] == [(x.tobytes(), n) for x, n in dataset]
    steps = [ops.Views([ops.RandomCrop(5), ops.RandomCrop(7)])]
    options = {"transform": steps, "seed": 1, "dtype": torch.bfloat16, "num_workers": 1}
    by_sample = DataLoader(dataset, 50, collate_fn=identity, **options)
    stacked = DataLoader(dataset, 50, **options)
    assert_same(map(data.default_collate, by_sample), stacked)


def test_a_random_collate_fn_does_not_depend_on_the_workers(folder):
    def mix(samples):
        return v2.MixUp(num_classes=3)(*data.default_collate(samples))

    dataset = ImageFolder(folder, FIXED)
    assert_same(*(DataLoader(dataset, 20, collate_fn=mix, seed=1, num_workers=n) for n in (0, 2)))


def test_a_collate_fn_gets_samples_that_the_daemon_has_mixed(folder):
    options = {"transform": [ops.CenterCrop(9), ops.MixUp(num_classes=3)], "shuffle": True}
    by_sample, stacked = (
        DataLoader(ImageFolder(folder), 25, generator=seeded(), **options, **extra)
        for extra in ({"collate_fn": identity}, {})
    )
    assert_same(map(data.default_collate, by_sample), stacked)


def test_a_lack_of_shared_memory_is_an_error(folder, monkeypatch):
    def refuse(size):
        raise RuntimeError("no space left")

    monkeypatch.setattr(torch.UntypedStorage, "_new_shared", refuse)
    batches = iter(DataLoader(numbered(folder, then(identity)), sampler=[0], num_workers=1))
    with pytest.raises(RuntimeError, match="no space left"):
        next(batches)
    assert list(batches) == []
