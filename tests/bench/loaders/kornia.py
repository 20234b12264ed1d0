"""Kornia in the tuned DataLoader.

kornia.augmentation is meant for float batches on a GPU. So this uses kornia-rs, the project's uint8
kernels for CPUs, for every step that those have.
"""

import functools
import random

import numpy
import recipes
import torch
from kornia_rs import augmentations, imgproc, io
from kornia_rs.image import Image
from recipes import BLUR_TAPS, CIFAR_PADDING, CIFAR_SIDE, DIFFUSION_SIDE, SIDE

from loaders.dataloader import TUNED, batches


def read(path):
    if path.endswith(".png"):
        return numpy.asarray(io.read_image_png_u8(path, "rgb"))
    return numpy.asarray(io.read_image_jpegturbo(path))


def flipped(image):
    return imgproc.horizontal_flip(image) if random.random() < 0.5 else image


def cropped(image, side=SIDE, scale=(0.08, 1), interpolation="bilinear"):
    box = recipes.crop_box(image.shape[1], image.shape[0], scale)
    return flipped(imgproc.resize(imgproc.crop(image, *box), (side, side), interpolation))


def centred(image, shorter, side):
    width, height, left, top = recipes.centre_box(image.shape[1], image.shape[0], shorter, side)
    return imgproc.crop(imgproc.resize(image, (height, width), "bilinear"), left, top, side, side)


def shifted(image):
    padded = numpy.zeros((CIFAR_SIDE + 2 * CIFAR_PADDING,) * 2 + (3,), numpy.uint8)
    padded[CIFAR_PADDING:-CIFAR_PADDING, CIFAR_PADDING:-CIFAR_PADDING] = image
    left, top = (random.randint(0, 2 * CIFAR_PADDING) for _ in range(2))
    return flipped(imgproc.crop(padded, left, top, CIFAR_SIDE, CIFAR_SIDE))


def jittered(image, strengths=recipes.JITTER):
    return augmentations.ColorJitter(*strengths)(Image.fromarray(image)).numpy()


def dino_view(side, scale, blurred, solarized, image):
    image = cropped(image, side, scale, "bicubic")
    if random.random() < 0.8:
        image = jittered(image, (0.4, 0.4, 0.2, 0.1))
    if random.random() < 0.2:
        image = imgproc.rgb_from_gray(imgproc.gray_from_rgb(image))
    if random.random() < blurred:
        image = imgproc.gaussian_blur(image, (BLUR_TAPS,) * 2, (random.uniform(0.1, 2),) * 2)
    if random.random() < solarized:
        image = numpy.minimum(image, ~image)
    return image


def rand_augment_batches():
    from kornia.augmentation.auto import RandAugment

    augment = RandAugment(n=2, m=9)

    @torch.no_grad()
    def collate(samples):
        (images,), labels = torch.utils.data.default_collate(samples)
        return [augment(images.permute(0, 3, 1, 2) / 255).mul(255).byte()], labels

    return collate


VIEWS = {
    "train": [cropped],
    "val": [lambda image: centred(image, 256, SIDE)],
    "randaugment": [cropped],
    "jitter": [lambda image: jittered(cropped(image))],
    "dino": [functools.partial(dino_view, *view) for view in recipes.DINO_VIEWS],
    "diffusion": [lambda image: flipped(centred(image, DIFFUSION_SIDE, DIFFUSION_SIDE))],
    "cifar": [shifted],
}


def load(job, workers):
    collate = rand_augment_batches() if job.recipe == "randaugment" else None
    return batches(job, read, VIEWS[job.recipe], num_workers=workers, collate_fn=collate, **TUNED)
