"""Albumentations' transforms that move pixels or blank them out.

Each is compared with the library's own object, which takes its random numbers from our draws.
"""

import inspect

import albumentations as A
import cv2
import numpy as np
import pytest
import scipy.stats

import helpers
import stoker
from annotating import load, make_everything, originals
from draws import Draws, uniform_field
from replaying import replay, translate
from stoker.ops import albumentations as ours
from stoker.ops._translation import UntranslatableError

pytestmark = pytest.mark.filterwarnings("ignore:ShiftScaleRotate is a special case")

# The greatest difference, and the share of a photo's values that may differ at all.
EXACT, RARELY, OFTEN, TIES = (0, 0), (1, 2e-3), (1, 0.25), (255, 2e-4)
POSITIONS = "center", "top_left", "top_right", "bottom_left", "bottom_right", "random"
POSE = {"scale": (0.6, 1.4), "translate_percent": (-0.2, 0.2), "rotate": (-180, 180)}
COLOUR = 9, 99.6, 200

CASES = [
    *[
        ("Resize", {"height": h, "width": w, "interpolation": i}, OFTEN if i == 2 else EXACT)
        for i in range(7)
        for h, w in [(32, 48), (130, 141)]
    ],
    ("Resize", {"height": 16, "width": 16, "area_for_downscale": "image"}, EXACT),
    ("RandomResizedCrop", {"size": (64, 80)}, EXACT),
    ("RandomResizedCrop", {"size": (9, 9), "scale": (0.9, 1), "ratio": (1.9, 2)}, EXACT),
    ("LongestMaxSize", {"max_size": [50, 100, 333]}, EXACT),
    ("LongestMaxSize", {"max_size_hw": (70, 90)}, EXACT),
    ("LongestMaxSize", {"max_size_hw": (None, 90)}, EXACT),
    ("SmallestMaxSize", {"max_size": 45, "area_for_downscale": "image"}, EXACT),
    ("SmallestMaxSize", {"max_size_hw": (70, 90)}, EXACT),
    ("RandomScale", {}, EXACT),
    ("RandomScale", {"scale_limit": (0.5, -0.4), "mask_interpolation": 6}, EXACT),
    ("Downscale", {}, EXACT),
    *[
        (
            "Downscale",
            {"scale_range": (0.3, 0.9), "interpolation_pair": {"downscale": i, "upscale": 1}},
            EXACT,
        )
        for i in (1, 3, 4, 6)
    ],
    ("CenterCrop", {"height": 6, "width": 7}, EXACT),
    ("CenterCrop", {"height": 50, "width": 401, "pad_if_needed": True, "fill": 7.6}, EXACT),
    ("RandomCrop", {"height": 6, "width": 7}, EXACT),
    (
        "RandomCrop",
        {"height": 50, "width": 60, "pad_if_needed": True, "pad_position": "random"},
        EXACT,
    ),
    ("Crop", {"x_min": 1, "y_min": 2, "x_max": 7, "y_max": 5}, EXACT),
    ("Crop", {"x_min": 9, "x_max": 80, "y_max": 50, "pad_if_needed": True, "fill": COLOUR}, EXACT),
    *[
        (
            "PadIfNeeded",
            {"min_height": 99, "min_width": 520, "position": at, "border_mode": k % 5},
            EXACT,
        )
        for k, at in enumerate(POSITIONS)
    ],
    ("PadIfNeeded", {"min_height": None, "pad_height_divisor": 32, "min_width": 1}, EXACT),
    *[(name, {}, EXACT) for name in ("HorizontalFlip", "VerticalFlip", "Transpose", "D4")],
    ("RandomRotate90", {}, EXACT),
    ("ShiftScaleRotate", {}, RARELY),
    ("ShiftScaleRotate", {"shift_limit_y": 0.3, "scale_limit": 0.5, "rotate_limit": 9}, RARELY),
    ("Affine", {}, EXACT),
    *[("Affine", {**POSE, "border_mode": mode, "fill": COLOUR}, RARELY) for mode in range(5)],
    *[("Affine", {**POSE, "interpolation": i, "shear": (-9, 20)}, RARELY) for i in (2, 3, 4)],
    ("Affine", {**POSE, "interpolation": 0, "fill_mask": 255}, TIES),
    ("Affine", {**POSE, "fit_output": True, "balanced_scale": True, "keep_ratio": True}, RARELY),
    ("Affine", {"translate_px": {"x": (-9, 9)}, "shear": {"y": 5}, "scale": {"y": 2}}, RARELY),
    ("Affine", {"rotate": 90, "fit_output": True}, EXACT),
    ("Rotate", {}, RARELY),
    ("Rotate", {"limit": 30, "crop_border": True, "rotate_method": "ellipse"}, RARELY),
    ("GridDistortion", {}, RARELY),
    ("GridDistortion", {"num_steps": 4, "normalized": False, "fill": 100}, RARELY),
    ("GridDistortion", {"distort_limit": 0.8, "interpolation": 4, "border_mode": 4}, (1, 5e-3)),
    ("OpticalDistortion", {}, RARELY),
    ("OpticalDistortion", {"distort_limit": 0.5, "mode": "fisheye", "border_mode": 1}, RARELY),
    ("CoarseDropout", {}, EXACT),
    ("CoarseDropout", {"hole_height_range": (2, 30), "hole_width_range": (1, 9)}, EXACT),
    ("CoarseDropout", {"num_holes_range": (3, 8), "fill": COLOUR, "fill_mask": 3}, EXACT),
    ("GridDropout", {}, EXACT),
    ("GridDropout", {"unit_size_range": (3, 6), "random_offset": False, "shift_xy": (3, 1)}, EXACT),
    ("GridDropout", {"ratio": 1, "holes_number_xy": (3, 5), "fill": 200}, EXACT),
]
NAMES = sorted({name for name, _, _ in CASES})


