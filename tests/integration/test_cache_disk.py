"""The disk cache changes speed and never a byte, whatever happens to its files or its daemon."""

import functools
import json
import os
import random
import resource
import shutil
import time

import pytest

import helpers
import stoker
from helpers import digest, settled, stokerctl
from reusing import decodes
from stoker import ops

COUNT = 60
RECORD_SIZE = 32
TRAINING = [ops.RandomResizedCrop(32), ops.RandomHorizontalFlip()]
VALIDATION = [ops.Resize(40), ops.CenterCrop(32)]


@pytest.fixture
def start_daemon(start_daemon):
    return functools.partial(start_daemon, **helpers.NO_WAITS)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return settled(helpers.make_folder(tmp_path_factory.mktemp("cached"), COUNT))


def loader(daemon, root, steps=TRAINING, cache="disk"):
    dataset = stoker.ImageFolder(root, socket=daemon.socket)
    options = {"batch_size": 4, "dtype": "uint8", "shuffle": True}
    return stoker.Loader(dataset, steps, cache=cache, socket=daemon.socket, **options)


def epoch(daemon, root, steps=TRAINING, cache="disk"):
    with loader(daemon, root, steps, cache) as batches:
        result = digest(batches)
    daemon.wait_for_descriptors()  # the shelf is closed
    return result


def caches(*words):
    result = stokerctl("cache", "--json", *words)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def on_disk(report):
    return [shelf for shelf in report["shelves"] if shelf["where"] == "disk"]


def files(daemon, name="*"):
    """Those that are not empty: a stream also opens shelves that it may never fill."""
    return sorted(path for path in daemon.cache_dir.glob(f"shelf-*/{name}") if path.stat().st_size)


def size_of(paths):
    return sum(path.stat().st_size for path in paths)


@pytest.mark.parametrize("steps", [TRAINING, VALIDATION], ids=["training", "validation"])
def test_it_survives_a_restart(start_daemon, root, steps):
    first = start_daemon()
    expected = epoch(first, root, steps, cache="none")
    assert files(first) == []
    assert epoch(first, root, steps) == expected
    first.stop()
    second = start_daemon(cache_dir=first.cache_dir)
    assert epoch(second, root, steps) == expected
    assert decodes(second) == 0
    assert second.status()["disk_cache"]["bytes"] == size_of(files(second))


def test_a_file_edited_between_daemons_is_not_served_stale(start_daemon, root, tmp_path):
    root = settled(shutil.copytree(root, tmp_path / "copy"))
    first = start_daemon()
    before = epoch(first, root)
    first.stop()
    one, other = sorted(root.rglob("*.jpg"))[:2]
    one.write_bytes(other.read_bytes())
    second = start_daemon(cache_dir=first.cache_dir)
    assert epoch(second, root) == epoch(second, root, cache="none") != before


@pytest.mark.parametrize("name", ["data", "keys"])
@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_a_damaged_file_costs_only_speed(start_daemon, root, name, damage):
    first = start_daemon()
    expected = epoch(first, root, cache="none")
    epoch(first, root)
    first.stop()
    [path] = files(first, name)
    content = bytearray(path.read_bytes())
    if damage == "cut":
        del content[len(content) * 3 // 4 + 1 :]
    else:
        for place in random.Random(1).sample(range(len(content)), 5):
            content[place] ^= 1
    path.write_bytes(content)

    second = start_daemon(cache_dir=first.cache_dir)
    assert epoch(second, root) == expected
    mended = decodes(second)
    assert 0 < mended < COUNT / 2
    assert epoch(second, root) == expected
    assert decodes(second) == mended


@pytest.mark.parametrize("cause", ["File too large", "is full, at its limit"])
def test_a_full_disk_or_cache_costs_only_speed(start_daemon, root, cause):
    limit = 256 * 1024
    daemon = start_daemon(cache_size="1G" if cause == "File too large" else limit)
    if cause == "File too large":
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (limit, limit))
    with loader(daemon, root, cache="none") as batches:
        expected = [digest(batches), digest(batches)]
    with loader(daemon, root) as batches:
        assert [digest(batches), digest(batches)] == expected
        assert cause in daemon.status()["disk_cache"]["problem"]
        assert cause in stokerctl("status").stdout
    assert limit * 0.8 < size_of(files(daemon, "data")) <= limit
    assert 0 < on_disk(caches())[0]["entries"] < COUNT
    assert epoch(daemon, root) == expected[0]


