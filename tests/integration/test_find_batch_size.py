"""stoker.torch.find_batch_size()."""

import copy
import json
import os
import random
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

import helpers
import stoker
from stoker import ops
from stoker.torch import DataLoader, find_batch_size
from torch_loading import FIXED, FOREIGN, SPLIT, labels, numbered, seeded


def up_to(limit, tried=None, error=None):
    def step(size):
        if tried is not None:
            tried.append(size)
        if size > limit:
            raise copy.copy(error) or torch.OutOfMemoryError("CUDA out of memory.")

    return step


# ---- The search ----


def test_it_finds_every_limit():
    limits = [*range(1, 10), 63, 64, 65, 1000]
    assert [find_batch_size(up_to(limit), margin=0) for limit in limits] == limits


@pytest.mark.parametrize(
    ("limit", "options", "found", "sizes"),
    [
        (21, {}, 18, [2, 4, 8, 16, 32, 24, 20, 22, 21]),
        (100, {"multiple_of": 8}, 80, [8, 16, 32, 64, 128, 96, 112, 104]),
        (9, {"multiple_of": 8}, 8, [8, 16]),
        (100, {"maximum": 11}, 11, [2, 4, 8, 11]),
        (100, {"maximum": 30, "multiple_of": 8}, 24, [8, 16, 24]),
        (1, {}, 1, [2, 1]),
    ],
)
def test_margin_multiples_and_maximum(limit, options, found, sizes):
    tried = []
    assert find_batch_size(up_to(limit, tried), **options) == found
    assert tried == [size for size in sizes for _ in range(3 if size <= limit else 1)]


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        stoker.OutOfMemoryError("over the budget"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
        RuntimeError("FIND was unable to find an engine to execute this computation"),
    ],
)
def test_a_lack_of_memory_means_too_large(error):
    assert find_batch_size(up_to(5, error=error), margin=0) == 5


@pytest.mark.parametrize(
    "error", [RuntimeError("CUDA error: an illegal memory access"), ValueError("std::bad_alloc")]
)
def test_other_errors_are_raised(error):
    with pytest.raises(type(error), match=str(error)):
        find_batch_size(up_to(5, error=error))


def test_it_says_when_nothing_fits():
    with pytest.raises(stoker.OutOfMemoryError, match="even a batch of 1 .*CUDA out of memory"):
        find_batch_size(up_to(0))


@pytest.mark.parametrize(
    ("state", "options", "message"),
    [
        ([], {"margin": 1}, "margin"),
        ([], {"multiple_of": 0}, "multiple_of"),
        ([], {"multiple_of": 8, "maximum": 4}, "maximum must be at least 8"),
        ([], {"steps": 1}, "steps"),
        ([], {"loader": [1]}, "loader must be"),
        ([], {"loader": torch.utils.data.DataLoader([1], batch_sampler=[[0]])}, "batch_sampler"),
        ([], {"loader": torch.utils.data.DataLoader([])}, "no samples"),
        ([torch.utils.data.DataLoader([1])], {}, "loader="),
        ([512], {}, "what the step changes"),
        ([nn.LazyLinear(2)], {}, "lazy parameters"),
    ],
)
def test_wrong_arguments(state, options, message):
    with pytest.raises(stoker.ArgumentError, match=message):
        find_batch_size(up_to(5), *state, **options)


def test_a_failed_try_is_freed_before_the_next():
    held = []

    def step(size):
        assert not any(each() is not None for each in held)
        if size > 5:
            cycle = [torch.zeros(size)]
            cycle.append(cycle)
            held.append(weakref.ref(cycle[0]))
            raise torch.OutOfMemoryError

    assert find_batch_size(step, margin=0) == 5
    assert len(held) == 2


def test_a_step_follows_the_first_update_however_late_that_is():
    """The scaler skips updates until its scale is small enough, and then Adam needs memory."""
    weight = nn.Parameter(torch.ones(1))
    optimizer, scaler = torch.optim.Adam([weight]), torch.amp.GradScaler("cpu", 2.0**22)

    def step(size):
        up_to(10 if optimizer.state else 20)(size)
        optimizer.zero_grad()
        scaler.scale(weight.half().float().sum()).backward()
        scaler.step(optimizer)
        scaler.update()

    assert find_batch_size(step, optimizer, scaler, margin=0) == 10


# ---- What it leaves ----


class Trainer:
    def __init__(self):
        random.seed(1), np.random.seed(2), torch.manual_seed(3)
        self.model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout()).eval()
        self.model.register_buffer("seen", torch.zeros(()), persistent=False)
        self.model.register_buffer("spread", torch.ones(1).expand(3))
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        phases = [
            lr_scheduler.LinearLR(self.optimizer),
            lr_scheduler.MultiStepLR(self.optimizer, [1, 2]),
        ]
        self.scheduler = lr_scheduler.SequentialLR(self.optimizer, phases, [2])
        self.scaler = torch.amp.GradScaler("cpu", growth_interval=2)
        self.generator, self.losses = seeded(), []
        self.state = list(vars(self).values())

    def step(self, size, error=torch.OutOfMemoryError):
        self.model.train()
        self.model.seen = self.model.seen + size
        values = torch.randn(size, 4, generator=self.generator) + random.random() + np.random.rand()
        loss = self.model(values).square().mean()
        self.losses.append(loss.item())
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        if size > 11:
            raise error  # with the scaler in mid-step
        self.scaler.update()
        self.scheduler.step()
        self.optimizer.zero_grad()

    def seen(self):
        modules, optimizer = self.model.modules(), self.optimizer.state_dict()
        tensors = [self.model.state_dict(), self.model.seen, optimizer.pop("state")]
        tensors += [[each.grad for each in self.model.parameters()], torch.get_rng_state()]
        rest = [optimizer, self.scheduler.state_dict(), self.scaler.state_dict(), self.losses]
        return copy.deepcopy((tensors, [*rest, [each.training for each in modules]]))


