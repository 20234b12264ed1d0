"""Clients that misbehave, and crowds. What they cost in speed is for tests/bench/fair_rate.py."""

import contextlib
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import helpers
import nuisances
import stoker
import users
from stoker import ops

FEW_FILES = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))}


def loader_of(dataset, **options):
    options = {"batch_size": 8, "shuffle": True, "cache": "none", **options}
    return stoker.Loader(dataset, [ops.RandomResizedCrop(24)], **options)


def loop_seconds(daemon):
    (loop,) = (each for each in psutil.Process(daemon.pid).threads() if each.id == daemon.pid)
    return loop.user_time + loop.system_time


@contextlib.contextmanager
def nuisance(kind, daemon, folder):
    command = [sys.executable, nuisances.__file__, kind, daemon.socket, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield
            assert process.poll() is None
        finally:
            process.kill()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", nuisances.KINDS)
def test_old_and_new_trainers_are_served_beside_a_nuisance(start_daemon, folder, kind):
    daemon = start_daemon(threads=2, popen=FEW_FILES)
    with loader_of(stoker.ImageFolder(folder)) as old:
        expected = helpers.digest(old)
        with nuisance(kind, daemon, folder), loader_of(stoker.ImageFolder(folder)) as new:
            old.set_epoch(0)
            assert helpers.digest(old) == helpers.digest(new) == expected
            assert psutil.Process(daemon.pid).num_fds() < 800
    assert "Too many open files" not in daemon.log


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["floods_with_questions", "floods_with_requests"])
def test_a_flood_gets_little_of_the_loop(daemon, folder, kind):
    """A busy machine can only make that less, so the loop is put ahead of others if it can be."""
    helpers.put_ahead(daemon.pid)
    with nuisance(kind, daemon, folder):
        began, before = time.monotonic(), loop_seconds(daemon)
        helpers.wait_until(
            lambda: time.monotonic() > began + 2 and loop_seconds(daemon) > before + 0.3,
            "the flood has gone on",
        )
        first_burst = 0.45  # which a client that is held up saves up again
        assert loop_seconds(daemon) - before < first_burst + 0.3 * (time.monotonic() - began)


def test_64_trainers_under_a_limit_of_1024_descriptors(site):
    """Not as root, whom the kernel lets have any number of descriptors in transit."""
    daemon = site.start(popen=FEW_FILES)
    dataset = stoker.ImageFolder(helpers.make_folder(site.public / "more", 40))
    with contextlib.ExitStack() as stack:
        with users.acting_as(users.ALICE):
            loaders = [loader_of(dataset, batch_size=1, seed=k % 2) for k in range(64)]
        passes = [iter(stack.enter_context(loader)) for loader in loaders]
        firsts = [next(each) for each in passes]
        assert len(daemon.status()["streams"]) == 64
        with ThreadPoolExecutor(64) as pool:
            digests = list(
                pool.map(lambda first, rest: helpers.digest([first, *rest]), firsts, passes)
            )
    assert digests == digests[:2] * 32 and digests[0] != digests[1]
    assert "Too many" not in daemon.log


def test_listings_wait_their_turn_and_are_all_answered(daemon, tmp_path):
    roots = [helpers.many_links(tmp_path / str(count), count, (8, 8)) for count in range(1, 25)]
    with ThreadPoolExecutor(len(roots)) as pool:
        assert [len(each) for each in pool.map(stoker.ImageFolder, roots)] == list(range(1, 25))
