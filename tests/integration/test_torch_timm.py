"""stoker.torch.timm.create_loader against timm's own."""

import inspect
import itertools

import pytest
import timm.data
import torch
from torchvision.datasets import ImageFolder

import stoker
from helpers import make_folder
from stoker.torch.timm import create_loader
from torch_loading import MARKS, assert_same, images, labels
from torch_training import in_ranks, served

pytestmark = MARKS

USUAL = {
    "input_size": (3, 16, 16),
    "batch_size": 8,
    "device": torch.device("cpu"),
    "num_workers": 0,
}


def numbered(folder):
    dataset = timm.data.create_dataset("", root=str(folder))
    dataset.reader.samples = [(path, n) for n, (path, _) in enumerate(dataset.reader.samples)]
    return dataset


def two_epochs(create, dataset, **options):
    torch.manual_seed(0)
    loader = create(dataset, **{**USUAL, **options})
    batches = list(loader)
    assert len(loader) == len(batches)
    return [*batches, *loader]


def test_the_signature_is_timms():
    assert inspect.signature(create_loader) == inspect.signature(timm.data.create_loader)
    with pytest.raises(TypeError, match="colour_jitter"):
        create_loader([], 16, 8, colour_jitter=0.4)


@pytest.mark.parametrize(
    "options",
    [
        {"crop_pct": 0.9, "interpolation": "bicubic"},
        {"use_prefetcher": False},
        {"img_dtype": torch.float16, "use_multi_epochs_loader": True},
        {"is_training": True, "no_aug": True, "re_prob": 1.0},
    ],
    ids=["eval", "no prefetcher", "half", "training"],
)
def test_it_yields_what_timm_does(daemon, folder, options):
    with served(daemon, 96):
        ours = two_epochs(create_loader, numbered(folder), **options)
    assert_same(ours, two_epochs(timm.data.create_loader, numbered(folder), **options))


@pytest.mark.parametrize("kind", [ImageFolder, stoker.ImageFolder])
def test_other_folders(daemon, folder, kind):
    theirs = two_epochs(timm.data.create_loader, timm.data.create_dataset("", root=str(folder)))
    with served(daemon, 100):
        assert_same(two_epochs(create_loader, kind(folder)), theirs)


def test_the_full_recipe_resumes_in_mid_epoch_and_mixup_can_be_turned_off(daemon, folder):
    def make():
        mixup = timm.data.FastCollateMixup(0.8, 1.0, label_smoothing=0.0, num_classes=50)
        recipe = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.5, "re_mode": "pixel"}
        options = {**USUAL, **recipe, "is_training": True, "collate_fn": mixup, "strict": True}
        return create_loader(numbered(folder), **options)

    loader, resumed = make(), make()
    with served(daemon, 48 + 32):
        batches = iter(loader)
        first = list(itertools.islice(batches, 2))
        resumed.load_state_dict(loader.state_dict())
        assert_same(resumed, batches)
    assert loader.mixup_enabled and any(targets.max() < 1 for _, targets in first)
    assert images(first).abs().max() > 2.7  # only the erasing's noise lies beyond white
    loader.mixup_enabled = False
    assert all((targets.amax(1) == 1).all() for _, targets in loader)


def test_a_bad_file_does_not_end_the_epoch(tmp_path):
    dataset = numbered(make_folder(tmp_path, 8))
    with open(dataset.reader.samples[3][0], "wb") as file:
        file.write(b"not an image")
    with pytest.warns(stoker.LoaderWarning, match="000003.jpg"):
        assert len(labels(create_loader(dataset, **USUAL))) == 8


@pytest.mark.parametrize("case", ["grey", "splits", "sizes"])
def test_what_the_daemon_cannot_serve_is_left_to_pytorch(folder, case):
    def run(create):
        dataset, options = numbered(folder), {"is_training": True}
        if case == "grey":
            dataset.input_img_mode = "L"
            options.update(mean=(0.5,), std=(0.5,), input_size=(1, 16, 16))
        elif case == "splits":
            dataset = timm.data.AugMixDataset(dataset, num_splits=2)
            options.update(num_aug_splits=2)
        else:
            options.update(input_size_choices=[16, 24])
        return [(x.shape, y.tolist()) for x, y in two_epochs(create, dataset, **options)]

    with pytest.warns(stoker.LoaderWarning, match="PyTorch is running this loader"):
        assert run(create_loader) == run(timm.data.create_loader)


@pytest.mark.parametrize("options", [{}, {"is_training": True}, {"num_aug_repeats": 3}], ids=str)
def test_ranks_get_timms_shards(daemon, folder, options):
    def work(_):
        def run(create):
            training = {"is_training": True, "no_aug": True} if options else {}
            loader = create(numbered(folder), **{**USUAL, **training, **options}, distributed=True)
            if options:
                loader.sampler.set_epoch(3)
            return list(loader)

        assert_same(run(create_loader), run(timm.data.create_loader))

    with served(daemon, 48):
        in_ranks(2, work)
