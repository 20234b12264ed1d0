"""What the tests of stoker.torch.DataLoader share."""

import pytest
import torch
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder

from helpers import MEAN, STD, decode

# Only FOREIGN and SPLIT may leave work to Python without the test saying so.
MARKS = [
    pytest.mark.usefixtures("daemon"),
    pytest.mark.filterwarnings(
        "error::stoker.LoaderWarning", "ignore:.*(no step like Lambda|opens files with decode)"
    ),
]

FIXED = v1.Compose([v1.Resize(20), v1.CenterCrop(16), v1.ToTensor(), v1.Normalize(MEAN, STD)])
RANDOM = v1.Compose([v1.RandomResizedCrop(16), v1.RandomHorizontalFlip(), v1.ToTensor()])


def identity(value):
    return value


# The same pixels as FIXED: with a last step in Python, and in a dataset that is left to PyTorch.
SPLIT = v1.Compose([FIXED, v1.Lambda(identity)])
FOREIGN = v1.Compose([FIXED])

every_way = pytest.mark.parametrize(
    "transform", [FIXED, SPLIT, FOREIGN], ids=["daemon", "split", "pytorch"]
)


def numbered(folder, transform=FIXED):
    """A dataset whose labels are its indices."""
    dataset = ImageFolder(folder, transform, **{"loader": decode} if transform is FOREIGN else {})
    dataset.samples = [(path, index) for index, (path, _) in enumerate(dataset.samples)]
    return dataset


def seeded(seed=5):
    return torch.Generator().manual_seed(seed)


def labels(batches):
    return [label for batch in batches for label in batch[1].tolist()]


def images(batches):
    return torch.cat([batch[0] for batch in batches])


def assert_same(ours, theirs):
    ours, theirs = list(ours), list(theirs)
    assert list(map(type, ours)) == list(map(type, theirs))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
