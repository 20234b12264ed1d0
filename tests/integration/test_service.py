"""stokerd and stokerctl as programs: flags, status, threads, refused io_uring, and systemd."""

import configparser
import contextlib
import json
import os
import re
import select
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

import helpers
import stoker
from helpers import stokerctl
from stoker import ops

STEPS = [ops.RandomResizedCrop(32)]


def stokerd(*arguments):
    command = [helpers.program("stokerd"), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=helpers.PATIENCE, check=False
    )


def one_epoch(folder, socket=None):
    dataset = stoker.ImageFolder(folder, socket=socket)
    with stoker.Loader(dataset, STEPS, batch_size=8, socket=socket) as loader:
        return helpers.digest(loader)


def names_in(value):
    """The names of all members of a JSON value, at any depth."""
    if isinstance(value, dict):
        return set(value) | names_in(list(value.values()))
    return set().union(*map(names_in, value)) if isinstance(value, list) else set()


def test_status(start_daemon, tmp_path):
    daemon = start_daemon(threads=3, memory="64M")
    assert "No streams are open" in stokerctl("status").stdout
    root = helpers.make_folder(tmp_path / os.fsdecode(b"caf\xc3\xa9 \xff\x1b"), 10)
    with stoker.Loader(stoker.ImageFolder(root), STEPS, batch_size=4) as loader:
        kept = next(iter(loader))
        helpers.wait_until(lambda: not daemon.status()["streams"][0]["slots_ready"], "it stops")
        before = daemon.status()["samples"]
        batches = iter(loader)
        held = next(batches)
        helpers.wait_until(lambda: daemon.status()["samples"] == before + 10, "the epoch is made")
        status, plain = daemon.status(), stokerctl("status").stdout
        del kept, held

    (stream,) = status["streams"]
    assert status["release"] == stoker.__version__
    assert (status["pid"], status["socket"], status["threads"]) == (daemon.pid, daemon.socket, 3)
    assert status["cpus"] == sorted(os.sched_getaffinity(0))
    assert status["memory"]["limit"] == 64 * 2**20
    assert (stream["pid"], stream["batch_size"]) == (os.getpid(), 4)
    assert (stream["samples"], stream["slots_held"], stream["slots_ready"]) == (before + 10, 2, 2)
    assert stream["root"] == f"{tmp_path}/café \\xff\\x1b"
    assert Path("/proc/self/cmdline").read_text().replace("\0", " ")[:20] in stream["command"]
    for fact in f"pid {daemon.pid}", "3 threads", "within 64 MiB", stream["root"]:
        assert fact in plain
    assert re.search(rf"^ +1 +{os.getpid()} +4 +{before + 10} ", plain, re.MULTILINE)

    manual = (helpers.SOURCE / "docs" / "status.md").read_text()
    status["declined"] = {}  # its members are reasons
    assert [name for name in names_in(status) if not re.search(f"[`.]{name}`", manual)] == []


def test_stop_lets_the_next_daemon_start_at_once(start_daemon):
    processes = []
    for _ in range(3):
        daemon = start_daemon(socket=os.environ["STOKER_SOCKET"])
        processes.append(daemon.process)
        result = stokerctl("stop")
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
        assert not os.path.exists(daemon.socket)
    assert [each.wait(helpers.PATIENCE) for each in processes] == [0, 0, 0]


@pytest.mark.parametrize("verb", ["status", "stop"])
def test_stokerctl_starts_no_daemon(private_dir, monkeypatch, verb):
    result = stokerctl(verb)
    assert result.returncode == 1
    assert f"no daemon answers on the socket {private_dir}/socket" in result.stderr
    monkeypatch.delenv("STOKER_SOCKET")
    assert stokerctl(verb).returncode == 1
    assert list((private_dir / "run").iterdir()) == []


