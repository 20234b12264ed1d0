"""Bad folders and files get errors that name the cause, and the daemon serves on."""

import ctypes
import io
import os
import random
import shutil
import socket
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import helpers
import stoker
from stoker import ops

CROP = [ops.CenterCrop(16)]


def jpeg(size=(64, 64), mode="RGB", **options):
    file = io.BytesIO()
    helpers.picture(*size).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


def write(root, files):
    """`files` maps names to their bytes."""
    for name, data in files.items():
        path = root / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return root


@pytest.fixture
def daemon(start_daemon, folder):
    """A daemon that file permissions apply to, even under root, and that must serve on."""
    prctl = ctypes.CDLL(None).prctl

    def drop_capabilities():
        drop_from_bounding_set, dac_override, dac_read_search = 24, 1, 2
        for capability in (dac_override, dac_read_search) if os.geteuid() == 0 else ():
            assert prctl(drop_from_bounding_set, ctypes.c_ulong(capability)) == 0

    daemon = start_daemon(threads=2, popen={"preexec_fn": drop_capabilities})
    yield daemon
    with stoker.Loader(stoker.ImageFolder(folder), CROP, batch_size=16) as loader:
        assert helpers.indices_of(loader) == list(range(50))


# ---- Folders ----


def test_bad_folders(daemon, tmp_path):
    image = jpeg()
    write(tmp_path, {"file": b"", "notes/a.txt": b"", "hidden/.class/a.jpg": image})
    write(tmp_path, {"gap/cats/a.jpg": image, "gap/dogs/a.txt": b"", "gap/dogs/.a.jpg": image})
    write(tmp_path, {"shut/cats/a.jpg": image, "part/cats/a.jpg": image, "part/dogs/a.jpg": image})
    (tmp_path / "empty").mkdir()
    (tmp_path / "loop").symlink_to("loop")
    write(tmp_path, {"linked/dogs/a.jpg": image})
    (tmp_path / "linked/cats").symlink_to("../shut/cats")
    for name in "shut", "part/dogs":
        (tmp_path / name).chmod(0)
    for name, cause in [
        ("absent", "absent: .*No such file"),
        ("loop", "loop: .*Too many levels"),
        ("file", "file: not a folder"),
        ("empty", "empty: the folder is empty"),
        ("notes", "notes: .*no images .*jpg"),
        ("hidden", "hidden: the folder is empty"),
        ("gap", "gap/dogs: this class's folder has no images"),
        ("shut", "shut: .*Permission denied"),
        ("part", "part/dogs: .*Permission denied"),
        ("linked", "linked/cats: .*Permission denied"),
    ]:
        with pytest.raises(stoker.DatasetError, match=f"^{tmp_path}/{cause}"):
            stoker.ImageFolder(tmp_path / name)
    for name in "shut", "part/dogs":
        (tmp_path / name).chmod(0o700)


def test_a_folder_that_has_gone_since_it_was_listed(daemon, tmp_path):
    dataset = stoker.ImageFolder(helpers.make_folder(tmp_path / "data", 3))
    shutil.rmtree(tmp_path / "data")
    with pytest.raises(stoker.DatasetError, match="data: .*No such file"):
        stoker.Loader(dataset, CROP, batch_size=1)


def listed_by_the_rules(root):
    """What torchvision's ImageFolder does, less hidden files and folders."""
    extensions = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")
    classes = sorted(each.name for each in os.scandir(root) if each.is_dir())
    classes = [name for name in classes if not name.startswith(".")]
    samples = [
        (os.path.join(folder, name), label)
        for label, top in enumerate(classes)
        for folder, _, names in sorted(os.walk(os.path.join(root, top), followlinks=True))
        for name in sorted(names)
        if name.lower().endswith(extensions)
    ]
    return classes, [each for each in samples if "/." not in each[0][len(str(root)) :]]


def listed(root):
    dataset = stoker.ImageFolder(root)
    return dataset.classes, [(dataset.path(i), label) for i, label in enumerate(dataset.targets)]


