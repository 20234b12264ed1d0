"""stoker.torch.DataLoader on datasets with boxes and masks."""

import numpy as np
import pytest
import torch
import torchvision
from torch.utils.data import ConcatDataset, Subset
from torchvision import tv_tensors
from torchvision.datasets import wrap_dataset_for_transforms_v2
from torchvision.models import detection
from torchvision.transforms import v2

import stoker
import stoker.torch
from annotating import CLASSES, SIZES, load, make_coco, make_everything
from helpers import picture, save_jpeg
from stoker import ops

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

TO_FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]


@pytest.fixture
def coco(daemon, tmp_path):
    return make_coco(tmp_path)


def regroup(batch):
    return tuple(zip(*batch))


def as_lists(batch):
    return [list(each) for each in zip(*batch)]


def test_a_detection_model_takes_a_batch_as_it_is(coco):
    steps = [v2.RandomIoUCrop(), v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes(), *TO_FLOATS]
    ((images, targets),) = stoker.torch.DataLoader(
        coco, 3, transform=v2.Compose(steps), strict=True
    )
    assert type(images) is type(targets) is list and [t["image_id"] for t in targets] == [0, 1, 2]
    assert all(torch.equal(t["labels"] * 2 - 1, t["category_ids"]) for t in targets)
    backbone = torch.nn.Conv2d(3, 4, 8, 8)
    backbone.out_channels = 4
    model = detection.MaskRCNN(
        backbone,
        min_size=64,
        max_size=96,
        rpn_anchor_generator=detection.rpn.AnchorGenerator(((16, 32),), ((1.0,),)),
        box_head=torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4 * 7 * 7, 8)),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(8, CLASSES + 1),
        mask_head=torch.nn.Identity(),
        mask_predictor=torch.nn.Conv2d(4, CLASSES + 1, 1),
    )
    losses = model(images, targets)
    assert "loss_mask" in losses and all(loss.isfinite() for loss in losses.values())


@pytest.mark.parametrize(
    "options",
    [{}, {"memory_format": torch.channels_last}, {"collate_fn": as_lists, "num_workers": 1}],
)
def test_targets_are_the_plain_loaders(coco, options):
    steps = [ops.RandomResizedCrop(40), ops.SanitizeBoundingBoxes()]
    dataset = Subset(ConcatDataset([coco, coco.subset([1, 0])]), [4, 2, 1, 3])
    loader = stoker.torch.DataLoader(dataset, 4, transform=steps, seed=5, **options)
    ((images, targets),) = loader
    for image, target, theirs in zip(
        images, targets, load(coco.subset([0, 2, 1, 1]), steps, seed=5)
    ):
        assert np.array_equal((image * 255).round().permute(1, 2, 0), theirs["image"])
        assert set(target) == set(theirs) - {"image", "size"}
        assert all(np.array_equal(target[n], theirs[n] + (n == "labels")) for n in target)


def test_segmentation_gives_one_tensor_of_classes(coco, tmp_path):
    dataset = stoker.Segmentation(tmp_path, tmp_path / "coco.json")
    transform = v2.Compose([v2.CenterCrop(80), *TO_FLOATS])
    ((images, masks),) = stoker.torch.DataLoader(dataset, 3, transform=transform)
    assert images.shape == (3, 3, 80, 80) and masks.dtype == torch.int64
    assert np.array_equal(masks, [each["mask"] for each in load(dataset, [ops.CenterCrop(80)])])


def test_a_preset_that_takes_a_target_is_seen_through(coco):
    steps = v2.Compose([v2.RandomHorizontalFlip(1), *TO_FLOATS])

    def preset(image, target):
        return steps(image, target)

    ours, plain = (stoker.torch.DataLoader(coco, 3, transform=each) for each in (preset, steps))
    assert_same(list(ours), list(plain))


def test_choosing_targets(coco, tmp_path):
    ((_, targets),) = stoker.torch.DataLoader(coco, 3, targets=["boxes"])
    assert "boxes" in targets[0] and "masks" not in targets[0]
    ((images, labels),) = stoker.torch.DataLoader(
        coco, 3, transform=[ops.CenterCrop(8)], targets=()
    )
    assert images.shape == (3, 3, 8, 8) and labels.tolist() == [-1] * 3
    ((_, targets),) = stoker.torch.DataLoader(make_everything(tmp_path), 3)
    assert set(targets[0]) == {"boxes", "keypoints", "places", "mask"}
    plain = stoker.ImageList([coco.path(0)], [0])
    with pytest.raises(stoker.ArgumentError, match="targets= is for datasets with boxes"):
        stoker.torch.DataLoader(plain, targets=["boxes"])
    with pytest.raises(stoker.ArgumentError, match="share no boxes"):
        stoker.torch.DataLoader(ConcatDataset([plain, coco]))


