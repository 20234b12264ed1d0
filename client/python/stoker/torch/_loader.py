"""The DataLoader: decides at each pass who does the work, and keeps what outlives a pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
import torch.utils.data
from torch.utils.data import (
    DistributedSampler,
    IterableDataset,
    SubsetRandomSampler,
    default_collate,
)

from .. import _arguments, ops
from .._errors import ArgumentError, UnsupportedError, warn
from ..ops._base import encode, walk
from ..ops._structure import top_level
from ..ops._translation import UntranslatableError, type_name
from ._datasets import (
    PillowDataset,
    is_stoker_dataset,
    pillow_accepts_truncated,
    require_daemon_formats,
)
from ._order import Cursor, Order, ShardSampler, find_ranks, in_process_group
from ._parts import Parts, holds_stoker_datasets, leaves, replace_leaves
from ._passes import DaemonPass, Feed, Plan, Stream, TorchPass, find_device, output_dtype
from ._transforms import translate

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.uint8)
_LAYOUTS = {torch.contiguous_format: "NCHW", torch.channels_last: "NHWC"}

# What the plain DataLoader takes over. Older PyTorch lacks the last.
_WORKER_ARGUMENTS = (
    "num_workers",
    "collate_fn",
    "pin_memory",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "generator",
    "prefetch_factor",
    "persistent_workers",
    "pin_memory_device",
    "in_order",
)

# The keywords of stoker.Loader for which PyTorch has a way of its own.
_PYTORCH_WAYS = {
    "weights": "pass sampler=WeightedRandomSampler(weights, num_samples)",
    "epoch_size": "pass a RandomSampler or a WeightedRandomSampler with num_samples=",
    "layout": "the shape is always NCHW; memory_format=torch.channels_last stores it as NHWC",
    "ragged": "pass a collate_fn that keeps the images in a list, or use stoker.Loader",
}

_LEAST_CHUNK = 2**16


class DataLoader(torch.utils.data.DataLoader[Any]):
    """PyTorch's DataLoader, with the reading, decoding and augmenting done by the daemon.

    It yields what DataLoader would. What it cannot translate, PyTorch runs, after one warning.

    Args, beyond PyTorch's:
        transform: for a Stoker dataset, a torchvision transform or a list of stoker.ops.
        dtype: round the images to torch.float16 or torch.bfloat16.
        memory_format: torch.contiguous_format or torch.channels_last.
        device: where batches arrive. "cuda" is torch's current GPU at the start of each pass.
        strict: raise UnsupportedError instead of leaving the work to PyTorch.
        distributed: shard among the ranks, and advance the epoch without set_epoch().
        seed: of the random steps. By default it is drawn from `generator`, else from torch's own.
        rank, world_size: by default the sampler's, else the process group's.
        pad: with distributed=True, repeat samples so that all ranks get as many.
        truncated: "error" or "accept". By default it follows PIL.ImageFile.LOAD_TRUNCATED_IMAGES.
        on_error, compute, cache, decode, color, exif_orientation, socket: as for stoker.Loader.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        transform: Any = None,
        dtype: torch.dtype | str | None = None,
        memory_format: torch.memory_format = torch.contiguous_format,
        device: torch.device | str = "cpu",
        strict: bool = False,
        distributed: bool = False,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        pad: bool = True,
        on_error: str = "raise",
        compute: str = "auto",
        cache: str = "auto",
        decode: str = "exact",
        color: str = "rgb",
        exif_orientation: bool = False,
        truncated: str | None = None,
        socket: _arguments.Path | None = None,
        **kwargs: Any,
    ) -> None:
        for name, way in _PYTORCH_WAYS.items():
            if name in kwargs:
                raise ArgumentError(f"{name}= belongs to stoker.Loader. Here, {way}")
        # Frameworks rebuild a loader from the attributes that are named like its arguments.
        self.transform = transform
        self.dtype = _torch_dtype(dtype)
        self.memory_format = memory_format
        self.device = device
        self.strict = _arguments.flag("strict", strict)
        self.distributed = _arguments.flag("distributed", distributed)
        self.seed = None if seed is None else _arguments.unsigned("seed", seed)
        self.rank = rank
        self.world_size = world_size
        self.pad = _arguments.flag("pad", pad)
        self.on_error = on_error
        self.compute = compute
        self.cache = cache
        self.decode = decode
        self.color = color
        self.exif_orientation = exif_orientation
        self.truncated = truncated
        self.socket = socket
        self._check_arguments(dataset)

        if sampler is not None or batch_sampler is not None:
            self._check_sampler(getattr(batch_sampler, "sampler", sampler))
        elif distributed:
            sampler, shuffle = self._shard(dataset, bool(shuffle)), None
        elif world_size not in (None, 1):
            raise ArgumentError("world_size= does not shard by itself; add distributed=True")
        try:
            super().__init__(
                dataset,
                batch_size,
                shuffle,
                sampler,
                batch_sampler,
                num_workers,
                collate_fn,
                pin_memory,
                drop_last,
                timeout,
                worker_init_fn,
                multiprocessing_context,
                generator,
                **kwargs,
            )
        except ValueError as error:
            raise ArgumentError(str(error)) from None

        self._order = Order(self, rank, world_size, self.seed)
        self._warned: set[str] = set()
        self._last_epoch: int | None = None
        self._files: Parts | None = None
        self._stream: Stream | None = None
        self._plain: tuple[Feed, torch.utils.data.DataLoader[Any]] | None = None
        if any(is_stoker_dataset(leaf) and leaf._spatial for leaf in leaves(dataset)):
            warn(
                "this loader yields -1 for targets: boxes and masks stay in dataset.columns, in "
                "the original images' coordinates; stoker.Loader gives them with each batch"
            )
        plan = self._plan()
        if plan is not None:  # has libstoker check the options, which needs no daemon
            self._open_stream(plan, self.batch_size or 1, *self._order.ranks())

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return _Iterator(self)

    def set_epoch(self, epoch: int) -> None:
        """Sets the next pass's epoch, the sampler's too. A position loaded for it is kept."""
        self._order.set_epoch(_arguments.unsigned("epoch", epoch, 32))

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out, in JSON-safe values."""
        return self._order.save(self._fingerprint())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass continue from `state`."""
        self._order.load(state, self._fingerprint())
        if state["epoch"] or state["position"]:
            self._last_epoch = -1

    def close(self) -> None:
        """Leaves the daemon, until another pass begins. Tensors stay valid."""
        if self._stream is not None:
            self._stream.native.close()
        self._stream = self._plain = None

    def __enter__(self) -> DataLoader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_files": None, "_stream": None, "_plain": None, "_iterator": None}

    # ---- Arguments ----

    def _check_arguments(self, dataset: object) -> None:
        if self.memory_format not in _LAYOUTS:
            wanted = "torch.contiguous_format or torch.channels_last"
            raise _arguments.wrong_type("memory_format", wanted, self.memory_format)
        if len(set(map(is_stoker_dataset, leaves(dataset)))) > 1:
            raise ArgumentError("a ConcatDataset cannot mix Stoker's datasets with PyTorch's")
        if self.transform is not None and not holds_stoker_datasets(dataset):
            raise ArgumentError("transform= is for Stoker's datasets; give it to this dataset")
        if self._has_stoker_steps():
            top_level(self.transform or ())
        elif not callable(self.transform):
            wanted = "a torchvision transform or a list of steps from stoker.ops"
            raise _arguments.wrong_type("transform", wanted, self.transform)

    def _has_stoker_steps(self) -> bool:
        return self.transform is None or isinstance(self.transform, (list, tuple, ops.Compose))

    def _check_sampler(self, sampler: object) -> None:
        if self.distributed and not isinstance(sampler, DistributedSampler):
            raise ArgumentError(
                "a sampler's indices are final, so distributed=True cannot shard them; "
                "leave out one of the two"
            )

    def _shard(self, dataset: object, shuffle: bool) -> ShardSampler:
        if None in (self.rank, self.world_size) and not in_process_group():
            raise ArgumentError(
                "distributed=True needs torch.distributed.init_process_group() to have been "
                "called, or rank= and world_size="
            )
        rank, world_size = find_ranks(self.rank, self.world_size, (None, None))
        return ShardSampler(dataset, rank, world_size, shuffle, (self.seed or 0) % 2**63, self.pad)

    # ---- Who does the work ----

    def _plan(self) -> Plan | None:
        """None leaves it to PyTorch. Asked at each pass, since scripts change their transforms."""
        try:
            return self._translate()
        except UntranslatableError as error:
            message = f"{error.cause}. For full speed, {error.remedy}"
        if self.strict or (holds_stoker_datasets(self.dataset) and self._has_stoker_steps()):
            raise UnsupportedError(f"the daemon cannot serve this loader: {message}")
        for name, differs in [
            ("color", self.color != "rgb"),
            ("exif_orientation", self.exif_orientation),
            ("truncated", self.truncated == "accept" and not pillow_accepts_truncated()),
        ]:
            if differs:
                raise UnsupportedError(f"{name}= needs the daemon, but {message}")
        if self.on_error != "raise":
            message += f". Until then on_error={self.on_error!r} has no effect"
        self._warn_once(f"PyTorch is running this loader, without the daemon, because {message}")
        return None

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    def _translate(self) -> Plan:
        dataset: Any = self.dataset
        files = self._files = Parts(dataset, self._files)
        if self.batch_sampler is None:
            raise UntranslatableError("batch_size=None asks for single samples", "give it a size")
        if self.collate_fn is not default_collate:
            raise UntranslatableError(
                f"collate_fn is {type_name(self.collate_fn)}",
                "leave it out, and rework the batch in the training loop",
            )

        if not (holds_stoker_datasets(dataset) and self._has_stoker_steps()):
            for each in files.files:
                require_daemon_formats(each)

        if not holds_stoker_datasets(dataset):
            steps, made = _translate_all(files)
        elif self._has_stoker_steps():
            steps, made = top_level(self.transform or ()), self.dtype or torch.float32
        else:
            steps, made = translate(self.transform)
        dtype = output_dtype(made, self.dtype)
        options = _arguments.options(
            dtype=dtype if made == torch.float32 else made,
            layout=_LAYOUTS[self.memory_format],
            device=self.device,
            drop_last=bool(self.batch_size and getattr(self.batch_sampler, "drop_last", False)),
            on_error=self.on_error,
            compute=self.compute,
            cache=self.cache,
            decode=self.decode,
            color=self.color,
            exif_orientation=self.exif_orientation,
            truncated=self.truncated or ("accept" if pillow_accepts_truncated() else "error"),
            socket=self.socket,
        )
        sampler = getattr(self.batch_sampler, "sampler", None)
        if self.on_error == "replace" and isinstance(sampler, SubsetRandomSampler):
            self._warn_once(
                'on_error="replace" draws from the whole dataset, so a bad file may be replaced '
                "by a sample that the SubsetRandomSampler holds out; load a Subset instead"
            )
        if files.files[0].gray:
            options.update(_arguments.options(color="gray"))
        random = any(step._random for step in walk(steps))
        return Plan(files, encode(steps), options, random, dtype)

    def _fingerprint(self) -> str | None:
        try:
            self._files = self._files or Parts(self.dataset, None)
        except UntranslatableError:
            return None
        return self._files.listing.fingerprint()

    # ---- Passes ----

    def _begin(self) -> tuple[Cursor, DaemonPass | TorchPass]:
        plan, order = self._plan(), self._order
        if plan is not None:
            plan.options.update(_arguments.options(device=find_device(self.device)))
        cursor = order.begin()
        last_epoch, self._last_epoch = self._last_epoch, cursor.epoch
        if plan is None:
            return cursor, TorchPass(self, order, cursor, _LEAST_CHUNK)

        if plan.random and cursor.epoch == last_epoch and order.sampler_epoch() is not None:
            self._warn_once(
                "the sampler's epoch has not changed, so this pass repeats the last one's order "
                "and augmentation; call sampler.set_epoch() before each epoch"
            )
        # DataLoader draws its workers' seed here. The same draws leave the sampler the same order.
        if last_epoch is None or order.seed is None or not self.persistent_workers:
            drawn = torch.empty((), dtype=torch.int64).random_(generator=self.generator)
            order.seed = int(drawn) if order.seed is None else order.seed
        limit = max(2 * plan.files.listing.size(), _LEAST_CHUNK)
        return cursor, DaemonPass(self, plan, order, cursor, limit)

    def _open_stream(self, plan: Plan, batch_size: int, rank: int, world_size: int) -> Stream:
        shape = _arguments.options(batch_size=batch_size, rank=rank, world_size=world_size)
        options = {**plan.options, **shape}
        stream = self._stream
        if stream is None or stream.settings != (plan.files.listing, plan.transform, options):
            stream = self._stream = Stream(plan, options)
        return stream

    def _open_plain(self, batches: Iterator[list[Any]]) -> Iterator[Any]:
        dataset: Any = self.dataset
        if holds_stoker_datasets(dataset):
            dataset = replace_leaves(dataset, lambda leaf: PillowDataset(leaf, self.transform))
        if isinstance(dataset, IterableDataset):
            return super().__iter__()
        if self._plain is None or not self.persistent_workers:
            feed = Feed()
            options = {
                name: getattr(self, name) for name in _WORKER_ARGUMENTS if hasattr(self, name)
            }
            if self.batch_sampler is None:
                options.update(batch_size=None, sampler=self.sampler)
            else:
                options.update(batch_sampler=feed)
            self._plain = feed, torch.utils.data.DataLoader(dataset, **options)
        feed, plain = self._plain
        feed.batches = batches
        return iter(plain)


