"""Aspect-ratio buckets, images' sizes, and changes of transform."""

import itertools
import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import augmenting
import helpers
import stoker
from stoker import ops
from stoker._datasets import Dataset
from stoker.torch import BucketBatchSampler, DataLoader

pytestmark = pytest.mark.usefixtures("daemon")

SIZES = [(16, 32), (20, 24), (24, 24), (24, 20), (32, 16)]
CROP = ops.BucketCrop(SIZES, random=True)


def bucketed(folder, steps=(CROP,), **options):
    options = {"batch_size": 4, "shuffle": True, "dtype": "uint8", **options}
    return stoker.Loader(stoker.ImageFolder(folder), steps, **options)


def contents(batches):
    return [
        (batch.indices.tolist(), batch.valid.tolist(), np.array(batch.images).tobytes())
        for batch in batches
    ]


# ---- Sizes ----


@pytest.mark.parametrize("upright", [False, True])
def test_sizes_are_pillows(tmp_path, upright):
    (tmp_path / "a").mkdir()
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (150, 210, 3), np.uint8))
    exif = Image.Exif()
    exif[0x112] = 6
    for suffix in "jpg", "png", "webp":
        noise.save(tmp_path / f"a/large.{suffix}", exif=exif, quality=95)
    for suffix in "tif", "bmp", "gif", "ppm":
        noise.save(tmp_path / f"a/large.{suffix}")
    noise.save(tmp_path / "a/long header.jpg", icc_profile=bytes(100_000), progressive=True)
    noise.resize((1, 2)).save(tmp_path / "a/small.png")
    paths = sorted((tmp_path / "a").iterdir())
    opened = [Image.open(path) for path in paths]
    expected = [(ImageOps.exif_transpose(x) if upright else x).size[::-1] for x in opened]
    for image in opened:
        image.close()
    (tmp_path / "bad.jpg").write_bytes(bytes(50_000))
    dataset = stoker.ImageList([*paths, tmp_path / "bad.jpg"], [0] * (len(paths) + 1))
    assert np.array_equal(dataset.sizes(exif_orientation=upright), [*expected, (0, 0)])
    assert stoker.Arrays(np.zeros((2, 6, 5, 3), np.uint8)).sizes().tolist() == [[6, 5]] * 2


def test_sizes_read_little_of_real_photos(daemon, photos):
    dataset = stoker.ImageFolder(photos).subset(slice(100))
    paths = list(map(dataset.path, range(len(dataset))))
    assert np.array_equal(dataset.sizes(), [pillow_size(path) for path in paths])
    assert 0 < daemon.status()["bytes_read"] < 40_000 * len(dataset)


def pillow_size(path):
    with Image.open(path) as image:
        return image.size[::-1]


# ---- The step ----


def test_the_usual_buckets():
    sizes = ops.bucket_sizes(1024)
    assert {(1024, 1024), (896, 1152), (832, 1216), (768, 1344), (512, 2048)} <= set(sizes)
    assert sizes == [size[::-1] for size in reversed(sizes)]
    assert all(0.9 * 2**20 < h * w <= 2**20 and h % 64 == w % 64 == 0 for h, w in sizes)
    assert ops.bucket_sizes(64, 8, max_ratio=1) == [(64, 64)]