@pytest.mark.parametrize("error", [torch.OutOfMemoryError, KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("begun", [False, True])
def test_training_goes_on_as_if_nothing_had_happened(begun, error):
    def run(search):
        trainer = Trainer()
        if begun:
            trainer.step(4)
            trainer.model(torch.ones(2, 4)).sum().backward()
        held = [*trainer.model.parameters(), *trainer.optimizer.param_groups]
        if search and error is torch.OutOfMemoryError:
            assert find_batch_size(trainer.step, *trainer.state, margin=0) == 11
        elif search:
            with pytest.raises(error):
                find_batch_size(lambda size: trainer.step(size, error), *trainer.state)
        now = [*trainer.model.parameters(), *trainer.optimizer.param_groups]
        assert list(map(id, now)) == list(map(id, held))
        history = [trainer.seen()]
        for _ in range(4):
            trainer.step(4)
            history.append(trainer.seen())
        return history

    for ours, theirs in zip(run(True), run(False)):
        torch.testing.assert_close(ours[0], theirs[0], rtol=0, atol=0)
        assert ours[1] == theirs[1]


def test_sparse_gradients_are_restored():
    table = nn.Embedding(9, 2, sparse=True)

    def step(size):
        table(torch.arange(size)).square().sum().backward()

    step(2)
    before = table.weight.grad.to_dense()
    assert find_batch_size(step, table, maximum=4) == 4
    assert table.weight.grad.is_sparse and torch.equal(table.weight.grad.to_dense(), before)


# ---- Loaders ----


@pytest.mark.filterwarnings("ignore::stoker.LoaderWarning")
@pytest.mark.parametrize(
    ("kind", "transform"),
    [
        (DataLoader, FIXED),
        (DataLoader, SPLIT),
        (DataLoader, FOREIGN),
        (torch.utils.data.DataLoader, FIXED),
    ],
)
def test_a_data_loader_keeps_its_place(daemon, folder, kind, transform):
    options = {"dtype": torch.bfloat16} if kind is DataLoader else {}
    steady, loader = (
        kind(numbered(folder, transform), 8, shuffle=True, generator=seeded(), **options)
        for _ in range(2)
    )
    batches = iter(loader)
    first = next(batches)

    def step(batch):
        assert (batch[0].shape[1:], batch[0].dtype) == (first[0].shape[1:], first[0].dtype)
        up_to(5)(len(batch[1]))

    assert find_batch_size(step, loader=loader, margin=0) == 5
    assert labels([first, *batches, *loader]) == labels([*steady, *steady])
    assert loader.batch_size == 8


def test_a_loader_keeps_its_place_and_bounds_the_size(start_daemon, folder):
    start_daemon(memory="8M")
    dataset, shapes = stoker.ImageFolder(folder), set()
    options = {"batch_size": 4, "layout": "NCHW", "rank": 1, "world_size": 2}
    with stoker.Loader(dataset, [ops.Resize((8, 8))], **options) as loader:
        batches = iter(loader)
        first, state = next(batches), loader.state_dict()
        assert find_batch_size(lambda batch: shapes.add(batch.images.shape), loader=loader) == 25
        assert shapes == {(size, 3, 8, 8) for size in (2, 4, 8, 16, 25)}
        assert loader.state_dict() == state
        assert helpers.indices_of([first, *batches]) == list(range(1, 50, 2))

        loader.set_transform([ops.Resize((256, 256))])
        loader.set_batch_size(find_batch_size(len, loader=loader, margin=0))
        with pytest.raises(stoker.OutOfMemoryError):
            loader.set_batch_size(loader.batch_size + 1)


# ---- Real limits and real ranks ----


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """What the processes of batch_size_trainers.py saw, by name."""
    directory = tmp_path_factory.mktemp("trainers")
    script = Path(__file__).with_name("batch_size_trainers.py")
    environment = {**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536"}  # so freed memory is unmapped
    subprocess.run([sys.executable, script, directory], check=True, timeout=150, env=environment)
    return {path.stem: json.loads(path.read_text()) for path in directory.glob("*.json")}


def test_a_real_model_under_a_real_limit(unsanitized, reports):
    size, error = reports["limited"]
    assert 10 <= size <= 22 and "can't allocate memory" in error


def test_ranks_agree_and_never_wait_for_one_that_has_failed(reports):
    ranks = reports["0"], reports["1"]
    trained = ranks[0]["unsearched"][1]
    for seen in ranks:
        assert seen["fresh"] == seen["begun"] == seen["views"] == [21, trained]
        assert "before wrapping the model" in seen["static"][0] and seen["static"][1] == trained
        assert seen["collective"].startswith("UnsupportedError: the step communicates")
        assert (seen["norm"], seen["one"]) == (21, 1)
        assert seen["none"].startswith("OutOfMemoryError") and "batch of 1" in seen["none"]
    assert ranks[0]["bug"] == "Error: find_batch_size failed on rank 1: KeyError: 'too large'"
    assert ranks[1]["bug"] == "KeyError: 'too large'"