def test_a_directory_that_cannot_be_made_costs_only_speed(start_daemon, root, tmp_path):
    daemon = start_daemon(cache_dir=tmp_path / "absent" / "cache")
    assert epoch(daemon, root) == epoch(daemon, root, cache="none")
    assert "cannot make the directory" in daemon.status()["disk_cache"]["problem"]
    assert "cannot make the directory" in caches()["disk"]["problem"]


def test_a_daemon_killed_while_it_writes_costs_only_speed(start_daemon, tmp_path):
    root = settled(helpers.make_folder(tmp_path, 40, size=(640, 480)))
    daemon = start_daemon()
    expected = epoch(daemon, root, cache="none")
    for _ in range(3):
        before = size_of(files(daemon, "data"))
        with loader(daemon, root) as batches:
            next(iter(batches))
            deadline = time.monotonic() + 0.2
            while size_of(files(daemon, "data")) == before and time.monotonic() < deadline:
                continue
            daemon.kill()
        # Wherever the signal fell, both files now end in half an entry.
        for path in files(daemon, "data") + files(daemon, "keys"):
            os.truncate(path, path.stat().st_size - RECORD_SIZE // 2)
        daemon = start_daemon(cache_dir=daemon.cache_dir)
    assert epoch(daemon, root) == expected
    mended = decodes(daemon)
    assert 0 < mended < 40
    assert epoch(daemon, root) == expected
    assert decodes(daemon) == mended


def test_two_daemons_share_a_directory(start_daemon, root):
    first = start_daemon()
    second = start_daemon(cache_dir=first.cache_dir)
    expected = epoch(first, root, cache="none")
    with loader(first, root) as batches:
        assert digest(batches) == expected
        assert epoch(second, root) == expected
    assert decodes(second) == 0


def test_the_verb_lists_and_clears_under_running_streams(daemon, root):
    assert "No samples are cached" in stokerctl("cache").stdout
    with loader(daemon, root, cache="none") as batches:
        expected = [digest(batches), digest(batches)]
    with loader(daemon, root) as disk, loader(daemon, root, VALIDATION, "memory") as memory:
        assert digest(disk) == expected[0]
        validation = digest(memory)
        report = caches()
        [shelf] = on_disk(report)
        assert (shelf["root"], shelf["entries"], shelf["in_use"]) == (str(root), COUNT, True)
        [data] = files(daemon, "data")
        assert shelf["bytes"] == report["disk"]["bytes"] == size_of(data.parent.iterdir())
        assert report["index"]["bytes"] == size_of(daemon.cache_dir.glob("seek-index-*")) > 0
        assert report["memory"]["bytes"] > 0
        rows = [line.split() for line in stokerctl("cache").stdout.splitlines()]
        size = f"{shelf['bytes'] / 2**20:.1f}"
        assert ["disk", shelf["kind"], str(COUNT), size, "yes", str(root)] in rows

        total = size_of(files(daemon))
        cleared = caches("--clear")["cleared"]
        assert cleared["disk"] == total
        assert cleared["memory"] > 0

        def clearing(batches):
            for batch in batches:
                yield batch
                assert stokerctl("cache", "--clear").stdout.startswith("cleared ")

        assert digest(clearing(disk)) == expected[1]
        memory.set_epoch(0)
        assert digest(memory) == validation
    daemon.wait_for_descriptors()
    assert caches("--clear")["shelves"] == []
    assert files(daemon) == []


def test_the_verb_needs_no_running_daemon(start_daemon, root, private_dir, monkeypatch):
    daemon = start_daemon(cache_dir=private_dir / "cache")
    epoch(daemon, root)
    daemon.stop()
    assert stokerctl("cache").returncode == 1  # a named socket never starts one
    monkeypatch.delenv("STOKER_SOCKET")
    [shelf] = caches()["shelves"]
    assert (shelf["entries"], shelf["in_use"]) == (COUNT, False)
    total = size_of(files(daemon))
    assert caches("--clear")["cleared"] == {"memory": 0, "disk": total}
    assert files(daemon) == []
