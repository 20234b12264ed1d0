"""Arrays: images that lie in memory, and torchvision's datasets of that kind."""

import io
import pickle
import struct

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, transforms
from torchvision.transforms import v2

import helpers
import stoker
import stoker.torch
from stoker import ops


def levels(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def as_rgb(grey):
    return np.repeat(np.asarray(grey)[..., None], 3, axis=-1)


RGB = levels(20, 6, 9, 3)
GREY = levels(20, 6, 9)


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        (RGB, RGB),
        (RGB[::-2, :, ::2], RGB[::-2, :, ::2]),
        (GREY, as_rgb(GREY)),
        (GREY[..., None], as_rgb(GREY)),
        (GREY[:, None], as_rgb(GREY)),
        (torch.from_numpy(RGB).permute(0, 3, 1, 2).contiguous(), RGB),
    ],
    ids=["NHWC", "strided", "NHW", "NHW1", "N1HW", "tensor"],
)
def test_stacks_are_loaded_without_reading(daemon, images, expected):
    dataset = stoker.Arrays(images, torch.arange(len(images)) % 4)
    assert dataset.targets == [index % 4 for index in range(len(images))]
    helpers.assert_pixels(pickle.loads(pickle.dumps(dataset)), expected)
    assert daemon.status()["bytes_read"] == 0


def test_a_list_may_mix_sizes_and_kinds(daemon):
    large, jpeg = levels(700, 600, 3), helpers.jpeg_bytes(0)
    palette = Image.fromarray(RGB[2]).quantize(8)
    images = [RGB[0], large, GREY[0], torch.from_numpy(RGB[1]).permute(2, 0, 1), palette, jpeg]
    expected = [RGB[0], large, as_rgb(GREY[0]), RGB[1], palette.convert("RGB")]
    dataset = stoker.Arrays(images, list("babbaa"), columns={"weight": np.arange(6) / 2})
    assert (dataset.classes, dataset.targets) == (["a", "b"], [1, 0, 1, 1, 0, 0])
    assert dataset.columns["weight"][3] == 1.5
    helpers.assert_pixels(dataset, [*expected, helpers.decode(io.BytesIO(jpeg))])


def test_the_pixels_are_copied_and_count_in_the_fingerprint(daemon):
    images = RGB.copy()
    dataset = stoker.Arrays(images, np.eye(20))
    assert stoker.Arrays(list(images), np.eye(20))._listing.fingerprint() == (
        dataset._listing.fingerprint()
    )
    images[19, 5, 8, 2] ^= 1
    assert stoker.Arrays(images)._listing.fingerprint() != dataset._listing.fingerprint()
    assert np.array_equal(dataset.targets, np.eye(20))
    helpers.assert_pixels(dataset, RGB)
    with pytest.raises(stoker.ArgumentError, match="lies in memory"):
        dataset.path(0)


@pytest.mark.usefixtures("uncached")
def test_jpegs_in_memory_equal_their_files_at_every_visit(daemon, folder):
    files = stoker.ImageFolder(folder)
    dataset = stoker.Arrays([files._open(index).read() for index in range(50)], files.targets)
    digests = set()
    for each in (dataset, dataset, files):
        with stoker.Loader(each, [ops.RandomResizedCrop(16)], batch_size=50) as loader:
            digests.add(helpers.digest(loader))
    assert len(digests) == 1
    assert daemon.status()["decoded"]["indexed"] >= 50


def test_files_ranges_and_memory_mix(daemon, folder, tmp_path):
    jpeg = helpers.jpeg_bytes(3)
    (tmp_path / "pack").write_bytes(b"junk" + jpeg + b"junk")
    ranges = struct.pack("=3Q", 0, 4, len(jpeg))
    ranged = stoker._native.Dataset.from_ranges(bytes(tmp_path), b"pack\0", ranges, bytes(8))
    files = stoker.ImageFolder(folder)
    listing = stoker._native.Dataset.concatenate(
        stoker.Arrays(RGB)._listing, files._listing, ranged
    )
    chosen = np.array([70, 19, 21, 0, 19, 70])
    dataset = pickle.loads(pickle.dumps(stoker._datasets.Dataset(listing.select(chosen.tobytes()))))
    packed = helpers.decode(io.BytesIO(jpeg))
    expected = [packed, RGB[19], helpers.decode(files.path(1)), RGB[0], RGB[19], packed]
    helpers.assert_pixels(dataset, expected)
    assert dataset._listing.save().count(RGB[19].tobytes()) == 1
    assert np.array_equal(helpers.decode(dataset._open(4)), RGB[19])


