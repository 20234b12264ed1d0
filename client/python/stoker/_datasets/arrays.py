"""Images that are in memory already."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _native
from .._errors import ArgumentError, ArgumentTypeError, warn
from .base import Dataset, int64_bytes, place_targets
from .labels import LabelReader
from .series import column_values, label_values

# stoker_image of stoker.h.
IMAGE = np.dtype(
    [("data", np.uintp), ("size", np.uintp), ("width", np.uint32), ("height", np.uint32)]
)

_CHANNELS = (1, 3)


def _is_deep_gray(value: Any) -> bool:
    """Pillow opens some 16-bit files in its 32-bit mode, which may also hold plain levels."""
    pillow = sys.modules.get("PIL.Image")
    if pillow is None or not isinstance(value, pillow.Image):
        return False
    if value.mode == "I":
        return value.format in ("PNG", "PPM") or bool(np.asarray(value).max(initial=0) > 255)
    return bool(value.mode.startswith("I;16"))


def _as_levels(name: str, value: Any) -> NDArray[np.uint8]:
    pillow = sys.modules.get("PIL.Image")
    if pillow is not None and isinstance(value, pillow.Image):
        value = value if value.mode in ("L", "RGB") else value.convert("RGB")
    elif type(value).__module__.startswith("torch") and hasattr(value, "detach"):
        if str(value.dtype) == "torch.uint8":
            value = value.detach().cpu()
        else:
            raise _not_levels(name, value.dtype)
    elif not hasattr(value, "__array__"):
        advice = "; ImageList takes paths" if isinstance(value, str) else ""
        raise ArgumentTypeError(
            f"{name} must be a uint8 array or tensor, a Pillow image or an encoded image's bytes, "
            f"not a {type(value).__name__}{advice}"
        )
    array = np.asarray(value)
    if array.dtype != np.uint8:
        raise _not_levels(name, array.dtype)
    return array


def _not_levels(name: str, dtype: object) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"{name} must hold uint8 levels, not {dtype}; scale it to 0..255, round it and cast it"
    )


def _channels_last(
    name: str, stack: NDArray[np.uint8], layout: str | None, shape: tuple[int, ...]
) -> NDArray[np.uint8]:
    """Gives contiguous NHWC or NHW. `shape` is the one that the user knows."""
    if stack.ndim not in (3, 4) or stack.size == 0:
        raise ArgumentError(
            f"{name} has the shape {shape}, but each image must be (height, width), "
            "(height, width, channels) or (channels, height, width), and not empty"
        )
    if stack.ndim == 4:
        last = stack.shape[3] in _CHANNELS and layout != "NCHW"
        first = stack.shape[1] in _CHANNELS and layout != "NHWC"
        if first and last:
            raise ArgumentError(
                f"{name} has the shape {shape}, whose channels could come first or last; "
                'pass layout="NHWC" or layout="NCHW"'
            )
        if not first and not last:
            where = f" where layout={layout!r} puts them" if layout else ", first or last"
            raise ArgumentError(f"{name} has the shape {shape}, without 1 or 3 channels{where}")
        stack = stack.transpose(0, 2, 3, 1) if first else stack
    return np.ascontiguousarray(stack)


def _describe_stack(images: Any, layout: str | None) -> tuple[NDArray[Any], object]:
    levels = _as_levels("images", images)
    if levels.ndim == 3 and levels.shape[2] == 3 and layout is None:
        raise ArgumentError(
            f"images has the shape {levels.shape}, which looks like a single RGB image; "
            'put it in a list, or pass layout="NHWC" for grey images that are 3 pixels wide'
        )
    stack = _channels_last("images", levels, layout, levels.shape)
    table = np.zeros(len(stack), IMAGE)
    table["size"] = size = stack[0].size
    table["data"] = stack.ctypes.data + size * np.arange(len(stack))
    table["height"], table["width"] = stack.shape[1:3]
    return table, stack


def _describe_list(images: Any, layout: str | None) -> tuple[NDArray[Any], object]:
    rows, owners, deep = [], [], []
    for index, image in enumerate(images):
        name = f"images[{index}]"
        if _is_deep_gray(image):
            deep.append(name)
            data = (np.asarray(image).astype(np.int32).clip(0, 65535) >> 8).astype(np.uint8)
            data = _channels_last(name, data[None], None, data.shape)
            rows.append((data.ctypes.data, data.size, data.shape[2], data.shape[1]))
        elif isinstance(image, (bytes, bytearray, memoryview)):
            data = np.frombuffer(image, np.uint8)
            rows.append((data.ctypes.data, data.size, 0, 0))
        else:
            levels = _as_levels(name, image)
            is_pillow = hasattr(image, "getbands")
            data = _channels_last(name, levels[None], "NHWC" if is_pillow else layout, levels.shape)
            rows.append((data.ctypes.data, data.size, data.shape[2], data.shape[1]))
        owners.append(data)
    if not rows:
        raise ArgumentError("images is empty")
    if deep:
        warn(
            f"{deep[0]} is 16-bit grey ({len(deep)} in all), of which the high byte is kept; "
            "for another range, scale it to uint8 yourself"
        )
    return np.array(rows, IMAGE), owners


def list_images(images: Any, labels: Any, layout: str | None = None) -> _native.Dataset:
    """Copies the images into a listing. `labels` is integers, or None."""
    if layout not in (None, "NHWC", "NCHW"):
        raise _arguments.wrong_type("layout", '"NHWC" or "NCHW"', layout)
    if isinstance(images, (str, bytes)):
        raise _arguments.wrong_type("images", "an array, or a list of images", images)
    ragged = isinstance(images, Sequence) or str(getattr(images, "dtype", "")) == "object"
    table, _owners = (_describe_list if ragged else _describe_stack)(images, layout)
    labels = np.full(len(table), -1) if labels is None else labels
    if len(labels) != len(table):
        raise ArgumentError(f"there are {len(table)} images, but {len(labels)} labels")
    return _native.Dataset.from_memory(table.tobytes(), int64_bytes(labels))


class Arrays(Dataset):
    """Images in memory. They are copied once, into memory that the daemon's workers share.

    Args:
        images: a uint8 array or tensor (NHWC, NCHW or NHW), or a list whose items may differ in
            size: such arrays, Pillow images, or the bytes of encoded images.
        labels: one per image: integers, names, floats or rows of numbers.
        classes: the names of the labels.
        columns: other values per image, by name.
        layout: "NHWC" or "NCHW", for shapes that could be either.
        label_type, separator: as for ImageList.
    """

    def __init__(
        self,
        images: Any,
        labels: Any = None,
        *,
        classes: Sequence[str] | None = None,
        columns: Mapping[str, Any] | None = None,
        layout: str | None = None,
        label_type: str | None = None,
        separator: str | None = None,
    ) -> None:
        reader = LabelReader(classes, label_type, separator, missing="keep")
        others = column_values(columns)
        numbers, names = None, reader.classes or []
        if labels is not None:
            values, names, _ = reader.read(label_values(labels, reader))
            numbers, targets = place_targets(values)
            others.update(targets)
        super().__init__(list_images(images, numbers, layout), others, names)
