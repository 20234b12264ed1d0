"""The two iterators: one that the daemon feeds, and one that leaves the work to PyTorch."""

from __future__ import annotations

import json
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from .. import _native
from .._batch import Batch
from .._errors import ArgumentError, DeviceError
from .._loader import pass_numbers
from ._order import Chunk, Cursor, Order
from ._parts import Parts

# A pass's later chunks get seeds of their own, so that their random steps do not repeat.
CHUNK_SEED_STEP = 0x9E3779B97F4A7C15


@dataclass
class Plan:
    """What the daemon is asked for, and what is left to do here."""

    files: Parts
    transform: str
    options: dict[bytes, bytes]
    random: bool
    dtype: torch.dtype


class Stream:
    """A connection that outlives passes, and is replaced when a pass needs other settings."""

    def __init__(self, plan: Plan, options: dict[bytes, bytes]) -> None:
        self.settings = plan.files.listing, plan.transform, options
        self.native = _native.Loader(*self.settings)
        self.owner = 0  # the number of the pass that was started last


class DaemonPass:
    """Holds its own position, so it takes the stream back if another pass has used it."""

    def __init__(self, loader: Any, plan: Plan, order: Order, cursor: Cursor, limit: int) -> None:
        self._stream: Stream | None = None
        self._number = 0
        self._loader = loader
        self._plan = plan
        self._order = order
        self._cursor = cursor
        self._seed = order.seed or 0
        self._rank, self._world_size = order.ranks()
        self._even_size = loader.batch_size and loader.batch_sampler.batch_size  # it may change
        self._chunks = order.chunks(cursor, limit)
        self._chunk = self._next_chunk()
        self._pin = loader.pin_memory and torch.cuda.is_available()

    def _next_chunk(self) -> Chunk | None:
        for chunk in self._chunks:
            last = (chunk.before + chunk.size - 1) * self._world_size + self._rank
            if last >= self._cursor.position:
                return chunk
        return None

    def _start(self, chunk: Chunk) -> Stream:
        sizes = array("I", map(len, chunk.batches))
        if min(sizes) == 0:
            raise ArgumentError("the batch sampler gave an empty batch")
        # Even batches are cut by libstoker, which cuts them afresh after a loaded position.
        even = self._even_size is not None
        stream: Stream = self._loader._open_stream(
            self._plan, self._even_size or max(sizes), self._rank, self._world_size
        )
        state = json.loads(stream.native.save())
        state["seed"] = (self._seed + chunk.number * CHUNK_SEED_STEP) % 2**64
        state["epoch"] = self._cursor.epoch
        state["position"] = max(self._cursor.position - chunk.before * self._world_size, 0)
        indices = _flatten(chunk, self._plan.files.listing.size())
        stream.owner = 0
        stream.native.load(json.dumps(state))
        self._number = next(pass_numbers)
        stream.native.start(self._number, indices, None if even else sizes.tobytes())
        stream.owner = self._number
        return stream

    def __next__(self) -> list[Any]:
        while self._chunk is not None:
            stream = self._stream
            if stream is None or stream.owner != self._number:
                stream = self._stream = self._start(self._chunk)
            lent = stream.native.next(self._number, self._loader.timeout)
            if lent is not None:
                batch = Batch(lent, ragged=False)
                self._order.advance(self._cursor, len(batch) * self._world_size)
                return self._collate(batch)
            if stream.owner == self._number:
                self._stream = None
                self._chunk = self._next_chunk()
        raise StopIteration

    def _collate(self, batch: Batch) -> list[Any]:
        plan = self._plan
        images = from_dlpack(batch.images)
        if plan.options[b"layout"] == b"NHWC":
            images = images.permute(0, 3, 1, 2)
        if images.dtype != plan.dtype:
            images = images.to(plan.dtype)
        result = [images, plan.files.targets(batch)]
        if not images.is_cpu:
            result[1] = _apply(result[1], lambda tensor: _send(tensor, images.device))
        elif self._pin:
            result = _apply(result, torch.Tensor.pin_memory)
        return result

    def __del__(self) -> None:
        if self._stream is not None:
            self._stream.native.stop(self._number)


def _flatten(chunk: Chunk, size: int) -> bytes:
    try:
        flat = array("q", [index for batch in chunk.batches for index in batch])
    except (TypeError, OverflowError) as error:
        raise ArgumentError(f"the sampler must give integer indices: {error}") from None
    indices = np.frombuffer(flat, np.int64)
    outside = indices[(indices < -size) | (indices >= size)]
    if len(outside):
        raise ArgumentError(f"the sampler gave index {outside[0]} for {size} samples")
    return (indices % size).tobytes()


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


def _apply(value: Any, function: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """Applies `function` to each tensor in a batch."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if type(value) is dict:
        return {key: _apply(each, function) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_apply(each, function) for each in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_apply(each, function) for each in value))
    return value


class Feed:
    """The batch sampler of the plain DataLoader, which its persistent workers keep."""

    def __init__(self) -> None:
        self.batches: Iterator[list[Any]] = iter(())

    def __iter__(self) -> Iterator[list[Any]]:
        return self.batches


def _remaining(
    order: Order, cursor: Cursor, limit: int, positions: deque[int]
) -> Iterator[list[Any]]:
    """The batches after the cursor. Notes in `positions` how far each will move it."""
    rank, world_size = order.ranks()
    skip = len(range(rank, cursor.position, world_size))
    for chunk in order.chunks(cursor, limit):
        for batch in chunk.batches:
            if skip and skip >= len(batch):
                skip -= len(batch)
                continue
            positions.append((len(batch) - skip) * world_size)
            yield batch[skip:]
            skip = 0


class TorchPass:
    """PyTorch's own iterator, with a position, and with dtype=, memory_format= and device=."""

    def __init__(self, loader: Any, order: Order, cursor: Cursor, limit: int) -> None:
        self._loader = loader
        self._order = order
        self._cursor = cursor
        self._device = find_device(loader.device)
        self._positions: deque[int] = deque()
        self._batches: Iterator[Any] = loader._open_plain(
            _remaining(order, cursor, limit, self._positions)
        )

    def __next__(self) -> Any:
        try:
            return self._convert(next(self._batches))
        finally:  # PyTorch also moves on from a batch that raises
            if self._positions:
                self._order.advance(self._cursor, self._positions.popleft())

    def _convert(self, batch: Any) -> Any:
        loader = self._loader
        if loader.dtype is not None or loader.memory_format != torch.contiguous_format:
            if type(batch) not in (list, tuple) or not isinstance(batch[0], torch.Tensor):
                raise ArgumentError("dtype= and memory_format= need batches of [images, ...]")
            dtype = output_dtype(batch[0].dtype, loader.dtype)
            images = batch[0].to(dtype=dtype, memory_format=loader.memory_format)
            batch = type(batch)([images, *batch[1:]])
        if self._device.type != "cpu":
            batch = _apply(batch, lambda tensor: _send(tensor, self._device))
        return batch


def output_dtype(made: torch.dtype, wanted: torch.dtype | None) -> torch.dtype:
    """dtype= rounds floats. It does not guess whether levels are to be scaled."""
    if wanted is not None and wanted.is_floating_point != made.is_floating_point:
        raise ArgumentError(
            f"dtype={wanted} does not fit a transform that gives {made}; "
            f"end it with {'ToTensor()' if wanted.is_floating_point else 'PILToTensor()'}"
        )
    return wanted or made
