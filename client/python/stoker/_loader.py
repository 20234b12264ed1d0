"""The loader that needs only NumPy."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _native, _preview, _targets, ops
from ._batch import Batch
from ._buckets import Bucketed, Bucketing
from ._datasets import Dataset
from ._errors import ArgumentError, ArgumentTypeError
from ._orders import Drawn, Given
from .ops._base import encode, view_count
from .ops._mixing import soft_labels
from .ops._structure import top_level

if TYPE_CHECKING:
    from PIL import Image

pass_numbers = itertools.count(1)

_OF_THE_ORDER = "shuffle", "seed", "drop_last", "rank", "world_size", "pad"


def try_settings(listing: _native.Dataset, transform: str, options: dict[bytes, bytes]) -> None:
    """Raises if the daemon would refuse such a stream."""
    with contextlib.closing(_native.Loader(listing, transform, options)) as trial:
        trial.connect()


class Loader:
    """Batches of a dataset, made by the daemon. One pass over the loader is one epoch.

    Args:
        dataset: a Stoker dataset, such as ImageFolder.
        transform: steps from stoker.ops.
        batch_size: samples per batch on this rank.
        shuffle, seed: a full permutation per epoch. The seed also decides the random steps.
        weights, epoch_size: draw `epoch_size` samples with replacement, in proportion to a weight
            per sample, or with "balanced" so that all classes are equally likely.
        repeats: give each sample of a shuffled or weighted order so many positions in a row, each
            augmented differently. An epoch keeps its length, unless `epoch_size` gives another.
        sampler, batch_sampler: this rank's indices, or lists of them, from any iterable.
        drop_last: leave out a short last batch.
        rank, world_size: the k-th remaining position of the epoch goes to rank k % world_size.
        pad: repeat samples, with `valid` false, up to a multiple of world_size.
        device: "cpu", "cuda:N", or "cuda" for this thread's current GPU.
        dtype: "float16", "bfloat16" or "float32" for levels / 255, then Normalize; or "uint8".
        layout: "NHWC" or "NCHW".
        ragged: give a list of images, so that their sizes may differ.
        targets: which of the dataset's "boxes", "keypoints", "masks" and "mask" to make. By
            default all.
        on_error: "raise" a SampleError for a bad file, or "replace" it and warn.
        compute: who decodes and augments a GPU's batches: "cpu", "gpu", or "auto" for the CPUs
            and as much of the GPU as makes training faster. The bytes are the same.
        cache: "auto", "memory" or "disk" to keep decoded images between epochs, or "none".
        decode: "exact", or "fast" to decode photos far larger than their output at reduced size.
        color: "rgb", "bgr", or "gray" for one channel. Per-channel arguments follow it.
        exif_orientation: turn images upright first, as PIL.ImageOps.exif_transpose() does.
        truncated: a file that is cut short is an "error"; or "accept" what there is of it.
        socket: the daemon's socket. By default $STOKER_SOCKET, else one is found or started.
    """

    def __init__(
        self,
        dataset: Dataset,
        transform: Sequence[ops.Operation] | ops.Compose = (),
        *,
        batch_size: int | None = None,
        shuffle: bool = False,
        seed: int = 0,
        weights: Any = None,
        epoch_size: int | None = None,
        repeats: float = 1,
        sampler: Iterable[int] | None = None,
        batch_sampler: Iterable[Iterable[int]] | None = None,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
        pad: bool = True,
        device: object = "cpu",
        dtype: object = "float16",
        layout: str = "NHWC",
        ragged: bool = False,
        targets: Iterable[str] | None = None,
        on_error: str = "raise",
        compute: str = "auto",
        cache: str = "auto",
        decode: str = "exact",
        color: str = "rgb",
        exif_orientation: bool = False,
        truncated: str = "error",
        socket: _arguments.Path | None = None,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise ArgumentTypeError(
                "dataset must be a Stoker dataset, such as stoker.ImageFolder(root), not "
                f"{type(dataset).__module__}.{type(dataset).__name__}; "
                "stoker.torch.DataLoader takes PyTorch's datasets"
            )
        _check_order(shuffle, weights, epoch_size, repeats, sampler, batch_sampler, pad)
        self._order: Given | Drawn | Bucketed | None = None
        if sampler is not None or batch_sampler is not None:
            batched = batch_sampler is not None
            given = self._order = Given(dataset, batch_sampler if batched else sampler, batched)
            if (rank, world_size) == (0, 1) and given.attribute("num_replicas"):
                rank = given.attribute("rank") or 0
                world_size = given.attribute("num_replicas") or 1
            if batched and (batch_size is not None or drop_last):
                raise ArgumentError(
                    "batch_sampler makes the batches: omit batch_size and drop_last"
                )
            if batched:
                batch_size = given.attribute("batch_size") or 1
        if batch_size is None:
            raise ArgumentTypeError("batch_size is required")
        self._keywords: dict[str, Any] = {
            "shuffle": shuffle,
            "seed": seed,
            "drop_last": drop_last,
            "rank": rank,
            "world_size": world_size,
            "pad": pad,
            "device": device,
            "dtype": dtype,
            "layout": layout,
            "ragged": ragged,
            "on_error": on_error,
            "compute": compute,
            "cache": cache,
            "decode": decode,
            "color": color,
            "exif_orientation": exif_orientation,
            "truncated": truncated,
            "socket": socket,
        }
        options = _arguments.options(batch_size=batch_size, **self._keywords)
        self.dataset = dataset
        self._ragged = bool(ragged)
        steps = top_level(transform)
        self._targets = _targets.choose(dataset, targets)
        self._settings = _targets.listing_with(dataset, self._targets), encode(steps), options
        self._stream = _native.Loader(*self._settings)
        self._batch_size, self._drop_last = int(batch_size), bool(drop_last)
        if weights is not None or repeats != 1:
            self._order = Drawn(dataset, weights, epoch_size, repeats, int(rank), int(world_size))
        self._bucketing = Bucketing(dataset, self._keywords, self._order)
        self._layout: int | None = None  # of the bucketed order that the position counts in
        self._resuming = False  # a state has been loaded, and no pass has begun since
        try:
            self._stream.connect()
            self._adopt(steps)
        except BaseException:
            self._stream.close()  # a notebook keeps the traceback, and with it this object
            raise
        self._length = self._stream.length()

    @property
    def batch_size(self) -> int | None:
        """Samples per batch on this rank, or None if a batch_sampler makes the batches."""
        return None if isinstance(self._order, Given) and self._order.batched else self._batch_size

    def __len__(self) -> int:
        """This rank's batches in a whole epoch."""
        if self._order is None:
            return self._length
        if isinstance(self._order, Bucketed):
            return self._order.steps()
        count = self._order.samples()
        if isinstance(self._order, Given) and self._order.batched:
            return count
        return (count + (0 if self._drop_last else self._batch_size - 1)) // self._batch_size

    def __iter__(self) -> Iterator[Batch]:
        """A pass, which takes its epoch and ends any earlier pass at its first next()."""
        return _Pass(self)

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next pass. A position loaded for that same epoch is kept."""
        self._stream.set_epoch(_arguments.unsigned("epoch", epoch, 32))
        if isinstance(self._order, Given):
            self._order.new_epoch()  # the later call wins

    def set_transform(self, transform: Sequence[ops.Operation] | ops.Compose) -> None:
        """Gives all later batches these steps, and keeps the epoch and the position.

        If it raises, nothing has changed.
        """
        steps = top_level(transform)
        listing, _, options = self._settings
        settings = listing, encode(steps), options
        if settings == self._settings:
            return
        try_settings(*settings)
        self._adopt(steps)
        self._stream.set_transform(settings[1])
        self._settings = settings

    def set_batch_size(self, batch_size: int) -> None:
        """Gives all later batches this size, and keeps the epoch and the position.

        If it raises, nothing has changed.
        """
        if self.batch_size is None:
            raise ArgumentError("batch_sampler makes the batches, so the loader cannot resize them")
        batch_size = _arguments.integer("batch_size", batch_size)
        if batch_size == self._batch_size:
            return
        listing, transform, options = self._settings
        settings = listing, transform, {**options, **_arguments.options(batch_size=batch_size)}
        try_settings(*settings)
        order = self._bucketing.order_for(self._steps, batch_size)
        if self._resuming and isinstance(order, Bucketed):
            self._check_layout(order)
        self._stream.set_batch_size(batch_size)
        self._settings, self._order, self._batch_size = settings, order, batch_size
        self._length = self._stream.length()

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out: JSON-safe, and equal on all ranks."""
        state: dict[str, Any] = json.loads(self._stream.save())
        return state if self._layout is None else {**state, "buckets": self._layout}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass continue from `state`, at any batch size and world size."""
        if not isinstance(state, Mapping):
            raise _arguments.wrong_type("state", "a dict from state_dict()", state)
        try:
            text = json.dumps(dict(state), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"state is not from state_dict(): {error}") from None
        self._stream.load(text)
        self._layout, self._resuming = state.get("buckets"), True
        if isinstance(self._order, Given):
            self._order.new_epoch()  # the later call wins

    def stats(self) -> dict[str, Any]:
        """This loader's entry in the daemon's status: its rate, its waiting, and what limits it.

        `stats()["limited_by"]` is the verdict, and `stats()["advice"]` says what to do.
        """
        stats: dict[str, Any] = json.loads(self._stream.stats())
        return stats

    def preview(self, path: _arguments.Path | None = None, count: int = 16) -> Image.Image:
        """Draws augmented samples with their labels, boxes and masks, and saves that if asked to.

        It needs Pillow. The loader's epoch and position stay as they are.
        """
        return _preview.view(self, count).finish(path)

    def close(self) -> None:
        """Leaves the daemon. Batches that are still referenced stay valid."""
        self._stream.close()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise ArgumentTypeError("a Loader cannot be pickled; pickle its dataset and state_dict()")

    def _twin(self, dataset: Dataset, **changes: Any) -> Loader:
        """A loader that makes samples as this one does, but knows nothing of its order or ranks."""
        kept = {name: value for name, value in self._keywords.items() if name not in _OF_THE_ORDER}
        return Loader(dataset, self._steps, targets=self._targets, **{**kept, **changes})

    def _adopt(self, steps: Sequence[ops.Operation]) -> None:
        """Sets what depends on the steps, or else nothing."""
        order = self._bucketing.order_for(steps, self._batch_size)
        self._order, self._soft_labels = order, soft_labels(steps)
        self._steps, self._views = steps, view_count(steps)

    def _check_layout(self, order: object) -> None:
        if self._layout != _layout_of(order) and json.loads(self._stream.save())["position"]:
            raise ArgumentError(
                "this epoch began with other buckets, or another batch_size, world_size, shuffle "
                "or drop_last, so it cannot go on; use those, or set_epoch() to another"
            )

    def _start(self, number: int) -> NDArray[np.bool_] | None:
        """Begins a pass. Returns which samples are no padding, if the daemon cannot see that."""
        if isinstance(self._order, Given) and (epoch := self._order.new_epoch()) is not None:
            self.set_epoch(epoch)
        if self._order is None and self._layout is None:
            self._stream.start(number)
            return None
        # Only a pass that has started tells where it starts. An empty one costs the daemon nothing.
        self._stream.start(number, b"")
        saved = self._stream.save()
        self._stream.load(saved)
        state = json.loads(saved)
        self._check_layout(self._order)
        self._layout = _layout_of(self._order)
        if self._order is None:
            self._stream.start(number)
            return None
        share = self._order.share(state["seed"], state["epoch"], state["position"])
        sizes = None
        if share.batch_sizes:
            sizes = np.array(share.batch_sizes, np.uint32).tobytes()
            if max(share.batch_sizes) > self._batch_size:
                self._reopen(max(share.batch_sizes), saved)
        self._stream.start(number, share.indices.tobytes(), sizes)
        return share.valid

    def _reopen(self, batch_size: int, state: str) -> None:
        """A stream's slots are as large as its batch size."""
        listing, transform, options = self._settings
        options = {**options, **_arguments.options(batch_size=batch_size)}
        stream = _native.Loader(listing, transform, options)
        stream.load(state)
        previous, self._stream, self._batch_size = self._stream, stream, batch_size
        self._settings = listing, transform, options
        previous.close()


