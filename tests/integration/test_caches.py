"""The memory cache: what it keeps, for whom, at whose expense, and that it changes no byte."""

import contextlib
import json
import os
import random

import numpy as np
import pytest
from PIL import Image

import helpers
import stoker
from helpers import settled
from reusing import (
    NORMALIZE,
    TRAINING,
    VALIDATION,
    decodes,
    digest_of,
    epoch,
    hits,
    streams,
)
from stoker import ops, recipes


def open_loader(root, steps=TRAINING, **options):
    return stoker.Loader(
        stoker.ImageFolder(root), steps, **{"batch_size": 8, "shuffle": True, **options}
    )


def entries_in_memory(daemon):
    """Windows are left out, since they overwrite their entries anyway."""
    report = json.loads(helpers.stokerctl("--socket", daemon.socket, "cache", "--json").stdout)
    shelves = [each for each in report["shelves"] if each["kind"] != "window"]
    return sum(each["entries"] for each in shelves if each["where"] == "memory")


@pytest.mark.parametrize("cache", ["auto", "memory"])
@pytest.mark.parametrize(("steps", "kind"), [(TRAINING, "pixels"), (VALIDATION, "prefix")])
def test_later_epochs_neither_read_nor_decode(daemon, folder, cache, steps, kind):
    with open_loader(folder, steps, cache=cache) as loader:
        found = [epoch(loader)]
        read = daemon.status()["bytes_read"]
        found += [epoch(loader), epoch(loader)]
        assert (hits(daemon), decodes(daemon), daemon.status()["bytes_read"]) == (
            {kind: 100},
            50,
            read,
        )
        assert "100 " in helpers.stokerctl("status").stdout.split("reused")[1]
    with open_loader(folder, steps, cache="none") as loader:
        assert [epoch(loader) for _ in range(3)] == found
        assert (hits(daemon), decodes(daemon)) == ({}, 200)


def test_auto_spreads_dear_filling_over_the_epochs(start_daemon, tmp_path):
    """Keeping one of these costs many times as much as its crop. One batch leaves no idle time."""
    daemon = start_daemon(memory="4G")
    content = helpers.save_jpeg(tmp_path / "0.jpg", Image.new("RGB", (1000, 1000))).read_bytes()
    for number in range(1, 600):
        (tmp_path / f"{number}.jpg").write_bytes(content)
    with open_loader(settled(tmp_path), [ops.RandomCrop(8)], batch_size=600) as loader:
        epoch(loader)
        first = entries_in_memory(daemon)
        assert 0 < first < 600
        helpers.wait_until(
            lambda: epoch(loader) and entries_in_memory(daemon) > first, "it has kept more"
        )


def test_four_different_trainers_decode_each_file_once(start_daemon, tmp_path):
    daemon = start_daemon(threads=4)
    root = settled(helpers.make_folder(tmp_path, 60, size=(300, 200)))
    transforms = [
        TRAINING,
        recipes.deit(32, num_classes=3),
        recipes.simclr(24),
        [ops.Resize(40), ops.RandomCrop(32)],
    ]
    with contextlib.ExitStack() as stack:
        loaders = [
            stack.enter_context(open_loader(root, steps, seed=seed, shuffle=seed < 2))
            for seed, steps in enumerate(transforms)
        ]
        for _ in range(2):
            assert len(list(map(len, zip(*loaders)))) == 8
        assert decodes(daemon) == 60


def test_a_cache_that_holds_a_share_of_the_data_hits_that_often(start_daemon, tmp_path):
    daemon = start_daemon(memory="28M", **helpers.NO_WAITS)
    for number in range(600):
        helpers.save_jpeg(
            tmp_path / "a" / f"{number}.jpg", Image.new("RGB", (200, 200), (number, 0, 0))
        )
    with open_loader(settled(tmp_path)) as loader:
        epoch(loader)
        held = daemon.status()["memory"]["caches"] / (600 * 200 * 200 * 3)
        assert 0.2 < held < 0.5
        for done in 1, 2, 3:
            epoch(loader)
            assert hits(daemon)["pixels"] / (600 * done) == pytest.approx(held, abs=0.03)


def test_memory_goes_where_it_saves_most_and_gives_way_to_batches(start_daemon, tmp_path):
    daemon = start_daemon(memory="40M", **helpers.NO_WAITS)
    for number in range(300):
        for name in "bmp", "png":
            path = tmp_path / name / "a" / f"{number}.{name}"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (200, 200), (number, 0, 0)).save(path)
    settled(tmp_path)

    def later_hits(loader, place):
        epoch(loader)
        before = streams(daemon)[place]["hits"]["pixels"]
        epoch(loader)
        return streams(daemon)[place]["hits"]["pixels"] - before

    with open_loader(tmp_path / "bmp") as cheap, open_loader(tmp_path / "png") as dear:
        assert later_hits(cheap, 0) > 150
        assert later_hits(dear, 1) > 150
        assert later_hits(cheap, 0) < 30
        assert later_hits(dear, 1) > 150
    helpers.wait_until(lambda: not streams(daemon), "both have left")
    with open_loader(tmp_path / "bmp") as cheap:
        helpers.wait_until(lambda: later_hits(cheap, 0) > 150, "the unused shelf has given way")
        held = daemon.status()["memory"]["caches"]
        # One slot takes over 28 MiB, so it does not matter how many the ring comes to have.
        options = {"batch_size": 62, "dtype": "uint8", "cache": "none"}
        with open_loader(tmp_path / "png", [ops.Resize((400, 400))], **options) as large:
            assert len(epoch(large)) == 5
            assert daemon.status()["memory"]["caches"] < 12 << 20 < held


