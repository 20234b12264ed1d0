"""The seek index changes speed and never a byte, whatever happens to the files or to its store."""

import contextlib
import mmap
import os
import pty
import random
import re
import resource
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import helpers
import stoker
from helpers import (
    decode,
    digest,
    equal_sized,
    images_of,
    picture,
    save_jpeg,
    settled,
    start_or_skip,
    stokerctl,
)
from stoker import ops

pytestmark = pytest.mark.usefixtures("uncached")

TRAINING = [ops.RandomResizedCrop(48, scale=(0.01, 1)), ops.RandomHorizontalFlip()]


def loader(daemon, root, steps=TRAINING, **options):
    dataset = stoker.ImageFolder(root, socket=daemon.socket)
    options = {"batch_size": 16, "dtype": "uint8", **options}
    return stoker.Loader(dataset, steps, socket=daemon.socket, **options)


def epoch(daemon, root, steps=TRAINING, **options):
    with loader(daemon, root, steps, **options) as batches:
        return digest(batches)


def whole(daemon, root):
    with loader(daemon, root, []) as batches:
        return images_of(batches)[0]


def paths(daemon):
    """How many samples took an old index, a new one, and libjpeg-turbo."""
    decoded = daemon.status()["decoded"]
    return decoded["indexed"], decoded["first_visit"], decoded["libjpeg"]


def disk_bytes(directory):
    return sum(max(s.st_size, 512 * s.st_blocks) for s in map(Path.stat, directory.iterdir()))


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """30 JPEGs that the index takes, and 3 that it declines."""
    root = tmp_path_factory.mktemp("kinds")
    for index in range(30):
        image = picture(150 + 13 * index, 300 - 7 * index).convert("L" if index % 7 == 6 else "RGB")
        options = {"subsampling": index % 3, "restart_marker_blocks": index % 4 * 2}
        save_jpeg(root / "a" / f"{index:02}.jpg", image, quality=70 + index, **options)
    for index in range(2):
        save_jpeg(root / "b" / f"{index}.jpg", picture(99, 80, index), progressive=True)
    save_jpeg(root / "b" / "cmyk.jpg", picture(70, 90).convert("CMYK"))
    return settled(root)


@pytest.fixture
def plain(start_daemon):
    return start_daemon(jpeg="libjpeg")


@pytest.fixture
def expected(plain, kinds):
    return epoch(plain, kinds)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """One file of over a megabyte, with a long header."""
    root = tmp_path_factory.mktemp("large")
    path = save_jpeg(root / "a" / "0.jpg", picture(1200, 1400), quality=98, comment=b"x" * 20000)
    assert path.stat().st_size > 2**20
    return settled(root)


# ---- The same bytes ----


@pytest.mark.parametrize("simd", ["c", "avx2", "avx512", "neon"])
def test_cold_warm_and_restarted_runs_equal_libjpeg(start_daemon, plain, kinds, expected, simd):
    daemon = start_or_skip(start_daemon, simd=simd)
    assert epoch(daemon, kinds) == expected
    assert paths(daemon) == (0, 30, 3)
    assert epoch(daemon, kinds) == expected
    assert paths(daemon) == (30, 30, 6)
    assert daemon.status()["declined"] == {"progressive": 4, "color_space": 2}
    assert "(progressive 4, color_space 2)" in stokerctl("--socket", daemon.socket, "status").stdout

    for end in (helpers.Daemon.stop, helpers.Daemon.kill):
        end(daemon)
        daemon = start_daemon(cache_dir=daemon.cache_dir)
        assert epoch(daemon, kinds) == expected
        assert paths(daemon) == (30, 0, 3)
    assert paths(plain) == (0, 0, 33)
    assert not plain.cache_dir.exists()


def test_photos_take_the_index_and_it_is_small(daemon, plain, photos):
    files = list(photos.rglob("*.JPEG"))
    expected = epoch(plain, photos)
    assert [epoch(daemon, photos), epoch(daemon, photos)] == [expected, expected]
    assert paths(daemon)[0] >= 0.95 * len(files)
    assert disk_bytes(daemon.cache_dir) <= 0.04 * sum(path.stat().st_size for path in files)


def outcomes(daemon, root, seed):
    """Each sample's pixels, whether it was replaced, and why."""
    with (
        helpers.loader_warnings() as caught,
        loader(daemon, root, seed=seed, on_error="replace") as batches,
    ):
        seen = [(digest([batch]), batch.valid.tolist()) for batch in batches]
    pixels, valid = zip(*seen)
    return pixels, valid, sorted(str(warning.message) for warning in caught)


