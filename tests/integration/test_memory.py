"""The daemon's memory stays small, flat and inside its budget, and it rests when it has no work."""

import contextlib
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import helpers
import stoker
from helpers import wait_until
from stoker import ops

pytestmark = pytest.mark.usefixtures("uncached")

MIB = 2**20
TRAINING = [
    ops.RandomResizedCrop(224),
    ops.RandomHorizontalFlip(),
    ops.Normalize(helpers.MEAN, helpers.STD),
]


def figures(path):
    """The numbers in a status file of /proc."""
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return {words[0][:-1]: int(words[1]) for words in lines if words[1:2] and words[1].isdigit()}


def beyond_rings(daemon):
    found = figures(f"/proc/{daemon.pid}/status")
    return 1024 * (found["VmRSS"] - found["RssShmem"])


def peak_beyond_rings(daemon):
    """The kernel's own high-water mark, less the rings. Those must not have shrunk meanwhile."""
    found = figures(f"/proc/{daemon.pid}/status")
    return 1024 * (found["VmHWM"] - found["RssShmem"])


def drain(loader):
    return sum(len(batch.labels) for batch in loader)


def in_memory(count):
    """For tests of a ring's exact depth, which one late read of a file would raise."""
    return stoker.Arrays(np.zeros((count, 32, 32, 3), np.uint8))


def stream_of(daemon):
    (stream,) = daemon.status()["streams"]
    return stream


@pytest.mark.usefixtures("unsanitized")
def test_memory_is_small_and_flat_over_100_epochs(start_daemon, tmp_path):
    daemon = start_daemon(threads=8, **helpers.NO_WAITS)
    dataset = stoker.ImageFolder(helpers.make_folder(tmp_path, 32, size=(320, 240)))
    sizes, descriptors = [], []
    with stoker.Loader(dataset, TRAINING, batch_size=8, shuffle=True, cache="none") as loader:
        for _ in range(100):
            assert drain(loader) == 32
            sizes.append(beyond_rings(daemon))
            descriptors.append(len(daemon.descriptors()))
        assert peak_beyond_rings(daemon) < 150e6
        # A stall of the disk starts reader threads, which linger for a moment.
        wait_until(lambda: beyond_rings(daemon) - sizes[19] < MIB / 2, f"it is as in {sizes}")
        wait_until(lambda: len(daemon.descriptors()) <= descriptors[19], "no descriptor is left")


@pytest.mark.usefixtures("unsanitized")
def test_memory_is_flat_over_many_loaders(start_daemon, folder):
    daemon = start_daemon(threads=2)
    sizes = []
    for _ in range(150):
        dataset = stoker.ImageFolder(folder)
        with stoker.Loader(dataset, [ops.CenterCrop(8)], batch_size=2) as loader:
            next(iter(loader))
        sizes.append(beyond_rings(daemon))
    assert min(sizes[-20:]) - max(sizes[30:50]) < MIB, sizes


@pytest.fixture(scope="module")
def large_photo():
    """12 megapixels, which take about 5 MB as a JPEG."""
    return Image.fromarray(np.tile(np.asarray(helpers.picture(500, 375)), (8, 8, 1)))


def copies_of(image, root, count, **options):
    original = helpers.save_jpeg(root / "class" / "0.jpg", image, **options)
    for index in range(1, count):
        (root / "class" / f"{index}.jpg").symlink_to(original)
    return stoker.ImageFolder(root)


@pytest.mark.usefixtures("unsanitized")
def test_memory_is_small_with_large_photos_and_eight_threads(start_daemon, large_photo, tmp_path):
    daemon = start_daemon(threads=8)
    dataset = copies_of(large_photo, tmp_path, 16)
    with stoker.Loader(dataset, TRAINING, batch_size=16, shuffle=True, cache="none") as loader:
        assert drain(loader) + drain(loader) == 32
        assert peak_beyond_rings(daemon) < 150e6
    wait_until(lambda: daemon.status()["memory"]["work"] == 0, "the work memory is back")


@pytest.mark.usefixtures("unsanitized")
def test_large_progressive_photos_take_turns_inside_the_budget(start_daemon, large_photo, tmp_path):
    """Each needs 36 MB for its coefficients, so eight at once would take three budgets."""
    daemon = start_daemon(threads=8, memory="96M")
    dataset = copies_of(large_photo, tmp_path, 8, progressive=True, quality=30)
    before = beyond_rings(daemon)
    with stoker.Loader(dataset, TRAINING, batch_size=8) as loader:
        assert drain(loader) == 8
        assert peak_beyond_rings(daemon) - before < (96 + 8 * 4) * MIB
    assert beyond_rings(daemon) - before < 8 * 4 * MIB


