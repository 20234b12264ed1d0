"""Every sample comes once per epoch, however the epoch is cut, left or resumed."""

import itertools
import json
import math
import shutil

import numpy as np
import pytest

import stoker
from helpers import digest, indices_of, make_folder, samples, wait_until
from stoker import ops

STEPS = [ops.RandomResizedCrop(8), ops.RandomHorizontalFlip()]


@pytest.fixture
def dataset(daemon, folder):
    return stoker.ImageFolder(folder)


def shuffled(dataset, batch_size=8, **options):
    return stoker.Loader(dataset, STEPS, batch_size=batch_size, **{"shuffle": True, **options})


def ranks(dataset, world_size, **options):
    return [shuffled(dataset, rank=r, world_size=world_size, **options) for r in range(world_size)]


def interleave(shares):
    """Undoes the dealing of positions to ranks."""
    rows = itertools.zip_longest(*shares)
    return [each for row in rows for each in row if each is not None]


def test_without_shuffling_the_order_is_the_listing(dataset):
    batches = list(shuffled(dataset, shuffle=False))
    assert indices_of(batches) == list(range(50))
    assert np.concatenate([batch.labels for batch in batches]).tolist() == dataset.targets
    assert [len(batch) for batch in batches] == [8] * 6 + [2]


@pytest.mark.parametrize("size", [1, 2, 7, 16, 33])
@pytest.mark.parametrize("pad", [True, False])
def test_every_sample_comes_once(daemon, tmp_path, size, pad):
    dataset = stoker.ImageFolder(make_folder(tmp_path, size, size=(16, 16)))
    whole = indices_of(shuffled(dataset))
    assert sorted(whole) == list(range(size))

    for batch_size, world_size in itertools.product([1, 4, 16, 64], [1, 2, 3, 8]):
        shares = []
        for rank, loader in enumerate(ranks(dataset, world_size, batch_size=batch_size, pad=pad)):
            count = math.ceil(size / world_size) if pad else len(range(rank, size, world_size))
            batches = list(loader)
            assert len(batches) == len(loader) == math.ceil(count / batch_size)
            assert sum(map(len, batches)) == count
            assert all(len(batch) == batch_size for batch in batches[:-1])
            for batch in batches:
                assert batch.labels.tolist() == [dataset.targets[i] for i in batch.indices]
            shares.append(indices_of(batches))
        assert interleave(shares) == whole


@pytest.mark.parametrize(("batch_size", "world_size"), [(8, 1), (50, 1), (51, 1), (4, 3), (17, 3)])
def test_drop_last_leaves_only_full_batches(dataset, batch_size, world_size):
    kept = ranks(dataset, world_size, batch_size=batch_size)
    dropping = ranks(dataset, world_size, batch_size=batch_size, drop_last=True)
    for whole, loader in zip(kept, dropping):
        full = [batch.indices.tolist() for batch in whole if len(batch) == batch_size]
        assert [batch.indices.tolist() for batch in loader] == full
        assert len(loader) == len(full)


def test_each_pass_is_the_next_epoch(dataset):
    loader = shuffled(dataset)
    epochs = [indices_of(loader) for _ in range(4)]
    assert len(set(map(tuple, epochs))) == 4
    loader.set_epoch(2)
    assert [indices_of(loader), indices_of(loader)] == epochs[2:]
    assert indices_of(shuffled(dataset, seed=1)) not in epochs


def test_a_pass_takes_its_epoch_at_its_first_next(dataset):
    reference = shuffled(dataset)
    epochs = [indices_of(reference) for _ in range(3)]
    loader = shuffled(dataset)
    iter(loader)
    assert indices_of(loader) == epochs[0]
    early = iter(loader)
    loader.set_epoch(2)
    assert indices_of(early) == epochs[2]


