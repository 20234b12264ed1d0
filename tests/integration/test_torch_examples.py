"""Runs the examples for training frameworks, as their first lines say."""

import sys

import numpy as np
import pytest
from PIL import Image

from helpers import SOURCE, make_folder
from torch_training import older_python, run_script, served, torchrun

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]

EXAMPLES = SOURCE / "docs" / "examples"


@pytest.fixture
def splits(tmp_path):
    make_folder(tmp_path / "data" / "train", 64)
    make_folder(tmp_path / "data" / "val", 21, seed=1)
    return tmp_path / "data"


@pytest.mark.parametrize("ranks", [1, 2])
def test_in_the_imagenet_script_only_the_class_changes(daemon, splits, tmp_path, ranks):
    def run(script):
        launcher = torchrun(ranks) if ranks > 1 else [sys.executable]
        return run_script([*launcher, script, splits, "--size=64"], tmp_path).splitlines()

    ours, theirs = EXAMPLES / "with_pytorch.py", tmp_path / "plain.py"
    text = ours.read_text()
    assert text.count("stoker") == 1
    theirs.write_text(text.replace("from stoker.torch", "from torch.utils.data"))
    plain = run(theirs)
    assert daemon.status()["samples"] == 0
    with served(daemon, 2 * 64 + 3 * 21):
        lines = run(ours)
    assert len(lines) == 3 and lines[0] == plain[0]  # later, the random crops differ
    assert [line.split(":")[0] for line in lines] == [line.split(":")[0] for line in plain]


@pytest.mark.parametrize("name", ["lightning", "composer", "accelerate", "timm"])
def test_a_framework(daemon, splits, tmp_path, name):
    python = older_python() if name == "composer" else sys.executable
    with served(daemon, 2 * 64):
        output = run_script([python, EXAMPLES / f"with_{name}.py", splits / "train"], tmp_path)
    assert output.splitlines()[-1] == "8 steps"


def test_accelerate_on_two_ranks_and_again(daemon, splits, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "true")
    command = [*torchrun(2), EXAMPLES / "with_accelerate.py", splits / "train"]
    with served(daemon, 2 * 64):
        assert run_script(command, tmp_path).splitlines()[-1] == "4 steps"
    with served(daemon, 32):
        assert run_script(command, tmp_path).splitlines()[-1] == "1 steps"


def test_monai(daemon, splits, tmp_path):
    for path in (splits / "train").rglob("*.jpg"):
        mask = tmp_path / "masks" / path.relative_to(splits / "train").with_suffix(".png")
        mask.parent.mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            Image.fromarray((np.asarray(image)[..., 0] > 128).astype(np.uint8)).save(mask)
    command = [older_python(), EXAMPLES / "with_monai.py", splits / "train", tmp_path / "masks"]
    with served(daemon, 2 * 64):
        assert run_script(command, tmp_path).splitlines()[-1] == "8 steps"


def test_several_machines_resumes_on_fewer_ranks(daemon, splits, tmp_path):
    script = EXAMPLES / "several_machines.py", splits, tmp_path / "checkpoint"
    for ranks, epochs, samples in [(2, 2, 2 * 64), (1, 1, 32)]:
        with served(daemon, samples + epochs * 21):
            lines = run_script([*torchrun(ranks), *script], tmp_path).splitlines()
        assert len(lines) == epochs and all(line.endswith("of 21 right") for line in lines)
