"""stoker.torch.DataLoader beside torch.utils.data.DataLoader."""

import inspect
import itertools
import json
import pickle
import shutil
import warnings

import pytest
import torch
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import stoker
from helpers import MEAN, STD, decode, make_folder, picture, run_python
from stoker import ops
from stoker.torch import DataLoader

pytestmark = [
    pytest.mark.usefixtures("daemon"),
    # Only FOREIGN may be left to PyTorch without the test saying so.
    pytest.mark.filterwarnings("error::stoker.LoaderWarning", "ignore:.*no step like Lambda"),
]

FIXED = v1.Compose([v1.Resize(20), v1.CenterCrop(16), v1.ToTensor(), v1.Normalize(MEAN, STD)])
RANDOM = v1.Compose([v1.RandomResizedCrop(16), v1.RandomHorizontalFlip(), v1.ToTensor()])


def identity(value):
    return value


# The same pixels as FIXED, by way of PyTorch.
FOREIGN = v1.Compose([FIXED, v1.Lambda(identity)])

either_way = pytest.mark.parametrize("transform", [FIXED, FOREIGN], ids=["daemon", "pytorch"])


def numbered(folder, transform=FIXED):
    """A dataset whose labels are its indices."""
    dataset = ImageFolder(folder, transform)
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


# ---- Translation ----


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
    "no step like ColorJitter": [SIZED, v1.ColorJitter(0.5), v1.ToTensor()],
    "no step like identity": [SIZED, identity, v1.ToTensor()],
    "no step like Resize": [Resize((20, 24)), v1.ToTensor()],
    "Resize has a hook": [hooked(), v1.ToTensor()],
    "Resize is given a tensor": [v1.ToTensor(), SIZED],
    "RandomResizedCrop is given a tensor": [v2.ToImage(), v2.RandomResizedCrop(16)],
    "not hamming": [v1.Resize((20, 24), v1.InterpolationMode.HAMMING), v1.ToTensor()],
    "pad after Normalize": [v1.ToTensor(), NORMALIZE, v1.CenterCrop(80)],
    "fills a float tensor": [SIZED, v1.ToTensor(), v1.RandomCrop(16, 4, fill=0.5)],
    "negative padding": [SIZED, v1.RandomCrop(8, -1, padding_mode="edge"), v1.ToTensor()],
    "fill that is not a level": [SIZED, v1.RandomCrop(16, 4, fill=300), v1.ToTensor()],
    "mirrors once": [SIZED, v2.RandomCrop(30, 1, True, padding_mode="reflect"), v1.ToTensor()],
    "a fill for each type": [SIZED, v2.ToImage(), v2.RandomCrop(9, fill={torch.Tensor: 1})],
    "without scaling": [SIZED, v2.ToImage(), v2.ToDtype(torch.float32)],
    "uint8 into torch.float16": [SIZED, v2.ToImage(), v2.ToDtype(torch.float16, scale=True)],
    "float32 into torch.uint8": [SIZED, v1.ToTensor(), v2.ToDtype(torch.uint8, scale=True)],
    "Normalize is given torch.float16": [SIZED, v1.ToTensor(), v2.ToDtype(torch.half), NORMALIZE],
    "applied twice": [SIZED, v1.ToTensor(), NORMALIZE, NORMALIZE],
}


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


@pytest.mark.parametrize("cause", UNTRANSLATED)
def test_other_transforms_are_left_to_pytorch(daemon, folder, cause):
    assert_left_to_pytorch(daemon, ImageFolder(folder, v1.Compose(UNTRANSLATED[cause])), cause)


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
    assert_left_to_pytorch(daemon, dataset, "collate_fn is identity", collate_fn=identity)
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
    dataset = ImageFolder(folder, v1.Compose([RANDOM, identity]))
    options = {"num_workers": 1, "persistent_workers": persistent}
    assert_left_to_pytorch(daemon, dataset, "identity", **options)


@either_way
def test_a_stoker_dataset_takes_a_torchvision_transform(folder, transform):
    ours = DataLoader(stoker.ImageFolder(folder), 8, transform=transform)
    assert_same(ours, data.DataLoader(ImageFolder(folder, FIXED), 8))


def test_a_stoker_dataset_takes_stokers_steps(folder):
    dataset = stoker.ImageFolder(folder)
    steps = [ops.Resize(20), ops.CenterCrop(16), ops.Normalize(MEAN, STD)]
    assert_same(DataLoader(dataset, 8, transform=steps), DataLoader(dataset, 8, transform=FIXED))
    levels = DataLoader(dataset, 8, transform=[ops.Resize((20, 24))], dtype=torch.uint8)
    assert_same(levels, DataLoader(dataset, 8, transform=v1.Compose(TRANSLATED["levels"])))
    with pytest.raises(stoker.UnsupportedError, match="collate_fn"):
        DataLoader(dataset, transform=steps, collate_fn=identity)


