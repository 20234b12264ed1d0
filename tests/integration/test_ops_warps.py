"""RandomAffine, RandomRotation, RandomPerspective and ElasticTransform."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import annotating
import augmenting
import helpers
import stoker
from augmenting_geometry import (
    Source,
    assert_alike,
    assert_translates,
    odd_images,
    streams,
    translated,
)
from draws import Draws, uniform_field
from stoker import ops

images = pytest.fixture(odd_images, name="images")

F = v2.functional
FILTERS = [v1.InterpolationMode(name) for name in ("nearest", "bilinear", "bicubic")]
FILL = (200, 30, 90)


def draw_affine(draws, step, width, height):
    angle = draws.uniform(*step.degrees)
    shares = step.translate or (0, 0)
    shift = [round(draws.uniform(-s * n, s * n)) for s, n in zip(shares, (width, height))]
    scale = draws.uniform(*(step.scale or (1, 1)))
    shear = [*(step.shear or ()), 0, 0, 0, 0]
    return angle, shift, scale, [draws.uniform(*shear[:2]), draws.uniform(*shear[2:4])]


def draw_corners(draws, distortion, width, height):
    start = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
    most = int(distortion * (width // 2)), int(distortion * (height // 2))
    inwards = [(1, 1), (-1, 1), (-1, -1), (1, -1)]
    return start, [
        [corner[axis] + way[axis] * draws.between(0, most[axis]) for axis in (0, 1)]
        for corner, way in zip(start, inwards)
    ]


def replay(step, image, draws):
    """What torchvision's `step` makes of an image, given our draws."""
    functional = F if isinstance(step, v2.Transform) else v1.functional
    height, width = F.get_size(image)
    options = {"interpolation": step.interpolation, "fill": step.fill}
    if type(step).__name__ == "RandomAffine":
        drawn = draw_affine(draws, step, width, height)
        return functional.affine(image, *drawn, center=step.center, **options)
    if type(step).__name__ == "RandomRotation":
        angle = draws.uniform(*step.degrees)
        return functional.rotate(image, angle, expand=step.expand, center=step.center, **options)
    if not draws.chance(step.p) or min(width, height) == 1:
        return image
    corners = draw_corners(draws, step.distortion_scale, width, height)
    return functional.perspective(image, *corners, **options)


def warps(module, interpolation):
    options = {"interpolation": interpolation, "fill": FILL}
    return [
        module.RandomAffine(180, (0.2, 0.4), (0.5, 2), (-20, 30, -10, 15), **options),
        module.RandomAffine(0, shear=20, center=(3, 4.5), **options),
        module.RandomAffine(0, (0.7, 0.7), **options),
        module.RandomAffine(0, (0.1, 0.1), (0.6, 1.7), interpolation=interpolation),
        module.RandomRotation(400, **options),
        module.RandomRotation(90, expand=True, **options),
        module.RandomRotation(50, expand=True, center=(10, 2), **options),
        v2.RandomRotation((-90, -90), expand=True, **options),
        module.RandomRotation((180, 180), **options),
        module.RandomPerspective(0.7, p=0.8, **options),
    ]


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("module", [v1, v2])
def test_warps_are_pillows(images, module, interpolation):
    """The last bit of a sine, or of a solved coefficient, can tip a level that is exactly whole."""
    for seed, step in enumerate(warps(module, interpolation)):
        source = Source(images, lambda image, draws, s=step: replay(s, image, draws(0)))
        errors = source.errors(translated(step), seed=seed)
        assert errors.max() <= (interpolation != FILTERS[0])
        assert np.mean(errors > 0) < 5e-4


@pytest.mark.parametrize("interpolation", FILTERS)
def test_photos_are_warped_as_by_pillow(daemon, photos, interpolation):
    for step in warps(v2, interpolation)[0:10:3] + warps(v1, interpolation)[5:6]:
        augmenting.Images(photos, 2).assert_matches(
            translated(step), lambda image, draws, s=step: replay(s, image, draws(0))
        )


