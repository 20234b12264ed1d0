"""What operations.py times: each operation as its own library's users write it."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import NamedTuple

import albumentations
import numpy
import timm.data
import timm.data.random_erasing
import torch
from recipes import pillow_blur
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2


class Form(NamedTuple):
    """A way to hold an image: how a Pillow image gets there, by `make` and by translated steps."""

    make: Callable
    before: list
    call: Callable = lambda transform, image: transform(image)
    images: int = 1  # in what `make` gives


BOXES = numpy.float32([[8 * k, 5 * k, 60 + 20 * k, 90 + 15 * k] for k in range(8)])
BATCH = 8


def _with_boxes(image):
    boxes = tv_tensors.BoundingBoxes(BOXES, format="XYXY", canvas_size=image.size[::-1])
    return {"image": v2.functional.to_image(image), "boxes": boxes, "labels": torch.arange(8)}


def _batch(image):
    return torch.stack([transforms.ToTensor()(image)] * BATCH), torch.arange(BATCH)


def _copying_crops(transform, image):
    """A crop of a tensor is a view. It is copied, as the daemon's is made to be."""
    results = transform(image)
    crops = results if isinstance(results, tuple) else [results]
    return [
        each.clone()
        for each in crops
        if each.shape != image.shape and each.untyped_storage().data_ptr() == image.data_ptr()
    ]


FORMS = {
    "pillow": Form(lambda image: image, []),
    "levels": Form(v2.functional.pil_to_tensor, [v2.PILToTensor()], _copying_crops),
    "floats": Form(transforms.ToTensor(), [transforms.ToTensor()]),
    "array": Form(
        numpy.array, [albumentations.Compose([])], lambda transform, image: transform(image=image)
    ),
    "boxes": Form(_with_boxes, [v2.ToImage()]),
    "batch": Form(_batch, [transforms.ToTensor()], lambda mix, batch: mix(*batch), BATCH),
}

# timm's steps lie in several modules.
_TIMM = types.SimpleNamespace(**{**vars(timm.data), **vars(timm.data.auto_augment)})
_TIMM.RandomErasing = timm.data.random_erasing.RandomErasing
NAMES = {"A": albumentations, "timm": _TIMM, "v2": v2, "pillow_blur": pillow_blur}
NAMES.update(BILINEAR=v2.InterpolationMode.BILINEAR, BICUBIC=v2.InterpolationMode.BICUBIC)

