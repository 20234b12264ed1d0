"""Turns arguments into plain values, or says which one is wrong.

Ranges and choices are left to libstoker and the daemon, which check them for every language.
"""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable
from typing import Any, TypeVar, Union

import numpy as np

from ._errors import ArgumentError, ArgumentTypeError

T = TypeVar("T")
Path = Union[str, bytes, "os.PathLike[str]", "os.PathLike[bytes]"]


def wrong_type(name: str, wanted: str, value: object) -> ArgumentTypeError:
    shown = repr(value)
    if len(shown) > 60:
        shown = f"a {type(value).__name__}"
    return ArgumentTypeError(f"{name} must be {wanted}, not {shown}")


def integer(name: str, value: Any) -> int:
    if isinstance(value, (bool, np.bool_)):
        raise wrong_type(name, "an integer", value)
    try:
        return operator.index(value)
    except TypeError:
        raise wrong_type(name, "an integer", value) from None


def unsigned(name: str, value: Any, bits: int = 64) -> int:
    number = integer(name, value)
    if not 0 <= number < 2**bits:
        raise ArgumentError(f"{name} must be from 0 to 2**{bits} - 1, not {number}")
    return number


def real(name: str, value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise wrong_type(name, "a number", value)
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise wrong_type(name, "a number", value) from None
    if not math.isfinite(number):
        raise ArgumentError(f"{name} must be finite, not {number}")
    return number


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (int, np.bool_)) or value not in (0, 1):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.isprintable():
        raise wrong_type(name, "a name in a string", value)
    return value


def path(name: str, value: Any) -> bytes:
    try:
        encoded = os.fsencode(value)
    except (TypeError, UnicodeError):
        raise wrong_type(name, "a path", value) from None
    if b"\0" in encoded:
        raise ArgumentError(f"{name} must not contain a NUL: {value!r}")
    return encoded


def several(
    convert: Callable[[str, Any], T], name: str, value: Any, lengths: tuple[int, ...]
) -> tuple[T, ...]:
    """Converts a sequence, array or tensor. A lone value counts as a sequence of one."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    values = value if isinstance(value, (list, tuple)) else [value]
    if len(values) not in lengths:
        wanted = " or ".join(map(str, lengths))
        raise ArgumentError(f"{name} must have {wanted} values, not {len(values)}")
    return tuple(convert(name, each) for each in values)


def _dtype(name: str, value: Any) -> str:
    if isinstance(value, str):
        return text(name, value)
    if type(value).__module__ == "torch":
        return str(value).removeprefix("torch.")
    if isinstance(value, (type, np.dtype)):
        return str(np.dtype(value).name)
    raise wrong_type(name, 'a dtype, such as "float16"', value)


def _device(name: str, value: Any) -> str:
    return text(name, str(value) if type(value).__module__ == "torch" else value)


_OPTIONS: dict[str, Callable[[str, Any], object]] = {
    "batch_size": integer,
    "shuffle": flag,
    "seed": unsigned,
    "drop_last": flag,
    "rank": integer,
    "world_size": integer,
    "pad": flag,
    "device": _device,
    "dtype": _dtype,
    "layout": text,
    "ragged": flag,
    "on_error": text,
    "compute": text,
    "cache": text,
    "decode": text,
    "color": text,
    "exif_orientation": flag,
    "truncated": text,
    "socket": path,
}


def options(**given: object) -> dict[bytes, bytes]:
    """Spells keywords as stoker_options_set() takes them."""
    spelled = {}
    for name, value in given.items():
        if name == "socket" and value is None:
            continue
        plain = _OPTIONS[name](name, value)
        if isinstance(plain, bool):
            plain = "true" if plain else "false"
        spelled[name.encode()] = plain if isinstance(plain, bytes) else str(plain).encode()
    return spelled
