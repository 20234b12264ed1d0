"""The float32 stage, RandomErasing and GaussianNoise."""

import functools
import math
import types

import numpy as np
import pytest
import scipy.stats
import timm.data.random_erasing as timm_erasing
import torch
import torchvision
from torchvision import transforms as v1
from torchvision.transforms import v2

import augmenting
import helpers
import stoker
from draws import Draws, normal_field
from stoker import ops

F = v2.functional
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
UNIT, NORMALIZE = ops.Normalize(0, 1), ops.Normalize(MEAN, STD)
FLOATS = {"dtype": "float32", "layout": "NCHW"}
to_tensor = v1.functional.to_tensor


@pytest.fixture
def images(daemon, folder):
    return augmenting.Images(folder, 16)


@pytest.fixture(params=["photos", "tiny"])
def varied(daemon, request, tmp_path):
    if request.param == "photos":
        return augmenting.Images(request.getfixturevalue("photos"), 3)
    for index, size in enumerate([(1, 1), (1, 9), (2, 2), (17, 3), (33, 31)]):
        helpers.save_jpeg(tmp_path / "class" / f"{index}.jpg", helpers.picture(*size, index))
    return augmenting.Images(tmp_path)


def normals(draws, *shape):
    return torch.from_numpy(normal_field(draws.bits(), math.prod(shape))).float().reshape(shape)


def erase(image, draws, p=0.5, value=0.0):
    """torchvision's kernel, on the box that the daemon draws."""
    channels, height, width = image.shape
    for _ in range(10 if draws.chance(p) else 0):
        area = draws.uniform(0.02, 0.33) * (height * width)
        ratio = math.exp(draws.uniform(math.log(0.3), math.log(3.3)))
        h, w = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if h < height and w < width:
            top, left = draws.crop(height, width, h, w)
            if value == "random":
                return F.erase(image, top, left, h, w, normals(draws, channels, h, w))
            return F.erase(image, top, left, h, w, torch.tensor(value).reshape(-1, 1, 1))
    return image


def add_noise(image, draws, **arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "randn_like", lambda like, **_: normals(draws, *like.shape))
        return F.gaussian_noise(image, **arguments)


@pytest.mark.parametrize("value", [0.0, (1.5, 2, 254.9), "random"])
def test_erasing_matches_on_values_and_on_levels(varied, value):
    step = ops.RandomErasing(0.9, value=value)
    varied.assert_matches(
        [NORMALIZE, step],
        lambda image, draws: erase(F.normalize(to_tensor(image), MEAN, STD), draws(0), 0.9, value),
        most=1e-6 if value == "random" else 0,
        **FLOATS,
    )
    varied.assert_matches(
        [step],
        lambda image, draws: erase(F.pil_to_tensor(image), draws(0), 0.9, value),
        layout="NCHW",
    )


@pytest.mark.parametrize("mode", ["const", "rand", "pixel"])
@pytest.mark.parametrize("counts", [{}, {"min_count": 0, "max_count": 3}])
def test_timms_erasing_matches(varied, monkeypatch, mode, counts):
    def reference(image, draws):
        own = draws(0)

        def fill(per_pixel, per_box, shape, **_):
            return normals(own, *(shape if per_pixel else (3, 1, 1))) if mode != "const" else 0

        replay = {"random": lambda: own.uniform(0, 1), "uniform": own.uniform}
        replay = types.SimpleNamespace(randint=own.between, **replay)
        monkeypatch.setattr(timm_erasing, "random", replay)
        monkeypatch.setattr(timm_erasing, "_get_pixels", fill)
        return timm_erasing.RandomErasing(0.9, mode=mode, **counts)(to_tensor(image))

    steps = [UNIT, ops.timm.RandomErasing(0.9, mode=mode, **counts)]
    varied.assert_matches(steps, reference, most=0 if mode == "const" else 1e-6, **FLOATS)


@pytest.mark.parametrize("clip", [True, False])
def test_noise_matches_on_values_and_on_levels(varied, clip):
    arguments = {"mean": 0.05, "sigma": 0.2, "clip": clip}
    step = ops.GaussianNoise(**arguments)
    varied.assert_matches(
        [UNIT, step],
        lambda image, draws: add_noise(to_tensor(image), draws(0), **arguments),
        most=3e-7,
        **FLOATS,
    )
    # The reference's normals differ in their last bits, which now and then moves a level.
    for position, ours in enumerate(varied.run([step], layout="NCHW")):
        levels = F.pil_to_tensor(varied.originals[position])
        theirs = add_noise(levels, Draws(0, 0, position, 0), **arguments).numpy()
        assert np.isin(ours - theirs, [0, 1, 255]).all() and np.mean(ours != theirs) < 1e-4


def chain(normalize):
    return [
        UNIT,
        ops.RandomErasing(0.6, value=0.25),
        ops.RandomHorizontalFlip(),
        ops.RandomCrop((37, 35)),
        normalize,
        ops.RandomVerticalFlip(),
        ops.RandomErasing(0.6, value=-3),
        ops.RandomHorizontalFlip(),
        ops.CenterCrop((30, 32)),
    ]