def cases_of(name):
    return [case[1:] for case in CASES if case[0] == name]


def noise(*sizes):
    random = np.random.default_rng(0)
    return [random.integers(0, 256, (*size, 3), np.uint8) for size in sizes]


def run(images, steps, **options):
    return [each["image"] for each in load(stoker.Arrays(images, layout="NHWC"), steps, **options)]


def theirs(name, arguments, position):
    return replay(getattr(A, name)(**arguments, p=1), Draws(0, 0, position, 0))


@pytest.fixture(scope="module")
def images(photos):
    decoded = map(helpers.decode, sorted(photos.glob("*/*"))[:2])
    return [*map(np.asarray, decoded), *noise((6, 7), (17, 33), (40, 21), (64, 96), (7, 300))]


def assert_matches(images, name, arguments, most, share):
    steps = translate(getattr(A, name)(**arguments, p=1))
    for position, (image, actual) in enumerate(zip(images, run(images, steps))):
        expected = theirs(name, arguments, position)(image=image)["image"]
        assert actual.shape == expected.shape, (arguments, position)
        error = np.abs(actual.astype(int) - expected)
        assert error.max() <= most, (arguments, position)
        assert np.count_nonzero(error) <= share * max(error.size, 30_000), (arguments, position)


@pytest.mark.parametrize("name", NAMES)
def test_pixels_are_the_librarys(daemon, images, name):
    for arguments, tolerance in cases_of(name):
        assert_matches(images, name, arguments, *tolerance)


@pytest.mark.parametrize("side", [(1, 1), (1, 9), (9, 1), (2, 3)])
def test_resizes_and_warps_of_the_smallest_images(daemon, side):
    cases = [("Resize", {"height": 5, "width": 4, "interpolation": i}) for i in range(7)]
    cases += [("Affine", {**POSE, "border_mode": k, "interpolation": 1 + k % 2}) for k in range(5)]
    (image,) = noise(side)
    for name, arguments in cases:
        (actual,) = run([image], [getattr(ours, name)(**arguments, p=1)])
        expected = theirs(name, arguments, 0)(image=image)["image"]
        assert np.abs(actual.astype(int) - expected).max() <= 1, arguments


def all_cases():
    return [getattr(ours, name)(**arguments, p=1) for name, arguments, _ in CASES]


def test_plain_c_gives_the_same_bytes_and_no_image_is_too_small(start_daemon):
    images = noise((1, 1), (1, 9), (9, 1), (2, 3), (23, 41), (64, 35)) * 60
    crops = ours.CenterCrop, ours.RandomCrop, ours.Crop
    steps = [s for s in all_cases() if type(s) not in crops or s.pad_if_needed]
    plain, fast = (
        run(images, [ours.OneOf(steps, p=1)], socket=start_daemon(**options).socket)
        for options in ({"simd": "c"}, {})
    )
    assert all(map(np.array_equal, plain, fast))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Resize", {"height": 20, "width": 30}),
        ("PadIfNeeded", {"min_height": 50, "min_width": 50, "fill": 9}),
        ("Transpose", {}),
        ("Rotate", {"fill": 9}),
        ("OpticalDistortion", {"distort_limit": (1, 1), "fill": 9}),
        ("CoarseDropout", {"fill": 9}),
    ],
)
def test_grey_images(daemon, name, arguments):
    image = noise((40, 21))[0][..., :1].copy()
    (actual,) = run([image], translate(theirs(name, arguments, 0), gray=True), color="gray")
    expected = theirs(name, arguments, 0)(image=image)["image"]
    assert np.abs(actual.astype(int) - expected).max() <= 1


