"""Fixtures that give each test its own daemons, in a directory that nothing else uses."""

import contextlib
import gc
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite(
    "augmenting",
    "augmenting_geometry",
    "cuda_machine",
    "gpu_kernels",
    "helpers",
    "reusing",
    "torch_loading",
)

import cuda_machine  # noqa: E402
import helpers  # noqa: E402
import mounting  # noqa: E402
import users  # noqa: E402

if not helpers.INSTALLED:
    PACKAGE = str(helpers.BUILD / "client" / "python")
    sys.path.insert(0, PACKAGE)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [PACKAGE, os.getenv("PYTHONPATH")]))

# Idle OpenMP threads spin, and would take the cores from the daemon.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Albumentations would ask the network for its newest version.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

FAILED = pytest.StashKey()


def pytest_report_header():
    return f"stokerd: {helpers.program('stokerd')}"


def pytest_collection_modifyitems(items):
    if not os.getenv("STOKER_TEST_ALL"):
        for item in items:
            if item.get_closest_marker("heavy"):
                item.add_marker(pytest.mark.skip(reason="only `./run test --all` runs this"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Makes a test independent of those that this process happened to run before it."""
    # Their garbage could warn or hold a process. Later collections need not walk through the rest.
    gc.collect()
    gc.freeze()
    random.seed(0)
    np.random.seed(0)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)


def pytest_sessionfinish():
    gc.unfreeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.when == "call":
        item.stash[FAILED] = not report.passed
    return report


@pytest.fixture(scope="session", autouse=True)
def _no_outside_daemon(tmp_path_factory):
    """Covers fixtures of a wider scope than `private_dir`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STOKER_SOCKET", str(tmp_path_factory.getbasetemp() / "absent"))
        yield


@pytest.fixture(autouse=True)
def private_dir(monkeypatch):
    """A directory with a path short enough for sockets, which clients are confined to.

    $STOKER_SOCKET names `socket` in it. A test that unsets that gets personal daemons under `run`,
    and they are stopped afterwards.
    """
    directory = Path(tempfile.mkdtemp(prefix="stoker-", dir="/tmp"))
    runtime = directory / "run"
    runtime.mkdir(mode=0o700)
    monkeypatch.setenv("STOKER_SOCKET", str(directory / "socket"))
    monkeypatch.setenv("STOKER_RUNTIME_DIR", str(runtime))
    monkeypatch.setenv("STOKER_CACHE_DIR", str(directory / "cache"))
    yield directory
    for path in list(runtime.rglob("*")):
        if path.is_socket():
            helpers.stokerctl("--socket", path, "stop")
    shutil.rmtree(directory)


@pytest.fixture
def start_daemon(private_dir, request):
    """start_daemon(threads=2, simd="c", ...) returns a helpers.Daemon.

    It listens on $STOKER_SOCKET unless another daemon still does, or socket= says otherwise. After
    the test, its descriptors must come back and it must stop cleanly.
    """
    daemons = []

    def start(socket=None, **options):
        if socket is None:
            socket = private_dir / "socket"
            if any(each.socket == str(socket) and each.process.poll() is None for each in daemons):
                socket = private_dir / f"socket{len(daemons)}"
        cache_dir = options.pop("cache_dir", private_dir / f"cache{len(daemons)}")
        daemons.append(helpers.Daemon(socket, cache_dir, **options))
        return daemons[-1]

    yield start
    gc.collect()
    with contextlib.ExitStack() as stack:
        for each in daemons:
            stack.callback(each.stop)
        for each in daemons:
            # The traceback of a failed test keeps its loaders open.
            if each.process.poll() is None and not request.node.stash.get(FAILED, True):
                each.resume()
                each.wait_for_descriptors()


@pytest.fixture
def daemon(start_daemon):
    """A daemon on $STOKER_SOCKET."""
    return start_daemon()


@pytest.fixture
def uncached(monkeypatch):
    """Loaders default to cache="none", for tests of reading and of decoding only the crop."""
    import stoker

    loaders = [stoker.Loader, *([stoker.torch.DataLoader] if "torch" in sys.modules else [])]
    for loader in loaders:
        monkeypatch.setitem(loader.__init__.__kwdefaults__, "cache", "none")


@pytest.fixture
def offline_datasets(monkeypatch, tmp_path_factory):
    """Keeps Hugging Face's `datasets` off the network and out of $HOME, for this test alone."""
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path_factory.mktemp("datasets"))


@pytest.fixture
def unsanitized():
    program = Path(helpers.program("stokerd")).read_bytes()
    if b"__asan_init" in program or b"__tsan_init" in program:
        pytest.skip("a sanitizer distorts memory and CPU time")


@pytest.fixture
def spawn(start_daemon):
    """spawn(code, *arguments, **popen) starts Python with text pipes on its stdin and stdout.

    Whatever still runs after the test is killed, before the daemons are checked.
    """
    processes = []

    def start(code, *arguments, **popen):
        popen = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, **popen}
        processes.append(subprocess.Popen(helpers.python_command(code, *arguments), **popen))
        return processes[-1]

    yield start
    for process in processes:
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()


@pytest.fixture
def gpus(start_daemon, spawn, tmp_path):
    """A cuda_machine.Machine with two stand-in GPUs. Skips without the stand-in driver."""
    return cuda_machine.Machine(tmp_path / "cuda", start_daemon, spawn, gpus=2)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """50 small JPEGs of different sizes in 3 classes. Shared, so never change it."""
    return helpers.settled(helpers.make_folder(tmp_path_factory.mktemp("folder"), 50))


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """The real photos of $STOKER_TEST_DATA, linked into 5 classes. Skips without them."""
    root = tmp_path_factory.mktemp("photos")
    for index, path in enumerate(sorted(helpers.real_data("photos").glob("*.JPEG"))):
        link = root / f"class{index % 5}" / path.name
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(path)
    return root


@pytest.fixture(scope="session")
def many(tmp_path_factory):
    """600 JPEGs of 48 x 48 in 100 classes. Shared, so never change it."""
    return helpers.make_folder(tmp_path_factory.mktemp("many"), 600, classes=100, size=(48, 48))


@pytest.fixture
def mount(request, start_daemon, many, tmp_path):
    """A mounting.Mount of `many`, which ends before the daemons. The parameter is its latency."""
    mounted = mounting.Mount(many, tmp_path / "mount", latency=getattr(request, "param", 0.005))
    yield mounted
    mounted.recover()
    mounted.stop()


@pytest.fixture
def site(private_dir, start_daemon, monkeypatch):
    """A users.Site, whose socket is $STOKER_SOCKET. Skips unless the tests run as root."""
    made = users.Site(private_dir, start_daemon)
    monkeypatch.setenv("STOKER_SOCKET", str(made.socket))
    return made
