"""The order of a pass, which is always the sampler's, and the position in it."""

from __future__ import annotations

import base64
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.utils.data import BatchSampler

from .. import _arguments
from .._errors import ArgumentError
from ._origin import Origin
from ._samplers import EpochNote, Shards, listen_for_epochs, nested

STATE_VERSION = 1


@dataclass
class Cursor:
    """Where a pass stands."""

    epoch: int
    position: int = 0  # handed out over all ranks
    order_rng: torch.Tensor | None = None  # the generator's state before the sampler drew from it
    shards: Shards | None = None  # the sampler's, once the pass has begun


@dataclass
class Chunk:
    """A run of the sampler's batches. All but very long and endless passes have just one."""

    number: int
    before: int  # this rank's samples in earlier chunks
    size: int
    batches: list[Any]

    @property
    def end(self) -> int:
        return self.before + self.size

    @cached_property
    def indices(self) -> list[Any]:
        return list(itertools.chain.from_iterable(self.batches))


def _encode_rng(state: torch.Tensor) -> str:
    return base64.b64encode(state.numpy().tobytes()).decode()


def _decode_rng(state: Mapping[str, Any], key: str, like: torch.Generator) -> torch.Tensor | None:
    if key not in state:
        return None
    try:
        decoded = torch.tensor(list(base64.b64decode(state[key])), dtype=torch.uint8)
        torch.Generator(like.device).set_state(decoded)
    except (TypeError, ValueError, RuntimeError):
        raise ArgumentError(f"the state's {key} is not a saved torch.Generator") from None
    return decoded


class Order:
    """A loader's samplers, its place among the ranks, and its progress through the epochs."""

    def __init__(
        self, loader: Any, rank: int | None, world_size: int | None, seed: int | None
    ) -> None:
        self.batch_sampler: Iterable[Any] | None = loader.batch_sampler
        # The one that PyTorch has made of batch_size and drop_last, if it has.
        self.even: BatchSampler | None = None if loader.batch_size is None else loader.batch_sampler
        self._samplers: list[Any] = [*nested(loader.batch_sampler), loader.sampler]
        self._sampler = getattr(loader.batch_sampler, "sampler", None)
        self._note = listen_for_epochs(self._samplers, [self._sampler, loader.sampler])
        self._notes_read = self._note.calls if self._note else 0
        self._given_ranks = rank, world_size
        self._generator: torch.Generator | None = self._find("generator", torch.Generator)
        self._draws_from_torch = False  # the sampler has used torch's global generator
        self.seed = seed
        self._next = Cursor(0)  # where the next pass begins
        self._latest: Cursor | None = None  # of an unfinished pass

    def _find(self, name: str, kind: type) -> Any:
        values = (getattr(sampler, name, None) for sampler in self._samplers)
        return next((value for value in values if isinstance(value, kind)), None)

    @property
    def generator(self) -> torch.Generator:
        """The one that the sampler draws from, if it draws from torch at all."""
        return self._generator or torch.default_generator

    def ranks(self) -> tuple[int, int]:
        """The rank and the world size."""
        of_sampler = self._find("rank", int), self._find("num_replicas", int)
        return find_ranks(*self._given_ranks, of_sampler)

    def shards_by_itself(self) -> bool:
        return bool((self._find("num_replicas", int) or 1) > 1)

    def batch_size(self) -> int | None:
        """Of even batches. It may change during a pass."""
        return None if self.even is None else self.even.batch_size

    def unfinished(self) -> bool:
        return self._latest is not None

    def sampler_epoch(self) -> int | None:
        epoch: int | None = self._find("epoch", int)
        return epoch

    def set_epoch(self, epoch: int) -> None:
        self._latest = None
        if epoch != self._next.epoch:
            self._next = Cursor(epoch)
        for sampler in self._samplers:
            if hasattr(sampler, "set_epoch") and not isinstance(sampler.set_epoch, EpochNote):
                sampler.set_epoch(epoch)
        self._notes_read = self._note.calls if self._note else 0

    def noted_epoch(self) -> int | None:
        """The one that a sampler with no epoch of its own has been given since the last pass."""
        return self._note.epoch if self._note and self._note.calls != self._notes_read else None

    def told_epoch(self) -> int | None:
        noted = self.noted_epoch()
        return self.sampler_epoch() if noted is None else noted

    def upcoming(self) -> Cursor:
        epoch = self.told_epoch()
        return self._next if epoch in (None, self._next.epoch) else Cursor(epoch or 0)

    def begin(self) -> Cursor:
        cursor = self._latest = self.upcoming()
        cursor.shards = Shards.of(self._sampler, *self.ranks())
        self._next = Cursor(cursor.epoch + 1)
        self._notes_read = self._note.calls if self._note else 0
        return cursor

    def advance(self, cursor: Cursor, positions: int) -> None:
        cursor.position += positions
        self._latest = cursor
        if self.even is None or (shards := cursor.shards) is None:
            return
        # Padding does not count, and a rank whose last batch is the shorter one is as far as any.
        short = positions < self.even.batch_size * shards.world_size and not shards.level
        if cursor.position + short * shards.world_size > shards.samples:
            cursor.position = shards.samples

    def finish(self, cursor: Cursor) -> None:
        if self._latest is cursor:
            self._latest = None

    def chunks(self, cursor: Cursor, limit: int) -> Iterator[Chunk]:
        """Reads the sampler ahead, about `limit` samples at a time.

        Of even batches it keeps a short last one, which a smaller batch size may yet use.
        """
        source, even = self.batch_sampler, self.even
        if even is not None:
            indices, shards = even.sampler, cursor.shards
            if shards is not None and shards.level and cursor.position:
                indices = shards.levelled(indices, cursor.position)
            source = BatchSampler(indices, even.batch_size, drop_last=False)
        assert source is not None
        generator, replay = self.generator, cursor.order_rng
        before = generator.get_state()
        if replay is not None:
            generator.set_state(replay)
        try:
            batches = iter(source)
            chunk = _read_chunk(batches, 0, 0, limit)
        finally:
            if replay is not None and generator is torch.default_generator:
                generator.set_state(before)  # the model draws from this one too
        if replay is None and not torch.equal(before, generator.get_state()):
            cursor.order_rng = before
            self._draws_from_torch = generator is torch.default_generator
        while chunk.batches:
            yield chunk
            chunk = _read_chunk(batches, chunk.number + 1, chunk.end, limit)

    def save(self, origin: Origin | None) -> dict[str, Any]:
        cursor = self._latest or self._next
        if cursor is self._next and (self.told_epoch() or 0) > cursor.epoch:
            cursor = self.upcoming()
        state = {
            "version": STATE_VERSION,
            **(origin.members() if origin else {"fingerprint": None}),
            "seed": self.seed,
            "epoch": cursor.epoch,
            "position": cursor.position,
        }
        if cursor.order_rng is not None:
            state["order_rng"] = _encode_rng(cursor.order_rng)
        if self._generator is not None:
            state["generator"] = _encode_rng(self._generator.get_state())
        elif self._draws_from_torch and self.ranks()[1] == 1:  # ranks keep theirs apart
            state["torch_rng"] = _encode_rng(torch.get_rng_state())
        return state

    def load(self, state: Mapping[str, Any], origin: Origin | None) -> None:
        """Changes nothing unless the whole state is good."""
        if not isinstance(state, Mapping):
            raise _arguments.wrong_type("state", "a dict from state_dict()", state)
        if state.get("version") != STATE_VERSION:
            raise ArgumentError(f"the state's version is {state.get('version')}, not 1")
        if origin:
            origin.check(state)
        seed = state.get("seed")
        seed = self.seed if seed is None else _arguments.unsigned("the state's seed", seed)
        cursor = Cursor(
            _arguments.unsigned("the state's epoch", state.get("epoch"), 32),
            _arguments.unsigned("the state's position", state.get("position"), 48),
            _decode_rng(state, "order_rng", self.generator),
        )
        generator_state = _decode_rng(state, "generator", self.generator)
        torch_state = _decode_rng(state, "torch_rng", torch.default_generator)

        if torch_state is not None and self._generator is None and self.ranks()[1] == 1:
            torch.set_rng_state(torch_state)  # later epochs' orders come from it
            self._draws_from_torch = True
        if generator_state is not None and self._generator is not None:
            self._generator.set_state(generator_state)
        self.seed, self._next = seed, cursor
        self.set_epoch(cursor.epoch)


