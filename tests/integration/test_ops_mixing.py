"""MixUp, CutMix and timm's Mixup."""

import shutil
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.stats
import timm.data.mixup as timm_mixup
import torch
import torchvision
from torch.utils.data import default_collate
from torchvision.transforms import v2

import augmenting
import helpers
import stoker
from cuda_trainer import read
from draws import Draws
from stoker import ops

SIZED = ops.Resize((37, 45))
# Some samples are kept as levels, and some as values.
BEFORE = [SIZED, ops.Normalize(0.45, 0.23), ops.RandomErasing(value="random")]
MIXUP, CUTMIX = ops.MixUp(num_classes=3), ops.CutMix(num_classes=3)
EITHER = ops.RandomChoice([CUTMIX, MIXUP])
EACH = ops.timm.Mixup(0.8, 1.0, mode="elem", num_classes=3)


def epoch(dataset, steps, **options):
    """Copies of each batch's images and labels."""
    if not isinstance(dataset, stoker.Dataset):
        dataset = stoker.ImageFolder(dataset)
    options = {"batch_size": 8, "shuffle": True, "dtype": "float32", "layout": "NCHW", **options}
    with stoker.Loader(dataset, steps, **options) as loader:
        return [(torch.from_dlpack(b.images).clone(), torch.from_numpy(b.labels)) for b in loader]


def assert_same(ours, theirs):
    assert len(ours) == len(theirs)
    for number, (batch, wanted) in enumerate(zip(ours, theirs)):
        for made, expected in zip(batch, wanted):
            assert made.dtype == expected.dtype and torch.equal(made, expected), number


def replay_v2(step, draws, batch):
    step._dist = types.SimpleNamespace(
        sample=lambda _: torch.tensor(draws.shares([step.alpha] * 2)[0])
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "randint", lambda bound, size: torch.tensor([draws.below(bound)]))
        return step(*batch)


def replay_timm(mixup, streams, *arguments):
    """`streams` has the draws of the batch, of each pair or of each sample."""

    def decide(draws):
        if not draws.chance(mixup.mix_prob):
            return 1.0, False
        cuts = mixup.cutmix_alpha > 0 and (not mixup.mixup_alpha or draws.chance(mixup.switch_prob))
        return draws.shares([mixup.cutmix_alpha if cuts else mixup.mixup_alpha] * 2)[0], cuts

    shares, cuts = zip(*map(decide, streams))
    cutting = (draws for draws, does in zip(streams, cuts) if does)
    find_box = timm_mixup.cutmix_bbox_and_lam

    def replay_box(*arguments, **keywords):
        draws = next(cutting)
        patch.setattr(np.random, "randint", lambda low, end, size: draws.between(low, end - 1))
        return find_box(*arguments, **keywords)

    mixup._params_per_batch = lambda: (shares[0], cuts[0])
    mixup._params_per_elem = lambda count: (np.float32(shares[:count]), cuts[:count])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timm_mixup, "cutmix_bbox_and_lam", replay_box)
        return mixup(*arguments)


@pytest.mark.parametrize("batch_size", [7, 16])  # the last batches have 1 and 2 samples
def test_torchvisions_match_and_round_once(daemon, folder, batch_size):
    theirs = [v2.CutMix(alpha=2, num_classes=3), v2.MixUp(alpha=0.4, num_classes=3)]
    ours = [ops.CutMix(alpha=2, num_classes=3), ops.MixUp(alpha=0.4, num_classes=3)]
    steps = [*BEFORE, ops.RandomApply([ops.RandomChoice(ours)], p=0.8)]
    wanted = []
    for number, (images, labels) in enumerate(epoch(folder, BEFORE, batch_size=batch_size)):
        streams = [Draws(0, 0, number * batch_size, stream) for stream in range(5)]
        which = streams[2].weighted([1, 1])
        if streams[1].chance(0.8):
            wanted.append(replay_v2(theirs[which], streams[3 + which], (images, labels)))
        else:
            wanted.append((images, torch.eye(3)[labels]))
    assert_same(epoch(folder, steps, batch_size=batch_size), wanted)
    for dtype in torch.float16, torch.bfloat16:
        rounded = [(images.to(dtype).permute(0, 2, 3, 1), labels) for images, labels in wanted]
        assert_same(
            epoch(folder, steps, batch_size=batch_size, dtype=dtype, layout="NHWC"), rounded
        )


