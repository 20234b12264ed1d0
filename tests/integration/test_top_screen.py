"""How top and metrics lay out a status. The statuses are made up, to have what a test cannot bring
about: 64 trainers, other users, members of a later release. test_monitoring.py has real ones."""

import contextlib
import itertools
import json
import os
import re
import socket
import struct
import threading
import unicodedata

import pytest

import helpers
import wire
from helpers import stokerctl
from terminals import Terminal

ADVICE = "Decoding takes 80% of the CPU time: store smaller images, or give the job more CPUs."


def trainer(number, tick):
    """At 1,000 samples a tick, which lasts a second."""
    return {
        "id": number + 1,
        "pid": 4_000_000 + number,
        "uid": 1000,
        "command": f"/opt/env/bin/python3.11 -u /home/me/train.py --run {number}",
        "root": "/data/imagenet",
        "rank": number,
        "world_size": 64,
        "epoch": 17,
        "epoch_samples": 20_000,
        "epoch_taken": 5_000,
        "samples": 7_000 + 1_000 * tick,
        "cpu_seconds": 100 + 2 * tick,
        "ring_bytes": 294 << 20,
        "device": "GPU-8d1f0a2b-0000-0000-0000-000000000000",
        "hits": {"window": 100 * tick, "pixels": 300 * tick},
        "misses": 7_000 + 600 * tick,
        "stage_seconds": {"disk_wait": 9, "read": tick / 8, "decode": 1.5 * tick, "augment": tick},
        "recent": {"samples_per_second": 12_345.6, "waiting": 0.634},
        "limited_by": "cpus",
        "advice": ADVICE,
    }


def status_with(streams, tick):
    return {
        "release": "0.1.0",
        "pid": 77,
        "socket": "/run/stoker.sock",
        "uptime_seconds": 3_723 + tick,
        "threads": 8,
        "simd": "avx2",
        "io": "io_uring",
        "samples": 1_000 * tick * len(streams),
        "bytes_read": (110 << 20) * tick,
        "memory": {
            "limit": 8 << 30,
            "rings": 1 << 30,
            "work": 3 << 20,
            "own": 1 << 20,
            "caches": 512 << 20,
        },
        "streams": streams,
    }


@pytest.fixture
def serve():
    """serve(streams) answers on $STOKER_SOCKET. streams(tick) makes those of each answer."""
    listener = socket.socket(socket.AF_UNIX)
    threads = []

    def answer(streams):
        for tick in itertools.count(1):
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            text = json.dumps(status_with(streams(tick), tick))
            with connection, connection.makefile("rb") as incoming, contextlib.suppress(OSError):
                while header := incoming.read(8):
                    kinds = wire.decode(incoming.read(struct.unpack("<II", header)[0]))
                    if wire.HELLO in kinds:
                        connection.sendall(wire.frame({wire.WELCOME: {1: 1}}))
                    if wire.GET_STATUS in kinds:
                        connection.sendall(wire.frame({wire.STATUS: {1: text}}))

    def start(streams):
        listener.bind(os.environ["STOKER_SOCKET"])
        listener.listen()
        threads.append(threading.Thread(target=answer, args=[streams]))
        threads[0].start()

    with listener:
        yield start
        for thread in threads:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()


@pytest.fixture(autouse=True)
def system(monkeypatch, tmp_path):
    """Stands for /, so that this machine's drives do not show."""
    monkeypatch.setenv("STOKER_SYSTEM_ROOT", str(tmp_path))
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)
    return tmp_path


def top():
    result = stokerctl("top", "--interval", 0.01)
    assert result.returncode == 0, result.stderr
    return result.stdout


def live(*before):
    return [*before, helpers.program("stokerctl"), "top", "--interval", "0.1"]


def test_without_a_terminal_it_prints_once_with_the_figures_of_the_interval(serve):
    serve(lambda tick: [trainer(3, tick)])
    assert top().splitlines() == [
        "stokerd 0.1.0, pid 77, up 1:02:05, on /run/stoker.sock",
        "Workers  8 (avx2, io_uring), 25% busy, 1,000 images/s, reading 110 MiB/s",
        "Memory   1.5 GiB of 8.0 GiB: batches 1.0 GiB, caches 512 MiB, other 4.0 MiB",
        "",
        "     PID  RANK GPU  EPOCH DONE IMAGES/S WAIT HITS  MEMORY LIMIT   COMMAND",
        " 4000003  3/64 8d1f    17  25%   12,346  63%  40% 294 MiB cpus    train.py --...",
        "",
        "4000003  /opt/env/bin/python3.11 -u /home/me/train.py --run 3",
        "Data     /data/imagenet",
        "GPU      GPU-8d1f0a2b-0000-0000-0000-000000000000",
        "Stages   disk wait 0.00, read 0.12, decode 1.50, augment 1.00 ms per image",
        "Verdict  Limited by the CPUs. Decoding takes 80% of the CPU time: store smaller",
        "         images, or give the job more CPUs.",
    ]