def test_listings_with_any_bytes_in_their_names(daemon, tmp_path):
    generator, image = random.Random(2), jpeg((16, 16))
    letters = [*(bytes([byte]) for byte in b"aB0 -.\n\\\x7f\x80\xc3\xed\xff"), b"\xed\xa0\x80"]
    letters += [letter.encode() for letter in "é\ud7ff\ue000\uffff😀"]
    endings = [b".jpg", b".JPG", b".JpEg", b".png", b".tiff", b".webp", b".txt", b".jpgx", b"jpg"]

    def name():
        return b"".join(generator.choices(letters, k=generator.randint(1, 3))) + b"_"

    classes = [name() for _ in range(12)]
    write(tmp_path, {top + b"/some.jpg": image for top in classes} | {"loose.jpg": image})
    for _ in range(400):
        parts = [generator.choice(classes), *(name() for _ in range(generator.randrange(3)))]
        write(tmp_path, {b"/".join([*parts, name() + generator.choice(endings)]): image})
    write(tmp_path, {f"z/{name}/a.jpg": image for name in ["a", "a/b", "a-b", "a0", "dir.jpg"]})
    (tmp_path / "linked").symlink_to(tmp_path / "z" / "a")
    (tmp_path / "z" / "again").symlink_to("a")
    (tmp_path / "z" / "link.jpg").symlink_to("a/a.jpg")

    classes, samples = listed(tmp_path)
    assert (classes, samples) == listed_by_the_rules(tmp_path)
    assert len(samples) > 150
    with stoker.Loader(stoker.ImageFolder(tmp_path), CROP, batch_size=64) as loader:
        assert helpers.indices_of(loader) == list(range(len(samples)))


def test_links_that_lead_back_are_not_followed(daemon, tmp_path):
    write(tmp_path, {"a/1.jpg": b"", "a/deep/2.jpg": b"", "b/3.jpg": b""})
    for link, target in {"a/self": ".", "a/deep/up": "..", "b/top": "..", "b/knot": "knot"}.items():
        (tmp_path / link).symlink_to(target)
    expected = [("a/1.jpg", 0), ("a/deep/2.jpg", 0), ("b/3.jpg", 1)]
    assert listed(tmp_path) == (["a", "b"], [(f"{tmp_path}/{n}", label) for n, label in expected])


# ---- Files ----


def with_size(data, width, height):
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + height.to_bytes(2, "big") + width.to_bytes(2, "big") + data[at + 4 :]


def make_socket(path):
    with socket.socket(socket.AF_UNIX) as each, pytest.MonkeyPatch.context() as patch:
        patch.chdir(path.parent)
        each.bind(path.name)


def make_unreadable(path):
    path.write_bytes(jpeg())
    path.chmod(0)


def make_enormous(path):
    with path.open("wb") as file:
        file.truncate(2**31 + 2**20)


def make_pdf(path):
    path.write_bytes(b"%PDF-1.4\n" + bytes(200))