def test_nearest_leaves_fixed_point_where_pillow_does(images):
    step = v2.RandomAffine(3, scale=(0.9, 1.1))
    images.assert_matches(
        [ops.Resize((4, 33000), "nearest"), *translated(step)],
        lambda image, draws: replay(step, image.resize((33000, 4), Image.NEAREST), draws(0)),
    )


@pytest.mark.parametrize("module", [v1, v2])
def test_tensors_are_sampled_as_by_torchvision(images, module):
    nearest = warps(module, FILTERS[0])
    unfaded = v2.RandomRotation(40, FILTERS[1], fill=None)
    for step in [*warps(module, FILTERS[1]), unfaded, nearest[0], nearest[5], nearest[9]]:
        errors = Source(images, lambda image, draws, s=step: replay(s, image, draws(0))).errors(
            translated(v2.ToImage(), step), tensor=True
        )
        assert np.mean(errors > 0) < 2e-3
        assert step in nearest or errors.max() <= 1


def test_grey_images_are_warped(images):
    step = v2.RandomRotation(50, FILTERS[2], fill=77)
    steps = translated(step)
    grey = iter(images.run([], color="gray"))
    images.assert_matches(
        steps,
        lambda _, draws: replay(step, Image.fromarray(next(grey)[..., 0]), draws(0)),
        color="gray",
    )


def test_parameters_are_as_likely_as_torchvisions():
    step = v1.RandomAffine((-5, 20), (0.1, 0.3), (0.5, 2), (-20, 30, -10, 15))
    arguments = step.degrees, step.translate, step.scale, step.shear, [40, 30]
    augmenting.seed_libraries(0)
    assert_alike(
        [np.hstack(draw_affine(draws, step, 40, 30)) for draws in streams()],
        [np.hstack(step.get_params(*arguments)) for _ in streams()],
    )
    assert_alike(
        [[draws.uniform(-5, 20)] for draws in streams()],
        [[v1.RandomRotation.get_params([-5, 20])] for _ in streams()],
    )
    assert_alike(
        [np.ravel(draw_corners(draws, 0.6, 21, 30)[1]) for draws in streams()],
        [np.ravel(v1.RandomPerspective.get_params(21, 30, 0.6)[1]) for _ in streams()],
    )


def lend_noise(monkeypatch, draws, image):
    def rand(*_):
        field = uniform_field(draws.bits(), image.height * image.width)
        return torch.tensor(field).float().view(1, 1, image.height, image.width)

    monkeypatch.setattr(torch, "rand", rand)


@pytest.mark.parametrize(
    "step",
    [
        v1.ElasticTransform(fill=FILL),
        v2.ElasticTransform((90, 20), (1.5, 3.1), fill=None),
        v2.ElasticTransform(3, 0),
        v2.ElasticTransform(interpolation=FILTERS[0]),
    ],
)
def test_elastic_is_torchvisions_given_the_same_noise(daemon, folder, photos, monkeypatch, step):
    def reference(image, draws):
        lend_noise(monkeypatch, draws(0), image)
        return step(image)

    # torchvision takes seconds to blur the noise for a photo.
    source = augmenting.Images(photos if step.sigma[0] == 0 else folder, 2)
    errors = Source(source, reference).errors(translated(step))
    assert np.mean(errors > 0) < 2e-3
    assert step.interpolation == FILTERS[0] or errors.max() <= 1