def test_leaving_early_still_advances_the_epoch(dataset):
    reference = shuffled(dataset)
    epochs = [digest(reference) for _ in range(12)]
    loader = shuffled(dataset)
    for epoch in range(0, 12, 2):
        assert len(list(itertools.islice(loader, 1 + epoch // 2))) == 1 + epoch // 2
        assert digest(loader) == epochs[epoch + 1]


def test_an_ended_iterator_leaves_the_new_pass_alone(dataset):
    reference = shuffled(dataset)
    reference.set_epoch(2)
    loader = shuffled(dataset)
    ended, dropped, new = iter(loader), iter(loader), iter(loader)
    next(ended), next(dropped)
    batches = [next(new)]
    assert list(ended) == []
    del dropped
    assert digest([*batches, *new]) == digest(reference)
    assert list(new) == []


def test_dropping_the_iterator_withdraws_its_batches(daemon, dataset):
    with shuffled(dataset) as loader:
        batches = iter(loader)
        next(batches)
        stream, number = loader._stream, batches._number
        del batches
        assert stream.next(number) is None
        wait_until(lambda: daemon.status()["streams"][0]["slots_held"] == 0, "no slot is held")
        assert loader.state_dict()["position"] == 8


def test_two_loaders_in_one_process(dataset, tmp_path):
    other = stoker.ImageFolder(make_folder(tmp_path, 21, seed=1))
    first, second = shuffled(dataset), shuffled(other, batch_size=3)
    together = list(zip(first, second))
    assert digest(pair[0] for pair in together) == digest(shuffled(dataset))
    assert digest(pair[1] for pair in together) == digest(shuffled(other))


def test_validation_in_the_middle_of_an_epoch(dataset):
    validation = shuffled(dataset, shuffle=False)
    seen = []
    for batch in shuffled(dataset):
        seen.append(batch)
        assert indices_of(validation) == list(range(50))
    assert digest(seen) == digest(shuffled(dataset))


@pytest.mark.parametrize(("before", "after"), [(1, 1), (1, 4), (4, 1), (2, 3), (3, 2), (4, 16)])
@pytest.mark.parametrize("pad", [True, False])
def test_resuming_on_another_world_size(dataset, before, after, pad):
    reference = shuffled(dataset, seed=9)
    reference.set_epoch(3)
    epochs = [samples(reference), samples(reference)]

    shares, states = [], []
    for loader in ranks(dataset, before, batch_size=5, seed=9, pad=pad):
        loader.set_epoch(3)
        shares.append(samples(itertools.islice(loader, 2)))
        states.append(loader.state_dict())
    assert all(state == states[0] for state in states)

    resumed = ranks(dataset, after, batch_size=3, pad=pad)
    for loader in resumed:
        loader.load_state_dict(json.loads(json.dumps(states[0])))
        loader.set_epoch(3)
    rest = [list(loader) for loader in resumed]
    assert interleave(shares) + interleave(map(samples, rest)) == epochs[0]
    assert not pad or len(set(map(len, rest))) == 1
    assert interleave(map(samples, resumed)) == epochs[1]


@pytest.mark.parametrize("pad", [True, False])
def test_the_state_is_equal_on_all_ranks_at_every_step(dataset, pad):
    histories = []
    for loader in ranks(dataset, 4, pad=pad):
        states = [loader.state_dict(), *(loader.state_dict() for _ in loader)]
        histories.append([*states, loader.state_dict()])
    assert all(history == histories[0] for history in histories)
    assert [state["position"] for state in histories[0][:2]] == [0, 32]


@pytest.mark.parametrize("steps", [0, 1, 6, 7, 8])
def test_resuming_at_any_step_gives_the_unbroken_run(dataset, steps):
    def run_to_the_end(loader):
        first = loader.state_dict()["epoch"]
        return [each for _ in range(first, 2) for each in samples(loader)]

    loader = shuffled(dataset, seed=2**64 - 1)
    done = samples(itertools.islice(loader, steps))
    resumed = shuffled(dataset)
    resumed.load_state_dict(loader.state_dict())
    assert resumed.state_dict() == loader.state_dict()
    assert done + run_to_the_end(resumed) == run_to_the_end(shuffled(dataset, seed=2**64 - 1))


def test_another_epoch_forgets_a_loaded_position(dataset):
    loader = shuffled(dataset)
    batches = iter(loader)
    next(batches)
    loader.load_state_dict(loader.state_dict())
    assert list(batches) == []
    loader.set_epoch(1)
    assert len(indices_of(loader)) == 50


def test_a_state_fits_a_copy_of_the_dataset_and_no_other(dataset, folder, tmp_path):
    loader = shuffled(dataset)
    next(iter(loader))
    copy = shutil.copytree(folder, tmp_path / "copy")
    moved = shuffled(stoker.ImageFolder(copy))
    moved.load_state_dict(loader.state_dict())
    assert indices_of(moved) == indices_of(shuffled(dataset))[8:]

    (copy / "class000" / "000000.jpg").rename(copy / "class000" / "000000b.jpg")
    changed = shuffled(stoker.ImageFolder(copy))
    with pytest.raises(stoker.ArgumentError, match="dataset"):
        changed.load_state_dict(loader.state_dict())
    assert len(indices_of(changed)) == 50


class Rotating:
    """Starts at the sample whose index is its epoch."""

    def __init__(self):
        self.epoch = 0

    def set_epoch(self, epoch):
        self.epoch = int(epoch)

    def __iter__(self):
        return iter(range(self.epoch, self.epoch + 4))


def test_a_samplers_epoch_wins_after_a_peek(dataset):
    sampler = Rotating()
    with stoker.Loader(dataset, STEPS, batch_size=2, sampler=sampler) as loader:
        next(iter(loader))
        for epoch in (0, 1, 2, 2):
            sampler.set_epoch(epoch)
            assert indices_of(loader)[0] == epoch
        state = loader.state_dict()
        assert indices_of(loader)[0] == 3  # left alone, it advances
        sampler.set_epoch(0)
        loader.load_state_dict(state)
        assert indices_of(loader)[0] == 3
