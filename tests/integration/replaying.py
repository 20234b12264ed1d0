"""Runs Albumentations' own transforms on the daemon's draws."""

import numpy as np

from stoker.ops._translation import Pipeline


class Replay:
    """Stands in for both of a transform's generators."""

    def __init__(self, draws):
        self._draws = draws

    def random(self):
        return self._draws.uniform(0, 1)

    def randint(self, low, high):
        return self._draws.between(low, high)

    def choice(self, items):
        return items[self._draws.below(len(items))]

    def shuffle(self, items):
        items[:] = items[self._draws.permutation(len(items))]

    def uniform(self, low, high, size=None):
        if size is None:
            return self._draws.uniform(low, high)
        return np.array([self._draws.uniform(low, high) for _ in range(size)])

    def integers(self, low, high, size=None):
        ends = np.broadcast_to(high, size or np.shape(high))
        numbers = [self._draws.between(low, int(end) - 1) for end in ends.flat]
        return np.reshape(numbers, ends.shape)[()]


def replay(transform, draws):
    """Returns `transform`, which will take `draws` when it is next called."""
    stand_in = Replay(draws)
    transform.set_random_state(stand_in, stand_in)
    return transform


def translate(transform, gray=False):
    """The steps for a transform that is given a NumPy array."""
    pipeline = Pipeline(array=True, dtype="uint8", gray=gray)
    pipeline.translate(transform)
    pipeline.settle()
    return pipeline.steps
