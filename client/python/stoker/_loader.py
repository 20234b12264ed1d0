"""The loader that needs only NumPy."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import _arguments, _native, ops
from ._batch import Batch
from ._datasets import Dataset
from ._errors import ArgumentError, ArgumentTypeError

pass_numbers = itertools.count(1)


class Loader:
    """Batches of a dataset, made by the daemon. One pass over the loader is one epoch.

    Args:
        dataset: a Stoker dataset, such as ImageFolder.
        transform: steps from stoker.ops.
        batch_size: samples per batch on this rank.
        shuffle, seed: a full permutation per epoch. The seed also decides the random steps.
        drop_last: leave out a short last batch.
        rank, world_size: the k-th remaining position of the epoch goes to rank k % world_size.
        pad: repeat samples, with `valid` false, up to a multiple of world_size.
        device: "cpu" or "cuda:N".
        dtype: "float16", "bfloat16" or "float32" for levels / 255, then Normalize; or "uint8".
        layout: "NHWC" or "NCHW".
        ragged: give a list of images, so that their sizes may differ.
        on_error: "raise" a SampleError for a bad file, or "replace" it and warn.
        compute: "auto", "cpu" or "gpu".
        cache: "auto", "none", "memory" or "disk".
        decode: "exact", or "fast" to decode photos far larger than their output at reduced size.
        socket: the daemon's socket. By default $STOKER_SOCKET, else one is found or started.
    """

    def __init__(
        self,
        dataset: Dataset,
        transform: Sequence[ops.Operation] = (),
        *,
        batch_size: int,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        pad: bool = True,
        device: object = "cpu",
        dtype: object = "float16",
        layout: str = "NHWC",
        ragged: bool = False,
        on_error: str = "raise",
        compute: str = "auto",
        cache: str = "auto",
        decode: str = "exact",
        socket: _arguments.Path | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise ArgumentTypeError(
                "dataset must be a Stoker dataset, such as stoker.ImageFolder(root), not "
                f"{type(dataset).__module__}.{type(dataset).__name__}; "
                "stoker.torch.DataLoader takes PyTorch's datasets"
            )
        options = _arguments.options(
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
            pad=pad,
            device=device,
            dtype=dtype,
            layout=layout,
            ragged=ragged,
            on_error=on_error,
            compute=compute,
            cache=cache,
            decode=decode,
            socket=socket,
        )
        self.dataset = dataset
        self._ragged = bool(ragged)
        self._stream = _native.Loader(dataset._listing, ops._encode(transform), options)
        try:
            self._stream.connect()
        except BaseException:
            self._stream.close()  # a notebook keeps the traceback, and with it this object
            raise
        self._length = self._stream.length()

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        """A pass, which takes its epoch and ends any earlier pass at its first next()."""
        return _Pass(self._stream, self._ragged, self.dataset)

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next pass. A position loaded for that same epoch is kept."""
        self._stream.set_epoch(_arguments.unsigned("epoch", epoch, 32))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out: JSON-safe, and equal on all ranks."""
        state: dict[str, Any] = json.loads(self._stream.save())
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass continue from `state`, at any batch size and world size."""
        if not isinstance(state, Mapping):
            raise _arguments.wrong_type("state", "a dict from state_dict()", state)
        try:
            text = json.dumps(dict(state), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"state is not from state_dict(): {error}") from None
        self._stream.load(text)

    def close(self) -> None:
        """Leaves the daemon. Batches that are still referenced stay valid."""
        self._stream.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise ArgumentTypeError("a Loader cannot be pickled; pickle its dataset and state_dict()")


class _Pass(Iterator[Batch]):
    """Not a generator, because it has to survive the exceptions that it raises."""

    def __init__(self, stream: _native.Loader, ragged: bool, dataset: Dataset) -> None:
        self._dataset = dataset
        self._stream = stream
        self._ragged = ragged
        self._number = next(pass_numbers)
        self._started = False
        self._over = False

    def __next__(self) -> Batch:
        if self._over:
            raise StopIteration
        if not self._started:
            self._stream.start(self._number)
            self._started = True
        batch = self._stream.next(self._number)
        if batch is None:
            self._over = True
            raise StopIteration
        return Batch(batch, self._ragged, self._dataset)

    def __del__(self) -> None:
        if not self._over:
            self._stream.stop(self._number)
