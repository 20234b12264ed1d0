"""WebDataset: tar shards that the daemon indexes and reads in place."""

import gzip
import io
import json
import os
import pickle
import re
import tarfile

import numpy as np
import pytest

import helpers
import stoker

JPEG = helpers.jpeg_bytes(0)


def write_tar(path, members, **options):
    """`members` is pairs of a name, or a TarInfo, and bytes."""
    mode = "w:gz" if path.name.endswith("gz") else "w"
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, mode, **options) as tar:
        for name, data in members:
            info = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return path


def samples(numbers, prefix=""):
    for number in numbers:
        yield f"{prefix}{number:04}.cls", b"%d\n" % (number % 5)
        yield f"{prefix}{number:04}.jpg", helpers.jpeg_bytes(number)
        yield f"{prefix}{number:04}.json", json.dumps({"number": number}).encode()
        yield f"{prefix}{number:04}.txt", f"café {number} ".encode() * number


def pictures(numbers):
    return [helpers.decode(io.BytesIO(helpers.jpeg_bytes(number))) for number in numbers]


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Twelve shards, more than are indexed at once, of three samples each. Never change them."""
    root = tmp_path_factory.mktemp("shards")
    for shard in range(12):
        write_tar(root / f"s-{shard:03}.tar", samples(range(3 * shard, 3 * shard + 3)))
    return root


def test_samples_are_shuffled_across_shards_with_their_members(daemon, shards):
    dataset = pickle.loads(pickle.dumps(stoker.WebDataset(shards / "s-{000..011}.tar")))
    assert dataset.targets == [number % 5 for number in range(36)]
    assert dataset.path(4) == str(shards / "s-001.tar")
    assert set(dataset.columns) == {"__key__", "cls", "json", "txt"}
    helpers.assert_pixels(dataset, pictures(range(36)))
    with stoker.Loader(dataset, batch_size=9, shuffle=True) as loader:
        for batch in loader:
            numbers = batch.indices.tolist()
            assert batch.columns["__key__"] == [f"{number:04}" for number in numbers]
            assert batch.columns["txt"] == [f"café {number} " * number for number in numbers]
            assert batch.columns["json"] == [{"number": number} for number in numbers]
            assert np.array_equal(batch.columns["cls"], batch.labels)


def test_the_ways_to_name_shards(daemon, shards, monkeypatch):
    monkeypatch.chdir(shards)
    for given, expected in [
        (shards, range(12)),
        ("s-*.tar", range(12)),
        ("s-00{8..9}.tar", [8, 9]),
        ("s-{003..001}.tar", [3, 2, 1]),
        ("s-0{0{1,4},1?}.tar", [1, 4, 10, 11]),
        ("s-002.tar::s-000.tar", [2, 0]),
        ([shards / "s-005.tar", b"s-001.tar", "s-005.tar"], [5, 1, 5]),
    ]:
        keys = stoker.WebDataset(given).columns["__key__"]
        assert [int(key) // 3 for key in keys[::3]] == list(expected), given
    with pytest.raises(stoker.DatasetError, match=r"s-012\.tar: there is no such shard"):
        stoker.WebDataset("s-{000..099}.tar")
    with pytest.raises(stoker.ArgumentError, match="from 1 to 100,000 shards"):
        stoker.WebDataset([])


@pytest.mark.parametrize("layout", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz"])
def test_long_and_foreign_names(daemon, tmp_path, layout, name):
    prefix = "./" + "v1.0/" * 25 + "ü\udcff"
    dataset = stoker.WebDataset(write_tar(tmp_path / name, samples([1, 2], prefix), format=layout))
    assert list(dataset.columns["__key__"]) == [prefix + "0001", prefix + "0002"]
    assert dataset.columns["txt"][-1] == "café 2 café 2 "
    helpers.assert_pixels(dataset, pictures([1, 2]))


def test_members_are_grouped_as_webdataset_does(daemon, tmp_path):
    folder, link = tarfile.TarInfo("a.jpg"), tarfile.TarInfo("link.jpg")
    folder.type, link.type, link.linkname = tarfile.DIRTYPE, tarfile.SYMTYPE, "b.JPG"
    members = [
        ("__meta__/x.jpg", JPEG),
        (folder, b""),
        (link, b""),
        ("b.mask.png", b"mask"),
        ("LICENSE", b"no extension"),
        ("._b.JPG", b"from macOS"),
        ("b.JPG", helpers.jpeg_bytes(1)),
        ("b.label", b"not the target"),
        ("notes.md", b"no image"),
        ("d/b.jpeg", helpers.jpeg_bytes(2)),
        ("d/b.txt", b""),
    ]
    path = write_tar(tmp_path / "a.tar", members)
    with pytest.warns(stoker.LoaderWarning, match=r"1 sample with no image, such as notes\.md"):
        dataset = stoker.WebDataset(path)
    assert dataset.targets == [-1, -1]
    assert {name: list(column) for name, column in dataset.columns.items()} == {
        "__key__": ["b", "d/b"],
        "mask.png": [b"mask", None],
        "label_": [b"not the target", None],
        "txt": [None, ""],
    }
    helpers.assert_pixels(dataset, pictures([1, 2]))


def test_the_image_and_the_label_can_be_chosen(daemon, tmp_path):
    members = [("a.jpg", JPEG), ("a.jpeg", helpers.jpeg_bytes(1)), ("a.cls", b"cat")]
    path = write_tar(tmp_path / "a.tar", [*members, ("a.id", b"-7")])
    with pytest.raises(stoker.DatasetError, match=r"both a\.jpg and a\.jpeg are images"):
        stoker.WebDataset(path)
    with pytest.raises(stoker.DatasetError, match=r"a\.cls is not an integer"):
        stoker.WebDataset(path, image="jpg")
    with pytest.raises(stoker.DatasetError, match=r"there is no label a\.y"):
        stoker.WebDataset(path, image="jpg", label="y")
    assert stoker.WebDataset(path, image="jpg", label=None).columns["cls"][0] == "cat"
    dataset = stoker.WebDataset(path, image="png;jpeg;jpg", label="id")
    assert (dataset.targets, dataset.columns["jpg"][0]) == ([-7], JPEG)
    helpers.assert_pixels(dataset, pictures([1]))


def test_bad_shards_are_named_with_their_cause(daemon, tmp_path):
    path = tmp_path / "a.tar"
    for members, cause in [
        ([("a.jpg", JPEG), ("a.JPG", JPEG)], "a.JPG is there twice"),
        ([("a.jpg", JPEG), ("a.cls", b"1"), ("b.jpg", JPEG)], "there is no label b.cls"),
        ([("a.jpg", JPEG), ("b.jpg", JPEG), ("b.cls", b"1")], "b.cls is a label, but the samples"),
        ([("a.jpg", JPEG), ("a.cls", b"1 2")], "a.cls is not an integer"),
        ([("a.jpg", JPEG), *((f"a.{n}", b"") for n in range(300))], "a.255 is over the limit"),
    ]:
        with pytest.raises(stoker.DatasetError, match=re.escape(f"{path}: {cause}")):
            stoker.WebDataset(write_tar(path, members))
    with pytest.raises(stoker.DatasetError, match=r"no images .* such as a\.wav in a\.tar"):
        stoker.WebDataset(write_tar(path, [("a.wav", b"")]))
    whole = write_tar(path, samples([1, 2])).read_bytes()
    for data, cause in [
        (b"", "the file is empty"),
        (b"<html>" * 200, "not a tar file"),
        (whole[:1024] + b"x" * 512 + whole[1536:], "the tar file is damaged after byte 514"),
    ]:
        path.write_bytes(data)
        with pytest.raises(stoker.DatasetError, match=re.escape(f"{path}: {cause}")):
            stoker.WebDataset(path)
    os.mkfifo(tmp_path / "fifo.tar")
    with pytest.raises(stoker.DatasetError, match=r"fifo\.tar: not a regular file"):
        stoker.WebDataset(tmp_path / "fifo.tar")


def test_a_bad_member_is_named_when_it_is_used(daemon, tmp_path):
    path = write_tar(tmp_path / "a.tar", [("a.jpg", JPEG[:200]), ("a.json", b"{")])
    dataset = stoker.WebDataset(path)
    with pytest.raises(stoker.DatasetError, match=r"a\.tar: cannot read a\.json"):
        dataset.columns["json"][0]
    with stoker.Loader(dataset, batch_size=1) as loader, pytest.raises(stoker.SampleError) as error:
        next(iter(loader))
    assert error.value.path == f"{path}@512"


def test_a_tar_cut_anywhere_is_refused(start_daemon, tmp_path):
    start_daemon(memory="64M")
    path = write_tar(tmp_path / "a.tar", samples([1, 9]))
    whole = path.read_bytes()
    with tarfile.open(path) as tar:
        image, last = tar.getmember("0009.jpg"), tar.getmembers()[-1]
    end = last.offset_data + 512
    for size in [*range(512, end + 1, 256), last.offset_data + last.size]:
        for data in (whole[:size], gzip.compress(whole[:size])):
            path.write_bytes(data)
            with pytest.raises(
                stoker.DatasetError, match=r"a\.tar: the tar file is cut off .*byte"
            ):
                stoker.WebDataset(path)
    path.write_bytes(whole[: image.offset_data + 9])
    with pytest.raises(stoker.DatasetError, match=f"at byte {image.offset_data + 9}, inside 0009"):
        stoker.WebDataset(path)
    path.write_bytes(gzip.compress(whole)[:-300])
    with pytest.raises(stoker.DatasetError, match=r"a\.tar: the tar file is cut off"):
        stoker.WebDataset(path)


def test_compressed_shards_have_a_limit(start_daemon, tmp_path):
    start_daemon(memory="32M")
    path = write_tar(tmp_path / "a.tgz", [("a.jpg", JPEG), ("a.bin", bytes(5 << 20))])
    assert stoker.WebDataset(path).columns["bin"][0] == bytes(5 << 20)
    with pytest.raises(stoker.DatasetError, match=r"a\.tgz: .* more than the 8 MiB .* gunzip"):
        stoker.WebDataset([path, path])


def test_a_changed_shard_is_an_error(daemon, tmp_path):
    members = [("a.jpg", JPEG), ("a.txt", b"old" * 20)]
    path = write_tar(tmp_path / "a.tar", members)
    dataset, before = stoker.WebDataset(path), path.stat()
    write_tar(path, [members[0], ("a.txt", b"new" * 20)])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    with stoker.Loader(dataset, batch_size=1) as loader:
        for use in (lambda: next(iter(loader)), lambda: dataset.columns["txt"][0]):
            with pytest.raises(stoker.SampleError, match="has changed since it was indexed"):
                use()
    assert stoker.WebDataset(path).columns["txt"][0] == "new" * 20


def test_the_next_daemon_does_not_walk_the_shards_again(start_daemon, shards, private_dir):
    saved = []
    for read, recalled in [(12, 0), (0, 12)]:
        daemon = start_daemon(cache_dir=private_dir / "kept")
        saved.append(stoker.WebDataset(shards, socket=daemon.socket)._listing.save())
        scans = daemon.status()["scans"]
        assert (scans["shards_read"], scans["shards_recalled"]) == (read, recalled)
    assert saved[0] == saved[1]


@pytest.mark.parametrize("name", ["cc12m-train-0000.tar", "sample.tgz"])
def test_real_shards(daemon, name):
    path = helpers.real_data("webdataset") / name
    groups = {}
    with tarfile.open(path) as tar:
        for info in tar:
            key, extension = info.name.split(".")
            groups.setdefault(key, {})[extension] = tar.extractfile(info).read()
    dataset = stoker.WebDataset(path)
    assert list(dataset.columns["__key__"]) == list(groups)
    assert dataset.targets == [int(group.get("cls", -1)) for group in groups.values()]
    for index, group in enumerate(groups.values()):
        if "txt" in group:
            assert dataset.columns["txt"][index] == group["txt"].decode()
            assert dataset.columns["json"][index] == json.loads(group["json"])
    images = [group.get("jpg") or group["png"] for group in groups.values()]
    helpers.assert_pixels(dataset, [helpers.decode(io.BytesIO(image)) for image in images])
