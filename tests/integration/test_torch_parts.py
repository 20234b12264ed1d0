"""PyTorch's wrappers and samplers around datasets, beside torch.utils.data.DataLoader."""

import numpy as np
import pytest
import torch
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder

import stoker
from helpers import indices_of, make_folder
from stoker import ops
from stoker._datasets import Dataset
from stoker.torch import DataLoader

pytestmark = [
    pytest.mark.usefixtures("daemon"),
    pytest.mark.filterwarnings("error::stoker.LoaderWarning", "ignore:.*no step like Lambda"),
]


def fixed(size=12):
    return v1.Compose([v1.Resize(size), v1.CenterCrop(8), v1.ToTensor()])


def seeded():
    return torch.Generator().manual_seed(5)


def assert_as_pytorch(dataset, reference=None, **options):
    ours = DataLoader(dataset, 8, shuffle=True, generator=seeded(), **options)
    theirs = data.DataLoader(reference or dataset, 8, shuffle=True, generator=seeded())
    torch.testing.assert_close(list(ours), list(theirs), rtol=0, atol=0)


def test_nested_wrappers_with_a_target_transform_per_part(folder, tmp_path):
    first = ImageFolder(folder, fixed())
    second = ImageFolder(make_folder(tmp_path, 6), fixed(), lambda label: label + 10)
    train, val = data.random_split(first, [0.8, 0.2], seeded())
    whole = data.ConcatDataset([val, second + data.Subset(train, torch.tensor([3, -1, 3]))])
    for dataset in (train, whole, data.Subset(whole, range(18, 0, -2))):
        assert_as_pytorch(dataset, strict=True)


def test_a_subset_is_read_again_at_each_pass(folder):
    subset = data.Subset(ImageFolder(folder, fixed()), [0, 1])
    loader = DataLoader(subset, 8, strict=True)
    assert next(iter(loader))[1].tolist() == [0, 0]
    subset.indices[0] = 49
    assert next(iter(loader))[1].tolist() == [2, 0]


def test_parts_with_different_transforms_are_left_to_pytorch(folder):
    with pytest.warns(stoker.LoaderWarning, match="different transforms"):
        assert_as_pytorch(ImageFolder(folder, fixed()) + ImageFolder(folder, fixed(16)))


@pytest.mark.parametrize("transform", [fixed(), v1.Compose([fixed(), v1.Lambda(torch.clone)])])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_stoker_dataset_whose_targets_are_a_column(folder, transform, shape):
    targets = np.random.default_rng(0).random((50, *shape), np.float32)
    ours = Dataset(stoker.ImageFolder(folder)._listing, {"label": targets})
    theirs = ImageFolder(folder, fixed())
    theirs.samples = [(path, target) for (path, _), target in zip(theirs.samples, targets)]
    assert_as_pytorch(ours, theirs, transform=transform)
    ours, theirs = (data.random_split(each, [20, 30], seeded())[0] for each in (ours, theirs))
    assert_as_pytorch(ours + ours, theirs + theirs, transform=transform)


def test_stokers_loader_takes_pytorchs_samplers(folder):
    dataset, steps = stoker.ImageFolder(folder), [ops.RandomResizedCrop(8)]
    ours, theirs = (data.WeightedRandomSampler(range(50), 20, generator=seeded()) for _ in "ab")
    assert indices_of(stoker.Loader(dataset, steps, batch_size=8, sampler=ours)) == list(theirs)

    ours, theirs = (data.DistributedSampler(dataset, 3, 1) for _ in "ab")
    loader = stoker.Loader(dataset, steps, batch_sampler=data.BatchSampler(ours, 8, False))
    for epoch in (0, 1, 7, 8):
        if epoch == 7:
            ours.set_epoch(7)
        theirs.set_epoch(epoch)
        assert indices_of(loader) == list(theirs)
    assert len(loader) == 3 and loader.state_dict()["epoch"] == 9
