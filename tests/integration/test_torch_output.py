"""stoker.torch.DataLoader in a training script: output=, other processes, autocast and compile."""

import inspect
import multiprocessing
import pickle

import pytest
import torch
from torch.utils import data

import stoker
from helpers import PATIENCE, make_folder
from stoker import ops
from stoker.torch import DataLoader
from torch_loading import (
    FIXED,
    FOREIGN,
    MARKS,
    RANDOM,
    SPLIT,
    assert_same,
    every_way,
    identity,
    labels,
    numbered,
    seeded,
)
from torch_training import served, small_model

pytestmark = MARKS


@every_way
@pytest.mark.parametrize("workers", [0, 1])
def test_output_is_given_the_batch_and_its_indices(folder, transform, workers):
    dataset = numbered(folder, transform)
    ours = list(DataLoader(dataset, 8, True, None, None, workers, generator=seeded(), output=vars))
    theirs = data.DataLoader(dataset, 8, True, generator=seeded())
    assert_same([[each["images"], each["labels"]] for each in ours], theirs)
    for each in ours:
        assert_same([each["indices"]], [each["labels"]])
        assert each["valid"].all() and not each["padded"].any() and not each["columns"]


def test_output_builds_a_dictionary_with_token_ids(daemon, folder):
    paths = sorted(folder.rglob("*.jpg"))

    def part(rows):
        table = {
            "path": [paths[row] for row in rows],
            "caption": [f"number {row}" for row in rows],
            "tokens": torch.tensor([[row, row + 1] for row in rows]),
        }
        return stoker.ImageList(table.pop("path"), list(rows), columns=table)

    def output(batch):
        return {"pixel_values": batch.images, "row": batch.labels, **batch.columns}

    dataset = data.Subset(
        data.ConcatDataset([part(range(20)), part(range(20, 50))]), range(49, 9, -1)
    )
    loader = DataLoader(dataset, 8, True, transform=[ops.Resize((8, 8))], output=output)
    with served(daemon, 40):
        batches = list(loader)
    assert sorted(row for each in batches for row in each["row"].tolist()) == list(range(10, 50))
    for each in batches:
        assert each["pixel_values"].shape == (8, 3, 8, 8)
        assert each["caption"] == [f"number {row}" for row in each["row"].tolist()]
        assert torch.equal(each["tokens"], torch.stack([each["row"], each["row"] + 1], 1))


@pytest.mark.parametrize("transform", [FIXED, SPLIT], ids=["daemon", "split"])
def test_padding_and_replacements_can_be_told_apart(tmp_path, transform):
    dataset = numbered(make_folder(tmp_path, 10), transform)
    with open(dataset.samples[5][0], "wb") as file:
        file.write(b"not an image")
    options = {"distributed": True, "world_size": 4, "on_error": "replace", "output": identity}
    with pytest.warns(stoker.LoaderWarning):
        ranks = [list(DataLoader(dataset, 2, rank=rank, **options)) for rank in range(4)]

    def where(chosen):
        return [[index for b in rank for index in b.indices[chosen(b)].tolist()] for rank in ranks]

    assert where(lambda batch: batch.valid) == [[0, 4, 8], [1, 9], [2, 6], [3, 7]]
    assert where(lambda batch: batch.padded) == [[], [], [0], [1]]
    assert list(map(len, where(lambda batch: ~batch.valid & ~batch.padded))) == [0, 1, 0, 0]


def test_what_output_cannot_take_is_named(folder):
    with pytest.raises(stoker.ArgumentTypeError, match="output"):
        DataLoader(numbered(folder), output="dict")
    with pytest.raises(stoker.UnsupportedError, match="output= needs the indices"):
        DataLoader(numbered(folder, FOREIGN), None, output=identity)
    with pytest.raises(stoker.ArgumentError, match=r"needs batches of \[images, labels\]"):
        next(iter(DataLoader(numbered(folder), 4, collate_fn=lambda _: {}, output=identity)))


