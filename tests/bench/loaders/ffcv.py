"""FFCV, to uint8, from its own file of re-encoded JPEGs or of raw pixels."""

import functools

from ffcv.fields import IntField, RGBImageField, decoders
from ffcv.loader import Loader, OrderOption
from ffcv.transforms import RandomHorizontalFlip, RandomTranslate
from ffcv.writer import DatasetWriter
from recipes import CIFAR_PADDING, DIFFUSION_SIDE, RECIPES, SIDE
from torchvision.datasets import ImageFolder

STEPS = {
    "train": lambda: [
        decoders.RandomResizedCropRGBImageDecoder((SIDE, SIDE)),
        RandomHorizontalFlip(),
    ],
    "val": lambda: [decoders.CenterCropRGBImageDecoder((SIDE, SIDE), SIDE / 256)],
    "diffusion": lambda: [
        decoders.CenterCropRGBImageDecoder((DIFFUSION_SIDE, DIFFUSION_SIDE), 1),
        RandomHorizontalFlip(),
    ],
    "cifar": lambda: [
        decoders.SimpleRGBImageDecoder(),
        RandomTranslate(CIFAR_PADDING),
        RandomHorizontalFlip(),
    ],
}


def convert(job, workers, mode):
    """As for its authors' ResNet-50: at most 500 pixels a side, at quality 90."""
    longest = DIFFUSION_SIDE * 4 // 3 + 1 if job.recipe == "diffusion" else 500
    image = RGBImageField(write_mode=mode, max_resolution=longest, jpeg_quality=90)
    fields = {"image": image, "label": IntField()}
    writer = DatasetWriter(job.converted(f"{mode}.beton"), fields, num_workers=workers)
    writer.from_indexed_dataset(ImageFolder(job.folder), chunksize=job.batch_size)


def load(job, workers, mode):
    """The tuning guide's settings for a dataset that fits in memory."""

    @functools.cache
    def loader():  # made in the first epoch, like Stoker's
        return Loader(
            job.converted(f"{mode}.beton"),
            job.batch_size,
            num_workers=workers,
            os_cache=True,
            order=OrderOption.RANDOM if RECIPES[job.recipe].shuffle else OrderOption.SEQUENTIAL,
            drop_last=False,
            pipelines={"image": STEPS[job.recipe](), "label": [decoders.IntDecoder()]},
        )

    return lambda: ([images] for images, _ in loader())
