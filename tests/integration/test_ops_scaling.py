"""Pad, RandomZoomOut, ScaleJitter, RandomShortestSize and RandomResize."""

import pytest
import torch
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import augmenting
import stoker
from augmenting_geometry import (
    Source,
    assert_placed_alike,
    assert_translates,
    odd_images,
    translated,
)
from stoker import ops

images = pytest.fixture(odd_images, name="images")

MODES = ["constant", "edge", "reflect", "symmetric"]
ZOOM = v2.RandomZoomOut((9, 8, 7), (1, 2.5), p=0.7)
RESIZES = [
    v2.ScaleJitter((60, 45), (0.5, 2)),
    v2.RandomShortestSize([20, 31, 50], 64, v1.InterpolationMode.BICUBIC),
    v2.RandomShortestSize(33),
    v2.RandomResize(20, 27, v1.InterpolationMode.NEAREST),
]


@pytest.mark.parametrize("mode", MODES)
def test_pad_is_torchvisions(images, folder, mode):
    for step in v1.Pad(3, (1, 2, 3), mode), v2.Pad([2, 11], 200, mode):
        images.assert_matches(translated(step), lambda image, _, step=step: step(image))
    assert_translates(folder, v1.Pad([4, -3, -7, 1], 5, mode), v2.ToImage(), v2.Pad(2, 9, mode))


def test_zoom_out_is_torchvisions(images):
    def reference(image, draws):
        stream = draws(0)
        if not stream.chance(ZOOM.p):
            return image
        growth = torch.tensor(stream.uniform(*ZOOM.side_range))
        across, down = (int(side * growth) - side for side in image.size)
        left, top = stream.below(across), stream.below(down)
        return ZOOM.transform(image, {"padding": [left, top, across - left, down - top]})

    images.assert_matches(translated(ZOOM), reference)


@pytest.mark.parametrize("step", RESIZES)
def test_resizes_are_torchvisions(daemon, folder, photos, monkeypatch, step):
    def reference(image, draws):
        def randint(*bounds):
            return draws(0).between(bounds[0] if len(bounds) == 3 else 0, bounds[-2] - 1)

        monkeypatch.setattr(torch, "rand", lambda _: torch.tensor(draws(0).uniform(0, 1)))
        monkeypatch.setattr(torch, "randint", randint)
        return step(image)

    for source in augmenting.Images(folder, 20), augmenting.Images(photos, 2):
        source.assert_matches(translated(step), reference)
    source = Source(augmenting.Images(folder, 5), reference)
    assert source.errors(translated(v2.ToImage(), step), tensor=True).max() <= 1


def test_sizes_and_places_are_as_likely_as_torchvisions(daemon):
    for step in ZOOM, *RESIZES:
        assert_placed_alike(step)


def test_a_fill_for_each_type_translates():
    step = v2.RandomZoomOut({tv_tensors.Image: (123, 117, 104), "others": 0})
    assert translated(v2.ToImage(), step) == [ops.RandomZoomOut((123, 117, 104), mask_fill=0)]
    with pytest.raises(stoker.Error, match="fills a float tensor"):
        translated(v1.ToTensor(), v1.Pad(1, 0.5))


def test_bad_parameters_are_named(images):
    for steps, cause in [
        ([ops.Pad(-1)], "negative padding leaves nothing of an image of 1 x 1"),
        ([ops.CenterCrop(4), ops.Pad(-2)], "would become 0 x 0 pixels"),
        ([ops.Pad(70000)], "padding must be"),
        ([ops.RandomZoomOut(side_range=(0.5, 2))], "side_range must be"),
        ([ops.ScaleJitter((8, 8), (0, 1))], "scale_range must be"),
        ([ops.ScaleJitter((8, 8), (0.01, 0.01))], "would become 0 x 0"),
        ([ops.RandomShortestSize([])], "the number of sizes"),
        ([ops.RandomShortestSize(8, 0)], "max_size must be"),
        ([ops.RandomResize(8, 8)], "max_size must be between 9"),
    ]:
        with pytest.raises(stoker.Error, match=cause):
            images.run(steps)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (ops.Pad((20000, 0)), "Pad: the image would become 80000 x 1 pixels"),
        (ops.Resize(2), "Resize: the image would become 80000 x 2 pixels"),
        (ops.albumentations.PadIfNeeded(1, None, None, 39000), "PadIfNeeded: .* 78000 x 1 pixels"),
        (ops.Resize((60000, 60000)), "one sample takes .* make the images smaller"),
    ],
)
def test_a_size_that_no_sample_can_have_is_refused_at_once(start_daemon, folder, last, cause):
    start_daemon(memory="1G")
    with pytest.raises(stoker.Error, match=cause) as raised:
        stoker.Loader(stoker.ImageFolder(folder), [ops.Resize((1, 40000)), last], batch_size=1)
    assert not isinstance(raised.value, stoker.SampleError)
