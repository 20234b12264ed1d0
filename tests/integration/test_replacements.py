"""Bad files on several ranks, through both loaders."""

import numpy as np
import pytest
import torch

import stoker
from helpers import make_folder
from stoker import ops

pytestmark = [
    pytest.mark.usefixtures("daemon"),
    pytest.mark.filterwarnings("ignore:.*another sample takes its place"),
    pytest.mark.parametrize("kind", ["stoker", "torch"]),
]

STEPS = [ops.RandomResizedCrop(8)]


def damaged(root, count, bad):
    paths = sorted(make_folder(root, count, size=(16, 16)).rglob("*.jpg"))
    for index in bad:
        paths[index].write_bytes(b"not an image")
    return stoker.ImageFolder(root)


def epoch(kind, dataset, rank=0, world_size=1, on_error="replace"):
    """Each step's pixels and labels, and the number of SampleErrors on the way."""
    options = {"batch_size": 4, "shuffle": True, "seed": 3, "on_error": on_error}
    options.update(rank=rank, world_size=world_size, dtype="uint8")
    if kind == "stoker":
        loader = stoker.Loader(dataset, STEPS, **options)
    else:
        loader = stoker.torch.DataLoader(dataset, transform=STEPS, distributed=True, **options)
    steps, errors, batches = [], 0, iter(loader)
    while True:
        try:
            batch = next(batches)
        except stoker.SampleError:
            errors += 1
            continue
        except StopIteration:
            assert len(steps) == len(loader)
            return steps, errors
        images, labels = (batch.images, batch.labels) if kind == "stoker" else batch
        steps.append((np.asarray(torch.from_dlpack(images)).tobytes(), labels.tolist()))


def test_ranks_stay_in_step_and_repeat_themselves(kind, tmp_path):
    dataset = damaged(tmp_path, 31, bad=[0, 1, 2, 9, 17, 30])
    raised = 0
    for rank in range(3):
        steps, errors = epoch(kind, dataset, rank, 3)
        assert errors == 0 and [len(labels) for _, labels in steps] == [4, 4, 3]
        assert epoch(kind, dataset, rank, 3)[0] == steps
        after_errors, errors = epoch(kind, dataset, rank, 3, "raise")
        assert after_errors == steps
        raised += errors
    assert raised >= 2


@pytest.mark.parametrize("on_error", ["replace", "raise"])
@pytest.mark.parametrize("good", [0, 10])
def test_a_pass_fails_when_nearly_everything_is_bad(kind, tmp_path, on_error, good):
    dataset = damaged(tmp_path, 200, bad=range(good, 200))
    with pytest.raises(stoker.DatasetError, match="nearly all"):
        epoch(kind, dataset, on_error=on_error)


def test_one_good_file_in_twenty_never_makes_an_epoch(kind, tmp_path):
    """Few positions, so that often none of them draws 64 bad replacements in a row."""
    for good in range(10):
        dataset = damaged(tmp_path / str(good), 20, bad=set(range(20)) - {good})
        with pytest.raises(stoker.DatasetError, match="nearly all"):
            epoch(kind, dataset)
