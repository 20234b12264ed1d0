"""What the integration tests share: the programs under test, a daemon, and made-up datasets.

$STOKER_BUILD names the build folder (default build/release), or is "installed" for the installed
package. $STOKER_DAEMON names another stokerd, such as one built with a sanitizer.
"""

import contextlib
import ctypes
import errno
import hashlib
import io
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import sysconfig
import textwrap
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

SOURCE = Path(__file__).resolve().parents[2]
INSTALLED = os.environ.get("STOKER_BUILD") == "installed"
BUILD = None if INSTALLED else SOURCE / os.environ.get("STOKER_BUILD", "build/release")

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)

# Long enough for a sanitizer on a loaded machine. Only a failing test waits this long.
PATIENCE = 30

# A daemon's flags. With io_uring, one open that a busy machine delays by some milliseconds looks
# like a slow disk: rings deepen, readers start, and the caches keep files in place of pixels.
NO_WAITS = {"io": "pread"}

IO_URING = "anon_inode:[io_uring]"
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")


def program(name):
    """The path of stokerd or stokerctl."""
    if name == "stokerd" and os.environ.get("STOKER_DAEMON"):
        return str(SOURCE / os.environ["STOKER_DAEMON"])
    if INSTALLED:
        return shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    return str(BUILD / name)


def stokerctl(*arguments):
    command = [program("stokerctl"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


def wait_until(condition, what, timeout=PATIENCE):
    """Polls for a state that has no event to wait on, and returns the condition's true value."""
    deadline = time.monotonic() + timeout
    while True:
        last_chance = time.monotonic() > deadline  # so that a stall here cannot use the time up
        if value := condition():
            return value
        if last_chance:
            pytest.fail(f"timed out waiting until {what() if callable(what) else what}")
        time.sleep(0.005)


@contextlib.contextmanager
def loader_warnings():
    """A list of every LoaderWarning in the block, and of no other warning."""
    import stoker

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", stoker.LoaderWarning)
        yield caught


def put_ahead(pid):
    """Has the process's main thread run before the machine's other work, if that is allowed."""
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, pid, -15)


def python_command(code, *arguments):
    """The command that runs `code`, which may be indented, in a new interpreter."""
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]


def run_python(code, *arguments, **options):
    """Runs `code` in a new interpreter, which must succeed, and returns what it printed."""
    command = python_command(code, *arguments)
    options.setdefault("timeout", 2 * PATIENCE)
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


# ---- The daemon ----


class DaemonRefusedError(Exception):
    """stokerd exited instead of listening. The message is what it printed."""


class Daemon:
    """A stokerd that is ready for clients. A keyword such as threads=2 becomes --threads 2."""

    def __init__(self, socket, cache_dir, *, popen=None, prefix=(), **options):
        self.socket = str(socket)
        self.cache_dir = Path(cache_dir)
        command = [*prefix, program("stokerd"), "--socket", self.socket]
        command += ["--cache-dir", str(cache_dir)]
        for name, value in options.items():
            command += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **(popen or {})
        )
        self.pid = self.process.pid
        self._killed = False
        self._lines = []
        self._started = threading.Event()
        self._reader = threading.Thread(target=self._read_log, daemon=True)
        self._reader.start()
        self._started.wait(PATIENCE)
        if "listening on" not in self.log:
            self.kill()
            raise DaemonRefusedError(self.log)
        self._idle_descriptors = self.descriptors()

    def _read_log(self):
        with self.process.stderr as stream:
            for line in stream:
                self._lines.append(line.decode(errors="backslashreplace"))
                if b"listening on" in line:
                    self._started.set()
        self._started.set()

    @property
    def log(self):
        return "".join(self._lines)

    def status(self):
        result = stokerctl("--socket", self.socket, "status", "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def descriptors(self):
        """What each open descriptor refers to, less the io_uring that each worker makes itself."""
        found = []
        for link in Path(f"/proc/{self.pid}/fd").iterdir():
            try:
                found.append(os.readlink(link))
            except FileNotFoundError:
                continue
        for _ in range(min(found.count(IO_URING), psutil.Process(self.pid).num_threads())):
            found.remove(IO_URING)
        return sorted(found)

    def wait_for_descriptors(self):
        """Waits until no more descriptors are open than before the first client."""
        wait_until(
            lambda: len(self.descriptors()) <= len(self._idle_descriptors),
            lambda: f"the daemon's {self.descriptors()} are back to {self._idle_descriptors}",
        )

    def threads(self):
        """The name of each, by its id."""
        names = {}
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
                names[int(task.name)] = (task / "comm").read_text().strip()
        return names

    def bytes_read_by_calls(self):
        """The kernel's count, which has nothing of io_uring's. Less the memory thread's, which
        grows with the time that the work takes."""

        def count(place):
            return int((place / "io").read_text().split()[1])

        process = Path(f"/proc/{self.pid}")
        (watcher,) = (
            process / f"task/{k}" for k, name in self.threads().items() if name == "memory"
        )
        while True:
            before, total, after = map(count, [watcher, process, watcher])
            if before == after:
                return total - before

    def pause(self):
        """Freezes the daemon until resume(), so that clients have to wait."""
        self.process.send_signal(signal.SIGSTOP)
        process = psutil.Process(self.pid)
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED, "the daemon is stopped")

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        """SIGKILL, on purpose: stop() will not hold the exit status against it."""
        self._killed = True
        self.process.kill()
        self.process.wait()
        self._reader.join(PATIENCE)

    def stop(self):
        """SIGTERM, after which the daemon must exit with 0 and no sanitizer report."""
        self.resume()  # first: a SIGCONT that meets LeakSanitizer's ptrace at exit hangs it
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.kill()
            pytest.fail(f"stokerd ignored SIGTERM:\n{self.log}")
        self._reader.join(PATIENCE)
        assert not SANITIZER_REPORT.search(self.log), self.log
        assert self._killed or self.process.returncode == 0, self.log