@pytest.mark.parametrize("cache", ["none", "memory"])
def test_a_file_declined_after_its_crop_was_made_is_made_again(daemon, plain, tmp_path, cache):
    """A first visit decodes as it checks. libjpeg-turbo passes over the stray bytes at the end."""
    path = save_jpeg(tmp_path / "0.jpg", picture(300, 200))
    path.write_bytes(path.read_bytes()[:-2] + bytes(20) + b"\xff\xd9")
    expected = epoch(plain, settled(tmp_path))
    assert epoch(daemon, tmp_path, cache=cache) == expected
    assert paths(daemon) == (0, 0, 1)
    assert epoch(daemon, tmp_path) == expected
    status = daemon.status()
    assert status["declined"] == {"damaged": 2}
    assert (status["index"]["stale"], status["index"]["not_kept"]) == (0, 0)
    assert status["index"]["bytes"] > 0


def test_a_damaged_file_gets_one_verdict(daemon, plain, kinds, tmp_path):
    chance = random.Random(1)
    for index, path in enumerate(sorted(kinds.glob("a/*")) * 3):
        data = bytearray(path.read_bytes())
        at = chance.randrange(2, len(data) if index % 2 else 700)
        damage = chance.choice([b"\xff\xd9", b"\xff\xd3", b"\xff\xc4", b"\x55", bytes(40), None])
        data[at : at + len(damage or data)] = damage or b""
        (tmp_path / f"{index:02}.jpg").write_bytes(data)
    settled(tmp_path)
    runs = [outcomes(daemon, tmp_path, seed) for seed in range(3)]
    assert runs == [outcomes(plain, tmp_path, seed) for seed in range(3)]
    assert runs[0][1:] == runs[1][1:] == runs[2][1:]
    assert 10 < len(runs[0][2]) < 80
    assert min(paths(daemon)) > 0


def test_a_decline_that_took_a_whole_pass_is_remembered(daemon, tmp_path):
    path = save_jpeg(tmp_path / "0.jpg", picture(200, 200))
    path.write_bytes(path.read_bytes()[:-3000] + b"\xff\xd9")
    assert np.array_equal(whole(daemon, settled(tmp_path)), decode(path))
    before = daemon.status()
    assert "1 left to libjpeg-turbo" in stokerctl("index", tmp_path).stdout
    assert daemon.status()["bytes_read"] == before["bytes_read"]
    assert np.array_equal(whole(daemon, tmp_path), decode(path))
    assert daemon.status()["declined"] == dict.fromkeys(before["declined"], 2) != {}


# ---- Files that change ----


@pytest.mark.parametrize("how", ["edited", "replaced"])
def test_a_changed_file_is_indexed_anew(daemon, tmp_path, how):
    old, new = equal_sized(tmp_path, (160, 120))
    path = tmp_path / "0.jpg"
    path.write_bytes(old)
    before = path.stat()
    whole(daemon, settled(tmp_path))
    written = path if how == "edited" else tmp_path / "new"
    written.write_bytes(new)
    os.utime(written, ns=(before.st_atime_ns, before.st_mtime_ns))
    written.replace(path)
    assert np.array_equal(whole(daemon, tmp_path), decode(path))
    assert paths(daemon) == (0, 2, 0)
    assert daemon.status()["index"]["stale"] == 0


@pytest.mark.parametrize("size", [(160, 400), (1200, 1400)], ids=["small", "read in parts"])
@pytest.mark.parametrize("part", ["rows", "header"])
def test_a_change_that_no_timestamp_shows_is_caught_in_mid_decode(daemon, tmp_path, size, part):
    old, new = equal_sized(tmp_path, size, lower_half_only=True)
    if part == "header":
        old, new = old + bytes(6), old[:2] + b"\xff\xfe\0\4hi" + old[2:]
    path = tmp_path / "0.jpg"
    path.write_bytes(old)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = old  # only the first write to a mapped page touches the timestamps
        before = path.stat().st_ctime_ns
        whole(daemon, settled(tmp_path))
        mapped[:] = new
        if path.stat().st_ctime_ns != before:
            pytest.skip("this file system showed the change")
    for _ in range(2):
        assert np.array_equal(whole(daemon, tmp_path), decode(path))
    assert daemon.status()["index"]["stale"] == 1
    assert paths(daemon) == (1, 2, 0)


# ---- The store ----


def scribble(path):
    size = path.stat().st_size
    with path.open("r+b") as file:
        file.write(random.Random(0).randbytes(size))


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_a_damaged_store_is_rebuilt(start_daemon, kinds, expected, running):
    daemon = start_daemon()
    epoch(daemon, kinds)
    for name in ("*.table", "*.log"):
        for damage in (scribble, lambda path: os.truncate(path, 100)):
            if not running:
                daemon.stop()
            damage(*daemon.cache_dir.glob(name))
            if not running:
                daemon = start_daemon(cache_dir=daemon.cache_dir)
            built = paths(daemon)[1]
            assert [epoch(daemon, kinds), epoch(daemon, kinds)] == [expected, expected]
            before = paths(daemon)
            assert before[1] >= built + 30
            assert epoch(daemon, kinds) == expected
            assert paths(daemon)[:2] == (before[0] + 30, before[1])