BAD_FILES = {
    "absent": (lambda path: None, "No such file"),
    "unreadable": (make_unreadable, "Permission denied"),
    "empty": (Path.touch, "the file is empty"),
    "not an image": (lambda path: path.write_text("404, file not found"), "not an image"),
    "a document": (make_pdf, "a PDF document"),
    "cut in the header": (lambda path: path.write_bytes(jpeg()[:100]), "ends early"),
    "cut in the data": (
        lambda path: path.write_bytes(jpeg()[:-200]),
        r"ends early \(row \d+ of 64",
    ),
    "no size": (lambda path: path.write_bytes(with_size(jpeg(), 0, 64)), "cannot decode"),
    "too many pixels": (
        lambda path: path.write_bytes(with_size(jpeg(), 60000, 60000)),
        "60000 x 60000 pixels is over the limit",
    ),
    "too many bytes": (make_enormous, "2049 MiB is over the limit"),
    "dangling link": (lambda path: path.symlink_to("nowhere"), "No such file"),
    "link to itself": (lambda path: path.symlink_to(path.name), "Too many levels"),
    "folder": (Path.mkdir, "not a regular file"),
    "fifo": (os.mkfifo, "not a regular file"),
    "socket": (make_socket, "not a regular file"),
    "device": (lambda path: path.symlink_to("/dev/zero"), "not a regular file"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_raised_or_replaced(daemon, tmp_path, kind):
    spoil, cause = BAD_FILES[kind]
    dataset = stoker.ImageFolder(helpers.make_folder(tmp_path, 12))
    with stoker.Loader(dataset, CROP, batch_size=4) as loader:
        healthy = helpers.images_of(loader)
    path = Path(dataset.path(6))
    path.unlink()
    spoil(path)

    with stoker.Loader(dataset, CROP, batch_size=4) as loader:
        batches = iter(loader)
        first = next(batches)
        with pytest.raises(stoker.SampleError, match=f"^{path}: .*{cause}.*replace") as caught:
            next(batches)
        assert caught.value.path == str(path)
        after_the_error = helpers.digest([first, *batches])

    loader = stoker.Loader(dataset, CROP, batch_size=4, on_error="replace")
    with loader, pytest.warns(stoker.LoaderWarning, match=f"^{path}: .*{cause}") as caught:
        epochs = [list(loader) for _ in range(3)]
    assert len(caught) == 1
    assert helpers.digest(epochs[0]) == after_the_error
    for batches in epochs:
        assert helpers.indices_of(batches) == [index for index in range(12) if index != 6]
        indices = np.concatenate([batch.indices for batch in batches])
        assert indices[6] != 6
        assert np.array_equal(helpers.images_of(batches), healthy[indices])
        assert batches[1].labels[2] == dataset.targets[indices[6]]


def test_pread_names_the_same_causes(start_daemon, tmp_path):
    start_daemon(io="pread")
    kinds = [kind for kind in BAD_FILES if kind != "unreadable"]
    dataset = stoker.ImageFolder(helpers.make_folder(tmp_path, 2 * len(kinds)))
    for index, kind in enumerate(kinds):
        os.unlink(dataset.path(index))
        BAD_FILES[kind][0](Path(dataset.path(index)))
    with stoker.Loader(dataset, CROP, batch_size=1) as loader:
        batches = iter(loader)
        for kind in kinds:
            with pytest.raises(stoker.SampleError, match=BAD_FILES[kind][1]):
                next(batches)
            assert not next(batches).valid[0]


@pytest.mark.parametrize(
    ("on_error", "kind"), [("raise", stoker.SampleError), ("replace", stoker.DatasetError)]
)
def test_a_dataset_of_nothing_but_bad_files(daemon, tmp_path, on_error, kind):
    dataset = stoker.ImageFolder(write(tmp_path, {f"a/{i}.jpg": b"" for i in range(5)}))
    loader = stoker.Loader(dataset, CROP, batch_size=4, on_error=on_error)
    with loader, pytest.raises(kind, match="a/0.jpg: the file is empty"):
        next(iter(loader))


def test_every_bad_file_of_a_large_batch_is_named(daemon, tmp_path):
    dataset = stoker.ImageFolder(helpers.many_links(tmp_path, 2000, (16, 16)))
    bad = [dataset.path(index) for index in range(1, 2000, 3)]
    for path in bad:
        os.unlink(path)
    loader = stoker.Loader(dataset, CROP, batch_size=500, on_error="replace")
    with loader, pytest.warns(stoker.LoaderWarning) as caught:
        assert len(helpers.indices_of(loader)) == 2000 - len(bad)
    assert [str(each.message).split(":")[0] for each in caught] == bad


def test_a_failure_of_the_system_is_raised_and_never_replaced(daemon, tmp_path):
    """Files of sysfs claim a page of bytes and have a few."""
    short = Path("/sys/devices/system/cpu/online")
    if not short.exists():
        pytest.skip(f"there is no {short}")
    dataset = stoker.ImageFolder(helpers.make_folder(tmp_path, 4))
    path = Path(dataset.path(1))
    path.rename(tmp_path / "aside")
    path.symlink_to(short)
    with stoker.Loader(dataset, CROP, batch_size=4, on_error="replace") as loader:
        batches = iter(loader)
        with pytest.raises(stoker.SystemCallError, match=f"{path}: the file became shorter"):
            next(batches)
        (tmp_path / "aside").replace(path)
        assert helpers.indices_of(batches) == [0, 1, 2, 3]


def test_images_that_do_not_suit_the_transform(daemon, tmp_path):
    dataset = stoker.ImageFolder(write(tmp_path, {"a/1.jpg": jpeg(), "a/2.jpg": jpeg((20, 30))}))
    for steps, kind, cause in [
        ([ops.RandomCrop(32)], stoker.SampleError, "2.jpg: a crop of 32 x 32 is larger .* 20 x 30"),
        ([], stoker.ArgumentError, "1.jpg gives 64 x 64, and .*2.jpg gives 20 x 30"),
        ([ops.Resize(50000), *CROP], stoker.SampleError, "2.jpg: .* become 50000 x 75000"),
    ]:
        loader = stoker.Loader(dataset, steps, batch_size=2)
        with loader, pytest.raises(kind, match=cause):
            next(iter(loader))


def test_a_file_that_changes_between_epochs_is_read_afresh(daemon, tmp_path):
    """With the same size and the same modification time."""
    versions = [jpeg((200, 150), quality=quality) for quality in (90, 50, 70)]
    size = len(versions[0])
    path = write(tmp_path, {"a/1.jpg": versions[0]}) / "a" / "1.jpg"
    with stoker.Loader(stoker.ImageFolder(tmp_path), batch_size=1, dtype="uint8") as loader:
        for data in versions:
            path.write_bytes(data.ljust(size, b"\0"))
            os.utime(path, (1, 1))
            for _ in range(2):
                assert np.array_equal(helpers.images_of(loader)[0], helpers.decode(path))


# ---- Pillow's verdicts ----


def pillows(path):
    """The pixels, or None if Pillow refuses the file."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return np.asarray(helpers.decode(path))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


def stokers(dataset, steps, epochs=1):
    """For each epoch, each sample's pixels, or None if it was replaced."""
    options = {"batch_size": 64, "dtype": "uint8", "ragged": True, "on_error": "replace"}
    with stoker.Loader(dataset, steps, **options) as loader, warnings.catch_warnings():
        warnings.simplefilter("ignore", stoker.LoaderWarning)
        for _ in range(epochs):
            yield [
                np.array(image) if valid else None
                for batch in loader
                for image, valid in zip(batch.images, batch.valid)
            ]


def disagreements(root, compare_pixels):
    """Files whose verdict, under any crop and on any visit, or whose pixels are not Pillow's."""
    write(root, {f"spare/{i}.jpg": jpeg((8, 8)) for i in range(len(list(root.rglob("*"))) // 3)})
    dataset = stoker.ImageFolder(root)
    paths = [dataset.path(index) for index in range(len(dataset))]
    expected = [pillows(path) for path in paths]
    assert {pixels is None for pixels in expected} == {False, True}
    wrong = set()
    crop = [ops.RandomResizedCrop(4, scale=(0.001, 0.3))]
    for steps, epochs in (crop, 4), ([], 2):
        for epoch in stokers(dataset, steps, epochs):
            for path, theirs, ours in zip(paths, expected, epoch):
                if (theirs is None) != (ours is None):
                    wrong.add(
                        (os.path.relpath(path, root), "kept" if theirs is None else "refused")
                    )
                elif compare_pixels and not steps and not np.array_equal(theirs, ours):
                    wrong.add((os.path.relpath(path, root), "pixels"))
    return sorted(wrong)


KINDS = {
    "444": {"subsampling": 0},
    "420": {"subsampling": 2, "optimize": True},
    "grey": {"mode": "L"},
    "cmyk": {"mode": "CMYK"},
    "restarts": {"restart_marker_blocks": 2},
    "progressive": {"progressive": True},
}


@pytest.mark.parametrize("kind", KINDS)
def test_truncated_files(daemon, tmp_path, kind):
    """Cut at any length, and also cut and then closed, as a tool that repairs them would."""
    data = jpeg((72, 56), **KINDS[kind])
    lengths = {*range(8), *range(8, len(data), 23), *range(len(data) - 24, len(data) + 1)}
    write(tmp_path, {f"cut/{n}.jpg": data[:n] for n in lengths})
    write(tmp_path, {f"closed/{n}.jpg": data[:n] + b"\xff\xd9" for n in lengths})
    assert disagreements(tmp_path, compare_pixels=False) == []


@pytest.mark.parametrize("kind", KINDS)
def test_corrupted_files(daemon, tmp_path, kind):
    """Only verdicts count, since libjpeg-turbo's releases differ on the pixels of such files."""
    generator = random.Random(kind)
    original = jpeg((72, 56), **KINDS[kind])
    for number in range(200):
        data = bytearray(original)
        at = generator.randrange(len(data))
        marker = bytes([0xFF, generator.randrange(0xC0, 0x100)])
        new = generator.choice([generator.randbytes(1), marker, b"", bytes(16)])
        data[at : at + generator.choice([len(new), 1, 9])] = new
        write(tmp_path, {f"a/{number}.jpg": data})
    assert disagreements(tmp_path, compare_pixels=False) == []


def test_real_jpegs_of_every_kind(daemon, tmp_path):
    shutil.copytree(helpers.real_data("formats/jpeg"), tmp_path / "all")
    assert disagreements(tmp_path / "all", compare_pixels=True) == []
