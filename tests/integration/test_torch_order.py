"""The orders and saved states of stoker.torch.DataLoader."""

import itertools
import json
import shutil

import pytest
import torch
from torch.utils import data
from torchvision.datasets import ImageFolder

import stoker
from stoker import ops
from stoker.torch import DataLoader
from torch_loading import (
    FIXED,
    MARKS,
    RANDOM,
    assert_same,
    every_way,
    images,
    labels,
    numbered,
    seeded,
)

pytestmark = MARKS


ORDERS = {
    "shuffle": lambda dataset: {"batch_size": 8, "shuffle": True},
    "generator": lambda dataset: {"batch_size": 8, "shuffle": True, "generator": seeded()},
    "drop last": lambda dataset: {"batch_size": 8, "shuffle": True, "drop_last": True},
    "one short batch": lambda dataset: {"batch_size": 64, "drop_last": True},
    "weighted": lambda dataset: {
        "batch_size": 8,
        "sampler": data.WeightedRandomSampler(range(50), 130, generator=seeded()),
    },
    "list": lambda dataset: {"batch_size": 2, "sampler": [3, 3, -1, 0, 7]},
    "tensor": lambda dataset: {"batch_size": 2, "sampler": torch.tensor([9, 1, 4])},
    "batches": lambda dataset: {"batch_sampler": [[4], [1, 2, 3, 49, 1], [0, 9]]},
    "distributed": lambda dataset: {
        "batch_size": 8,
        "sampler": data.DistributedSampler(dataset, 3, 2),
    },
    "persistent": lambda dataset: {
        "batch_size": 8,
        "shuffle": True,
        "num_workers": 1,
        "persistent_workers": True,
    },
}


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_is_pytorchs(folder, order):
    dataset = numbered(folder)

    def three_epochs(kind):
        torch.manual_seed(3)
        loader = kind(dataset, **ORDERS[order](dataset))
        return [*loader, *loader, *loader], len(loader), torch.rand(1)

    ours, theirs = three_epochs(DataLoader), three_epochs(data.DataLoader)
    assert_same(ours[0], theirs[0])
    assert ours[1:] == theirs[1:]


def test_the_seed_comes_from_the_generator_or_from_torch(folder):
    def epoch(torch_seed, **options):
        torch.manual_seed(torch_seed)
        return images(DataLoader(ImageFolder(folder, RANDOM), 8, **options))

    assert torch.equal(epoch(0), epoch(0))
    assert not torch.equal(epoch(0), epoch(1))
    assert torch.equal(epoch(0, generator=seeded()), epoch(1, generator=seeded()))
    assert not torch.equal(epoch(0, generator=seeded(1)), epoch(0, generator=seeded(2)))
    assert torch.equal(epoch(0, seed=2**64 - 1), epoch(1, seed=2**64 - 1))


def test_a_samplers_epoch_and_rank_decide_the_augmentation(folder):
    dataset = ImageFolder(folder, RANDOM)
    steps = [ops.RandomResizedCrop(16), ops.RandomHorizontalFlip()]
    whole = stoker.Loader(
        stoker.ImageFolder(folder), steps, batch_size=50, seed=4, dtype="float32", layout="NCHW"
    )
    whole.set_epoch(6)
    expected = torch.from_dlpack(next(iter(whole)).images)
    for rank in range(2):
        sampler = data.DistributedSampler(dataset, 2, rank, shuffle=False)
        loader = DataLoader(dataset, 8, sampler=sampler, seed=4)
        sampler.set_epoch(6)
        assert torch.equal(images(loader), expected[rank::2])
    with pytest.warns(stoker.LoaderWarning, match="call sampler.set_epoch"):
        assert torch.equal(images(loader), expected[1::2])


@every_way
@pytest.mark.parametrize("pad", [True, False])
def test_distributed_shards_and_advances_by_itself(folder, transform, pad):
    dataset = numbered(folder, transform)
    for rank in range(3):
        loader = DataLoader(dataset, 8, True, distributed=True, rank=rank, world_size=3, pad=pad)
        sampler = data.DistributedSampler(dataset, 3, rank)
        for epoch in range(2):
            sampler.set_epoch(epoch)
            batches = list(loader)
            assert labels(batches) == list(sampler)[: 16 if rank == 2 and not pad else 17]
            assert len(batches) == len(loader)


