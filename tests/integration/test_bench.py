"""The race's referee and reports, with made-up loaders in place of the peers."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.slow

BENCH = Path(__file__).resolve().parents[1] / "bench"
MEGABYTES = 32

LOADERS = f"""
import mmap, os, signal
import numpy

def load(job, habit):
    def epoch():
        if habit == "raises":
            raise RuntimeError("no such codec")
        if habit == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        if habit == "hangs":
            signal.pause()
        side = 31 if habit == "misshapes" else 32
        yield [numpy.zeros((job.files - (habit == "skips"), side, side, 3), numpy.uint8)]
    return epoch

def serve(job, habit):
    if habit != "hoards":
        return None
    size = {MEGABYTES} << 20
    private, shared = b"x" * size, mmap.mmap(-1, size)
    shared.write(private)
    os.write(os.memfd_create("never mapped"), private)
    with open(job.converted("big"), "w+b") as file:
        file.write(private)
        dataset = mmap.mmap(file.fileno(), size)
    dataset.find(b"y", 0)
    return private, shared, dataset
"""

RACE = """
import json, sys
from pathlib import Path
import race
from contenders import Contender, Job

scratch, trainers, patience, *habits = sys.argv[1:]
field = [Contender(habit, "made_up.load", [{"habit": habit}]) for habit in habits]
field.append(Contender("absent", "made_up.load", [{}], environment="no-such-environment"))
field.append(Contender("unable", "made_up.load", [{}], lacks={"cifar": "it cannot pad"}))
job = Job(scratch + "/data", 8, "cifar", 8, trainers=int(trainers))
race.LEAST_SECONDS = 1e-9
print(json.dumps(race.race(field, "cifar", job, race.Rules(patience=float(patience)))))
"""


def race(folder, *habits, trainers=1, patience=120):
    copy = shutil.copytree(BENCH, folder / "bench")
    (copy / "loaders" / "made_up.py").write_text(LOADERS)
    command = [sys.executable, "-c", RACE, folder, str(trainers), str(patience), *habits]
    environment = {**os.environ, "PYTHONPATH": str(copy)}
    return json.loads(subprocess.check_output(command, env=environment))


def draw(folder, *runs):
    paths = [folder / f"{number}.json" for number in range(len(runs))]
    for path, run in zip(paths, runs):
        path.write_text(json.dumps(run))
    command = [
        sys.executable,
        BENCH / "bench.py",
        "--chart",
        folder / "chart.svg",
        "--draw",
        *paths,
    ]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def run_of(contenders, files=8, cores=2):
    shape = {"title": "Tiny", "files": files, "bytes": 8000, "batch_size": 8}
    workloads = {"cifar": {**shape, "contenders": contenders}}
    return {"machine": {"cpu": "A & B", "cores": cores}, "workloads": workloads, "pixels": {}}


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    return race(tmp_path_factory.mktemp("race"), "raises", "dies", "works", "skips", "misshapes")


def test_each_failure_is_named_and_the_race_goes_on(raced):
    assert {name: result.get("failed") for name, result in raced.items()} == {
        "raises": "RuntimeError: no such codec",
        "dies": "died of SIGKILL",
        "works": None,
        "skips": "SystemExit: an epoch had 7 images instead of 8",
        "misshapes": "SystemExit: a batch has the shapes [[3, 31, 31]]",
        "absent": "not installed: ./run bench installs it",
        "unable": None,
    }
    assert raced["unable"]["lacks"] == "it cannot pad"
    for (epoch,) in raced["works"]["first"], raced["works"]["later"]:
        assert 0 < epoch["first_batch_seconds"] <= epoch["seconds"]
        assert epoch["cpu_us_per_image"] > 0


def test_a_hang_ends(tmp_path):
    assert race(tmp_path, "hangs", patience=1)["hangs"]["failed"] == "gave no answer in 1 s"


@pytest.mark.parametrize("place", [None, "/dev/shm"])
def test_memory_that_four_trainers_share_counts_once_and_the_dataset_never(place):
    with tempfile.TemporaryDirectory(dir=place) as folder:
        results = race(Path(folder), "works", "hoards", trainers=4)
    plain, hoard = (results[name]["later"][0] for name in ("works", "hoards"))
    assert hoard["peak_bytes"] - plain["peak_bytes"] == pytest.approx(3 * MEGABYTES << 20, rel=0.1)
    assert hoard["images_per_second"] * hoard["seconds"] == pytest.approx(4 * 8)


def test_separate_runs_are_drawn_together(raced, tmp_path):
    shown = draw(tmp_path, run_of(raced), run_of({"other": raced["works"]})).stdout
    for words in "| works", "| other", "dies FAILED: died of SIGKILL", "unable sat out: it cannot":
        assert words in shown
    labels = {element.text for element in ElementTree.parse(tmp_path / "chart.svg").iter()}
    assert labels >= {"Tiny", "works", "other", "dies", "failed", "A & B, 2 cores"}


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        (run_of({}, cores=4), "another machine"),
        (run_of({}, files=16), "other files"),
        ([], "not written by"),
    ],
)
def test_unlike_runs_are_not_joined(tmp_path, other, complaint):
    result = draw(tmp_path, run_of({}), other)
    assert result.returncode == 1 and complaint in result.stderr