def test_two_daemons_share_a_store(start_daemon, kinds, expected, folder):
    first = start_daemon()
    second = start_daemon(cache_dir=first.cache_dir)
    with ThreadPoolExecutor() as threads:
        assert set(threads.map(epoch, [first, second], [kinds, kinds])) == {expected}
    before = paths(second)
    assert epoch(first, folder) == epoch(second, folder)
    assert paths(second) == (before[0] + 50, *before[1:])


@pytest.fixture
def tmpfs(private_dir):
    """tmpfs(options) puts a tmpfs on a directory and returns it, or None without the right."""
    point = private_dir / "mount"
    point.mkdir()

    def run(*command):
        return subprocess.run([*command, point], capture_output=True, check=False).returncode == 0

    yield lambda options: point if run("mount", "-t", "tmpfs", "-o", options, "none") else None
    if point.is_mount():
        assert run("umount", "--lazy")


def check_only_speed_is_lost(daemon, root, expected, cause):
    assert [epoch(daemon, root), epoch(daemon, root)] == [expected, expected]
    index = daemon.status()["index"]
    assert cause in index["problem"]
    assert index["not_kept"] > 0
    daemon.stop()
    assert daemon.log.count("costs only speed") == daemon.log.count(index["problem"]) == 1


def test_a_full_disk_costs_only_speed(start_daemon, tmpfs, kinds, expected):
    if directory := tmpfs("size=28k"):
        daemon, cause = start_daemon(cache_dir=directory, index_size="1G"), "No space left"
    else:
        daemon, cause = start_daemon(), "File too large"
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (20000, 20000))
    # The limit holds for batches too, so they are small.
    options = {"batch_size": 2}
    assert epoch(daemon, kinds, **options) == epoch(daemon, kinds, **options) == expected
    assert 0 < paths(daemon)[0] < 30
    assert cause in daemon.status()["index"]["problem"]
    daemon.stop()
    assert daemon.log.count("costs only speed") == 1


def test_an_index_that_grew_on_a_roomy_tmpfs_is_whole(start_daemon, tmpfs, large, tmp_path):
    directory = tmpfs("size=1g") or pytest.skip("cannot mount a tmpfs")
    for index in range(40):
        shutil.copy(large / "a" / "0.jpg", tmp_path / f"{index}.jpg")
    first = start_daemon(cache_dir=directory)
    expected = epoch(first, settled(tmp_path), [ops.RandomCrop(8)])
    first.stop()
    second = start_daemon(cache_dir=directory)
    assert epoch(second, tmp_path, [ops.RandomCrop(8)]) == expected
    assert paths(second) == (40, 0, 0)


def test_the_default_limit_minds_the_free_space(start_daemon, tmpfs, kinds, expected):
    directory = tmpfs("size=100k") or pytest.skip("cannot mount a tmpfs")
    daemon = start_daemon(cache_dir=directory)
    check_only_speed_is_lost(daemon, kinds, expected, "a quarter of the free space")
    assert 0 < disk_bytes(directory) <= 25 * 1024


@pytest.mark.parametrize("filled", [False, True], ids=["empty", "filled"])
def test_a_read_only_directory_costs_only_speed(start_daemon, tmpfs, kinds, expected, filled):
    directory = tmpfs("size=8m")
    if not directory and os.geteuid() == 0:
        pytest.skip("cannot mount a tmpfs, and root ignores permissions")
    daemon = start_daemon(**({"cache_dir": directory} if directory else {}))
    daemon.cache_dir.mkdir(exist_ok=True)
    if filled:
        epoch(daemon, kinds)
    daemon.stop()
    if directory:
        assert tmpfs("remount,ro")
    with contextlib.ExitStack() as stack:
        for path in [] if directory else [*daemon.cache_dir.iterdir(), daemon.cache_dir]:
            stack.callback(path.chmod, 0o700)
            path.chmod(0o500)
        daemon = start_daemon(cache_dir=daemon.cache_dir)
        assert [epoch(daemon, kinds), epoch(daemon, kinds)] == [expected, expected]
    assert paths(daemon) == ((60, 0, 6) if filled else (0, 60, 6))
    assert "cannot write to" in daemon.status()["index"]["problem"]
    daemon.stop()
    assert daemon.log.count("costs only speed") == 1


