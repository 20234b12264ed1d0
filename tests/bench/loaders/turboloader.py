"""TurboLoader's fused path from one tar file of the JPEGs, or from its raw format."""

import itertools
import tarfile
from pathlib import Path

import turboloader
import workloads
from recipes import CIFAR_PADDING, CIFAR_SIDE, RECIPES, SIDE

STORED_SIDE = 256  # the manual says to store a little more than is trained on


def convert(job, raw):
    archive = job.converted("all.tar")
    with tarfile.open(archive, "w", format=tarfile.USTAR_FORMAT) as tar:
        for path, _ in workloads.samples(job.folder):
            tar.add(path, Path(path).name)
    if raw:
        turboloader.preprocess_to_tbl(archive, job.converted("all.tbl"), image_size=STORED_SIDE)


def load(job, raw):
    """Its quick start. The threads are not a setting: it has one pool, which fills the cores."""
    options = {"image_size": SIDE, "transform": turboloader.ImageNetNormalize()}
    if job.recipe == "cifar":
        crop = turboloader.RandomCrop(CIFAR_SIDE, CIFAR_SIDE, CIFAR_PADDING)
        options = {
            "image_size": CIFAR_SIDE,
            "transform": crop | turboloader.RandomHorizontalFlip(0.5),
        }
    if raw:
        options.update(dtype="float16", channels_last=True)
    loader = turboloader.DataLoader(
        job.converted("all.tbl" if raw else "all.tar"),
        batch_size=job.batch_size,
        output_format="numpy" if job.recipe == "cifar" else "pytorch",
        shuffle=RECIPES[job.recipe].shuffle,
        train_aug=job.recipe == "train",
        **options,
    )
    epochs = itertools.count()

    def epoch():
        loader.set_epoch(next(epochs))
        return ([images] for images, _ in loader)

    return epoch