class _Iterator(Iterator[Any]):
    """Does nothing until its first next(), since frameworks make iterators that they never use."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._pass: tuple[Cursor, DaemonPass | TorchPass] | None = None

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if self._pass is None:
            self._pass = self._loader._begin()
        cursor, batches = self._pass
        try:
            return next(batches)
        except StopIteration:
            self._loader._order.finish(cursor)
            raise


def _translate_all(parts: Parts) -> tuple[list[ops.Operation], torch.dtype]:
    """The one pipeline that the transforms of all the parts amount to."""
    gray = parts.files[0].gray
    if any(files.gray != gray for files in parts.files):
        raise UntranslatableError("the ConcatDataset mixes grey and colour", "use stoker.concat")
    first, *others = (translate(dataset.transform, gray) for dataset in parts.datasets)
    if any(other != first for other in others):
        raise UntranslatableError(
            "the parts of the ConcatDataset have different transforms", "give them all the same"
        )
    return first


def _torch_dtype(dtype: object) -> torch.dtype | None:
    for each in _DTYPES:
        if dtype in (each, str(each).removeprefix("torch.")):
            return each
    if dtype is not None:
        raise ArgumentError(f"dtype must be one of {', '.join(map(str, _DTYPES))}, not {dtype!r}")
    return None
