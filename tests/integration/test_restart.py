"""A dead daemon costs a pause or a clear error, and never a byte."""

import contextlib
import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import helpers
import stoker
import wire
from stoker import ops

STEPS = [ops.RandomResizedCrop(24), ops.RandomHorizontalFlip()]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """More batches than any ring holds, so that an epoch cannot end on prefetch alone."""
    return helpers.many_links(tmp_path_factory.mktemp("restart"), 640, (64, 48))


def open_loader(root, **options):
    dataset = stoker.ImageFolder(root)
    return stoker.Loader(dataset, STEPS, batch_size=4, shuffle=True, seed=3, **options)


def interrupted_epoch(loader, interrupt, at=(5,)):
    """Epoch 0 must be the same with and without interruptions, which warn once each."""
    expected = helpers.digest(loader)
    loader.set_epoch(0)
    batches = []
    with helpers.loader_warnings() as caught:
        for batch in loader:
            batches.append(batch)
            if len(batches) in at:
                interrupt()
    assert helpers.digest(batches) == expected
    assert len(caught) == len(at)
    assert "went away" in str(caught[0].message)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_a_named_daemon_is_replaced_in_mid_epoch(start_daemon, root, end):
    daemons = [start_daemon(threads=2)]

    def replace():
        getattr(daemons[-1], end)()
        daemons.append(start_daemon(threads=1))

    with open_loader(root, rank=1, world_size=2) as loader:
        interrupted_epoch(loader, replace, at=(1, 40))  # a whole ring apart, and from the end
    assert len({daemon.socket for daemon in daemons}) == 1


@pytest.mark.skipif(helpers.INSTALLED, reason="a copy of stokerd may not find its libraries")
def test_an_upgraded_daemon_is_taken_like_a_restarted_one(
    start_daemon, root, tmp_path, monkeypatch
):
    ours, other = stoker.__version__, "9" + stoker.__version__[1:]
    program = Path(helpers.program("stokerd")).read_bytes()
    upgraded = tmp_path / "stokerd"
    upgraded.write_bytes(program.replace(f"{ours}\0".encode(), f"{other}\0".encode()))
    upgraded.chmod(0o700)
    first = start_daemon()
    monkeypatch.setenv("STOKER_DAEMON", str(upgraded))
    with open_loader(root) as loader:
        interrupted_epoch(loader, lambda: (first.stop(), start_daemon()))
        status = first.status()
    assert (status["release"], status["streams"][0]["taken"] > 0) == (other, True)


def test_a_trainer_waits_for_the_next_daemon(start_daemon, root):
    first = start_daemon(threads=2)
    later = threading.Timer(0.3, start_daemon)
    with open_loader(root) as loader:
        interrupted_epoch(loader, lambda: (first.kill(), later.start()))
    later.join()


def personal_pid():
    return json.loads(helpers.stokerctl("status", "--json").stdout)["pid"]


@pytest.mark.parametrize("end", ["SIGKILL", "SIGTERM", "stokerctl"])
def test_a_personal_daemon_is_started_again(monkeypatch, root, end):
    monkeypatch.delenv("STOKER_SOCKET")
    pids = []

    def interrupt():
        pids.append(personal_pid())
        if end == "stokerctl":
            assert helpers.stokerctl("stop").returncode == 0
        else:
            os.kill(pids[0], getattr(signal, end))

    with open_loader(root) as loader:
        interrupted_epoch(loader, interrupt)
        assert personal_pid() != pids[0]


def test_a_daemon_may_die_between_epochs_and_while_it_lists(start_daemon, root):
    daemon = start_daemon()
    with open_loader(root) as loader:
        expected = helpers.digest(loader)
        daemon.kill()
        daemon = start_daemon()
        loader.set_epoch(0)
        with pytest.warns(stoker.LoaderWarning, match="went away"):
            assert helpers.digest(loader) == expected

    daemon.wait_for_descriptors()
    daemon.pause()
    with ThreadPoolExecutor(1) as thread:
        listing = thread.submit(stoker.ImageFolder, root)
        helpers.wait_until(
            lambda: Path("/proc/net/unix").read_text().count(f" {daemon.socket}\n") > 1,
            "the client has connected",
        )
        daemon.kill()
        start_daemon()
        assert len(listing.result()) == 640


@pytest.mark.filterwarnings("ignore:.*went away")
def test_without_a_next_daemon_there_is_an_error_and_the_pass_survives(
    start_daemon, monkeypatch, root
):
    monkeypatch.setenv("STOKER_RECONNECT_SECONDS", "1")
    daemon = start_daemon(threads=2)
    with open_loader(root) as loader:
        expected = helpers.digest(loader)
        loader.set_epoch(0)
        batches = iter(loader)
        taken = [next(batches)]
        daemon.kill()
        with pytest.raises(stoker.DaemonError, match=f"gave up after 1 s.*{daemon.socket}"):
            taken.extend(batches)
        assert loader.state_dict()["position"] == 4 * len(taken)

        monkeypatch.setenv("STOKER_RECONNECT_SECONDS", "soon")
        with pytest.raises(stoker.ArgumentError, match="STOKER_RECONNECT_SECONDS.*soon"):
            next(batches)
        start_daemon()
        assert helpers.digest([*taken, *batches]) == expected


@pytest.mark.parametrize(
    ("names", "labels", "reason"),
    [
        ("abcd", [0, 1, 1, 1], "it had 3 samples, and now has 4"),
        ("ab", [0, 1], "it had 3 samples, and now has 2"),
        ("abc", [0, 0, 1], "still has 3 samples, but their labels differ"),
        ("abd", [0, 1, 1], "with the same labels, but some were renamed"),
    ],
)
def test_a_saved_position_says_how_the_dataset_has_changed(daemon, tmp_path, names, labels, reason):
    (tmp_path / "a").touch()

    def loader_of(names, labels):
        return stoker.Loader(stoker.ImageList(list(names), labels, root=tmp_path), batch_size=1)

    with loader_of("abc", [0, 1, 1]) as before, loader_of(names, labels) as after:
        state = before.state_dict()
        with pytest.raises(stoker.ArgumentError, match=reason):
            after.load_state_dict(state)
        del state["samples"], state["labels"]
        before.load_state_dict(state)
        with pytest.raises(stoker.ArgumentError, match="added, removed, renamed or relabelled"):
            after.load_state_dict(state)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_daemon_with_work_in_flight(start_daemon, tmp_path, number):
    """The batch would take minutes, so it has to be dropped, not finished or left behind."""
    daemon = start_daemon(threads=2)
    root = helpers.many_links(tmp_path, 1, (1000, 750), progressive=True)
    connection = wire.Connection(daemon)
    with contextlib.closing(connection):
        connection.open_stream(
            root, wire.listing(["class/000000.jpg"]), {3: 65536, **wire.UNCACHED}
        )
        connection.request(10**6)
        helpers.wait_until(lambda: daemon.status()["streams"][0]["cpu_seconds"], "it is at work")
        daemon.process.send_signal(number)
        assert connection.receive() is None
    assert daemon.process.wait(helpers.PATIENCE) == 0
    daemon.stop()
    assert "stopping" in daemon.log
    assert "stuck" not in daemon.log
    assert not os.path.exists(daemon.socket)
