"""The exceptions and the warning. The extension calls from_status() and warn()."""

from __future__ import annotations

import os
import sys
import warnings
from types import FrameType


class Error(Exception):
    """The base of every exception that Stoker raises."""


class ArgumentError(Error, ValueError):
    """A wrong option, operation or saved state, or a closed loader."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument of the wrong type."""


class UnsupportedError(Error):
    """Something that this build or this daemon cannot do."""


class DatasetError(Error):
    """The dataset as a whole cannot be used."""


class SampleError(Error):
    """One file is bad. The iterator survives, and next gives that step with replacements."""

    def __init__(self, message: str, path: str = "", cause: str = "") -> None:
        super().__init__(message)
        self.path = path
        self.cause = cause


class OutOfMemoryError(Error, MemoryError):
    """Over the daemon's budget, or out of memory."""


class SystemCallError(Error, OSError):
    """A system call failed, retries included."""


class DaemonError(Error):
    """No daemon can be reached, or it refuses this client."""


class ProtocolError(DaemonError):
    """The other end sent something malformed."""


class DeviceError(Error):
    """The GPU or its driver failed."""


class WaitTimeoutError(Error, RuntimeError):
    """No batch came within the DataLoader's `timeout`. The iterator survives."""


class SampleIndexError(Error, IndexError):
    """An index outside the dataset."""


class ExportError(Error, BufferError):
    """A tensor cannot be given in the form that was asked for."""


class LoaderWarning(UserWarning):
    """A replaced file, a restarted or silent daemon, or work that Stoker has left to PyTorch."""


# By stoker_status.
_ERRORS: dict[int, type[Error]] = {
    1: WaitTimeoutError,
    -1: ArgumentError,
    -2: UnsupportedError,
    -3: DatasetError,
    -4: SampleError,
    -5: OutOfMemoryError,
    -6: SystemCallError,
    -7: DaemonError,
    -8: ProtocolError,
    -9: DeviceError,
}


def _printable(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def from_status(status: int, message: bytes, path: bytes) -> Error:
    kind = _ERRORS.get(status, Error)
    if kind is not SampleError:
        return kind(_printable(message))
    cause = message.removeprefix(path + b": ").removesuffix(b'; pass on_error="replace" to go on')
    return SampleError(_printable(message), os.fsdecode(path), _printable(cause))


def warn(message: str | bytes) -> None:
    """Warns at the nearest line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame = frame.f_back
        level += 1
    text = _printable(message) if isinstance(message, bytes) else message
    warnings.warn(text, LoaderWarning, stacklevel=level)