@pytest.mark.parametrize("random", [False, True])
def test_the_crop_is_where_its_conditioning_says(folder, random):
    images = augmenting.Images(folder)
    flips = [ops.RandomHorizontalFlip(), ops.RandomVerticalFlip()]
    steps = [ops.BucketCrop(SIZES, random, "bicubic"), *flips]
    with bucketed(folder, steps, batch_size=50, shuffle=False, ragged=True) as loader:
        (batch,) = loader
    for position, image in enumerate(images.originals):
        draws = [augmenting.Draws(0, 0, position, stream) for stream in range(3)]
        h, w = min(SIZES, key=lambda s: abs(np.log(s[0] * image.width / (s[1] * image.height))))
        cover = max(w, image.width * h // image.height), max(h, image.height * w // image.width)
        pixels = np.asarray(image.resize(cover, Image.BICUBIC))
        down, across = cover[1] - h, cover[0] - w
        top, left = round(down / 2), round(across / 2)
        if random:
            top, left = draws[0].crop(cover[1], cover[0], h, w)
        if draws[1].chance(0.5):
            pixels, left = pixels[:, ::-1], across - left
        if draws[2].chance(0.5):
            pixels, top = pixels[::-1], down - top
        assert batch.conditioning[position].tolist() == [*image.size[::-1], top, left, h, w]
        assert np.array_equal(batch.images[position], pixels[top : top + h, left : left + w])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: {"steps": [ops.BucketCrop([])]}, "sizes must be"),
        (lambda: {"steps": [ops.BucketCrop([(0, 4)])]}, "sides must be 1"),
        (lambda: {"steps": [ops.BucketCrop([8, 8])]}, "must have 2 values"),
        (lambda: {"steps": [ops.BucketCrop([(8, 8)] * 1025)]}, "1 to 1024 pairs"),
        (lambda: {"steps": [CROP, CROP]}, "once for each sample"),
        (lambda: {"steps": [ops.RandomApply([CROP])]}, "neither by chance"),
        (lambda: {"steps": [ops.Views([CROP])]}, "nor in a view"),
        (lambda: {"weights": "balanced"}, "takes no weights"),
        (lambda: {"world_size": 2, "pad": False}, "needs pad or drop_last"),
        (lambda: ops.bucket_sizes(32, 64), "step <= side"),
    ],
)
def test_what_buckets_cannot_do_is_named(folder, make, cause):
    with pytest.raises(stoker.Error, match=cause):
        bucketed(folder, **make())


# ---- The order ----


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("world_size", [1, 3])
def test_ranks_share_each_step_of_one_bucket(folder, world_size, drop_last):
    options = {"batch_size": 2, "world_size": world_size, "drop_last": drop_last}
    loaders = [bucketed(folder, rank=rank, **options) for rank in range(world_size)]
    seen, shapes = [], []
    for step in itertools.zip_longest(*loaders):
        assert len({batch.images.shape for batch in step}) == 1
        assert len({json.dumps(loader.state_dict()) for loader in loaders}) == 1
        assert not drop_last or (len(step[0]) == 2 and step[-1].valid.all())
        seen += [index for batch in step for index in batch.indices[batch.valid].tolist()]
        shapes.append(step[0].images.shape[1:3])
    assert len(shapes) == len(loaders[0])
    assert len(list(itertools.groupby(shapes))) > len(set(shapes)) > 1
    assert len(seen) == len(set(seen)) and (drop_last or len(seen) == 50)


def test_the_order_is_pinned_and_changes_with_seed_and_epoch(folder):
    loader = bucketed(folder)
    first, second, other = map(helpers.indices_of, [loader, loader, bucketed(folder, seed=1)])
    assert first[:6] == [5, 12, 28, 24, 45, 38]
    assert len({tuple(first), tuple(second), tuple(other)}) == 3
    in_turn = [batch.indices.tolist() for batch in bucketed(folder, shuffle=False, batch_size=50)]
    assert in_turn == list(map(sorted, in_turn))


def test_resuming(folder):
    options = {"rank": 2, "world_size": 3, "batch_size": 2}
    loader, resumed = bucketed(folder, **options), bucketed(folder, seed=5, **options)
    batches = iter(loader)
    list(itertools.islice(batches, 4))
    state = json.loads(json.dumps(loader.state_dict()))
    resumed.load_state_dict(state)
    assert contents([*resumed, *resumed]) == contents([*batches, *loader])
    for other in bucketed(folder), bucketed(folder, [ops.CenterCrop(8)]):
        other.load_state_dict(state)
        with pytest.raises(stoker.ArgumentError, match="this epoch began with other buckets"):
            next(iter(other))
        other.set_epoch(1)
        assert sorted(helpers.indices_of(other)) == list(range(50))