def switches(pid):
    """How often the process's threads have left a CPU, which each wake-up adds to."""
    total = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            found = figures(task / "status")
            total += found["voluntary_ctxt_switches"] + found["nonvoluntary_ctxt_switches"]
    return total


def assert_comes_to_rest(daemon):
    """For a whole second, no thread wakes or runs."""
    process = psutil.Process(daemon.pid)

    def rests():
        before = switches(daemon.pid), process.cpu_times()
        time.sleep(1)
        return (switches(daemon.pid), process.cpu_times()) == before

    assert any(rests() for _ in range(4))  # after five, it would have withdrawn its batches anyway


@pytest.mark.usefixtures("unsanitized")
def test_an_idle_daemon_never_wakes(daemon, folder):
    with stoker.Loader(stoker.ImageFolder(folder), TRAINING, batch_size=2) as loader:
        batches = iter(loader)
        next(batches)
        assert_comes_to_rest(daemon)
        assert drain(batches) == 48
    assert_comes_to_rest(daemon)


def test_a_trainer_that_takes_nothing_is_made_no_more_than_its_ring(start_daemon):
    daemon = start_daemon(threads=2)
    with stoker.Loader(in_memory(1000), [ops.CenterCrop(32)], batch_size=32) as loader:
        batches = iter(loader)
        for taken in range(1, 6):
            next(batches)
            wait_until(lambda: stream_of(daemon)["slots_ready"] == 4, "the ring is full")
            stream = stream_of(daemon)
            assert (stream["batches"], stream["slots"]) == (taken + 4, 4)
            assert stream["ring_bytes"] == daemon.status()["memory"]["rings"] == 4 * 32**3 * 6


# ---- Tight budgets. Three quarters of --memory are for batches. ----

SQUARE = [ops.RandomResizedCrop(256)]  # 0.375 MiB a sample


def test_a_batch_that_can_never_fit_is_refused_with_figures(start_daemon, folder):
    start_daemon(memory="8M")
    dataset = stoker.ImageFolder(folder)
    message = r"17 takes 6\.4 MiB, and the daemon has 6\.0 MiB.*at most 16, .*--memory"
    with pytest.raises(stoker.OutOfMemoryError, match=message):
        stoker.Loader(dataset, SQUARE, batch_size=17)
    with stoker.Loader(dataset, SQUARE, batch_size=16) as loader:
        assert drain(loader) == 50


@pytest.mark.parametrize("slots", [1, 2, 3])
def test_a_few_slots_are_enough_even_to_keep_every_batch(start_daemon, folder, slots):
    roomy, tight = start_daemon(), start_daemon(memory=f"{4 * slots}M")
    dataset = stoker.ImageFolder(folder)
    digests = []
    for daemon in roomy, tight:
        with stoker.Loader(dataset, SQUARE, batch_size=8, socket=daemon.socket) as loader:
            digests.append([helpers.digest(list(loader)), helpers.digest(loader)])
    assert digests[0] == digests[1]


def test_a_file_that_needs_more_than_the_budget_is_named(start_daemon, tmp_path):
    """It is not a bad file, so it is not replaced: the budget must not change any byte."""
    start_daemon(memory="4M")
    helpers.make_folder(tmp_path, 3, classes=1)
    large = Image.new("RGB", (2000, 2000), "teal")
    path = helpers.save_jpeg(tmp_path / "class000" / "large.jpg", large, progressive=True)
    dataset = stoker.ImageFolder(tmp_path)
    message = rf"{path}: it needs 11\.\d MiB to decode.* budget of 4\.0 MiB.*--memory"
    with stoker.Loader(dataset, [ops.CenterCrop(8)], batch_size=3, on_error="replace") as loader:
        batches = iter(loader)
        assert next(batches).valid.all()
        with pytest.raises(stoker.OutOfMemoryError, match=message):
            next(batches)


