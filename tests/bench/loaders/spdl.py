"""SPDL as its best practices have it: threads, FFmpeg's filters, and no array but the batch's."""

import random
from pathlib import Path

import recipes
import spdl.io
import workloads
from recipes import CIFAR_PADDING, CIFAR_SIDE, DIFFUSION_SIDE, SIDE
from spdl.pipeline import PipelineBuilder

RGB = "format=pix_fmts=rgb24"


def flip():
    return ["hflip"] if random.random() < 0.5 else []


def cropped(width, height):
    left, top, across, down = recipes.crop_box(width, height)
    scale = f"scale={SIDE}:{SIDE}:flags=bilinear"
    return [f"crop={across}:{down}:{left}:{top}", scale, RGB, *flip()]


def centred(width, height, shorter, side):
    across, down, left, top = recipes.centre_box(width, height, shorter, side)
    return [f"scale={across}:{down}:flags=bilinear", RGB, f"crop={side}:{side}:{left}:{top}"]


def shifted(_width, _height):
    padded = CIFAR_SIDE + 2 * CIFAR_PADDING
    left, top = (random.randint(0, 2 * CIFAR_PADDING) for _ in range(2))
    pad = f"pad={padded}:{padded}:{CIFAR_PADDING}:{CIFAR_PADDING}"
    return [RGB, pad, f"crop={CIFAR_SIDE}:{CIFAR_SIDE}:{left}:{top}", *flip()]


FILTERS = {
    "train": cropped,
    "val": lambda *size: centred(*size, 256, SIDE),
    "diffusion": lambda *size: centred(*size, DIFFUSION_SIDE, DIFFUSION_SIDE) + flip(),
    "cifar": shifted,
}


def members(shards):
    for shard in random.sample(shards, len(shards)):
        with Path(shard).open("rb") as file:
            yield from (data for name, data in spdl.io.iter_tarfile(file) if name.endswith(".jpg"))


def load(job, workers):
    paths = [path for path, _ in workloads.samples(job.folder)]
    shuffle = recipes.RECIPES[job.recipe].shuffle

    def sources():
        if job.shards:
            return members(job.shard_paths())
        return random.sample(paths, len(paths)) if shuffle else paths

    def decode(source):
        packets = spdl.io.demux_image(source)
        filters = FILTERS[job.recipe](packets.width, packets.height)
        return spdl.io.decode_packets(packets, filter_desc=",".join(filters))

    def make_batch(batch):  # a task for each image would spend longer in the event loop
        return [spdl.io.to_numpy(spdl.io.convert_frames([decode(source) for source in batch]))]

    def epoch():
        builder = PipelineBuilder().add_source(sources()).aggregate(job.batch_size)
        order = "completion" if shuffle else "input"
        builder = builder.pipe(make_batch, concurrency=workers, output_order=order)
        pipeline = builder.add_sink(3).build(num_threads=workers)
        with pipeline.auto_stop():
            yield from pipeline

    return epoch
