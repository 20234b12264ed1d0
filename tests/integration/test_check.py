"""stokerctl check and Dataset.check(), against Pillow and NumPy."""

import collections
import io
import json
import os
import pty
import re
import subprocess
import sys
import tarfile

import numpy as np
import pytest

import format_files
import stoker
from format_files import MAKERS, good_files, pillow_image
from helpers import PATIENCE, make_folder, program, stokerctl, wait_until

CUT = good_files("PNG")["type2-8-False"]
BAD = {"empty.jpg": b"", "cut.png": CUT[:900], "cut2.png": CUT[:1500], "\x1b[2J\n\udcff.jpg": b"?"}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A class for each format, and one of bad files."""
    root = tmp_path_factory.mktemp("mixed")
    for name in MAKERS:
        format_files.write_files(root / name, good_files(name).values())
    (root / "bad\a").mkdir()
    for name, data in BAD.items():
        (root / "bad\a" / name).write_bytes(data)
    return root


def assert_describes(report, images):
    levels = (
        np.concatenate([np.atleast_3d(i).reshape(i.width * i.height, -1) for i in images]) / 255
    )
    assert report["pixels"] == len(levels)
    np.testing.assert_allclose(report["mean"], levels.mean(0), rtol=1e-10)
    np.testing.assert_allclose(report["std"], levels.std(0), rtol=1e-10)
    for side in ("width", "height"):
        sides = sorted(getattr(image, side) for image in images)
        middle = sides[(len(sides) - 1) // 2]
        assert report[side] == {"min": sides[0], "median": middle, "max": sides[-1]}


def test_the_report_equals_numpys(daemon, mixed):
    result = stokerctl("check", mixed, "--json")
    assert result.returncode == 1, result.stderr
    report = json.loads(result.stdout)
    counts = {name: len(good_files(name)) for name in MAKERS}
    assert (report["images"], report["bad"]) == (sum(counts.values()) + len(BAD), len(BAD))
    assert report["formats"] == counts
    assert {c["name"]: c["images"] for c in report["classes"]} == {**counts, "bad\\x07": len(BAD)}
    assert_describes(
        report, [pillow_image(d) for name in MAKERS for d in good_files(name).values()]
    )

    dataset = stoker.ImageFolder(mixed)
    causes = {
        each["cause"].split(":")[0]: [
            os.path.basename(dataset.path(f["index"])) for f in each["files"]
        ]
        for each in report["causes"]
    }
    assert causes == {
        "PNG data ends early": ["cut.png", "cut2.png"],
        "not an image": ["\x1b[2J\n\udcff.jpg"],
        "the file is empty": ["empty.jpg"],
    }
    assert dataset.check() == report


def test_the_report_is_the_same_on_any_number_of_threads(start_daemon, mixed):
    sockets = [start_daemon(threads=threads).socket for threads in (1, 5)]
    first, second = (stokerctl("--socket", each, "check", mixed, "--json") for each in sockets)
    assert first.stdout == second.stdout != ""


@pytest.mark.parametrize("color", ["bgr", "gray"])
def test_the_options_count(daemon, tmp_path, color):
    files = [CUT[:900], good_files("PNG")["type0-16-False"], *format_files.turned_files().values()]
    options = {"color": color, "truncated": "accept", "exif_orientation": True}
    report = format_files.dataset_of(format_files.write_files(tmp_path, files)).check(**options)
    assert (report["bad"], report["deep_gray"]) == (0, 1)
    assert_describes(report, [pillow_image(data, **options) for data in files])


def test_the_text_names_bad_files_and_stays_text(daemon, mixed):
    result = stokerctl("check", mixed)
    assert result.returncode == 1
    assert f"2 bad: PNG data ends early\n    {mixed}/bad\\x07/cut.png\n" in result.stdout
    assert "/\\x1b[2J\\x0a\\xff.jpg\n" in result.stdout
    assert re.search(r"^mean +(0\.\d{4}(, |$)){3}", result.stdout, re.MULTILINE)
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()
    missing = stokerctl("check", mixed / "\x1b[2J")
    assert missing.returncode == 1
    assert "\\x1b[2J" in missing.stderr


def test_a_good_folder_passes_with_a_bar_on_a_terminal(daemon, folder):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as terminal:
        command = [program("stokerctl"), "check", str(folder)]
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=theirs, timeout=PATIENCE, check=True
        )
        os.close(theirs)
        drawn = b""
        while not drawn.endswith(b"\n"):
            drawn += terminal.read(4096)
    assert b"\r[" + b"#" * 24 + b"] 100%, 50 of 50 files" in drawn
    assert result.stdout.startswith(b"images   50, of which 0 bad\nformats  50 JPEG\n")


def test_many_bad_files_are_all_named(daemon, tmp_path):
    report = format_files.dataset_of([tmp_path / f"{n}.jpg" for n in range(3000)]).check()
    assert (report["bad"], report["mean"], report["width"]) == (3000, None, None)
    (cause,) = report["causes"]
    assert "No such file" in cause["cause"]
    assert [file["index"] for file in cause["files"]] == list(range(3000))


def test_a_trainer_goes_on_beside_a_check_and_leaving_ends_it(
    start_daemon, spawn, folder, tmp_path
):
    daemon = start_daemon(threads=1)
    (path,) = format_files.write_files(tmp_path, [format_files.png(2, 8, size=(500, 500))])
    code = """
        import sys, stoker
        from stoker._datasets import Dataset
        names, labels = (sys.argv[1] + "\\0").encode() * 10**5, bytes(8 * 10**5)
        Dataset(stoker._native.Dataset.from_files(b"/", names, labels)).check()
    """
    checker = spawn(code, path)
    wait_until(lambda: daemon.status()["decoded"]["other_formats"] > 0, "the check has begun")
    with stoker.Loader(stoker.ImageFolder(folder), batch_size=1) as loader:
        assert len(list(loader)) == 50
    assert checker.poll() is None
    checker.kill()
    daemon.wait_for_descriptors()


@pytest.fixture
def listed(tmp_path, monkeypatch):
    """Six images, which stokerctl will reach through this Python."""
    monkeypatch.setenv("STOKER_PYTHON", sys.executable)
    return sorted(make_folder(tmp_path / "images", 6).rglob("*.jpg"))


def test_tar_shards_go_through_python(daemon, listed, tmp_path):
    with tarfile.open(tmp_path / "shard-0.tar", "w") as shard:
        for number, path in enumerate(listed):
            for suffix, data in [("jpg", path.read_bytes()), ("cls", b"%d" % (number % 2 * 7))]:
                member = tarfile.TarInfo(f"{number}.{suffix}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))
    for name in ("shard-0.tar", "shard-{0..0}.tar", "."):
        result = stokerctl("check", tmp_path / name, "--json")
        assert result.returncode == 0, result.stderr
        report = json.loads(result.stdout)
        assert_describes(report, [pillow_image(path.read_bytes()) for path in listed])
        assert {each["label"]: each["images"] for each in report["classes"]} == {0: 3, 7: 3}


def test_a_manifest_goes_through_python(daemon, listed, tmp_path):
    names = ["cat", "dog", "dog", "cat", "dog", "emu"]
    rows = [f"{path},{name}\n" for path, name in zip(listed, names)]
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(rows))
    listed[0].write_bytes(b"")
    result = stokerctl("check", tmp_path / "list.csv", "--json")
    assert result.returncode == 1, result.stderr
    report = json.loads(result.stdout)
    assert {each["name"]: each["images"] for each in report["classes"]} == collections.Counter(
        names
    )
    assert report["causes"][0]["files"][0]["path"] == str(listed[0])
    assert report == stoker.Manifest(tmp_path / "list.csv").check()


def test_what_python_cannot_read_is_explained(daemon, listed, tmp_path, monkeypatch):
    (tmp_path / "a.tar").write_bytes(b"not a tar" * 100)
    result = stokerctl("check", tmp_path / "a.tar")
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"stokerctl: .*a\.tar.*\n", result.stderr)
    monkeypatch.setenv("STOKER_PYTHON", str(tmp_path / "no-python"))
    assert "read by the stoker package" in stokerctl("check", tmp_path / "a.tar").stderr


@pytest.mark.parametrize("place", ["annotations", "val2017", "images/val2017", "elsewhere"])
def test_the_images_of_a_coco_file_are_found(daemon, listed, tmp_path, place):
    file, images = tmp_path / "coco/annotations/instances_val2017.json", tmp_path / "coco" / place
    file.parent.mkdir(parents=True)
    images.mkdir(parents=True, exist_ok=True)
    (images / listed[0].name).write_bytes(listed[0].read_bytes())
    document = {
        "images": [{"id": 1, "file_name": listed[0].name, "width": 9, "height": 9}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    file.write_text(json.dumps(document))
    result = stokerctl("check", file, "--json")
    if place == "elsewhere":
        assert result.returncode == 1 and "dataset.check()" in result.stderr
    else:
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout) == stoker.Coco(images, file).check()
