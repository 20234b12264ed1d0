"""What stoker.torch.DataLoader translates, splits, and leaves to PyTorch."""

import warnings

import pytest
import torch
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import stoker
from helpers import MEAN, STD, decode, make_folder, picture
from stoker import ops
from stoker.torch import DataLoader
from torch_loading import FIXED, MARKS, RANDOM, SPLIT, assert_same, every_way, identity, numbered

pytestmark = MARKS


def deprecated_to_tensor():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return v2.ToTensor()


SIZED = v1.Resize((20, 24))
NORMALIZE = v1.Normalize(MEAN, STD)
SCALE = v2.ToDtype(torch.float32, scale=True)
NEAREST_EXACT = v1.InterpolationMode.NEAREST_EXACT

TRANSLATED = {
    "levels": [SIZED, v1.PILToTensor()],
    "to tensor": [SIZED, v1.ToTensor()],
    "v1 convert": [SIZED, v1.PILToTensor(), v1.ConvertImageDtype(torch.float32), NORMALIZE],
    "v2 convert": [SIZED, v2.PILToTensor(), v2.ConvertImageDtype(), NORMALIZE],
    "v2 scale": [SIZED, v2.ToImage(), SCALE],
    "v2 to tensor": [SIZED, deprecated_to_tensor(), SCALE, v2.Normalize(MEAN, STD)],
    "v2 preset": [
        v2.RGB(),
        v2.Resize(20, v2.InterpolationMode.BICUBIC),
        v2.CenterCrop((15, 18)),
        v2.ToImage(),
        v2.ToDtype(torch.uint8, scale=True),
        SCALE,
        v2.Normalize(MEAN, STD, inplace=True),
        v2.ToPureTensor(),
    ],
    "scale on pillow": [SCALE, SIZED, v2.ToImage()],
    "half": [SIZED, v1.ToTensor(), NORMALIZE, v2.ToDtype(torch.float16)],
    "bfloat16": [SIZED, v1.ToTensor(), v1.ConvertImageDtype(torch.bfloat16)],
    "nested": [v2.Compose([torch.nn.Sequential(SIZED, torch.nn.Identity())]), v1.ToTensor()],
    "one mean": [SIZED, v1.ToTensor(), v1.Normalize(0.5, (0.25,))],
    "tensor mean": [SIZED, v1.ToTensor(), v1.Normalize(torch.tensor(MEAN), torch.tensor(STD))],
    "nearest exact": [v1.Resize((21, 23), NEAREST_EXACT), v1.ToTensor()],
    "longer side": [v2.Resize(None, max_size=30), v2.CenterCrop(30), v2.ToImage()],
    "whole crop": [v2.RandomResizedCrop(9, (2, 2), (0.1, 10)), v2.ToImage()],
    "flips last": [SIZED, v1.ToTensor(), NORMALIZE, v1.RandomHorizontalFlip(2), v2.Identity()],
    "v2 flip": [SIZED, v2.ToImage(), v2.RandomVerticalFlip(1), v2.RandomHorizontalFlip(0)],
    "crop last": [SIZED, v1.ToTensor(), NORMALIZE, v1.CenterCrop((20, 11))],
    "pad floats": [v1.ToTensor(), v1.CenterCrop(80), NORMALIZE],
    "v1 padding": [SIZED, v1.RandomCrop((26, 28), (1, 2, 3, 4), fill=(1, 2, 3)), v1.ToTensor()],
    "v2 padding": [SIZED, v2.RandomCrop((26, 28), (1, 2, 3, 4), fill=9), v2.ToImage()],
    "reflect last": [
        SIZED,
        v1.ToTensor(),
        NORMALIZE,
        v1.RandomCrop((26, 30), 3, padding_mode="reflect"),
    ],
}


@pytest.mark.parametrize("name", TRANSLATED)
def test_translated_transforms_are_exact(folder, name):
    dataset = ImageFolder(folder, v1.Compose(TRANSLATED[name]))
    assert_same(DataLoader(dataset, 16, strict=True), data.DataLoader(dataset, 16))


