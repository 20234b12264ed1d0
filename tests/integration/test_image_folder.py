"""ImageFolder: given classes, limits, and one scan for many ranks."""

import contextlib
import random
import tarfile
from pathlib import Path

import pytest
import torchvision

import stoker
import wire


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def samples_of(dataset):
    return [(dataset.path(index), label) for index, label in enumerate(dataset.targets)]


def test_nested_folders_are_in_torchvisions_order(daemon, tmp_path):
    folders = ["", "x/", "x-y/", "x/y/", "x.d/é/", "X/", "x/y/z/"]
    names = ["b.jpg", "a.PNG", "é.jpg", "\udcff.jpg", "a b.jpg", "notes.txt"]
    touch(tmp_path, "stray.jpg", *(f"{c}/{f}{n}" for c in "ba" for f in folders for n in names))
    expected = torchvision.datasets.ImageFolder(tmp_path).samples
    assert samples_of(stoker.ImageFolder(tmp_path)) == expected


def test_large_folders_are_in_torchvisions_order(daemon, tmp_path):
    rng = random.Random(0)
    alphabets = {
        "digits": "0123456789",
        "ascii": "\x01 -Aab~\x7f",
        "prefixes": ["a", ".jpg", ".jpg.jpg"],
        "accents": "aaaaaabbbbbbéè",
        "stray bytes": ["a", "é", "\udcc3", "\udcff", "\ue000", "\U0001f600"],
    }
    for label, letters in alphabets.items():
        stems = ("".join(rng.choices(letters, k=rng.randrange(9))) for _ in range(1000))
        touch(tmp_path, *(f"{label}/photo{stem}.jpg" for stem in stems))
    touch(tmp_path, *(f"deep/{'a' * length}.jpg" for length in range(1, 250)))
    expected = torchvision.datasets.ImageFolder(tmp_path).samples
    assert samples_of(stoker.ImageFolder(tmp_path)) == expected


def test_given_classes_keep_their_labels(daemon, tmp_path):
    touch(tmp_path, "ant/1.jpg", "dog/1.jpg", "dog/2.jpg", "emu/notes.txt", ".hidden/1.jpg")
    classes = ["emu", "dog", "cat", "ant"]
    mapping = {name: classes.index(name) for name in sorted(classes)}
    for given in (classes, mapping):
        dataset = stoker.ImageFolder(tmp_path, classes=given)
        assert (dataset.classes, dataset.class_to_idx) == (classes, mapping)
        assert dataset.targets == [3, 1, 1]
    flat = stoker.ImageFolder(tmp_path / "dog", classes=classes)
    assert (flat.classes, flat.targets) == (classes, [-1, -1])


def test_wrong_classes_are_refused(daemon, tmp_path):
    touch(tmp_path, "ant/1.jpg", "dog/1.jpg")
    with pytest.raises(stoker.DatasetError, match="dog: this folder is not among the 2 given"):
        stoker.ImageFolder(tmp_path, classes=["ant", "cat"])
    for classes, cause in [
        (["ant", "dog", "ant"], 'has "ant" twice'),
        ([], "is empty"),
        ({"ant", "dog"}, "has no order"),
        ({"ant": 1, "dog": 2}, "must be 0 to 1"),
        ("ant", "a list of folder names"),
        ([0, 1], "each of classes must be"),
    ]:
        with pytest.raises(stoker.Error, match=cause):
            stoker.ImageFolder(tmp_path, classes=classes)


def test_nesting_has_a_limit(daemon, tmp_path):
    assert len(stoker.ImageFolder(touch(tmp_path, "d/" * 64 + "1.jpg"))) == 1
    with pytest.raises(stoker.DatasetError, match="/d: folders are nested deeper than .* 64"):
        stoker.ImageFolder(touch(tmp_path, "d/" * 65 + "1.jpg"))


@pytest.mark.parametrize("kind", [stoker.ImageFolder, stoker.WebDataset])
def test_an_address_is_named_with_the_way_out(kind):
    for address, way_out in [
        ("s3://bucket/train", "s3://.*mount the bucket"),
        (Path("gs://bucket/train"), "gs://.*gcsfuse"),
        ("https://host.invalid/a-{0..9}.tar", "https://.*download"),
        ("pipe:cat a.tar", "pipe: command"),
    ]:
        with pytest.raises(stoker.UnsupportedError, match=way_out):
            kind(address)


@pytest.mark.parametrize("kind", ["folder", "shards"])
def test_eight_ranks_share_one_scan(daemon, tmp_path, kind):
    touch(tmp_path, "ant/1.jpg")
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(tmp_path / "ant/1.jpg", "1.jpg")
    request = {wire.LIST_FOLDER: {1: wire.root(tmp_path)}}
    if kind == "shards":
        request = {wire.LIST_SHARDS: {1: wire.root(tmp_path), 2: b"a.tar\0"}}
    with contextlib.ExitStack() as stack:
        ranks = [stack.enter_context(contextlib.closing(wire.Connection(daemon))) for _ in range(9)]
        daemon.pause()
        for rank in ranks[:8]:
            rank.send(request)
        ranks[8].send({wire.LIST_FOLDER: {1: wire.root(tmp_path), 2: b"ant\0bee\0"}})
        daemon.resume()
        for rank in ranks:
            rank.expect(wire.LISTING)
    scans = daemon.status()["scans"]
    assert (scans["started"], scans["joined"]) == (2, 7)
