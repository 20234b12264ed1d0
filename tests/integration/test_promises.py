"""docs/promises.md names tests that exist; and the one promise that no other file shows."""

import re
import tarfile

import helpers
import stoker
from stoker import ops


def test_the_manual_names_only_tests_that_exist():
    manual = (helpers.SOURCE / "docs" / "promises.md").read_text()
    names = re.findall(r"`(test_\w+\.py)(?:::(\w+))?`", manual)
    assert names and len(names) == manual.count("`test_")
    for file, function in names:
        source = (helpers.SOURCE / "tests" / "integration" / file).read_text()
        assert not function or f"\ndef {function}(" in source, f"{file} has no {function}"


def test_nothing_is_written_into_a_dataset(daemon, tmp_path):
    def snapshot():
        return {path: path.stat().st_ctime_ns for path in [root, *root.rglob("*")]}

    root = tmp_path / "data"
    folder = helpers.make_folder(root / "folder", 6)
    with tarfile.open(root / "shard.tar", "w") as shard:
        shard.add(folder, "images")
    before = snapshot()
    for verb in "index", "check":
        assert helpers.stokerctl(verb, folder).returncode == 0
    steps = [ops.Resize(32), ops.CenterCrop(32)]
    for dataset in stoker.ImageFolder(folder), stoker.WebDataset(root / "shard.tar"):
        with stoker.Loader(dataset, steps, batch_size=2, cache="disk") as loader:
            assert helpers.digest(loader) == helpers.digest(loader)
    assert daemon.status()["disk_cache"]["bytes"] > 0 and daemon.status()["index"]["bytes"] > 0
    assert snapshot() == before
