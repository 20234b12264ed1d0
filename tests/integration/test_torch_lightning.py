"""stoker.torch.DataLoader under the real Lightning."""

import importlib

import pytest
import torch
from torch.utils import data

from stoker.torch import DataLoader
from stoker.torch.timm import create_loader
from torch_loading import MARKS, RANDOM, assert_same, numbered, seeded
from torch_training import EPOCHS, in_ranks, served

pytestmark = [*MARKS, pytest.mark.filterwarnings("ignore:::lightning")]


@pytest.fixture(scope="module")
def lit():
    return importlib.import_module("lightning_training")


def assert_resumes(lit, daemon, directory, make, save, only=None, **options):
    """From each checkpoint, a run takes the steps that were left and ends with the same weights."""
    steps, final = lit.fit(make, save={"dirpath": directory, **save}, **options)
    saved = sorted(int(path.stem.removeprefix("step=")) for path in directory.glob("*.ckpt"))
    assert len(saved) >= EPOCHS
    for done in only or [each for each in saved if each < len(steps)]:
        with served(daemon, sum(len(step[2]) for step in steps[done:])):
            rest, weights = lit.fit(make, resume=directory / f"step={done}.ckpt", **options)
        assert rest == steps[done:], f"resumed after step {done}"
        assert weights == final, f"resumed after step {done}"
    return steps


@pytest.mark.parametrize("estimate", [False, True])
def test_a_resumed_run_ends_with_the_same_weights(lit, daemon, folder, tmp_path, estimate):
    """Step 4 is the last of its epoch."""

    def make():
        return DataLoader(numbered(folder, RANDOM), 16, shuffle=True)

    save = {"every_n_train_steps": 1}
    assert_resumes(lit, daemon, tmp_path, make, save, only=[2, 4], dropout=0.2, estimate=estimate)


def test_a_look_at_the_first_batch_does_not_lose_the_position(lit, daemon, folder, tmp_path):
    def make():
        loader = DataLoader(numbered(folder, RANDOM), 16, shuffle=True)
        next(iter(loader))
        return loader

    assert_resumes(lit, daemon, tmp_path, make, {"every_n_train_steps": 1}, only=[2])


@pytest.mark.parametrize(("seed", "different"), [(None, 3), (7, 1)])
def test_each_validation_is_augmented_afresh_unless_there_is_a_seed(lit, folder, seed, different):
    model, loader = lit.Model(0), DataLoader(numbered(folder, RANDOM), 50, seed=seed)
    seen = set()
    model.validation_step = lambda batch: seen.add(batch[0].numpy().tobytes())
    for _ in range(3):
        lit.trainer().validate(model, loader, verbose=False)
    assert len(seen) == different


def test_timms_loader_still_normalizes_when_it_has_been_rebuilt(lit, folder):
    options = {"device": torch.device("cpu"), "num_workers": 0, "cache": "none"}
    loader = create_loader(numbered(folder), (3, 16, 16), 25, **options)
    rebuilt = lit.rebuild(loader, data.SequentialSampler(range(50)))
    assert rebuilt is not loader and rebuilt.cache == "none"
    assert_same(rebuilt, loader)


ORDERS = {
    "shuffle": lambda dataset: {"shuffle": True},
    "in order": lambda dataset: {},
    "generator": lambda dataset: {"shuffle": True, "generator": seeded(), "drop_last": True},
    "weighted": lambda dataset: {"sampler": data.WeightedRandomSampler(range(50), 40)},
    "sharded": lambda dataset: {"sampler": data.DistributedSampler(dataset, 1, 0)},
    "distributed": lambda _: {"shuffle": True, "distributed": True, "rank": 0, "world_size": 1},
}


@pytest.mark.heavy
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("when", ["step", "epoch", "limited", "validated"])
@pytest.mark.parametrize("estimate", [False, True])
def test_resuming_from_every_checkpoint(lit, daemon, folder, tmp_path, order, when, estimate):
    dataset = numbered(folder, RANDOM)

    def make():
        return DataLoader(dataset, 16, **ORDERS[order](dataset))

    save = {"every_n_train_steps": 1} if when in ("step", "limited") else {}
    options = {
        "limited": {"limit_train_batches": 2},
        "validated": {"val": lambda: DataLoader(numbered(folder), 25), "val_check_interval": 0.5},
    }
    assert_resumes(lit, daemon, tmp_path, make, save, estimate=estimate, **options.get(when, {}))


@pytest.mark.heavy
@pytest.mark.parametrize("estimate", [False, True])
@pytest.mark.parametrize("save", [{}, {"every_n_train_steps": 1}], ids=["epoch", "step"])
def test_resuming_with_a_new_loader_for_each_epoch(lit, daemon, folder, tmp_path, save, estimate):
    def make():
        return DataLoader(numbered(folder, RANDOM), 16, shuffle=True, seed=7)

    options = {"hook": True, "reload_dataloaders_every_n_epochs": 1, "estimate": estimate}
    assert_resumes(lit, daemon, tmp_path, make, save, **options)


@pytest.mark.heavy
@pytest.mark.parametrize("accumulate", [1, 3])
def test_order_schedule_and_weights_are_those_from_pytorchs_loader(lit, daemon, folder, accumulate):
    def fit(kind):
        def make():
            return kind(numbered(folder), 8, shuffle=True, generator=seeded())

        return lit.fit(make, accumulate_grad_batches=accumulate)

    with served(daemon, 50 * EPOCHS):
        ours = fit(DataLoader)
    assert ours == fit(data.DataLoader)


@pytest.mark.heavy
@pytest.mark.parametrize("way", ["rebuilt", "rebuilt from a hook", "sampler", "distributed"])
def test_ddp_shards_once_and_resumes(lit, daemon, folder, tmp_path, way):
    def make():
        dataset = numbered(folder, RANDOM)
        if way == "sampler":
            return DataLoader(dataset, 8, sampler=data.DistributedSampler(dataset), strict=True)
        return DataLoader(dataset, 8, shuffle=True, distributed=way == "distributed", strict=True)

    def rank(_):
        save, options = {"every_n_train_steps": 1}, {"ranks": 2, "hook": "hook" in way}
        return assert_resumes(lit, daemon, tmp_path, make, save, only=[2, 4, 7], **options)

    ranks = in_ranks(2, rank)
    epochs = [
        [index for steps in ranks for at, _, batch in steps if at == epoch for index in batch]
        for epoch in range(EPOCHS)
    ]
    assert all(sorted(seen) == list(range(50)) for seen in epochs)
    assert len(set(map(tuple, epochs))) == EPOCHS


@pytest.mark.heavy
def test_ddp_trains_as_with_pytorchs_loader_and_predicts_each_sample_once(lit, daemon, folder):
    def rank(_):
        def fit(kind):
            return lit.fit(lambda: kind(numbered(folder), 8, shuffle=True), ranks=2)

        assert fit(DataLoader) == fit(data.DataLoader)
        loader = DataLoader(data.Subset(numbered(folder), range(49)), 8, dtype=torch.float16)
        return lit.trainer(2).predict(lit.Model(0), loader)

    with served(daemon, 50 * EPOCHS + 49):
        ranks = in_ranks(2, rank)
    assert sorted(index for each in ranks for batch in each for index in batch) == list(range(49))
