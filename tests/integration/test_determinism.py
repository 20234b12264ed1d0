"""A sample is a pure function of the dataset, transform, seed, epoch and position."""

import hashlib
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import helpers
import stoker
from draws import Draws
from stoker import ops

# Made once with helpers.picture(), and kept so that no digest depends on the installed encoder.
GOLDEN = Path(__file__).parent / "golden"

NORMALIZE = ops.Normalize(helpers.MEAN, helpers.STD)
TRAINING = [ops.RandomResizedCrop(32), ops.RandomHorizontalFlip(), NORMALIZE]
RECIPES = {
    "training": (TRAINING, {}),
    "validation": (
        [ops.Resize(37, "bicubic"), ops.CenterCrop(33), NORMALIZE],
        {"dtype": "float32", "layout": "NCHW"},
    ),
    "padded": (
        [ops.RandomCrop(36, padding=4, padding_mode="reflect"), ops.RandomVerticalFlip()],
        {"dtype": "uint8"},
    ),
    "enlarged": (
        [ops.RandomHorizontalFlip(), ops.RandomResizedCrop((70, 101), interpolation="lanczos")],
        {"dtype": "uint8", "layout": "NCHW"},
    ),
}
PLAIN = {"threads": 1, "simd": "c", "io": "pread", "jpeg": "libjpeg"}


def run(daemon, root, recipe="training", epochs=(0, 1, 0), **options):
    """One digest per epoch. Later ones meet whatever the daemon remembers of the files."""
    steps, settings = RECIPES[recipe]
    settings = {"batch_size": 7, "shuffle": True, "seed": 5, **settings, **options}
    dataset = stoker.ImageFolder(root, socket=daemon.socket)
    digests = []
    with stoker.Loader(dataset, steps, socket=daemon.socket, **settings) as loader:
        for epoch in epochs:
            loader.set_epoch(epoch)
            digests.append(helpers.digest(loader))
    return digests


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("threads", 8),
        ("simd", "c"),
        ("simd", "avx2"),
        ("simd", "avx512"),
        ("simd", "neon"),
        ("io", "io_uring"),
    ],
)
def test_the_way_changes_no_byte(start_daemon, folder, option, value):
    other = helpers.start_or_skip(start_daemon, **{**PLAIN, "jpeg": "auto", option: value})
    plain = start_daemon(**PLAIN)
    assert other.status()[option] == value
    assert plain.status()[option] == PLAIN[option]
    for recipe in RECIPES:
        for root in folder, GOLDEN:
            expected = run(plain, root, recipe)
            assert expected[0] == expected[2]
            assert run(other, root, recipe) == expected, recipe


def test_real_photos_are_the_same_on_the_plain_and_the_fast_path(start_daemon, photos):
    plain, fast = start_daemon(**PLAIN), start_daemon(threads=8)
    assert run(fast, photos, epochs=(3, 3)) == 2 * run(plain, photos, epochs=(3,))


def test_other_trainers_change_no_byte(start_daemon, folder):
    daemon = start_daemon(threads=4)
    alone = {recipe: run(daemon, folder, recipe, range(4)) for recipe in RECIPES}
    together = {}
    barrier = threading.Barrier(len(RECIPES))

    def train(recipe):
        barrier.wait()
        together[recipe] = run(daemon, folder, recipe, range(4))

    threads = [threading.Thread(target=train, args=[recipe]) for recipe in RECIPES]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert together == alone


def test_batch_size_cache_and_location_change_no_byte(daemon, folder, tmp_path):
    expected = run(daemon, folder)
    for batch_size in 1, 50, 64:
        assert run(daemon, folder, batch_size=batch_size) == expected
    assert run(daemon, folder, cache="none") == expected
    assert run(daemon, shutil.copytree(folder, tmp_path / "copy")) == expected


def test_epochs_ranks_and_seeds_differ(daemon, tmp_path):
    """All the files are one picture, so only the draws can tell the samples apart."""
    dataset = stoker.ImageFolder(helpers.many_links(tmp_path, 12, (160, 120)))
    samples = []
    for seed in 0, 1, 2**32, 2**63:
        for rank in range(3):
            options = {"seed": seed, "rank": rank, "world_size": 3}
            with stoker.Loader(dataset, TRAINING, batch_size=4, **options) as loader:
                for epoch in 0, 1, 2**31:
                    loader.set_epoch(epoch)
                    samples += [image.tobytes() for image in helpers.images_of(loader)]
    assert len(set(samples)) == len(samples) == 4 * 3 * 12


# ---- Golden digests. A change here breaks every saved state and every recorded run. ----


def order_of(dataset, epoch, **options):
    with stoker.Loader(dataset, [ops.CenterCrop(1)], batch_size=100, **options) as loader:
        loader.set_epoch(epoch)
        return [
            pair for batch in loader for pair in zip(batch.indices.tolist(), batch.valid.tolist())
        ]