def test_photos_and_single_pixels_match(daemon, photos):
    dataset = stoker.ImageFolder(photos).subset(slice(0, 1000, 250))
    for size in (224, 224), (1, 1), (600, 1):
        (plain,) = epoch(dataset, [ops.Resize(size)])
        for name in "MixUp", "CutMix":
            ours, theirs = (getattr(module, name)(num_classes=5) for module in (ops, v2))
            wanted = replay_v2(theirs, Draws(0, 0, 0, 0), plain)
            assert_same(epoch(dataset, [ops.Resize(size), ours]), [wanted])


@pytest.mark.parametrize("mode", ["batch", "pair", "elem"])
@pytest.mark.parametrize(
    "options",
    [
        {"label_smoothing": 0},
        {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "prob": 0.8, "switch_prob": 0.6},
        {"mixup_alpha": 0, "cutmix_alpha": 2.0, "correct_lam": False},
        {"cutmix_minmax": (0.2, 0.8), "correct_lam": False},
    ],
)
def test_timms_match(daemon, folder, mode, options):
    options = {"mode": mode, "num_classes": 4, **options}
    ranks = {"rank": 1, "world_size": 2, "batch_size": 6, "drop_last": True}

    def streams(number, stream):
        return [Draws(0, 0, 2 * (6 * number + i) + 1, stream) for i in range(6)]

    wanted = [
        replay_timm(timm_mixup.Mixup(**options), streams(number, 1), *batch)
        for number, batch in enumerate(epoch(folder, BEFORE, **ranks))
    ]
    assert_same(epoch(folder, [*BEFORE, ops.timm.Mixup(**options)], **ranks), wanted)
    wanted = [
        replay_timm(timm_mixup.FastCollateMixup(**options), streams(number, 0), list(zip(*batch)))
        for number, batch in enumerate(epoch(folder, [SIZED], dtype="uint8", **ranks))
    ]
    assert_same(epoch(folder, [SIZED, ops.timm.Mixup(**options)], dtype="uint8", **ranks), wanted)


def test_the_middle_of_an_odd_batch_stays_as_it_is(daemon, folder):
    step = ops.timm.Mixup(label_smoothing=0, num_classes=3)
    mixed, plain = (epoch(folder, BEFORE + last, batch_size=7) for last in ([step], []))
    for number, ((images, labels), (before, classes)) in enumerate(zip(mixed, plain)):
        wanted = before, torch.eye(3)[classes]
        if len(images) > 1:
            outer = [0, 1, 2, 4, 5, 6]
            mixup = timm_mixup.Mixup(label_smoothing=0, num_classes=3)
            streams = [Draws(0, 0, 7 * number, 1)]
            before[outer], wanted[1][outer] = replay_timm(
                mixup, streams, before[outer], classes[outer]
            )
        assert_same([(images, labels)], [wanted])


def test_labels_that_are_rows_and_grey_images_of_unplanned_size(daemon):
    random = np.random.default_rng(0)
    pixels, rows = random.integers(256, size=(6, 19, 33), dtype=np.uint8), random.random((6, 4))
    dataset = stoker.Arrays(pixels, rows.astype(np.float32))
    (plain,) = epoch(dataset, [], color="gray")
    wanted = replay_v2(v2.CutMix(), Draws(0, 0, 0, 0), plain)
    assert_same(epoch(dataset, [ops.CutMix()], color="gray"), [wanted])
    options = {"num_classes": 4, "multi_label": True}
    wanted = replay_timm(timm_mixup.Mixup(**options), [Draws(0, 0, 0, 0)], *plain)
    assert_same(epoch(dataset, [ops.timm.Mixup(**options)], color="gray"), [wanted])


@pytest.mark.filterwarnings("ignore::stoker.LoaderWarning")
@pytest.mark.parametrize("step", [EITHER, EACH])
def test_threads_simd_and_bad_files_change_nothing(start_daemon, folder, tmp_path, step):
    root = shutil.copytree(folder, tmp_path / "copy")
    for path in sorted(root.rglob("*.jpg"))[::9]:
        path.write_bytes(path.read_bytes()[:700])
    daemons = [start_daemon(threads=1, simd="c"), start_daemon(threads=3), start_daemon(threads=16)]
    options = {"batch_size": 21, "on_error": "replace"}
    first, *others = (epoch(root, [*BEFORE, step], socket=d.socket, **options) for d in daemons)
    for other in others:
        assert_same(other, first)
    with stoker.Loader(stoker.ImageFolder(root), BEFORE, shuffle=True, **options) as loader:
        replacements = np.concatenate([batch.indices for batch in loader]).tolist()
    assert_same(epoch(root, [*BEFORE, step], sampler=replacements, shuffle=False, **options), first)
    with pytest.raises(stoker.SampleError, match=r"\.jpg"):
        epoch(root, [*BEFORE, step])


