"""Made-up photos, and a baseline JPEG encoder for them, so that the self-check needs no Pillow."""

from __future__ import annotations

import itertools
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_ROW, _COLUMN = np.divmod(np.arange(64), 8)
_DIAGONAL = _ROW + _COLUMN
_ZIGZAG = np.lexsort((np.where(_DIAGONAL % 2, _ROW, _COLUMN), _DIAGONAL))
_STEPS = np.array([3 + _DIAGONAL, 4 + 2 * _DIAGONAL])[:, _ZIGZAG]  # for luma and for chroma
_DCT = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_DCT[0] /= np.sqrt(2)
_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])

_END_OF_BLOCK, _SIXTEEN_ZEROS = 0x00, 0xF0
_AC = 256  # added to the symbols of the AC table, to tell them from those of the DC table
_CHROMA = 2 * _AC  # and to those of both chroma tables

# The luma blocks across and down an MCU. The kernels decode all but the last.
SAMPLINGS = {
    "4:4:4": (1, 1),
    "4:2:0": (2, 2),
    "4:2:2": (2, 1),
    "4:4:0": (1, 2),
    "gray": (1, 1),
    "4:1:1": (4, 1),
}
VARIED_FOR_THE_CPU = 2  # of write_varied()'s files


def picture(width: int, height: int, seed: int) -> Array:
    """Waves of colour, hard edges and grain."""
    random = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width][..., None]
    across, down, phase = random.uniform(-0.1, 0.1, (3, 3))
    levels = 128 + 90 * np.sin(x * across + y * down + 30 * phase)
    for _ in range(4):
        top, left = random.integers(height), random.integers(width)
        levels[top : top + height // 4, left : left + width // 4] = random.integers(0, 256, 3)
    levels += random.normal(0, 12, (height, width, 1))
    return np.asarray(levels.clip(0, 255), np.uint8)


def _blocks(plane: Array, across: int = 1, down: int = 1) -> Array:
    """[MCU, block, 8, 8]"""
    tiles = plane.reshape(len(plane) // (8 * down), down, 8, -1, across, 8)
    return tiles.transpose(0, 3, 1, 4, 2, 5).reshape(-1, down * across, 8, 8)


def _coefficients(image: Array, across: int, down: int, components: Array) -> Array:
    """[MCU, block, 64], where `components` says whose each block is."""
    margins = (0, -image.shape[0] % (8 * down)), (0, -image.shape[1] % (8 * across)), (0, 0)
    levels = np.pad(image, margins, "edge") @ _TO_YCBCR.T - (128, 0, 0)
    reduced = levels.reshape(len(levels) // down, down, -1, across, 3).mean((1, 3))
    chroma = [_blocks(reduced[..., each]) for each in components[components > 0]]
    blocks = np.concatenate([_blocks(levels[..., 0], across, down), *chroma], 1)
    spectra = (_DCT @ blocks @ _DCT.T).reshape(len(blocks), -1, 64)
    values: Array = np.rint(spectra[..., _ZIGZAG] / _STEPS[np.sign(components)])
    return values.astype(np.int64)


def _with_dc_differences(mcus: Array, components: Array) -> Array:
    values = mcus.copy()
    for component in np.unique(components):
        dc = mcus[:, components == component, 0]
        values[:, components == component, 0] = np.diff(dc.ravel(), prepend=0).reshape(dc.shape)
    return values


def _symbols(mcus: Array, components: Array) -> tuple[Array, Array]:
    """A restart interval's Huffman symbols, and the value whose bits follow each."""
    blocks = _with_dc_differences(mcus, components).reshape(-1, 64)
    place = np.arange(64)
    coded = (blocks != 0) | (place == 0)
    last_coded = np.maximum.accumulate(coded * place, axis=1)
    zeros_before = place - 1 - np.roll(last_coded, 1, axis=1)
    sizes = np.frexp(blocks)[1]
    symbols = np.where(place == 0, sizes, _AC + 16 * zeros_before + sizes)
    # The sixteenth zero of a run stands for them all, if a value is still to come.
    sixteenth = ~coded & ((place - last_coded) % 16 == 0) & (place < last_coded[:, -1:])
    symbols = np.where(coded & (place > 0), _AC + 16 * (zeros_before % 16) + sizes, symbols)
    symbols[sixteenth] = _AC + _SIXTEEN_ZEROS
    symbols[~coded[:, -1], -1] = _AC + _END_OF_BLOCK
    symbols += _CHROMA * np.tile(components > 0, len(mcus))[:, None]
    written = coded | sixteenth | (place == 63)
    return symbols[written], blocks[written]


def _huffman_table(counts: Array) -> tuple[bytes, Array, Array]:
    """The table as the file holds it, and each symbol's code and length. These are Shannon's
    lengths, with a floor that keeps them under 16 bits and leaves the code of all ones unused."""
    weights = counts / counts.sum() + 2.0**-14
    lengths = np.ceil(-np.log2(weights / weights.sum())).astype(np.int64) * (counts > 0)
    used = sorted(np.flatnonzero(counts).tolist(), key=lambda symbol: lengths[symbol])
    codes, filled = np.zeros_like(lengths), 0
    for symbol in used:
        codes[symbol] = filled >> (16 - lengths[symbol])
        filled += 1 << (16 - lengths[symbol])
    return bytes(np.bincount(lengths, minlength=17)[1:].tolist() + used), codes, lengths


def _pack(words: Array, lengths: Array) -> bytes:
    shifts = np.repeat(np.cumsum(lengths), lengths) - 1 - np.arange(lengths.sum())
    bits = (np.repeat(words, lengths) >> shifts) & 1
    padded = np.pad(bits, (0, -len(bits) % 8), constant_values=1)
    return np.packbits(padded.astype(np.uint8)).tobytes().replace(b"\xff", b"\xff\0")


def _segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def encode(image: Array, sampling: str = "4:4:4", restart: int = 0) -> bytes:
    """An RGB image as a baseline JPEG, with a restart marker after every `restart` MCUs."""
    across, down = SAMPLINGS[sampling]
    channels, kinds = (1, 1) if sampling == "gray" else (3, 2)
    components = np.array([0] * across * down + [*range(1, channels)])
    mcus = _coefficients(image, across, down, components)
    starts = range(0, len(mcus), restart or len(mcus))
    intervals = [_symbols(mcus[start : start + starts.step], components) for start in starts]
    counts = np.bincount(np.concatenate([each[0] for each in intervals]), minlength=kinds * _CHROMA)
    tables, *columns = zip(*map(_huffman_table, counts.reshape(-1, _AC)))
    codes, lengths = map(np.concatenate, columns)

    frame = [1, across << 4 | down, 0, 2, 0x11, 1, 3, 0x11, 1][: 3 * channels]
    scan = [1, 0x00, 2, 0x11, 3, 0x11][: 2 * channels]
    parts = [
        b"\xff\xd8",
        _segment(0xE0, b"JFIF\0" + struct.pack(">BBBHHBB", 1, 1, 0, 1, 1, 0, 0)),
        *(_segment(0xDB, bytes([kind, *_STEPS[kind].tolist()])) for kind in range(kinds)),
        _segment(0xC0, struct.pack(">BHHB", 8, *image.shape[:2], channels) + bytes(frame)),
        *(_segment(0xC4, bytes([name]) + each) for name, each in zip(b"\0\x10\1\x11", tables)),
        _segment(0xDD, struct.pack(">H", restart)) if restart else b"",
        _segment(0xDA, bytes([channels, *scan, 0, 63, 0])),
    ]
    for number, (symbols, values) in enumerate(intervals):
        sizes = symbols % 16
        extra = (values - (values < 0)) & ((1 << sizes) - 1)
        parts.append(_pack(codes[symbols] << sizes | extra, lengths[symbols] + sizes))
        parts.append(bytes([0xFF, 0xD0 + number % 8]))
    return b"".join([*parts[:-1], b"\xff\xd9"])


def _path(root: Path, index: int) -> Path:
    folder = root / f"class{index % 3}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / f"{index:05}.jpg"


def write_small(root: Path, count: int = 50) -> Path:
    """Small photos that all differ, in size too."""
    for index in range(count):
        image = picture(40 + index * 7 % 57, 40 + index * 11 % 53, index)
        _path(root, index).write_bytes(encode(image))
    return root


def write_varied(root: Path) -> Path:
    """Every sampling, with and without restart markers, from a few pixels to ImageNet's size."""
    *usual, odd = SAMPLINGS
    small = [(3, 2), (17, 33), (130, 71)]
    kinds = [
        *itertools.product(small, usual, [0, 3]),
        *zip(itertools.cycle([(500, 375), (333, 500)]), usual, [0, 0, 50, 0, 0]),
        *[((90, 61), odd, 0)] * VARIED_FOR_THE_CPU,
    ]
    for index, (size, sampling, restart) in enumerate(kinds):
        _path(root, index).write_bytes(encode(picture(*size, index), sampling, restart))
    return root


def write_large(root: Path, count: int, distinct: int = 16) -> Path:
    """`count` names for a few photos like ImageNet's, of which a quarter are subsampled."""
    for index in range(count):
        if index < distinct:
            sampling = "4:2:0" if index % 4 == 3 else "4:4:4"
            _path(root, index).write_bytes(encode(picture(500, 375, index), sampling))
        else:
            os.symlink(_path(root, index % distinct), _path(root, index))
    return root


def link(root: Path, paths: Sequence[str]) -> None:
    """Makes a dataset of other people's photos."""
    for index, path in enumerate(paths):
        os.symlink(path, _path(root, index))
