"""Reads a pass from the daemon."""

from __future__ import annotations

import json
from array import array
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from .. import _native, _philox
from .._batch import Batch
from .._errors import ArgumentError
from .._loader import pass_numbers
from ._buckets import batch_notes
from ._order import Chunk, Cursor, Order, Route
from ._output import Step
from ._plan import Plan

# A pass's later chunks get seeds of their own, so that their random steps do not repeat.
CHUNK_SEED_STEP = 0x9E3779B97F4A7C15


class Stream:
    """A connection that outlives passes, and is replaced when a pass needs other settings."""

    def __init__(self, plan: Plan, options: dict[bytes, bytes]) -> None:
        self.settings = plan.listing, plan.transform, options
        self.native = _native.Loader(*self.settings)
        self.owner = 0  # the number of the pass that was started last


class Batches:
    """A pass's batches as the daemon makes them, from the cursor on.

    It holds its own position, so it takes the stream back if another pass has used it.
    """

    def __init__(self, loader: Any, plan: Plan, order: Order, cursor: Cursor, limit: int) -> None:
        self._stream: Stream | None = None
        self._number = 0
        self._loader = loader
        self._plan = plan
        self._epoch = cursor.epoch
        self.position = cursor.position  # after the batches so far
        self._seed = order.seed or 0
        self._order = order
        self._route = Route(order, cursor, limit)
        self._rank, self._world_size = order.ranks()
        self._batch_size = order.batch_size()  # of the stream
        self._route.chunk_at(self._route.count(self.position))  # the sampler draws now

    def rewind(self, position: int) -> None:
        """Goes back, but not behind the cursor."""
        self.position, self._stream = position, None

    def _start(self) -> Stream:
        """Asks for the rest of the chunk, or raises StopIteration."""
        self._stream, self._batch_size = None, self._order.batch_size()
        done = self._route.count(self.position)
        chunk = self._route.chunk_at(done)
        if chunk is None:
            raise StopIteration
        if self._batch_size is None:
            sizes = array("I", map(len, chunk.batches))
            if min(sizes) == 0:
                raise ArgumentError("the batch sampler gave an empty batch")
            return self._request(chunk, chunk.indices, max(sizes), sizes.tobytes())
        # libstoker cuts even batches from the position on. The last may reach into the next chunk.
        left = chunk.end - done
        rest = self._route.take(done, left + -left % self._batch_size)
        if not rest:
            raise StopIteration
        return self._request(chunk, chunk.indices[:-left] + rest, self._batch_size, None)

    def _request(
        self, chunk: Chunk, order: list[Any], batch_size: int, sizes: bytes | None
    ) -> Stream:
        stream: Stream = self._loader._open_stream(
            self._plan, batch_size, self._rank, self._world_size
        )
        state = json.loads(stream.native.save())
        state["seed"] = (self._seed + chunk.number * CHUNK_SEED_STEP) % 2**64
        state["epoch"] = self._epoch
        state["position"] = max(self.position - chunk.before * self._world_size, 0)
        indices = _packed(order, self._plan.files.listing.size())
        stream.owner = 0
        stream.native.load(json.dumps(state))
        self._number = next(pass_numbers)
        stream.native.start(self._number, indices, sizes)
        stream.owner = self._number
        return stream

    def __next__(self) -> _native.Batch:
        while True:
            stream, resized = self._stream, self._batch_size != self._order.batch_size()
            if stream is None or stream.owner != self._number or resized:
                stream = self._stream = self._start()
            lent = stream.native.next(self._number, self._loader.timeout)
            if lent is not None:
                self.position += len(lent) * self._world_size
                return lent
            if stream.owner == self._number:
                self._stream = None

    def seeds(self, batch: Batch) -> list[int]:
        """For each sample of the latest batch, a seed for the steps that run in Python."""
        end = self._route.count(self.position)
        positions = np.arange(end - len(batch), end) * self._world_size + self._rank
        draws = _philox.uniform(self._seed, self._epoch, _philox.PYTHON_STREAM, positions)
        return [int(draw * 2**53) for draw in draws]

    def __del__(self) -> None:
        if self._stream is not None:
            self._stream.native.stop(self._number)


def _packed(order: list[Any], size: int) -> bytes:
    try:
        flat = array("q", order)
    except (TypeError, OverflowError) as error:
        raise ArgumentError(f"the sampler must give integer indices: {error}") from None
    indices = np.frombuffer(flat, np.int64)
    outside = indices[(indices < -size) | (indices >= size)]
    if len(outside):
        raise ArgumentError(f"the sampler gave index {outside[0]} for {size} samples")
    return (indices % size).tobytes()


class DaemonPass:
    """For a transform that the daemon does all of."""

    def __init__(self, loader: Any, plan: Plan, cursor: Cursor, batches: Batches) -> None:
        self._loader = loader
        self._plan = plan
        self._cursor = cursor
        self._batches = batches
        self.device = plan.device
        self.pin = loader.pin_memory and torch.cuda.is_available()
        self._channels_first = not plan.form.array and plan.options[b"layout"] == b"NHWC"
        self._converts = plan.dtype != getattr(torch, plan.options[b"dtype"].decode())

    def __next__(self) -> Step:
        lent, plan = next(self._batches), self._plan
        self._loader._order.advance(self._cursor, self._batches.position - self._cursor.position)
        # A training step has left the caches cold, so each further library costs tens of
        # microseconds. The usual batch needs only DLPack.
        if plan.bare and self._loader.output is None:
            pixels, labels = lent.pair(self._channels_first)
            return Step([self._images(pixels), from_dlpack(labels)])
        batch = plan.wrap(lent)
        places = range(*lent.find("images"))
        images = [self._images(lent.export(k, False, False, self._channels_first)) for k in places]
        notes = [] if batch.conditioning is None else [batch_notes(plan.files, batch)]
        made = [images if plan.ragged or plan.views else images[0], plan.batch_targets(batch)]
        return Step([*made, *notes], batch.indices, batch.valid)

    def _images(self, capsule: object) -> torch.Tensor:
        images = from_dlpack(capsule)
        if self._plan.form.array:
            images = images.squeeze(-1)  # a grey array has no channels
        return images.to(self._plan.dtype) if self._converts else images
