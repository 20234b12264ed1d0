"""Changing the batch size, in mid-epoch too."""

import itertools
import random

import pytest
import torch
from torchvision import transforms as v1

import helpers
import stoker
from stoker import ops
from stoker.torch import DataLoader
from torch_loading import FIXED, FOREIGN, MARKS, RANDOM, every_way, images, labels, numbered, seeded

pytestmark = MARKS

STEPS = [ops.RandomResizedCrop(16), ops.RandomHorizontalFlip()]
SIZES = [4, 9, 1, 1, 6]


def resizing(loader, sizes=SIZES):
    """A pass in which the batches have these sizes, and then all the last."""
    loader.set_batch_size(sizes[0])
    later = iter(sizes[1:])
    for batch in loader:
        yield batch
        loader.set_batch_size(next(later, sizes[-1]))


def cut(count, drop_last=False, sizes=SIZES):
    lengths = []
    for size in itertools.chain(sizes, itertools.repeat(sizes[-1])):
        if count == 0 or (drop_last and count < size):
            return lengths
        lengths.append(min(size, count))
        count -= lengths[-1]


def contents(batches):
    return [
        (index, valid, image.tobytes())
        for batch in batches
        for index, valid, image in zip(batch.indices, batch.valid, helpers.images_of([batch]))
    ]


def plain(folder, steps=STEPS, **options):
    return stoker.Loader(stoker.ImageFolder(folder), steps, **{"batch_size": 5, **options})


# ---- stoker.Loader ----


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(
    "order",
    [
        {"shuffle": True},
        {"shuffle": True, "rank": 2, "world_size": 3},
        {"rank": 2, "world_size": 3, "pad": False},
        {"weights": "balanced", "epoch_size": 41, "rank": 1, "world_size": 2},
        {"shuffle": True, "repeats": 3},
        {"sampler": [7, 7, *range(30)]},
    ],
    ids="-".join,
)
def test_only_the_cuts_change(folder, order, drop_last):
    with plain(folder, **order) as steady, plain(folder, drop_last=drop_last, **order) as loader:
        for _ in range(2):
            expected, batches = contents(steady), list(resizing(loader))
            lengths = cut(len(expected), drop_last)
            assert list(map(len, batches)) == lengths
            assert contents(batches) == expected[: sum(lengths)]
            assert loader.state_dict() == steady.state_dict()
        assert (loader.batch_size, len(loader)) == (6, len(cut(len(expected), drop_last, [6])))


@pytest.mark.parametrize("pad", [False, True])
def test_the_state_is_equal_on_all_ranks_and_resumes(folder, pad):
    states = []
    for rank in range(3):
        with plain(folder, shuffle=True, rank=rank, world_size=3, pad=pad) as loader:
            states.append([loader.state_dict() for _ in resizing(loader)])
    assert states[0] == states[1] == states[2]
    assert [state["position"] for state in states[0]] == [12, 39, 42, 45, 50]
    with plain(folder, shuffle=True) as loader:
        whole = contents(loader)
        loader.load_state_dict(states[0][1])
        assert contents(resizing(loader)) == whole[39:]


def test_a_smaller_size_uses_what_drop_last_would_have_left(folder):
    with plain(folder, drop_last=True) as loader:
        assert helpers.indices_of(resizing(loader, [30, 10])) == list(range(50))


def test_a_refused_size_changes_nothing(start_daemon, folder):
    socket = start_daemon(memory="8M").socket
    large = v1.Compose([v1.Resize((256, 256)), v1.ToTensor()])
    ours = plain(folder, [ops.Resize((256, 256))], batch_size=2, socket=socket)
    torchs = DataLoader(numbered(folder, large), 2, socket=socket)
    for loader, read in (ours, helpers.indices_of), (torchs, labels):
        with loader:
            batches = iter(loader)
            next(batches)
            for size, error, message in [
                (40, stoker.OutOfMemoryError, "at most"),
                (0, stoker.ArgumentError, "batch_size.* 1"),
                (2**70, stoker.ArgumentError, "batch_size"),
                (2.0, stoker.ArgumentTypeError, "integer"),
            ]:
                with pytest.raises(error, match=message):
                    loader.set_batch_size(size)
            assert (loader.batch_size, len(loader)) == (2, 25)
            assert read([next(batches)]) == [2, 3]


def test_a_batch_sampler_is_not_resized(folder):
    ours = plain(folder, batch_size=None, batch_sampler=[[1, 2]])
    for loader in ours, DataLoader(numbered(folder), batch_sampler=[[1, 2]]):
        with loader, pytest.raises(stoker.ArgumentError, match="batch_sampler makes the batches"):
            loader.set_batch_size(3)
        assert loader.batch_size is None


