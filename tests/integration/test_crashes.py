"""A file that crashes a decoder costs two restarts, and is then a bad file like any other."""

import json
import re
import shutil
import subprocess

import pytest

import helpers
import stoker
from helpers import settled
from stoker import ops

pytestmark = pytest.mark.usefixtures("unsanitized")

# Stands in for a fault in libjpeg, which a file sets off by its width.
WIDTHS = {"fault": 101, "abort": 102, "overflow": 103, "once": 104}
LIBRARY = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <jpeglib.h>

static int recurse(volatile char *outer)
{
    volatile char inner[512] = {*outer};
    return recurse(inner) + inner[1];
}

int jpeg_read_header(j_decompress_ptr info, boolean require_image)
{
    int (*real)(j_decompress_ptr, boolean) = dlsym(RTLD_NEXT, "jpeg_read_header");
    int result = real(info, require_image), width = info->image_width;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (width == 101 || (width == 104 && mkdir(getenv("CRASHED_ONCE"), 0700) == 0))
        *(volatile int *)8 = 0;
    if (width == 102)
        abort();
    return width == 103 ? recurse("") : result;
}
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    path = tmp_path_factory.mktemp("crash") / "crash.so"
    command = ["cc", "-shared", "-fPIC", "-w", "-xc", "-", "-o", path, "-ldl"]
    subprocess.run(command, input=LIBRARY, text=True, check=True)
    return path


class Site:
    """A folder with one harmful file, and personal daemons that have the fault."""

    def __init__(self, root, runtime):
        self.root, self.runtime = helpers.make_folder(root, 24, classes=1), runtime
        self.harmful = root / "class000" / "000011.jpg"

    def plant(self, width):
        helpers.save_jpeg(self.harmful, helpers.picture(width, 60), progressive=True)
        settled(self.root)

    def epoch(self, **options):
        """Its digest, its valid samples, and the texts of its warnings."""
        dataset, steps = stoker.ImageFolder(self.root), [ops.RandomResizedCrop(16)]
        with (
            helpers.loader_warnings() as caught,
            stoker.Loader(dataset, steps, batch_size=8, **options) as loader,
        ):
            batches = list(loader)
        texts = [str(each.message) for each in caught]
        return helpers.digest(batches), helpers.indices_of(batches), texts

    def log(self):
        return "".join(path.read_text() for path in self.runtime.glob("*.log"))

    def starts(self):
        return self.log().count("listening on")

    def tried_alone(self):
        return re.findall(r"(\d+\.jpg): trying it alone", self.log())


@pytest.fixture
def site(library, tmp_path, private_dir, monkeypatch):
    monkeypatch.delenv("STOKER_SOCKET")
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("CRASHED_ONCE", str(tmp_path / "crashed"))
    return Site(tmp_path / "images", private_dir / "run")


def restart():
    assert helpers.stokerctl("stop").returncode == 0


@pytest.mark.parametrize("how", ["fault", "abort", "overflow"])
def test_a_file_that_crashes_twice_is_named_and_set_aside(site, how):
    site.plant(WIDTHS[how])
    digest, valid, texts = site.epoch(on_error="replace")
    assert valid == [index for index in range(24) if index != 11]
    assert site.starts() == 3
    assert re.match(f"{site.harmful}: it crashed the daemon, and again", texts[-1])
    assert "000011.jpg" in site.tried_alone()

    restart()
    tried = site.tried_alone()
    with pytest.raises(stoker.SampleError, match="set aside") as caught:
        site.epoch()
    assert caught.value.path == str(site.harmful)
    assert (site.starts(), site.tried_alone()) == (4, tried)  # the others have been cleared

    site.harmful.write_bytes(b"no image")
    assert site.epoch(on_error="replace")[:2] == (digest, valid)
    site.plant(100)
    assert site.epoch()[1:] == (list(range(24)), [])


def test_a_job_that_crashes_once_is_cleared(site):
    site.plant(WIDTHS["once"])
    digest, valid, texts = site.epoch()
    assert (valid, site.starts()) == (list(range(24)), 2)
    assert ["went away" in text for text in texts] == [True]
    tried = site.tried_alone()
    assert "000011.jpg" in tried

    restart()
    assert site.epoch() == (digest, valid, [])
    assert (site.tried_alone(), list(site.runtime.glob("*.crashes"))) == (tried, [])


@pytest.mark.parametrize("verb", ["check", "index"])
def test_a_sweep_gets_past_the_file(site, verb):
    site.plant(WIDTHS["fault"])
    result = helpers.stokerctl(verb, site.root)
    for part in str(site.harmful), "it crashed the daemon, and again":
        assert part in result.stdout + result.stderr
    assert site.starts() == 3
    report = json.loads(helpers.stokerctl("check", "--json", site.root).stdout)
    assert (report["bad"], site.starts()) == (1, 3)


def test_damaged_notes_do_no_harm(site):
    site.plant(100)
    expected = site.epoch()
    socket = json.loads(helpers.stokerctl("status", "--json").stdout)["socket"]
    restart()
    with open(f"{socket}.crashes", "wb") as notes:
        notes.write(bytes(range(77)))
    assert site.epoch() == expected
    site.plant(WIDTHS["fault"])
    assert 11 not in site.epoch(on_error="replace")[1]
