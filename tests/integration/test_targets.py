"""Boxes, keypoints and masks reach a batch, whatever dataset they come from."""

import json
import pickle
import struct

import numpy as np
import pytest
from PIL import Image

import stoker
import wire
from annotating import SIZES, load, make_coco, make_everything, originals
from helpers import picture, real_data, save_jpeg
from stoker import ops

FLIP = ops.RandomHorizontalFlip(1)


@pytest.fixture
def coco(daemon, tmp_path):
    return make_coco(tmp_path)


def assert_unchanged(dataset, **options):
    for ours, theirs in zip(load(dataset, [], **options), originals(dataset)):
        assert set(ours) == {"image", *theirs}
        for name, value in theirs.items():
            assert np.array_equal(ours[name], value), name


@pytest.mark.parametrize("name", ["instances", "person_keypoints"])
def test_real_coco_files_without_steps(daemon, name):
    files = real_data("coco") / "images", real_data("coco") / f"{name}.json"
    assert_unchanged(stoker.Coco(*files))
    assert_unchanged(stoker.Segmentation(*files, ignore_index=-100).subset(range(6)))


def test_subsets_concatenations_and_pickles(coco, tmp_path):
    (tmp_path / "other").mkdir()
    other = make_coco(tmp_path / "other", (1, 0, 2), seed=1)
    both = stoker.concat([other.subset([2, 0]), coco, other]).subset([7, 0, 3, 3, 2, 4])
    assert_unchanged(pickle.loads(pickle.dumps(both)))
    painted = stoker.Segmentation(tmp_path / "other", tmp_path / "other" / "coco.json")
    files = make_everything(tmp_path)
    files.classes = painted.classes
    assert_unchanged(stoker.concat([files.subset([1]), painted, files]))


def test_only_the_chosen_targets_are_made(coco):
    (sample, *_) = load(coco, [FLIP], targets=["boxes"])
    assert {"boxes", "labels", "area"} <= set(sample) and not {"masks", "keypoints"} & set(sample)
    (sample, *_) = load(coco, [FLIP], targets=["masks"])
    assert np.array_equal(sample["masks"], coco.columns["masks"][0][..., ::-1])
    assert not {"boxes", "area"} & set(sample)
    with pytest.raises(stoker.ArgumentError, match="not 'mask'"):
        load(coco, [], targets=["mask"])
    with pytest.raises(stoker.ArgumentTypeError, match="targets"):
        load(coco, [], targets="boxes")
    with pytest.raises(stoker.ArgumentError, match="RandomIoUCrop: it needs a dataset with boxes"):
        load(coco, [ops.RandomIoUCrop()], targets=["masks"])


def test_views_are_refused_unless_no_target_is_wanted(coco):
    steps = [ops.Views([[ops.Resize((8, 8))], [ops.Resize((4, 4))]])]
    with pytest.raises(stoker.UnsupportedError, match=r"Views makes several views.*targets=\(\)"):
        stoker.Loader(coco, steps, batch_size=2)
    batch = next(iter(stoker.Loader(coco, steps, batch_size=2, targets=())))
    assert len(batch.images) == 2 and "boxes" not in batch.columns


def test_area_follows_the_scale_and_the_share_that_is_left(coco):
    whole = originals(coco)[1]
    sample = load(coco, [ops.Resize((166, 180)), ops.CenterCrop(100)])[1]
    ours, theirs = (np.prod(s["boxes"][:, 2:] - s["boxes"][:, :2], 1) for s in (sample, whole))
    assert np.allclose(sample["area"], whole["area"] * ours / theirs, rtol=1e-4)


@pytest.mark.parametrize("steps", [[ops.CenterCrop(90)], [ops.Resize(90), ops.CenterCrop(90)]])
def test_masks_are_stacked_like_the_images(daemon, tmp_path, steps):
    dataset = make_everything(tmp_path)
    (batch,) = stoker.Loader(dataset, steps, batch_size=3)
    assert batch.columns["mask"].shape == (3, 90, 90) and batch.columns["mask"].dtype == np.int64
    assert np.array_equal(batch.columns["mask"], [each["mask"] for each in load(dataset, steps)])