def test_streams_take_turns_when_their_rings_do_not_fit_together(start_daemon, folder):
    """There is room for two batches, and five trainers want four each."""
    roomy, tight = start_daemon(), start_daemon(memory="8M", threads=2)
    dataset = stoker.ImageFolder(folder)
    results = {}

    def train(daemon, seed):
        options = {"batch_size": 8, "shuffle": True, "seed": seed, "socket": daemon.socket}
        with stoker.Loader(dataset, SQUARE, **options) as loader:
            results[daemon, seed] = [helpers.digest(loader) for _ in range(2)]

    threads = [threading.Thread(target=train, args=[tight, seed]) for seed in range(5)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        assert tight.status()["memory"]["rings"] <= 6 * MIB
        threads[0].join(0.05)
        threads.append(threads.pop(0))
    for seed in range(5):
        train(roomy, seed)
        assert results[tight, seed] == results[roomy, seed]


def test_a_stream_that_never_rests_shares_the_only_slot(start_daemon, folder):
    daemon = start_daemon(memory="4M")
    dataset = stoker.ImageFolder(folder)
    served = threading.Event()

    def hog():
        with stoker.Loader(dataset, SQUARE, batch_size=8) as loader:
            while not served.is_set():
                for _ in loader:
                    pass

    busy = threading.Thread(target=hog)
    busy.start()
    try:
        wait_until(lambda: daemon.status()["samples"] > 0, "the first stream has the slot")
        with stoker.Loader(dataset, SQUARE, batch_size=8) as loader:
            assert helpers.indices_of(loader) == list(range(len(dataset)))
    finally:
        served.set()
        busy.join()


def test_an_idle_stream_makes_way_and_goes_on_afterwards(start_daemon, folder):
    daemon = start_daemon(memory="8M")
    dataset = stoker.ImageFolder(folder)
    training, validation = (stoker.Loader(dataset, SQUARE, batch_size=8) for _ in range(2))
    with training, validation:
        batches = iter(training)
        first = np.array(next(batches).images)
        wait_until(lambda: daemon.status()["memory"]["rings"] == 6 * MIB, "the budget is used up")
        expected = helpers.images_of(validation)
        assert np.array_equal(np.concatenate([first, helpers.images_of(batches)]), expected)


def test_a_stream_that_can_get_no_memory_fails_and_recovers(start_daemon, folder):
    """Held batches are never taken back, so after ten seconds there is only an error to give."""
    start_daemon(memory="8M")
    dataset = stoker.ImageFolder(folder)
    with stoker.Loader(dataset, SQUARE, batch_size=8) as greedy:
        kept = next(iter(greedy))
        with stoker.Loader(dataset, SQUARE, batch_size=16) as loader:
            batches = iter(loader)
            message = r"no room for a batch of 6\.0 MiB: other batches take 3\.0 of the 6\.0 MiB"
            with pytest.raises(stoker.OutOfMemoryError, match=message):
                next(batches)
            del kept
            assert drain(batches) == 50


def test_ragged_batches_in_a_tight_budget(start_daemon, tmp_path):
    """A batch takes 1.5 MiB twice over while it is put together, so not all four can be made."""
    roomy, tight = start_daemon(), start_daemon(memory="6M", threads=2)
    dataset = stoker.ImageFolder(helpers.make_folder(tmp_path, 48, size=(64, 64)))
    results = []
    for daemon in roomy, tight:
        options = {"batch_size": 4, "ragged": True, "socket": daemon.socket}
        with stoker.Loader(dataset, [ops.Resize(256)], **options) as loader:
            results.append([np.array(image) for batch in loader for image in batch.images])
    assert np.array_equal(*results)


def test_a_ragged_batch_that_can_never_fit_is_refused(start_daemon, folder):
    start_daemon(memory="4M")
    loader = stoker.Loader(stoker.ImageFolder(folder), [ops.Resize(512)], batch_size=8, ragged=True)
    with loader, pytest.raises(stoker.OutOfMemoryError, match=r"the 3\.0 MiB that.*--memory"):
        next(iter(loader))


def test_a_slot_is_not_promised_where_the_next_batchs_samples_must_wait(start_daemon, tmp_path):
    """Rings get 3.75 MiB. A batch of unplanned size takes 1.5, and as much until it is laid out."""
    start_daemon(memory="5M", threads=1)
    dataset = stoker.ImageFolder(helpers.make_folder(tmp_path, 64, size=(64, 64)))
    slow = [ops.PillowBlur(9)] * 20  # so that the second has hardly begun when the first is offered
    with stoker.Loader(dataset, slow, batch_size=32, dtype="float32") as loader:
        assert [len(batch.labels) for batch in loader] == [32, 32]
