"""The .deb, installed under a real systemd in a container that has never seen the checkout."""

import contextlib
import hashlib
import json
import os
import subprocess
import textwrap

import numpy as np
import pytest

import container
import helpers
import stoker
from installing import package_from_run

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.timeout(3600),
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can boot the container"),
]

SYSTEM_SOCKET = "/run/stoker/stoker.sock"
INSTALL = "apt-get install --yes --no-install-recommends --reinstall /mnt/stoker_*.deb"
CONFIGURATION = "[root /srv/pictures]\ngroups = vision\n"

# Takes one batch for each line that it reads.
TRAINER = """
    import hashlib, sys, numpy, stoker

    steps = [stoker.ops.RandomResizedCrop(32)]
    dataset = stoker.ImageFolder("/srv/pictures")
    with stoker.Loader(dataset, steps, batch_size=2, shuffle=True) as loader:
        for _, batch in zip(sys.stdin, loader):
            print(hashlib.sha256(numpy.from_dlpack(batch.images)).hexdigest(), flush=True)
"""


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if not container.IMAGE.exists():
        pytest.skip("there is no container; `./run test --all` makes one on Debian and Ubuntu")
    return package_from_run("deb", "stoker_*.deb", tmp_path_factory.mktemp("deb"))


@pytest.fixture(scope="module")
def booted(package, folder):
    with container.boot({"/mnt": package.parent, "/media": folder}) as system:
        system.run("cp -r /media /srv/pictures; chmod -R a+rX /srv/pictures")
        system.run("groupadd vision; useradd --groups vision alice; useradd bob")
        yield system


@pytest.fixture
def system(booted):
    """With the package newly installed, and set up as the manual says."""
    booted.run(INSTALL)
    booted.run("usermod --append --groups stoker alice")
    booted.write("/etc/stoker/stoker.conf", CONFIGURATION)
    yield booted
    print(booted.run("journalctl --unit stoker"))  # shown after a failure
    booted.run("rm -rf /etc/systemd/system/stoker.service.d; dpkg --purge stoker")
    booted.run("journalctl --rotate --vacuum-time=1us")


@pytest.fixture
def expected(daemon, folder):
    steps = [stoker.ops.RandomResizedCrop(32)]
    with stoker.Loader(stoker.ImageFolder(folder), steps, batch_size=2, shuffle=True) as loader:
        return [hashlib.sha256(np.asarray(batch.images)).hexdigest() for batch in loader]


@contextlib.contextmanager
def training(system, user="alice", **variables):
    """Yields a function that takes so many batches, and gives their digests."""
    command = system.command("python3", "-c", textwrap.dedent(TRAINER), user=user, **variables)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as trainer:

        def take(count):
            trainer.stdin.write("\n" * count)
            return [trainer.stdout.readline().strip() for _ in range(count)]

        yield take
    assert trainer.returncode == 0


def service(system, name):
    return system.run(f"systemctl show --value --property {name} stoker.service")


def status(system, user="alice"):
    return json.loads(system.run(f"stokerctl --socket {SYSTEM_SOCKET} status --json", user=user))


def wait_for_journal(system, words):
    def logged():
        return words in system.run("journalctl --unit stoker")

    helpers.wait_until(logged, f'the journal has "{words}"', container.PATIENCE)


def test_a_trainer_activates_the_service(system, expected):
    assert service(system, "ActiveState") == "inactive"
    assert system.run(f"stat -c '%a %G' {SYSTEM_SOCKET}") == "660 stoker"
    with training(system) as take:
        assert take(len(expected)) == expected
        found = status(system)
    pid = int(service(system, "MainPID"))
    assert (found["pid"], found["shared"]) == (pid, True)
    assert "python3" in found["streams"][0]["command"]
    assert system.run(f"stat -c %U /proc/{pid} /var/cache/stoker").split() == ["stoker"] * 2
    refusal = system.run(f"! stokerctl --socket {SYSTEM_SOCKET} status 2>&1", user="bob")
    assert "Permission denied" in refusal


