"""What the tests of caches and sharing have in common."""

import hashlib

import numpy as np

from helpers import MEAN, STD
from stoker import ops

NORMALIZE = ops.Normalize(MEAN, STD)
TRAINING = [ops.RandomResizedCrop(32), ops.RandomHorizontalFlip(), NORMALIZE]
VALIDATION = [ops.Resize(36), ops.CenterCrop(32), NORMALIZE]


def digest_of(batch):
    total = hashlib.sha256()

    def add(value):
        if isinstance(value, list):
            for each in value:
                add(each)
        elif value is not None:
            array = np.asarray(value)
            total.update(repr(array.shape).encode() + array.tobytes())

    add([batch.images, batch.labels, batch.indices, batch.valid, batch.conditioning])
    return total.hexdigest()


def epoch(loader):
    return [digest_of(batch) for batch in loader]


def decodes(daemon):
    return sum(daemon.status()["decoded"].values())


def streams(daemon):
    return sorted(daemon.status()["streams"], key=lambda each: each["id"])


def hits(daemon):
    """Of the latest stream, leaving out the zeros."""
    return {kind: count for kind, count in streams(daemon)[-1]["hits"].items() if count}
