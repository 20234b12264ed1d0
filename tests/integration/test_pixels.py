"""The pixels are torchvision's on Pillow images, bit for bit."""

import random

import PIL.Image
import pytest
import torch
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import functional as F

import stoker
from draws import Draws
from helpers import MEAN, STD, decode, picture, save_jpeg
from stoker import ops

pytestmark = pytest.mark.usefixtures("daemon", "uncached")

FILTERS = ["nearest", "bilinear", "bicubic", "lanczos"]
PADDING_MODES = ["constant", "edge", "reflect", "symmetric"]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    """Each kind of JPEG that Pillow writes, at the size of a photo and at an odd small one."""
    root = tmp_path_factory.mktemp("kinds")
    variants = {
        "444": ("RGB", {"subsampling": 0}),
        "422": ("RGB", {"subsampling": 1, "optimize": True}),
        "420": ("RGB", {"subsampling": 2, "quality": 40}),
        "restarts": ("RGB", {"subsampling": 2, "restart_marker_blocks": 3}),
        "progressive": ("RGB", {"subsampling": 2, "progressive": True}),
        "rgb": ("RGB", {"keep_rgb": True}),
        "grey": ("L", {}),
        "grey progressive": ("L", {"progressive": True}),
        "cmyk": ("RGB", {}),
    }
    for index, (name, (mode, options)) in enumerate(variants.items()):
        for size in [(301 + 7 * index, 335 - 5 * index), (53 - index, 39 + 2 * index)]:
            image = picture(*size, index).convert(mode)
            if name == "cmyk":
                image = image.convert("CMYK")
                image.paste(picture(*size).convert("L").convert("CMYK"), mask=image.getchannel(0))
            save_jpeg(root / name / f"{size[0]}.jpg", image, **options)
    return root


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    """Sizes at which loops have their edge cases."""
    root = tmp_path_factory.mktemp("shapes")
    sizes = [(1, 1), (1, 9), (9, 1), (2, 2), (3, 5), (4, 17), (8, 8), (16, 16), (17, 15), (33, 31)]
    sizes += [(64, 65), (3, 700), (700, 3), (5, 600), (1200, 20), (20, 1200)]
    for index, size in enumerate(sizes):
        save_jpeg(root / "class" / f"{index:02}.jpg", picture(*size), subsampling=index % 3)
    return root