def test_distributed_takes_its_ranks_from_the_process_group(folder, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dataset = numbered(folder)
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        assert labels(DataLoader(dataset, 8, distributed=True)) == list(range(50))
    finally:
        torch.distributed.destroy_process_group()


def test_an_endless_sampler(folder, monkeypatch):
    monkeypatch.setattr(stoker.torch._loader, "_LEAST_CHUNK", 1)

    def make():
        endless = itertools.cycle([0, 1, 2, 3])
        return DataLoader(numbered(folder, RANDOM), 20, sampler=endless, seed=1)

    loader = make()
    batches = iter(loader)
    first = list(itertools.islice(batches, 12))
    assert labels(first) == [0, 1, 2, 3] * 60
    assert len({batch[0].numpy().tobytes() for batch in first}) == 12
    resumed = make()
    resumed.load_state_dict(loader.state_dict())
    assert_same(itertools.islice(resumed, 6), itertools.islice(batches, 6))


def test_a_look_at_another_pass_does_not_cut_this_one_short(folder):
    dataset = numbered(folder, RANDOM)
    loader = DataLoader(dataset, 8, seed=1)
    seen = []
    for batch in loader:
        seen.append(batch)
        assert labels([next(iter(loader))]) == list(range(8))
    assert_same(seen, DataLoader(dataset, 8, seed=1))


# ---- Saved state ----


@every_way
@pytest.mark.parametrize("order", ["generator", "weighted", "batches", "distributed"])
@pytest.mark.parametrize("steps", [0, 2, 3, 100])
def test_resuming_gives_the_unbroken_run(folder, transform, order, steps):
    dataset = numbered(folder, RANDOM if transform is FIXED else transform)

    def make(torch_seed):
        torch.manual_seed(torch_seed)
        return DataLoader(dataset, **ORDERS[order](dataset))

    def run(loader, epochs):
        for epoch in epochs:
            loader.set_epoch(epoch)
            yield from loader

    unbroken = list(run(make(0), range(3)))
    loader = make(0)
    done = list(run(loader, [0]))
    loader.set_epoch(1)
    done += itertools.islice(loader, steps)
    state = json.loads(json.dumps(loader.state_dict()))
    resumed = make(1)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    assert_same([*done, *run(resumed, range(state["epoch"], 3))], unbroken)


@every_way
def test_resuming_a_shuffle_from_torchs_own_generator(folder, transform):
    dataset = numbered(folder, transform)
    loader = DataLoader(dataset, 8, shuffle=True)
    batches = iter(loader)
    next(batches)
    resumed = DataLoader(dataset, 5, shuffle=True)
    resumed.load_state_dict(loader.state_dict())
    assert labels(resumed) == labels(batches)


@every_way
def test_a_resumed_run_draws_from_torchs_own_generator_as_an_unbroken_one(folder, transform):
    def rest(batches, loader):
        return [(labels([each]), torch.rand(1).item()) for each in itertools.chain(batches, loader)]

    loader, resumed = (DataLoader(numbered(folder, transform), 16, True) for _ in range(2))
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    unbroken = rest(batches, loader)
    resumed.load_state_dict(state)
    assert rest(resumed, resumed) == unbroken


def test_an_epoch_that_is_told_to_a_plain_sampler_is_followed_once(folder):
    told, twin = (DataLoader(numbered(folder, RANDOM), 50, seed=1) for _ in range(2))
    told.sampler.set_epoch(4)
    twin.set_epoch(4)
    assert_same([*told, *told], [*twin, *twin])
    assert told.state_dict()["epoch"] == 6


def test_resuming_on_another_world_size(folder):
    dataset = numbered(folder, RANDOM)

    def ranks(count):
        options = {"distributed": True, "world_size": count, "pad": False, "seed": 8}
        return [DataLoader(dataset, 4, True, rank=rank, **options) for rank in range(count)]

    def pixels(batches):
        return [(int(y), x.numpy().tobytes()) for batch in batches for x, y in zip(*batch)]

    before, after = ranks(2), ranks(3)
    seen = [each for loader in before for each in pixels(itertools.islice(loader, 2))]
    assert before[0].state_dict() == before[1].state_dict()
    for loader in after:
        loader.load_state_dict(before[0].state_dict())
        seen += pixels(loader)
    assert sorted(seen) == sorted(pixels(ranks(1)[0]))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda samples: samples[1:], "it had 50 samples, and now has 49"),
        (lambda samples: [(path, 0) for path, _ in samples], "their labels differ"),
        (lambda samples: [samples[1], samples[0], *samples[2:]], "renamed, moved or exchanged"),
    ],
)
def test_a_state_says_how_the_dataset_has_changed(folder, change, reason):
    state, dataset = DataLoader(ImageFolder(folder, FIXED)).state_dict(), ImageFolder(folder, FIXED)
    dataset.samples = change(dataset.samples)
    with pytest.raises(stoker.ArgumentError, match=reason):
        DataLoader(dataset).load_state_dict(state)
    del state["samples"], state["labels"]
    with pytest.raises(stoker.ArgumentError, match="added, removed, renamed or relabelled"):
        DataLoader(dataset).load_state_dict(state)


def test_a_wrong_state_is_refused(folder, tmp_path):
    loader = DataLoader(ImageFolder(folder, FIXED), 8)
    state = loader.state_dict()
    DataLoader(ImageFolder(shutil.copytree(folder, tmp_path / "copy"), FIXED)).load_state_dict(
        state
    )
    with pytest.raises(stoker.ArgumentError, match="another dataset"):
        DataLoader(numbered(folder)).load_state_dict(state)
    for change in ({"version": 2}, {"position": -1}, {"epoch": None}, {"order_rng": "AAAA"}):
        with pytest.raises(stoker.ArgumentError, match=next(iter(change))):
            loader.load_state_dict({**state, "epoch": 5, **change})
    assert loader.state_dict() == state