@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_steps_go_on_after_values_and_round_once(images, color):
    mean, std = (MEAN, STD) if color == "rgb" else (MEAN[:1], STD[:1])

    def reference(image, draws):
        image = to_tensor(image.convert("L" if color == "gray" else "RGB"))
        image = erase(image, draws(0), 0.6, 0.25)
        image = F.hflip(image) if draws(1).chance(0.5) else image
        image = F.normalize(
            F.crop(image, *draws(2).crop(*image.shape[1:], 37, 35), 37, 35), mean, std
        )
        image = erase(F.vflip(image) if draws(3).chance(0.5) else image, draws(4), 0.6, -3.0)
        return F.center_crop(F.hflip(image) if draws(5).chance(0.5) else image, (30, 32))

    exact = torch.stack(
        [
            reference(image, functools.partial(Draws, 0, 0, position))
            for position, image in enumerate(images.originals)
        ]
    )
    for dtype in torch.float32, torch.float16, torch.bfloat16:
        for layout, order in ("NCHW", (0, 1, 2, 3)), ("NHWC", (0, 2, 3, 1)):
            options = {"batch_size": 16, "dtype": dtype, "layout": layout, "color": color}
            with stoker.Loader(
                images.dataset, chain(ops.Normalize(mean, std)), **options
            ) as loader:
                (batch,) = loader
            assert torch.equal(torch.from_dlpack(batch.images), exact.to(dtype).permute(order))


def test_grey_levels_stay_grey(images):
    steps = [ops.GaussianNoise(), ops.RandomErasing(1, value="random"), ops.RandomHorizontalFlip(1)]
    for position, ours in enumerate(images.run(steps, color="gray", layout="NCHW")[:4]):
        levels = F.pil_to_tensor(images.originals[position].convert("L"))
        levels = add_noise(levels, Draws(0, 0, position, 0))
        assert (
            np.mean(ours != F.hflip(erase(levels, Draws(0, 0, position, 1), 1, "random")).numpy())
            < 1e-3
        )


def test_a_view_leaves_the_shared_values_alone(images):
    shared = [ops.Resize((24, 20)), UNIT, ops.GaussianNoise(), ops.RandomHorizontalFlip(1)]
    views = [[ops.RandomErasing(1)], [NORMALIZE], []]
    with stoker.Loader(images.dataset, [*shared, ops.Views(views)], batch_size=16) as loader:
        (batch,) = loader
    for view, own in zip(batch.images, views):
        assert np.array_equal(view, images.run(shared + own, dtype="float16"))


def test_plain_c_gives_the_same_bytes(images, start_daemon):
    noise = ops.GaussianNoise()
    steps = [noise, *chain(NORMALIZE), noise, ops.timm.RandomErasing(mode="pixel")]
    plain = start_daemon(simd="c").socket
    for options in FLOATS, {"dtype": "float16"}:
        assert np.array_equal(
            images.run(steps, **options), images.run(steps, socket=plain, **options)
        )


def describe_holes(batch):
    """The height, width, top and left of the zeros in each image that has any."""
    holes = [np.argwhere(image[0] == 0) for image in batch]
    return np.array([[*np.ptp(at, axis=0), *at[0], len(at)] for at in holes if len(at)])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ops.RandomErasing(), v2.RandomErasing()),
        (
            ops.timm.RandomErasing(max_count=2),
            timm_erasing.RandomErasing(max_count=2, device="cpu"),
        ),
    ],
)
def test_boxes_are_distributed_as_the_sources(daemon, ours, theirs):
    count = 2000
    white = stoker.Arrays(np.full((count, 24, 40, 3), 255, np.uint8), np.zeros(count, int))
    with stoker.Loader(white, [UNIT, ours], batch_size=500, **FLOATS) as loader:
        made = describe_holes(helpers.images_of(loader))
    augmenting.seed_libraries(0)
    wanted = describe_holes(theirs(torch.ones(3, 24, 40)).numpy() for _ in range(count))
    assert scipy.stats.binomtest(len(made), count, 0.5).pvalue > 1e-3
    assert scipy.stats.ks_2samp(made, wanted).pvalue.min() > 1e-3


def test_noise_is_distributed_as_torchvisions(daemon):
    black = stoker.Arrays(np.zeros((2, 128, 128, 3), np.uint8), [0, 0])
    steps = [UNIT, ops.GaussianNoise(0.3, 0.2, clip=False)]
    with stoker.Loader(black, steps, batch_size=2, **FLOATS) as loader:
        ours = helpers.images_of(loader).ravel()
    torch.manual_seed(0)
    theirs = v2.GaussianNoise(0.3, 0.2, clip=False)(torch.zeros(6, 128, 128)).ravel()
    assert scipy.stats.ks_2samp(ours, theirs).pvalue > 1e-3
    for lag in 1, 8, 16, 32, 128, 128**2, 3 * 128**2:
        assert abs(np.corrcoef(ours[lag:], ours[:-lag])[0, 1]) < 0.02


