"""Albumentations' transforms that move no pixel.

Each is compared with the library's own object, which takes its random numbers from our draws. So
the library's code turns them into parameters, and equal pixels mean equal distributions too.
"""

import albumentations as A
import cv2
import numpy as np
import pytest
import scipy.stats
import torch
import torchvision
from albumentations.augmentations.pixel.functional import iso_noise
from albumentations.pytorch import ToTensorV2
from PIL import Image

import augmenting
import replaying
import stoker
from draws import Draws, normal_field, uniform_field
from stoker.ops import albumentations as ours
from stoker.ops._translation import UntranslatableError

pytestmark = pytest.mark.filterwarnings("ignore:HueSaturationValue", "ignore:The image is already")

EXACT, RARELY = (0, 0), (1, 1e-3)  # the greatest and the mean difference
HSV = (1, 0.5)  # in the columns after OpenCV's last whole vector, which may be all

# The name, the arguments and the tolerance. The first case of each name has its defaults.
CASES = [
    ("RandomBrightnessContrast", {}, EXACT),
    ("RandomBrightnessContrast", {"contrast_limit": 2, "brightness_by_max": False}, EXACT),
    ("RandomBrightnessContrast", {"contrast_limit": (1, -3), "ensure_safe_range": True}, EXACT),
    ("RGBShift", {}, EXACT),
    ("RGBShift", {"r_shift_limit": 0.5, "g_shift_limit": (7, 7), "b_shift_limit": 255}, EXACT),
    ("RandomGamma", {}, EXACT),
    ("RandomGamma", {"gamma_limit": 400}, EXACT),
    ("RandomGamma", {"gamma_limit": (100, 100)}, EXACT),
    ("Solarize", {}, EXACT),
    ("Solarize", {"threshold_range": (0, 1)}, EXACT),
    ("Posterize", {}, EXACT),
    ("Posterize", {"num_bits": (1, 7)}, EXACT),
    ("Posterize", {"num_bits": [(1, 3), (4, 4), (5, 7)]}, EXACT),
    ("InvertImg", {}, EXACT),
    ("ChannelShuffle", {}, EXACT),
    ("HueSaturationValue", {}, HSV),
    ("HueSaturationValue", {"hue_shift_limit": 400, "sat_shift_limit": 300}, HSV),
    ("HueSaturationValue", {f"{c}_shift_limit": 0 for c in ("hue", "sat", "val")}, EXACT),
    ("ColorJitter", {}, (3, 0.7)),
    ("ColorJitter", {"brightness": 0.4, "contrast": 1.5, "saturation": 2, "hue": 0}, EXACT),
    ("ColorJitter", {"contrast": (0, 0), "saturation": (0, 0), "hue": 0}, EXACT),
    ("ToGray", {}, EXACT),
    ("ToGray", {"num_output_channels": 1, "method": "from_lab"}, EXACT),
    *[("ToGray", {"method": method}, EXACT) for method in ("desaturation", "average", "max")],
    ("CLAHE", {}, EXACT),
    ("CLAHE", {"clip_limit": (20, 300), "tile_grid_size": (5, 3)}, EXACT),
    ("Equalize", {}, EXACT),
    ("Equalize", {"mode": "pil"}, EXACT),
    ("Equalize", {"by_channels": False}, EXACT),
    ("Blur", {}, EXACT),
    ("Blur", {"blur_limit": (9, 41)}, EXACT),
    ("MedianBlur", {}, EXACT),
    ("MedianBlur", {"blur_limit": (9, 17)}, EXACT),
    ("MotionBlur", {}, RARELY),
    ("MotionBlur", {"blur_limit": (11, 11), "allow_shifted": False}, RARELY),
    ("MotionBlur", {"blur_limit": (13, 31), "angle_range": (80, 100)}, (1, 0.2)),
    ("GaussianBlur", {}, RARELY),
    ("GaussianBlur", {"blur_limit": (20, 23), "sigma_limit": (0.1, 2)}, RARELY),
    ("GaussianBlur", {"blur_limit": 4, "sigma_limit": 9}, RARELY),
    ("Sharpen", {}, RARELY),
    ("Sharpen", {"method": "gaussian"}, EXACT),
    ("Sharpen", {"method": "gaussian", "kernel_size": 11, "sigma": 2.3}, EXACT),
    ("GaussNoise", {}, RARELY),
    ("GaussNoise", {"mean_range": (-0.2, 0.2), "per_channel": False}, RARELY),
    ("GaussNoise", {"std_range": (0.01, 0.1), "noise_scale_factor": 0.3}, RARELY),
    ("ISONoise", {}, RARELY),
    ("ISONoise", {"color_shift": (0.1, 0.2), "intensity": (0.7, 1.5)}, RARELY),
    ("ImageCompression", {}, EXACT),
    ("ImageCompression", {"quality_range": (1, 90)}, EXACT),
    ("ImageCompression", {"compression_type": "webp", "quality_range": (20, 90)}, EXACT),
]
NAMES = sorted({name for name, _, _ in CASES})
each_case = pytest.mark.parametrize(("name", "arguments", "tolerance"), CASES, ids=str)


