"""Draws samples side by side, with their labels, boxes, keypoints and masks."""

from __future__ import annotations

import colorsys
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ._errors import UnsupportedError

if TYPE_CHECKING:
    from PIL import Image, ImageDraw

_LEAST_SIDE, _MOST_SIDE = 128, 320  # of a cell
_GAP, _CAPTION = 6, 14
_PAPER = (40, 40, 40)


@dataclass
class Cell:
    """One image, as levels with the channels last, and what to draw on it."""

    levels: NDArray[np.uint8]
    caption: str = ""
    boxes: Any = ()  # [n, 4]: left, top, right, bottom
    box_names: Sequence[str] = ()
    keypoints: Any = ()  # [n, k, 2], or with visibility [n, k, 3]
    masks: Any = ()  # [n, height, width], one for each object
    classes: Any = None  # [height, width]


def _color(number: int) -> tuple[int, int, int]:
    """Neighbouring numbers get hues that are far apart."""
    red, green, blue = colorsys.hsv_to_rgb(number * 0.381966 % 1, 0.85, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def _tinted(cell: Cell) -> NDArray[np.uint8]:
    levels = np.array(np.broadcast_to(cell.levels, (*cell.levels.shape[:2], 3)))
    regions = [(np.asarray(mask) != 0, _color(number)) for number, mask in enumerate(cell.masks)]
    if cell.classes is not None:
        classes = np.asarray(cell.classes)
        regions += [
            (classes == value, (255, 255, 255) if value in (255, 65535) else _color(value))
            for value in np.unique(classes).tolist()
            if value != 0
        ]
    for where, color in regions:
        levels[where] = (levels[where] + np.array(color)) // 2
    return levels


def _fitted(pen: ImageDraw.ImageDraw, text: str, width: float) -> str:
    """One line, in what the built-in font is sure to have."""
    text = " ".join(text[:200].split()).encode("latin-1", "replace").decode("latin-1")
    while text and pen.textlength(text) > width:
        text = text[:-1]
    return text


def _mark(pen: ImageDraw.ImageDraw, cell: Cell, scale: float, width: int) -> None:
    for number, box in enumerate(np.asarray(cell.boxes, float).reshape(-1, 4) * scale):
        left, top, right, bottom = box.tolist()
        pen.rectangle((left, top, max(right - 1, left), max(bottom - 1, top)), None, _color(number))
        if cell.box_names:
            name = _fitted(pen, cell.box_names[number], width - left)
            pen.text((left + 2, top + 1), name, _color(number))
    for number, points in enumerate(cell.keypoints):
        for x, y, *seen in np.asarray(points, float).tolist():
            if not seen or seen[0] > 0:
                left, top = (x + 0.5) * scale - 2, (y + 0.5) * scale - 2
                pen.ellipse((left, top, left + 4, top + 4), _color(number))


def draw(cells: Sequence[Cell], columns: int | None = None) -> Image.Image:
    """All are scaled alike, so that their sizes can be compared."""
    try:
        from PIL import Image, ImageDraw
    except ImportError:
        raise UnsupportedError("a preview is drawn with Pillow: pip install pillow") from None
    tallest, widest = np.max([cell.levels.shape[:2] for cell in cells], axis=0).tolist()
    longest = max(tallest, widest)
    scale = _MOST_SIDE / longest if longest > _MOST_SIDE else math.ceil(_LEAST_SIDE / longest)
    resampling = Image.Resampling.BILINEAR if scale < 1 else Image.Resampling.NEAREST
    across = max(math.ceil(widest * scale), _LEAST_SIDE // 2) + _GAP
    down = math.ceil(tallest * scale) + _CAPTION + _GAP
    columns = columns or math.ceil(math.sqrt(len(cells)))
    rows = math.ceil(len(cells) / columns)
    sheet = Image.new("RGB", (columns * across + _GAP, rows * down + _GAP), _PAPER)
    pen = ImageDraw.Draw(sheet)
    for number, cell in enumerate(cells):
        height, width = (max(round(side * scale), 1) for side in cell.levels.shape[:2])
        image = Image.fromarray(_tinted(cell)).resize((width, height), resampling)
        _mark(ImageDraw.Draw(image), cell, scale, width)
        left, top = _GAP + number % columns * across, _GAP + number // columns * down
        sheet.paste(image, (left, top))
        pen.text((left, top + height + 1), _fitted(pen, cell.caption, across - _GAP), "white")
    return sheet