@either_way
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_dtype_and_memory_format(folder, transform, dtype):
    dataset = ImageFolder(folder, transform)
    ours = list(DataLoader(dataset, 8, dtype=dtype, memory_format=torch.channels_last))
    assert all(batch[0].is_contiguous(memory_format=torch.channels_last) for batch in ours)
    assert_same(ours, ([x.to(dtype), y] for x, y in data.DataLoader(dataset, 8)))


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


# ---- Orders ----

ORDERS = {
    "shuffle": lambda dataset: {"batch_size": 8, "shuffle": True},
    "generator": lambda dataset: {"batch_size": 8, "shuffle": True, "generator": seeded()},
    "drop last": lambda dataset: {"batch_size": 8, "shuffle": True, "drop_last": True},
    "one short batch": lambda dataset: {"batch_size": 64, "drop_last": True},
    "weighted": lambda dataset: {
        "batch_size": 8,
        "sampler": data.WeightedRandomSampler(range(50), 130, generator=seeded()),
    },
    "list": lambda dataset: {"batch_size": 2, "sampler": [3, 3, -1, 0, 7]},
    "tensor": lambda dataset: {"batch_size": 2, "sampler": torch.tensor([9, 1, 4])},
    "batches": lambda dataset: {"batch_sampler": [[4], [1, 2, 3, 49, 1], [0, 9]]},
    "distributed": lambda dataset: {
        "batch_size": 8,
        "sampler": data.DistributedSampler(dataset, 3, 2),
    },
    "persistent": lambda dataset: {
        "batch_size": 8,
        "shuffle": True,
        "num_workers": 1,
        "persistent_workers": True,
    },
}


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_is_pytorchs(folder, order):
    dataset = numbered(folder)

    def three_epochs(kind):
        torch.manual_seed(3)
        loader = kind(dataset, **ORDERS[order](dataset))
        return [*loader, *loader, *loader], len(loader), torch.rand(1)

    ours, theirs = three_epochs(DataLoader), three_epochs(data.DataLoader)
    assert_same(ours[0], theirs[0])
    assert ours[1:] == theirs[1:]


def test_the_seed_comes_from_the_generator_or_from_torch(folder):
    def epoch(torch_seed, **options):
        torch.manual_seed(torch_seed)
        return images(DataLoader(ImageFolder(folder, RANDOM), 8, **options))

    assert torch.equal(epoch(0), epoch(0))
    assert not torch.equal(epoch(0), epoch(1))
    assert torch.equal(epoch(0, generator=seeded()), epoch(1, generator=seeded()))
    assert not torch.equal(epoch(0, generator=seeded(1)), epoch(0, generator=seeded(2)))
    assert torch.equal(epoch(0, seed=2**64 - 1), epoch(1, seed=2**64 - 1))


def test_a_samplers_epoch_and_rank_decide_the_augmentation(folder):
    dataset = ImageFolder(folder, RANDOM)
    steps = [ops.RandomResizedCrop(16), ops.RandomHorizontalFlip()]
    whole = stoker.Loader(
        stoker.ImageFolder(folder), steps, batch_size=50, seed=4, dtype="float32", layout="NCHW"
    )
    whole.set_epoch(6)
    expected = torch.from_dlpack(next(iter(whole)).images)
    for rank in range(2):
        sampler = data.DistributedSampler(dataset, 2, rank, shuffle=False)
        loader = DataLoader(dataset, 8, sampler=sampler, seed=4)
        sampler.set_epoch(6)
        assert torch.equal(images(loader), expected[rank::2])
    with pytest.warns(stoker.LoaderWarning, match="call sampler.set_epoch"):
        assert torch.equal(images(loader), expected[1::2])


@either_way
@pytest.mark.parametrize("pad", [True, False])
def test_distributed_shards_and_advances_by_itself(folder, transform, pad):
    dataset = numbered(folder, transform)
    for rank in range(3):
        loader = DataLoader(dataset, 8, True, distributed=True, rank=rank, world_size=3, pad=pad)
        sampler = data.DistributedSampler(dataset, 3, rank)
        for epoch in range(2):
            sampler.set_epoch(epoch)
            batches = list(loader)
            assert labels(batches) == list(sampler)[: 16 if rank == 2 and not pad else 17]
            assert len(batches) == len(loader)


