"""A listing on a mount that does not answer is named, takes few threads, and ends when it does."""

import contextlib
import signal
import warnings
from concurrent.futures import ThreadPoolExecutor

import psutil

import helpers
import stoker
import wire

PING = PONG = 14
SCANS_PER_MOUNT = 8


@contextlib.contextmanager
def frozen(mounted):
    process = psutil.Process(mounted.process.pid)
    process.send_signal(signal.SIGSTOP)
    try:
        helpers.wait_until(lambda: process.status() == "stopped", "the mount is stopped")
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def stuck_path(daemon):
    return daemon.status()["scans"].get("stuck", {}).get("path")


def listing_threads(daemon):
    return list(daemon.threads().values()).count("list")


def can_list(folder):
    with contextlib.suppress(stoker.Error):
        return len(stoker.ImageFolder(folder)) > 0
    return False


def test_a_folder_that_hangs_is_named(daemon, mount, tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_SILENCE_SECONDS", "6")
    place = tmp_path / "data" / "cats"
    place.mkdir(parents=True)
    (place / "more").symlink_to(mount.path / "class000")
    with ThreadPoolExecutor(1) as thread, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")  # such as those on other tests' garbage
        warnings.filterwarnings("always", f"{place}: the read has not", stoker.LoaderWarning)
        with frozen(mount):
            listing = thread.submit(stoker.ImageFolder, place.parent)
            helpers.wait_until(lambda: caught, "the client names the folder")
            assert stuck_path(daemon) == str(place)
            assert f" s on {place}\n" in helpers.stokerctl("status").stdout
        assert len(listing.result()) == 6
    assert stuck_path(daemon) is None


def test_listings_wait_their_turn_and_are_capped(start_daemon, mount, folder, tmp_path):
    limit = SCANS_PER_MOUNT + 2
    (tmp_path / "stoker.conf").write_text(f"[limits]\nstreams = {limit}\n")
    daemon = start_daemon(config=tmp_path / "stoker.conf")
    root = wire.root(mount.path)

    def ask(number):
        """The Pong shows that the daemon has taken the request in."""
        connection = stack.enter_context(contextlib.closing(wire.Connection(daemon)))
        connection.send({wire.LIST_SHARDS: {1: root, 2: f"{number}.tar\0"}})
        connection.send({PING: {}})
        return connection

    with contextlib.ExitStack() as stack:
        with frozen(mount):
            waiting = []
            for number in range(limit):
                waiting.append(ask(number))
                waiting[-1].expect(PONG)
            ask(limit).expect_failure(wire.SYSTEM, f"has {limit} loaders and listings at once")
            helpers.wait_until(lambda: stuck_path(daemon), "status names a listing")
            helpers.wait_until(lambda: listing_threads(daemon) == SCANS_PER_MOUNT, "8 run")

            # The last has not begun, so it is told what holds it up, and can leave at once.
            waiting[-1].send({PING: {}})
            assert waiting[-1].expect(PONG)[1][0].startswith(bytes(mount.path))
            waiting.pop().close()
            helpers.wait_until(lambda: can_list(folder), "another mount is served")
        for number, connection in enumerate(waiting):
            connection.expect_failure(wire.DATASET, f"{number}.tar: cannot open the shard")
