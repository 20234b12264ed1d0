"""loader.preview() and stokerctl preview."""

import random
import sys

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from torchvision import transforms as v1

import helpers
import stoker
from annotating import make_coco
from helpers import MEAN, STD
from stoker import ops

GAP = 6


@pytest.fixture
def one(daemon, tmp_path):
    """A folder with one image, of a size that the sheet does not scale."""
    helpers.make_folder(tmp_path / "one", 1, size=(160, 130))
    return tmp_path / "one"


def first_cell(sheet, height=130, width=160):
    return np.asarray(sheet)[GAP : GAP + height, GAP : GAP + width]


@pytest.mark.parametrize(
    ("last", "options"),
    [
        ([], {"dtype": "uint8"}),
        ([ops.Normalize(MEAN, STD)], {"layout": "NCHW"}),
        ([ops.Normalize(MEAN, STD)], {"color": "bgr"}),
        ([ops.albumentations.Normalize(10, 2, max_pixel_value=3)], {}),
    ],
)
def test_a_cell_shows_the_levels_and_the_class(one, last, options):
    dataset = stoker.ImageFolder(one)
    steps = [ops.RandomHorizontalFlip(1), *last]
    with stoker.Loader(dataset, steps, batch_size=1, **options) as loader:
        sheet = loader.preview()
    assert np.array_equal(first_cell(sheet), np.asarray(helpers.decode(dataset.path(0)))[:, ::-1])
    assert np.asarray(sheet)[GAP + 130 :].max() > 200  # the caption


def test_a_preview_leaves_the_pass_as_it_was(daemon, folder, tmp_path):
    dataset, steps = stoker.ImageFolder(folder), stoker.recipes.deit(32, num_classes=3)
    with stoker.Loader(dataset, steps, batch_size=8, shuffle=True) as loader:
        expected = helpers.digest(loader)
        loader.set_epoch(0)
        batches = iter(loader)
        first = next(batches)
        sheet = loader.preview(tmp_path / "sheet.png", count=5)
        assert helpers.digest([first, *batches]) == expected
        assert loader.preview(count=5) != sheet  # of the next epoch
        with pytest.raises(stoker.ArgumentError, match="cannot save the preview as .*absent"):
            loader.preview(tmp_path / "absent" / "sheet.png")
        with pytest.raises(stoker.ArgumentError, match="count must be from 1 to 256, not 0"):
            loader.preview(count=0)
    with Image.open(tmp_path / "sheet.png") as saved:
        assert saved.tobytes() == sheet.tobytes()


def test_each_sample_has_a_row_of_views(daemon, folder):
    steps = stoker.recipes.dino(128, local_size=64, local_views=2)
    with stoker.Loader(stoker.ImageFolder(folder), steps, batch_size=2) as loader:
        assert loader.preview(count=3).size == (4 * 134 + GAP, 3 * 148 + GAP)


def test_boxes_and_masks_are_drawn_where_they_have_moved(one, tmp_path):
    (tmp_path / "coco.json").write_text("""{
        "images": [{"id": 1, "file_name": "class000/000000.jpg", "width": 160, "height": 130}],
        "categories": [{"id": 4, "name": "cat"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 4, "bbox": [10, 20, 50, 70],
                         "segmentation": [[20, 50, 40, 50, 40, 80, 20, 80]]}]}""")
    dataset = stoker.Coco(one, tmp_path / "coco.json")
    with stoker.Loader(dataset, [ops.RandomHorizontalFlip(1)], batch_size=1) as loader:
        cell = first_cell(loader.preview())
    plain = np.asarray(helpers.decode(dataset.path(0)))[:, ::-1]
    rows, columns = np.nonzero((cell != plain).any(axis=2))
    assert (columns.min(), rows.min(), columns.max(), rows.max()) == (100, 20, 149, 89)
    assert np.array_equal(
        cell[50:80, 120:140], (plain[50:80, 120:140] + np.array([255, 38, 38])) // 2
    )
    assert np.array_equal(cell[50:80, 105:120], plain[50:80, 105:120])


