"""stoker.torch.DataLoader beside torch.utils.data.DataLoader."""

import inspect
import pickle
import shutil
import warnings

import pytest
import torch
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder

import stoker
from helpers import make_folder, run_python, wait_until
from stoker.torch import DataLoader
from torch_loading import (
    FIXED,
    MARKS,
    RANDOM,
    assert_same,
    every_way,
    images,
    labels,
    numbered,
)

pytestmark = MARKS


def test_stoker_torch_is_imported_on_first_use():
    run_python(
        """
        import sys, stoker
        assert "torch" not in sys.modules
        assert issubclass(stoker.torch.DataLoader, sys.modules["torch"].utils.data.DataLoader)
        assert "torchvision" not in sys.modules
        """
    )


def test_it_yields_what_pytorch_does_and_the_daemon_makes_it(daemon, folder):
    dataset = ImageFolder(folder, FIXED)
    ours, theirs = (kind(dataset, 8, num_workers=0) for kind in (DataLoader, data.DataLoader))
    batches = iter(ours)
    assert daemon.status()["streams"] == []
    assert len(ours) == len(batches) == len(theirs) == 7
    batches = list(batches)
    assert_same(batches, theirs)
    assert type(batches[0][0]) is torch.Tensor and batches[0][0].is_contiguous()
    assert daemon.status()["streams"][0]["samples"] == 50
    ours.close()
    daemon.wait_for_descriptors()
    assert_same(batches, ours)


def test_stokers_image_folder_lists_what_torchvisions_does(tmp_path):
    make_folder(tmp_path, 9)
    for name in [
        "B/z.JPG",
        "B/deep/er/a.jpeg",
        "B/deep-end/a.png",
        "a/10.jpg",
        "a/9.jpg",
        "a/x.txt",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    ours, theirs = stoker.ImageFolder(tmp_path), ImageFolder(tmp_path)
    assert (ours.classes, ours.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    assert [(ours.path(i), ours.targets[i]) for i in range(len(ours))] == theirs.samples


# ---- Samples and targets ----


def test_samples_come_from_the_object(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder.parent)
    dataset = ImageFolder(folder.name, FIXED)
    loader = DataLoader(dataset, 8)
    dataset.samples = [(path, 7 - label) for path, label in dataset.samples[::-3]]
    assert_same(loader, data.DataLoader(dataset, 8))
    dataset.samples.append((shutil.copy(dataset.samples[0][0], tmp_path), -1))
    assert_same(loader, data.DataLoader(dataset, 8))
    dataset.transform = v1.Compose([v1.Resize((9, 9)), v1.ToTensor()])
    assert_same(loader, data.DataLoader(dataset, 8))


def test_targets_of_any_kind(folder):
    dataset = ImageFolder(folder, FIXED, lambda label: {"one hot": torch.eye(3)[label], "n": label})
    assert_same(DataLoader(dataset, 8), data.DataLoader(dataset, 8))
    dataset = ImageFolder(folder, FIXED)
    dataset.samples = [(path, label / 2) for path, label in dataset.samples]
    assert_same(DataLoader(dataset, 8), data.DataLoader(dataset, 8))


def test_a_bad_file_is_named_and_the_pass_goes_on(tmp_path):
    bad = make_folder(tmp_path, 12, classes=1) / "class000" / "000005.jpg"
    bad.write_bytes(b"")
    batches = iter(DataLoader(numbered(tmp_path), 4))
    seen = [next(batches)]
    with pytest.raises(stoker.SampleError) as caught:
        next(batches)
    assert caught.value.path == str(bad)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stoker.LoaderWarning)
        seen += batches
    assert labels(seen)[:5] + labels(seen)[6:] == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11]
    replacement = labels(seen)[5]
    assert torch.equal(images(seen)[5], numbered(tmp_path)[replacement][0])


# ---- The rest of DataLoader's manners ----


def test_it_can_be_rebuilt_and_pickled(folder):
    dataset = numbered(folder)
    loader = DataLoader(dataset, 8, drop_last=True, dtype=torch.float16, cache="none")
    assert (loader.dataset, loader.batch_size, loader.drop_last) == (dataset, 8, True)
    assert type(loader.sampler) is data.SequentialSampler
    assert type(loader.batch_sampler) is data.BatchSampler
    expected = list(loader)

    names = set(inspect.signature(DataLoader).parameters) - {"kwargs", "shuffle", "batch_sampler"}
    assert_same(type(loader)(**{name: getattr(loader, name) for name in names}), expected)
    assert_same(pickle.loads(pickle.dumps(loader)), expected)


def test_timeout(daemon, folder):
    batches = iter(DataLoader(numbered(folder), 8, timeout=0.1))
    daemon.pause()
    with pytest.raises(RuntimeError, match="timed out after 0.1 seconds") as caught:
        next(batches)
    assert isinstance(caught.value, stoker.WaitTimeoutError)
    daemon.resume()
    batches._loader.timeout = 0
    assert labels(batches) == list(range(50))


