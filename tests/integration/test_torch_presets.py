"""torchvision's classification presets, and its resizes of tensors."""

import itertools

import pytest
import torch
from torch.utils import data
from torchvision import models
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import augmenting
import stoker
from helpers import MEAN, STD
from stoker import ops
from stoker.torch import DataLoader
from torch_loading import MARKS, assert_same, images

pytestmark = MARKS

MODES = v1.InterpolationMode
either_module = pytest.mark.parametrize("module", [v1, v2], ids=["v1", "v2"])
either_backend = pytest.mark.parametrize("backend", ["pil", "tensor"])


class Preset:
    """The shape of both presets in torchvision's references/classification."""

    def __init__(self, module, backend, on_levels, on_floats=()):
        to_tensor = [module.PILToTensor()]
        steps = to_tensor + on_levels if backend == "tensor" else on_levels + to_tensor
        if module is v2:
            steps += [v2.ToDtype(torch.float, scale=True), v2.Normalize(MEAN, STD), *on_floats]
            steps += [v2.ToPureTensor()]
        else:
            steps += [v1.ConvertImageDtype(torch.float), v1.Normalize(MEAN, STD), *on_floats]
        self.transforms = module.Compose(steps)

    def __call__(self, img):
        return self.transforms(img)


def policies(module, mode):
    yield []
    yield [module.RandAugment(interpolation=mode, magnitude=9)]
    yield [module.TrivialAugmentWide(interpolation=mode)]
    if mode != MODES.BICUBIC:  # AugMix always works on a tensor
        yield [module.AugMix(interpolation=mode, severity=3)]
    for policy in v1.AutoAugmentPolicy:
        yield [module.AutoAugment(policy=policy, interpolation=mode)]


@either_module
@either_backend
def test_the_training_presets_translate(folder, module, backend):
    # torchvision cannot warp a tensor with the bicubic filter.
    modes = [MODES.BILINEAR, MODES.NEAREST, *[MODES.BICUBIC] * (backend == "pil")]
    for mode, erasing in zip(modes, itertools.cycle([[module.RandomErasing(p=0.5)], []])):
        made = []
        for policy in policies(module, mode):
            crop = module.RandomResizedCrop(24, interpolation=mode, antialias=True)
            steps = [crop, module.RandomHorizontalFlip(0.5), *policy]
            dataset = ImageFolder(folder, Preset(module, backend, steps, erasing))
            with DataLoader(dataset, 50, strict=True, seed=0) as loader:
                ours = images(loader)
            assert (ours.shape[1:], ours.dtype) == (dataset[0][0].shape, torch.float32)
            made.append(ours.numpy().tobytes())
        assert len(set(made)) == len(made) >= 6


def first_photos(photos, transform, count=6):
    return data.Subset(ImageFolder(photos, transform), range(count))


@either_module
@either_backend
def test_the_evaluation_presets_translate(photos, module, backend):
    steps = [module.Resize(232, antialias=True), module.CenterCrop(224)]
    dataset = first_photos(photos, Preset(module, backend, steps))
    ours, theirs = images(DataLoader(dataset, 6, strict=True)), images(data.DataLoader(dataset, 6))
    one_level = 1.001 / 255 / min(STD)
    assert (ours - theirs).abs().max() <= (one_level if (module, backend) == (v1, "tensor") else 0)


@pytest.mark.parametrize("weights", [models.ResNet50_Weights, models.Swin_T_Weights])
def test_the_weights_transforms_are_exact(photos, weights):
    dataset = first_photos(photos, weights.DEFAULT.transforms())
    assert_same(DataLoader(dataset, 6, strict=True), data.DataLoader(dataset, 6))


def resize_errors(root, count, *steps):
    dataset = first_photos(root, v1.Compose([v1.PILToTensor(), *steps]), count)
    with DataLoader(dataset, count, collate_fn=list, strict=True) as loader:
        (batch,) = loader
    errors = [(ours.int() - theirs).abs().ravel() for (ours, _), (theirs, _) in zip(batch, dataset)]
    return torch.cat(errors).float()


@pytest.mark.parametrize("simd", [{}, {"simd": "c"}], ids=["fastest", "c"])
@pytest.mark.parametrize(
    "mode", [MODES.BILINEAR, MODES.BICUBIC, MODES.LANCZOS, MODES.NEAREST, MODES.NEAREST_EXACT]
)
def test_v2_resizes_tensors_exactly(start_daemon, monkeypatch, photos, folder, mode, simd):
    monkeypatch.setenv("STOKER_SOCKET", start_daemon(**simd).socket)
    # The bits of a weight depend on the outputs that are cropped away too.
    crop = [v2.Resize(300, mode), v2.CenterCrop(40), v2.RandomHorizontalFlip(1)]
    assert not resize_errors(photos, 2, *crop).any()
    assert not resize_errors(photos, 2, v2.Resize((7, 300), mode)).any()
    for size in (1, 1), (33, 90), (64, 5):
        assert not resize_errors(folder, 8, v2.Resize(size, mode)).any()
    assert not resize_errors(folder, 8, v2.CenterCrop(1), v2.Resize(3, mode)).any()


@pytest.mark.parametrize(
    ("mode", "most", "mean"),
    [(MODES.BILINEAR, 1, 0.2), (MODES.BICUBIC, 16, 0.2), (MODES.NEAREST, 0, 0)],
)
def test_v1_resizes_tensors_through_floats(photos, mode, most, mean):
    for size in 224, (600, 700):
        errors = resize_errors(photos, 4, v1.Resize(size, mode))
        assert errors.max() <= most and errors.mean() <= mean
        assert (errors > 1).float().mean() < 1e-3


def test_a_random_crop_of_a_tensor_is_resized_as_torch_does(folder):
    transform = v2.Compose([v2.ToImage(), v2.RandomResizedCrop(20)])
    ours = images(DataLoader(ImageFolder(folder, transform), 50, seed=0, strict=True))
    pillows = augmenting.Images(folder).run([ops.RandomResizedCrop(20)])
    differences = ours.permute(0, 2, 3, 1).int() - torch.stack(list(map(torch.tensor, pillows)))
    assert differences.abs().max() in (1, 2)


def test_floats_are_not_resized(folder):
    dataset = ImageFolder(folder, v1.Compose([v1.ToTensor(), v1.RandomResizedCrop(9)]))
    with pytest.raises(stoker.UnsupportedError, match="RandomResizedCrop is given floats"):
        DataLoader(dataset, strict=True)
