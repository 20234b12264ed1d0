"""Subsets, splits, concatenations, and the orders that stoker.Loader works out itself."""

import collections
import itertools
import pickle

import numpy as np
import pytest

import draws
import stoker
from helpers import digest, images_of, indices_of
from stoker import _native, _orders, _philox, ops
from stoker._datasets import Dataset

STEPS = [ops.RandomResizedCrop(8)]


def listed(folder, labels, classes=(), **columns):
    files = itertools.cycle(sorted(folder.rglob("*.jpg")))
    names = b"".join(bytes(path) + b"\0" for path, _ in zip(files, labels))
    listing = _native.Dataset.from_files(bytes(folder), names, np.int64(labels).tobytes())
    return Dataset(listing, columns, classes)


@pytest.fixture
def dataset(folder):
    labels = [0] * 35 + [1] * 10 + [2] * 5
    return listed(folder, labels, "abc", text=[f"t{k % 2}" for k in range(50)])


def test_a_subset_has_the_samples_columns_and_classes(daemon, dataset):
    part = pickle.loads(pickle.dumps(dataset.subset([-1, 36, 2, 2]).subset(range(3))))
    assert part.targets == [2, 1, 0] and part.classes == ["a", "b", "c"]
    assert list(part.columns["text"]) == ["t1", "t0", "t0"]
    assert [part.path(k) for k in range(3)] == [dataset.path(k) for k in (49, 36, 2)]
    fixed = [ops.Resize((8, 8))]
    whole = images_of(stoker.Loader(dataset, fixed, batch_size=50))
    assert np.array_equal(images_of(stoker.Loader(part, fixed, batch_size=2)), whole[[49, 36, 2]])
    assert dataset.subset(np.array(dataset.targets) == 2).indices.tolist() == [45, 46, 47, 48, 49]
    assert dataset.subset(slice(0, 50, 25)).indices.tolist() == [0, 25]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.subset([50]), "index 50 is outside"),
        (lambda d: d.subset([1.5]), "integers"),
        (lambda d: d.subset([True]), "a mask of 1"),
        (lambda d: d.subset([]), "no samples"),
        (lambda d: d.split([0.5, 0.4]), "add up to 1 or to 50"),
        (lambda d: d.split([0.999, 0.001]), "empty"),
        (lambda d: d.split([25, 25], stratify="site"), "no 'site'"),
        (stoker.concat, "a list of Stoker datasets"),
        (lambda d: stoker.Loader(d, batch_size=1, weights=[1, 2]), "each of 50"),
        (lambda d: stoker.Loader(d, batch_size=1, weights=[-1] * 50), r"weights\[0\]"),
        (lambda d: stoker.Loader(d, batch_size=1, weights=[0] * 50), "all be 0"),
        (lambda d: stoker.Loader(d, batch_size=1, sampler=[1], shuffle=True), "only one"),
        (lambda d: stoker.Loader(d, batch_size=1, batch_sampler=[[1]]), "omit batch_size"),
        (stoker.Loader, "batch_size is required"),
    ],
)
def test_a_wrong_argument_is_named(dataset, call, message):
    with pytest.raises(stoker.Error, match=message):
        call(dataset)


def test_the_generator_is_the_daemons():
    seed, positions = 2**63 + 12345, [0, 1, 2**40 + 7]
    ours = _philox.uniform(seed, 3, 65533, np.array(positions))
    assert ours.tolist() == [draws.Draws(seed, 3, each, 65533).uniform(0, 1) for each in positions]


def test_splits_and_weighted_orders_never_change(daemon, dataset):
    assert dataset.split([0.9, 0.1], seed=1)[1].indices.tolist() == [10, 18, 23, 28, 47]
    stratified = dataset.split([40, 10], seed=1, stratify=True)[1]
    assert stratified.indices.tolist() == [7, 10, 16, 18, 23, 28, 33, 36, 40, 47]
    loader = stoker.Loader(dataset, STEPS, batch_size=8, weights="balanced", epoch_size=8, seed=1)
    assert indices_of(loader) == [40, 10, 35, 46, 46, 36, 41, 45]


@pytest.mark.parametrize("seed", range(5))
def test_a_split_shares_out_every_sample_and_class(dataset, seed):
    parts = dataset.split([0.6, 0.2, 0.2], seed=seed, stratify=True)
    assert sorted(np.concatenate([part.indices for part in parts])) == list(range(50))
    assert [np.bincount(part.targets).tolist() for part in parts] == [[21, 6, 3], *[[7, 2, 1]] * 2]
    small = dataset.split([40, 10], seed=seed, stratify="text")[1]
    assert collections.Counter(small.columns["text"]) == {"t0": 5, "t1": 5}
    assert list(map(len, dataset.split([1 / 3] * 3, seed=seed))) == [17, 17, 16]