@pytest.fixture(params=["kinds", "photos"])
def pictures(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("name", FILTERS)
def test_validation_batches_equal_pytorchs(pictures, name):
    resize = v1.Resize(256, v1.InterpolationMode(name))
    steps = v1.Compose([resize, v1.CenterCrop(224), v1.ToTensor(), v1.Normalize(MEAN, STD)])
    dataset = ImageFolder(pictures, steps)
    dtypes = [torch.float32, torch.float16, torch.bfloat16]
    loaders = [stoker.torch.DataLoader(dataset, 10, dtype=dtype, strict=True) for dtype in dtypes]
    seen = 0
    for (images, labels), *batches in zip(data.DataLoader(dataset, 10), *loaders):
        for dtype, batch in zip(dtypes, batches):
            assert batch[0].dtype == dtype and torch.equal(batch[0], images.to(dtype)), seen
            assert torch.equal(batch[1], labels)
        seen += len(labels)
    assert seen == len(dataset)


# ---- Any chain of steps, beside torchvision with the same draws ----


def random_crop(step, image, draws):
    crop = v1.RandomCrop(step.size, step.padding, step.pad_if_needed, step.fill, step.padding_mode)
    crop.get_params = lambda padded, size: (*draws.crop(padded.height, padded.width, *size), *size)
    return crop(image)


def random_resized_crop(step, image, draws):
    box = draws.resized_crop(image.height, image.width, step.scale, step.ratio)
    return F.resized_crop(image, *box, step.size, v1.InterpolationMode(step.interpolation))


FIXED_STEPS = {
    ops.CenterCrop: lambda step, image: F.center_crop(image, step.size),
    ops.Resize: lambda step, image: F.resize(
        image, step.size, v1.InterpolationMode(step.interpolation), step.max_size
    ),
}

RANDOM_STEPS = {
    ops.RandomCrop: random_crop,
    ops.RandomResizedCrop: random_resized_crop,
    ops.RandomHorizontalFlip: lambda step, image, draws: (
        F.hflip(image) if draws.chance(step.p) else image
    ),
    ops.RandomVerticalFlip: lambda step, image, draws: (
        F.vflip(image) if draws.chance(step.p) else image
    ),
}


def reference(path, steps, seed, epoch, position):
    image, ordinal = decode(path), 0
    for step in steps:
        if type(step) in FIXED_STEPS:
            image = FIXED_STEPS[type(step)](step, image)
        else:
            image = RANDOM_STEPS[type(step)](step, image, Draws(seed, epoch, position, ordinal))
            ordinal += 1
    return image


def check(root, steps, *, seed=0, epochs=1, dtype="uint8", layout="NHWC"):
    dataset = stoker.ImageFolder(root)
    tail = [] if dtype == "uint8" else [ops.Normalize(MEAN, STD)]
    options = {"seed": seed, "dtype": dtype, "layout": layout, "ragged": True, "shuffle": True}
    with stoker.Loader(dataset, steps + tail, batch_size=8, **options) as loader:
        for epoch in range(epochs):
            samples = (each for batch in loader for each in zip(batch.indices, batch.images))
            for position, (index, lent) in enumerate(samples):
                path = dataset.path(index)
                image = reference(path, steps, seed, epoch, position)
                expected = F.pil_to_tensor(image)
                if tail:
                    expected = F.normalize(F.to_tensor(image), MEAN, STD).to(getattr(torch, dtype))
                if layout == "NHWC":
                    expected = expected.permute(1, 2, 0)
                assert torch.equal(torch.from_dlpack(lent), expected), (path, steps, seed, epoch)
            assert position == len(dataset) - 1


def test_decoding_alone(pictures, shapes):
    check(pictures, [])
    check(shapes, [])


@pytest.mark.parametrize("name", FILTERS)
def test_training_samples(pictures, name):
    steps = [ops.RandomResizedCrop(224, interpolation=name), ops.RandomHorizontalFlip()]
    check(pictures, steps, seed=FILTERS.index(name), dtype="float16")


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "bfloat16", "float32"])
def test_each_dtype_and_layout(kinds, shapes, dtype, layout):
    flips = [ops.RandomHorizontalFlip(), ops.RandomVerticalFlip()]
    check(kinds, [ops.RandomResizedCrop((45, 67)), *flips], dtype=dtype, layout=layout)
    check(shapes, flips, dtype=dtype, layout=layout)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_floats_without_normalize_are_levels_over_255(kinds, dtype):
    dataset = stoker.ImageFolder(kinds)
    (batch,) = stoker.Loader(dataset, batch_size=99, dtype=dtype, layout="NCHW", ragged=True)
    for index, image in enumerate(batch.images):
        expected = F.to_tensor(decode(dataset.path(index))).to(getattr(torch, dtype))
        assert torch.equal(torch.from_dlpack(image), expected)


@pytest.mark.parametrize("name", FILTERS)
def test_extreme_shapes(shapes, name):
    for size in [(1, 1), (1, 300), (300, 1), (2, 3), (31, 33), (3, 700), (700, 3), (257, 255)]:
        check(shapes, [ops.Resize(size, name)])
    check(shapes, [ops.Resize(5, name)])
    check(shapes, [ops.RandomResizedCrop((19, 23), interpolation=name)], epochs=3)


def test_sizes_of_resize_and_center_crop(kinds, shapes):
    for step in [ops.Resize(47), ops.Resize([47], max_size=50), ops.Resize(400, max_size=430)]:
        check(kinds, [step])
    for size in [
        1,
        2,
        7,
        (8, 40),
        (41, 6),
        66,
    ]:  # halves round to even, and small images are padded
        check(shapes, [ops.CenterCrop(size)])


@pytest.mark.parametrize("mode", PADDING_MODES)
def test_padding(kinds, shapes, mode):
    for padding in [4, (5, 0), (1, 2, 3, 40)]:
        check(kinds, [ops.RandomCrop((39, 45), padding, fill=(250, 7, 99), padding_mode=mode)])
    for padding in [None, (2, 3)]:
        step = ops.RandomCrop((20, 36), padding, pad_if_needed=True, fill=77, padding_mode=mode)
        check(shapes, [step], epochs=2)


