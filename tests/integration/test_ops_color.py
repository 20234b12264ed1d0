"""torchvision's photometric steps, and Pillow's blur."""

import collections

import numpy as np
import pytest
import scipy.stats
import torch
import torchvision
from PIL import Image, ImageFilter
from torchvision import transforms as v1
from torchvision.transforms import v2

import augmenting
import helpers
import stoker
from draws import Draws
from stoker import ops
from stoker.ops._translation import Pipeline, UntranslatableError

pytestmark = pytest.mark.filterwarnings("ignore:The image decoding and encoding capabilities")

PROPERTIES = "brightness", "contrast", "saturation", "hue"
SIZES = [(1, 1), (1, 9), (9, 1), (2, 3), (3, 3), (4, 18), (5, 17), (16, 16), (33, 14), (131, 70)]

EXACT = [
    v2.ColorJitter(0.8, 0.8, 0.8, 0.5),
    v2.ColorJitter(brightness=(1.1, 1.1), contrast=(0.7, 0.7), saturation=(1.9, 1.9)),
    v2.ColorJitter(contrast=(0, 300), hue=0.02),
    v2.RandomPhotometricDistort(p=0.7),
    v2.RandomChannelPermutation(),
    v2.Grayscale(),
    v2.Grayscale(3),
    v2.RandomGrayscale(0.7),
    v2.RandomInvert(),
    v2.RandomPosterize(3, 0.8),
    v2.RandomSolarize(127.5, 0.8),
    v2.RandomAdjustSharpness(0.3, 0.8),
    v2.RandomAdjustSharpness(2.137, 0.8),
    v2.RandomAutocontrast(0.8),
    v2.RandomEqualize(0.8),
    v2.JPEG((1, 100)),
]


def name_of(step):
    return type(step).__name__


def save_all(root, pictures):
    (root / "class").mkdir()
    for index, picture in enumerate(pictures):
        picture.save(root / "class" / f"{index:02}.png", compress_level=0)
    return root


