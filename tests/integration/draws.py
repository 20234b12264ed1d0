"""The random draws of docs/determinism.md, written from that page alone."""

import itertools
import math

import numpy as np

WORD = 2**32


def philox(counter, key):
    """One block of Philox4x32-10."""
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * c0, WORD)
        high1, low1 = divmod(0xCD9E8D57 * c2, WORD)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % WORD, (k1 + 0xBB67AE85) % WORD
    return c0, c1, c2, c3


def uniform_field(key, count):
    """The first `count` elements, in float64."""
    blocks = np.arange(-(-count // 32) * 8, dtype=np.uint64)
    words = philox((blocks, *np.zeros((3, 1), np.uint64)), (key % WORD, key // WORD))
    groups = np.stack(words).reshape(4, -1, 8).transpose(1, 0, 2)
    return (groups.ravel()[:count] >> 8) / 2**24


def normal_field(key, count):
    """Within 1e-6 of the daemon's."""
    u, v = uniform_field(key, -(-count // 32) * 32).reshape(-1, 2, 8).transpose(1, 0, 2)
    pairs = np.sqrt(-2 * np.log(1 - u)) * [np.cos(2 * np.pi * v), np.sin(2 * np.pi * v)]
    return pairs.transpose(1, 0, 2).ravel()[:count]


class Draws:
    """The stream of one random step for one sample."""

    def __init__(self, seed, epoch, position, stream):
        self._key = seed % WORD, seed // WORD
        self._place = position % WORD, position // WORD + (stream << 16), epoch
        self._number = -1

    def bits(self):
        self._number += 1
        words = philox((self._number, *self._place), self._key)
        return words[0] + (words[1] << 32)

    def skip(self, count):
        self._number += count

    def below(self, bound):
        return (self.bits() * bound) >> 64

    def uniform(self, low, high):
        return low + (high - low) * ((self.bits() >> 11) / 2**53)

    def chance(self, p):
        return self.uniform(0, 1) < p

    def between(self, low, high):
        return low + self.below(high - low + 1)

    def weighted(self, weights):
        target = self.uniform(0, 1) * sum(weights)
        return next(i for i, total in enumerate(itertools.accumulate(weights)) if total > target)

    def permutation(self, count):
        order = list(range(count))
        for i in range(count - 1):
            other = i + self.below(count - i)
            order[i], order[other] = order[other], order[i]
        return order

    def normal(self, mean=0.0, deviation=1.0):
        radius = math.sqrt(-2 * self._log_of_uniform())
        return mean + deviation * (radius * math.cos(self.uniform(0, 2 * math.pi)))

    def shares(self, alphas):
        logs = [self._log_of_gamma(alpha) for alpha in alphas]
        values = [math.exp(max(each - max(logs), -700)) for each in logs]
        return [each / sum(values) for each in values]

    def _log_of_uniform(self):
        return math.log(1 - self.uniform(0, 1))

    def _log_of_gamma(self, alpha):
        boost = self._log_of_uniform() / alpha if alpha < 1 else 0
        d = alpha + (alpha < 1) - 1 / 3
        while True:
            x = self.normal()
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and self._log_of_uniform() < x * x / 2 + d - d * v + d * math.log(v):
                return boost + math.log(d * v)

    def crop(self, height, width, crop_height, crop_width):
        """The top and the left."""
        return self.below(height - crop_height + 1), self.below(width - crop_width + 1)

    def resized_crop(self, height, width, scale, ratio):
        """The top, left, height and width."""
        for _ in range(10):
            area = width * height * self.uniform(*scale)
            aspect = math.exp(self.uniform(*map(math.log, ratio)))
            w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if 0 < w <= width and 0 < h <= height:
                return *self.crop(height, width, h, w), h, w
        w, h = width, height
        if width / height < ratio[0]:
            h = round(width / ratio[0])
        elif width / height > ratio[1]:
            w = round(height * ratio[1])
        return (height - h) // 2, (width - w) // 2, h, w