def start_or_skip(start_daemon, **options):
    """Skips the test if this machine lacks the instruction set or io_uring that is asked for."""
    try:
        return start_daemon(**options)
    except DaemonRefusedError as refusal:
        if "lacks" not in str(refusal) and "io_uring" not in str(refusal):
            raise
        pytest.skip(str(refusal).strip())


def refuse(system_call):
    """Popen's arguments for a seccomp filter like Docker's, under which one call gives EPERM."""
    load_number, jump_if_equal, answer, fail, allow = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    steps = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, system_call),
        (answer, 0, 0, fail | errno.EPERM),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    no_new_privileges, set_seccomp, filter_mode = 38, 22, 2

    def install():
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
        assert prctl(set_seccomp, ctypes.c_ulong(filter_mode), program) == 0

    return {"preexec_fn": install}


# ---- Datasets ----


def picture(width, height, seed=0):
    """Smooth colour, hard edges and noise, so that a wrong filter or offset changes bytes."""
    random = np.random.default_rng([width, height, seed])
    coarse = Image.fromarray(random.integers(0, 256, (4, 4, 3), dtype=np.uint8))
    levels = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC)).astype(np.int16)
    for _ in range(4):
        top, left = random.integers(height), random.integers(width)
        levels[top : top + height // 4, left : left + width // 4] = random.choice([0, 255], 3)
    levels += random.integers(-24, 25, levels.shape, dtype=np.int16)
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def save_jpeg(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, "JPEG", **{"quality": 90, **options})
    return path


def jpeg_bytes(seed, size=(24, 16)):
    buffer = io.BytesIO()
    picture(*size, seed).save(buffer, "JPEG")
    return buffer.getvalue()


def equal_sized(directory, size, lower_half_only=False):
    """The bytes of two different JPEGs with the same length and the same headers."""
    images = [picture(*size, 0), picture(*size, 1)]
    if lower_half_only:
        images[1].paste(images[0].crop((0, 0, size[0], size[1] // 2)))
    contents = [save_jpeg(directory / "0.jpg", each, quality=98).read_bytes() for each in images]
    return [content.ljust(max(map(len, contents)), b"\0") for content in contents]


def make_folder(root, count, *, classes=3, size=None, seed=0):
    """Writes `count` different JPEGs into class folders, and returns `root`.

    `size` is (width, height); by default each side is drawn from 40 to 96.
    """
    random = np.random.default_rng(seed)
    for index in range(count):
        width, height = size or map(int, random.integers(40, 97, 2))
        path = root / f"class{index * min(classes, count) // count:03}" / f"{index:06}.jpg"
        save_jpeg(path, picture(width, height, seed * count + index), subsampling=index % 3)
    return root


def many_links(root, count, size, **options):
    """A dataset of `count` names for one JPEG, which is quick to make. Returns `root`."""
    original = save_jpeg(root / "class" / "000000.jpg", picture(*size), **options)
    for index in range(1, count):
        (root / "class" / f"{index:06}.jpg").symlink_to(original)
    return root


def settled(root):
    """Returns `root` once its files are old enough for the index and the caches to keep them."""
    newest = max(path.stat().st_ctime_ns for path in root.rglob("*"))
    wait_until(lambda: time.time_ns() > newest + 30_000_000, "the files have settled")
    return root


def has_real_data():
    return bool(os.environ.get("STOKER_TEST_DATA"))


def real_data(name):
    """A folder of $STOKER_TEST_DATA. Skips the test when there is none."""
    if not has_real_data():
        pytest.skip(f"set STOKER_TEST_DATA to test on the real files in {name}/")
    return Path(os.environ["STOKER_TEST_DATA"]).resolve() / name


def decode(path):
    """The reference: Pillow's RGB image."""
    with Image.open(path) as image:
        return image.convert("RGB")


# ---- Batches ----


def indices_of(batches):
    """The indices of the valid samples, in order."""
    return [index for batch in batches for index in batch.indices[batch.valid].tolist()]


def images_of(batches):
    """A copy of all the images, as one array."""
    return np.concatenate([np.array(batch.images) for batch in batches])


def assert_pixels(dataset, expected, **options):
    """A shuffled epoch gives each sample once, equal to its image in `expected`, with its label."""
    import stoker

    seen = []
    options = {"batch_size": 7, "shuffle": True, "ragged": True, "dtype": "uint8", **options}
    with stoker.Loader(dataset, **options) as loader:
        for batch in loader:
            for image, label, index in zip(batch.images, batch.labels, batch.indices.tolist()):
                assert np.array_equal(np.asarray(image), np.asarray(expected[index])), index
                assert np.array_equal(label, dataset.targets[index])
                seen.append(index)
    assert sorted(seen) == list(range(len(expected)))


def digest(batches):
    """A hash of the samples' pixels, labels and indices, however they are cut into batches."""
    total = hashlib.sha256()
    for batch in batches:
        for image, label, index in zip(np.asarray(batch.images), batch.labels, batch.indices):
            total.update(image.tobytes() + label.tobytes() + index.tobytes())
    return total.hexdigest()


def samples(batches):
    """Each valid sample as (index, pixels)."""
    return [
        (index, image.tobytes())
        for batch in batches
        for index, image, valid in zip(batch.indices, np.asarray(batch.images), batch.valid)
        if valid
    ]