@pytest.mark.parametrize("fill", ["random", "random_uniform"])
def test_random_fills_come_from_a_field(daemon, fill):
    step = A.CoarseDropout((1, 1), (4, 4), (300, 300), fill=fill, p=1)
    (actual,) = run(noise((4, 300)), translate(step))
    draws = Draws(0, 0, 0, 0)
    draws.skip(5)
    levels = (np.asarray(uniform_field(draws.bits(), 3 * 4 * 300)) * 256).astype(np.uint8)
    planes = levels.reshape(3, 4, 300) if fill == "random" else levels[:3].reshape(3, 1, 1)
    assert np.all(actual == planes.transpose(1, 2, 0))


def summary(image):
    """Numbers that move with every parameter of a step."""
    ramps = np.indices(image.shape[:2])[..., None]
    return [*image.shape[:2], image.mean(), *(np.mean(ramp * image) for ramp in ramps)]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("RandomResizedCrop", {"size": (8, 8)}),
        ("LongestMaxSize", {"max_size": [8, 12, 13]}),
        ("RandomScale", {"scale_limit": 0.5}),
        ("Downscale", {"scale_range": (0.2, 0.9)}),
        ("RandomCrop", {"height": 30, "width": 9, "pad_if_needed": True, "pad_position": "random"}),
        ("Affine", {**POSE, "shear": (-20, 20), "balanced_scale": True}),
        ("OpticalDistortion", {"distort_limit": 0.5}),
        *[(name, {}) for name in ("HorizontalFlip", "RandomRotate90", "D4", "ShiftScaleRotate")],
        *[(name, {}) for name in ("Rotate", "GridDistortion", "CoarseDropout", "GridDropout")],
    ],
)
def test_distributions_are_the_librarys(daemon, name, arguments):
    image = cv2.resize(noise((3, 3))[0], (31, 23))
    transform = A.Compose([getattr(A, name)(**arguments)], seed=0)
    expected = [summary(transform(image=image)["image"]) for _ in range(400)]
    actual = list(map(summary, run([image] * 400, translate(transform), batch_size=100)))
    assert scipy.stats.ks_2samp(actual, expected, method="asymp").pvalue.min() > 1e-3


@pytest.mark.parametrize("method", ["mask", "direct"])
@pytest.mark.parametrize("name", ["GridDistortion", "OpticalDistortion"])
def test_distortions_find_their_targets_as_the_library_does(daemon, tmp_path, name, method):
    arguments = {"distort_limit": 0.6, "keypoint_remapping_method": method, "fill_mask": 255}
    dataset = make_everything(tmp_path).subset([0])
    (before,), (after,) = originals(dataset), load(dataset, translate(theirs(name, arguments, 0)))
    image, size = after["image"], np.tile(after["image"].shape[1::-1], 2)
    moved = theirs(name, arguments, 0)(
        image=image, mask=before["mask"].astype(np.uint8), bboxes=before["boxes"] / size
    )
    assert np.array_equal(after["mask"], moved["mask"])
    assert np.allclose(after["boxes"], moved["bboxes"] * size, atol=1e-3)
    labelled = before["keypoints"][..., 2] > 0
    for point, actual in zip(before["keypoints"][labelled], after["keypoints"][labelled]):
        found = theirs(name, arguments, 0)(image=image, keypoints=point[None])["keypoints"]
        assert np.array_equal(actual, found[0]) if len(found) else actual[2] == 0


