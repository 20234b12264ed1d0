"""Albumentations' steps that blank out rectangles."""

from __future__ import annotations

from collections.abc import Sequence

from ..._arguments import flag, integer, real, several
from ..._errors import UnsupportedError
from ._base import translated
from ._opencv import Fill, Filling


class _Dropout(Filling):
    _random = True

    def __init__(self, fill: Fill | str, fill_mask: Fill | None, p: float) -> None:
        super().__init__("constant", 0 if isinstance(fill, str) else fill, fill_mask, p)
        if isinstance(fill, str) and fill not in ("random", "random_uniform"):
            raise UnsupportedError(
                f'fill must be levels, "random" or "random_uniform", not {fill!r}'
            )
        self.hole_fill = f"fill_{fill}" if isinstance(fill, str) else None

    @staticmethod
    def _level(value: float) -> int:
        return int(value)  # NumPy fills these, and not OpenCV


@translated
class CoarseDropout(_Dropout):
    """Blanks out holes at random places.

    Their sides are in pixels if `hole_height_range` reaches 1, and else shares of the image's.
    """

    def __init__(
        self,
        num_holes_range: Sequence[int] = (1, 2),
        hole_height_range: Sequence[float] = (0.1, 0.2),
        hole_width_range: Sequence[float] = (0.1, 0.2),
        fill: Fill | str = 0,
        fill_mask: Fill | None = None,
        p: float = 0.5,
    ) -> None:
        super().__init__(fill, fill_mask, p)
        self.num_holes_range = several(integer, "num_holes_range", num_holes_range, (2,))
        self.hole_height_range = several(real, "hole_height_range", hole_height_range, (2,))
        self.hole_width_range = several(real, "hole_width_range", hole_width_range, (2,))


def _pair(name: str, value: object) -> tuple[int, ...] | None:
    return None if value is None else several(integer, name, value, (2,))


@translated
class GridDropout(_Dropout):
    """Blanks out a hole in each cell of a grid, whose sides are `ratio` times the cell's."""

    def __init__(
        self,
        ratio: float = 0.5,
        random_offset: bool = True,
        unit_size_range: Sequence[int] | None = None,
        holes_number_xy: Sequence[int] | None = None,
        shift_xy: Sequence[int] = (0, 0),
        fill: Fill | str = 0,
        fill_mask: Fill | None = None,
        p: float = 0.5,
    ) -> None:
        super().__init__(fill, fill_mask, p)
        self.ratio = real("ratio", ratio)
        self.random_offset = flag("random_offset", random_offset)
        self.unit_size_range = _pair("unit_size_range", unit_size_range)
        self.holes_number_xy = _pair("holes_number_xy", holes_number_xy)
        self.shift_xy = _pair("shift_xy", shift_xy)