@pytest.fixture(scope="module")
def oddities(tmp_path_factory):
    """Tiny, flat and dull images."""
    pictures = [helpers.picture(*size) for size in SIZES]
    pictures += [Image.new("RGB", (40, 40), (9, 200, 77))]
    pictures += [helpers.picture(50, 41).point(lambda v, k=k: 20 + v // k) for k in (2, 3, 5, 90)]
    return save_all(tmp_path_factory.mktemp("oddities"), pictures)


@pytest.fixture
def images(daemon, oddities):
    return augmenting.Images(oddities)


def translated(step, **held):
    pipeline = Pipeline(**held)
    pipeline.translate(step)
    return pipeline.steps


def parameters(step, draws, channels=3):
    """What make_params() would give if it had our draws, or None if the step is left out."""
    if isinstance(step, v2.ColorJitter):
        drawn = {"fn_idx": draws.permutation(4)}
        for name in PROPERTIES:
            factor = draws.uniform(*getattr(step, name) or (0, 0))
            drawn[f"{name}_factor"] = getattr(step, name) and factor
        return drawn
    if isinstance(step, v2.RandomPhotometricDistort):
        drawn = {}
        for name in PROPERTIES:
            wanted, factor = draws.chance(step.p), draws.uniform(*getattr(step, name))
            drawn[f"{name}_factor"] = factor if wanted else None
        drawn["contrast_before"] = draws.chance(0.5)
        drawn["channel_permutation"] = draws.permutation(channels) if draws.chance(step.p) else None
        return drawn
    if isinstance(step, v2.RandomChannelPermutation):
        return {"permutation": draws.permutation(channels)}
    if isinstance(step, v2.GaussianBlur):
        return {"sigma": [draws.uniform(*step.sigma)] * 2}
    if isinstance(step, v2.JPEG):
        return {"quality": draws.between(*step.quality)}
    return {"num_input_channels": channels} if draws.chance(getattr(step, "p", 1)) else None


def replay(step, tensor=False, gray=False):
    def reference(image, draws):
        image = image.convert("L") if gray else image
        image = v2.functional.pil_to_tensor(image) if tensor else image
        drawn = parameters(step, draws(0), 1 if gray else 3)
        image = image if drawn is None else step.transform(image, drawn)
        return image.permute(1, 2, 0) if tensor else image

    return reference


def pillow_blur(low, high, mode="RGB"):
    return lambda image, draws: image.convert(mode).filter(
        ImageFilter.GaussianBlur(draws(0).uniform(low, high))
    )


@pytest.mark.parametrize("step", EXACT, ids=name_of)
def test_odd_images_equal_torchvisions(images, step):
    for tensor in False, True:
        for color in "rgb", "gray":
            steps = translated(step, dtype="uint8" if tensor else None, gray=color == "gray")
            images.assert_matches(steps, replay(step, tensor, color == "gray"), color=color)


@pytest.mark.parametrize("dtype", [None, "uint8"])
def test_photos_equal_torchvisions(daemon, photos, dtype):
    images = augmenting.Images(photos, 3)
    for step in EXACT:
        images.assert_matches(translated(step, dtype=dtype), replay(step, bool(dtype)))


def test_blurs_of_photos(daemon, photos):
    images = augmenting.Images(photos, 3)
    images.assert_matches([ops.PillowBlur((0.1, 3))], pillow_blur(0.1, 3))
    step = v2.GaussianBlur((9, 5))
    images.assert_matches(translated(step), replay(step), most=1, mean=1e-4)


@pytest.mark.parametrize("radius", [(0, 0), (0, 1.5), (1.4, 2.5), (2, 9), (9, 64), (64, 64)])
def test_pillow_blur_equals_pillows(images, radius):
    images.assert_matches([ops.PillowBlur(radius)], pillow_blur(*radius))
    images.assert_matches([ops.PillowBlur(radius)], pillow_blur(*radius, "L"), color="gray")


@pytest.mark.parametrize(("size", "sigma"), [(1, 1), ((3, 23), (0.1, 2)), ((41, 5), (2, 50))])
def test_gaussian_blur_reflects_even_where_torchvision_cannot(images, size, sigma):
    step = v2.GaussianBlur(size, sigma)

    def reference(image, draws):
        padded = np.pad(np.asarray(image), [(20, 20), (20, 20), (0, 0)], "reflect")
        return np.asarray(replay(step)(Image.fromarray(padded), draws))[20:-20, 20:-20]

    images.assert_matches(translated(step), reference, most=1, mean=2e-3)


def test_hue_of_every_step_and_chroma(daemon, tmp_path):
    """Hue depends on the differences between channels, and all of those are here."""
    first, second = np.mgrid[-255:256, -255:256].reshape(2, -1)
    colors = np.stack([first, second, 0 * first], axis=1)
    colors = colors[np.ptp(colors, axis=1) < 256]
    colors -= colors.min(axis=1, keepdims=True)
    colors += np.random.default_rng(0).integers(256 - colors.max(axis=1, keepdims=True))
    picture = Image.fromarray(np.resize(colors, (443, 443, 3)).astype(np.uint8))
    images, step = augmenting.Images(save_all(tmp_path, [picture] * 3)), v2.ColorJitter(hue=0.5)
    for dtype in None, "uint8":
        images.assert_matches(translated(step, dtype=dtype), replay(step, bool(dtype)))


def test_a_step_sees_the_crop_and_flip_before_it(images):
    before = [ops.CenterCrop(40), ops.PillowBlur(0), ops.CenterCrop((21, 30))]
    for step, theirs in [
        (ops.PillowBlur(1), lambda image: image.filter(ImageFilter.GaussianBlur(1))),
        (ops.RandomEqualize(1), v2.RandomEqualize(1)),
        (ops.JPEG(30), v2.JPEG(30)),
    ]:
        for p in 0, 1:
            chain = v2.Compose([v2.CenterCrop(40), v2.CenterCrop((21, 30))])
            chain.transforms += [v2.RandomHorizontalFlip(p), theirs]
            steps = [*before, ops.RandomHorizontalFlip(p), step]
            images.assert_matches(steps, lambda image, _, chain=chain: chain(image))


def test_plain_c_gives_the_same_bytes(images, start_daemon):
    plain = start_daemon(simd="c").socket
    for dtype in None, "uint8":
        sources = [*EXACT, v2.GaussianBlur(7)]
        for step in [*(translated(each, dtype=dtype) for each in sources), [ops.PillowBlur()]]:
            assert all(map(np.array_equal, images.run(step), images.run(step, socket=plain))), step


@pytest.mark.parametrize(
    "step",
    [
        v2.ColorJitter(0.4, (0.2, 3), None, 0.1),
        v2.RandomPhotometricDistort(p=0.3),
        v2.RandomChannelPermutation(),
        v2.GaussianBlur(3),
        v2.JPEG((50, 57)),
    ],
    ids=name_of,
)
def test_parameters_are_distributed_as_torchvisions(step):
    augmenting.seed_libraries(0)
    ours = [parameters(step, Draws(0, 0, position, 0)) for position in range(1500)]
    theirs = [step.make_params([torch.zeros(3, 1, 1)]) for _ in ours]
    for name in theirs[0]:
        columns = [[each[name] for each in side] for side in (ours, theirs)]
        if name.endswith(("factor", "sigma")):
            numbers = [[-9 if x is None else np.ravel(x)[0] for x in side] for side in columns]
            assert scipy.stats.ks_2samp(*numbers, method="asymp").pvalue > 1e-3, name
        else:
            counts = [collections.Counter(tuple(np.ravel(x)) for x in side) for side in columns]
            assert set(counts[0]) == set(counts[1]), name
            table = [[each[key] for key in counts[0]] for each in counts]
            assert scipy.stats.chi2_contingency(table).pvalue > 1e-3, name


def test_defaults_are_torchvisions():
    needed = {"RandomPosterize": [4], "RandomSolarize": [9], "RandomAdjustSharpness": [2]}
    needed |= {"GaussianBlur": [3], "JPEG": [50]}
    for name in {*map(name_of, EXACT), *needed}:
        arguments = needed.get(name, [])
        assert translated(getattr(v2, name)(*arguments)) == [getattr(ops, name)(*arguments)]
    spreads = 1.5, 0.4, (1, 1), 0.1
    assert translated(v1.ColorJitter(*spreads)) == [ops.ColorJitter(*spreads)]


def fixed_steps(module):
    return [
        module.ColorJitter(brightness=(1.25, 1.25)),
        module.ColorJitter(contrast=(0.625, 0.625)),
        module.ColorJitter(saturation=(1.75, 1.75)),
        module.ColorJitter(hue=(-0.125, -0.125)),
        module.RandomAdjustSharpness(2, 1),
        module.RandomSolarize(200, 1),
        module.RandomAutocontrast(1),
        module.RandomInvert(1),
        module.RandomEqualize(1),
        module.RandomPosterize(6, 1),
        module.GaussianBlur(3, 0.1),
        module.RandomGrayscale(0),
    ]


@pytest.mark.parametrize(
    "steps",
    [
        [*fixed_steps(v1), v1.Grayscale(), v1.ToTensor(), v1.Normalize([0.5], [0.2])],
        [*fixed_steps(v2), v2.JPEG(40), v2.PILToTensor()],
        [v2.ToImage(), *fixed_steps(v2), v2.Grayscale(), v2.RGB(), v2.ToPureTensor()],
    ],
)
def test_transforms_translate(daemon, folder, steps):
    dataset = torchvision.datasets.ImageFolder(folder, v2.Compose([v2.CenterCrop(36), *steps]))
    dataset = torch.utils.data.Subset(dataset, range(8))
    with stoker.torch.DataLoader(dataset, 8, strict=True) as loader:
        ((ours, _),) = loader
    assert torch.equal(ours, torch.stack([image for image, _ in dataset]))


def test_v1_on_tensors_is_within_a_level(images):
    for step in [*fixed_steps(v1), v1.ColorJitter(saturation=(0.7, 0.7)), v1.Grayscale()]:

        def reference(image, _, step=step):
            return step(v2.functional.pil_to_tensor(image)).permute(1, 2, 0)

        if not isinstance(step, v1.GaussianBlur):
            images.assert_matches(translated(step, dtype="uint8"), reference, most=1)


def test_floats_are_refused():
    for step in [*EXACT, v2.GaussianBlur(3)]:
        with pytest.raises(UntranslatableError, match=f"{name_of(step)} is given floats"):
            translated(step, dtype="float32")


def test_what_cannot_run_is_named(images):
    for step, cause in [
        (ops.ColorJitter(brightness=(2, 1)), r"brightness must be \(min, max\)"),
        (ops.ColorJitter(contrast=1e7), "contrast must be"),
        (ops.ColorJitter(hue=0.6), "hue must be .* between -0.5 and 0.5"),
        (ops.RandomPhotometricDistort(saturation=(-1, 1)), "saturation must be"),
        (ops.RandomPhotometricDistort(p=2), "p must be between 0 and 1"),
        (ops.Grayscale(2), "num_output_channels must be 1 or 3"),
        (ops.RandomApply([ops.Grayscale()]), "some images would have one channel"),
        (ops.RandomInvert(-1), "p must be between 0 and 1"),
        (ops.RandomPosterize(9), "bits must be between 0 and 8"),
        (ops.RandomAdjustSharpness(-1), "sharpness_factor must be between 0"),
        (ops.GaussianBlur(4), "kernel_size must be odd"),
        (ops.GaussianBlur(-1), "kernel_size must be odd"),
        (ops.GaussianBlur((3, 1025)), "kernel_size must be odd and 1 to 1023"),
        (ops.GaussianBlur(3, 0), "sigma must be"),
        (ops.PillowBlur(65), "radius must be .* between 0 and 64"),
        (ops.JPEG((0, 5)), "quality must be"),
        (ops.JPEG((60, 50)), "quality must be"),
    ]:
        with pytest.raises(stoker.Error, match=cause):
            stoker.Loader(images.dataset, [step], batch_size=1)
    with pytest.raises(stoker.Error, match="saturation must not be negative"):
        ops.ColorJitter(saturation=-0.1)
