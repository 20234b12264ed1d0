"""Coco and Segmentation, beside pycocotools and Pillow."""

import json
import pickle
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import stoker
from helpers import decode, picture, real_data, save_jpeg

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

HEIGHT, WIDTH = 30, 40


def document():
    square = {"segmentation": [[2, 2, 12, 2, 12, 12, 2, 12]], "bbox": [2, 2, 10, 10], "area": 100}
    runs = {"size": [HEIGHT, WIDTH], "counts": [65, 3, HEIGHT * WIDTH - 68]}
    crowd = {"segmentation": runs, "bbox": [2, 5, 1, 3.5], "area": 3, "iscrowd": 1}
    return {
        "images": [
            {"id": 9, "file_name": "b.jpg", "height": HEIGHT, "width": WIDTH},
            {"id": 4, "file_name": "a.jpg", "height": HEIGHT, "width": WIDTH},
        ],
        "categories": [{"id": 18, "name": "dog"}, {"id": 3, "name": "car"}],
        "annotations": [
            {"id": 1, "image_id": 9, "category_id": 18, "keypoints": [3, 4, 2], **square},
            {"id": 2, "image_id": 9, "category_id": 3, **crowd},
        ],
    }


@pytest.fixture
def write(tmp_path):
    """Saves an annotation file beside two images, and returns the arguments of Coco."""
    for seed, name in enumerate("ab"):
        save_jpeg(tmp_path / f"{name}.jpg", picture(WIDTH, HEIGHT, seed))

    def write(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "coco.json").write_text(text, encoding)
        return tmp_path, tmp_path / "coco.json"

    return write


def assert_as_pycocotools(images, annotations):
    ours, theirs = stoker.Coco(images, annotations), COCO()
    theirs.dataset = json.loads(annotations.read_text())
    if "captions" in ours.columns:
        theirs.dataset.pop("categories", None)  # or pycocotools looks for one in each caption
    theirs.createIndex()
    assert ours.columns["image_id"].tolist() == sorted(theirs.imgs)
    for index, image_id in enumerate(sorted(theirs.imgs)):
        assert ours.path(index) == str(images / theirs.imgs[image_id]["file_name"])
        found = {name: column[index] for name, column in ours.columns.items()}
        objects = theirs.imgToAnns[image_id]
        if "captions" in found:
            assert found["captions"] == [each["caption"].strip() for each in objects]
            continue
        assert len(found["boxes"]) == len(found["masks"]) == len(objects)
        for k, each in enumerate(objects):
            x, y, width, height = each["bbox"]
            assert np.array_equal(found["boxes"][k], np.float32([x, y, x + width, y + height]))
            label = found["labels"][k]
            assert ours.category_ids[label] == found["category_ids"][k] == each["category_id"]
            assert ours.classes[label] == theirs.cats[each["category_id"]]["name"]
            assert found["area"][k] == np.float32(each["area"])
            assert found["iscrowd"][k] == each.get("iscrowd", 0)
            assert np.array_equal(found["masks"][k], theirs.annToMask(each)), each
            if "keypoints" in each:
                assert found["keypoints"][k].ravel().tolist() == each["keypoints"]


def test_polygons_and_runs_are_drawn_as_pycocotools_draws_them(daemon, write):
    random, content = np.random.default_rng(0), document()
    for number in range(300):
        corners = random.uniform(-15, 55, (number % 3 + 1, random.integers(3, 9), 2))
        corners[:, 1] = corners[:, number % 2]  # an edge of no length
        shape = corners.round(number % 4).reshape(len(corners), -1).tolist()
        if number % 10 == 0:
            pixels = random.random((HEIGHT, WIDTH)) < number / 290
            runs = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
            shape = {**runs, "counts": runs["counts"].decode()}
        first = content["annotations"][0]
        content["annotations"].append({**first, "id": number + 3, "segmentation": shape})
    assert_as_pycocotools(*write(content))
    dataset = stoker.Coco(*write(content))
    (batch,) = stoker.Loader(dataset, batch_size=2)
    assert np.array_equal(batch.columns["masks"][1], dataset.columns["masks"][1])


@pytest.mark.parametrize("name", ["instances", "person_keypoints", "captions"])
def test_real_coco_files(name):
    assert_as_pycocotools(real_data("coco") / "images", real_data("coco") / f"{name}.json")


