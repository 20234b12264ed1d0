"""The DataLoader: decides at each pass who does the work, and keeps what outlives a pass."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Union

import numpy as np
import torch
import torch.utils.data
from numpy.typing import NDArray
from torch.utils.data import DistributedSampler

from .. import _arguments
from .._errors import ArgumentError, UnsupportedError, warn
from .._loader import try_settings
from .._targets import names_of
from ..ops._structure import top_level
from ..ops._translation import UntranslatableError
from . import _preview
from ._agreement import agree
from ._callers import accelerate_is_copying, take_state_from_lightning
from ._datasets import is_stoker_dataset
from ._order import Cursor, Order, find_ranks, in_process_group
from ._origin import Origin
from ._output import Batch, Describer
from ._parts import Parts, holds_stoker_datasets, leaves
from ._passes import Batches, DaemonPass, Stream
from ._plain import Feed, TorchPass
from ._plan import LAYOUTS, Plan, is_stoker_steps, make_plan
from ._python import PythonPass, Workers
from ._samplers import Shards, ShardSampler
from ._tensors import deliver, find_device

if TYPE_CHECKING:
    from PIL import Image

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.uint8)

# The keywords of stoker.Loader for which PyTorch has a way of its own.
_PYTORCH_WAYS = {
    "weights": "pass sampler=WeightedRandomSampler(weights, num_samples)",
    "epoch_size": "pass a RandomSampler or a WeightedRandomSampler with num_samples=",
    "repeats": "pass timm's RepeatAugSampler as sampler=",
    "layout": "the shape is always NCHW; memory_format=torch.channels_last stores it as NHWC",
    "ragged": "pass a collate_fn that keeps the images in a list, or use stoker.Loader",
}

_LEAST_CHUNK = 2**16

_CONTEXT: Any = vars(torch.utils.data.DataLoader)["multiprocessing_context"]

_is_compiling = getattr(torch.compiler, "is_compiling", lambda: False)  # from PyTorch 2.3

_Pass = Union[DaemonPass, PythonPass, TorchPass]


class DataLoader(torch.utils.data.DataLoader[Any]):
    """PyTorch's DataLoader, with the reading, decoding and augmenting done by the daemon.

    It yields what DataLoader would. A step that it cannot translate runs in `num_workers`
    processes with the steps after it, and a dataset is left to PyTorch, each after one warning.

    Args, beyond PyTorch's:
        transform: a list of stoker.ops, or for a Stoker dataset any library's transform.
        dtype: round the images to torch.float16 or torch.bfloat16.
        memory_format: torch.contiguous_format or torch.channels_last.
        device: where batches arrive. "cuda" is torch's current GPU at the start of each pass.
        output: makes what the loader yields from a stoker.torch.Batch, in this process.
        strict: raise UnsupportedError instead of leaving any step to Python.
        distributed: shard among the ranks, and advance the epoch without set_epoch(). All
            ranks must then make the loader together, since they compare their datasets and seeds.
        seed: of the random steps. By default it is drawn from `generator`, else from torch's own.
        rank, world_size: by default the sampler's, else the process group's.
        pad: with distributed=True, repeat samples so that all ranks get as many.
        truncated: "error" or "accept". By default it follows PIL.ImageFile.LOAD_TRUNCATED_IMAGES.
        targets, on_error, compute, cache, decode, color, exif_orientation, socket: as for
            stoker.Loader.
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
        output: Callable[[Batch], Any] | None = None,
        strict: bool = False,
        distributed: bool = False,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        pad: bool = True,
        targets: Iterable[str] | None = None,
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
        self.output = output
        self.strict = _arguments.flag("strict", strict)
        self.distributed = _arguments.flag("distributed", distributed)
        self.seed = None if seed is None else _arguments.unsigned("seed", seed)
        self.rank = rank
        self.world_size = world_size
        self.pad = _arguments.flag("pad", pad)
        self.targets = None if targets is None else names_of(targets)
        self.on_error = on_error
        self.compute = compute
        self.cache = cache
        self.decode = decode
        self.color = color
        self.exif_orientation = exif_orientation
        self.truncated = truncated
        self.socket = socket
        self._check_arguments(dataset)

        has_sampler = sampler is not None or batch_sampler is not None
        if has_sampler:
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
        self._finish: Callable[[Any, int], Any] | None = None  # given a batch and a seed for it
        self._warned: set[str] = set()
        self._last_epoch: int | None = None
        self._files: Parts | None = None
        self._origin: Origin | None = None
        self._stream: Stream | None = None
        self._plain: tuple[Feed, torch.utils.data.DataLoader[Any]] | None = None
        self._workers: Workers | None = None  # persistent ones, between passes
        if distributed and not has_sampler and (rank, world_size) == (None, None):
            shuffled = getattr(sampler, "shuffle", None)
            self._agree(batch_size=batch_size, shuffle=shuffled, drop_last=drop_last, pad=pad)
        plan = make_plan(self)
        if plan is not None:  # has libstoker check the options, which needs no daemon
            self._open_stream(plan, self.batch_size or 1, *self._order.ranks())

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        return _Iterator(self)

    def set_epoch(self, epoch: int) -> None:
        """Sets the next pass's epoch, the sampler's too. A position loaded for it is kept."""
        self._order.set_epoch(_arguments.unsigned("epoch", epoch, 32))

    def set_batch_size(self, batch_size: int) -> None:
        """Gives all later batches this size, in a pass under way too. The position stays.

        If it raises, nothing has changed.
        """
        even = self._order.even
        if even is None:
            maker = "the dataset" if self.batch_sampler is None else "batch_sampler"
            raise ArgumentError(f"{maker} makes the batches, so the loader cannot resize them")
        batch_size = _arguments.integer("batch_size", batch_size)
        if batch_size < 1:
            raise ArgumentError(f"batch_size must be at least 1, not {batch_size}")
        if batch_size != even.batch_size:
            self._check_batch_size(batch_size)
        even.batch_size = vars(self)["batch_size"] = batch_size  # PyTorch forbids assigning it

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out, in JSON-safe values."""
        return self._order.save(self._find_origin())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass continue from `state`."""
        self._order.load(state, self._find_origin())
        if state["epoch"] or state["position"]:
            self._last_epoch = -1

    def stats(self) -> dict[str, Any]:
        """As stoker.Loader's: the rate, the waiting, and what limits this loader."""
        stream = self._stream if self._last_epoch is not None and self._plain is None else None
        if stream is None:
            plan = make_plan(self)
            if plan is None:
                raise UnsupportedError("PyTorch is running this loader, so it has no stats()")
            plan.place(find_device(self.device))
            stream = self._open_stream(plan, self.batch_size or 1, *self._order.ranks())
        stats: dict[str, Any] = json.loads(stream.native.stats())
        return stats

    def preview(self, path: _arguments.Path | None = None, count: int = 16) -> Image.Image:
        """Draws augmented samples with their targets, and saves that if asked to.

        The loader's epoch and position, and every random state, stay as they are.
        """
        return _preview.view(self, DataLoader, count, self._order.upcoming().epoch).finish(path)

    def close(self) -> None:
        """Leaves the daemon, until another pass begins. Tensors stay valid."""
        if self._stream is not None:
            self._stream.native.close()
        self._stream = self._plain = self._workers = None

    def __enter__(self) -> DataLoader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        live = "_files", "_origin", "_stream", "_plain", "_workers", "_iterator"
        return {**vars(self), **dict.fromkeys(live)}

    def _context_for_a_copy(self) -> Any:
        """Whoever builds a plain DataLoader from this one's attributes reads this one."""
        if accelerate_is_copying():
            self._report_copy()
        return _CONTEXT.__get__(self)

    multiprocessing_context = property(_context_for_a_copy, _CONTEXT.fset)

    def _report_copy(self) -> None:
        message = (
            "Accelerate is replacing this loader with PyTorch's, which runs without the daemon. "
            "Call stoker.torch.prepare(accelerator, ...) for accelerator.prepare(...), and "
            "accelerator.register_for_checkpointing(loader) for skip_first_batches()"
        )
        lost = self.transform, self.dtype, self.output, self.truncated, self.targets, self._finish
        usual = self.color == "rgb" and self.on_error == "raise" and not self.exif_orientation
        readable = not holds_stoker_datasets(self.dataset)
        if self.strict or not (usual and readable) or any(each is not None for each in lost):
            raise UnsupportedError(message)
        self._warn_once(message)

    # ---- Arguments ----

    def _own_arguments(self) -> dict[str, Any]:
        """Those that PyTorch lacks, for a loader like this one with another order."""
        of_the_ranks = "distributed", "rank", "world_size"
        return {name: getattr(self, name) for name in own_keywords() if name not in of_the_ranks}

    def _check_arguments(self, dataset: object) -> None:
        if self.memory_format not in LAYOUTS:
            wanted = "torch.contiguous_format or torch.channels_last"
            raise _arguments.wrong_type("memory_format", wanted, self.memory_format)
        if self.output is not None and not callable(self.output):
            raise _arguments.wrong_type("output", "a function of a stoker.torch.Batch", self.output)
        if len(set(map(is_stoker_dataset, leaves(dataset)))) > 1:
            raise ArgumentError("a ConcatDataset cannot mix Stoker's datasets with PyTorch's")
        if self.transform is None or is_stoker_steps(self.transform):
            top_level(self.transform or ())
        elif not holds_stoker_datasets(dataset):
            raise ArgumentError(
                "transform= is for Stoker's datasets, or for stoker.ops; give it to this dataset"
            )
        elif not callable(self.transform):
            wanted = "a torchvision transform or a list of steps from stoker.ops"
            raise _arguments.wrong_type("transform", wanted, self.transform)

    def _check_sampler(self, sampler: object) -> None:
        if self.distributed and not isinstance(sampler, DistributedSampler):
            raise ArgumentError(
                "a sampler's indices are final, so distributed=True cannot shard them; "
                "leave out one of the two"
            )

    def _check_batch_size(self, batch_size: int) -> None:
        if isinstance(self.dataset, torch.utils.data.IterableDataset) and self._order.unfinished():
            raise ArgumentError(
                "an IterableDataset has no position to go on from, so its batch size can change "
                "only between epochs; finish this one, or call set_epoch()"
            )
        plan = make_plan(self)
        if plan is not None:
            plan.place(find_device(self.device))
            options = {**plan.options, **_arguments.options(batch_size=batch_size)}
            try_settings(plan.listing, plan.transform, options)

    def _shard(self, dataset: object, shuffle: bool) -> ShardSampler:
        if None in (self.rank, self.world_size) and not in_process_group():
            raise ArgumentError(
                "distributed=True needs torch.distributed.init_process_group() to have been "
                "called, or rank= and world_size="
            )
        rank, world_size = find_ranks(self.rank, self.world_size, (None, None))
        return ShardSampler(dataset, rank, world_size, shuffle, (self.seed or 0) % 2**63, self.pad)

    def _agree(self, **facts: object) -> None:
        if torch.distributed.get_world_size() == 1:
            return
        dataset: Any = self.dataset
        origin = self._find_origin()
        fingerprint = origin.listing.fingerprint() if origin else None
        facts = {
            "the number of samples": len(dataset),
            "the fingerprint of the dataset's relative names and labels": fingerprint,
            **facts,
        }
        self._order.seed = agree(facts, self.seed, self.generator)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    def _find_origin(self) -> Origin | None:
        try:
            self._files = self._files or Parts(self.dataset, None)
        except UntranslatableError:
            return None
        if self._origin is None or self._origin.listing is not self._files.listing:
            self._origin = Origin(self._files.listing)
        return self._origin

    # ---- Passes ----

    def _begin(self) -> tuple[Cursor, _Pass]:
        plan, order = make_plan(self), self._order
        if plan is not None:
            plan.place(find_device(self.device))
        if state := take_state_from_lightning(self):
            epoch = order.told_epoch()
            self.load_state_dict(state)
            order.set_epoch(state["epoch"] if epoch is None else epoch)
        noted = order.noted_epoch() is not None
        cursor = order.begin()
        last_epoch, self._last_epoch = self._last_epoch, cursor.epoch
        if plan is None:
            return cursor, TorchPass(self, order, cursor, _LEAST_CHUNK)

        if plan.random and cursor.epoch == last_epoch and order.sampler_epoch() is not None:
            self._warn_once(
                "the sampler's epoch has not changed, so this pass repeats the last one's order "
                "and augmentation; call sampler.set_epoch() before each epoch"
            )
        # A framework counts from 0 again in each fit() or test(), where PyTorch draws afresh.
        again = noted and last_epoch is not None and cursor.epoch <= last_epoch
        if again and self.seed is None and order.seed is not None:
            order.seed = hash((order.seed, last_epoch)) % 2**63
        # DataLoader draws its workers' seed here. The same draws leave the sampler the same order.
        draws = not cursor.position and (last_epoch is None or not self.persistent_workers)
        if draws or order.seed is None:
            drawn = torch.empty((), dtype=torch.int64).random_(generator=self.generator)
            order.seed = int(drawn) if order.seed is None else order.seed
        limit = max(2 * plan.files.listing.size(), _LEAST_CHUNK)
        batches = Batches(self, plan, order, cursor, limit)
        return cursor, (PythonPass if plan.in_python else DaemonPass)(self, plan, cursor, batches)

    def _open_stream(self, plan: Plan, batch_size: int, rank: int, world_size: int) -> Stream:
        shape = _arguments.options(batch_size=batch_size, rank=rank, world_size=world_size)
        options = {**plan.options, **shape}
        stream = self._stream
        if stream is None or stream.settings != (plan.listing, plan.transform, options):
            stream = self._stream = Stream(plan, options)
        return stream

    def _padded(self, ordinals: NDArray[np.int64], shards: Shards | None) -> NDArray[np.bool_]:
        """Which of this rank's samples, by their number in the epoch, only level the ranks."""
        if shards is None:
            return np.zeros(len(ordinals), np.bool_)
        return np.asarray(ordinals * shards.world_size + shards.rank >= shards.samples)


