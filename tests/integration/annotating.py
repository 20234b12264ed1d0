"""Small datasets with boxes, keypoints and masks, and what a loader makes of them."""

import json

import numpy as np
from PIL import Image

import stoker
from helpers import picture, save_jpeg
from stoker.ops._base import walk
from stoker.ops._translation import Pipeline

SIZES = [(97, 64), (60, 83), (72, 72)]  # width and height
KEYPOINTS = 4
CLASSES = 5


def make_coco(root, objects=(3, 10, 0), seed=0):
    """Polygons, their boxes, and keypoints of which the last of each object is missing."""
    random = np.random.default_rng(seed)
    content = {"images": [], "annotations": []}
    content["categories"] = [{"id": 2 * k + 1, "name": f"class {k}"} for k in range(CLASSES)]
    for number, ((width, height), count) in enumerate(zip(SIZES, objects)):
        save_jpeg(root / f"{number}.jpg", picture(width, height, number))
        entry = {"id": number, "file_name": f"{number}.jpg", "width": width, "height": height}
        content["images"].append(entry)
        for _ in range(count):
            middle = random.uniform(0.1, 0.9, 2)
            corners = (middle + random.uniform(-0.3, 0.3, (5, 2))).clip(0.0213, 0.9787) * (
                width,
                height,
            )
            low, high = corners.min(axis=0), corners.max(axis=0)
            points = [[*corner, 2] for corner in corners[: KEYPOINTS - 1]] + [[0, 0, 0]]
            annotation = {
                "id": len(content["annotations"]),
                "image_id": number,
                "category_id": 2 * int(random.integers(CLASSES)) + 1,
                "bbox": [*low, *(high - low)],
                "area": float(np.prod(high - low) / 2),
                "segmentation": [corners.ravel().tolist()],
                "keypoints": np.ravel(points).tolist(),
            }
            content["annotations"].append(annotation)
    random.shuffle(content["annotations"])
    (root / "coco.json").write_text(json.dumps(content))
    return stoker.Coco(root, root / "coco.json")


def make_everything(root):
    """make_coco()'s boxes and keypoints, each object's place, and a mask of noise."""
    coco, random = make_coco(root), np.random.default_rng(1)
    for number, (width, height) in enumerate(SIZES):
        noise = random.integers(0, 100, (height, width), np.uint8) * 2
        Image.fromarray(noise).save(root / f"{number}.png")
    images = stoker.ImageList([coco.path(k) for k in range(len(coco))], [0] * len(coco))
    return images.annotate(
        boxes=coco.columns["boxes"],
        keypoints=coco.columns["keypoints"],
        places=[np.arange(len(boxes)) for boxes in coco.columns["boxes"]],
        mask=[root / f"{number}.png" for number in range(len(coco))],
    )


def originals(dataset):
    columns = dataset.columns.items()
    return [{name: column[k] for name, column in columns} for k in range(len(dataset))]


def load(dataset, steps, **options):
    """Each sample's columns and "image", in order."""
    options = {"batch_size": 4, "dtype": "uint8", "ragged": True, **options}
    with stoker.Loader(dataset, steps, **options) as loader:
        return [
            {"image": np.array(image), **{n: np.array(c[k]) for n, c in batch.columns.items()}}
            for batch in loader
            for k, image in enumerate(batch.images)
        ]


def translate(steps):
    """The steps of stoker.ops for another library's, and how many random ones precede each."""
    pipeline, ordinals = Pipeline(), []
    for step in steps:
        ordinals.append(sum(each._random for each in walk(pipeline.steps)))
        pipeline.translate(step)
    return pipeline.steps, ordinals


def twice(value):
    return value, value


def sides(random):
    return random.integers(40, 120, 2).tolist()


def assert_close(ours, theirs, chain):
    assert np.shape(ours) == np.shape(theirs), chain
    assert np.abs(ours - np.asarray(theirs)).max(initial=0) <= 0.01, chain


def assert_masks_agree(ours, theirs, warped, chain):
    """A warp may take the neighbour of a pixel that lies within a rounding error of its edge."""
    assert np.shape(ours) == np.shape(theirs), chain
    assert np.sum(ours != np.asarray(theirs)) <= (0.005 * ours.size if warped else 0), chain
