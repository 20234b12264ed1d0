"""Compares steps with their source library, by replaying their draws."""

import functools
import random
import sys

import numpy as np

import helpers
import stoker
from draws import Draws


class Images:
    """The first `count` images of a folder, for a daemon that is running."""

    def __init__(self, root, count=None):
        self.dataset = stoker.ImageFolder(root).subset(slice(count))

    @functools.cached_property
    def originals(self):
        return [helpers.decode(self.dataset.path(i)) for i in range(len(self.dataset))]

    def run(self, steps, **options):
        """One epoch in order, so that image i has position i. By default uint8, channels last."""
        options = {"batch_size": 8, "dtype": "uint8", "ragged": True, **options}
        with stoker.Loader(self.dataset, steps, **options) as loader:
            return [np.array(image) for batch in loader for image in batch.images]

    def assert_matches(self, steps, reference, most=0, mean=None, seed=0, **options):
        """reference(image, draws) makes the same of a Pillow image, within these differences.

        draws(k) gives the draws of the k-th random step for that image.
        """
        for position, ours in enumerate(self.run(steps, seed=seed, **options)):
            draws = functools.partial(Draws, seed, 0, position)
            theirs = np.atleast_3d(np.asarray(reference(self.originals[position].copy(), draws)))
            assert ours.shape == theirs.shape, position
            error = np.abs(ours.astype(np.float64) - theirs)
            assert error.max() <= most, position
            assert mean is None or error.mean() <= mean, position


def seed_libraries(seed):
    """Seeds the global generators that torchvision and timm draw from."""
    random.seed(seed)
    np.random.seed(seed)
    sys.modules["torch"].manual_seed(seed)
