"""Targets under random chains of Albumentations' steps, beside Albumentations' own."""

import albumentations as alb
import cv2
import numpy as np
import pytest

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
from draws import Draws
from stoker import ops

MIRRORS = cv2.BORDER_REFLECT, cv2.BORDER_REFLECT_101


def outside(random, modes):
    return {"border_mode": int(random.choice(modes)), "fill_mask": int(random.choice([0, 201]))}


def upright(r, modes):
    left, top = r.integers(0, 15, 2).tolist()
    return [
        lambda: alb.Resize(*sides(r)),
        lambda: alb.LongestMaxSize(sides(r)[0] + 40),
        lambda: alb.SmallestMaxSize(sides(r)[0]),
        lambda: alb.RandomScale(twice(r.uniform(-0.3, 0.5)), p=1),
        lambda: alb.HorizontalFlip(p=1),
        lambda: alb.VerticalFlip(p=1),
        lambda: alb.Transpose(p=1),
        lambda: alb.Transpose(p=0),
        lambda: alb.CenterCrop(*sides(r), pad_if_needed=True, **outside(r, modes)),
        lambda: alb.Crop(left, top, left + 25, top + 25, pad_if_needed=True),
        lambda: alb.PadIfNeeded(*sides(r), **outside(r, modes)),
    ]


def warps(r, modes):
    shift, angle, scale = (twice(r.uniform(*ends)) for ends in [(-0.2, 0.2), (-90, 90), (0.7, 1.4)])
    method = str(r.choice(["largest_box", "ellipse"]))
    common = {"rotate_method": method, "p": 1, **outside(r, modes)}
    shear = twice(r.uniform(-15, 15))
    return [
        lambda: alb.Affine(scale, shift, rotate=angle, shear=shear, **common),
        lambda: alb.Affine(scale, rotate=angle, fit_output=True, **common),
        lambda: alb.Rotate(angle, **common),
        lambda: alb.Rotate(angle, crop_border=True, **common),
        lambda: alb.ShiftScaleRotate(shift, twice(scale[0] - 1), angle, **common),
    ]


def box_rules(r):
    limits = {"min_area": 300, "min_visibility": 0.9, "min_width": 15, "min_height": 15}
    # The library keeps an empty box for one more step, which a rotation then makes a real one.
    rules = {"min_area": 0.01}
    rules |= {name: r.uniform(0, most) for name, most in limits.items() if r.random() < 0.4}
    return rules | ({"max_accept_ratio": r.uniform(1.5, 4)} if r.random() < 0.2 else {})


def replay(step, draws):
    """Gives a step whose range cannot be closed the daemon's choice."""
    if type(step) is alb.D4:
        element = ["e", "r90", "r180", "r270", "v", "hvt", "h", "t"][draws.below(8)]
        step.get_params = lambda: {"group_element": element}
    elif type(step) is alb.RandomRotate90:
        factor = draws.below(4)
        step.get_params = lambda: {"factor": factor}


def compare(dataset, make_chain, seed, warped=False):
    rules = box_rules(np.random.default_rng(seed))

    def compose():
        boxes = alb.BboxParams("pascal_voc", ["places"], **rules)
        return alb.Compose(make_chain(np.random.default_rng(seed)), boxes, alb.KeypointParams("xy"))

    chain = compose()
    steps = translate([chain])[0]
    # Albumentations keeps the keypoints of an object whose box it removes.
    points = load(dataset, steps, seed=seed, targets=["keypoints"])
    samples = zip(originals(dataset), load(dataset, steps, seed=seed), points)
    for position, (original, ours, alone) in enumerate(samples):
        chain = compose()
        replay(chain.transforms[0], Draws(seed, 0, position, 0))
        theirs = chain(
            image=np.zeros((*original["mask"].shape, 3), np.uint8),
            mask=original["mask"],
            bboxes=original["boxes"],
            places=original["places"].tolist(),
            keypoints=original["keypoints"][:, :-1, :2].reshape(-1, 2),
        )
        assert ours["places"].tolist() == list(theirs["places"]), chain
        assert_close(ours["boxes"], np.reshape(theirs["bboxes"], (-1, 4)), chain)
        visible = alone["keypoints"][alone["keypoints"][..., 2] > 0]
        assert_close(visible[:, :2], np.reshape(theirs["keypoints"], (-1, 2)), chain)
        assert_masks_agree(ours["mask"], theirs["mask"], warped, chain)
        assert set(np.unique(ours["mask"])) <= {*range(0, 200, 2), 201}


@pytest.fixture
def dataset(daemon, tmp_path):
    return make_everything(tmp_path).subset([0, 1])