def test_elastic_moves_targets_as_torchvision_does(daemon, tmp_path, monkeypatch):
    dataset = annotating.make_everything(tmp_path).subset([0])
    step = v2.ElasticTransform(120, 2, fill={tv_tensors.Mask: 201, "others": 0})
    (original,), (ours,) = annotating.originals(dataset), annotating.load(dataset, translated(step))
    image = helpers.decode(dataset.path(0))
    lend_noise(monkeypatch, Draws(0, 0, 0, 0), image)
    size = {"canvas_size": (image.height, image.width)}
    _, boxes, keypoints, mask = step(
        image,
        tv_tensors.BoundingBoxes(original["boxes"], format="XYXY", **size),
        tv_tensors.KeyPoints(original["keypoints"][:, :-1, :2].copy(), **size),
        tv_tensors.Mask(original["mask"]),
    )
    assert np.allclose(ours["boxes"], boxes, atol=1e-3)
    assert np.allclose(ours["keypoints"][:, :-1, :2], keypoints, atol=1e-3)
    assert np.mean(ours["mask"] != mask.numpy()) < 1e-3


def test_plain_c_gives_the_same_bytes(images, start_daemon):
    steps = [
        *(ops.RandomAffine(30, shear=9, interpolation=each, fill=FILL) for each in FILTERS),
        ops.RandomPerspective(1, p=1),
        ops.ElasticTransform(),
    ]
    plain = images.run(steps, socket=start_daemon(simd="c").socket)
    assert all(map(np.array_equal, plain, images.run(steps)))


def test_warps_translate(daemon, folder):
    fills = {Image.Image: FILL, tv_tensors.Mask: 255, "others": 9}
    affine = v2.RandomAffine((20, 20), fill=fills)
    assert_translates(folder, affine, v1.RandomRotation((7, 7)), v2.RandomPerspective(p=0))
    assert translated(affine) == [ops.RandomAffine((20, 20), fill=FILL, mask_fill=255)]
    affine = v2.RandomAffine(0, fill={tv_tensors.Image: 1, torch.Tensor: 2})
    assert translated(v2.ToImage(), affine)[0].fill == (1,)
    assert translated(v2.PILToTensor(), affine)[0].fill == (2,)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([v1.ToTensor(), v1.RandomRotation(3)], "is given floats"),
        ([v2.ToImage(), v2.RandomRotation(3, FILTERS[2])], "has bicubic interpolation"),
        ([v2.ElasticTransform(interpolation=FILTERS[2])], "has bicubic interpolation"),
        ([v2.RandomAffine(3, fill=300)], "a fill that is not a level"),
        ([v1.PILToTensor(), v1.RandomRotation((90, 90), expand=True)], "a right angle"),
        ([v1.RandomPerspective(1.5)], "distortion_scale outside"),
    ],
)
def test_what_does_not_translate_is_named(steps, cause):
    with pytest.raises(stoker.Error, match=cause):
        translated(*steps)


def test_bad_parameters_are_named(images):
    for step, cause in [
        (ops.RandomAffine((2, 1)), "degrees must be"),
        (ops.RandomAffine(0, translate=(0, 2)), "translate must be between 0 and 1"),
        (ops.RandomAffine(0, scale=(0, 1)), "scale must be"),
        (ops.RandomAffine(0, shear=(0, 1, 5, 4)), "shear must be"),
        (ops.RandomRotation(1, center=(0, 1e9)), "center must be"),
        (ops.RandomRotation(1, "lanczos"), "must be nearest, bilinear or bicubic"),
        (ops.RandomPerspective(1.1), "distortion_scale must be"),
        (ops.RandomPerspective(fill=256), "fill must be"),
        (ops.ElasticTransform(sigma=(0, 1)), "sigma must be 0 both ways"),
        (ops.ElasticTransform(sigma=101), "sigma must be between"),
        (ops.ElasticTransform(interpolation="bicubic"), "must be nearest or bilinear"),
    ]:
        with pytest.raises(stoker.Error, match=cause):
            images.run([step])


def test_extreme_parameters_leave_the_fill(images):
    for interpolation in FILTERS:
        for step in [
            ops.RandomAffine((9, 9), scale=(1e-6, 1e-6), center=(-1e6, 1e6)),
            ops.RandomAffine(0, shear=(90, 90, 90, 90), center=(-1, -1)),
        ]:
            step.interpolation, step.fill = interpolation.value, (7,)
            assert all((image == 7).all() for image in images.run([step]))
