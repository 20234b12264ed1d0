"""Today's build keeps what each release promised. The checks and fixtures are in tests/compat/."""

import importlib
import shutil

import pytest

import helpers
import stoker
from record import CHECKS, RELEASES
from rig import Rig


@pytest.fixture
def check(start_daemon, private_dir):
    if helpers.INSTALLED:
        pytest.skip("these need the build folder")
    return lambda name, folder: importlib.import_module(name).check(
        folder, Rig(private_dir, start_daemon)
    )


def test_this_release_has_fixtures():
    assert (RELEASES / stoker.__version__).is_dir(), "run tests/compat/record.py"


@pytest.mark.parametrize("release", sorted(path.name for path in RELEASES.iterdir()))
@pytest.mark.parametrize("name", CHECKS)
def test_a_release_still_works(check, name, release):
    assert check(name, RELEASES / release) == []


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "file", "old", "new", "problem"),
    [
        ("c_abi", "c_abi.txt", "stoker_version@", "stoker_gone@", "symbol stoker_gone"),
        ("c_abi", "c_abi.txt", "stoker_version (void)", "stoker_version (int)", "(int)"),
        ("c_abi", "c_abi.txt", "STOKER_END is 2", "STOKER_END is 3", "STOKER_END"),
        ("c_abi", "c_options.txt", "layout=NCHW", "layout=CHWN", "layout=CHWN"),
        (
            "c_abi",
            "stoker.h",
            "uint32_t width, height;",
            "uint32_t height, width;",
            "memory, batch",
        ),
        ("configuration", "stoker.conf", "streams =", "loaders =", "refused"),
        ("conversation", "conversation.txt", "shape [3, 12, 12, 3]", "shape [3, 12]", "images"),
        ("digests", "digests.json", "GaussianBlur(kernel_size=5)", "GaussianBlur(3)", "Blur(3)"),
        ("flags", "flags.txt", "--io pread", "--io mmap", "--io mmap"),
        ("python_api", "python_api.txt", "to seed=0", "to seed=1", "seed=1"),
        (
            "python_api",
            "python_api.txt",
            "Resize.__init__ needs size",
            "Resize.__init__ needs",
            "size",
        ),
        ("reports", "reports.txt", "status.threads is int", "status.threads is str", "threads"),
        ("schema", "schema.txt", "uint64 epoch = 3", "uint64 epoch = 4", "epoch = 4"),
        ("states", "states.json", '"position": 2', '"position": 4', "DataLoader: goes on"),
        ("stores", "stores.txt", "pixels has hits: 7", "pixels has hits: 0", "pixels has hits"),
    ],
)
def test_a_release_that_differed_is_caught(check, tmp_path, name, file, old, new, problem):
    folder = shutil.copytree(RELEASES / stoker.__version__, tmp_path / "release")
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new))
    assert problem in "\n".join(check(name, folder))


@pytest.mark.parametrize(("name", "file"), [("schema", "schema.txt"), ("reports", "reports.txt")])
def test_a_release_that_had_less_passes(check, tmp_path, name, file):
    lines = (RELEASES / stoker.__version__ / file).read_text().splitlines(keepends=True)
    (tmp_path / file).write_text("".join(lines[::2]))
    assert check(name, tmp_path) == []
