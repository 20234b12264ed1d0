"""A stream's progress, times and verdict, in status and in Loader.stats()."""

import contextlib
import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import helpers
import stoker
import wire
from stoker import ops

SMALL = [ops.RandomResizedCrop(16)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return helpers.many_links(tmp_path_factory.mktemp("large"), 400, (640, 480))


def progress(stats):
    return [stats[name] for name in ("epoch", "epoch_taken", "epoch_samples", "taken")]


def test_progress_follows_the_trainer_and_not_the_prefetch(daemon, folder):
    dataset = stoker.ImageFolder(folder)
    other = stoker.Loader(dataset, SMALL, batch_size=3)
    with other, stoker.Loader(dataset, SMALL, batch_size=4, rank=1, world_size=2) as loader:
        stats = loader.stats()
        assert (stats["rank"], stats["world_size"], stats["uid"]) == (1, 2, os.getuid())
        assert (progress(stats), stats["limited_by"]) == ([0, 0, 25, 0], "idle")
        assert (stats["id"], other.stats()["batch_size"]) == (2, 3)
        assert stats.keys() == daemon.status()["streams"][1].keys()

        loader.set_epoch(7)
        batches = iter(loader)
        next(batches), next(batches)
        helpers.wait_until(lambda: loader.stats()["samples"] > 8, "it has worked ahead")
        assert progress(loader.stats()) == [7, 8, 25, 8]
        state = loader.state_dict()
        assert sum(map(len, batches)) == 17
        assert progress(loader.stats()) == [7, 25, 25, 25]
        loader.load_state_dict(state)
        batches = iter(loader)
        next(batches)
        assert progress(loader.stats()) == [7, 12, 25, 29]
    with pytest.raises(stoker.ArgumentError, match="closed"):
        loader.stats()


def test_stats_come_from_the_next_daemon_after_a_restart(start_daemon, folder):
    first = start_daemon()
    dataset = stoker.ImageFolder(folder)
    with stoker.Loader(dataset, SMALL, batch_size=4) as loader:
        batches = iter(loader)
        next(batches)
        first.kill()
        start_daemon()
        namesake = stoker.Loader(dataset, SMALL, batch_size=5)  # it has the number that ours had
        with namesake, pytest.warns(stoker.LoaderWarning, match="went away"):
            stats = loader.stats()
        assert helpers.indices_of(batches) == list(range(4, 50))
        assert (stats["batch_size"], progress(stats)) == (4, [0, 4, 50, 0])


def test_figures_from_a_client_stay_within_what_can_be_true(daemon, folder):
    with contextlib.closing(wire.Connection(daemon)) as connection:
        connection.open_stream(folder, wire.listing(["class000/000000.jpg"]))
        page = connection.memory[None]
        for fill in b"\xff", b"\x7e", b"\x01":
            page[512:] = fill * (len(page) - 512)
            (stream,) = daemon.status()["streams"]
            assert 0 <= stream["rank"] < stream["world_size"]
            assert 0 == stream["taken"] <= stream["epoch_taken"] <= stream["epoch_samples"]
            assert 0 <= stream["waited_seconds"] <= stream["age_seconds"]
            assert 0 <= stream["recent"]["waiting"] <= 1


def train_until_limited_by(limit, loader, step=0):
    """The stats once the verdict has stood for 8 batches and half a second.

    A loaded machine may make another verdict true for a while.
    """
    began = since = time.monotonic()
    count = 0
    for _ in itertools.chain.from_iterable(itertools.repeat(loader)):
        time.sleep(step)
        stats, now, count = loader.stats(), time.monotonic(), count + 1
        if stats["limited_by"] != limit:
            assert now < began + helpers.PATIENCE, stats
            since, count = now, 0
        elif count >= 8 and now > since + 0.5:
            return stats


def test_a_slow_trainer(daemon, large):
    with stoker.Loader(stoker.ImageFolder(large), SMALL, batch_size=2) as loader:
        stats = train_until_limited_by("trainer", loader, step=0.15)
    assert 0 < stats["recent"]["samples_per_second"] < 2 * 2 / 0.15


@pytest.mark.parametrize("stage", ["decode", "augment"])
def test_slow_work(start_daemon, large, stage):
    start_daemon(threads=1)  # on a large machine, all its CPUs would keep up
    blur = [ops.GaussianBlur(31, sigma=5)] * 2 * (stage == "augment")
    steps = [*blur, ops.Resize((32, 32))]
    with stoker.Loader(stoker.ImageFolder(large), steps, batch_size=8, cache="none") as loader:
        stats = train_until_limited_by("cpus", loader)
    assert 0 < stats["waited_seconds"] < stats["age_seconds"]
    stages = stats["stage_seconds"]
    del stages["disk_wait"]
    assert max(stages, key=stages.get) == stage
    assert sum(stages.values()) == pytest.approx(stats["cpu_seconds"], rel=0.2)


@pytest.mark.parametrize("mount", [0.08], indirect=True)
def test_a_slow_disk(daemon, many, mount):
    names = sorted(path.relative_to(many) for path in many.rglob("*.jpg"))
    dataset = stoker.ImageList(names, root=mount.path)
    with stoker.Loader(dataset, SMALL, batch_size=16, cache="none") as loader:
        stats = train_until_limited_by("disk", loader)
    assert stats["stage_seconds"]["disk_wait"] > stats["cpu_seconds"]


@pytest.mark.filterwarnings("ignore::stoker.LoaderWarning")
def test_a_read_that_does_not_return_is_named_and_the_wait_counts(daemon, mount):
    name = "class000/000000.jpg"
    dataset = stoker.ImageList([name], root=mount.path)
    with stoker.Loader(dataset, SMALL, batch_size=1) as loader, ThreadPoolExecutor(1) as thread:
        mount.hang()
        epoch = thread.submit(helpers.indices_of, loader)
        try:
            helpers.wait_until(lambda: "stuck" in daemon.status()["streams"][0], "it is named")
            (stream,) = daemon.status()["streams"]
        finally:
            mount.recover()
        assert epoch.result() == [0]
        assert "stuck" not in loader.stats()
    assert (stream["stuck"]["path"], stream["limited_by"]) == (str(mount.path / name), "disk")
    assert stream["stuck"]["seconds"] >= 1
    assert stream["waited_seconds"] > 0


@pytest.mark.heavy
def test_a_slow_gpu(gpus, large):
    gpus.daemon(delay=0.05)

    def trainer():
        dataset = stoker.ImageFolder(large)
        options = {"device": "cuda:0", "compute": "cpu"}
        with stoker.Loader(dataset, [ops.CenterCrop(8)], batch_size=16, **options) as loader:
            for _ in itertools.chain(loader, loader):  # several rings, which may come in bursts
                pass
            return loader.stats()

    stats = gpus.run(trainer)
    assert stats["limited_by"] == "gpu", str(stats)
