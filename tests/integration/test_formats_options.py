"""color=, exif_orientation= and truncated=, in both loaders."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile
from torchvision import transforms
from torchvision.datasets import ImageFolder

import format_files
import stoker
from format_files import MAKERS, center_crop, disagreements, good_files, pillow_image, saved
from helpers import MEAN, STD, images_of, picture, stokerctl
from stoker import ops
from stoker.torch import DataLoader

pytestmark = pytest.mark.usefixtures("daemon", "uncached")


def some_files():
    return {(name, key): data for name in MAKERS for key, data in [*good_files(name).items()][::4]}


@pytest.mark.parametrize("color", ["bgr", "gray"])
def test_color_comes_before_the_transform(tmp_path, color):
    assert disagreements(tmp_path, some_files(), color=color) == {}
    steps = [ops.Resize((40, 15), "bicubic")]
    resize = lambda image: image.resize((15, 40), Image.Resampling.BICUBIC)  # noqa: E731
    assert disagreements(tmp_path, some_files(), steps, resize, color=color) == {}


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize(("color", "channels"), [("bgr", 3), ("gray", 1)])
def test_arguments_follow_the_outputs_channels(tmp_path, color, channels, dtype, layout):
    files = [good_files("PNG")["type2-8-False"], good_files("JPEG")["L-False"]]
    mean, std, fill = MEAN[:channels], STD[:channels], (10, 100, 200)[:channels]
    steps = [
        ops.RandomCrop((27, 43), 3, fill=fill),
        ops.RandomVerticalFlip(1),
        ops.Normalize(mean, std),
    ]
    theirs = [transforms.Pad(3, fill), transforms.RandomVerticalFlip(1), transforms.ToTensor()]
    theirs = transforms.Compose([*theirs, transforms.Normalize(mean, std)])
    expected = np.stack([theirs(pillow_image(data, color=color)) for data in files]).astype(dtype)
    dataset = format_files.dataset_of(format_files.write_files(tmp_path, files))
    options = {"color": color, "dtype": dtype, "layout": layout}
    with stoker.Loader(dataset, steps, batch_size=2, **options) as loader:
        got = images_of(loader)
    assert np.array_equal(got if layout == "NCHW" else got.transpose(0, 3, 1, 2), expected)


@pytest.mark.parametrize("step", [ops.Normalize(MEAN, STD), ops.RandomCrop(4, fill=(1, 2, 3))])
def test_gray_takes_one_value_for_each_argument(folder, step):
    with pytest.raises(stoker.ArgumentError, match="must be one number for grey images"):
        stoker.Loader(stoker.ImageFolder(folder), [step], batch_size=1, color="gray")


@pytest.mark.parametrize("options", [{}, {"color": "bgr"}, {"color": "gray"}])
@pytest.mark.parametrize("upright", [False, True])
def test_orientation_is_pillows(tmp_path, upright, options):
    files = format_files.turned_files()
    assert all(pillow_image(data, exif_orientation=True) for data in files.values())
    for steps in [(), center_crop(4, 6)]:  # an odd margin, so that a wrong mirror shows
        assert disagreements(tmp_path, files, *steps, exif_orientation=upright, **options) == {}


def turned_jpeg(image, turn, **options):
    exif = Image.Exif()
    exif[274] = turn
    return saved(image, "JPEG", exif=exif, **options)


def test_a_turned_jpeg_is_still_read_only_in_part(daemon, tmp_path):
    data = turned_jpeg(picture(1200, 900), 6, quality=100, subsampling=0)
    assert len(data) > 2**20
    format_files.write_files(tmp_path / "class", [data])
    assert stokerctl("index", tmp_path).returncode == 0
    before, (steps, crop) = daemon.status()["bytes_read"], center_crop(50, 31)
    options = {"batch_size": 1, "dtype": "uint8", "exif_orientation": True}
    with stoker.Loader(stoker.ImageFolder(tmp_path), steps, **options) as loader:
        assert np.array_equal(images_of(loader)[0], crop(pillow_image(data, exif_orientation=True)))
    assert daemon.status()["bytes_read"] - before < len(data) / 4


@pytest.mark.parametrize("size", [(400, 320), (401, 322)])
def test_a_reduced_decode_is_turned_too(tmp_path, size):
    files = [turned_jpeg(picture(*size), turn) for turn in range(1, 9)]
    options = {"decode": "fast", "exif_orientation": True}
    for data, got in zip(
        files, format_files.load_each(tmp_path, files, [ops.Resize((20, 20))], **options)
    ):
        expected = pillow_image(data, exif_orientation=True).resize(
            (20, 20), Image.Resampling.BILINEAR
        )
        assert np.abs(got - np.array(expected, int)).mean() < 3


# ---- stoker.torch.DataLoader ----

TO_TENSOR = transforms.Compose([transforms.Resize((16, 16)), transforms.ToTensor()])


def torch_folder(root, files, **options):
    format_files.write_files(root / "class", files)
    return ImageFolder(root, TO_TENSOR, **options)


def as_pytorch_would(dataset):
    return torch.stack([image for image, _ in dataset])


def test_the_torch_loader_gives_every_format_to_the_daemon(tmp_path):
    (tmp_path / "class").mkdir()
    for suffix in ("png", "webp", "bmp", "tiff", "ppm", "gif", "jpg"):
        picture(30, 20).save(tmp_path / "class" / f"a.{suffix}")
    dataset = ImageFolder(tmp_path, TO_TENSOR, is_valid_file=lambda path: True)
    with DataLoader(dataset, 7, strict=True) as loader:
        assert torch.equal(next(iter(loader))[0], as_pytorch_would(dataset))

    picture(30, 20).save(tmp_path / "class" / "b.avif")
    dataset = ImageFolder(tmp_path, TO_TENSOR, is_valid_file=lambda path: True)
    with pytest.warns(stoker.LoaderWarning, match=r"b\.avif is in a format that only Pillow reads"):
        assert torch.equal(next(iter(DataLoader(dataset, 8)))[0], as_pytorch_would(dataset))


def test_the_torch_loader_follows_pillows_switch_for_truncated_files(tmp_path, monkeypatch):
    whole = good_files("JPEG")["444"]
    dataset = torch_folder(tmp_path, [whole[:3000], whole])
    with DataLoader(dataset, 2, strict=True) as loader:
        with pytest.raises(stoker.SampleError, match="ends early"):
            list(loader)
        monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
        assert torch.equal(next(iter(loader))[0], as_pytorch_would(dataset))
    with DataLoader(dataset, 2, truncated="error") as loader, pytest.raises(stoker.SampleError):
        list(loader)


def test_the_torch_loader_takes_the_options_or_says_that_it_cannot(tmp_path):
    data = turned_jpeg(picture(30, 20), 8)
    dataset, options = torch_folder(tmp_path, [data]), {"color": "gray", "exif_orientation": True}
    with DataLoader(dataset, **options) as loader:
        assert torch.equal(next(iter(loader))[0][0], TO_TENSOR(pillow_image(data, **options)))
    with pytest.raises(stoker.UnsupportedError, match="color= needs the daemon.*batch_size=None"):
        DataLoader(dataset, batch_size=None, color="bgr")