class _Iterator(Iterator[Any]):
    """Does nothing until its first next(), since frameworks make iterators that they never use."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._pass: tuple[Cursor, _Pass] | None = None
        self._describe: Describer | None = None
        self._delivers = False
        self._over = False  # or a smaller batch size would bring back what drop_last left out

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        if _is_compiling():  # the loop is inside torch.compile, which has nothing to gain here
            return torch.compiler.disable(self._next)()  # type: ignore[no-untyped-call]
        return self._next()

    def _next(self) -> Any:
        if self._over:
            raise StopIteration
        if self._pass is None:
            self._pass = _, steps = self._loader._begin()
            self._delivers = steps.pin or steps.device.type != "cpu"
        loader, (cursor, steps) = self._loader, self._pass
        position = cursor.position
        try:
            step = next(steps)
        except StopIteration:
            self._over = True
            loader._order.finish(cursor)
            raise
        if loader._finish is not None:
            seed = hash((loader._order.seed or 0, cursor.epoch, position, loader._order.ranks()[0]))
            step.batch = loader._finish(step.batch, seed)
        batch = step.batch
        if loader.output is not None:
            self._describe = self._describe or Describer(loader.dataset)
            rank, world_size = loader._order.ranks()
            ordinals = np.arange(len(step.indices)) + len(range(rank, position, world_size))
            batch = loader.output(self._describe(step, loader._padded(ordinals, cursor.shards)))
        return deliver(batch, steps.device, steps.pin) if self._delivers else batch


def own_keywords() -> list[str]:
    parameters = inspect.signature(DataLoader.__init__).parameters.values()
    return [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]


def _torch_dtype(dtype: object) -> torch.dtype | None:
    for each in _DTYPES:
        if dtype in (each, str(each).removeprefix("torch.")):
            return each
    if dtype is not None:
        raise ArgumentError(f"dtype must be one of {', '.join(map(str, _DTYPES))}, not {dtype!r}")
    return None
