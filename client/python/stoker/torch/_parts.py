"""Sees through Subset and ConcatDataset, to the datasets that hold the samples."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset, default_collate

from .. import _native
from .._batch import Batch
from .._datasets import columns
from .._datasets.columns import Indices
from .._datasets.views import as_indices
from .._errors import Error
from ..ops._translation import UntranslatableError
from ._datasets import Files, is_stoker_dataset, list_files
from ._targets import Targets, find_targets


def leaves(dataset: Any) -> list[Any]:
    """The datasets inside all the wrappers, each once."""
    if type(dataset) is Subset:
        return leaves(dataset.dataset)
    if type(dataset) is ConcatDataset:
        return list({id(leaf): leaf for part in dataset.datasets for leaf in leaves(part)}.values())
    return [dataset]


def holds_stoker_datasets(dataset: Any) -> bool:
    return all(map(is_stoker_dataset, leaves(dataset)))


def replace_leaves(dataset: Any, replace: Callable[[Any], Any]) -> Any:
    """The same wrappers around other datasets."""
    if type(dataset) is Subset:
        return Subset(replace_leaves(dataset.dataset, replace), dataset.indices)
    if type(dataset) is ConcatDataset:
        return ConcatDataset([replace_leaves(part, replace) for part in dataset.datasets])
    return replace(dataset)


def _locate(dataset: Any, starts: dict[int, int]) -> Indices:
    """Where each sample lies, among the samples of all the leaves in turn."""
    if type(dataset) is Subset:
        inner = _locate(dataset.dataset, starts)
        try:
            return inner[as_indices("its indices", dataset.indices, len(inner))]
        except Error as error:
            raise UntranslatableError(f"in a Subset, {error}", "correct its indices") from None
    if type(dataset) is ConcatDataset:
        found = [_locate(part, starts) for part in dataset.datasets]
        if np.cumsum([len(each) for each in found]).tolist() != list(dataset.cumulative_sizes):
            raise UntranslatableError("a ConcatDataset's parts have changed size", "make it anew")
        return np.concatenate(found)
    return np.arange(len(dataset)) + starts[id(dataset)]


def places_of(dataset: Any) -> Indices:
    """The same, for leaves that have not been listed."""
    found = leaves(dataset)
    return _locate(dataset, dict(zip(map(id, found), np.cumsum([0, *map(len, found)]).tolist())))


class Parts:
    """A dataset's samples at one moment. What has not changed since `previous` is reused."""

    def __init__(self, dataset: Any, previous: Parts | None) -> None:
        self.datasets = leaves(dataset)
        known = dict(zip(map(id, previous.datasets), previous.files)) if previous else {}
        self.files: list[Files] = [list_files(leaf, known.get(id(leaf))) for leaf in self.datasets]
        self._starts = np.cumsum([0, *(files.listing.size() for files in self.files)])
        self._readers = list(map(_target_reader, self.datasets, self.files))
        self.labelled = not any(self._readers)  # the listing's labels are the targets
        self._places: Indices | None = None
        self.listing: _native.Dataset = self.files[0].listing
        if dataset is not self.datasets[0]:
            self._join(dataset, previous)
        self._moving: dict[object, Targets | None] = {}
        if previous and previous.listing is self.listing and previous.files == self.files:
            self._moving = previous._moving

    def moving_targets(self, chosen: tuple[str, ...] | None) -> Targets | None:
        """The targets that follow the geometry, if there are any."""
        if chosen not in self._moving:
            self._moving = {chosen: find_targets(self.files, self._places, chosen)}
        return self._moving[chosen]

    def _join(self, dataset: Any, previous: Parts | None) -> None:
        self._places = _locate(dataset, dict(zip(map(id, self.datasets), self._starts.tolist())))
        if len(self._places) == 0:
            raise UntranslatableError("the dataset is empty", "give it samples")
        if (
            previous
            and previous.files == self.files
            and previous._places is not None
            and np.array_equal(previous._places, self._places)
        ):
            self.listing = previous.listing
            return
        if len(self.files) > 1:
            self.listing = _native.Dataset.concatenate(*(files.listing for files in self.files))
        self.listing = self.listing.select(self._places.tobytes())

    def locate(self, batch: Batch) -> list[tuple[int, int]]:
        """For each sample, which of `datasets` has it, and at what index."""
        places = batch.indices if self._places is None else self._places[batch.indices]
        owners = np.searchsorted(self._starts, places, side="right") - 1
        return list(zip(owners.tolist(), (places - self._starts[owners]).tolist()))

    def targets(self, batch: Batch) -> Any:
        """What default_collate makes of the samples' targets."""
        if self.labelled:
            return torch.from_numpy(batch.labels)
        return default_collate(self.sample_targets(batch))

    def sample_targets(self, batch: Batch) -> list[Any]:
        """Each sample's target, after its part's target_transform."""
        targets = []
        for (owner, index), label in zip(self.locate(batch), batch.labels.tolist()):
            reader = self._readers[owner]
            targets.append(reader(index, label) if reader else label)
        return targets


def _target_reader(dataset: Any, files: Files) -> Callable[[int, int], Any] | None:
    """Finds a target from an index and the listing's label. None if that label is the target."""
    if is_stoker_dataset(dataset):
        column = dataset._label_column()
        if column is None:
            return None
        return lambda index, _: columns.take(column, np.array([index]))[0]
    transform = getattr(dataset, "target_transform", None)
    samples = files.samples
    if files.plain or samples is None:
        return None if transform is None else lambda _, label: transform(label)
    if transform is None:
        return lambda index, _: samples[index][1]
    return lambda index, _: transform(samples[index][1])