def test_a_bad_image_is_named_by_its_index(daemon):
    dataset = stoker.Arrays([RGB[0], b""])
    with (
        stoker.Loader(dataset, batch_size=2, ragged=True) as loader,
        pytest.raises(stoker.SampleError, match="<image 1 in memory>: .*empty"),
    ):
        next(iter(loader))


def test_anything_else_is_a_clear_error(daemon):
    for images, cause in [
        (RGB / 255, "uint8 levels, not float64"),
        (torch.zeros(2, 3, 4, 4, dtype=torch.bfloat16), "uint8 levels, not torch.bfloat16"),
        (levels(2, 3, 5, 3), "could come first or last"),
        (levels(2, 5, 5, 4), "without 1 or 3 channels"),
        (levels(2, 784), r"shape \(2, 784\), but each image must be"),
        (levels(0, 5, 5), "not empty"),
        (RGB[0], "looks like a single RGB image"),
        ([], "images is empty"),
        (["a.jpg"], r"images\[0\] must be .*ImageList takes paths"),
        ([RGB[0], [[1, 2], [3, 4]]], r"images\[1\] must be"),
        (None, "images must be a uint8 array"),
    ]:
        with pytest.raises(stoker.Error, match=cause):
            stoker.Arrays(images)
    with pytest.raises(stoker.ArgumentError, match="20 images, but 2 labels"):
        stoker.Arrays(RGB, [0, 1])
    either = levels(2, 3, 5, 3)
    helpers.assert_pixels(stoker.Arrays(either, layout="NHWC"), either)
    helpers.assert_pixels(stoker.Arrays(either, layout="NCHW"), either.transpose(0, 2, 3, 1))


# ---- torchvision ----


def make_cifar(kind, root, monkeypatch):
    monkeypatch.setattr(datasets.cifar, "check_integrity", lambda *_: True)
    folder = root / kind.base_folder
    folder.mkdir()
    key = "labels" if kind is datasets.CIFAR10 else "fine_labels"
    batch = {"data": levels(21, 3072), key: [index % 10 for index in range(21)]}
    (folder / kind.test_list[0][0]).write_bytes(pickle.dumps(batch))
    (folder / kind.meta["filename"]).write_bytes(pickle.dumps({kind.meta["key"]: "0123456789"}))
    return kind(root, train=False)


def make_mnist(kind, root, _=None):
    folder = root / kind.__name__ / "raw"
    folder.mkdir(parents=True)
    images = struct.pack(">4I", 0x803, 21, 28, 28) + levels(21, 28, 28).tobytes()
    labels = struct.pack(">2I", 0x801, 21) + bytes(index % 10 for index in range(21))
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte").write_bytes(images)
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(labels)
    return kind(root)


def assert_same_batches(loader):
    plain = torch.utils.data.DataLoader(loader.dataset, batch_size=loader.batch_size)
    batches = list(loader)
    assert len(batches) == len(plain)
    for got, expected in zip(batches, plain):
        for mine, theirs in zip(got, expected):
            assert mine.dtype == theirs.dtype
            assert torch.equal(mine, theirs)


@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "KMNIST"])
def test_torchvisions_datasets_give_dataloaders_batches(daemon, tmp_path, monkeypatch, name):
    make = make_cifar if name.startswith("CIFAR") else make_mnist
    dataset = make(getattr(datasets, name), tmp_path, monkeypatch)
    channels = 3 if make is make_cifar else 1
    normalize = transforms.Normalize(helpers.MEAN[:channels], helpers.STD[:channels])
    steps = [transforms.Resize(37), transforms.CenterCrop(40), transforms.ToTensor(), normalize]
    dataset.transform = transforms.Compose(steps)
    with stoker.torch.DataLoader(dataset, batch_size=8, strict=True) as loader:
        assert_same_batches(loader)
        listing = loader._files.listing
        dataset.transform, dataset.target_transform = transforms.ToTensor(), lambda label: label / 2
        assert_same_batches(loader)
        assert loader._files.listing is listing
        dataset.data[3, 4, 5] ^= 255
        assert_same_batches(loader)
        dataset.targets[6] = 0
        assert_same_batches(loader)


def test_rgb_makes_grey_into_colour(daemon, tmp_path):
    dataset = make_mnist(datasets.MNIST, tmp_path)
    dataset.transform = v2.Compose([v2.RGB(), v2.PILToTensor()])
    assert_same_batches(stoker.torch.DataLoader(dataset, batch_size=8, strict=True))