@pytest.mark.parametrize(
    ("spell", "encoding"), [(int, "utf-8-sig"), (float, "utf-16"), (str, "utf-8")]
)
def test_targets_however_the_numbers_are_written(write, spell, encoding):
    content = json.loads(json.dumps(document()), parse_int=spell)
    dataset = pickle.loads(pickle.dumps(stoker.Coco(*write(content, encoding))))
    assert dataset.classes == ["car", "dog"] and dataset.category_ids == [3, 18]
    empty, full = ({name: each[k] for name, each in dataset.columns.items()} for k in range(2))
    assert empty["image_id"] == 4 and empty["boxes"].shape == (0, 4)
    assert empty["masks"].shape == (0, HEIGHT, WIDTH) and empty["keypoints"].shape == (0, 1, 3)
    assert full["boxes"].tolist() == [[2, 2, 12, 12], [2, 5, 3, 8.5]]
    assert full["labels"].tolist() == [1, 0] and full["iscrowd"].tolist() == [0, 1]
    assert full["keypoints"].tolist() == [[[3, 4, 2]], [[0, 0, 0]]]
    assert full["masks"].sum(axis=(1, 2)).tolist() == [100, 3]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"image_id": 9', '"image_id": 8', r'annotations\[0\]: its image_id 8 is not in "images"'),
        ('"category_id": 3', '"category_id": 0', r"annotations\[1\]: its category_id 0"),
        ('"id": 4', '"id": 9', r"images\[1\]: an earlier entry has its id"),
        ('"bbox"', '"box"', r'annotations\[0\]: it has no "bbox"'),
        ("10, 10]", "10, -1]", "is not .x, y, width, height"),
        ("[[2,", "[[NaN,", "polygon has nan"),
        ("[[2,", "[[null,", "polygon has None"),
        ("[[2,", "[[", "not a list of numbers in 2s"),
        ("[[2,", "[[1e12,", "outline is over the limit"),
        ("[65,", "[66,", "do not cover"),
        ("[65, 3, 1132]", '"0~"', r"annotations\[1\]: its compressed run lengths are damaged"),
        ("[30, 40]", "[40, 30]", "not the image's"),
        ('"width": 40', '"width": 4e9', "needs a width and a height"),
        ('"images"', '"pictures"', "not a COCO annotation file"),
        ("}]}", "},]}", "line 1, column .*not valid JSON"),
        (".jpg", ".png", r"images\[1\]: there is no file.*images="),
    ],
)
def test_a_wrong_annotation_is_named(write, old, new, message):
    with pytest.raises(stoker.DatasetError, match=message):
        stoker.Coco(*write(json.dumps(document()).replace(old, new))).columns["masks"][1]


def test_segmentation_from_a_coco_file(write):
    dataset = stoker.Segmentation(*write(document()))
    expected = np.zeros((HEIGHT, WIDTH), np.uint8)
    assert np.array_equal(dataset.columns["mask"][0], expected)
    expected[2:12, 2:12] = 2
    expected[5:8, 2] = 255
    assert np.array_equal(dataset.columns["mask"][1], expected)
    assert dataset.classes == ["background", "car", "dog"]


INDICES = np.uint8([[0, 1, 2, 3]])


def two_bit_grey():
    header = struct.pack(">IIBBBBB", 4, 1, 2, 0, 0, 0, 0)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(bytes([0, 0b00011011])), b"IEND"
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each))
        for each in chunks
    )


def test_mask_files_give_class_indices(daemon, tmp_path, monkeypatch):
    palette = Image.fromarray(INDICES)
    palette.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 9, 9, 200])
    grey, wide = Image.fromarray(INDICES), Image.fromarray(INDICES.astype(np.uint16))
    masks = [palette, grey, wide, grey.convert("RGB"), grey, palette.convert("RGB")]
    for number, mask in enumerate(masks):
        save_jpeg(tmp_path / "images" / str(number) / "x.1.JPG", picture(4, 1, number))
        (tmp_path / "masks" / str(number)).mkdir(parents=True)
        mask.save(tmp_path / "masks" / str(number) / "x.1.png")
    (tmp_path / "masks/4/x.1.png").write_bytes(two_bit_grey())
    (tmp_path / "masks/._x.png").touch()
    (tmp_path / "masks/0/up").symlink_to("..")
    dataset = stoker.Segmentation(tmp_path / "images", tmp_path / "masks")
    (batch,) = stoker.Loader(dataset.subset(range(5)), batch_size=5, dtype="uint8")
    for masks in (batch.columns["mask"], dataset.columns["mask"][:5]):
        assert [mask.tolist() for mask in masks] == [INDICES.tolist()] * 5
    assert np.array_equal(np.asarray(batch.images)[2], decode(tmp_path / "images/2/x.1.JPG"))
    for read in (
        lambda: dataset.columns["mask"][5],
        lambda: list(stoker.Loader(dataset, batch_size=6)),
    ):
        with pytest.raises(stoker.SampleError, match="5/x.1.png: it has colours"):
            read()
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(stoker.UnsupportedError, match="needs Pillow"):
        dataset.columns["mask"][0]


def test_unpaired_files_are_named(tmp_path):
    for name in ("a.jpg", "a_mask.png", "b.jpg", "c_mask.png"):
        (tmp_path / name).touch()
    with pytest.raises(stoker.DatasetError, match=r"no mask \(b.jpg\).*no image \(c_mask.png\)"):
        stoker.Segmentation(tmp_path, tmp_path, mask_suffix="_mask")
    dataset = stoker.Segmentation(tmp_path, tmp_path, mask_suffix="_mask", unpaired="skip")
    assert len(dataset) == 1 and dataset.path(0) == str(tmp_path / "a.jpg")


def test_real_voc_masks():
    voc = real_data("voc")
    dataset = stoker.Segmentation(voc / "JPEGImages", voc / "SegmentationClass")
    paths = sorted((voc / "SegmentationClass").iterdir())
    assert len(dataset) == len(paths) == 3
    for index, (mask, path) in enumerate(zip(dataset.columns["mask"], paths)):
        assert dataset.path(index) == str(voc / "JPEGImages" / f"{path.stem}.jpg")
        with Image.open(path) as image:
            assert image.mode == "P" and np.array_equal(mask, image)
