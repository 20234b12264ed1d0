"""Paths as every kind of dataset takes them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import takewhile

from .. import _arguments
from .._errors import UnsupportedError

# pathlib turns the two slashes into one.
_URL = re.compile(rb"(?:(s3a?|gs|gcs|https?|hf|hdfs|az|abfss?|ftp|zip):/|(pipe):)", re.IGNORECASE)
_WAYS_OUT = {
    "s3": "mount the bucket (with mount-s3 or s3fs) or copy it (aws s3 sync)",
    "gs": "mount the bucket (with gcsfuse) or copy it (gcloud storage rsync)",
    "hf": "download the files (hf download)",
}


def refuse_url(path: bytes) -> None:
    """Raises if `path` is an address that no file system knows."""
    match = _URL.match(path)
    if match is None:
        return
    scheme = (match[1] or match[2]).decode().lower()
    way_out = _WAYS_OUT.get({"s3a": "s3", "gcs": "gs"}.get(scheme, scheme), "download the files")
    kind = "a pipe: command" if scheme == "pipe" else f"an address ({scheme}://)"
    raise UnsupportedError(
        f"{os.fsdecode(path)} is {kind}, and Stoker reads only local and mounted files; "
        f"{way_out}, and pass that path"
    )


def local_path(name: str, value: object) -> bytes:
    """The argument `name` as a path, with `~` expanded."""
    path = _arguments.path(name, value)
    refuse_url(path)
    return os.path.expanduser(path)


def common_root(paths: Sequence[bytes]) -> tuple[bytes, bytes]:
    """The deepest folder above absolute paths, and their names there, each ended by a NUL."""
    pairs = zip(min(paths).split(b"/")[:-1], max(paths).split(b"/")[:-1])
    root = b"/".join(low for low, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return root or b"/", b"".join(path[len(root) :].lstrip(b"/") + b"\0" for path in paths)
