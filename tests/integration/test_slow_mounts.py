"""Datasets on a mount that answers late, or not at all."""

import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import helpers
import stoker
from stoker import ops

pytestmark = pytest.mark.usefixtures("uncached")

STEPS = [ops.RandomResizedCrop(32), ops.RandomHorizontalFlip()]
READS_PER_MOUNT = 256


def epoch(root, names=None):
    dataset = stoker.ImageList(names, root=root) if names else stoker.ImageFolder(root)
    with stoker.Loader(dataset, STEPS, batch_size=16, shuffle=True) as loader:
        return helpers.digest(loader)


def readers(daemon):
    return sum(name.startswith("reader-") for name in daemon.threads().values())


@pytest.mark.parametrize("io", ["auto", "pread"])
@pytest.mark.parametrize("mount", [0.08], indirect=True)  # long beside any CPU's time for a job
def test_many_reads_hide_the_latency_and_change_no_byte(start_daemon, many, mount, io):
    daemon = start_daemon(threads=1, io=io)
    names = sorted(path.relative_to(many) for path in many.rglob("*.jpg"))
    assert epoch(mount.path, names) == epoch(many, names)
    helpers.wait_until(lambda: readers(daemon) == 0, "the extra readers have ended")
    # One worker alone has 8 in flight with io_uring, and 1 with pread.
    assert 32 < mount.stop() <= READS_PER_MOUNT


def test_a_small_budget_still_serves_a_slow_mount(start_daemon, many, mount):
    start_daemon(threads=2, memory="4M")
    assert epoch(mount.path) == epoch(many)


@pytest.mark.parametrize("io", ["auto", "pread"])
def test_a_mount_that_hangs_holds_up_only_its_own_streams(start_daemon, many, mount, io):
    daemon = start_daemon(threads=2, io=io)
    expected = epoch(many)
    mount.hang()
    with ThreadPoolExecutor(3) as threads:
        stuck = [threads.submit(epoch, mount.path) for _ in range(3)]
        try:
            helpers.wait_until(lambda: len(daemon.status()["streams"]) == 3, "three streams wait")
            helpers.wait_until(lambda: readers(daemon) > 0, "their workers are stuck")
            assert epoch(many) == expected
            assert not any(each.done() for each in stuck)
        finally:
            mount.recover()
        assert [each.result() for each in stuck] == [expected] * 3


def test_a_root_that_hangs_does_not_keep_the_daemon_from_the_others(start_daemon, many, mount):
    file = mount.path.parent / "stoker.conf"
    file.write_text(f"[root {mount.path}/class000]\ngroups = *\n[root {many}]\ngroups = *\n")
    mount.process.send_signal(signal.SIGSTOP)
    try:
        helpers.wait_until(lambda: psutil.Process(mount.process.pid).status() == "stopped", "it is")
        assert "class000 is not served: it has not answered" in start_daemon(config=file).log
        assert len(stoker.ImageFolder(many)) == 600
    finally:
        mount.process.send_signal(signal.SIGCONT)