def test_concat_matches_classes_by_name(daemon, folder):
    first = listed(folder, [0, 1, -1], ["dog", "emu"], text=["a", "b", "c"], only=[1, 2, 3])
    second = listed(folder, [1, 0], ["cat", "dog"], text=["d", "e"])
    whole = stoker.concat([first, second])
    assert whole.classes == ["cat", "dog", "emu"] and list(whole.columns) == ["text"]
    (batch,) = stoker.Loader(whole, STEPS, batch_size=5)
    assert batch.labels.tolist() == [1, 2, -1, 1, 0] and batch.columns["text"] == list("abcde")
    with pytest.raises(stoker.DatasetError, match=r"datasets\[1\] has numbers"):
        stoker.concat([first, listed(folder, [0])])

    hot = listed(folder, [0], ["b", "c"], label=np.float32([[1, 0]]))
    other = listed(folder, [0], ["a", "c"], label=np.float32([[1, 1]]))
    assert stoker.concat([hot, other]).targets[:].tolist() == [[0, 1, 0], [1, 0, 1]]
    with pytest.raises(stoker.DatasetError, match="different kinds"):
        stoker.concat([hot, first])


def test_weights_decide_how_often_a_sample_comes(daemon, dataset):
    def drawn(weights):
        order = _orders.Drawn(dataset, weights, 30_000, 1, 0, 1)
        return order.share(0, 0, 0).indices

    classes = np.bincount(np.array(dataset.targets)[drawn("balanced")])
    assert classes == pytest.approx([10_000] * 3, abs=350)
    counts = np.bincount(drawn([0, 1, 3] + [0] * 47), minlength=50)
    assert counts[[1, 2]] == pytest.approx([7500, 22_500], abs=350) and sum(counts[1:3]) == 30_000

    loader = stoker.Loader(dataset, STEPS, batch_size=16, weights="balanced")
    first, second = digest(loader), digest(loader)
    loader.set_epoch(0)
    assert first != second and digest(loader) == first


@pytest.mark.parametrize(("before", "after"), [(1, 3), (2, 3), (3, 2)])
def test_a_weighted_epoch_resumes_on_another_world_size(daemon, dataset, before, after):
    def ranks(size, **more):
        options = {"batch_size": 4, "weights": "balanced", "world_size": size, **more}
        return [stoker.Loader(dataset, STEPS, rank=rank, **options) for rank in range(size)]

    def samples(batches):
        return sorted(
            (int(index), image.tobytes())
            for batch in batches
            for index, image in zip(batch.indices[batch.valid], np.array(batch.images)[batch.valid])
        )

    expected = samples(ranks(1, seed=7)[0])
    old, new = ranks(before, seed=7), ranks(after)
    seen = [batch for loader in old for batch in itertools.islice(loader, 2)]
    for loader in new:
        loader.load_state_dict(old[0].state_dict())
    rest = [list(loader) for loader in new]
    assert len({tuple(map(len, batches)) for batches in rest}) == 1
    assert samples(itertools.chain(seen, *rest)) == expected and len(expected) == 50
    for loader in [*new, *ranks(after, drop_last=True)]:
        assert len(loader) == sum(1 for _ in loader)


def test_a_sampler_may_be_any_iterable(daemon, dataset, monkeypatch):
    for sampler in ([3, 3, -1], np.uint8([3, 3, 49]), (k for k in (3, 3, 49))):
        loader = stoker.Loader(dataset, STEPS, batch_size=2, sampler=sampler)
        assert [batch.indices.tolist() for batch in loader] == [[3, 3], [49]]
    with pytest.raises(stoker.ArgumentError, match="used up"):
        next(iter(loader))
    assert list(stoker.Loader(dataset, STEPS, batch_size=2, sampler=[])) == []
    monkeypatch.setattr(_orders, "MAX_UNSIZED", 100)
    with pytest.raises(stoker.ArgumentError, match="goes on past 100"):
        next(iter(stoker.Loader(dataset, STEPS, batch_size=2, sampler=itertools.repeat(0))))


def test_a_batch_sampler_cuts_the_batches_and_resumes(daemon, dataset):
    batches = [[5], [1, 2, 3, 4], [9, 8]]
    loader, resumed = (stoker.Loader(dataset, STEPS, batch_sampler=batches) for _ in range(2))
    assert len(loader) == 3 and [batch.indices.tolist() for batch in loader] == batches
    running = iter(loader)
    next(running)
    resumed.load_state_dict(loader.state_dict())
    assert digest(resumed) == digest(running)


def test_the_daemon_makes_nothing_while_a_sampler_is_read(daemon, dataset):
    class Watching:
        def __iter__(self):
            stats = loader.stats()
            seen.append((stats["slots"], stats["batches"]))
            yield from range(10)

    seen = []
    with stoker.Loader(dataset, STEPS, batch_size=2, sampler=Watching()) as loader:
        assert indices_of(loader) == list(range(10))
    assert seen == [(0, 0)]