def test_a_step_in_python_cannot_leave_targets_behind(coco):
    transform = v2.Compose([lambda image: image.rotate(90), *TO_FLOATS])
    with pytest.raises(stoker.UnsupportedError, match="no step like .*lambda"):
        stoker.torch.DataLoader(coco, 3, transform=transform)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        ours, theirs = ([each[name] for name in theirs] for each in (ours, theirs))
    if isinstance(theirs, (list, tuple)):
        assert type(ours) is type(theirs) and len(ours) == len(theirs)
        for pair in zip(ours, theirs):
            assert_same(*pair)
    else:
        torch.testing.assert_close(*map(torch.as_tensor, (ours, theirs)), rtol=0, atol=1e-4)


@pytest.mark.parametrize("keys", [None, ["boxes", "masks", "labels"]])
def test_torchvisions_coco_detection(coco, tmp_path, keys):
    steps = [v2.Resize(90), v2.RandomHorizontalFlip(1), v2.CenterCrop((50, 120))]
    steps += [v2.SanitizeBoundingBoxes(12), *TO_FLOATS, v2.ToPureTensor()]
    source = torchvision.datasets.CocoDetection(
        tmp_path, tmp_path / "coco.json", transforms=v2.Compose(steps)
    )
    source.ids = [1, 0, 1]
    dataset = wrap_dataset_for_transforms_v2(source, keys)
    ours = stoker.torch.DataLoader(dataset, 2, collate_fn=regroup, strict=True)
    for ids in (source.ids, [0, 1, 1]):
        source.ids = ids
        assert_same(list(ours), list(torch.utils.data.DataLoader(dataset, 2, collate_fn=regroup)))


@pytest.mark.parametrize("mask_dtype", [None, torch.int64])
def test_torchvisions_voc_segmentation(daemon, tmp_path, mask_dtype):
    voc = tmp_path / "VOCdevkit" / "VOC2012"
    for folder in ("SegmentationClass", "ImageSets/Segmentation"):
        (voc / folder).mkdir(parents=True)
    (voc / "ImageSets/Segmentation/train.txt").write_text("0\n1\n2\n")
    for number, size in enumerate(SIZES):
        save_jpeg(voc / "JPEGImages" / f"{number}.jpg", picture(*size, number))
        picture(*size, number).quantize(21).save(voc / "SegmentationClass" / f"{number}.png")
    dtypes = {tv_tensors.Image: torch.float32, tv_tensors.Mask: mask_dtype, "others": None}
    steps = [v2.Resize(50), v2.Pad(3, {tv_tensors.Mask: 255, "others": 0}), v2.CenterCrop(70)]
    transforms = v2.Compose([*steps, v2.ToImage(), v2.ToDtype(dtypes, scale=True)])
    source = torchvision.datasets.VOCSegmentation(tmp_path, transforms=transforms)
    dataset = wrap_dataset_for_transforms_v2(source)
    theirs = list(torch.utils.data.DataLoader(dataset, 2))
    assert_same(list(stoker.torch.DataLoader(dataset, 2, strict=True)), theirs)
    transforms.transforms.append(lambda image, mask: (image, mask))
    with pytest.warns(stoker.LoaderWarning, match="PyTorch is running this loader"):
        assert_same(list(stoker.torch.DataLoader(dataset, 2)), theirs)


def test_a_dtype_for_each_type(folder):
    dataset = torchvision.datasets.ImageFolder(folder)
    for dtypes, message in [
        ({tv_tensors.Mask: torch.int64}, "has no dtype for"),
        ({"others": torch.float32, tv_tensors.BoundingBoxes: torch.int32}, "boxes"),
    ]:
        dataset.transform = v2.Compose([v2.ToImage(), v2.ToDtype(dtypes, scale=True)])
        with pytest.raises(stoker.UnsupportedError, match=message):
            stoker.torch.DataLoader(dataset, strict=True)


def test_steps_on_boxes_may_follow_a_step_on_floats(coco):
    on_boxes = [v2.ClampBoundingBoxes(), v2.SanitizeBoundingBoxes(25)]
    on_boxes.append(v2.ConvertBoundingBoxFormat("XYWH"))
    on_floats = [*TO_FLOATS, v2.RandomErasing(1)]
    first, last = (
        next(iter(stoker.torch.DataLoader(coco, 3, transform=v2.Compose(steps), strict=True)))[1]
        for steps in (on_boxes + on_floats, on_floats + on_boxes)
    )
    assert 0 < sum(len(target["boxes"]) for target in last) < 13
    assert all(torch.equal(a["boxes"], b["boxes"]) for a, b in zip(first, last))