def test_new_pixels_are_ignored_unless_a_step_has_a_fill(coco, tmp_path):
    dataset = stoker.Segmentation(tmp_path, tmp_path / "coco.json", ignore_index=-1).subset([2])
    steps = [ops.RandomCrop(76, 2, mask_fill=7), ops.CenterCrop((76, 80))]
    expected = np.pad(np.pad(np.zeros((72, 72)), 2, constant_values=7), [(0, 0), (2, 2)])
    expected[:, [0, 1, -2, -1]] = -1
    assert np.array_equal(load(dataset, steps)[0]["mask"], expected)
    assert load(coco, [ops.RandomCrop(100, 20, mask_fill=7)])[1]["masks"].max() == 1


def test_a_replacement_brings_its_own_targets(coco, tmp_path):
    save_jpeg(tmp_path / "0.jpg", picture(64, 97))
    with pytest.raises(stoker.SampleError, match="64 x 97 pixels, and its annot.*exif_orientation"):
        load(coco, [])
    with pytest.warns(stoker.LoaderWarning, match="0.jpg"):
        sample = load(coco, [], on_error="replace")[0]
    for name in ("boxes", "labels", "masks"):
        assert np.array_equal(sample[name], coco.columns[name][int(sample["image_id"])])


def test_annotations_are_of_the_upright_image_with_exif_orientation(coco, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    save_jpeg(tmp_path / "0.jpg", picture(64, 97), exif=exif)
    assert_unchanged(coco, exif_orientation=True)


def test_fast_decoding_moves_no_target(coco):
    steps = [ops.RandomResizedCrop(8, (0.8, 1))]
    for fast, exact in zip(load(coco, steps, decode="fast"), load(coco, steps)):
        assert all(np.array_equal(fast[name], exact[name]) for name in coco.columns)


def test_a_new_daemon_gets_the_annotations_again(start_daemon, tmp_path):
    first, dataset = start_daemon(), make_coco(tmp_path)
    with stoker.Loader(dataset, [FLIP], batch_size=3, ragged=True) as loader:
        (before,) = loader
        first.stop()
        start_daemon()
        with pytest.warns(stoker.LoaderWarning, match="went away"):
            (after,) = loader
    assert np.array_equal(before.columns["masks"][1], after.columns["masks"][1])


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [("png", "I;16"), ("tif", "I;16"), ("tif", "P"), ("bmp", "P"), ("pgm", "L"), ("png", "LA")]
    + [(suffix, "1") for suffix in ("png", "tif", "pbm", "bmp")],
)
def test_kinds_of_mask_file(daemon, tmp_path, suffix, mode):
    values = np.arange(35 * 20).reshape(35, 20) * 93
    if mode == "I;16":
        mask = Image.fromarray(values.astype(np.uint16))
    elif mode == "P":
        mask = Image.fromarray(values.astype(np.uint8))
        mask.putpalette(np.random.default_rng(0).bytes(768))
    else:
        mask = Image.fromarray(values.astype(np.uint8)).convert(mode)
    mask.save(tmp_path / f"mask.{suffix}")
    save_jpeg(tmp_path / "image.jpg", picture(20, 35))
    images = stoker.ImageList(["image.jpg"], [0], root=tmp_path)
    assert_unchanged(images.annotate(mask=[f"mask.{suffix}"]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:999]), "ends early"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: Image.new("L", (3, 2)).save(path), "3 x 2 pixels, and the image 60 x 83"),
        (lambda path: Image.new("L", SIZES[1]).save(path, "JPEG"), "save masks as PNG"),
        (lambda path: Image.new("F", SIZES[1]).save(path, "TIFF"), "its kind of pixel"),
    ],
)
def test_a_bad_mask_file_is_a_bad_sample(daemon, tmp_path, spoil, message):
    dataset = make_everything(tmp_path)
    spoil(tmp_path / "1.png")
    with pytest.raises(stoker.SampleError, match=f"1.jpg: its mask .*1.png: .*{message}"):
        load(dataset, [])
    assert len(load(dataset, [], targets=["boxes"])) == 3


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([[1e12, 0, 5, 5, 0, 9]], "outline is over the limit"),
        ({"size": [64, 97], "counts": "0~"}, "damaged"),
        ({"size": [64, 97], "counts": "11"}, "do not cover"),
    ],
)
def test_a_bad_shape_is_a_bad_sample(coco, tmp_path, shape, message):
    content = json.loads((tmp_path / "coco.json").read_text())
    next(each for each in content["annotations"] if each["image_id"] == 0)["segmentation"] = shape
    (tmp_path / "coco.json").write_text(json.dumps(content))
    with pytest.raises(stoker.SampleError, match=f"0.jpg: the mask of object 0: .*{message}"):
        load(stoker.Coco(tmp_path, tmp_path / "coco.json"), [])


