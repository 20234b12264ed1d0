"""stoker.torch.prepare under the real Accelerate."""

import importlib
import itertools

import pytest
import torch
from torch.utils import data

import stoker
from stoker.torch import DataLoader, prepare
from torch_loading import FIXED, MARKS, RANDOM, labels, numbered, seeded
from torch_training import EPOCHS, in_ranks, served, small_model, weights

pytestmark = MARKS


@pytest.fixture
def accelerate():
    module = importlib.import_module("accelerate")
    yield module
    module.state.AcceleratorState._reset_state(reset_partial_state=True)
    module.state.GradientState._reset_state()


def start(accelerate, **config):
    config = accelerate.DataLoaderConfiguration(**config)
    return accelerate.Accelerator(cpu=True, dataloader_config=config)


def fit(accelerator, loader, save=None, resume=None, dropout=0.0):
    """Returns each step's epoch, learning rate and samples, and the weights."""
    model = small_model(dropout)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * len(loader))
    model, optimizer, loader, schedule = prepare(accelerator, model, optimizer, loader, schedule)
    if save or resume:
        accelerator.register_for_checkpointing(loader)
    if resume:
        accelerator.load_state(resume)
    steps = []
    for epoch in range(loader.state_dict()["epoch"] if resume else 0, EPOCHS):
        for images, targets in loader:
            steps.append((epoch, schedule.get_last_lr(), targets.tolist()))
            accelerator.backward(torch.nn.functional.cross_entropy(model(images), targets))
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            if save:
                accelerator.save_state(save / str(len(steps)))
    accelerator.wait_for_everyone()
    return steps, weights(model)


def assert_resumes(accelerate, daemon, folder, directory, after, rank=0, **config):
    def run(seed, **options):
        torch.manual_seed(seed + rank)
        loader = DataLoader(numbered(folder, RANDOM), 16, shuffle=True)
        return fit(start(accelerate, **config), loader, dropout=0.2, **options)

    steps, final = run(0, save=directory)
    for done in after:
        with served(daemon, sum(len(step[2]) for step in steps[done:])):
            assert run(10, resume=directory / str(done)) == (steps[done:], final), done


def test_a_resumed_run_ends_with_the_same_weights(accelerate, daemon, folder, tmp_path):
    """Step 4 is the last of its epoch."""
    assert_resumes(accelerate, daemon, folder, tmp_path, [2, 4, 7])


def test_accelerate_never_drops_the_daemon_in_silence(accelerate, daemon, folder):
    accelerator, dataset = start(accelerate), numbered(folder)
    with pytest.warns(stoker.LoaderWarning, match=r"stoker\.torch\.prepare"):
        plain = accelerator.prepare(DataLoader(dataset, 8))
    assert labels(plain) == list(range(50)) and daemon.status()["samples"] == 0

    prepared = prepare(accelerator, DataLoader(dataset, 8))
    assert prepare(accelerator, prepared) is prepared
    with served(daemon, 50):
        assert labels(prepared) == list(range(50))
    with pytest.warns(stoker.LoaderWarning, match="register_for_checkpointing"):
        accelerator.skip_first_batches(prepared, 2)

    for lost in ({"strict": True}, {"dtype": torch.float16}, {"output": vars}):
        with pytest.raises(stoker.UnsupportedError, match=r"stoker\.torch\.prepare"):
            accelerator.prepare(DataLoader(dataset, 8, **lost))
    with pytest.raises(stoker.UnsupportedError, match="dispatch_batches"):
        prepare(start(accelerate, dispatch_batches=True), DataLoader(dataset, 8))


CONFIGS = {
    "default": {},
    "split": {"split_batches": True},
    "seedable": {"use_seedable_sampler": True, "data_seed": 3},
}


@pytest.mark.heavy
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("config", CONFIGS)
def test_ranks_train_as_with_pytorchs_loader_and_resume(
    accelerate, daemon, folder, tmp_path, config, ranks
):
    def work(rank):
        def run(kind):
            torch.manual_seed(0)
            loader = kind(numbered(folder, FIXED), 8, shuffle=True, generator=seeded())
            return fit(start(accelerate, **CONFIGS[config]), loader)

        assert run(DataLoader) == run(data.DataLoader)
        assert_resumes(accelerate, daemon, folder, tmp_path, range(1, 6), rank, **CONFIGS[config])

    with served(daemon, 50 * EPOCHS):
        in_ranks(ranks, work)


@pytest.mark.heavy
@pytest.mark.parametrize("split", [False, True])
def test_validation_is_exact_both_ways(accelerate, daemon, folder, split):
    def work(_):
        accelerator = start(accelerate, split_batches=split)
        loader = DataLoader(numbered(folder), 6, output=lambda batch: [batch.valid, batch.labels])
        valid, gathered = [], []
        for mask, targets in prepare(accelerator, loader):
            valid += targets[mask].tolist()
            gathered += accelerator.gather_for_metrics(targets).tolist()
        assert gathered == list(range(50))
        return valid

    with served(daemon, 50):
        assert sorted(itertools.chain(*in_ranks(3, work))) == list(range(50))


@pytest.mark.heavy
def test_what_would_repeat_or_lose_samples_is_refused(accelerate, folder):
    def work(rank):
        accelerator, dataset = start(accelerate), numbered(folder)
        with pytest.raises(stoker.ArgumentError, match="a second time"):
            prepare(accelerator, DataLoader(dataset, 8, distributed=True))
        with pytest.raises(stoker.ArgumentError, match="disagree on the number of samples"):
            prepare(accelerator, DataLoader(data.Subset(dataset, range(40 + rank)), 8))
        loader = prepare(accelerator, DataLoader(dataset, 8))
        with pytest.raises(stoker.ArgumentError, match="steps of 16 samples cannot go on"):
            loader.load_state_dict({**loader.state_dict(), "position": 24})

    in_ranks(2, work)