TRANSLATED = [
    (
        [v1.ToTensor(), v1.RandomErasing(1, value=(1, 2, 3)), v1.Normalize(MEAN, STD)],
        [UNIT, ops.RandomErasing(1, value=(1, 2, 3)), NORMALIZE],
    ),
    (
        [
            v1.ToTensor(),
            v1.Normalize(MEAN, STD),
            v2.RandomErasing(value="random"),
            v1.CenterCrop(9),
        ],
        [NORMALIZE, ops.RandomErasing(value="random"), ops.CenterCrop(9)],
    ),
    (
        [v2.RandomErasing(value=7), v2.ToImage(), v2.GaussianNoise(0.1, 0.3, False)],
        [ops.RandomErasing(value=7), ops.GaussianNoise(0.1, 0.3, False)],
    ),
    (
        [v1.ToTensor(), v2.RandomApply([v2.GaussianNoise()]), v1.Normalize(MEAN, STD)],
        [UNIT, ops.RandomApply([ops.GaussianNoise()]), NORMALIZE],
    ),
    (
        [v1.ToTensor(), timm_erasing.RandomErasing(0.7, 0.1, 0.2, 0.5, 3, "pixel", 2, 4)],
        [UNIT, ops.timm.RandomErasing(0.7, 0.1, 0.2, 0.5, 3, "pixel", 2, 4)],
    ),
]


def torch_loader(folder, steps, **options):
    dataset = torchvision.datasets.ImageFolder(folder, v1.Compose([v1.Resize((20, 24)), *steps]))
    return stoker.torch.DataLoader(dataset, 50, strict=True, **options)


@pytest.mark.parametrize(("theirs", "ours"), TRANSLATED)
def test_translation(daemon, folder, theirs, ours):
    with torch_loader(folder, theirs, seed=3) as loader:
        ((made, _),) = loader
    options = {"seed": 3, "dtype": made.dtype, "layout": "NCHW"}
    wanted = augmenting.Images(folder).run([ops.Resize((20, 24)), *ours], **options)
    assert np.array_equal(made, wanted)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([v1.RandomErasing(), v1.ToTensor()], "is given a Pillow image"),
        ([v2.ToImage(), v2.RandomErasing(value=-1)], "not a level"),
        ([v2.ToImage(), timm_erasing.RandomErasing(mode="pixel")], "is given uint8"),
        ([v1.ToTensor(), v2.ToDtype(torch.half), v2.GaussianNoise()], "is given float16"),
        ([v1.ToTensor(), v2.GaussianNoise(), v1.CenterCrop(30)], "may have to pad"),
        ([v1.ToTensor(), v2.GaussianNoise(), v1.RandomCrop(9, 2)], "pads after a step on floats"),
    ],
)
def test_what_does_not_translate_is_named(folder, steps, cause):
    with pytest.raises(stoker.UnsupportedError, match=cause):
        torch_loader(folder, steps)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([ops.RandomErasing(p=2)], "p must be between 0 and 1"),
        ([ops.RandomErasing(scale=(0.5, 2))], "scale must be"),
        ([ops.RandomErasing(ratio=(0, 1))], "ratio must be"),
        ([ops.RandomErasing(value=256)], "before Normalize, value must be between 0 and 255"),
        ([UNIT, ops.RandomErasing(value=1e39)], "value must be between"),
        ([ops.timm.RandomErasing(mode="rand")], "put it after Normalize"),
        ([ops.timm.RandomErasing(mode="black")], "not a known Mode"),
        ([ops.timm.RandomErasing(min_count=3, max_count=2)], "max_count must be between 3"),
        ([ops.GaussianNoise(sigma=-1)], "sigma must be between 0"),
        ([ops.GaussianNoise(mean=200)], "mean must be between -16 and 16"),
        ([UNIT, ops.GaussianNoise(), ops.albumentations.Normalize()], "cannot follow a step on"),
        ([UNIT, ops.Resize(8)], "Resize cannot follow Normalize"),
        ([UNIT, ops.RandomCrop(8, padding=1)], "cannot pad after Normalize"),
        ([ops.Resize((8, 8)), UNIT, ops.CenterCrop(9)], "cannot be padded after Normalize"),
        ([UNIT, ops.CenterCrop(99)], r"\.jpg: .*cannot be padded after Normalize"),
    ],
)
def test_what_cannot_run_is_named(images, steps, cause):
    with pytest.raises(stoker.Error, match=cause):
        images.run(steps, **FLOATS)


@pytest.mark.parametrize("name", ["Transpose", "RandomRotate90", "D4"])
def test_transposing_values_is_refused_before_any_sample(images, name):
    turn, noise = getattr(ops.albumentations, name)(), ops.GaussianNoise()
    for steps in (
        [noise, turn],
        [ops.RandomApply([ops.RandomErasing()]), turn],
        [ops.RandomOrder([turn, noise])],
    ):
        with pytest.raises(stoker.UnsupportedError, match="follow erasing or noise on floats"):
            stoker.Loader(images.dataset, [UNIT, *steps], batch_size=1)
    made = images.run([UNIT, turn, noise, ops.albumentations.VerticalFlip()], **FLOATS)
    assert len(made) == len(images.dataset)