def test_batches_on_a_gpu_are_the_same(gpus, folder):
    def train(device):
        steps = [*BEFORE, EITHER]
        with stoker.Loader(
            stoker.ImageFolder(folder), steps, batch_size=9, device=device
        ) as loader:
            copy = read if device != "cpu" else lambda batch: np.asarray(batch.images).tobytes()
            return [(copy(batch), batch.labels.tobytes()) for batch in loader]

    gpus.daemon()
    assert gpus.run(train, "cuda:0") == train("cpu")
    gpus.assert_all_returned()


@pytest.mark.parametrize("planned", [True, False])
def test_streams_mix_in_a_budget_that_holds_one_batch(start_daemon, tmp_path, planned):
    root = helpers.make_folder(tmp_path, 24, size=(128, 128))
    steps = [ops.CenterCrop(128)] * planned + [ops.Normalize(0, 1), ops.GaussianNoise(), EACH]
    roomy, tight = start_daemon(), start_daemon(memory="5M", threads=4)
    wanted = epoch(root, steps, socket=roomy.socket)  # a batch takes 1.5 MiB, and as much to mix
    with ThreadPoolExecutor() as threads:
        for made in threads.map(
            lambda _: epoch(root, steps, socket=tight.socket), range(1 + planned)
        ):
            assert_same(made, wanted)
    helpers.wait_until(lambda: tight.status()["memory"]["rings"] == 0, "the memory is back")
    with pytest.raises(stoker.OutOfMemoryError, match="--memory"):
        epoch(root, steps, socket=tight.socket, batch_size=24)


def collating(mix):
    return lambda samples: mix(*default_collate(samples))


def torch_loader(folder, last_step, collate_fn):
    transform = v2.Compose([v2.Resize(SIZED.size), last_step])
    dataset = torchvision.datasets.ImageFolder(folder, transform)
    return stoker.torch.DataLoader(dataset, 10, collate_fn=collate_fn, seed=0, strict=True)


TO_FLOATS = torchvision.transforms.ToTensor()
V2_MIXUP, V2_CUTMIX = v2.MixUp(num_classes=3), v2.CutMix(num_classes=3)
TIMM_ARGUMENTS = 0.3, 0.0, (0.2, 0.7), 0.9, 0.4, "pair", False, 0.2, 5


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (v2.MixUp(alpha=0.2, num_classes=7), ops.MixUp(alpha=0.2, num_classes=7)),
        (v2.RandomApply([v2.RandomChoice([V2_CUTMIX, V2_MIXUP])]), ops.RandomApply([EITHER])),
        (timm_mixup.Mixup(*TIMM_ARGUMENTS), ops.timm.Mixup(*TIMM_ARGUMENTS)),
    ],
)
def test_a_collate_fn_that_mixes_is_translated(daemon, folder, theirs, ours):
    with torch_loader(folder, TO_FLOATS, collating(theirs)) as loader:
        assert_same(list(loader), epoch(folder, [SIZED, ours], batch_size=10, shuffle=False))


def test_fast_collate_mixup_is_translated_and_can_be_switched_off(daemon, folder):
    mixup = timm_mixup.FastCollateMixup(label_smoothing=0, num_classes=3)
    options = {"batch_size": 10, "shuffle": False, "dtype": "uint8"}
    ours = ops.timm.Mixup(label_smoothing=0, num_classes=3)
    with torch_loader(folder, v2.PILToTensor(), mixup) as loader:
        assert_same(list(loader), epoch(folder, [SIZED, ours], **options))
        mixup.mixup_enabled = False
        plain = epoch(folder, [SIZED], **options)
        assert_same(list(loader), [(images, torch.eye(3)[labels]) for images, labels in plain])


