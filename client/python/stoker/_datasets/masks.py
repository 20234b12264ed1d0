"""Masks from COCO's polygons and run lengths, pixel for pixel as pycocotools makes them.

A mask is held as its toggles: the places, counted down each column in turn, where it changes
between outside and inside.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .columns import Indices

MAX_OUTLINE = 2**22  # pixels around one polygon
_FINE = 5  # outlines are traced on a grid with this many points to a pixel


def _nearest(values: NDArray[np.float64]) -> Indices:
    """Adds a half and cuts towards zero, which is not rounding below zero."""
    return (values + 0.5).astype(np.int64)


def _trace(corners: Indices) -> Indices:
    """The points of the closed outline, one for each step along an edge's longer axis."""
    starts, ends = corners, np.roll(corners, -1, axis=0)
    spans = np.abs(ends - starts)
    edges = np.arange(len(corners))
    along = (spans[:, 0] < spans[:, 1]).astype(np.int64)
    lengths = spans[edges, along]
    if lengths.sum() > _FINE * MAX_OUTLINE:
        raise ValueError(f"a polygon's outline is over the limit of {MAX_OUTLINE} pixels")
    # An edge is interpolated from its lower end, whichever way it is walked.
    backward = starts[edges, along] > ends[edges, along]
    low = np.where(backward[:, None], ends, starts)
    high = np.where(backward[:, None], starts, ends)
    slopes = (high - low)[edges, 1 - along] / np.maximum(lengths, 1)

    edge = np.repeat(edges, lengths + 1)
    every = np.arange(len(edge))
    steps = every - (np.cumsum(lengths + 1) - lengths - 1)[edge]
    steps = np.where(backward[edge], lengths[edge] - steps, steps)
    axis = along[edge]
    points = np.empty((len(edge), 2), np.int64)
    points[every, axis] = low[edge, axis] + steps
    points[every, 1 - axis] = _nearest(low[edge, 1 - axis] + slopes[edge] * steps)
    return points


def on_fine_grid(coordinates: NDArray[np.float64]) -> Indices:
    return _nearest(coordinates * _FINE).clip(-(2**30), 2**30)


def polygon_toggles(corners: Indices, height: int, width: int) -> Indices:
    """Wherever the outline x, y, x, y... on the fine grid crosses the middle of a column."""
    x, y = _trace(corners.reshape(-1, 2)).T
    left = np.where(x[1:] < x[:-1], x[1:], x[1:] - 1)
    columns, offsets = np.divmod(left, _FINE)
    crosses = (x[1:] != x[:-1]) & (offsets == _FINE // 2) & (columns >= 0) & (columns < width)
    rows = (np.minimum(y[1:], y[:-1]) + _FINE // 2) // _FINE
    toggles: Indices = np.sort((columns * height + rows.clip(0, height))[crosses])
    return toggles


def decode_runs(text: str) -> list[int]:
    """Compressed run lengths: signed groups of 5 bits, from the fourth on as differences."""
    runs: list[int] = []
    value = bits = 0
    for character in text:
        code = ord(character) - ord("0")
        if not 0 <= code < 64 or bits > 35:
            raise ValueError("its compressed run lengths are damaged")
        value += (code % 32) << bits
        bits += 5
        if code < 32:
            value -= (code // 16) << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs


def run_toggles(runs: Sequence[int] | Indices, height: int, width: int) -> Indices:
    lengths = np.asarray(runs, np.int64)
    if lengths.min(initial=0) < 0 or lengths.sum() != height * width:
        raise ValueError(f"its run lengths do not cover the {width} x {height} pixels exactly")
    return np.cumsum(lengths)[:-1]


def fill(toggles: Indices, height: int, width: int) -> NDArray[np.uint8]:
    lengths = np.diff(toggles, prepend=0, append=height * width)
    inside = (np.arange(len(lengths)) % 2).astype(np.uint8)
    return np.repeat(inside, lengths).reshape(width, height).T