def test_a_bad_file_is_replaced_from_its_bucket(tmp_path):
    paths = sorted(helpers.make_folder(tmp_path, 30).rglob("*.jpg"))
    paths[3].write_bytes(b"")
    paths[9].write_bytes(paths[9].read_bytes()[:-200])
    with pytest.warns(stoker.LoaderWarning, match="takes its place"):
        batches = list(bucketed(tmp_path, on_error="replace"))
    assert sum((~batch.valid).sum() for batch in batches) == 2


def test_the_torch_loader_gives_the_same_with_captions(folder):
    columns = {"caption": [f"photo {n}" for n in range(50)], "score": np.arange(50) / 2}
    dataset = Dataset(stoker.ImageFolder(folder)._listing, columns)
    place = {"rank": 1, "world_size": 2, "shuffle": True, "seed": 7}

    def make(**options):
        sampler = BucketBatchSampler(dataset, CROP, 4, **place)
        options.update(batch_sampler=sampler, transform=[CROP], dtype=torch.uint8, seed=7)
        return DataLoader(dataset, **options)

    ours, plain = make(), bucketed(folder, layout="NCHW", **place)
    batches = [*ours, *itertools.islice(ours, 2)]
    resumed = make()
    resumed.load_state_dict(ours.state_dict())
    assert len(ours) == len(plain)
    for (images, _, notes), batch in itertools.zip_longest([*batches, *resumed], [*plain, *plain]):
        assert np.array_equal(images, batch.images)
        assert np.array_equal(notes["conditioning"], batch.conditioning)
        assert notes["caption"] == [f"photo {n}" for n in batch.indices]
        assert np.array_equal(notes["score"].numpy() * 2, batch.indices)
    by_sample = make(collate_fn=lambda samples: torch.utils.data.default_collate(samples)[2])
    assert next(iter(by_sample))["caption"] == batches[0][2]["caption"]
    with pytest.raises(stoker.UnsupportedError, match="cannot find the sizes"):
        BucketBatchSampler(range(5), CROP, 4)


# ---- Changes of transform ----

SMALL, LARGE = [ops.RandomResizedCrop(8)], [ops.RandomResizedCrop(20)]


@pytest.mark.parametrize("order", [{}, {"weights": "balanced"}])
def test_a_new_transform_keeps_the_epoch_and_the_position(folder, order):
    small, large = (bucketed(folder, steps, **order) for steps in (SMALL, LARGE))
    small, large = [contents(small) for _ in range(3)], [contents(large) for _ in range(3)]
    loader = bucketed(folder, SMALL, **order)
    assert contents(loader) == small[0]
    loader.set_transform(LARGE)
    batches = iter(loader)
    kept = list(itertools.islice(batches, 3))
    state = loader.state_dict()
    loader.set_transform(SMALL)
    assert loader.state_dict() == state
    assert contents([*kept, next(batches)]) == [*large[1][:3], small[1][3]]
    loader.set_transform(ops.Compose(LARGE))
    assert contents(loader) == large[2]


def test_a_wrong_transform_changes_nothing(folder):
    loader = bucketed(folder, SMALL)
    with pytest.raises(stoker.ArgumentError, match="size must be"):
        loader.set_transform([ops.CenterCrop(0)])
    assert contents(loader) == contents(bucketed(folder, SMALL))
    loader.set_transform([ops.FiveCrop(8)])
    assert len(next(iter(loader)).images) == 5


def test_buckets_change_between_epochs_only(folder):
    steps = [ops.BucketCrop([(8, 12), (12, 8)])]
    loader, expected = bucketed(folder, SMALL), bucketed(folder, steps)
    batches = iter(loader)
    next(batches)
    loader.set_transform(steps)
    with pytest.raises(stoker.ArgumentError, match="this epoch began with other buckets"):
        next(batches)
    expected.set_epoch(1)
    assert (len(loader), contents(loader)) == (len(expected), contents(expected))


def test_the_torch_loader_follows_its_transform(folder):
    dataset = stoker.ImageFolder(folder)
    loader, large = (DataLoader(dataset, 50, transform=s, seed=1) for s in (SMALL, LARGE))
    assert next(iter(loader))[0].shape[2:] == (8, 8)
    loader.transform = LARGE
    large.set_epoch(1)
    assert torch.equal(next(iter(loader))[0], next(iter(large))[0])