def _layout_of(order: object) -> int | None:
    return order.layout if isinstance(order, Bucketed) else None


def _check_order(
    shuffle: object,
    weights: object,
    epoch_size: object,
    repeats: object,
    sampler: object,
    batch_sampler: object,
    pad: object,
) -> None:
    orders = {"weights": weights, "sampler": sampler, "batch_sampler": batch_sampler}
    given = [name for name, value in orders.items() if value is not None]
    if shuffle and weights is None and given:
        given.append("shuffle")
    if len(given) > 1:
        raise ArgumentError(f"{' and '.join(given)} each decide the order; give only one")
    if _arguments.real("repeats", repeats) < 1:
        raise ArgumentError(f"repeats must be at least 1, not {repeats}")
    if repeats != 1 and weights is None and not shuffle:
        raise ArgumentError("an epoch with repeats leaves samples out, so it needs shuffle=True")
    drawn = "weights" if weights is not None else "repeats" if repeats != 1 else None
    if not drawn and epoch_size is not None:
        raise ArgumentError("epoch_size is the number of draws, and needs weights or repeats")
    if drawn and not pad:
        raise ArgumentError(f"pad=False gives every sample exactly once, which {drawn} do not")


class _Pass(Iterator[Batch]):
    """Not a generator, because it has to survive the exceptions that it raises."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._valid: NDArray[np.bool_] | None = None
        self._number = next(pass_numbers)
        self._started = False
        self._over = False

    def __next__(self) -> Batch:
        if self._over:
            raise StopIteration
        loader = self._loader
        if not self._started:
            self._valid = loader._start(self._number)
            self._started, loader._resuming = True, False
        if loader._order is not None or loader._layout is not None:
            loader._check_layout(loader._order)
        lent = loader._stream.next(self._number)
        if lent is None:
            self._over = True
            raise StopIteration
        batch = Batch(lent, loader._ragged, loader.dataset, loader._targets, loader._views)
        if loader._soft_labels:
            batch.labels = loader._soft_labels(batch.labels, *batch._mix)
        if self._valid is not None:
            batch.valid &= self._valid[: len(batch)]
            self._valid = self._valid[len(batch) :]
        return batch

    def __del__(self) -> None:
        if not self._over:
            self._loader._stream.stop(self._number)