@pytest.mark.filterwarnings("ignore:ShiftScaleRotate is a special case")
@pytest.mark.parametrize("modes", [(cv2.BORDER_CONSTANT, cv2.BORDER_REPLICATE), MIRRORS])
@pytest.mark.parametrize("warped", [False, True])
def test_random_chains(dataset, warped, modes):
    def make_chain(random):
        chain = [[alb.D4, alb.RandomRotate90, alb.NoOp][random.integers(3)](p=1)]
        for _ in range(random.integers(1, 5)):
            steps = (warps if warped and random.random() < 0.5 else upright)(random, modes)
            chain.append(steps[random.integers(len(steps))]())
        return chain

    for seed in range(25):
        compare(dataset, make_chain, seed, warped)


@pytest.mark.parametrize("method", ["mask", "direct"])
def test_distortions(dataset, method):
    def make_chain(random):
        common = {"keypoint_remapping_method": method, "p": 1}
        grid = alb.GridDistortion(4, twice(random.uniform(-0.3, 0.3)), normalized=False, **common)
        lens = alb.OpticalDistortion(twice(random.uniform(-0.3, 0.3)), **common)
        return [alb.HorizontalFlip(p=1), grid if random.random() < 0.5 else lens]

    # On the mask that the library paints keypoints on, those of the other image cover one another.
    for seed in range(6):
        compare(dataset.subset([0]), make_chain, seed, warped=True)


@pytest.mark.parametrize("fill_mask", [None, 201])
def test_holes(dataset, fill_mask):
    def make_chain(random):
        ratio, shift = random.uniform(0.3, 0.9), tuple(random.integers(0, 5, 2).tolist())
        holes = alb.GridDropout(
            ratio, False, holes_number_xy=(2, 2), shift_xy=shift, fill_mask=fill_mask, p=1
        )
        return [alb.Resize(60, 80), holes, alb.Transpose(p=1)]

    for seed in range(8):
        compare(dataset, make_chain, seed)


@pytest.mark.parametrize("name", ["coco", "yolo", "albumentations"])
def test_formats_of_boxes_hold_even_if_no_step_runs(dataset, name):
    rules = ops.albumentations.BboxParams(name)
    steps = ops.albumentations.Compose([ops.albumentations.Transpose(p=1)], rules, p=0)
    shape, boxes = {"height": 64, "width": 97}, dataset.columns["boxes"][0]
    theirs = boxes / np.float32([97, 64, 97, 64])
    if name != "albumentations":
        theirs = alb.core.bbox_utils.convert_bboxes_from_albumentations(theirs, name, shape)
    assert np.allclose(load(dataset, [steps])[0]["boxes"], theirs, atol=1e-4)


def test_rules_can_wait_until_the_end(dataset):
    there_and_back = [ops.albumentations.CenterCrop(4, 4), ops.albumentations.PadIfNeeded(64, 98)]

    def run(**options):
        rules = (
            ops.albumentations.BboxParams(**options),
            ops.albumentations.KeypointParams(**options),
        )
        return load(dataset.subset([0]), [*rules, *there_and_back])[0]

    late = run(check_each_transform=False)
    assert_close(late["boxes"], dataset.columns["boxes"][0] + [1, 0, 1, 0], there_and_back)
    assert late["keypoints"][:, :-1, 2].all() and len(run()["boxes"]) < len(late["boxes"])
    steps = [ops.albumentations.KeypointParams(remove_invisible=False), there_and_back[0]]
    assert load(dataset, steps, targets=["keypoints"])[0]["keypoints"][:, :-1, 2].all()


def test_an_objects_mask_and_area_go_with_it(daemon, tmp_path):
    coco = make_coco(tmp_path).subset([1])
    steps = [ops.albumentations.PadIfNeeded(200, 200), ops.albumentations.Rotate((45, 45), p=1)]
    (ours,) = load(coco, [ops.albumentations.BboxParams(min_area=700), *steps])
    kept = np.prod(np.diff(coco.columns["boxes"][0].reshape(-1, 2, 2), axis=1), (1, 2)) >= 700
    assert 0 < kept.sum() < len(kept)
    assert np.allclose(ours["area"], coco.columns["area"][0][kept], rtol=1e-4)
    pixels = ours["masks"].sum(axis=(1, 2)), coco.columns["masks"][0][kept].sum(axis=(1, 2))
    assert np.allclose(*pixels, rtol=0.1)


def test_bad_parameters(dataset):
    for rules, message in [({"min_visibility": 2}, "min_visibility"), ({"format": "x"}, "format")]:
        with pytest.raises(stoker.ArgumentError, match=message):
            load(dataset, [ops.albumentations.BboxParams(**rules)])
    with pytest.raises(stoker.UnsupportedError, match='must be "xy"'):
        translate([alb.Compose([alb.HorizontalFlip()], keypoint_params=alb.KeypointParams("xya"))])
    with pytest.raises(stoker.SampleError, match="reflections it has over 65536 objects"):
        load(
            dataset,
            [ops.Resize((2, 2)), ops.albumentations.PadIfNeeded(400, 400, border_mode="reflect")],
        )