def test_it_takes_every_argument_of_pytorchs(folder):
    options = {
        "batch_size": 8,
        "shuffle": True,
        "sampler": None,
        "batch_sampler": None,
        "num_workers": 1,
        "collate_fn": data.default_collate,
        "pin_memory": False,
        "drop_last": True,
        "timeout": PATIENCE,
        "worker_init_fn": identity,
        "multiprocessing_context": "fork",
        "generator": None,
        "prefetch_factor": 3,
        "persistent_workers": True,
        "pin_memory_device": "",
        "in_order": True,
    }
    assert ["dataset", *options] == list(inspect.signature(data.DataLoader).parameters)
    assert list(inspect.signature(DataLoader).parameters)[1:13] == list(options)[:12]
    ours, theirs = (
        kind(numbered(folder), **{**options, "generator": seeded()})
        for kind in (DataLoader, data.DataLoader)
    )
    assert_same(ours, theirs)
    assert ours.multiprocessing_context is theirs.multiprocessing_context


@pytest.mark.parametrize("transform", [FIXED, SPLIT], ids=["daemon", "split"])
def test_stats_are_the_daemons_and_have_the_samplers_rank(daemon, folder, transform):
    dataset = numbered(folder, transform)
    loader = DataLoader(dataset, 8, sampler=data.DistributedSampler(dataset, 5, 3))
    assert loader.stats()["samples"] == 0
    assert len(labels(loader)) == 10
    stats, (stream,) = loader.stats(), daemon.status()["streams"]
    assert stats.keys() == stream.keys() and stats["samples"] == 10
    assert (stats["rank"], stats["world_size"]) == (3, 5)
    with pytest.raises(stoker.UnsupportedError, match="no stats"):
        DataLoader(numbered(folder, FOREIGN)).stats()


def send_an_epoch(loader, pipe):
    torch.manual_seed(1)
    pipe.send_bytes(pickle.dumps(list(loader)))


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.heavy)])
def test_a_loader_in_use_goes_to_a_child(daemon, folder, method):
    twin, loader = (DataLoader(numbered(folder, RANDOM), 8, shuffle=True) for _ in range(2))
    torch.manual_seed(0)
    first = list(twin)
    torch.manual_seed(1)
    second = list(twin)
    torch.manual_seed(0)
    batches = iter(loader)
    seen = [next(batches)]
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=send_an_epoch, args=(loader, theirs))
    with served(daemon, 50):
        child.start()
        theirs.close()
        assert_same(pickle.loads(ours.recv_bytes()), second)
    child.join()
    assert_same([*seen, *batches], first)


def losses(model, loader):
    found = []
    for images, targets in loader:
        with torch.autocast("cpu", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), targets)
        loss.backward()
        found.append(loss.item())
    return found


def test_under_autocast_bfloat16_batches_change_nothing(daemon, folder):
    model, dataset = small_model(), numbered(folder)
    with served(daemon, 50):
        ours = losses(model, DataLoader(dataset, 8, dtype=torch.bfloat16))
    assert ours == losses(model, data.DataLoader(dataset, 8))


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_a_compiled_model_is_compiled_once(daemon, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    model, dataset = torch.compile(small_model(), fullgraph=True), numbered(folder)
    theirs = losses(model, data.DataLoader(dataset, 10))
    with served(daemon, 50), torch.compiler.set_stance("fail_on_recompile"):
        assert losses(model, DataLoader(dataset, 10)) == theirs


@pytest.mark.heavy
@pytest.mark.filterwarnings("error:Dynamo", "error::pytest.PytestUnraisableExceptionWarning")
def test_the_loop_itself_may_be_compiled(daemon, folder):
    @torch.compile(backend="eager")
    def epoch(loader):
        return [[images * 2, targets] for images, targets in loader]

    with served(daemon, 50):
        ours = epoch(DataLoader(numbered(folder), 10))
    assert labels(ours) == list(range(50))
    assert_same(ours, [[x * 2, y] for x, y in data.DataLoader(numbered(folder), 10)])
    torch.compiler.reset()