def test_ones_own_targets(daemon, folder):
    images = stoker.ImageFolder(folder).subset([0, 1])
    boxes = [[[1, 2, 5, 6], [3, 3, 3.5, 9]], []]
    dataset = images.annotate(boxes=boxes, labels=[[4, 5], []], names=[["a", "b"], []])
    first, second = load(dataset, [ops.SanitizeBoundingBoxes()])
    assert (first["labels"].tolist(), first["names"].tolist()) == ([4], ["a"])
    assert second["boxes"].shape == (0, 4)
    first, _ = load(images.annotate(keypoints=[[[[0, 2]]], []]), [FLIP])
    assert first["keypoints"].tolist() == [[[first["image"].shape[1] - 1, 2, 1]]]
    for arguments, message in [
        ({"boxes": boxes[:1]}, "2 images, but 1 values"),
        ({"boxes": boxes, "labels": [[1], []]}, r"labels\[0\] has 1 entries, but that image has 2"),
        ({"boxes": [[], [[5, 5, 2, 9]]]}, r"boxes\[1\] has .*not \[left, top"),
        ({"boxes": [[1, 2, 5, 6], []]}, r"shape \[n, 4\]"),
        ({"keypoints": [[[[0, np.nan]]], []]}, "finite"),
        ({"labels": [[1], []]}, "needs boxes="),
    ]:
        with pytest.raises(stoker.ArgumentError, match=message):
            images.annotate(**arguments)


def test_too_many_keypoints_for_one_batch(daemon, folder):
    images = stoker.ImageFolder(folder).subset([0] * 4)
    dataset = images.annotate(keypoints=np.ones((4, 20, 4000, 2)))
    with pytest.raises(stoker.ArgumentError, match="keypoints.*smaller batch_size"):
        load(dataset, [])
    assert len(load(dataset, [], batch_size=2)) == 4


def test_the_daemon_trusts_no_number_in_the_annotations(daemon, tmp_path):
    good = make_coco(tmp_path, (2,))._annotations.pack(frozenset(["boxes", "masks", "mask"]))
    listing, outcomes = wire.listing(["0.jpg"]), set()
    for at in range(0, 200, 4):
        for value in (3, 2**31 - 1, 2**32 - 1):
            data = good[:at] + struct.pack("=I", value) + good[at + 4 :]
            connection = wire.Connection(daemon)
            body = {1: wire.root(tmp_path), 2: wire.center_crop(8), 3: 1, 24: 1}
            connection.send({wire.OPEN_STREAM: body}, wire.memfd(listing), wire.memfd(data))
            opened = connection.receive()[0] == wire.STREAM_OPENED
            if opened:
                connection.request(1)
            outcomes.add(connection.receive()[0] if opened else None)
            connection.close()
    assert outcomes == {None, wire.FAILURE, wire.READY}
    connection = wire.Connection(daemon)
    connection.ask_for_stream(tmp_path, wire.memfd(listing), {24: 1})
    connection.expect_failure(wire.PROTOCOL, "lacks the sealed memfd")
    connection.close()


def test_mask_files_count_as_bytes_read(daemon, tmp_path):
    dataset = make_everything(tmp_path)
    load(dataset, [], cache="none")
    files = [*tmp_path.glob("?.jpg"), *tmp_path.glob("?.png")]
    assert daemon.status()["bytes_read"] == sum(file.stat().st_size for file in files)