def test_distributed_takes_its_ranks_from_the_process_group(folder, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    dataset = numbered(folder)
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        assert labels(DataLoader(dataset, 8, distributed=True)) == list(range(50))
    finally:
        torch.distributed.destroy_process_group()


def test_an_endless_sampler(folder, monkeypatch):
    monkeypatch.setattr(stoker.torch._loader, "_LEAST_CHUNK", 1)

    def make():
        endless = itertools.cycle([0, 1, 2, 3])
        return DataLoader(numbered(folder, RANDOM), 20, sampler=endless, seed=1)

    loader = make()
    batches = iter(loader)
    first = list(itertools.islice(batches, 12))
    assert labels(first) == [0, 1, 2, 3] * 60
    assert len({batch[0].numpy().tobytes() for batch in first}) == 12
    resumed = make()
    resumed.load_state_dict(loader.state_dict())
    assert_same(itertools.islice(resumed, 6), itertools.islice(batches, 6))


def test_a_look_at_another_pass_does_not_cut_this_one_short(folder):
    dataset = numbered(folder, RANDOM)
    loader = DataLoader(dataset, 8, seed=1)
    seen = []
    for batch in loader:
        seen.append(batch)
        assert labels([next(iter(loader))]) == list(range(8))
    assert_same(seen, DataLoader(dataset, 8, seed=1))


# ---- Saved state ----


@either_way
@pytest.mark.parametrize("order", ["generator", "weighted", "batches", "distributed"])
@pytest.mark.parametrize("steps", [0, 2, 3, 100])
def test_resuming_gives_the_unbroken_run(folder, transform, order, steps):
    dataset = numbered(folder, RANDOM if transform is FIXED else transform)

    def make(torch_seed):
        torch.manual_seed(torch_seed)
        return DataLoader(dataset, **ORDERS[order](dataset))

    def run(loader, epochs):
        for epoch in epochs:
            loader.set_epoch(epoch)
            yield from loader

    unbroken = list(run(make(0), range(3)))
    loader = make(0)
    done = list(run(loader, [0]))
    loader.set_epoch(1)
    done += itertools.islice(loader, steps)
    state = json.loads(json.dumps(loader.state_dict()))
    resumed = make(1)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    assert_same([*done, *run(resumed, range(state["epoch"], 3))], unbroken)


@either_way
def test_resuming_a_shuffle_from_torchs_own_generator(folder, transform):
    dataset = numbered(folder, transform)
    loader = DataLoader(dataset, 8, shuffle=True)
    batches = iter(loader)
    next(batches)
    resumed = DataLoader(dataset, 5, shuffle=True)
    resumed.load_state_dict(loader.state_dict())
    assert labels(resumed) == labels(batches)


def test_resuming_on_another_world_size(folder):
    dataset = numbered(folder, RANDOM)

    def ranks(count):
        options = {"distributed": True, "world_size": count, "pad": False, "seed": 8}
        return [DataLoader(dataset, 4, True, rank=rank, **options) for rank in range(count)]

    def pixels(batches):
        return [(int(y), x.numpy().tobytes()) for batch in batches for x, y in zip(*batch)]

    before, after = ranks(2), ranks(3)
    seen = [each for loader in before for each in pixels(itertools.islice(loader, 2))]
    assert before[0].state_dict() == before[1].state_dict()
    for loader in after:
        loader.load_state_dict(before[0].state_dict())
        seen += pixels(loader)
    assert sorted(seen) == sorted(pixels(ranks(1)[0]))


def test_a_wrong_state_is_refused(folder, tmp_path):
    loader = DataLoader(ImageFolder(folder, FIXED), 8)
    state = loader.state_dict()
    DataLoader(ImageFolder(shutil.copytree(folder, tmp_path / "copy"), FIXED)).load_state_dict(
        state
    )
    with pytest.raises(stoker.ArgumentError, match="another dataset"):
        DataLoader(numbered(folder)).load_state_dict(state)
    for change in ({"version": 2}, {"position": -1}, {"epoch": None}, {"order_rng": "AAAA"}):
        with pytest.raises(stoker.ArgumentError, match=next(iter(change))):
            loader.load_state_dict({**state, "epoch": 5, **change})
    assert loader.state_dict() == state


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


@pytest.mark.parametrize("transform", [FIXED, FOREIGN], ids=["daemon", "PyTorch"])
def test_a_missing_gpu_is_named_at_the_first_batch(folder, monkeypatch, transform):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    batches = iter(DataLoader(ImageFolder(folder, transform), device="cuda"))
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


@either_way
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
