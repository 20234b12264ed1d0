"""NVIDIA DALI with every operator on the CPU, to uint8. Where it can, it decodes only the crop."""

import numpy
import recipes
import workloads
from nvidia.dali import fn, math, pipeline_def, types
from nvidia.dali.auto_aug.rand_augment import rand_augment
from recipes import BLUR_TAPS, CIFAR_PADDING, CIFAR_SIDE, DIFFUSION_SIDE, SIDE

RATIOS = (3 / 4, 4 / 3)


def decoded(data):
    return fn.decoders.image(data, device="cpu", adjust_orientation=False)


def flipped(images):
    return fn.flip(images, horizontal=fn.random.coin_flip())


def cropped(data):
    images = fn.decoders.image_random_crop(
        data,
        device="cpu",
        adjust_orientation=False,
        random_area=(0.08, 1),
        random_aspect_ratio=RATIOS,
    )
    return fn.resize_crop_mirror(images, size=(SIDE, SIDE), mirror=fn.random.coin_flip())


def centred(data, shorter, side, mirror=0):
    """Resizes only what the crop keeps, and rounds as nearly like torchvision as it can."""
    options = {"rounding": "truncate", "subpixel_scale": False, "mirror": mirror}
    return fn.resize_crop_mirror(
        decoded(data), resize_shorter=shorter, crop=(side, side), **options
    )


def shifted(data):
    corner = fn.random.uniform(values=list(range(-CIFAR_PADDING, CIFAR_PADDING + 1)), shape=2)
    corner = fn.cast(corner, dtype=types.INT32)
    shape = (CIFAR_SIDE, CIFAR_SIDE)
    return flipped(fn.slice(decoded(data), start=corner, shape=shape, out_of_bounds_policy="pad"))


def jittered(images, brightness, contrast, saturation, hue):
    def about(middle, reach):
        return fn.random.uniform(range=(middle - reach, middle + reach))

    return fn.color_twist(
        images,
        brightness=about(1, brightness),
        contrast=about(1, contrast),
        saturation=about(1, saturation),
        hue=about(0, 360 * hue),
    )


def dino_view(images, side, scale, blurred, solarized):
    images = fn.random_resized_crop(
        images, size=(side, side), random_area=scale, interp_type=types.INTERP_CUBIC
    )
    images = flipped(images)
    if fn.random.coin_flip(probability=0.8):
        images = jittered(images, 0.4, 0.4, 0.2, 0.1)
    if fn.random.coin_flip(probability=0.2):
        images = fn.hsv(images, saturation=0)
    if fn.random.coin_flip(probability=blurred):
        sigma = fn.random.uniform(range=(0.1, 2))
        images = fn.gaussian_blur(images, sigma=sigma, window_size=BLUR_TAPS)
    if fn.random.coin_flip(probability=solarized):
        images = math.min(images, types.Constant(255, types.UINT8) - images)
    return images


def views(recipe, data):
    if recipe == "dino":
        images = decoded(data)
        return [dino_view(images, *view) for view in recipes.DINO_VIEWS]
    if recipe == "val":
        return [centred(data, 256, SIDE)]
    if recipe == "diffusion":
        return [centred(data, DIFFUSION_SIDE, DIFFUSION_SIDE, fn.random.coin_flip())]
    if recipe == "cifar":
        return [shifted(data)]
    if recipe == "jitter":
        return [jittered(cropped(data), *recipes.JITTER)]
    if recipe == "randaugment":
        nearest = types.INTERP_NN  # torchvision's default
        return [rand_augment(cropped(data), 2, 9, shape=(SIDE, SIDE), interp_type=nearest)]
    return [cropped(data)]


def read(job):
    shuffle = recipes.RECIPES[job.recipe].shuffle
    if job.shards:
        options = {"ext": ["jpg", "cls"], "initial_fill": 4 * job.batch_size}
        return fn.readers.webdataset(paths=job.shard_paths(), random_shuffle=shuffle, **options)
    paths, labels = map(list, zip(*workloads.samples(job.folder)))
    return fn.readers.file(files=paths, labels=labels, shuffle_after_epoch=shuffle)


def load(job, workers):
    @pipeline_def(enable_conditionals=job.recipe in ("dino", "randaugment"))
    def define():
        data, labels = read(job)
        return (*views(job.recipe, data), labels)

    pipeline = define(batch_size=job.batch_size, num_threads=workers, device_id=None)
    pipeline.build()

    def epoch():
        for _ in range(job.files // job.batch_size):
            yield [numpy.asarray(images.as_tensor()) for images in pipeline.run()[:-1]]

    return epoch
