"""Targets under random chains of torchvision's steps, beside torchvision's own."""

import functools

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

import stoker
from annotating import (
    assert_close,
    assert_masks_agree,
    load,
    make_coco,
    make_everything,
    originals,
    sides,
    translate,
    twice,
)
from augmenting import seed_libraries
from draws import Draws
from stoker import ops


def fill(random):
    return {tv_tensors.Mask: int(random.choice([0, 201, 255])), "others": 9}


def random_crop(step, draws, height, width):
    left, right, top, bottom = step.padding or [0] * 4
    down = max(step.size[0] - height - top - bottom, 0)
    across = max(step.size[1] - width - left - right, 0)
    padding = [left + across, top + down, right + across, bottom + down]
    y, x = draws.crop(height + sum(padding[1::2]), width + sum(padding[::2]), *step.size)
    area = {"top": y, "left": x, "height": step.size[0], "width": step.size[1]}
    return {"needs_crop": True, "needs_pad": any(padding), "padding": padding, **area}


def resized_crop(step, draws, height, width):
    area = draws.resized_crop(height, width, step.scale, step.ratio)
    return dict(zip(("top", "left", "height", "width"), area))


def perspective(step, draws, height, width):
    draws.skip(1)
    corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
    most = [int(step.distortion_scale * (side // 2)) for side in (width, height)]
    pulled = [[abs(at - draws.between(0, m)) for at, m in zip(each, most)] for each in corners]
    return {"coefficients": v2._geometry._get_perspective_coeffs(corners, pulled)}


def zoom_out(step, draws, height, width):
    draws.skip(1)
    growth = torch.tensor(draws.uniform(*step.side_range))
    across, down = (int(side * growth) - side for side in (width, height))
    left, top = draws.below(across), draws.below(down)
    return {"padding": [left, top, across - left, down - top]}


def one_size(side):
    return v2.RandomResize(side, side + 1)


# The parameters that the daemon draws for steps whose ranges cannot be closed.
REPLAYS = {
    v2.RandomCrop: random_crop,
    v2.RandomResizedCrop: resized_crop,
    v2.RandomPerspective: perspective,
    v2.RandomZoomOut: zoom_out,
}

UPRIGHT = [
    lambda r: v2.Resize(sides(r)),
    lambda r: v2.Resize(sides(r)[0]),
    lambda r: v2.CenterCrop(sides(r)),
    lambda r: v2.RandomHorizontalFlip(1),
    lambda r: v2.RandomVerticalFlip(1),
    lambda r: v2.RandomCrop(sides(r), int(r.integers(9)) or None, True, fill(r)),
    lambda r: v2.RandomResizedCrop(sides(r), (0.3, 1)),
    lambda r: v2.Pad(r.integers(0, 20, 4).tolist(), fill(r)),
    lambda r: v2.ScaleJitter(tuple(sides(r)), twice(r.uniform(0.8, 1.5))),
    lambda r: v2.RandomShortestSize(sides(r)[0], 150),
    lambda r: one_size(sides(r)[0]),
    lambda r: v2.RandomZoomOut(fill(r), (1, 2), p=1),
    lambda r: v2.SanitizeBoundingBoxes(r.uniform(1, 15), r.uniform(1, 300), lambda s: s["places"]),
    lambda r: v2.ClampBoundingBoxes(),
]

WARPS = [
    lambda r: v2.RandomRotation(twice(r.uniform(-180, 180)), expand=r.random() < 0.5, fill=fill(r)),
    lambda r: v2.RandomRotation(twice(r.uniform(-40, 40)), center=sides(r), fill=fill(r)),
    lambda r: v2.RandomAffine(
        twice(r.uniform(-60, 60)),
        scale=twice(r.uniform(0.6, 1.5)),
        shear=[*twice(r.uniform(-20, 20)), *twice(r.uniform(-20, 20))],
        fill=fill(r),
    ),
    lambda r: v2.RandomPerspective(0.4, 1, fill=fill(r)),
]


def as_torchvision(sample, image):
    size = image.height, image.width
    found = {
        "image": image,
        "boxes": tv_tensors.BoundingBoxes(sample["boxes"], format="XYXY", canvas_size=size),
        "keypoints": tv_tensors.KeyPoints(sample["keypoints"][:, :-1, :2].copy(), canvas_size=size),
        "places": torch.arange(len(sample["boxes"])),
    }
    return found | {name: tv_tensors.Mask(sample[name]) for name in {"mask", "masks"} & set(sample)}


def run_torchvision(chain, ordinals, sample, draws):
    for step, ordinal in zip(chain, ordinals):
        if type(step) in REPLAYS:
            size = functional.get_size(sample["image"])
            params = REPLAYS[type(step)](step, draws(ordinal), *size)
            moved = {
                name: step.transform(sample[name], params) for name in sample.keys() - {"places"}
            }
            sample = sample | moved
        elif type(step) is v2.SanitizeBoundingBoxes:  # it would take the rows of a mask for objects
            # And it would remove a box that a resize has rounded to just beyond the edge.
            sample = v2.ClampBoundingBoxes()(sample)
            sample = sample | step({name: sample[name] for name in sample.keys() - {"mask"}})
        else:
            sample = step(sample)
        if sample["boxes"].canvas_size != sample["image"].size[::-1]:
            return None  # with expand=True, Pillow and torchvision can arrive at different sizes
    return sample


@pytest.mark.parametrize("makers", [UPRIGHT, UPRIGHT + 2 * WARPS], ids=["upright", "warped"])
@pytest.mark.parametrize("make", [make_coco, make_everything])
def test_random_chains(daemon, tmp_path, make, makers):
    dataset = make(tmp_path).subset([0, 1])
    samples = originals(dataset)
    for seed in range(40):
        random = np.random.default_rng(seed)
        chain = [maker(random) for maker in random.choice(makers, random.integers(1, 7))]
        steps, ordinals = translate(chain)
        for position, ours in enumerate(load(dataset, steps, seed=seed)):
            original = samples[position]
            with Image.open(dataset.path(position)) as image:
                draws = functools.partial(Draws, seed, 0, position)
                theirs = run_torchvision(chain, ordinals, as_torchvision(original, image), draws)
            if theirs is None:
                assert makers is not UPRIGHT
                continue
            kept = theirs["places"].numpy()
            assert_close(ours["boxes"], theirs["boxes"], chain)
            assert_close(ours["keypoints"][:, :-1, :2], theirs["keypoints"][kept], chain)
            assert not ours["keypoints"][:, -1].any()
            if "mask" in ours:
                assert ours["places"].tolist() == kept.tolist()
                assert set(np.unique(ours["mask"])) <= {*range(0, 200, 2), 201, 255}
                # CenterCrop has no fill to translate, so it pads with the ignore value.
                same = [np.where(mask == 255, 0, mask) for mask in (ours["mask"], theirs["mask"])]
                assert_masks_agree(*same, makers is not UPRIGHT, chain)
            else:
                assert np.array_equal(ours["labels"], original["labels"][kept])
                assert_masks_agree(
                    ours["masks"], theirs["masks"] == 1, makers is not UPRIGHT, chain
                )


def test_a_keypoint_that_was_cut_off_stays_invisible(daemon, folder):
    images = stoker.ImageFolder(folder).subset([0])
    width, height = Image.open(images.path(0)).size
    dataset = images.annotate(keypoints=[[[[1, 1, 2], [width / 2, height / 2, 2]]]])
    (sample,) = load(dataset, [ops.CenterCrop(8), ops.CenterCrop(1000)])
    assert sample["keypoints"][0, :, 2].tolist() == [0, 2]


@pytest.mark.parametrize("name", ["XYWH", "CXCYWH"])
def test_formats_of_boxes(daemon, tmp_path, name):
    dataset, chain = make_coco(tmp_path), [v2.ConvertBoundingBoxFormat(name), v2.CenterCrop(50)]
    theirs = v2.Compose(chain)(as_torchvision(originals(dataset)[0], Image.open(dataset.path(0))))
    assert_close(load(dataset, translate(chain)[0])[0]["boxes"], theirs["boxes"], chain)


@pytest.mark.parametrize("arguments", [(), (0.4, 0.9, 0.8, 1.6, [0.25, 0.4], 5)])
def test_iou_crop_has_torchvisions_distribution(daemon, tmp_path, arguments):
    dataset, step = make_coco(tmp_path).subset([0] * 250), v2.RandomIoUCrop(*arguments)
    image = Image.open(dataset.path(0))
    boxes = as_torchvision(originals(dataset.subset([0]))[0], image)["boxes"]
    seed_libraries(0)
    theirs = [step(image, boxes) for _ in range(len(dataset))]
    theirs = np.array([[*crop.size[::-1], *moved.ravel().tolist()] for crop, moved in theirs])
    ours = load(dataset, translate([step])[0], targets=["boxes"], batch_size=100)
    ours = np.array([[*each["image"].shape[:2], *each["boxes"].ravel()] for each in ours])
    for column in range(ours.shape[1]):
        values = (each[:, column].round(2) for each in (ours, theirs))
        assert stats.ks_2samp(*values, method="asymp").pvalue > 1e-3, column


def test_iou_crop_gives_up_where_torchvision_would_not(daemon, tmp_path):
    samples = load(make_coco(tmp_path), [ops.RandomIoUCrop(sampler_options=[0.999])])
    assert [each["image"].shape[:2] for each in samples] == [(64, 97), (83, 60), (72, 72)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ops.RandomIoUCrop(max_scale=2), "scale must be"),
        (lambda: ops.RandomIoUCrop(trials=10**6), "trials must be"),
        (lambda: ops.RandomIoUCrop(sampler_options=[]), "empty"),
        (lambda: ops.RandomIoUCrop(sampler_options=[0] * 99), "number of sampler_options"),
        (lambda: ops.SanitizeBoundingBoxes(0.5), "min_size must be"),
        (lambda: ops.SanitizeBoundingBoxes(min_area=0), "at least 1"),
        (lambda: ops.ConvertBoundingBoxFormat("XYWHR"), "format must be"),
    ],
)
def test_bad_parameters(daemon, tmp_path, make, message):
    with pytest.raises(stoker.ArgumentError, match=message):
        load(make_coco(tmp_path), [make()])
