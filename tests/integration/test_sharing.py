"""Streams that want the same finished samples make them once."""

import contextlib
import itertools

import numpy as np
import pytest

import helpers
import stoker
from reusing import TRAINING, decodes, digest_of, epoch, streams
from stoker import ops, recipes

FILES = 400


@pytest.fixture(scope="module")
def dataset_root(tmp_path_factory):
    return helpers.settled(helpers.make_folder(tmp_path_factory.mktemp("many"), FILES))


@pytest.fixture
def daemon(start_daemon):
    """With a deeper ring, the first loader could be far ahead before it has a twin."""
    return start_daemon(threads=2, **helpers.NO_WAITS)


@pytest.fixture
def open_loader(dataset_root, start_daemon):
    with contextlib.ExitStack() as stack:

        def opened(steps=TRAINING, **options):
            options = {"batch_size": 8, "shuffle": True, "cache": "none", **options}
            return stack.enter_context(
                stoker.Loader(stoker.ImageFolder(dataset_root), steps, **options)
            )

        yield opened


def shared(daemon):
    return [each["hits"]["window"] for each in streams(daemon)]


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        (TRAINING, {}),
        (recipes.deit(32, num_classes=3), {}),
        (recipes.simclr(16), {}),
        ([ops.RandomResize(20, 30)], {"ragged": True}),
    ],
    ids=["plain", "mixed", "views", "ragged"],
)
def test_four_twins_make_each_sample_once(daemon, open_loader, steps, options):
    alone = open_loader(steps, **options)
    expected = [epoch(alone), epoch(alone)]
    alone.close()
    twins = [open_loader(steps, **options) for _ in range(4)]
    for wanted in expected:
        found = [list(map(digest_of, step)) for step in itertools.zip_longest(*twins)]
        assert found == [[each] * 4 for each in wanted]
    # The first is some batches ahead before it has a twin.
    assert 2 * FILES <= decodes(daemon) - 2 * FILES < 2.4 * FILES


def test_batch_sizes_may_differ_and_a_twin_may_be_an_epoch_behind(daemon, open_loader):
    slow, fast = open_loader(batch_size=5), open_loader(batch_size=16)
    behind = iter(slow)
    next(behind)
    expected = [helpers.digest(fast) for _ in range(2)]
    slow.set_epoch(0)
    assert [helpers.digest(slow) for _ in range(2)] == expected
    assert shared(daemon)[0] > 1.7 * FILES


def test_a_paused_twin_holds_nobody_up_and_then_works_alone(start_daemon, open_loader):
    daemon = start_daemon(threads=2, memory="16M", **helpers.NO_WAITS)
    steps = [ops.RandomResizedCrop(64)]
    paused, fast = iter(open_loader(steps)), open_loader(steps)
    first = digest_of(next(paused))
    expected = epoch(fast)
    epoch(fast), epoch(fast)
    assert daemon.status()["memory"]["caches"] <= 6 << 20  # a quarter, and a segment or two
    assert [first, *map(digest_of, paused)] == expected
    assert shared(daemon)[0] < FILES / 2


def test_no_trainer_can_alter_anothers_batch(daemon, open_loader):
    expected = epoch(alone := open_loader())
    alone.close()
    found = []
    for vandal, victim in zip(open_loader(), open_loader()):
        np.asarray(vandal.images)[:] = 7
        found.append(digest_of(victim))
    assert found == expected and sum(shared(daemon)) > FILES / 2


@pytest.mark.parametrize(
    "others",
    [
        {"seed": 1},
        {"rank": 1},
        {"shuffle": False},
        {"dtype": "float32"},
        {"color": "bgr"},
        {"steps": TRAINING[:1]},
    ],
    ids=lambda others: next(iter(others)),
)
def test_nothing_is_kept_for_a_stream_that_differs(daemon, open_loader, others):
    for _ in zip(open_loader(world_size=2), open_loader(world_size=2, **others)):
        pass
    assert (shared(daemon), daemon.status()["memory"]["caches"]) == ([0, 0], 0)


def test_the_window_goes_with_the_last_twin(daemon, open_loader):
    twins = open_loader(), open_loader()
    list(map(len, zip(*twins)))
    assert daemon.status()["memory"]["caches"] > 0
    for each in twins:
        each.close()
    helpers.wait_until(lambda: daemon.status()["memory"]["caches"] == 0, "the window is gone")


def test_pytorch_loaders_share_too(daemon, dataset_root):
    import torch

    def opened():
        options = {
            "transform": TRAINING,
            "cache": "none",
            "generator": torch.Generator().manual_seed(1),
        }
        return stoker.torch.DataLoader(stoker.ImageFolder(dataset_root), 8, True, **options)

    with opened() as one, opened() as other:
        assert all(torch.equal(a[0], b[0]) for a, b in zip(one, other))
        assert sum(shared(daemon)) > 0.8 * FILES