def test_a_socket_that_is_taken(daemon, private_dir):
    result = stokerd("--socket", daemon.socket)
    assert (result.returncode, "already running" in result.stderr) == (3, True)
    assert daemon.status()["pid"] == daemon.pid

    (private_dir / "notes").write_text("keep me")
    result = stokerd("--socket", private_dir / "notes")
    assert (result.returncode, "is not a socket" in result.stderr) == (1, True)
    assert (private_dir / "notes").read_text() == "keep me"

    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(private_dir / "other"))
        other.listen()
        assert "already listening" in stokerd("--socket", private_dir / "other").stderr

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as other:
        other.bind(str(private_dir / "datagrams"))
        assert "already listening" in stokerd("--socket", private_dir / "datagrams").stderr
        other.sendto(b"still there", str(private_dir / "datagrams"))


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("--thread 2", 2, 'unknown option "--thread"'),
        ("folder", 2, 'unknown option "folder"'),
        ("--threads", 2, "--threads: needs a value"),
        ("--threads 0", 2, '--threads: expected a whole number from 1 to 1024, not "0"'),
        ("--threads=2x", 2, 'not "2x"'),
        ("--memory lots", 2, '--memory: expected a size such as 512M or 8G, not "lots"'),
        ("--memory 8", 2, "--memory: must be at least 4M"),
        ("--io mmap", 2, "--io: expected auto|io_uring|pread"),
        ("--help=me", 2, "--help: takes no value"),
        ("--socket=", 2, "--socket: needs a value"),
        ("--root {0} --root {0}/run", 1, "roots must not overlap"),
        ("--config absent.conf", 2, "absent.conf: cannot read the file: No such file"),
        ("--config /", 2, "cannot read the file: Is a directory"),
        ("--shared --personal", 2, "not both"),
        ("--socket " + "s" * 108, 1, "1 to 107 bytes"),
        ("--socket {}/absent/socket", 1, "No such file or directory"),
    ],
)
def test_a_wrong_flag_of_stokerd(private_dir, words, status, cause):
    result = stokerd(*words.format(private_dir).split())
    assert (result.returncode, result.stdout) == (status, "")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "a verb is needed"),
        ("stat", 'unknown verb "stat"'),
        ("status --yaml", 'unknown option "--yaml"'),
        ("status now", 'status does not take "now"'),
        ("stop --json", "stop does not take --json"),
        ("status --clear", "status does not take --clear"),
        ("status --socket", "--socket needs a path"),
        ("stop --socket=", "--socket needs a path"),
    ],
)
def test_a_wrong_word_of_stokerctl(words, cause):
    result = stokerctl(*words.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize("run", [stokerd, stokerctl], ids=["stokerd", "stokerctl"])
def test_the_manuals_have_all_that_help_shows(run):
    assert run("--version").stdout == f"{run.__name__} {stoker.__version__}\n"
    words = re.findall(r"^  ([-\w]+)", run("--help").stdout, re.MULTILINE)
    assert len(words) >= 2
    for page in "daemon.md", f"man/{run.__name__}.1":
        text = (helpers.SOURCE / "docs" / page).read_text().replace("\\-", "-")
        assert [word for word in words if word not in text] == [], page


def test_workers_have_names_and_follow_the_affinity(start_daemon):
    names = sorted(start_daemon(threads=3).threads().values())
    assert [name for name in names if name != "stokerd"] == [
        "memory",
        "worker-0",
        "worker-1",
        "worker-2",
    ]
    cpu = max(os.sched_getaffinity(0))
    status = start_daemon(popen={"preexec_fn": lambda: os.sched_setaffinity(0, [cpu])}).status()
    assert (status["threads"], status["cpus"]) == (1, [cpu])


IO_URING_SETUP, IO_URING_ENTER, PIDFD_OPEN = 425, 426, 434  # on every architecture


@pytest.mark.parametrize("call", [IO_URING_SETUP, IO_URING_ENTER])
def test_pread_takes_over_when_io_uring_is_refused(start_daemon, folder, call):
    usual, refused = start_daemon(), start_daemon(popen=helpers.refuse(call))
    assert one_epoch(folder, refused.socket) == one_epoch(folder, usual.socket)
    status = refused.status()
    assert status["io"] == "pread"
    assert "refuses io_uring: Operation not permitted" in status["io_reason"]
    assert (
        f"pread ({status['io_reason']})" in stokerctl("--socket", refused.socket, "status").stdout
    )
    with pytest.raises(helpers.DaemonRefusedError, match="--io: the kernel refuses io_uring"):
        start_daemon(io="io_uring", popen=helpers.refuse(call))


def test_io_uring_really_reads(start_daemon, folder):
    """The kernel counts the bytes of read calls, and not those of io_uring."""

    def bytes_by_calls(daemon):
        one_epoch(folder, daemon.socket)
        return daemon.bytes_read_by_calls()

    daemon = start_daemon()
    if daemon.status()["io"] != "io_uring" or not os.path.exists("/proc/self/io"):
        pytest.skip("the kernel refuses io_uring, or does not count reads")
    size = sum(path.stat().st_size for path in folder.rglob("*.jpg"))
    assert bytes_by_calls(start_daemon(io="pread")) - bytes_by_calls(daemon) > 0.8 * size


def test_it_serves_on_a_kernel_without_pidfd(start_daemon, folder):
    old, usual = start_daemon(popen=helpers.refuse(PIDFD_OPEN)), start_daemon()
    assert one_epoch(folder, old.socket) == one_epoch(folder, usual.socket)


def test_it_serves_on_after_running_out_of_descriptors(start_daemon, folder):
    daemon = start_daemon(threads=1)
    expected = one_epoch(folder)
    daemon.wait_for_descriptors()
    process = psutil.Process(daemon.pid)
    process.rlimit(psutil.RLIMIT_NOFILE, (process.num_fds(), 48))
    with contextlib.ExitStack() as stack:
        for _ in range(48):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(daemon.socket)
        helpers.wait_until(lambda: "Too many open files" in daemon.log, "it has run out")
        process.rlimit(psutil.RLIMIT_NOFILE, (48, 48))
    helpers.wait_until(lambda: stokerctl("status").returncode == 0, "it answers")
    daemon.wait_for_descriptors()
    assert one_epoch(folder) == expected


# ---- systemd ----


@pytest.fixture
def with_systemd():
    if b"sd_listen_fds" not in Path(helpers.program("stokerd")).read_bytes():
        pytest.skip("stokerd was built without libsystemd")


@pytest.mark.usefixtures("with_systemd")
def test_socket_activation_and_readiness(start_daemon, private_dir, folder):
    """The test plays systemd, which keeps the socket while one daemon follows another."""
    path = os.environ["STOKER_SOCKET"]
    launch = """
        import os, sys
        os.dup2(0, 3)
        os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS="1")
        os.execv(sys.argv[1], sys.argv[1:])
    """
    command = helpers.python_command(launch, helpers.program("stokerd"))
    environment = {**os.environ, "NOTIFY_SOCKET": str(private_dir / "notify")}
    del environment["STOKER_SOCKET"]
    expected = one_epoch(folder, start_daemon(socket=private_dir / "other").socket)
    with (
        socket.socket(socket.AF_UNIX) as listener,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify,
    ):
        listener.bind(path)
        listener.listen()
        notify.bind(environment["NOTIFY_SOCKET"])
        notify.settimeout(helpers.PATIENCE)
        for _ in range(2):
            early = subprocess.Popen(
                [helpers.program("stokerctl"), "status", "--json"], stdout=subprocess.PIPE
            )
            assert select.select([listener], [], [], helpers.PATIENCE)[0]
            with early, subprocess.Popen(command, stdin=listener, env=environment) as service:
                try:
                    assert notify.recv(100) == b"READY=1"
                    status = json.load(early.stdout)
                    assert (status["pid"], status["socket"]) == (service.pid, path)
                    assert one_epoch(folder) == expected
                finally:
                    service.terminate()
            assert notify.recv(100) == b"STOPPING=1"
            assert service.returncode == 0
            assert Path(path).is_socket()


def test_the_user_units(tmp_path):
    units = configparser.ConfigParser(interpolation=None, strict=False)
    source = helpers.SOURCE / "systemd" / "user"
    service = (source / "stoker.service.in").read_text()
    service = service.replace("@bindir@", os.path.dirname(helpers.program("stokerd")))
    (tmp_path / "stoker.service").write_text(service)
    shutil.copy(source / "stoker.socket", tmp_path)
    files = sorted(tmp_path.iterdir())
    units.read(files)
    assert units["Service"]["Type"] == "notify"
    assert units["Socket"]["ListenStream"] == "%t/stoker.sock"

    if not shutil.which("systemd-analyze"):
        pytest.skip("there is no systemd-analyze to verify the units")
    environment = {"PATH": os.environ["PATH"], "XDG_RUNTIME_DIR": str(tmp_path)}
    command = ["systemd-analyze", "verify", "--user", "--man=no", *files]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (result.returncode, "stoker." in result.stderr) == (0, False), result.stderr


# ---- The C sample ----


@pytest.mark.skipif(helpers.INSTALLED, reason="a wheel has no C header")
def test_the_sample_of_the_manual(daemon, folder, tmp_path):
    source, program = helpers.SOURCE / "docs" / "examples" / "epoch.c", tmp_path / "epoch"
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{helpers.SOURCE}/client"]
    libraries = [f"-L{helpers.BUILD}", f"-Wl,-rpath,{helpers.BUILD}", "-lstoker"]
    subprocess.run(["cc", *flags, source, "-o", program, *libraries], check=True)

    steps = [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip()]
    with stoker.Loader(stoker.ImageFolder(folder), steps, batch_size=32, shuffle=True) as loader:
        expected = [f"{len(b.labels)} x 224 x 224 x 3, first label {b.labels[0]}" for b in loader]
    assert subprocess.check_output([program, folder], text=True).splitlines() == expected
    result = subprocess.run([program, tmp_path / "absent"], capture_output=True, check=False)
    assert (result.returncode, b"No such file" in result.stderr) == (1, True)
