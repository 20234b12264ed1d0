"""The units as systemd-analyze reads them. test_deb.py runs them under a real systemd."""

import collections
import os
import re
import shutil

import pytest

import helpers
from installing import output_of

NEEDED_CALLS = {
    "io_uring": {"io_uring_setup", "io_uring_enter", "io_uring_register"},
    "roots": {"openat2", "landlock_create_ruleset", "landlock_add_rule", "landlock_restrict_self"},
    "affinity": {"sched_getaffinity", "sched_setaffinity"},
    "NUMA": {"mbind", "get_mempolicy", "set_mempolicy", "getcpu"},
    "clients": {"memfd_create", "pidfd_open", "sendmsg", "prlimit64"},
    "GPUs": {"ioctl", "mmap", "mlock", "sched_setscheduler", "setpriority"},
}

needs_systemd = pytest.mark.skipif(
    not shutil.which("systemd-analyze"), reason="there is no systemd"
)


def text_of(kind, name):
    (path,) = (helpers.SOURCE / "systemd" / kind).glob(f"{name}*")
    text = path.read_text().replace("@sysconfdir@", "/etc")
    return text.replace("@bindir@", os.path.dirname(helpers.program("stokerd")))


def settings_of(kind, name):
    settings = collections.defaultdict(list)
    for key, value in re.findall(r"^(\w+)=(.*)$", text_of(kind, name), re.MULTILINE):
        settings[key].append(value)
    return settings


@pytest.fixture
def units(tmp_path):
    for name in "stoker.service", "stoker.socket":
        (tmp_path / name).write_text(text_of("system", name))
    return sorted(tmp_path.iterdir())


def expand(names):
    calls = set()
    for name in names:
        if name.startswith("@"):
            listing = output_of("systemd-analyze", "syscall-filter", name)
            calls |= expand(re.findall(r"^ +([@\w-]+)$", listing, re.MULTILINE))
        else:
            calls.add(name)
    return calls


@needs_systemd
def test_systemd_understands_every_line(units):
    script = 'systemd-analyze verify --man=no "$@" 2>&1'
    assert "stoker." not in output_of("sh", "-c", script, "sh", *units)


@needs_systemd
def test_the_exposure_is_low(units):
    report = output_of("systemd-analyze", "security", "--offline=true", units[0])
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1]) <= 1.5, report


@needs_systemd
def test_the_filter_leaves_the_calls_that_the_daemon_needs():
    allowed = set()
    for line in settings_of("system", "stoker.service")["SystemCallFilter"]:
        calls = expand(line.lstrip("~").split())
        allowed = allowed - calls if line.startswith("~") else allowed | calls
    assert not {"mount", "ptrace", "setuid", "keyctl"} & allowed
    assert not {need: calls - allowed for need, calls in NEEDED_CALLS.items() if calls - allowed}


def test_the_sandbox_leaves_the_gpus_and_the_clients_in_sight():
    settings = settings_of("system", "stoker.service")
    assert settings["DeviceAllow"] == ["char-nvidia* rw"]
    # DynamicUser= implies RestrictSUIDSGID=, which refuses openat2().
    harmful = "DynamicUser PrivateDevices PrivateUsers ProcSubset ProtectProc RestrictSUIDSGID"
    assert not settings.keys() & harmful.split()


@pytest.mark.parametrize("kind", ["system", "user"])
def test_restarts_never_give_up(kind):
    service = settings_of(kind, "stoker.service")
    assert (service["Restart"], service["StartLimitIntervalSec"]) == (["on-failure"], ["0"])
    assert settings_of(kind, "stoker.socket")["TriggerLimitIntervalSec"] == ["0"]


def test_the_configuration_is_sound_and_shows_the_real_defaults(tmp_path):
    def allowed_by(text):
        (tmp_path / "stoker.conf").write_text(text)
        flags = ["--shared", "--config", tmp_path / "stoker.conf", "--check"]
        return output_of(helpers.program("stokerd"), *flags).splitlines()

    shipped = (helpers.SOURCE / "systemd" / "stoker.conf").read_text()
    defaults = allowed_by(shipped)
    assert defaults[0] == "GPUs: everyone"

    examples = re.sub(r"^#(?=\S)", "", shipped, flags=re.MULTILINE)
    examples = re.sub("vision|staff", "root", examples).replace("/data/", f"{tmp_path}/")
    for name in "imagenet", "public":
        (tmp_path / name).mkdir()
    allowed = allowed_by(examples)
    assert {f"{tmp_path}/public: everyone", "other GPUs: everyone", defaults[-1]} < set(allowed)
