"""Batches of decoded, augmented training images from the Stoker daemon."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from . import _native, ops, recipes
from ._batch import Batch
from ._datasets import (
    Arrays,
    Coco,
    Dataset,
    HuggingFace,
    ImageFolder,
    ImageList,
    Manifest,
    Segmentation,
    Table,
    WebDataset,
)
from ._datasets.views import concat
from ._errors import (
    ArgumentError,
    ArgumentTypeError,
    DaemonError,
    DatasetError,
    DeviceError,
    Error,
    LoaderWarning,
    OutOfMemoryError,
    ProtocolError,
    SampleError,
    SystemCallError,
    UnsupportedError,
    WaitTimeoutError,
)
from ._loader import Loader
from ._tensor import Tensor

__version__ = _native.version

# `torch` is left out, so that `from stoker import *` neither needs nor shadows PyTorch.
__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "Arrays",
    "Batch",
    "Coco",
    "DaemonError",
    "Dataset",
    "DatasetError",
    "DeviceError",
    "Error",
    "HuggingFace",
    "ImageFolder",
    "ImageList",
    "Loader",
    "LoaderWarning",
    "Manifest",
    "OutOfMemoryError",
    "ProtocolError",
    "SampleError",
    "Segmentation",
    "SystemCallError",
    "Table",
    "Tensor",
    "UnsupportedError",
    "WaitTimeoutError",
    "WebDataset",
    "concat",
    "ops",
    "recipes",
]

# Tracebacks and pickles use the public names.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__

if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