def test_golden_order(daemon, tmp_path):
    dataset = stoker.ImageFolder(helpers.many_links(tmp_path, 1000, (8, 8)))
    orders = [
        [index for index, _ in order_of(dataset, epoch, shuffle=True, seed=seed)]
        for seed, epoch in [(0, 0), (0, 1), (2**64 - 1, 2**32 - 1)]
    ]
    assert orders[0][:8] == [695, 857, 759, 12, 269, 212, 88, 321]
    assert (
        hashlib.sha256(repr(orders).encode()).hexdigest()[:32] == "441a9e5099c4a85fe9dac5339e0daffb"
    )


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("training", "16deec951eb35c61cce0b7228e3f7941"),
        ("validation", "23a5eba73cff951130953ed6afdcd25f"),
        ("padded", "85dd870d6cf71cc0e3acaaa7fb1c24f6"),
        ("enlarged", "42de740d83769a999bf0989d680fcf7f"),
    ],
)
def test_golden_pixels(daemon, recipe, expected):
    digests = run(daemon, GOLDEN, recipe, range(20))
    assert hashlib.sha256("".join(digests).encode()).hexdigest()[:32] == expected


def test_golden_state(daemon):
    with stoker.Loader(stoker.ImageFolder(GOLDEN), TRAINING, batch_size=2, seed=9) as loader:
        loader.set_epoch(3)
        next(iter(loader))
        assert loader.state_dict() == {
            "version": 1,
            "fingerprint": "bf21b01d61c264dfd4ebea9271730435",
            "samples": 7,
            "labels": 1635467697,
            "seed": 9,
            "epoch": 3,
            "position": 2,
        }


# ---- docs/determinism.md, in Python ----


def shuffled(place, size, seed, epoch):
    bits = max(8, (size - 1).bit_length())
    widths = bits // 2, bits - bits // 2
    while True:
        half = [place % 2 ** widths[0], place >> widths[0]]
        for number in range(12):
            draws = Draws(seed, epoch, half[1 - number % 2], 65535)
            draws.skip(number)
            half[number % 2] ^= draws.bits() % 2 ** widths[number % 2]
        place = half[0] + (half[1] << widths[0])
        if place < size:
            return place


@pytest.mark.parametrize("size", [1, 5, 256, 257])
def test_the_order_follows_the_manual(daemon, tmp_path, size):
    dataset = stoker.ImageFolder(helpers.many_links(tmp_path, size, (8, 8)))
    seed, epoch, world_size = 2**40 + size, 7, 3
    positions = range(-(-size // world_size) * world_size)
    expected = [(shuffled(p % size, size, seed, epoch), p < size) for p in positions]
    for rank in range(world_size):
        options = {"shuffle": True, "seed": seed, "rank": rank, "world_size": world_size}
        assert order_of(dataset, epoch, **options) == expected[rank::world_size]


def augment(path, seed, epoch, position):
    """The steps of test_samples_follow_the_manual, by Pillow. Only random steps have a stream."""
    image = helpers.decode(path)
    first, second, third, fourth = (Draws(seed, epoch, position, stream) for stream in range(4))
    top, left, height, width = first.resized_crop(*image.size[::-1], (0.08, 1), (3 / 4, 4 / 3))
    image = image.crop((left, top, left + width, top + height))
    image = image.resize((30, 30), Image.Resampling.BILINEAR).crop((1, 1, 29, 29))
    image = ImageOps.mirror(image) if second.chance(0.5) else image
    top, left = third.crop(32, 32, 24, 20)
    image = ImageOps.expand(image, 2).crop((left, top, left + 20, top + 24))
    return np.asarray(ImageOps.flip(image) if fourth.chance(0.3) else image)


def test_samples_follow_the_manual(daemon, tmp_path):
    """With padding, and with bad files, whose replacements keep the position's draws."""
    dataset = stoker.ImageFolder(shutil.copytree(GOLDEN, tmp_path / "copy"))
    size, bad, seed = len(dataset), {1, 4, 5}, 2**63 + 11
    for index in bad:
        Path(dataset.path(index)).write_bytes(b"")
    steps = [
        ops.RandomResizedCrop(30),
        ops.CenterCrop(28),
        ops.RandomHorizontalFlip(),
        ops.RandomCrop((24, 20), padding=2),
        ops.RandomVerticalFlip(0.3),
    ]
    options = {"shuffle": True, "seed": seed, "rank": 1, "world_size": 2, "on_error": "replace"}
    loader = stoker.Loader(dataset, steps, batch_size=4, dtype="uint8", **options)
    with loader, pytest.warns(stoker.LoaderWarning):
        epochs = [list(loader) for _ in range(10)]
    for epoch, (batch,) in enumerate(epochs):
        for k, position in enumerate(range(1, size + 1, 2)):
            index = first = shuffled(position % size, size, seed, epoch)
            replacements = Draws(seed, epoch, position, 65534)
            while index in bad:
                index = replacements.below(size)
            assert (batch.indices[k], batch.labels[k]) == (index, dataset.targets[index])
            assert batch.valid[k] == (position < size and first not in bad)
            expected = augment(dataset.path(index), seed, epoch, position)
            assert np.array_equal(np.asarray(batch.images)[k], expected)
