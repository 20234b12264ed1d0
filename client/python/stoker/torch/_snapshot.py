"""A copy in host memory of what a training step changes, and the way back to it.

It works on the objects themselves and not through state_dict(), which leaves out gradients, modes,
some buffers and whatever does not exist yet. Everything is put back in place, so references to
parameters, parameter groups and optimiser state stay good.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
import torch.utils.data

from .. import _arguments
from .._errors import ArgumentError, UnsupportedError
from .._loader import Loader
from ._samples import generators_kept

_LOADERS = (Loader, torch.utils.data.DataLoader)
_CONTAINERS = (dict, list, tuple, deque, set)
_PLAIN = (torch.Tensor, torch.Generator, np.ndarray, *_CONTAINERS)


class Snapshot:
    """Follows attributes into containers, and into objects that have a state_dict()."""

    def __init__(self, objects: Iterable[object]) -> None:
        self.optimizers: list[torch.optim.Optimizer] = []
        self._seen: dict[int, object] = {}
        self._containers: list[tuple[Any, list[Any]]] = []
        self._modes: list[tuple[torch.nn.Module, bool]] = []
        self._arrays: list[tuple[Any, Any]] = []
        self._generators: list[tuple[torch.Generator, torch.Tensor]] = []
        self._tensors: list[tuple[torch.Tensor, torch.Tensor, torch.device]] = []
        self._gradients: list[tuple[torch.Tensor, torch.Tensor | None]] = []
        for each in objects:
            if isinstance(each, _LOADERS):
                raise ArgumentError("pass the loader as loader=, and step gets its batches")
            if each is not None and not isinstance(each, _PLAIN) and not hasattr(each, "__dict__"):
                wanted = "what the step changes, such as a model or an optimiser"
                raise _arguments.wrong_type("each argument after step", wanted, each)
            self._add(each, given=True)

    def _add(self, value: Any, given: bool = False) -> None:
        stateful = hasattr(type(value), "state_dict") and not isinstance(value, _LOADERS)
        if id(value) in self._seen or not (given or stateful or isinstance(value, _PLAIN)):
            return
        self._seen[id(value)] = value
        if isinstance(value, torch.optim.Optimizer):
            self.optimizers.append(value)
        if isinstance(value, torch.nn.Module):  # a scripted one keeps these outside its attributes
            self._modes.append((value, value.training))
            self._add([*value.parameters(False), *value.buffers(False), *value.children()])
        if isinstance(value, torch.Tensor):
            self._add_tensor(value)
        elif isinstance(value, torch.Generator):
            self._generators.append((value, value.get_state()))
        elif isinstance(value, np.ndarray):
            self._arrays += [(value, value.copy())] if value.flags.writeable else []
        elif isinstance(value, _CONTAINERS):
            self._containers.append((value, _contents(value)))
            for each in value.values() if isinstance(value, dict) else value:
                self._add(each)
        elif hasattr(value, "__dict__"):
            self._add(vars(value))

    def _add_tensor(self, tensor: torch.Tensor) -> None:
        if torch.nn.parameter.is_lazy(tensor):
            raise ArgumentError("the model has lazy parameters; run one forward pass first")
        if hasattr(tensor, "device_mesh"):
            raise UnsupportedError("find_batch_size cannot try a model that is sharded over ranks")
        if tensor.is_leaf and _writable(tensor):
            self._tensors.append((tensor, _on_host(tensor), tensor.device))
            self._gradients.append((tensor, None if tensor.grad is None else _on_host(tensor.grad)))

    def restore(self) -> None:
        """Drops what is new before it allocates anything, since memory may be short."""
        for container, contents in self._containers:
            _refill(container, contents)
        for tensor, gradient in self._gradients:
            if gradient is None or not _alike(tensor.grad, gradient, tensor.device):
                tensor.grad = None
        for tensor, saved, device in self._tensors:
            if _alike(tensor, saved, device):
                tensor.data.copy_(saved)
            else:
                tensor.data = saved.to(device, copy=True)
        for tensor, gradient in self._gradients:
            if gradient is not None and tensor.grad is not None:
                tensor.grad.data.copy_(gradient)
            elif gradient is not None:
                tensor.grad = gradient.to(tensor.device, copy=True)
        for module, training in self._modes:
            module.training = training
        for array, values in self._arrays:
            array[...] = values
        for generator, state in self._generators:
            generator.set_state(state)


def _on_host(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().to("cpu", copy=True)


def _writable(tensor: torch.Tensor) -> bool:
    if tensor.is_meta or tensor.is_inference():
        return False
    strides = tensor.stride() if tensor.layout == torch.strided else ()
    return not any(stride == 0 and size > 1 for stride, size in zip(strides, tensor.shape))


def _alike(tensor: torch.Tensor | None, saved: torch.Tensor, device: torch.device) -> bool:
    """Whether `saved` can be copied into it."""
    if tensor is None or tensor.layout != torch.strided:
        return False
    return (tensor.shape, tensor.dtype, tensor.device) == (saved.shape, saved.dtype, device)


def _contents(container: Any) -> list[Any]:
    """Of a dict, its keys and values in turn."""
    if isinstance(container, dict):
        return [each for pair in container.items() for each in pair]
    return list(container)


def _refill(container: Any, contents: list[Any]) -> None:
    if list(map(id, _contents(container))) == list(map(id, contents)):
        return
    container.clear()
    if isinstance(container, dict):
        for key, value in zip(contents[::2], contents[1::2]):
            container[key] = value
    elif isinstance(container, set):
        container.update(contents)
    else:
        container.extend(contents)


@contextlib.contextmanager
def all_generators_kept() -> Iterator[None]:
    """Python's, NumPy's and torch's, with those of the GPUs."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    with generators_kept(), torch.random.fork_rng(devices=gpus):
        yield