class Replay(replaying.Replay):
    """Has noise too, and stands in for OpenCV's generator."""

    def integers(self, low, high):
        """These transforms draw only seeds this way."""
        return low

    def shuffle(self, items):
        items[:] = self._draws.permutation(len(items))

    def randn(self, dst, mean, stddev):
        field = normal_field(self._draws.bits(), dst.size).reshape(-1, *dst.shape[:2])
        dst[...] = field.transpose(1, 2, 0).reshape(dst.shape) * stddev[0] + mean[0]

    def poisson(self, rate, size):
        self.hue_key = self._draws.bits()
        uniform = uniform_field(self._draws.bits(), np.prod(size)).reshape(size)
        thresholds = scipy.stats.poisson.cdf(range(30), rate).astype(np.float32)
        return np.searchsorted(thresholds, uniform, "right")

    def normal(self, mean, deviation, size):
        return mean + deviation * normal_field(self.hue_key, np.prod(size)).reshape(size)


def replayed(transform, image, draws):
    replay = transform.py_random = transform.random_generator = Replay(draws)
    if isinstance(transform, A.ISONoise):  # which makes a generator of its own
        given = transform.get_params_dependent_on_data({}, {})
        return iso_noise(image, given["color_shift"], given["intensity"], replay)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cv2, "randn", replay.randn)
        return transform(image=image, force_apply=True)["image"]


def translate(*transforms, gray=False):
    return replaying.translate(A.Compose(list(transforms)), gray)


def assert_matches(images, transform, tolerance, before=(), color="rgb"):
    most, mean = tolerance
    steps = [*before, *translate(transform, gray=color == "gray")]
    inputs, outputs = images.run(list(before), color=color), images.run(steps, color=color)
    errors = []
    for position, (image, output) in enumerate(zip(inputs, outputs)):
        if image.shape[:2] == (1, 1) and isinstance(transform, (A.RGBShift, A.HueSaturationValue)):
            continue  # OpenCV's add() takes a lone level for a scalar
        plain = image[..., 0] if color == "gray" else image
        expected = replayed(transform, plain, Draws(0, 0, position, 0))
        assert output.size == expected.size
        errors.append(np.abs(output.ravel().astype(int) - expected.ravel()))
        assert errors[-1].max() <= most, position
    assert np.concatenate(errors).mean() <= mean


def save_folder(root, arrays):
    (root / "a").mkdir()
    for index, array in enumerate(arrays):
        Image.fromarray(array).save(root / "a" / f"{index:03}.bmp")
    return root


@pytest.fixture(scope="module")
def odd_folder(tmp_path_factory):
    """Tiny images of noise, a flat one, and a grey one."""
    rng = np.random.default_rng(0)
    sizes = [(1, 1), (2, 3), (9, 2), (1, 40), (16, 9), (23, 37), (8, 72)]
    arrays = [rng.integers(0, 256, (*size, 3), np.uint8) for size in sizes]
    arrays += [np.full((6, 7, 3), 200, np.uint8), arrays[5][..., [0, 0, 0]]]
    return save_folder(tmp_path_factory.mktemp("odd"), arrays)