# Every step is made to run, with p=1 where its default is less.
_BY_FORMS = {
    ("pillow", "levels"): """
        v2.Resize(160)
        v2.Resize(160, BICUBIC)
        v2.CenterCrop(160)
        v2.RandomCrop(160, padding=4)
        v2.RandomResizedCrop(160)
        v2.RandomHorizontalFlip(1)
        v2.RandomVerticalFlip(1)
        v2.FiveCrop(160)
        v2.TenCrop(160)
        v2.Pad(16)
        v2.Pad(16, padding_mode="reflect")
        v2.RandomZoomOut(p=1)
        v2.ScaleJitter((256, 256))
        v2.RandomShortestSize([160, 256], 400)
        v2.RandomResize(160, 256)
        v2.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), 10)
        v2.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), 10, BILINEAR)
        v2.RandomRotation(30)
        v2.RandomPerspective(p=1)
        v2.ElasticTransform()
        v2.ColorJitter(0.4, 0.4, 0.4, 0.1)
        v2.ColorJitter(brightness=0.4)
        v2.RandomPhotometricDistort(p=1)
        v2.RandomChannelPermutation()
        v2.Grayscale()
        v2.RandomGrayscale(1)
        v2.RandomInvert(1)
        v2.RandomPosterize(4, 1)
        v2.RandomSolarize(128, 1)
        v2.RandomAdjustSharpness(2, 1)
        v2.RandomAutocontrast(1)
        v2.RandomEqualize(1)
        v2.GaussianBlur(9)
        v2.JPEG((50, 95))
        v2.RandAugment()
        v2.TrivialAugmentWide()
        v2.AutoAugment()
        v2.AugMix()
        v2.Compose([v2.RandomInvert(1), v2.RandomSolarize(128, 1)])
        v2.RandomApply([v2.RandomSolarize(128, 1)], 1)
        v2.RandomChoice([v2.RandomInvert(1), v2.RandomSolarize(128, 1)])
        v2.RandomOrder([v2.RandomInvert(1), v2.RandomSolarize(128, 1)])
    """,
    ("levels",): """
        v2.RandomErasing(1)
        v2.GaussianNoise()
    """,
    ("floats",): """
        v2.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4))
        v2.RandomErasing(1, value="random")
        v2.GaussianNoise(sigma=0.2)
        timm.RandomErasing(1, mode="pixel", device="cpu")
    """,
    ("boxes",): """
        v2.RandomIoUCrop()
        v2.SanitizeBoundingBoxes()
        v2.ClampBoundingBoxes()
        v2.ConvertBoundingBoxFormat("XYWH")
    """,
    ("batch",): """
        v2.MixUp(num_classes=8)
        v2.CutMix(num_classes=8)
        timm.Mixup(0.8, 1.0, num_classes=8)
    """,
    ("pillow",): """
        pillow_blur((0.1, 2))
        timm.RandomResizedCropAndInterpolation(160, interpolation="random")
        timm.ResizeKeepRatio(160)
        timm.CenterCropOrPad(256)
        timm.RandomCropOrPad(256)
        timm.RandomPad((512, 512))
        timm.TrimBorder(8)
        timm.AugmentOp("Rotate", 1, 9)
        timm.rand_augment_transform("rand-m9-mstd0.5-inc1", {})
        timm.auto_augment_transform("original", {})
        timm.augment_and_mix_transform("augmix", {})
    """,
    ("array",): """
        A.Resize(160, 160)
        A.Resize(160, 160, 2)
        A.Resize(160, 160, 3)
        A.RandomResizedCrop((160, 160))
        A.LongestMaxSize(160)
        A.SmallestMaxSize(160)
        A.RandomScale(p=1)
        A.Downscale(p=1)
        A.CenterCrop(160, 160)
        A.RandomCrop(160, 160)
        A.Crop(8, 8, 168, 168)
        A.PadIfNeeded(512, 512)
        A.PadIfNeeded(512, 512, border_mode=4)
        A.HorizontalFlip(p=1)
        A.VerticalFlip(p=1)
        A.Transpose(p=1)
        A.RandomRotate90()
        A.D4()
        A.Affine((0.8, 1.2), rotate=(-30, 30), p=1)
        A.ShiftScaleRotate(p=1)
        A.Rotate(p=1)
        A.GridDistortion(p=1)
        A.OpticalDistortion(p=1)
        A.CoarseDropout(p=1)
        A.GridDropout(p=1)
        A.RandomBrightnessContrast(p=1)
        A.RandomGamma(p=1)
        A.RGBShift(p=1)
        A.Solarize(p=1)
        A.Posterize(p=1)
        A.InvertImg(p=1)
        A.ChannelShuffle(p=1)
        A.HueSaturationValue(p=1)
        A.ColorJitter(p=1)
        A.ToGray(p=1)
        A.CLAHE(p=1)
        A.Equalize(p=1)
        A.Blur(p=1)
        A.MedianBlur(p=1)
        A.MotionBlur(p=1)
        A.GaussianBlur(p=1)
        A.Sharpen(p=1)
        A.GaussNoise(p=1)
        A.ISONoise(p=1)
        A.ImageCompression(p=1)
        A.ImageCompression("webp", (50, 95), p=1)
        A.Normalize()
        A.ToFloat()
        A.NoOp(p=1)
        A.Compose([A.InvertImg(p=1), A.Solarize(p=1)])
        A.Sequential([A.InvertImg(p=1), A.Solarize(p=1)], p=1)
        A.OneOf([A.InvertImg(), A.Solarize()], p=1)
        A.SomeOf([A.InvertImg(p=1), A.Solarize(p=1)])
        A.RandomOrder([A.InvertImg(p=1), A.Solarize(p=1)], 2)
    """,
}

CASES = {
    line.strip(): forms for forms, text in _BY_FORMS.items() for line in text.strip().splitlines()
}
