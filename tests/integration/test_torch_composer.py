"""stoker.torch.DataLoader under the real Composer, which runs in an environment of its own."""

import json
from pathlib import Path

import pytest

from torch_training import older_python, run_script

pytestmark = [pytest.mark.heavy, pytest.mark.timeout(600)]


@pytest.mark.parametrize("count", [1, 2])
def test_training_is_unchanged_and_a_resumed_run_ends_alike(daemon, folder, tmp_path, count):
    launcher = older_python().with_name("composer"), "-n", count, "--master_addr", "127.0.0.1"
    run_script(
        [*launcher, Path(__file__).with_name("composer_trainer.py"), folder, tmp_path], tmp_path
    )
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(count)]

    trained = 0
    for runs in ranks:
        assert runs.pop("stoker") == runs.pop("pytorch")
        for way, by_start in runs.items():
            unbroken = by_start["0"]
            assert unbroken["validated"] == 47, way
            for done, run in by_start.items():  # steps 4 and 8 are the last of their epochs
                assert run == {**unbroken, "steps": unbroken["steps"][int(done) :]}, (way, done)
                trained += sum(len(step[2]) for step in run["steps"])
    assert daemon.status()["samples"] >= trained > 0

    for way in ranks[0]:
        steps = [step for runs in ranks for step in runs[way]["0"]["steps"]]
        epochs = [[n for at, _, batch in steps if at == epoch for n in batch] for epoch in range(3)]
        assert all(sorted(seen) == list(range(50)) for seen in epochs)
        assert len(set(map(tuple, epochs))) == 3
