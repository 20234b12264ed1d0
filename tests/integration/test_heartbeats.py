"""A frozen daemon gets a warning and then an error, and nothing else is taken for one."""

import json
import os
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import helpers
import stoker
import wire
from stoker import ops

STEPS = [ops.RandomResizedCrop(16)]


@pytest.fixture(autouse=True)
def _short_limit(monkeypatch):
    monkeypatch.setenv("STOKER_SILENCE_SECONDS", "1")


def test_every_wait_exposes_a_frozen_daemon_and_the_pass_survives(daemon, folder, monkeypatch):
    monkeypatch.setenv("STOKER_SILENCE_SECONDS", "60")
    dataset = stoker.ImageFolder(folder)

    def open_loader():
        return stoker.Loader(dataset, STEPS, batch_size=4)

    with open_loader() as loader, open_loader() as watched, ThreadPoolExecutor(5) as threads:
        expected = helpers.digest(watched)
        batches = iter(loader)
        calls = [lambda: next(batches), watched.stats, open_loader]
        calls += [lambda: stoker.ImageFolder(folder), dataset.check]
        monkeypatch.setenv("STOKER_SILENCE_SECONDS", "1")
        daemon.pause()
        with helpers.loader_warnings() as caught:
            errors = [future.exception() for future in list(map(threads.submit, calls))]
        monkeypatch.setenv("STOKER_SILENCE_SECONDS", "60")
        daemon.resume()
        assert helpers.digest(batches) == expected
    assert [type(each) for each in errors] == [stoker.DaemonError] * len(calls)
    assert len(caught) == len(calls)
    for text in map(str, [*errors, *(each.message for each in caught)]):
        assert f"{daemon.socket} has not answered" in text
        assert f"kill -CONT {daemon.pid}" in text
    del errors  # their tracebacks hold the loaders


@pytest.mark.filterwarnings("ignore::stoker.LoaderWarning")
@pytest.mark.parametrize("starter", ["a client", "another process"])
def test_the_right_process_is_named_whoever_made_the_socket(request, monkeypatch, starter):
    monkeypatch.setenv("STOKER_SILENCE_SECONDS", "60")
    if starter == "a client":
        monkeypatch.delenv("STOKER_SOCKET")
    else:
        request.getfixturevalue("site").start()
    with stoker.Loader(stoker.Arrays(np.zeros((2, 8, 8, 3), "uint8")), batch_size=1) as loader:
        pid = json.loads(helpers.stokerctl("status", "--json").stdout)["pid"]
        monkeypatch.setenv("STOKER_SILENCE_SECONDS", "1")
        os.kill(pid, signal.SIGSTOP)
        try:
            helpers.wait_until(lambda: psutil.Process(pid).status() == "stopped", "it is stopped")
            loader.set_epoch(1)
            with pytest.raises(stoker.DaemonError, match=f"kill -CONT {pid} "):
                next(iter(loader))
        finally:
            os.kill(pid, signal.SIGCONT)


def test_status_exposes_a_frozen_daemon(daemon):
    daemon.pause()
    result = helpers.stokerctl("status")
    assert result.returncode == 1
    assert f"kill -CONT {daemon.pid}" in result.stderr


@pytest.mark.heavy
def test_a_suspended_job_raises_no_alarm(daemon, spawn, folder, monkeypatch):
    monkeypatch.setenv("STOKER_SILENCE_SECONDS", "9")
    daemon.pause()
    code = """
        import sys, warnings, stoker
        warnings.showwarning = lambda *_: print("waiting", flush=True)
        print(len(stoker.ImageFolder(sys.argv[1])))
        """
    trainer = spawn(code, folder)
    assert trainer.stdout.readline() == "waiting\n"
    trainer.send_signal(signal.SIGSTOP)
    time.sleep(9.2)
    trainer.send_signal(signal.SIGCONT)
    process = psutil.Process(trainer.pid)
    helpers.wait_until(lambda: process.status() != psutil.STATUS_STOPPED, "it runs again")
    time.sleep(0.2)  # so that it finds the daemon still silent
    daemon.resume()
    assert trainer.stdout.read() == "50\n"


def test_a_daemon_that_lacks_a_cpu_is_given_longer(spawn, private_dir):
    """The kernel shows one that spins just as it does one that waits for its turn."""
    code = """
        import socket, sys, time
        with socket.create_server(sys.argv[1], family=socket.AF_UNIX) as server:
            print(flush=True)
            client, _ = server.accept()
            end = time.monotonic() + 2.5
            while time.monotonic() < end:
                pass
            client.sendall(bytes.fromhex(sys.argv[2]))
            sys.stdin.read()
        """
    answer = wire.frame({6: {1: '{"late": true}'}}, 0)
    spawn(code, private_dir / "socket", answer.hex()).stdout.readline()
    result = helpers.stokerctl("status", "--json")
    assert (result.returncode, json.loads(result.stdout or "0")) == (0, {"late": True}), result


def test_next_names_a_read_that_does_not_return_and_goes_on_waiting(daemon, mount):
    name = "class000/000000.jpg"
    dataset = stoker.ImageList([name], root=mount.path)
    with (
        stoker.Loader(dataset, STEPS, batch_size=1) as loader,
        ThreadPoolExecutor(1) as thread,
        helpers.loader_warnings() as caught,
    ):
        warnings.filterwarnings("ignore", ".*has not answered")
        mount.hang()
        epoch = thread.submit(helpers.indices_of, loader)
        try:
            helpers.wait_until(
                lambda: (
                    daemon.status()["streams"][0].get("stuck", {}).get("seconds", 0) > 2 and caught
                ),
                "it has waited for twice the limit",
            )
        finally:
            mount.recover()
        assert epoch.result() == [0]
    assert [str(each.message).split(" in ")[0] for each in caught] == [
        f"{mount.path / name}: the read has not returned"
    ]