@pytest.fixture
def odd(daemon, odd_folder):
    return augmenting.Images(odd_folder)


@each_case
def test_photos_match(daemon, photos, name, arguments, tolerance):
    images = augmenting.Images(photos, 3)
    crop = [stoker.ops.CenterCrop((150, 203))]
    assert_matches(images, getattr(A, name)(**arguments, p=1), tolerance, crop)


@each_case
def test_odd_images_match_in_colour_and_grey(odd, name, arguments, tolerance):
    transform = getattr(A, name)(**arguments, p=1)
    assert_matches(odd, transform, tolerance)
    if translate(transform)[0]._channels() == 1:
        assert_matches(odd, transform, tolerance, color="gray")


@pytest.mark.parametrize("name", ["HueSaturationValue", "ColorJitter"])
def test_hsv_is_exact_where_opencv_fills_its_vectors(daemon, photos, name):
    crop = [stoker.ops.CenterCrop(128)]
    assert_matches(augmenting.Images(photos, 12), getattr(A, name)(p=1), EXACT, crop)


def test_lab_is_exact_all_over_the_colour_cube(daemon, tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), np.uint8)
    assert_matches(augmenting.Images(save_folder(tmp_path, [colours])), A.CLAHE(p=1), EXACT)


def test_plain_c_gives_the_same_bytes(start_daemon, folder):
    steps = [getattr(ours, name)(**arguments, p=1) for name, arguments, _ in CASES]
    sockets = start_daemon().socket, start_daemon(simd="c").socket
    images = augmenting.Images(folder, 3)
    for step in steps:
        fast, plain = (images.run([step], socket=socket) for socket in sockets)
        assert all(map(np.array_equal, fast, plain)), step


def test_changes_are_distributed_as_the_librarys(daemon, tmp_path):
    """Here Albumentations draws for itself, and `p` is left at a half."""
    image = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8), (32, 16))
    images = augmenting.Images(save_folder(tmp_path, [image] * 400))

    def changes(outputs):
        differences = np.array(outputs, float) - image
        return differences.mean((1, 2, 3)), differences.std((1, 2, 3))

    for name in NAMES:
        theirs = A.Compose([getattr(A, name)()], seed=0)
        expected = changes([theirs(image=image)["image"] for _ in range(400)])
        actual = changes(images.run([getattr(ours, name)()], batch_size=200))
        for samples in zip(expected, actual):
            assert scipy.stats.ks_2samp(*samples, method="asymp").pvalue > 1e-3, name


def test_arguments_mean_what_the_librarys_do():
    for name, arguments, _ in CASES:
        given = {**arguments, "p": 1} if arguments else {}
        assert translate(getattr(A, name)(**given)) == [getattr(ours, name)(**given)]


def test_sides_are_mended_as_the_library_mends_them():
    for limit in (2, 6, (0, 4), (8, 5)):
        with pytest.warns(UserWarning, match="automatically adjusted"):
            assert ours.Blur(limit).blur_limit == A.Blur(limit).blur_limit


@pytest.mark.parametrize("channels", [1, 3])
def test_a_whole_pipeline_translates(daemon, folder, channels):
    transform = A.Compose(
        [
            A.CenterCrop(30, 30),
            A.OneOf([A.CLAHE((2, 2)), A.InvertImg(0)], p=1),
            A.ToGray(channels, p=1),
            A.MedianBlur(3, p=1),
            A.ImageCompression(quality_range=(60, 60), p=1),
            A.Normalize(0.5, 0.2),
            ToTensorV2(),
        ]
    )
    dataset = torchvision.datasets.ImageFolder(
        folder, lambda image: transform(image=np.array(image))["image"]
    )
    with stoker.torch.DataLoader(dataset, 50, strict=True) as loader:
        ((actual, _),) = loader
    assert torch.equal(actual, torch.stack([image for image, _ in dataset]))


