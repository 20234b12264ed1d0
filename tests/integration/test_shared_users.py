"""Between the users of a shared daemon: what each may see, stop and take."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

import helpers
import stoker
import wire
from helpers import wait_until
from stoker import ops
from users import ALICE, BOB, SERVICE, SPEECH, VISION, acting_as

LIST_CACHES = CACHES = 13
CROP = [ops.CenterCrop(32)]


def open_as(uid, root, steps=CROP, **options):
    with acting_as(uid):
        dataset = stoker.ImageFolder(root / "set")
        return stoker.Loader(dataset, steps, **{"batch_size": 2, **options})


def test_one_user_sees_nothing_of_anothers_paths(site):
    daemon = site.start()
    with open_as(ALICE, site.vision, cache="memory") as loader, site.connection(BOB) as bobs:

        def shelves_for_bob():
            list(loader)
            bobs.send({LIST_CACHES: {}})
            return json.loads(bobs.expect(CACHES)[1][0])["shelves"]

        assert "vision" not in json.dumps(wait_until(shelves_for_bob, "something is cached"))
        (stream,) = (status := site.status_for(BOB))["streams"]
        assert stream["uid"] == ALICE and stream["samples"] >= 6 and status["shared"]
        assert "command" not in stream and "vision" not in json.dumps(status)
        for status in site.status_for(ALICE), daemon.status():
            assert status["streams"][0]["root"] == str(site.vision / "set")
        assert str(site.vision) in helpers.stokerctl("cache").stdout


def test_only_root_stops_it_or_clears_its_caches(site):
    daemon = site.start()
    with open_as(ALICE, site.vision) as loader, site.connection(BOB) as bobs:
        expected = helpers.digest(loader)
        bobs.send({wire.STOP: {}})
        bobs.expect_failure(wire.ARGUMENT, "only root may stop")
        bobs.send({LIST_CACHES: {1: 1}})
        bobs.expect_failure(wire.ARGUMENT, "only root may clear")
        bobs.send({wire.RELEASE: {1: 0}})
        bobs.expect_failure(wire.PROTOCOL, "no stream is open")
        assert helpers.digest(loader) == expected
    assert helpers.stokerctl("stop").returncode == 0
    assert daemon.process.wait(helpers.PATIENCE) == 0


def test_no_slot_passes_between_streams(site):
    """The second stream's batch is short, so the rest of its slot shows what was there before."""
    site.start()
    names = sorted((site.public / "set").glob("*/*.jpg"))
    kept = []
    for uid, count in (ALICE, 4), (BOB, 1):
        with site.connection(uid) as connection:
            connection.open_stream(site.public, wire.listing(names))
            connection.request(count)
            _, data = connection.claim()
            assert any(data[: count * 192]) and not any(data[count * 192 :])
            kept.append((connection.memory[0], data))
        wait_until(lambda: not site.daemon.status()["streams"], "the stream has closed")
    assert kept[0][0][:] == kept[0][1]


def test_it_does_not_run_as_root(site, start_daemon):
    with pytest.raises(helpers.DaemonRefusedError, match="must not run as root"):
        start_daemon(shared=True)


def test_a_client_refuses_a_strangers_socket(site, folder):
    os.chown(site.socket.parent, BOB, BOB)
    with socket.socket(socket.AF_UNIX) as listener:
        with acting_as(BOB):
            listener.bind(str(site.socket))
            listener.listen()
        with pytest.raises(stoker.DaemonError, match=f"belongs to user {BOB}, not to user 0"):
            stoker.ImageFolder(folder)
        with listener.accept()[0] as connection:
            assert connection.recv(1) == b""


def test_a_socket_of_its_own_is_open_to_its_group(site):
    path = site.top / "state/socket"
    command = [site.program, "--shared", "--socket", path, "--cache-dir", site.top / "state"]
    account = {"user": SERVICE, "group": VISION, "extra_groups": [], "cwd": "/"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **account) as process:
        try:
            assert "there is no [root] in the configuration" in process.stderr.readline()
            next(line for line in process.stderr if "listening on" in line)
            assert (path.stat().st_gid, path.stat().st_mode & 0o777) == (VISION, 0o660)
        finally:
            process.terminate()
    assert (process.returncode, path.exists()) == (0, False)


# ---- Limits ----


def test_streams_and_connections_are_limited_for_each_user(site):
    site.configure("[limits]\nstreams = 2\nconnections = 4\n")
    site.start()
    with contextlib.ExitStack() as stack:
        loaders = [stack.enter_context(open_as(ALICE, site.public)) for _ in range(2)]
        with pytest.raises(stoker.Error, match=f"user {ALICE} has 2 loaders.*streams raised"):
            open_as(ALICE, site.public)
        idle = [stack.enter_context(site.connection(ALICE)) for _ in range(3)]
        idle[0].expect_failure(wire.SYSTEM, "too many connections for this daemon's limit of 4")
        loaders.append(stack.enter_context(open_as(BOB, site.public)))
        assert len({helpers.digest(loader) for loader in loaders}) == 1

    def opens():
        with contextlib.suppress(stoker.Error), open_as(ALICE, site.public):
            return True

    wait_until(opens, "closed streams no longer count")