class Resize(v1.Resize):
    """Has the name and the parent of a step that can be translated."""

    def forward(self, image):
        return super().forward(image).rotate(180)


def hooked():
    step = v1.Resize((20, 24))
    step.register_forward_hook(lambda module, inputs, image: image.rotate(180))
    return step


UNTRANSLATED = {
    "no step like identity": [SIZED, identity, v1.ToTensor()],
    "no step like Resize": [Resize((20, 24)), v1.ToTensor()],
    "Resize has a hook": [hooked(), v1.ToTensor()],
    "Resize is given floats": [v1.ToTensor(), SIZED],
    "does not antialias": [v2.ToImage(), v2.Resize((20, 24), antialias=False)],
    "not hamming": [v1.Resize((20, 24), v1.InterpolationMode.HAMMING), v1.ToTensor()],
    "pad after Normalize": [v1.ToTensor(), NORMALIZE, v1.CenterCrop(80)],
    "fills a float tensor": [SIZED, v1.ToTensor(), v1.RandomCrop((28, 32), 4, fill=0.5)],
    "negative padding": [SIZED, v1.RandomCrop((18, 22), -1, padding_mode="edge"), v1.ToTensor()],
    "fill that is not a level": [SIZED, v1.RandomCrop((28, 32), 4, fill=300), v1.ToTensor()],
    "mirrors once": [
        SIZED,
        v2.RandomCrop((22, 26), 1, True, padding_mode="reflect"),
        v1.ToTensor(),
    ],
    "without scaling": [SIZED, v2.ToImage(), v2.ToDtype(torch.float32)],
    "uint8 into torch.float16": [SIZED, v2.ToImage(), v2.ToDtype(torch.float16, scale=True)],
    "float32 into torch.uint8": [SIZED, v1.ToTensor(), v2.ToDtype(torch.uint8, scale=True)],
    "Normalize is given torch.float16": [SIZED, v1.ToTensor(), v2.ToDtype(torch.half), NORMALIZE],
    "applied twice": [SIZED, v1.ToTensor(), NORMALIZE, NORMALIZE],
}


@pytest.mark.parametrize("cause", UNTRANSLATED)
def test_other_transforms_are_split(daemon, folder, cause):
    dataset = ImageFolder(folder, v1.Compose(UNTRANSLATED[cause]))
    with pytest.raises(stoker.UnsupportedError, match=cause):
        DataLoader(dataset, strict=True)
    with pytest.warns(stoker.LoaderWarning, match=f"split before.*{cause}.*For full") as caught:
        ours = DataLoader(dataset, 16)
    assert [each.filename for each in caught if each.category is stoker.LoaderWarning] == [__file__]
    assert_same(ours, data.DataLoader(dataset, 16))
    assert daemon.status()["samples"] == 50


def assert_left_to_pytorch(daemon, dataset, cause, **options):
    options = {"batch_size": 16, "shuffle": True, **options}
    with pytest.raises(stoker.UnsupportedError, match=cause):
        DataLoader(dataset, strict=True, **options)

    def two_epochs(kind):
        torch.manual_seed(1)
        loader = kind(dataset, **options)
        return [*loader, *loader]

    with pytest.warns(stoker.LoaderWarning, match=f"{cause}.*For full speed") as caught:
        ours = two_epochs(DataLoader)
    assert [each.filename for each in caught if each.category is stoker.LoaderWarning] == [__file__]
    assert_same(ours, two_epochs(data.DataLoader))
    assert daemon.status()["samples"] == 0


class Relabelled(ImageFolder):
    def __getitem__(self, index):
        return super().__getitem__(index)[0], -index


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(40))