def test_a_missing_directory_costs_only_speed(start_daemon, private_dir, kinds, expected):
    daemon = start_daemon(cache_dir=private_dir / "not" / "there")
    result = stokerctl("--socket", daemon.socket, "index", kinds)
    assert result.returncode == 1
    assert "cannot make the directory" in result.stderr
    check_only_speed_is_lost(daemon, kinds, expected, "No such file or directory")


def test_a_store_at_its_limit_does_not_thrash(start_daemon, large, tmp_path):
    for index in range(10):
        shutil.copy(large / "a" / "0.jpg", tmp_path / f"{index}.jpg")
    daemon = start_daemon(index_size="256K")
    hits = []
    for seed in range(4):
        epoch(daemon, settled(tmp_path), [ops.RandomCrop(8)], shuffle=True, seed=seed)
        hits.append(paths(daemon)[0])
    assert 3 < hits[1] < 10
    assert hits == [0, hits[1], 2 * hits[1], 3 * hits[1]]
    assert 200 * 1024 < disk_bytes(daemon.cache_dir) <= 256 * 1024
    assert "is full" in daemon.status()["index"]["problem"]


@pytest.mark.parametrize("io", ["auto", "pread"])
def test_of_a_large_file_only_the_crops_rows_are_read(start_daemon, plain, large, io):
    daemon = start_daemon(io=io)
    size = (large / "a" / "0.jpg").stat().st_size

    def bytes_read():
        return np.array([daemon.status()["bytes_read"], daemon.bytes_read_by_calls()])

    epoch(daemon, large)
    assert bytes_read()[0] == size
    for seed in range(4):
        before, steps = bytes_read(), [ops.RandomCrop(140)]
        assert epoch(daemon, large, steps, seed=seed) == epoch(plain, large, steps, seed=seed)
        by_status, by_kernel = bytes_read() - before
        assert 20000 + size / 20 < by_status < 20000 + size / 7
        assert io != "pread" or by_status <= by_kernel < by_status + 5000


# ---- stokerctl index ----


def test_index_builds_ahead_of_time(daemon, kinds, tmp_path):
    root = shutil.copytree(kinds, tmp_path / "new")
    (root / "b" / "empty.jpg").touch()
    result = stokerctl("index", root)
    assert result.returncode == 0, result.stderr
    assert "30 indexed, 0 already indexed, 3 left to libjpeg-turbo, 1 bad" in result.stdout
    assert "b/empty.jpg: the file is empty" in result.stdout
    assert re.fullmatch(r"(\d+%, \d+ of 34 files.*\n)+", result.stderr)
    assert "0 indexed, 30 already indexed" in stokerctl("index", root).stdout
    (root / "b" / "empty.jpg").unlink()
    epoch(daemon, root)
    assert paths(daemon) == (30, 0, 3)


def test_index_starts_a_daemon_that_follows_the_environment(monkeypatch, private_dir, kinds):
    monkeypatch.delenv("STOKER_SOCKET")
    monkeypatch.chdir(private_dir)
    monkeypatch.setenv("STOKER_CACHE_DIR", "relative")
    terminal, other_end = pty.openpty()
    command = [helpers.program("stokerctl"), "index", kinds]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=other_end, check=True)
    os.close(other_end)
    shown = b""
    with contextlib.suppress(OSError), open(terminal, "rb", buffering=0) as screen:
        while more := screen.read(4096):
            shown += more
    assert b"\r[########################] 100%, 33 of 33 files" in shown
    assert disk_bytes(private_dir / "relative") > 0


def test_index_names_what_stops_it(plain, kinds, tmp_path):
    for root, cause in [(kinds, "--jpeg libjpeg"), (tmp_path / "absent", "cannot open the folder")]:
        result = stokerctl("index", root)
        assert result.returncode == 1
        assert cause in result.stderr


@pytest.mark.parametrize("end", ["interrupt", "stop"])
def test_index_shares_the_workers_and_can_be_cancelled(start_daemon, kinds, large, tmp_path, end):
    # A file that its header rules out is read under each of its names, so the work is long.
    declined = tmp_path / ".file"
    declined.write_bytes((large / "a" / "0.jpg").read_bytes().replace(b"\xff\xc0", b"\xff\xc9", 1))
    os.truncate(declined, 16 << 20)
    for index in range(20000):
        os.link(declined, tmp_path / f"{index}.jpg")
    everything = 20000 * declined.stat().st_size
    daemon = start_daemon(threads=1)
    command = ["env", "--default-signal=INT", helpers.program("stokerctl"), "index", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as indexing:
        try:
            assert b"of 20000 files" in indexing.stderr.readline()
            epoch(daemon, kinds)
            assert indexing.poll() is None
            if end == "stop":
                daemon.stop()
                assert "stuck" not in daemon.log
                return
        finally:
            indexing.send_signal(signal.SIGINT)
    daemon.wait_for_descriptors()
    assert daemon.status()["bytes_read"] < everything