@pytest.mark.parametrize(
    "mix",
    [
        v2.Compose([V2_CUTMIX, V2_MIXUP]),
        v2.RandomChoice([V2_MIXUP, v2.RandomHorizontalFlip()]),
        v2.RandomChoice([V2_MIXUP, timm_mixup.Mixup(label_smoothing=0, num_classes=3)]),
        v2.MixUp(num_classes=3, labels_getter=lambda batch: batch[1]),
    ],
)
def test_any_other_mixing_runs_in_python(daemon, folder, mix):
    def unreadable(samples):
        return mix(*default_collate(samples[:]))

    loaders = [torch_loader(folder, TO_FLOATS, each) for each in (collating(mix), unreadable)]
    with loaders[0], loaders[1]:
        assert_same(*map(list, loaders))


def describe(images, labels):
    """For samples of class 0, which are black, with white partners."""
    first = images[:, 0].double()
    rows, columns = first.mean(2), first.mean(1)
    return torch.stack([labels[:, 0], rows.mean(1), rows[:, 0], rows[:, 9], columns[:, -1]], 1)


@pytest.mark.parametrize(
    ("modules", "name", "options"),
    [
        ((ops, v2), "MixUp", {"alpha": 0.3}),
        ((ops, v2), "CutMix", {}),
        ((ops.timm, timm_mixup), "Mixup", {"mixup_alpha": 0.8, "cutmix_alpha": 1, "prob": 0.9}),
        ((ops.timm, timm_mixup), "Mixup", {"cutmix_minmax": (0.1, 0.9), "mode": "elem"}),
    ],
)
def test_parameters_are_distributed_as_the_sources(daemon, modules, name, options):
    ours, theirs = (getattr(module, name)(num_classes=2, **options) for module in modules)
    count, classes = 800, torch.tensor([0, 1])
    pair = classes.reshape(2, 1, 1, 1).expand(2, 3, 18, 26).float()
    pixels = np.tile(255 * pair.permute(0, 2, 3, 1).byte(), (count, 1, 1, 1))
    dataset = stoker.Arrays(pixels, np.tile(classes, count))
    made = epoch(dataset, [ops.CenterCrop((18, 26)), ours], batch_size=2, shuffle=False)
    augmenting.seed_libraries(0)
    wanted = [theirs(pair.clone(), classes) for _ in range(count)]
    samples = (describe(*(torch.cat(part)[::2] for part in zip(*each))) for each in (made, wanted))
    assert scipy.stats.ks_2samp(*samples).pvalue.min() > 1e-3


@pytest.mark.parametrize(
    ("steps", "options", "cause"),
    [
        ([MIXUP, SIZED], {}, "Resize cannot follow a step that mixes samples"),
        ([EITHER, CUTMIX], {}, "CutMix cannot follow"),
        ([ops.RandomApply([SIZED, MIXUP])], {}, "RandomApply: .*move the others out"),
        ([ops.RandomChoice([MIXUP, SIZED])], {}, "move the others out"),
        ([ops.RandomOrder([MIXUP, CUTMIX])], {}, "cannot hold a step that mixes"),
        ([ops.Views([[], []]), MIXUP], {}, "cannot mix several views"),
        ([SIZED, ops.RandomApply([MIXUP], 0), ops.FiveCrop(4)], {}, "views cannot be mixed"),
        ([SIZED, MIXUP], {"ragged": True}, "cannot be ragged"),
        ([MIXUP], {}, "the samples of a batch differ in size"),
        (
            [ops.RandomChoice([MIXUP, ops.CutMix(num_classes=4)])],
            {},
            "differ in num_classes or smoothing",
        ),
        (
            [ops.RandomChoice([MIXUP, ops.timm.Mixup(label_smoothing=0, num_classes=3)])],
            {},
            "pair samples differently",
        ),
        ([ops.MixUp(alpha=0)], {}, "alpha must be between"),
        ([SIZED, ops.MixUp()], {}, "needs num_classes"),
        ([SIZED, ops.CutMix(num_classes=2)], {}, "label 2 is outside num_classes=2"),
        ([SIZED, ops.timm.Mixup(multi_label=True)], {}, "cannot be mixed"),
        ([ops.timm.Mixup(0)], {}, "needs a positive mixup_alpha"),
        ([ops.timm.Mixup(cutmix_minmax=(0.5, 2))], {}, "cutmix_minmax must be"),
        ([ops.timm.Mixup(mode="half")], {}, "not a known Mode"),
    ],
)
def test_what_cannot_run_is_named(daemon, folder, steps, options, cause):
    with pytest.raises(stoker.Error, match=cause):
        epoch(folder, steps, **options)