def test_a_normalize_that_makes_grey_into_colour_runs_in_python(daemon, tmp_path):
    dataset = make_mnist(datasets.MNIST, tmp_path)
    dataset.transform = v2.Compose(
        [v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize(helpers.MEAN, helpers.STD)]
    )
    with pytest.warns(stoker.LoaderWarning, match="grey"):
        loader = stoker.torch.DataLoader(dataset, batch_size=8)
    assert_same_batches(loader)


def test_pytorch_can_run_a_transform_on_images_in_memory():
    with pytest.warns(stoker.LoaderWarning, match="PyTorch is running"):
        loader = stoker.torch.DataLoader(stoker.Arrays(RGB), None, transform=np.array)
    assert np.array_equal([image for image, _ in loader], RGB)


ELEVEN = sorted(map(str, range(11)))


@pytest.mark.parametrize(
    ("labels", "classes", "label_type", "expected"),
    [
        ([1, 2, 3], ["1", "2", "3"], "int", "'3' is not a place"),
        ([0, 1, 2], ["1", "2", "3"], "int", [0, 1, 2]),
        ([1, 2, 3], ["1", "2", "3"], None, [0, 1, 2]),
        ([1, 2, 3], ELEVEN, None, "could be a place.*label_type"),
        ([[1], [2, 3], []], ELEVEN, None, "could be a place.*label_type"),
        ([1, 2, 3], ELEVEN, "int", [1, 2, 3]),
        ([1, 2, 3], ELEVEN, "text", [1, 3, 4]),
        (["1", "2", "3"], ELEVEN, None, [1, 3, 4]),
        ([0, 1, 1], ELEVEN, None, [0, 1, 1]),
        ([5, 0, 7], [], None, [5, 0, 7]),
        ([5, None, 7], [], None, [5, -1, 7]),
        (["a", "b", "a"], [], None, "not among the 0 classes"),
    ],
)
def test_numbers_among_given_classes(labels, classes, label_type, expected):
    options = {"classes": classes, "label_type": label_type}
    if isinstance(expected, str):
        with pytest.raises(stoker.DatasetError, match=expected):
            stoker.Arrays(RGB[:3], labels, **options)
    else:
        assert stoker.Arrays(RGB[:3], labels, **options).targets == expected


def test_pandas_labels_keep_their_categories_and_integers():
    pandas = pytest.importorskip("pandas")
    kind = pandas.CategoricalDtype(["low", "mid", "high"])
    dataset = stoker.Arrays(RGB[:3], pandas.Series(["high", "low", None], dtype=kind))
    assert isinstance(dataset, stoker.Dataset)
    assert (dataset.classes, dataset.targets) == (["low", "mid", "high"], [2, 0, -1])
    for dtype in ("Int64", "float64"):
        assert stoker.Arrays(RGB[:3], pandas.Series([4, None, 2], dtype=dtype)).targets == [
            4,
            -1,
            2,
        ]


def test_deep_grey_pillow_images_keep_their_high_byte(daemon):
    deep = GREY[0].astype(np.uint16) * 256 + GREY[1]
    images = [Image.fromarray(deep.astype(dtype)) for dtype in ("<u2", ">u2", np.int32)]
    images.append(Image.fromarray(GREY[0].astype(np.int32)))
    with pytest.warns(stoker.LoaderWarning, match=r"16-bit grey \(3 in all") as caught:
        dataset = stoker.Arrays(images, range(4))
    assert len(caught) == 1
    helpers.assert_pixels(dataset, as_rgb([GREY[0]] * 4))


@pytest.mark.parametrize("kind", ["Arrays", "ImageList"])
def test_a_column_is_any_iterable_with_a_value_for_each_image(folder, kind):
    def make(columns):
        paths = sorted(folder.rglob("*.jpg"))[:3]
        images = [path.read_bytes() for path in paths] if kind == "Arrays" else paths
        return getattr(stoker, kind)(images, columns=columns)

    found = make({"text": iter("abc"), "weight": {"a": 1, "b": 2, "c": 3}.values()}).columns
    assert (found["text"], found["weight"].tolist()) == (["a", "b", "c"], [1, 2, 3])
    for wrong in "abc", {1, 2, 3}, 5:
        with pytest.raises(stoker.ArgumentTypeError, match=r"columns\['text'\] must be a list"):
            make({"text": wrong})
    with pytest.raises(stoker.ArgumentTypeError, match="columns must be a dict"):
        make(["a", "b", "c"])
    with pytest.raises(stoker.ArgumentError, match='"label" as labels'):
        make({"label": [0, 1, 2]})
