"""Several trainers share a daemon, and none can harm the others. How clients find or start it."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import helpers
import stoker
from helpers import many_links, wait_until

pytestmark = pytest.mark.usefixtures("uncached")

TRAINER = [sys.executable, str(Path(__file__).with_name("trainer.py"))]


@pytest.fixture
def start(start_daemon):
    """start(root, *flags) runs trainer.py. They are all killed before the daemons are checked."""
    with contextlib.ExitStack() as stack:

        def start_one(*arguments, prefix=(), **popen):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = list(map(str, [*prefix, *TRAINER, *arguments]))
            process = stack.enter_context(subprocess.Popen(command, **pipes, **popen))
            stack.callback(process.kill)
            return process

        yield start_one


def ready(*trainers):
    for trainer in trainers:
        assert trainer.stdout.readline() == "ready\n"
    return trainers[0]


def finish(*trainers):
    for trainer in trainers:
        trainer.stdin.close()
    assert [trainer.wait(helpers.PATIENCE) for trainer in trainers] == [0] * len(trainers)


def streams(status):
    return {stream["pid"]: stream for stream in status["streams"]}


def assert_progress(get_status, *trainers):
    """Each takes more batches than its ring could have held."""
    before = streams(get_status())

    def advanced():
        now = streams(get_status())
        return all(now[t.pid]["batches"] > before[t.pid]["batches"] + 64 for t in trainers)

    wait_until(advanced, "the trainers go on")


# ---- Sharing ----


@pytest.mark.usefixtures("unsanitized")  # else one job can outlast the measurement
def test_four_trainers_get_fair_shares(start_daemon, start, tmp_path):
    """Their samples, jobs and batches all differ in cost, so only sharing by time is fair."""
    daemon = start_daemon(threads=2, **helpers.NO_WAITS)
    trainers = [
        start(many_links(tmp_path / name, count, size), "--transform", name, "--batch-size", batch)
        for name, size, count, batch in [
            ("small", (96, 64), 6000, 500),
            ("training", (500, 375), 1000, 64),
            ("validation", (900, 700), 200, 16),
            ("padded", (200, 150), 2000, 100),
        ]
    ]
    for trainer in trainers:
        helpers.put_ahead(trainer.pid)  # one that waits for a CPU leaves its share unused
    ready(*trainers)
    process = psutil.Process(daemon.pid)
    before, process_before = streams(daemon.status()), sum(process.cpu_times()[:2])
    wait_until(lambda: sum(process.cpu_times()[:2]) > process_before + 2, "the daemon has worked")
    after, process_after = streams(daemon.status()), sum(process.cpu_times()[:2])
    seconds, samples = (
        [after[t.pid][name] - before[t.pid][name] for t in trainers]
        for name in ("cpu_seconds", "samples")
    )
    assert min(seconds) > 0.75 * max(seconds), seconds
    assert max(samples) > 5 * min(samples), samples
    assert sum(seconds) == pytest.approx(process_after - process_before, rel=0.2)
    finish(*trainers)


def shared_mappings(pid):
    return Path(f"/proc/{pid}/maps").read_text().count("/memfd:stoker")


@pytest.mark.parametrize("fork", [[], ["--fork", "libc"], ["--fork", "raw"]], ids=str)
def test_a_killed_trainer_gives_everything_back(daemon, start, folder, fork):
    victim = ready(start(folder, *fork))
    children = psutil.Process(victim.pid).children()
    assert len(children) == len(fork) // 2
    assert daemon.status()["memory"]["rings"] > 0
    assert shared_mappings(daemon.pid) > 0
    victim.kill()
    wait_until(lambda: not daemon.status()["streams"], "its stream is closed")
    wait_until(lambda: daemon.status()["memory"]["rings"] == 0, "its memory is back")
    wait_until(lambda: shared_mappings(daemon.pid) == 0, "its memory is unmapped")
    daemon.wait_for_descriptors()
    assert all(child.status() != psutil.STATUS_ZOMBIE for child in children)


def test_the_rest_go_on_after_sigkill_and_sigstop(daemon, start, folder):
    killed, stopped, *others = trainers = [start(folder) for _ in range(4)]
    ready(*trainers)
    killed.kill()
    stopped.send_signal(signal.SIGSTOP)
    wait_until(lambda: killed.pid not in streams(daemon.status()), "the dead one is forgotten")
    wait_until(lambda: psutil.Process(stopped.pid).status() == "stopped", "the other is stopped")
    taken = streams(daemon.status())[stopped.pid]["taken"]
    assert_progress(daemon.status, *others)
    stream = streams(daemon.status())[stopped.pid]
    assert stream["taken"] == taken
    assert stream["samples"] <= taken + 50  # the rest of its epoch

    stopped.send_signal(signal.SIGCONT)
    assert_progress(daemon.status, stopped, *others)
    finish(stopped, *others)


# ---- The daemon that a client starts ----


@pytest.fixture
def runtime(private_dir, monkeypatch):
    """No socket is named, so clients start daemons in the directory that this returns."""
    monkeypatch.delenv("STOKER_SOCKET")
    return private_dir / "run"


def status(*flags):
    result = helpers.stokerctl(*flags, "status", "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def sockets(directory):
    return sorted(path for path in directory.rglob("*") if path.is_socket())


def test_eight_pinned_trainers_start_one_daemon_on_all_their_cores(
    runtime, start_daemon, start, folder
):
    allowed = start_daemon().status()["threads"]  # a cgroup may allow fewer than there are cores
    cpus = sorted(os.sched_getaffinity(0))[:8]
    trainers = [start(folder, "--wait", "--hold", "--cpu", cpus[i % len(cpus)]) for i in range(8)]
    for trainer in trainers:
        assert trainer.stdout.readline() == "waiting\n"
    for trainer in trainers:
        print(file=trainer.stdin, flush=True)
    ready(*trainers)

    def workers_are_on(expected):
        found = status()
        tasks = Path(f"/proc/{found['pid']}/task").iterdir()
        with contextlib.suppress(OSError):  # a helper thread may end meanwhile
            workers = [task for task in tasks if "worker" in (task / "comm").read_text()]
            affinities = [sorted(os.sched_getaffinity(int(task.name))) for task in workers]
            return (
                found["cpus"] == expected
                and found["threads"] == min(len(expected), allowed)
                and affinities == [expected] * max(len(workers), found["threads"])
            )

    assert set(streams(status())) == {trainer.pid for trainer in trainers}
    (path,) = sockets(runtime)
    assert Path(f"{path}.log").read_text().count("listening on") == 1
    wait_until(lambda: workers_are_on(cpus), "the workers have every trainer's core")
    finish(*trainers[1:])
    wait_until(lambda: workers_are_on(cpus[:1]), "the workers have the last trainer's core")


def test_ctrl_c_on_the_starter_spares_the_others(runtime, start, folder):
    starter = ready(start(folder, start_new_session=True, stderr=subprocess.PIPE))
    other = ready(start(folder))
    pid = status()["pid"]
    os.killpg(starter.pid, signal.SIGINT)
    assert "KeyboardInterrupt" in starter.communicate(timeout=helpers.PATIENCE)[1]
    assert_progress(status, other)
    assert status()["pid"] == pid
    finish(other)


def test_a_pipe_from_the_starter_ends_while_the_daemon_lives(runtime, folder):
    command = shlex.join([*TRAINER, str(folder)]) + " 2>&1 3>&1 9>&1 </dev/null | cat"
    assert subprocess.check_output(command, shell=True, timeout=helpers.PATIENCE) == b"ready\n"
    assert status()["samples"] > 0


def test_a_started_daemon_keeps_nothing_of_its_starter(runtime, start, folder, tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if name not in ("HOME", "XDG_RUNTIME_DIR")
    }
    environment.update(CUDA_VISIBLE_DEVICES="3", NOTIFY_SOCKET=str(tmp_path / "notify"), KEPT="1")

    def block_signals():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    with open(tmp_path / "checkpoint", "w") as file:
        options = {"cwd": tmp_path, "env": environment, "pass_fds": [file.fileno()]}
        starter = ready(start(folder, "--hold", preexec_fn=block_signals, **options))
    daemon = psutil.Process(status()["pid"])
    (path,) = sockets(runtime)
    assert os.getsid(daemon.pid) == daemon.pid
    assert psutil.Process(starter.pid).children() == []
    assert daemon.cwd() == "/"
    assert daemon.environ()["KEPT"] == "1"
    assert not {"CUDA_VISIBLE_DEVICES", "NOTIFY_SOCKET"} & set(daemon.environ())
    files = [os.readlink(f"/proc/{daemon.pid}/fd/{fd}") for fd in range(3)]
    assert files == [os.devnull, f"{path}.log", f"{path}.log"]
    assert file.name not in [each.path for each in daemon.open_files()]
    assert {each.stat().st_mode & 0o077 for each in runtime.glob(f"{path.name}*")} == {0}

    finish(starter)
    daemon.terminate()
    wait_until(lambda: not path.exists(), "SIGTERM has stopped the daemon")


def test_the_log_of_a_started_daemon_is_capped(runtime, folder):
    stoker.ImageFolder(folder)
    (path,) = sockets(runtime)
    log = Path(f"{path}.log")
    with log.open("a") as file:
        file.write("old news\n" * 2**17)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(b"not a frame")
        wait_until(lambda: "over the limit" in log.read_text(), "the garbage is logged")
    assert log.stat().st_size < 1000


def test_a_daemon_exits_when_idle_and_not_before(start_daemon, folder):
    daemon = start_daemon(idle_exit=1)
    loader = stoker.Loader(stoker.ImageFolder(folder), batch_size=1)
    with loader, pytest.raises(subprocess.TimeoutExpired):
        daemon.process.wait(1.5)
    assert daemon.process.wait(helpers.PATIENCE) == 0
    assert not os.path.exists(daemon.socket)


def test_each_job_has_its_own_daemon(runtime, folder, monkeypatch):
    pids = []
    for job in "1", "2", "1":
        monkeypatch.setenv("SLURM_JOB_ID", job)
        stoker.ImageFolder(folder)
        pids.append(status()["pid"])
    assert pids[0] == pids[2] != pids[1]
    assert len(sockets(runtime)) == 2


def test_an_absent_named_socket_starts_nothing(private_dir, folder):
    for named in None, private_dir / "other":
        with pytest.raises(stoker.DaemonError, match=str(named or private_dir / "socket")):
            stoker.ImageFolder(folder, socket=named)
    assert [path.name for path in private_dir.rglob("*")] == ["run"]


@pytest.mark.parametrize("flaw", ["writable", "link", "file", "foreign"])
def test_a_runtime_directory_that_others_could_change_is_refused(
    runtime, folder, monkeypatch, flaw
):
    path = runtime / "hostile"
    if flaw == "link":
        path.symlink_to(runtime)
    elif flaw == "file":
        path.touch()
    elif flaw == "writable":
        path.mkdir()
        path.chmod(0o1777)
    elif os.geteuid() == 0:
        path.mkdir(0o700)
        os.chown(path, 65534, 65534)
    else:
        pytest.skip("only root can give a directory away")
    monkeypatch.setenv("STOKER_RUNTIME_DIR", str(path))
    with pytest.raises(stoker.Error, match=f"{path} is not a directory that only user"):
        stoker.ImageFolder(folder)
    assert sockets(runtime) == []


def test_a_daemon_that_cannot_start_says_why(runtime, folder):
    stoker.ImageFolder(folder)
    (path,) = sockets(runtime)
    assert helpers.stokerctl("stop").returncode == 0
    path.write_text("in the way")
    with pytest.raises(stoker.DaemonError, match="failed to start.*exists and is not a socket"):
        stoker.ImageFolder(folder)


# ---- The default places, on a make-believe machine ----

# Runs a command under a new root with the machine's programs, with no mark of a container, and
# with the test's own folders as /tmp, /run and /dev/shm. The mounts end with their namespace.
ENTER_MACHINE = """
    set -e
    own=$1 root=$1/root; shift
    mount -t tmpfs none "$root"
    for top in /*; do
        case $top in /tmp|/run) mkdir "$root$top"; continue; esac
        if [ -L "$top" ]; then cp -P "$top" "$root"
        elif [ -d "$top" ]; then mkdir "$root$top"; mount --rbind "$top" "$root$top"; fi
    done
    mount --bind "$own/tmp" "$root/tmp"
    mount --bind "$own/run" "$root/run"
    mount --bind "$own/shm" "$root/dev/shm"
    while [ "$1" != -- ]; do mkdir -p "$root$1"; mount --bind "$1" "$root$1"; shift; done
    shift
    exec chroot "$root" "$@"
"""


@pytest.fixture
def home(runtime, folder):
    """The prefix and environment of a command whose default places lie in `runtime`."""
    unshare = ["unshare", "--mount", "--propagation", "private"]
    if os.geteuid() != 0 or subprocess.run([*unshare, "true"], check=False).returncode != 0:
        pytest.skip("cannot make a mount namespace")
    for name in "root", "tmp", "shm", "run/user/0", "run/stoker":
        (runtime / name).mkdir(parents=True)
    needed = sorted({helpers.SOURCE, helpers.BUILD or helpers.SOURCE, Path(sys.prefix), folder})
    prefix = [*unshare, "sh", "-c", ENTER_MACHINE, "sh", runtime, *needed, "--"]
    kept = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    kept.update(PATH=kept["PATH"] + ":/usr/sbin", STOKER_CACHE_DIR="/tmp/cache")
    return prefix, kept


@pytest.fixture
def start_at_home(home, start, folder):
    """Starts a trainer that is told of no socket."""
    prefix, kept = home
    return lambda **more: ready(start(folder, "--hold", prefix=prefix, env={**kept, **more}))


def test_the_doctor_tries_a_personal_daemon_where_no_service_runs(home, runtime):
    (runtime / "run/stoker").rmdir()
    prefix, kept = home
    command = [*prefix, helpers.program("stokerctl"), "doctor"]
    result = subprocess.run(command, env=kept, capture_output=True, text=True, check=False)
    verdicts = [
        words[0] for words in map(str.split, result.stdout.splitlines()) if "daemon" in words[1:2]
    ]
    assert verdicts == ["ok"], result.stdout + result.stderr


def test_the_users_socket_comes_first_outside_jobs(start_daemon, start_at_home, runtime):
    service = start_daemon(socket=runtime / "run/user/0/stoker.sock")
    elsewhere = start_daemon(socket=runtime / "run/stoker.sock")
    plain, with_xdg = start_at_home(), start_at_home(XDG_RUNTIME_DIR="/run")
    assert sockets(runtime / "tmp") == []
    start_at_home(SLURM_JOB_ID="7")
    start_at_home(container="podman")
    assert list(streams(service.status())) == [plain.pid]
    assert list(streams(elsewhere.status())) == [with_xdg.pid]
    assert len(sockets(runtime / "tmp/stoker-0")) == 2


def test_the_system_serves_what_its_roots_cover(start_daemon, start_at_home, runtime, folder):
    path = runtime / "run/stoker/stoker.sock"
    service = start_daemon(socket=path, root=folder)
    covered, _ = start_at_home(), start_at_home(SLURM_JOB_ID="7")
    assert list(streams(service.status())) == [covered.pid]
    finish(covered)
    service.stop()

    # The first covers only some of the files, which comes to light in mid-run.
    for personal, root in enumerate([folder / "class000", runtime / "shm"], 2):
        service = start_daemon(socket=path, root=root)
        start_at_home(PYTHONWARNINGS="error")
        assert len(sockets(runtime / "tmp/stoker-0")) == personal
        assert (service.status()["samples"] > 0) == (root.parent == folder)
        service.stop()


def test_each_mount_namespace_has_its_own_daemon_in_a_private_directory(start_at_home, runtime):
    start_at_home()
    start_at_home()
    directory = runtime / "tmp/stoker-0"
    assert directory.stat().st_mode & 0o777 == 0o700
    assert len(sockets(directory)) == 2

    os.chown(directory, 65534, 65534)
    start_at_home()
    assert (len(sockets(directory)), len(sockets(runtime / "shm/stoker-0"))) == (2, 1)
