"""Aspect-ratio buckets, for diffusion models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import flag, integer, real, several, wrong_type
from .._errors import ArgumentError
from ._base import Operation, interpolation_name, pillow_rule, walk

_MOST_SIDE = 65535


def bucket_sizes(side: int = 1024, step: int = 64, max_ratio: float = 4) -> list[tuple[int, int]]:
    """The largest (height, width) in multiples of `step` that have at most side * side pixels.

    Neither side is over `max_ratio` times the other. They come from the widest to the tallest.
    """
    side, step = integer("side", side), integer("step", step)
    if not 1 <= step <= side <= _MOST_SIDE or real("max_ratio", max_ratio) < 1:
        raise ArgumentError(f"buckets need 1 <= step <= side <= {_MOST_SIDE} and max_ratio >= 1")
    pairs = [(short, side * side // short // step * step) for short in range(step, side + 1, step)]
    tallest = {long: short for short, long in pairs if long <= max_ratio * short}
    wide = {(short, long) for long, short in tallest.items()}
    return sorted(wide | {size[::-1] for size in wide}, key=lambda size: size[0] / size[1])


class BucketCrop(Operation):
    """Resizes to cover the (height, width) in `sizes` that is nearest the image's ratio, and crops.

    The crop is central unless it is `random`. stoker.Loader then draws each batch from one bucket,
    and `batch.conditioning` has each sample's original size, crop's top and left, and bucket.
    """

    _name = "bucket_crop"
    _random = True

    def __init__(
        self,
        sizes: Sequence[Sequence[int]],
        random: bool = False,
        interpolation: object = "bilinear",
        *,
        pillow: int = 13,
    ) -> None:
        if not isinstance(sizes, (list, tuple, np.ndarray)) or len(sizes) == 0:
            raise wrong_type("sizes", "a list of (height, width)", sizes)
        self.sizes = tuple(several(integer, "each size", size, (2,)) for size in sizes)
        self.random = flag("random", random)
        self.interpolation = interpolation_name(interpolation, True)
        self.resizer = pillow_rule(pillow)
        if not all(1 <= side <= _MOST_SIDE for size in self.sizes for side in size):
            raise ArgumentError(f"a bucket's sides must be 1 to {_MOST_SIDE}")

    def _message(self) -> dict[str, Any]:
        sides = [side for size in self.sizes for side in size]
        return {self._name: {**self._fields(), "sizes": sides}}

    def _nearest(self, images: NDArray[np.int64]) -> NDArray[np.int64]:
        """The bucket that the daemon chooses for each (height, width)."""
        best, least = np.zeros(len(images), np.int64), np.full(len(images), np.inf)
        for number, (height, width) in enumerate(self.sizes):
            one, other = images[:, 1] * height, images[:, 0] * width
            mismatch = np.maximum(one, other) / np.minimum(one, other)
            best[mismatch < least] = number
            least = np.minimum(least, mismatch)
        return best


def find_bucket_crop(steps: Sequence[Operation]) -> BucketCrop | None:
    return next((step for step in walk(steps) if isinstance(step, BucketCrop)), None)
