"""Made-up photos, and a baseline JPEG encoder for them, so that the self-check needs no Pillow."""

from __future__ import annotations

import os
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_ROW, _COLUMN = np.divmod(np.arange(64), 8)
_DIAGONAL = _ROW + _COLUMN
_ZIGZAG = np.lexsort((np.where(_DIAGONAL % 2, _ROW, _COLUMN), _DIAGONAL))
_STEPS = (3 + _DIAGONAL)[_ZIGZAG]  # of the quantiser
_DCT = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8) / 2
_DCT[0] /= np.sqrt(2)
_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])

_END_OF_BLOCK, _SIXTEEN_ZEROS = 0x00, 0xF0
_AC = 256  # added to the symbols of the AC table, to tell them from those of the DC table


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


def _coefficients(image: Array) -> Array:
    """A row per block, in the order of the scan, with differences in place of the DC values."""
    padded = np.pad(image, [(0, -side % 8) for side in image.shape[:2]] + [(0, 0)], "edge")
    levels = padded @ _TO_YCBCR.T - (128, 0, 0)
    blocks = levels.reshape(len(levels) // 8, 8, -1, 8, 3).transpose(0, 2, 4, 1, 3)
    spectra = (_DCT @ blocks @ _DCT.T).reshape(-1, 3, 64)
    values: Array = np.rint(spectra[..., _ZIGZAG] / _STEPS).astype(np.int64)
    values[..., 0] = np.diff(values[..., 0], axis=0, prepend=0)
    return values.reshape(-1, 64)


def _symbols(blocks: Array) -> tuple[Array, Array]:
    """The scan's Huffman symbols, and the value whose bits follow each."""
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


def encode(image: Array) -> bytes:
    """An RGB image as a baseline JPEG without subsampling."""
    symbols, values = _symbols(_coefficients(image))
    dc, ac = map(_huffman_table, np.bincount(symbols, minlength=2 * _AC).reshape(2, _AC))
    codes, lengths = np.concatenate([dc[1], ac[1]]), np.concatenate([dc[2], ac[2]])
    sizes = symbols % 16
    extra = (values - (values < 0)) & ((1 << sizes) - 1)
    frame = struct.pack(">BHHB", 8, *image.shape[:2], 3)
    parts = [
        b"\xff\xd8",
        _segment(0xE0, b"JFIF\0" + struct.pack(">BBBHHBB", 1, 1, 0, 1, 1, 0, 0)),
        _segment(0xDB, bytes([0, *_STEPS.tolist()])),
        _segment(0xC0, frame + bytes([1, 0x11, 0, 2, 0x11, 0, 3, 0x11, 0])),
        _segment(0xC4, b"\x00" + dc[0] + b"\x10" + ac[0]),
        _segment(0xDA, bytes([3, 1, 0, 2, 0, 3, 0, 0, 63, 0])),
        _pack(codes[symbols] << sizes | extra, lengths[symbols] + sizes),
        b"\xff\xd9",
    ]
    return b"".join(parts)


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


def write_large(root: Path, count: int, distinct: int = 16) -> Path:
    """`count` names for a few photos with the usual size of ImageNet's."""
    for index in range(count):
        if index < distinct:
            _path(root, index).write_bytes(encode(picture(500, 375, index)))
        else:
            os.symlink(_path(root, index % distinct), _path(root, index))
    return root