def test_a_beginning_that_enlarges_is_not_kept_unless_it_fits(start_daemon, tmp_path):
    daemon = start_daemon(memory="24M", **helpers.NO_WAITS)
    steps = [ops.Resize(256), ops.RandomCrop(16)]
    roots = [helpers.make_folder(tmp_path / name, 200, size=(128, 128)) for name in "ab"]
    with (
        open_loader(settled(roots[0]), steps) as one,
        open_loader(settled(roots[1]), steps) as other,
    ):
        for loader in [one, other] * 3:  # both do not fit, and neither may evict the other
            epoch(loader)
        first, second = (each["hits"]["pixels"] for each in streams(daemon))
        assert first > 340 and second > 50


def test_a_sample_is_not_refused_for_the_memory_of_its_own_cached_pixels(start_daemon, tmp_path):
    start_daemon(memory="100M")
    helpers.save_jpeg(tmp_path / "0.jpg", Image.new("RGB", (4200, 4200), "teal"))
    with open_loader(settled(tmp_path), [ops.RandomResize(2000, 2001)], ragged=True) as loader:
        assert len(epoch(loader)) == 1


def test_large_indexed_photos_are_not_kept_on_disk(daemon, tmp_path):
    for side in 1000, 1100:
        helpers.save_jpeg(tmp_path / f"{side}.jpg", Image.new("RGB", (side, side), "teal"))
    with open_loader(settled(tmp_path), cache="disk") as loader:
        epoch(loader), epoch(loader)
        assert (hits(daemon), decodes(daemon)) == ({"pixels": 1}, 3)


@pytest.mark.parametrize("cache", ["memory", "disk"])
@pytest.mark.parametrize("steps", [[], [ops.CenterCrop(100)]], ids=["pixels", "prefix"])
@pytest.mark.parametrize("how", ["edited", "replaced"])
def test_an_edited_file_is_never_served_stale(daemon, tmp_path, cache, steps, how):
    contents = helpers.equal_sized(tmp_path, (100, 100))
    path = tmp_path / "0.jpg"
    with open_loader(tmp_path, steps, dtype="uint8", cache=cache) as loader:
        for turn in range(12):
            before = path.stat()
            written = path if how == "edited" else tmp_path / ".new"
            written.write_bytes(contents[turn % 2])
            os.utime(written, ns=(before.st_atime_ns, before.st_mtime_ns))
            written.replace(path)
            if turn % 3:  # otherwise it is read within the tick of its timestamp
                settled(tmp_path)
            for _ in range(2):
                assert np.array_equal(helpers.images_of(loader)[0], helpers.decode(path))
        assert sum(hits(daemon).values()) >= 8
        path.unlink()
        with pytest.raises(stoker.Error, match="cannot open the file"):
            epoch(loader)


def test_targets_follow_cached_pixels(daemon):
    root = helpers.real_data("coco")
    dataset = stoker.Coco(root / "images", root / "instances.json")

    def content(cache):
        steps = [ops.Resize(64), ops.RandomHorizontalFlip(), ops.RandomCrop(48)]
        with stoker.Loader(dataset, steps, batch_size=4, cache=cache) as loader:
            found = [
                (digest_of(batch), [each.tolist() for each in batch.columns["boxes"]])
                for _ in range(2)
                for batch in loader
            ]
            return found, hits(daemon)

    assert content("memory") == (content("none")[0], {"pixels": len(dataset)})


def test_a_warning_comes_from_the_cache_too(daemon, tmp_path):
    Image.fromarray(np.full((40, 40), 40000, np.uint16)).save(tmp_path / "deep.png")
    for expected in {}, {"pixels": 1}:
        with open_loader(settled(tmp_path)) as loader:
            with pytest.warns(stoker.LoaderWarning, match="8 bits"):
                epoch(loader)
            assert hits(daemon) == expected


# ---- Any mix of trainers, modes and budgets ----