@pytest.mark.parametrize("name", NAMES)
def test_arguments_and_defaults_are_the_librarys(name):
    mine, source = (inspect.signature(getattr(each, name)).parameters for each in (ours, A))
    assert list(mine) == [each for each in source if each != "self"]
    for arguments, _ in cases_of(name):
        (translated,) = translate(getattr(A, name)(**arguments))
        native = getattr(ours, name)(**arguments)
        if name == "Affine" and not {"translate_px", "translate_percent"} & set(arguments):
            native = ours.Affine(**arguments, translate_px=0)
        assert native._message() == translated._message()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ours.Resize(0, 5), "Resize: size must be 1 to 65535, not 0"),
        (lambda: ours.Resize(5, 5, 7), r"interpolation must be a cv2.INTER_\* constant, not 7"),
        (lambda: ours.RandomResizedCrop((5, 5), ratio=(0, 1)), "ratio must be"),
        (ours.LongestMaxSize, "it needs either max_size, or max_size_hw"),
        (lambda: ours.SmallestMaxSize(5, (5, 5)), "it needs either max_size, or max_size_hw"),
        (lambda: ours.SmallestMaxSize([5, -1]), "max_size must be between 1 and 65535"),
        (lambda: ours.RandomScale(2), "scale_limit must be"),
        (lambda: ours.RandomScale((9999, 9999), p=1), "a side must be 1 to 65535"),
        (lambda: ours.Downscale((0.5, 2)), "scale_range must be"),
        (lambda: ours.Downscale(interpolation_pair={"upscale": 1}), "interpolation_pair must be"),
        (lambda: ours.RandomCrop(9, 99), "needs 99 x 9 pixels, and the image has 21 x 40"),
        (lambda: ours.Compose([ours.Resize(8, 8), ours.Crop()]), "Crop: the crop needs 1024"),
        (lambda: ours.Crop(5, 0, 5, 9), "x_min must be between 0 and 4"),
        (lambda: ours.CenterCrop(5, 5, pad_position="left"), "not a known PadPosition"),
        (lambda: ours.PadIfNeeded(pad_width_divisor=8), "one of min_width and pad_width_divisor"),
        (lambda: ours.PadIfNeeded(-1), "min_height and pad_height_divisor must be 1 to"),
        (lambda: ours.PadIfNeeded(fill=256), "fill must be 0 to 255"),
        (lambda: ours.PadIfNeeded(border_mode=5), r"border_mode must be a cv2.BORDER_\*"),
        (lambda: ours.Affine(1, 0.1, 3), "translate_percent or translate_px, not both"),
        (lambda: ours.Affine({"x": 2}, keep_ratio=True), "keep_ratio needs the same scale"),
        (lambda: ours.Affine({"z": 2}), 'a dict of "x" and "y"'),
        (lambda: ours.Affine(shear=90, fit_output=True, p=1), "a side must be 1 to 65535"),
        (lambda: ours.Rotate(1e9), "limit must be"),
        (lambda: ours.Rotate(interpolation=cv2.INTER_LINEAR_EXACT), "for resizes only"),
        (lambda: ours.GridDistortion(0), "num_steps must be between 1 and 1024"),
        (lambda: ours.OpticalDistortion(mode="pinhole"), "not a known Mode"),
        (lambda: ours.CoarseDropout((0, 2)), "num_holes_range must be"),
        (lambda: ours.GridDropout(unit_size_range=(1, 4)), "unit_size_range must be"),
        (lambda: ours.GridDropout(holes_number_xy=(0, 4)), "holes_number_xy must be"),
        (lambda: ours.D4(p=2), "p must be between 0 and 1"),
    ],
)
def test_bad_parameters_are_named(daemon, make, cause):
    with pytest.raises(stoker.Error, match=cause):
        run(noise((40, 21)), [make()])


def test_extreme_parameters_make_an_image(daemon):
    steps = [
        ours.Affine(scale=0, p=1),
        ours.Affine(scale=1e-300, interpolation="lanczos4", border_mode="wrap", p=1),
        ours.Affine(translate_percent=1e6, shear=90, border_mode="reflect", p=1),
        ours.GridDistortion(1024, (-1, -1), p=1),
        ours.OpticalDistortion(1e6, "cubic", border_mode="reflect_101", p=1),
        ours.Downscale((0, 0), {"downscale": "area", "upscale": "cubic"}, p=1),
        ours.CoarseDropout((9, 9), (99, 1e6), (0, 1e6), p=1),
        ours.GridDropout(holes_number_xy=(65535, 65535), p=1),
    ]
    assert run(noise((40, 21)), steps)[0].shape == (40, 21, 3)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (A.Resize(8, 8, mask_interpolation=1), "mask_interpolation must be nearest"),
        (A.Resize(8, 8, area_for_downscale="image_mask"), "masks are resized by nearest"),
        (A.Rotate(mask_interpolation=1), "mask_interpolation must be nearest"),
        (A.Rotate(fill_mask=(1, 2, 3)), "fill_mask must have 1 values"),
        (A.Rotate(fill=-1), "fill must be 0 to 255"),
        (A.CoarseDropout(fill="inpaint_ns"), "fill must be levels"),
    ],
)
def test_what_cannot_be_honoured_is_refused(step, cause):
    with pytest.raises(UntranslatableError, match=cause):
        translate(step)