def test_a_user_at_the_limit_of_memory_slows_nobody_else(site):
    site.configure("[limits]\nmemory = 4M\n")
    daemon = site.start()
    steps = [ops.Resize((512, 512))]
    with pytest.raises(stoker.OutOfMemoryError, match=r"each user.* 4\.0 MiB.*at most 2, .*limits"):
        open_as(ALICE, site.public, steps, batch_size=3)
    names = wire.listing(sorted((site.public / "set").glob("*/*.jpg")))
    with site.connection(ALICE) as greedy, open_as(BOB, site.public, batch_size=1) as bobs:
        greedy.open_stream(site.public, names, {2: wire.center_crop(800), 3: 1})
        greedy.request(6)
        greedy.claim(), greedy.claim()

        def streams():
            return {each["uid"]: each for each in daemon.status()["streams"]}

        batches = iter(bobs)
        next(batches)
        wait_until(lambda: streams()[BOB]["slots_ready"] == 5, "Bob's ring is as full as ever")
        assert (streams()[ALICE]["batches"], streams()[ALICE]["slots"]) == (2, 2)
    site.configure("[limits]\nmemory = 8M\n")
    site.reload()
    open_as(ALICE, site.public, steps, batch_size=3).close()


@pytest.mark.usefixtures("unsanitized")  # else one job can outlast the measurement
def test_users_get_equal_time_however_many_streams_they_have(site):
    """Their batches are so large that none ever waits for this process."""
    daemon = site.start(threads=1)
    path = helpers.save_jpeg(site.public / "large.jpg", helpers.picture(500, 375))
    fields = {2: {1: "resize", 2: {1: [8, 8]}}, 3: 65536, **wire.UNCACHED}

    def seconds():
        streams = daemon.status()["streams"]
        return np.array(
            [sum(s["cpu_seconds"] for s in streams if s["uid"] == uid) for uid in (ALICE, BOB)]
        )

    with contextlib.ExitStack() as stack:
        for seed, uid in enumerate([BOB, *[ALICE] * 4]):
            connection = stack.enter_context(site.connection(uid))
            connection.open_stream(site.public, wire.listing([path]), fields)
            connection.request(10**6, {2: seed})
        wait_until(lambda: all(s["cpu_seconds"] for s in daemon.status()["streams"]), "all work")
        before = seconds()
        wait_until(lambda: sum(seconds() - before) > 1, "the daemon has worked")
        alice, bob = seconds() - before
    assert 0.6 < alice / bob < 1.7  # by stream it would be 4


def test_the_configuration_says_who_may_use_a_gpu(site):
    cards = [bytes([number]) * 16 for number in (0xAB, 2)]
    name = "GPU-abababab-abab-abab-abab-abababababab"
    site.configure(f"[gpus]\ndefault = {SPEECH}\n{name} = {VISION}\n")
    site.start()
    names = wire.listing([site.public / "set/class000/000000.jpg"])
    for uid, allowed in (ALICE, cards[0]), (BOB, cards[1]):
        for card in cards:
            with site.connection(uid) as connection:
                connection.ask_for_stream(site.public, wire.memfd(names), {15: {1: card}})
                reason = connection.expect(wire.STREAM_OPENED)[2][0].decode()
            assert (f"does not give user {uid} this GPU" in reason) == (card != allowed)


# ---- Reloading, and systemd ----


def test_a_reload_changes_who_may_open_and_drops_no_stream(site):
    daemon = site.start()
    with open_as(ALICE, site.vision, cache="none") as alices:
        expected, number = helpers.digest(alices), alices.stats()["id"]
        batches = iter(alices)
        first = next(batches)
        site.configure("[daemon]\nindex-size = 1G\n", vision=SPEECH)
        assert "the change to index-size, like any under [daemon], needs a restart" in site.reload()
        assert helpers.digest([first, *batches]) == helpers.digest(alices) == expected
        assert alices.stats()["id"] == number
        with pytest.raises(stoker.DatasetError, match="outside the roots"):
            open_as(ALICE, site.vision)

    site.configure("[limits]\nstreams = many\n")
    assert "line 8: streams: expected a whole number" in site.reload()
    with open_as(BOB, site.vision) as bobs:
        assert helpers.digest(bobs) == expected
    assert daemon.status()["pid"] == daemon.pid


def test_it_tells_systemd_that_it_lives_and_reloads(site):
    if b"sd_notify" not in Path(site.program).read_bytes():
        pytest.skip("built without libsystemd")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(str(site.top / "notify"))
        (site.top / "notify").chmod(0o666)
        notify.settimeout(helpers.PATIENCE)
        variables = {"NOTIFY_SOCKET": notify.getsockname(), "WATCHDOG_USEC": "150000"}
        site.start(popen={"env": {**os.environ, **variables}})
        assert [notify.recv(100) for _ in range(4)] == [b"READY=1", *[b"WATCHDOG=1"] * 3]
        site.daemon.process.send_signal(signal.SIGHUP)
        others = (each for each in iter(lambda: notify.recv(100), b"") if each != b"WATCHDOG=1")
        assert next(others).startswith(b"RELOADING=1\nMONOTONIC_USEC=")
        assert next(others) == b"READY=1"
