"""Any one allocation or system call may fail. The cost is at most an error that a retry mends."""

import json
import struct
import tarfile

import pytest

import helpers
from injecting import TOOLS, Campaign

pytestmark = [
    pytest.mark.usefixtures("unsanitized"),
    pytest.mark.skipif(
        not (TOOLS and (TOOLS / "libinjector.so").exists()), reason="needs an x86-64 build folder"
    ),
]

TRAINING = [
    {"RandomResizedCrop": {"size": 16}},
    {"RandomHorizontalFlip": {}},
    {"Normalize": {"mean": 0.5, "std": 0.2}},
]
VALIDATION = [{"Resize": {"size": 20}}, {"CenterCrop": {"size": 16}}]
MIXING = [
    {"RandomChoice": {"transforms": [{"RandAugment": {}}, {"JPEG": {"quality": [50, 60]}}]}},
    *VALIDATION,
    {"MixUp": {}},
]


def annotations(samples):
    """One triangle for each sample, with its box and its mask: see proto/annotations.h."""
    return b"".join(
        [
            struct.pack("8Qq", 0x31414B5453, 1 | 4 | 8, samples, 1, 1, 0, 6, 1, 255),
            struct.pack("3Q2I", 0, 1, 2**64 - 1, 0, 0) * samples,
            struct.pack("4fQ2I", 2, 2, 30, 30, 0, 1, 1),
            struct.pack("Q2I6i", 0, 6, 0, 10, 10, 150, 10, 10, 150),
            b"\0",
        ]
    )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("faults")
    picture = helpers.picture(40, 30)
    helpers.make_folder(root / "plain", 4, classes=2)
    mixed = helpers.make_folder(root / "mixed", 2, classes=1) / "class000"
    helpers.save_jpeg(mixed / "progressive.jpg", picture, progressive=True)
    picture.save(mixed / "picture.png")
    (mixed / "bad.jpg").write_bytes(helpers.jpeg_bytes(0)[:-40])
    (mixed / "link.jpg").symlink_to("000000.jpg")
    (root / "formats" / "class").mkdir(parents=True)
    for suffix in "bmp", "ppm", "webp":
        picture.save(root / "formats" / "class" / f"picture.{suffix}")
    picture.save(root / "formats" / "class" / "picture.tiff", compression="tiff_deflate")
    for name, mode in ("shard.tar", "w"), ("shard.tgz", "w:gz"):
        with tarfile.open(root / name, mode) as shard:
            shard.add(root / "plain", "plain")
    (root / "annotations").write_bytes(annotations(4))
    return root


# The dataset, the transform, the trainer's options and the daemon's.
SCENES = [
    ("mixed", TRAINING, ["cache=none", "shuffle=true"], {}),
    ("mixed", TRAINING, ["cache=none"], {"io": "pread"}),
    ("mixed", TRAINING, ["cache=none"], {"root": "mixed"}),
    ("plain", VALIDATION, ["cache=memory"], {}),
    ("plain", VALIDATION, ["cache=disk"], {}),
    ("formats", [], ["cache=none", "ragged=true", "check=true"], {}),
    (".", TRAINING, ["shard=shard.tar"], {}),
    (".", MIXING, ["shard=shard.tgz"], {}),
    ("plain", VALIDATION, ["annotations=annotations"], {}),
]


def arguments_of(root, transform, options):
    return [root, json.dumps(transform), "batch_size=3", "on_error=replace", *options]


@pytest.fixture(autouse=True)
def _in_data(data, monkeypatch):
    monkeypatch.chdir(data)


def fail_in_turn(side, folder, one_in):
    campaign = Campaign(side, folder)
    for *trainer, flags in SCENES:
        campaign.exhaust(arguments_of(*trainer), {"threads": 2, **flags}, one_in)
    print(side, sum(campaign.points.values()), dict(campaign.points), dict(campaign.excused))
    assert not campaign.findings
    return campaign.points


@pytest.mark.parametrize(("side", "one_in"), [("daemon", 32), ("client", 12)])
def test_a_sample_of_calls_may_fail(private_dir, side, one_in):
    assert fail_in_turn(side, private_dir, one_in)["allocation"] > 0


@pytest.mark.heavy
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("side", ["daemon", "client"])
def test_every_call_may_fail(private_dir, side):
    points = fail_in_turn(side, private_dir, 1)
    assert {"allocation", "mmap", "memfd_create", "openat", "recvmsg", "sendmsg"} <= set(points)