def test_buckets_are_resized_only_between_epochs(folder):
    steps = [ops.BucketCrop([(16, 32), (24, 24), (32, 16)])]
    with plain(folder, steps) as loader, plain(folder, steps, batch_size=3) as other:
        whole, batches = contents(loader), iter(loader)
        first, state = next(batches), loader.state_dict()
        with pytest.raises(stoker.ArgumentError, match="between epochs"):
            loader.set_batch_size(3)
        assert contents([first, *batches]) == whole

        loader.load_state_dict(state)
        with pytest.raises(stoker.ArgumentError, match="began with other buckets"):
            loader.set_batch_size(3)
        next(iter(loader))  # an epoch that is left early is over too
        loader.set_batch_size(3)
        assert (len(loader), list(map(len, loader))) == (len(other), list(map(len, other)))

        other.load_state_dict(state)
        other.set_batch_size(5)
        assert contents([first, *other]) == whole


# ---- stoker.torch.DataLoader ----


def noisy(image):
    return image + torch.rand(()) + random.random()


def reversed_twice(samples):
    return torch.utils.data.default_collate(samples[::-1][::-1])


NOISY = v1.Compose([RANDOM, v1.Lambda(noisy)])
WORKER = {"num_workers": 1}
PERSISTENT = {"num_workers": 1, "persistent_workers": True}


@pytest.mark.parametrize(
    ("transform", "options"),
    [
        (RANDOM, {}),
        (RANDOM, {"distributed": True, "rank": 1, "world_size": 2}),
        (RANDOM, {"collate_fn": reversed_twice, **PERSISTENT}),
        (NOISY, {}),
        (NOISY, WORKER),
        (FOREIGN, {}),
        (FOREIGN, WORKER),
        (FOREIGN, PERSISTENT),
    ],
)
def test_only_the_cuts_change_in_pytorch(folder, transform, options):
    dataset, sizes = numbered(folder, transform), [9, 14, 4]
    options = {"shuffle": True, "generator": seeded(), **options}
    steady = DataLoader(dataset, 5, **options)
    loader = DataLoader(dataset, 5, **{**options, "generator": seeded()})
    with steady, loader:
        expected, batches = list(steady), list(resizing(loader, sizes))
        assert [len(batch[1]) for batch in batches] == cut(len(loader.sampler), sizes=sizes)
        assert labels(batches) == labels(expected)
        assert torch.equal(images(batches), images(expected))
        assert loader.state_dict() == steady.state_dict()
        assert loader.batch_size == loader.batch_sampler.batch_size == 4
        batches = list(loader)
        assert (len(batches), labels(batches)) == (len(loader), labels(steady))


@every_way
def test_drop_last_follows_the_size_in_pytorch(folder, transform):
    with DataLoader(numbered(folder, transform), drop_last=True, **PERSISTENT) as loader:
        assert labels(resizing(loader, [30, 10])) == list(range(50))
        batches = iter(loader)
        assert labels([next(batches)]) == list(range(10))
        loader.set_batch_size(25)
        assert labels([next(batches)]) == list(range(10, 35))
        state = loader.state_dict()
        assert list(batches) == []
        loader.set_batch_size(7)
        assert list(batches) == []
        loader.load_state_dict(state)
        assert labels(loader) == list(range(35, 49))


@every_way
def test_a_sampler_that_is_read_in_runs_loses_nothing(folder, monkeypatch, transform):
    monkeypatch.setattr(stoker.torch._loader, "_LEAST_CHUNK", 1)
    order, sizes = [index * 7 % 50 for index in range(330)], [20, 20, 20, 20, 13, 150, 30]
    with DataLoader(numbered(folder, transform), sampler=order, drop_last=True, **WORKER) as loader:
        batches = list(resizing(loader, sizes))
    assert [len(batch[1]) for batch in batches] == cut(330, True, sizes)
    assert labels(batches) == order[:303]


def test_a_second_pass_follows_too(folder):
    with DataLoader(numbered(folder, FIXED), 3) as loader:
        first, second = iter(loader), iter(loader)
        next(first), next(first), next(second)
        loader.set_batch_size(2)
        assert labels([next(first), next(second), next(first)]) == [6, 7, 3, 4, 8, 9]


def test_an_iterable_dataset_is_resized_only_between_epochs():
    class Numbers(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(range(6))

    with pytest.warns(stoker.LoaderWarning, match="PyTorch is running"):
        loader = DataLoader(Numbers(), 2)
    batches = iter(loader)
    next(batches)
    with pytest.raises(stoker.ArgumentError, match="between epochs"):
        loader.set_batch_size(3)
    assert list(map(len, batches)) == [2, 2]
    loader.set_batch_size(3)
    assert list(map(len, loader)) == [3, 3]