CHAINS = {
    "flip, resize": [ops.RandomHorizontalFlip(1), ops.RandomVerticalFlip(1), ops.Resize((37, 41))],
    "flip, nearest": [ops.RandomHorizontalFlip(), ops.Resize((26, 26), "nearest")],
    "flip, crop": [ops.RandomHorizontalFlip(), ops.RandomVerticalFlip(), ops.CenterCrop((20, 21))],
    "two flips": [ops.RandomHorizontalFlip(), ops.RandomCrop(30), ops.RandomHorizontalFlip()],
    "two resizes": [ops.Resize(90, "lanczos"), ops.Resize((50, 140), "bicubic")],
    "crop, resize": [ops.RandomCrop(33), ops.Resize(100, "bicubic")],
    "resize, crops": [ops.Resize(64), ops.RandomCrop(50), ops.CenterCrop((11, 30))],
    "resize, resized crop": [ops.Resize(64), ops.RandomResizedCrop(48)],
    "pad, resize": [ops.CenterCrop(60), ops.Resize(45)],
    "resize, pad": [ops.Resize(32), ops.RandomCrop(32, 4), ops.RandomHorizontalFlip()],
}


@pytest.mark.parametrize("name", CHAINS)
def test_chains(kinds, name):
    check(kinds, CHAINS[name], epochs=2)


def any_step(dice):
    size = dice.randint(1, 120), dice.randint(1, 120)
    name = dice.choice(FILTERS)
    padding = [dice.randint(0, 9) for _ in range(dice.choice([1, 2, 4]))]
    fill = [dice.randrange(256) for _ in range(3)]
    return dice.choice(
        [
            ops.Resize(size, name),
            ops.Resize(size[0] // 8 + 1, name),
            ops.CenterCrop(size),
            ops.RandomCrop(size, padding, True, fill, dice.choice(PADDING_MODES)),
            ops.RandomResizedCrop(size, (dice.uniform(0.001, 0.9), 1), (0.3, 2.5), name),
            ops.RandomHorizontalFlip(dice.random()),
            ops.RandomVerticalFlip(dice.random()),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_seeded_chains(kinds, shapes, seed):
    dice = random.Random(seed)
    for root in [kinds, shapes] * 4:
        steps = [any_step(dice) for _ in range(dice.randint(1, 5))]
        dtype = dice.choice(["uint8", "float16", "bfloat16", "float32"])
        layout = dice.choice(["NHWC", "NCHW"])
        check(root, steps, seed=dice.getrandbits(64), dtype=dtype, layout=layout)


def test_seeded_crops_and_sizes_of_photos(photos):
    dice = random.Random(0)
    size = dice.randint(100, 300), dice.randint(100, 300)
    check(photos, [ops.RandomCrop(size, pad_if_needed=True)], seed=1)
    steps = [ops.Resize(dice.randint(100, 400), "bicubic"), ops.RandomCrop((97, 100))]
    check(photos, [*steps, ops.RandomVerticalFlip()], seed=2)


def resize_as_pillow_12(image, width, height, resample):
    """One pass at a time, which every Pillow does alike."""
    tall = image.height > 100 * image.width and height < image.height
    between = (image.width, height) if tall else (width, image.height)
    return image.resize(between, resample).resize((width, height), resample)


@pytest.mark.parametrize("name", FILTERS[1:])
@pytest.mark.parametrize("source", ["kinds", "shapes"])
def test_the_torch_loader_resizes_as_an_older_pillow_would(request, monkeypatch, source, name):
    root = request.getfixturevalue(source)
    steps = v1.Compose([v1.Resize((23, 240), v1.InterpolationMode(name)), v1.PILToTensor()])
    dataset = ImageFolder(root, steps)
    resample = PIL.Image.Resampling[name.upper()]
    expected = [resize_as_pillow_12(decode(path), 240, 23, resample) for path, _ in dataset.samples]

    def images(release):
        monkeypatch.setattr(PIL, "__version__", release)
        with stoker.torch.DataLoader(dataset, len(dataset), strict=True) as loader:
            return next(iter(loader))[0]

    assert torch.equal(images("12.3.0"), torch.stack(list(map(F.pil_to_tensor, expected))))
    assert not torch.equal(images("12.3.0"), images("13.0.0"))