def test_every_member_is_optional(serve):
    whole = trainer(0, 1)
    streams = [{key: whole[key] for key in whole if key != missing} for missing in whole]
    streams += [{}, {"id": 9, "uid": 1001, "hits": 3, "recent": [], "limited_by": "the future"}]
    serve(lambda _: streams)
    shown = top()
    assert "a trainer of user 1001" in shown
    for text in shown, stokerctl("status").stdout, stokerctl("metrics").stdout:
        assert "4000000" in text
        assert not re.search(r"\(null\)|\bnan\b|\binf\b", text)


def columns(line):
    return sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in line)


@pytest.mark.parametrize("width", [1, 7, 40, 80, 133])
def test_no_line_is_wider_than_the_terminal(serve, monkeypatch, width):
    long = {"command": "训练" * 300, "root": "/é" * 200, "stuck": {"path": "写" * 99, "seconds": 9}}
    serve(lambda tick: [{**trainer(0, tick), **long}])
    monkeypatch.setenv("COLUMNS", str(width))
    shown = top()
    assert max(map(columns, shown.splitlines())) == width
    assert width == 1 or shown.count("写") == 99


def test_drives(serve, system):
    sensors = {
        "nvme0/hwmon3": {"temp1_input": 41_850, "temp1_max": 84_850},
        "nvme10/hwmon1": {"temp1_input": 38_000, "temp1_max": 65_261_850},
        "nvme2/device/hwmon/hwmon4": {"temp1_input": 86_000, "temp1_max": 84_850},
        "nvme3/hwmon5": {"temp1_input": ""},
        "nvme4": {},
    }
    for folder, files in sensors.items():
        (system / "sys/class/nvme" / folder).mkdir(parents=True)
        for name, value in files.items():
            (system / "sys/class/nvme" / folder / name).write_text(f"{value}\n")
    serve(lambda _: [])
    for text in top(), stokerctl("status").stdout:
        assert "rives   nvme0 42 C, nvme2 86 C (hot, may throttle), nvme10 38 C\n" in text
    found = re.findall(r'celsius{drive="(.*)"} (.*)', stokerctl("metrics").stdout)
    assert found == [("nvme0", "41.85"), ("nvme2", "86"), ("nvme10", "38")]


def test_64_trainers_in_80_by_24(serve, private_dir):
    serve(lambda tick: [trainer(number, tick) for number in range(64)])
    with Terminal(private_dir, live()) as terminal:
        terminal.wait_for(">4000000", "--run 0\n", "more CPUs.", "Trainer 1 of 64", "% busy")
        terminal.press(*["Down"] * 70, "k", "Up")
        screen = terminal.wait_for(">4000061", "--run 61\n", "more CPUs.", "Trainer 62 of 64")
        assert screen.startswith("stokerd 0.1.0")
        assert (
            " 4000063 63/64 8d1f    17  25%   12,346  63%  40% 294 MiB cpus    train.py --..."
            in (screen.splitlines())
        )
        terminal.tmux("resize-window", "-x", 120, "-y", 40)
        terminal.wait_for("train.py --run 40\n", f"Limited by the CPUs. {ADVICE}\n")


@pytest.mark.parametrize("setting", ["", "1"])
def test_no_color(serve, private_dir, setting):
    serve(lambda tick: [trainer(0, tick)])
    with Terminal(private_dir, live("env", f"NO_COLOR={setting}")) as terminal:
        terminal.wait_for("Limited by the CPUs.", "q quits")
        assert ("\x1b[" in terminal.screen("-e")) == (setting == "")


def test_the_terminal_is_given_back(serve, private_dir):
    serve(lambda _: [])
    with Terminal(private_dir, ["sh", "-i"]) as terminal:
        terminal.type("modes=$(stty -g)\n")
        start = " ".join(live())
        for line, key, status in (start, "q", 0), (start, "C-z", 148), ("fg", "C-c", 130):
            terminal.type(f"{line}\n")
            terminal.wait_for("No trainer is connected.")
            terminal.press(key)
            helpers.wait_until(lambda: terminal.property("alternate_on") == "0", "top has left")
            terminal.type('echo "status $?" $(test "$(stty -g)" = "$modes" && echo restored)\n')
            terminal.wait_for(f"status {status} restored")
            assert terminal.property("cursor_flag") + terminal.property("wrap_flag") == "11"


def test_it_waits_for_a_daemon_and_outlives_it(start_daemon, private_dir):
    with Terminal(private_dir, live()) as terminal:
        for _ in range(2):
            terminal.wait_for("Waiting for a daemon")
            daemon = start_daemon()
            terminal.wait_for(f"pid {daemon.pid},", "0% busy")
            daemon.stop()