@pytest.mark.filterwarnings("ignore::stoker.LoaderWarning")
@pytest.mark.parametrize(
    "last", [v1.Normalize(MEAN, STD), v1.Lambda(lambda x: x + 0 * torch.rand(1))]
)
def test_the_torch_loader_draws_and_moves_nothing_on(one, last):
    transform = v1.Compose([v1.RandomVerticalFlip(1), v1.ToTensor(), last])
    dataset = torchvision.datasets.ImageFolder(one, transform)
    with stoker.torch.DataLoader(dataset, shuffle=True) as loader:
        before = loader.state_dict(), torch.get_rng_state().tolist(), random.getstate()
        sheet = loader.preview()
        assert before == (loader.state_dict(), torch.get_rng_state().tolist(), random.getstate())
    assert np.array_equal(first_cell(sheet), np.asarray(helpers.decode(dataset.imgs[0][0]))[::-1])


def test_stokerctl_preview(daemon, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("STOKER_PYTHON", sys.executable)
    monkeypatch.setenv("STOKER_SOCKET", str(tmp_path / "absent"))
    path = tmp_path / "sheet.png"
    words = ["--socket", daemon.socket, "preview", folder, "--output", path]
    result = helpers.stokerctl(*words, "--recipe", "simclr", "--count", 2, "--seed", 7)
    assert (result.returncode, result.stdout) == (0, f"{path}\n"), result.stderr
    dataset = stoker.ImageFolder(folder, socket=daemon.socket)
    options = {"batch_size": 1, "seed": 7, "socket": daemon.socket}
    with (
        stoker.Loader(dataset, stoker.recipes.simclr(), **options) as loader,
        Image.open(path) as saved,
    ):
        assert saved.tobytes() == loader.preview(count=2).tobytes()

    result = helpers.stokerctl(*words, "--recipe", "yolo")
    assert result.returncode == 2 and "imagenet_train" in result.stderr
    result = helpers.stokerctl("--socket", daemon.socket, "preview", tmp_path / "absent.csv")
    assert result.returncode == 1 and "absent.csv" in result.stderr
    monkeypatch.setenv("STOKER_PYTHON", str(tmp_path / "absent"))
    result = helpers.stokerctl(*words)
    assert result.returncode == 1 and "$STOKER_PYTHON" in result.stderr


@pytest.mark.parametrize(
    "step",
    [
        *map(ops.ConvertBoundingBoxFormat, ("XYWH", "CXCYWH")),
        *map(ops.albumentations.BboxParams, ("coco", "yolo", "albumentations")),
    ],
    ids=lambda step: step.format,
)
def test_boxes_are_drawn_alike_in_every_format(daemon, tmp_path, step):
    dataset = make_coco(tmp_path)
    plain, converted = (stoker.Loader(dataset, steps, batch_size=1) for steps in ([], [step]))
    with plain, converted:
        assert converted.preview().tobytes() == plain.preview().tobytes()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (stoker.Coco, {}),
        (stoker.Coco, {"targets": ["boxes"]}),
        (stoker.Coco, {"targets": ()}),
        (stoker.Segmentation, {}),
    ],
)
def test_the_torch_loader_draws_the_same_targets(daemon, tmp_path, kind, options):
    make_coco(tmp_path)
    dataset = kind(tmp_path, tmp_path / "coco.json").subset([1])
    ours = [ops.RandomResizedCrop(80, (0.7, 1)), ops.Normalize(MEAN, STD)]
    theirs = v1.Compose(
        [v1.RandomResizedCrop(80, (0.7, 1)), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    )
    with (
        stoker.Loader(dataset, ours, batch_size=1, seed=4, **options) as plain,
        stoker.torch.DataLoader(dataset, transform=theirs, seed=4, **options) as loader,
    ):
        assert loader.preview().tobytes() == plain.preview().tobytes()
