"""The random draws of docs/determinism.md, written from that page alone."""

import math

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