class Route:
    """A pass's indices. They are kept until the cursor has passed them, since what has been fetched
    ahead is cut again when the batch size changes."""

    def __init__(self, order: Order, cursor: Cursor, limit: int) -> None:
        self.rank, self.world_size = order.ranks()
        self._order = order
        self._cursor = cursor
        self._unread = order.chunks(cursor, limit)
        self._kept: list[Chunk] = []

    def count(self, position: int) -> int:
        """This rank's samples before a position."""
        return len(range(self.rank, position, self.world_size))

    def chunk_at(self, done: int) -> Chunk | None:
        """The one that goes on after so many of this rank's samples."""
        handed_out = self.count(self._cursor.position)
        while not self._kept or self._kept[-1].end <= done:
            chunk = next(self._unread, None)
            if chunk is None:
                return None
            self._kept = [each for each in self._kept if each.end > handed_out] + [chunk]
        return next(chunk for chunk in self._kept if chunk.end > done)

    def take(self, done: int, count: int) -> list[Any]:
        """So many indices from there on, or at the end fewer: those that drop_last allows."""
        taken: list[Any] = []
        while len(taken) < count and (chunk := self.chunk_at(done + len(taken))):
            first = done + len(taken) - chunk.before
            taken += chunk.indices[first : first + count - len(taken)]
        even = self._order.even
        if even is not None and even.drop_last:
            del taken[len(taken) - len(taken) % even.batch_size :]
        return taken


def _read_chunk(batches: Iterator[Any], number: int, before: int, limit: int) -> Chunk:
    read, size = [], 0
    for batch in batches:
        read.append(list(batch))  # a sampler may go on to refill the list that it gave
        size += len(read[-1])
        if size >= limit:
            break
    return Chunk(number, before, size, read)


def find_ranks(
    rank: int | None, world_size: int | None, of_sampler: tuple[int | None, int | None]
) -> tuple[int, int]:
    """The arguments come first, then the sampler, then the process group."""
    default = 0, 1
    if of_sampler[0] is not None and of_sampler[1] is not None:
        default = of_sampler[0], of_sampler[1]
    elif in_process_group():
        default = torch.distributed.get_rank(), torch.distributed.get_world_size()
    rank = default[0] if rank is None else _arguments.integer("rank", rank)
    world_size = default[1] if world_size is None else _arguments.integer("world_size", world_size)
    if not 0 <= rank < world_size:
        raise ArgumentError(f"rank must be from 0 to world_size - 1, not {rank} of {world_size}")
    return rank, world_size


def in_process_group() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()
