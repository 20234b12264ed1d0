"""PyTorch's DataLoader, with torchvision's steps."""

import warnings

import numpy
from recipes import BLUR_TAPS, NORMALIZE, RECIPES, pillow_blur
from torch.utils.data import DataLoader
from torchvision import datasets, io, transforms
from torchvision.transforms import v2

TUNED = {"prefetch_factor": 4, "persistent_workers": True, "multiprocessing_context": "fork"}

warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores


def batches(job, read, views, **options):
    """A DataLoader in which each of `views` is called on what `read` makes of a path."""
    dataset = datasets.ImageFolder(
        job.folder, lambda image: [view(image) for view in views], loader=read
    )
    loader = DataLoader(dataset, job.batch_size, RECIPES[job.recipe].shuffle, **options)
    return lambda: (images for images, _ in loader)


def textbook(job, workers):
    """PyTorch's ImageNet example: Pillow, ToTensor and Normalize, to float32."""
    last = [transforms.ToTensor(), transforms.Normalize(*NORMALIZE)]
    views = RECIPES[job.recipe].torchvision(transforms, pillow_blur)
    views = [transforms.Compose(steps + last) for steps in views]
    options = {"num_workers": workers, "multiprocessing_context": "fork"}
    return batches(job, datasets.folder.pil_loader, views, **options)


def tensor_views(job):
    def channels_last(image):
        """Decoded pixels are interleaved. As CHW, stacking them would transpose each image."""
        return image.permute(1, 2, 0)

    views = RECIPES[job.recipe].torchvision(v2, lambda sigma: v2.GaussianBlur(BLUR_TAPS, sigma))
    return [transforms.Compose([*steps, channels_last]) for steps in views]


def tuned(job, workers):
    """torchvision.io and v2 transforms. It stops at uint8, and leaves normalising to a GPU."""

    def read(path):
        return io.decode_image(io.read_file(path), io.ImageReadMode.RGB)

    return batches(job, read, tensor_views(job), num_workers=workers, **TUNED)


def pillow(job, workers):
    """The same on Pillow images, on which some of torchvision's steps are faster."""
    views = RECIPES[job.recipe].torchvision(transforms, pillow_blur)
    views = [transforms.Compose([*steps, numpy.array]) for steps in views]
    return batches(job, datasets.folder.pil_loader, views, num_workers=workers, **TUNED)