def test_the_sandbox_takes_nothing_that_the_daemon_uses(system, daemon):
    probe = """
        import ctypes, mmap, os

        def call(number, *arguments):
            libc = ctypes.CDLL(None, use_errno=True)
            return libc.syscall(number, *arguments) >= 0 or os.strerror(ctypes.get_errno())

        os.sched_setaffinity(0, os.sched_getaffinity(0))
        assert os.path.isdir("/proc/driver") and open("/proc/meminfo").read()
        page = mmap.mmap(-1, 4096)
        address = ctypes.byref(ctypes.c_char.from_buffer(page))
        mbind = {"x86_64": 237, "aarch64": 235}[os.uname().machine]
        print("mbind:", call(mbind, address, ctypes.c_long(4096), 0, None, None, 0))
        print("Landlock:", call(444, None, None, 1))
    """
    system.write("/srv/probe.py", textwrap.dedent(probe))
    dropped_in = "[Service]\nExecStartPre=/usr/bin/python3 /srv/probe.py\n"
    system.write("/etc/systemd/system/stoker.service.d/probe.conf", dropped_in)
    system.run("systemctl daemon-reload; systemctl start stoker")

    outside = helpers.run_python(probe).splitlines()
    for line in outside:
        wait_for_journal(system, line)
    found = status(system)
    assert found["io"] == daemon.status()["io"]
    assert found["confinement"] == ("landlock" if "Landlock: True" in outside else "openat2")
    assert "Seccomp:\t2" in system.run(f"cat /proc/{found['pid']}/status")


def test_a_reload_keeps_the_stream(system, expected):
    with training(system) as take:
        assert take(5) == expected[:5]
        before = status(system)
        system.write("/etc/stoker/stoker.conf", CONFIGURATION + "[limits]\nstreams = many\n")
        system.run("! systemctl reload stoker")
        wait_for_journal(system, "/etc/stoker/stoker.conf, line 4")
        system.write("/etc/stoker/stoker.conf", CONFIGURATION + "[limits]\nstreams = 7\n")
        system.run("systemctl reload stoker")
        wait_for_journal(system, "reloaded /etc/stoker/stoker.conf")
        assert take(len(expected) - 5) == expected[5:]
        after = status(system)
    assert (after["pid"], after["streams"][0]["id"]) == (before["pid"], before["streams"][0]["id"])
    assert service(system, "ActiveState") == "active"


def test_the_watchdog_replaces_a_frozen_daemon(system, expected):
    with training(system) as take:
        assert take(1) == expected[:1]
        frozen = service(system, "MainPID")
        system.run(f"kill -STOP {frozen}")
        assert take(len(expected) - 1) == expected[1:]
    wait_for_journal(system, "Watchdog timeout")
    assert service(system, "MainPID") not in ("0", frozen)


def test_the_watchdog_leaves_a_sound_daemon_alone(system):
    system.run("systemctl start stoker")
    fed = set()

    def fed_three_times():
        fed.add(service(system, "WatchdogTimestampMonotonic"))
        return len(fed) > 3

    helpers.wait_until(fed_three_times, "the daemon has fed the watchdog", container.PATIENCE)
    assert service(system, "NRestarts") == "0"


def test_systemd_never_gives_up(system, expected):
    """By default it would after five starts in ten seconds."""
    system.write("/etc/stoker/stoker.conf", "[daemon]\nthreads = many\n")
    system.run("! systemctl start stoker")
    helpers.wait_until(
        lambda: int(service(system, "NRestarts")) > 7, "it has tried 8 times", container.PATIENCE
    )
    wait_for_journal(system, "/etc/stoker/stoker.conf, line 2")
    system.write("/etc/stoker/stoker.conf", CONFIGURATION)
    with training(system) as take:
        assert take(len(expected)) == expected


def test_an_upgrade_costs_a_trainer_only_a_pause(system, expected):
    with training(system) as take:
        assert take(1) == expected[:1]
        old = service(system, "MainPID")
        system.run(INSTALL)
        assert take(len(expected) - 1) == expected[1:]
    assert service(system, "MainPID") not in ("0", old)
    assert system.run("cat /etc/stoker/stoker.conf") == CONFIGURATION.strip()


def test_a_user_outside_the_group_gets_a_personal_daemon(system, expected):
    with training(system, "bob") as take:
        assert take(len(expected)) == expected
        found = json.loads(system.run("stokerctl status --json", user="bob"))
    assert system.run(f"readlink /proc/{found['pid']}/exe") == "/usr/bin/stokerd"
    assert (found["shared"], service(system, "ActiveState")) == (False, "inactive")
    system.run("stokerctl stop", user="bob")


def test_a_purge_leaves_nothing_running_or_cached(system):
    system.run("systemctl start stoker; dpkg --purge stoker")
    assert service(system, "MainPID") == "0"
    for path in "/var/cache/stoker", "/etc/stoker", "/usr/lib/python3/dist-packages/stoker":
        system.run(f"test ! -e {path}")
