"""dtype=, memory_format= and device=, for batches of any structure."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from copy import copy
from typing import Any

import torch
from torch.utils.data._utils.pin_memory import pin_memory

from .._errors import ArgumentError, DeviceError


def find_device(wanted: torch.device | str) -> torch.device:
    """Gives "cuda" the number of torch's current GPU. That starts CUDA, so only a pass may ask."""
    try:
        device = torch.device(wanted)
    except (RuntimeError, TypeError) as error:
        raise ArgumentError(f"device: {error}") from None
    if device.type != "cuda":
        return device
    if not torch.cuda.is_available():
        cause = "finds no NVIDIA driver or GPU" if torch.version.cuda else "was built without CUDA"
        raise DeviceError(f'device="{device}": this PyTorch {cause}; see stokerctl doctor')
    if device.index is not None:
        return device
    try:
        return torch.device("cuda", torch.cuda.current_device())
    except RuntimeError as error:  # as in a forked child
        raise DeviceError(f'device="cuda": {error}') from None


def _send(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Queues the copy on the current stream. A plain to() would wait for all the work before it."""
    if device.type == "cuda" and tensor.is_cpu and tensor.layout == torch.strided:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def each_tensor(value: Any, function: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """Applies `function` to each tensor in a batch."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if type(value) is dict:
        return {key: each_tensor(each, function) for key, each in value.items()}
    if isinstance(value, MutableMapping):
        value = copy(value)
        value.update(each_tensor(dict(value), function))
    if type(value) in (list, tuple):
        return type(value)(each_tensor(each, function) for each in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(each_tensor(each, function) for each in value))
    return value


def output_dtype(made: torch.dtype, wanted: torch.dtype | None) -> torch.dtype:
    """dtype= rounds floats. It does not guess whether levels are to be scaled."""
    if wanted is not None and wanted.is_floating_point != made.is_floating_point:
        raise ArgumentError(
            f"dtype={wanted} does not fit a transform that gives {made}; "
            f"end it with {'ToTensor()' if wanted.is_floating_point else 'PILToTensor()'}"
        )
    return wanted or made


def restyle(batch: Any, dtype: torch.dtype | None, memory_format: torch.memory_format) -> Any:
    """Converts the images of a batch that Python has made."""
    if dtype is None and memory_format == torch.contiguous_format:
        return batch

    def convert(images: torch.Tensor) -> torch.Tensor:
        layout = memory_format if images.ndim == 4 else torch.preserve_format
        return images.to(dtype=output_dtype(images.dtype, dtype), memory_format=layout)

    if type(batch) not in (list, tuple) or not isinstance(batch[0], (torch.Tensor, list, tuple)):
        raise ArgumentError("dtype= and memory_format= need batches of [images, ...]")
    return type(batch)([each_tensor(batch[0], convert), *batch[1:]])


def deliver(batch: Any, device: torch.device, pin: bool = False) -> Any:
    """Puts a batch's tensors where the trainer wants them."""
    if device.type != "cpu":
        return each_tensor(batch, lambda tensor: _send(tensor, device))
    return pin_memory(batch) if pin else batch  # type: ignore[no-untyped-call]