def test_pin_memory(folder):
    batch = next(iter(DataLoader(numbered(folder), 8, pin_memory=True)))
    assert [each.is_pinned() for each in batch] == [torch.cuda.is_available()] * 2


@every_way
def test_a_missing_gpu_is_named_at_the_first_batch(folder, monkeypatch, transform):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    batches = iter(DataLoader(numbered(folder, transform), device="cuda"))
    with pytest.raises(stoker.DeviceError, match="this PyTorch"):
        next(batches)


def test_cuda_is_torchs_current_gpu_at_each_pass(folder, monkeypatch):
    """No machine has these GPUs, so each pass fails once it has chosen."""
    numbers = iter([100, 101])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: next(numbers))
    loader = DataLoader(ImageFolder(folder, FIXED), device="cuda")
    for wanted in b"cuda:100", b"cuda:101":
        with pytest.raises(stoker.DeviceError):
            next(iter(loader))
        assert loader._stream.settings[2][b"device"] == wanted


def test_a_view_that_is_kept_never_changes(folder):
    with DataLoader(ImageFolder(folder, RANDOM), 2) as loader:
        view = next(iter(loader))[0].mul_(2)[1, :, ::2]
        expected = view.clone()
        for batch, _ in loader:
            batch.zero_()
    assert torch.equal(view, expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"shuffle": True, "sampler": [0]}, "mutually exclusive"),
        ({"transform": FIXED}, "transform= is for Stoker's datasets"),
        ({"dtype": torch.float64}, "dtype must be"),
        ({"dtype": torch.uint8}, "PILToTensor"),
        ({"memory_format": "NHWC"}, "memory_format"),
        ({"on_error": "skip"}, "on_error"),
        ({"world_size": 2}, "add distributed=True"),
        ({"distributed": True}, "init_process_group"),
        ({"distributed": True, "rank": 2, "world_size": 2}, "rank must be"),
        ({"distributed": True, "sampler": [0]}, "indices are final"),
        ({"sampler": [50]}, "index 50 for 50 samples"),
        ({"sampler": [0.5]}, "integer indices"),
        ({"batch_sampler": [[0], []]}, "empty batch"),
    ],
)
def test_a_wrong_argument_is_named(folder, options, message):
    with pytest.raises(stoker.ArgumentError, match=message):
        list(DataLoader(ImageFolder(folder, FIXED), **options))


@every_way
def test_a_changed_batch_sampler_is_followed(folder, transform):
    loader = DataLoader(numbered(folder, transform), batch_size=16, drop_last=True)
    assert [len(batch[1]) for batch in loader] == [16, 16, 16]
    loader.batch_sampler.batch_size = 30
    assert [len(batch[1]) for batch in loader] == [30]
    loader.batch_sampler.drop_last = False
    assert (len(loader), [len(batch[1]) for batch in loader]) == (2, [30, 20])


@pytest.mark.parametrize(
    ("name", "way"),
    [
        ("weights", "WeightedRandomSampler"),
        ("epoch_size", "num_samples"),
        ("layout", "memory_format"),
        ("ragged", "collate_fn"),
    ],
)
def test_keywords_of_the_other_loader_name_pytorchs_way(folder, name, way):
    with pytest.raises(stoker.ArgumentError, match=f"{name}=.*{way}"):
        DataLoader(numbered(folder), **{name: 1})


def test_replacing_beside_a_sampler_that_holds_out_warns_once(folder):
    sampler = data.SubsetRandomSampler(range(4))
    with pytest.warns(stoker.LoaderWarning, match="holds out") as caught:
        loader = DataLoader(numbered(folder), 2, sampler=sampler, on_error="replace")
    assert len(caught) == 1
    assert sorted(labels(loader)) == sorted(labels(loader)) == [0, 1, 2, 3]


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("color", ["rgb", "gray"])
def test_bare_batches_equal_described_ones_and_their_labels_hold_no_slot(
    folder, memory_format, color
):
    def load(**options):
        steps = [stoker.ops.Resize((12, 20))]
        options.update(transform=steps, memory_format=memory_format, color=color)
        return DataLoader(stoker.ImageFolder(folder), 7, **options)

    with load() as bare, load(output=lambda batch: [batch.images, batch.labels]) as described:
        torch.testing.assert_close(list(bare), list(described), rtol=0, atol=0, check_stride=True)
        kept = []
        for batch in bare:
            assert batch[0].is_contiguous(memory_format=memory_format)
            kept.append(batch[1])
        del batch
        wait_until(lambda: bare.stats()["slots_held"] == 0, "the slots are back")
    assert torch.cat(kept).tolist() == stoker.ImageFolder(folder).targets