def test_other_datasets_and_arguments_are_left_to_pytorch(daemon, folder, tmp_path):
    dataset = ImageFolder(folder, RANDOM)
    assert_left_to_pytorch(daemon, Relabelled(folder, RANDOM), "Relabelled")
    assert_left_to_pytorch(daemon, Counting(), "Counting", shuffle=False)
    assert_left_to_pytorch(daemon, ImageFolder(folder, RANDOM, loader=decode), "with decode")
    assert_left_to_pytorch(daemon, dataset, "batch_size=None", batch_size=None)
    picture(20, 20).save(make_folder(tmp_path, 5) / "class001" / "a.tga")
    everything = ImageFolder(tmp_path, RANDOM, is_valid_file=lambda path: True)
    assert_left_to_pytorch(daemon, everything, "a.tga is in a format that only Pillow reads")
    with pytest.raises(stoker.UnsupportedError, match="class001/a.tga is in a format"):
        DataLoader(everything, strict=True)
    with pytest.raises(stoker.UnsupportedError, match="end it with ToTensor"):
        DataLoader(ImageFolder(folder), strict=True)


@pytest.mark.parametrize("persistent", [False, True])
def test_pytorch_gets_the_workers_that_were_asked_for(daemon, folder, persistent):
    dataset = Relabelled(folder, RANDOM)
    options = {"num_workers": 1, "persistent_workers": persistent}
    assert_left_to_pytorch(daemon, dataset, "Relabelled", **options)


@pytest.mark.parametrize("transform", [FIXED, SPLIT], ids=["daemon", "split"])
def test_a_stoker_dataset_takes_a_torchvision_transform(folder, transform):
    ours = DataLoader(stoker.ImageFolder(folder), 8, transform=transform)
    assert_same(ours, data.DataLoader(ImageFolder(folder, FIXED), 8))


def test_a_stoker_dataset_takes_stokers_steps(folder):
    dataset = stoker.ImageFolder(folder)
    steps = [ops.Resize(20), ops.CenterCrop(16), ops.Normalize(MEAN, STD)]
    assert_same(DataLoader(dataset, 8, transform=steps), DataLoader(dataset, 8, transform=FIXED))
    levels = DataLoader(dataset, 8, transform=[ops.Resize((20, 24))], dtype=torch.uint8)
    assert_same(levels, DataLoader(dataset, 8, transform=v1.Compose(TRANSLATED["levels"])))
    with pytest.raises(stoker.UnsupportedError, match="batch_size=None"):
        DataLoader(dataset, None, transform=steps)


@every_way
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_dtype_and_memory_format(folder, transform, dtype):
    dataset = numbered(folder, transform)
    ours = list(DataLoader(dataset, 8, dtype=dtype, memory_format=torch.channels_last))
    assert all(batch[0].is_contiguous(memory_format=torch.channels_last) for batch in ours)
    assert_same(ours, ([x.to(dtype), y] for x, y in data.DataLoader(dataset, 8)))


def test_a_torchvision_dataset_takes_stokers_steps(folder):
    steps = [ops.Resize(20), ops.CenterCrop(16), ops.Normalize(MEAN, STD)]
    expected = list(data.DataLoader(ImageFolder(folder, FIXED), 8))
    assert_same(DataLoader(ImageFolder(folder), 8, transform=steps), expected)
    assert_same(DataLoader(ImageFolder(folder, ops.Compose(steps)), 8), expected)
    with pytest.raises(stoker.ArgumentError, match="each have a transform"):
        DataLoader(ImageFolder(folder, FIXED), transform=steps)
    with pytest.raises(stoker.UnsupportedError, match="Relabelled"):
        DataLoader(Relabelled(folder), transform=steps)


def test_a_stoker_dataset_is_left_to_pytorch_for_single_samples(folder):
    with pytest.warns(stoker.LoaderWarning, match="batch_size=None"):
        ours = DataLoader(stoker.ImageFolder(folder), None, transform=FIXED)
    assert_same(ours, data.DataLoader(ImageFolder(folder, FIXED), None))
