"""The webdataset library in the tuned DataLoader, with that one's decoder and steps."""

import torch
import webdataset
from torchvision import io

from loaders.dataloader import TUNED, tensor_views


def load(job, workers):
    views, shards = tensor_views(job), job.shard_paths()

    def make(sample):
        data = torch.frombuffer(sample["jpg"], dtype=torch.uint8)
        image = io.decode_jpeg(data, io.ImageReadMode.RGB)
        return [view(image) for view in views], int(sample["cls"])

    dataset = webdataset.WebDataset(shards, shardshuffle=len(shards), empty_check=False)
    dataset = dataset.shuffle(4 * job.batch_size).map(make)
    loader = torch.utils.data.DataLoader(dataset, job.batch_size, num_workers=workers, **TUNED)
    return lambda: (images for images, _ in loader)