def test_the_daemons_defaults_are_the_classes(odd):
    for name in NAMES:
        step, bare = getattr(ours, name)(p=1), getattr(ours, name)(p=1)
        bare.__dict__ = {"p": 1}
        assert all(map(np.array_equal, odd.run([step]), odd.run([bare]))), name


@pytest.mark.parametrize(
    ("transforms", "cause"),
    [
        ([A.ToGray(method="pca")], "method must be"),
        ([A.ToGray(num_output_channels=2)], "makes 2 channels"),
        ([A.ToGray(num_output_channels=1)], "one channel by chance"),
        ([A.ToGray(num_output_channels=1, p=1), A.ISONoise()], "is for colour"),
        ([A.Equalize(mask=np.ones((4, 4), np.uint8))], "has a mask"),
        ([A.Normalize(), A.Blur()], "is given floats"),
        ([A.Blur(301)], "at most 255"),
        ([A.GaussianBlur(sigma_limit=40)], "at most 255"),
    ],
)
def test_what_cannot_be_honoured_is_refused(transforms, cause):
    with pytest.raises(UntranslatableError, match=cause):
        translate(*transforms)


def test_bad_parameters_are_named(odd):
    bad = [
        (ours.RandomBrightnessContrast, "contrast_limit", (0, 1e7)),
        (ours.RGBShift, "g_shift_limit", (0, 256)),
        (ours.RandomGamma, "gamma_limit", (0, 1)),
        (ours.Solarize, "threshold_range", (0.6, 0.5)),
        (ours.Posterize, "num_bits", (1, 9)),
        (ours.Posterize, "num_bits", (1, 2, 3, 4)),
        (ours.HueSaturationValue, "val_shift_limit", (1,)),
        (ours.ColorJitter, "saturation", (-1, 1)),
        (ours.ToGray, "num_output_channels", 2),
        (ours.CLAHE, "tile_grid_size", (0, 8)),
        (ours.CLAHE, "tile_grid_size", (8, 8, 8)),
        (ours.CLAHE, "clip_limit", (0, 2)),
        (ours.Blur, "blur_limit", (3, 4)),
        (ours.MedianBlur, "blur_limit", (3, 257)),
        (ours.MotionBlur, "direction_range", (-2, 0)),
        (ours.GaussianBlur, "sigma_limit", (1, 37)),
        (ours.Sharpen, "kernel_size", 257),
        (ours.GaussNoise, "noise_scale_factor", 2),
        (ours.ISONoise, "intensity", (0, 100)),
        (ours.ImageCompression, "quality_range", (0, 50)),
    ]
    for kind, field, value in bad:
        step = kind()
        setattr(step, field, value)
        with pytest.raises(stoker.ArgumentError, match=f"{kind.__name__}.*{field}"):
            odd.run([step])
    with pytest.raises(stoker.ArgumentError, match="is for colour"):
        odd.run([ours.ISONoise()], color="gray")
    with pytest.raises(stoker.SampleError, match="a side of a WebP"):
        odd.run([stoker.ops.Resize((1, 16384)), ours.ImageCompression("webp", p=1)])


def test_the_ends_of_the_ranges_run(odd):
    most = (1e6, 1e6)
    steps = [
        ours.RandomGamma(most, p=1),
        ours.HueSaturationValue(1e6, 1e6, 1e6, p=1),
        ours.ColorJitter(most, most, most, most, p=1),
        ours.CLAHE(most, (256, 256), p=1),
        ours.GaussNoise((1, 1), (-1, 1), noise_scale_factor=1e-9, p=1),
        ours.ISONoise((1, 1), (60, 60), p=1),
        ours.Sharpen((1, 1), most, p=1),
        ours.Sharpen(method="gaussian", kernel_size=255, sigma=1e6, p=1),
        ours.GaussianBlur(0, (36, 36), p=1),
        ours.GaussianBlur(255, (0, 0), p=1),
        *[kind((255, 255), p=1) for kind in (ours.Blur, ours.MedianBlur, ours.MotionBlur)],
        ours.RandomBrightnessContrast(most, most, p=1),
    ]
    assert all((image == 255).all() for image in odd.run(steps))
