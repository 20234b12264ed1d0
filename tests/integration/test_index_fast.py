"""decode="fast" is as repeatable as the exact path, and stays within its stated error of it."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.datasets import ImageFolder

import stoker
import stoker.torch
from helpers import decode, images_of, picture, real_data, save_jpeg, settled, start_or_skip
from stoker import ops
from test_index import epoch, loader, paths

pytestmark = pytest.mark.usefixtures("uncached")


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """8 JPEGs that the index takes, and 4 that it declines."""
    root = tmp_path_factory.mktemp("kinds")
    for index in range(12):
        image = picture(601 - 11 * index, 450 + 13 * index)
        image = image.convert({3: "L", 11: "CMYK"}.get(index, "RGB"))
        options = {"progressive": 8 <= index < 11, "restart_marker_blocks": index // 4 % 2 * 5}
        save_jpeg(root / "a" / f"{index:02}.jpg", image, subsampling=index % 3, **options)
    return settled(root)


def images(daemon, root, steps, **options):
    with loader(daemon, root, steps, **options) as batches:
        return images_of(batches).astype(int)


@pytest.mark.parametrize("simd", ["c", "avx2", "avx512", "neon"])
def test_every_path_gives_the_same_bytes(start_daemon, kinds, simd):
    daemon, plain = start_or_skip(start_daemon, simd=simd), start_daemon(jpeg="libjpeg")
    for seed, size in enumerate([1, 3, 12, 25, 50, 100] * 2):
        steps = [ops.RandomResizedCrop(size, scale=(0.002, 1)), ops.RandomHorizontalFlip()]
        options = {"decode": "fast", "seed": seed}
        assert epoch(daemon, kinds, steps, **options) == epoch(plain, kinds, steps, **options)
    assert paths(daemon) == (88, 8, 48)


@pytest.mark.parametrize("scale", [2, 4, 8])
def test_it_equals_pillows_draft(daemon, tmp_path, scale):
    size = (640 // scale // 2, 480 // scale // 2)
    files = [save_jpeg(tmp_path / f"{k}.jpg", picture(640, 480), subsampling=k) for k in range(3)]
    for path, image in zip(
        files, images(daemon, tmp_path, [ops.Resize(size[::-1])], decode="fast")
    ):
        with Image.open(path) as reference:
            reference.draft("RGB", (2 * size[0], 2 * size[1]))
            assert reference.width == 640 // scale
            assert np.array_equal(image, reference.resize(size, Image.Resampling.BILINEAR))


@pytest.mark.parametrize(
    "steps",
    [[ops.Resize((120, 120))], [ops.RandomCrop(16)], [ops.Resize((8, 8), interpolation="nearest")]],
    ids=["under four times", "no resize", "nearest"],
)
def test_it_is_exact_where_it_does_not_apply(daemon, tmp_path, steps):
    save_jpeg(tmp_path / "0.jpg", picture(900, 479))
    assert epoch(daemon, tmp_path, steps, decode="fast") == epoch(daemon, tmp_path, steps)


def check_error(daemon, root, size, mean_limit):
    """The bounds of docs/seek-index.md."""
    for steps in ([ops.RandomResizedCrop(size)], [ops.Resize(size * 8 // 7), ops.CenterCrop(size)]):
        error = images(daemon, root, steps, decode="fast") - images(daemon, root, steps)
        assert 0 < np.abs(error).mean() < mean_limit
        assert abs(error.mean()) < 0.25
        assert np.abs(error).max() <= 96


def test_its_error_on_hard_edges_and_noise(daemon, kinds):
    check_error(daemon, kinds, 48, 2)


def test_its_error_on_photos(daemon, tmp_path):
    photos, chance = sorted(real_data("photos").glob("*.JPEG")), random.Random(0)
    for index in range(4):
        mosaic = Image.new("RGB", (4000, 3000))
        for tile in range(16):
            part = decode(chance.choice(photos)).resize((1000, 750))
            mosaic.paste(part, (tile % 4 * 1000, tile // 4 * 750))
        save_jpeg(tmp_path / f"{index}.jpg", mosaic, quality=95)
    check_error(daemon, tmp_path, 224, 2)


def test_the_torch_loader_takes_it(daemon, kinds):
    steps = transforms.Compose([transforms.Resize((20, 20)), transforms.PILToTensor()])
    batches = stoker.torch.DataLoader(ImageFolder(kinds, steps), 12, decode="fast", strict=True)
    got = torch.cat([batch[0] for batch in batches]).permute(0, 2, 3, 1).numpy()
    assert np.array_equal(got, images(daemon, kinds, [ops.Resize((20, 20))], decode="fast"))
    assert not np.array_equal(got, images(daemon, kinds, [ops.Resize((20, 20))]))


def test_another_value_is_refused(daemon, kinds):
    with pytest.raises(stoker.Error, match=r"decode.*quick"):
        loader(daemon, kinds, decode="quick")