ERASING = ops.timm.RandomErasing(0.5, mode="pixel")
TRANSFORMS = [
    TRAINING,
    VALIDATION,
    [ops.Resize(36), ops.CenterCrop(30), NORMALIZE],
    [ops.Compose(VALIDATION), ERASING],
    [ops.Resize(36), ops.RandomCrop(32), ops.RandAugment()],
    [ops.CenterCrop(50), ops.RandomResizedCrop(8)],
    [ops.Grayscale(3), ops.Resize((20, 20)), ops.Pad(3), ops.ColorJitter(0.5)],
    [ops.Resize((40, 40)), ops.FiveCrop(16)],
    recipes.simclr(24),
    recipes.deit(32, num_classes=3),
    [*TRAINING, ops.CutMix(alpha=1, num_classes=3)],
    [ops.Resize(30), ops.BucketCrop([(16, 16)], random=True), ops.RandomHorizontalFlip()],
    [ops.Resize((30, 30)), ops.albumentations.Blur(), ops.albumentations.Normalize()],
    [ops.RandomResize(20, 30)],
    [ops.Resize(20)],
]
RAGGED = TRANSFORMS[-2:]
RARE_OPTIONS = {
    "color": "bgr",
    "world_size": 2,
    "repeats": 2,
    "decode": "fast",
    "exif_orientation": True,
    "truncated": "accept",
    "layout": "NCHW",
    "dtype": "float32",
    "shuffle": False,
}


@pytest.fixture(scope="module")
def odd_folder(tmp_path_factory):
    root = helpers.make_folder(tmp_path_factory.mktemp("odd"), 30)
    more, turned = root / "class000", Image.Exif()
    turned[0x112] = 6
    for number in range(12):
        helpers.save_jpeg(more / f"large{number}.jpg", helpers.picture(500, 400, number))
    helpers.save_jpeg(more / "turned.jpg", helpers.picture(90, 60), exif=turned)
    helpers.save_jpeg(more / "grey.jpg", helpers.picture(90, 60).convert("L"), progressive=True)
    helpers.picture(70, 70).save(more / "other.png")
    (more / "cut.jpg").write_bytes(helpers.jpeg_bytes(1, (80, 80))[:-400])
    return settled(root)


def draw_job(dice):
    steps = dice.choice(TRANSFORMS)
    options = {
        "seed": dice.randrange(2),
        "batch_size": dice.choice([4, 4, 7]),
        "ragged": steps in RAGGED,
    }
    for name, rare in RARE_OPTIONS.items():
        if dice.random() < 0.2:
            options[name] = rare
    if "repeats" in options:
        options.pop("shuffle", None)
    return steps, options


@pytest.mark.filterwarnings("ignore::stoker.LoaderWarning")
@pytest.mark.parametrize("seed", range(12))
def test_any_mix_gives_the_bytes_of_an_uncached_run_alone(start_daemon, odd_folder, seed):
    dice = random.Random(seed)
    plain = start_daemon()
    budget = [24, 48, 1024][seed % 3]
    daemon = start_daemon(threads=dice.choice([1, 2, 5]), memory=f"{budget}M")
    jobs = [draw_job(dice)]
    for _ in range(5):  # twins, near twins and strangers
        steps, options = dice.choice(jobs)
        other = draw_job(dice)
        jobs.append(
            dice.choice(
                [
                    (steps, options),
                    (steps, options),
                    (steps, other[1] | {"ragged": options["ragged"]}),
                    other,
                ]
            )
        )

    def batches(job, **more):
        with open_loader(odd_folder, job[0], on_error="replace", **job[1], **more) as loader:
            for _ in range(3):
                yield from map(digest_of, loader)
            reused.append(sum(sum(each["hits"].values()) for each in streams(daemon)))

    def squeeze():
        """Returns the least that must have been evicted, for one large batch or by command."""
        if budget > 24:
            cleared = helpers.stokerctl("--socket", daemon.socket, "cache", "--clear", "--json")
            return json.loads(cleared.stdout)["cleared"]["memory"]
        steps = [ops.Resize((512, 682))]  # a MiB
        with open_loader(odd_folder, steps, batch_size=15, cache="none", **common) as large:
            _held = next(iter(large))
            return filled - daemon.status()["memory"]["caches"]

    common = {"socket": daemon.socket, "on_error": "replace", "dtype": "uint8"}
    with open_loader(odd_folder, [ops.RandomResizedCrop(8)], **common) as filler:
        epoch(filler)
    filled = daemon.status()["memory"]["caches"]
    reused, evicted = [], []
    expected = [list(batches(job, socket=plain.socket, cache="none")) for job in jobs]
    running = {
        n: batches(job, socket=daemon.socket, cache=dice.choice(["auto", "memory", "disk", "none"]))
        for n, job in enumerate(jobs)
    }
    found = [[] for _ in jobs]
    while running:
        n = dice.choice([*running])
        for _ in range(dice.choice([1, 1, 6])):
            if (digest := next(running[n], None)) is None:
                del running[n]
                break
            found[n].append(digest)
            if sum(map(len, found)) == 30:
                evicted.append(squeeze())
    for job, ours, alone in zip(jobs, found, expected):
        assert ours == alone, job
    assert max(reused) > 0
    assert evicted[0] > 0
