"""timm's create_loader, served by the daemon."""

from __future__ import annotations

import copy
import functools
import inspect
import random
from typing import Any

import timm.data
import torch
from timm.data.loader import PrefetchLoader, fast_collate
from timm.data.mixup import FastCollateMixup

from ._datasets import is_stoker_dataset, is_timm_folder
from ._loader import DataLoader, own_keywords
from ._plain import worker_arguments
from ._samples import generators_kept

__all__ = ["create_loader"]

_TIMM = inspect.signature(timm.data.create_loader)
_ADDED = [name for name in own_keywords() if name not in (*_TIMM.parameters, "transform", "pad")]


def create_loader(*args: Any, **kwargs: Any) -> DataLoader:
    """Takes the arguments of timm.data.create_loader, and yields what its loader would.

    It also takes the keywords of stoker.torch.DataLoader that timm has no word for, such as
    `strict` and `cache`. As timm's dataset goes on after a bad file, `on_error` is "replace" there.
    """
    options = {name: kwargs.pop(name) for name in _ADDED if name in kwargs}
    given = _TIMM.bind(*args, **kwargs).arguments
    dataset = given["dataset"]
    if is_stoker_dataset(dataset):
        given["dataset"] = copy.copy(dataset)  # timm stores the transform in it
    elif is_timm_folder(dataset):
        options.setdefault("on_error", "replace")
    # The daemon outlives an epoch anyway, which is all that the other kind of loader is for.
    theirs = timm.data.create_loader(**{**given, "use_multi_epochs_loader": False})
    prefetcher = theirs if isinstance(theirs, PrefetchLoader) else None
    plain: Any = prefetcher.loader if prefetcher else theirs

    options.update(worker_arguments(plain))
    if is_stoker_dataset(dataset) and plain.dataset is given["dataset"]:
        options["transform"] = plain.dataset.transform
    else:
        dataset = plain.dataset
    if plain.collate_fn is fast_collate and not given.get("num_aug_splits"):
        del options["collate_fn"]  # it only stacks the images
    order = ["batch_size", "sampler", "drop_last"] if plain.batch_size else ["batch_sampler"]
    if isinstance(dataset, torch.utils.data.IterableDataset):
        order.remove("sampler")
    options.update({name: getattr(plain, name) for name in order})
    if prefetcher is None:
        return DataLoader(dataset, **options)
    device = prefetcher.device if prefetcher.is_cuda else "cpu"
    return _Prefetching(dataset, device=device, prefetcher=prefetcher, **options)


create_loader.__signature__ = _TIMM  # type: ignore[attr-defined]


class _Prefetching(DataLoader):
    """In the place of timm's PrefetchLoader. The daemon is what runs ahead."""

    def __init__(self, *args: Any, prefetcher: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.prefetcher = prefetcher
        self._finish = functools.partial(_normalize, prefetcher)

    @property
    def mixup_enabled(self) -> bool:
        return bool(getattr(self.collate_fn, "mixup_enabled", False))

    @mixup_enabled.setter
    def mixup_enabled(self, enabled: bool) -> None:
        if isinstance(self.collate_fn, FastCollateMixup):
            self.collate_fn.mixup_enabled = enabled


def _signature_with_prefetcher() -> inspect.Signature:
    """Lightning rebuilds a loader from the attributes that its signature names."""
    *named, rest = inspect.signature(DataLoader.__init__).parameters.values()
    prefetcher = inspect.Parameter("prefetcher", inspect.Parameter.KEYWORD_ONLY)
    return inspect.Signature([*named, prefetcher, rest])


_Prefetching.__init__.__signature__ = _signature_with_prefetcher()  # type: ignore[attr-defined]


def _normalize(prefetcher: Any, batch: Any, seed: int) -> Any:
    """What `prefetcher` would do to a batch of levels."""
    images, labels = batch
    images = images.to(prefetcher.device).to(prefetcher.img_dtype)
    images.sub_(prefetcher.mean).div_(prefetcher.std)
    if prefetcher.random_erasing is not None:
        images = _erase(prefetcher.random_erasing, images, seed)
    labels = labels.long() if labels.ndim == 1 else labels
    return images, labels if prefetcher.is_cuda else labels.to(prefetcher.device)


def _erase(step: Any, images: torch.Tensor, seed: int) -> Any:
    """With generators of its own, so that a resumed run erases the same."""
    gpus = [images.device.index] if images.is_cuda else []
    with generators_kept(), torch.random.fork_rng(devices=gpus):
        random.seed(seed)
        for generator in [
            torch.default_generator,
            *(torch.cuda.default_generators[n] for n in gpus),
        ]:
            generator.manual_seed(seed)
        return step(images)
