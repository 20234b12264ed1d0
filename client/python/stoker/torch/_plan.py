"""Decides who does what. It is asked at each pass, since scripts change their transforms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import IterableDataset, SubsetRandomSampler, default_collate

from .. import _arguments, _native, ops
from .._batch import Batch
from .._errors import ArgumentError, UnsupportedError
from ..ops._base import encode, view_count, walk
from ..ops._mixing import SoftLabels, soft_labels
from ..ops._structure import top_level
from ..ops._translation import Pipeline, UntranslatableError, type_name
from ._annotated import joint_transform, wrapped_kind
from ._bytecode import ByKeyword
from ._collate import with_mixing
from ._datasets import is_stoker_dataset, pillow_accepts_truncated, require_daemon_formats
from ._parts import Parts, leaves
from ._targets import Targets
from ._tensors import output_dtype
from ._transforms import Form, Translation, translate
from ._wrappers import EachView, Fan

LAYOUTS = {torch.contiguous_format: "NCHW", torch.channels_last: "NHWC"}
_CPU = torch.device("cpu")


@dataclass
class Plan:
    """What the daemon is asked for, and what is left to do here."""

    files: Parts
    transform: str
    options: dict[bytes, bytes]
    random: bool
    dtype: torch.dtype
    form: Form
    views: int | None
    rest: list[Any]  # steps that run in Python
    in_python: bool  # they or a collate_fn take the samples one by one
    targets: Targets | None  # those that follow the geometry
    soft_labels: SoftLabels | None  # if the daemon mixes samples
    bare: bool  # a batch is one tensor of images and the listing's labels
    device: torch.device = _CPU  # known only when a pass begins

    @property
    def ragged(self) -> bool:
        return self.options[b"ragged"] == b"true"

    def place(self, device: torch.device) -> None:
        self.device = device
        if not self.in_python:
            self.options.update(_arguments.options(device=device))

    def wrap(self, lent: _native.Batch) -> Batch:
        if self.targets:
            return Batch(lent, self.ragged, self.targets.dataset, self.targets.kinds)
        return Batch(lent, ragged=self.ragged, views=self.views)

    @property
    def listing(self) -> _native.Dataset:
        return (self.targets or self.files).listing

    def batch_targets(self, batch: Batch) -> Any:
        if self.targets:
            return self.targets.of_batch(batch, self.form.mask_dtype)
        targets = self.files.targets(batch)
        if self.soft_labels is None:
            return targets
        return torch.from_numpy(self.soft_labels(targets, *batch._mix))

    def sample_targets(self, batch: Batch) -> list[Any]:
        if self.targets:
            return self.targets.of_samples(batch, self.form.mask_dtype)
        if self.soft_labels:
            return list(self.batch_targets(batch))
        return self.files.sample_targets(batch)


def is_stoker_steps(transform: object) -> bool:
    return isinstance(transform, (list, tuple, ops.Compose))


def make_plan(loader: Any) -> Plan | None:
    """None leaves it all to PyTorch."""
    try:
        return _plan(loader)
    except UntranslatableError as error:
        message = str(error)
    if loader.strict or any(_needs_daemon(loader, leaf) for leaf in leaves(loader.dataset)):
        raise UnsupportedError(f"the daemon cannot serve this loader: {message}")
    for name, differs in [
        ("color", loader.color != "rgb"),
        ("exif_orientation", loader.exif_orientation),
        ("truncated", loader.truncated == "accept" and not pillow_accepts_truncated()),
    ]:
        if differs:
            raise UnsupportedError(f"{name}= needs the daemon, but {message}")
    if loader.output is not None and not _tells_indices(loader):
        raise UnsupportedError(
            "output= needs the indices of each batch, which PyTorch does not tell with an "
            "IterableDataset, batch_size=None or in_order=False"
        )
    if loader.on_error != "raise":
        message += f". Until then on_error={loader.on_error!r} has no effect"
    loader._warn_once(f"PyTorch is running this loader, without the daemon, because {message}")
    return None


def _tells_indices(loader: Any) -> bool:
    iterable = isinstance(loader.dataset, IterableDataset)
    return not iterable and loader.batch_sampler is not None and getattr(loader, "in_order", True)


def _needs_daemon(loader: Any, leaf: Any) -> bool:
    if wrapped_kind(leaf):
        return loader.transform is not None or is_stoker_steps(leaf.transforms)
    if is_stoker_dataset(leaf) and leaf._annotations and loader.targets != ():
        return True
    return is_stoker_steps(_transform_of(loader, leaf))


def _transform_of(loader: Any, leaf: object) -> Any:
    if is_stoker_dataset(leaf):
        return () if loader.transform is None else loader.transform
    own = joint_transform(leaf) if wrapped_kind(leaf) else getattr(leaf, "transform", None)
    if loader.transform is not None and own is not None:
        raise ArgumentError("the dataset and the loader each have a transform=; give only one")
    return own if loader.transform is None else loader.transform


def _plan(loader: Any) -> Plan:
    files = loader._files = Parts(loader.dataset, loader._files)
    if loader.batch_sampler is None:
        raise UntranslatableError("batch_size=None asks for single samples", "give it a size")
    done = _translate_all(loader, files)
    targets = files.moving_targets(loader.targets)
    if done.refusal is not None and (targets or files.files[0].stand_in):
        cause = f"{done.refusal.cause}, and a step in Python could leave the targets behind"
        raise UntranslatableError(cause, done.refusal.remedy)
    mixed = None if targets else with_mixing(done, loader.collate_fn)
    done = mixed or done
    in_python = not mixed and (bool(done.rest) or loader.collate_fn is not default_collate)
    if done.form.dtype is None and not in_python:
        raise UntranslatableError("the transform gives Pillow images", "end it with ToTensor()")
    if done.refusal is not None:
        _report_split(loader, done.refusal, done.rest)
    sampler = getattr(loader.batch_sampler, "sampler", None)
    if loader.on_error == "replace" and isinstance(sampler, SubsetRandomSampler):
        loader._warn_once(
            'on_error="replace" draws from the whole dataset, so a bad file may be replaced '
            "by a sample that the SubsetRandomSampler holds out; load a Subset instead"
        )

    mixing = soft_labels(done.steps)
    made = getattr(torch, done.form.dtype or "uint8")
    dtype = made if in_python else output_dtype(made, loader.dtype)
    layout = "NCHW" if in_python else LAYOUTS[loader.memory_format]
    options = _options(
        loader,
        dtype=dtype if made == torch.float32 else made,
        layout="NHWC" if done.form.channels_last else layout,
        device="cpu" if in_python else loader.device,
        ragged=(in_python and mixing is None) or bool(targets and targets.detects),
        color="gray" if files.files[0].gray else loader.color,
    )
    views = view_count(done.steps)
    buckets = any(isinstance(step, ops.BucketCrop) for step in walk(done.steps))
    return Plan(
        files=files,
        transform=encode(done.steps),
        options=options,
        random=bool(done.rest) or any(step._random for step in walk(done.steps)),
        dtype=dtype,
        form=done.form,
        views=views,
        rest=done.rest,
        in_python=in_python,
        targets=targets,
        soft_labels=mixing,
        bare=files.labelled and not (targets or views or mixing or buckets),
    )


def _options(loader: Any, **chosen: object) -> dict[bytes, bytes]:
    passed_on = "on_error", "compute", "cache", "decode", "exif_orientation", "socket"
    return _arguments.options(
        truncated=loader.truncated or ("accept" if pillow_accepts_truncated() else "error"),
        **{name: getattr(loader, name) for name in passed_on},
        **chosen,
    )


def _translate_all(loader: Any, parts: Parts) -> Translation:
    """The one pipeline that the transforms of all the parts amount to."""
    gray = parts.files[0].gray
    if any(files.gray != gray for files in parts.files):
        raise UntranslatableError("the ConcatDataset mixes grey and colour", "use stoker.concat")
    transforms = [_transform_of(loader, dataset) for dataset in parts.datasets]
    if not all(map(is_stoker_steps, transforms)):
        for files in parts.files:
            require_daemon_formats(files)
    first, *others = (_translate(loader, transform, gray) for transform in transforms)
    if any((t.steps, t.form, t.rest) != (first.steps, first.form, first.rest) for t in others):
        raise UntranslatableError(
            "the parts of the ConcatDataset have different transforms", "give them all the same"
        )
    return first


def _translate(loader: Any, transform: object, gray: bool) -> Translation:
    if not is_stoker_steps(transform):
        return translate(transform, Pipeline(gray=gray))
    steps, dtype = top_level(transform), str(loader.dtype or torch.float32).removeprefix("torch.")
    return Translation(steps, Form(dtype, views=list if view_count(steps) else None), [])


def _report_split(loader: Any, refusal: UntranslatableError, rest: list[Any]) -> None:
    if loader.strict:
        raise refusal  # make_plan() words it
    workers = loader.num_workers
    place = f"{workers} worker processes" if workers > 1 else "one worker process"
    loader._warn_once(
        f"the transform is split before {_first_name(rest)}, and the rest runs in "
        f"{place if workers else 'this process (num_workers=0)'}, because {refusal}"
    )


def _first_name(steps: list[Any]) -> str:
    step = steps[0]
    if type(step) in (Fan, EachView):
        return _first_name([each for branch in step.branches for each in branch] + steps[1:])
    return type_name(step.step if type(step) is ByKeyword else step)
