"""The daemon's counter-based generator, for orders that are drawn in the client.

NumPy's own generators may change between its releases. docs/determinism.md specifies this one.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

SHUFFLE_STREAM = 65535
SPLIT_STREAM = 65533
WEIGHTS_STREAM = 65532
BUCKETS_STREAM = 65521
PYTHON_STREAM = 65520

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)
_MULTIPLIERS = np.uint64(0xD2511F53), np.uint64(0xCD9E8D57)
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_CHUNK = 2**14  # stays in cache
_FEISTEL_ROUNDS = 12
_FEISTEL_LEAST_BITS = 8


def uniform(
    seed: int, epoch: int, stream: int, positions: NDArray[np.int64], draw: int = 0
) -> NDArray[np.float64]:
    """One number in [0, 1) for each position."""
    return (_bits(seed, epoch, stream, positions, draw) >> np.uint64(11)) / 2.0**53


def shuffled(seed: int, epoch: int, size: int, places: NDArray[np.int64]) -> NDArray[np.int64]:
    """The epoch's permutation of range(size), at each of `places`."""
    width = max(_FEISTEL_LEAST_BITS, (size - 1).bit_length())
    counts = 1 << width // 2, 1 << width - width // 2  # of each half's values
    tables = [
        _bits(seed, epoch, SHUFFLE_STREAM, np.arange(counts[1 - turn % 2]), turn).view(np.int64)
        & counts[turn % 2] - 1
        for turn in range(_FEISTEL_ROUNDS)
    ]
    result, walking = places.copy(), np.arange(len(places))
    while len(walking):
        halves = [result[walking] % counts[0], result[walking] // counts[0]]
        for turn, table in enumerate(tables):
            halves[turn % 2] ^= table[halves[1 - turn % 2]]
        result[walking] = halves[0] + halves[1] * counts[0]
        walking = walking[result[walking] >= size]
    return result


def _bits(
    seed: int, epoch: int, stream: int, positions: NDArray[np.int64], draw: int
) -> NDArray[np.uint64]:
    result = np.empty(len(positions), np.uint64)
    for start in range(0, len(positions), _CHUNK):
        part = positions[start : start + _CHUNK].astype(np.uint64)
        a, d = np.full_like(part, draw), np.full_like(part, epoch)
        b, c = part & _LOW, (part >> _HALF) + np.uint64(stream << 16)
        for turn in range(10):
            low_key = np.uint64((seed + turn * _KEY_STEPS[0]) % 2**32)
            high_key = np.uint64(((seed >> 32) + turn * _KEY_STEPS[1]) % 2**32)
            p, q = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
            a, b, c, d = (q >> _HALF) ^ b ^ low_key, q & _LOW, (p >> _HALF) ^ d ^ high_key, p & _LOW
        result[start : start + _CHUNK] = a | b << _HALF
    return result
