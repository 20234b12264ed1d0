"""Lets a rank run training steps without the others.

A rank that runs out of memory leaves its step at a point that the others cannot know. They would
wait for ever in the next collective, or pair it with a different one. So there must be none.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import torch
from torch.nn.parallel import DistributedDataParallel

from .._errors import UnsupportedError
from ._order import in_process_group

_COLLECTIVE = re.compile("reduce|gather|scatter|broadcast|barrier|all_?to_?all|send|recv")

# With these, DistributedDataParallel works in hooks that its forward() does not control.
_HOOKED = {
    "static_graph": "static_graph=True",
    "mixed_precision": "mixed_precision",
    "_use_python_reducer": "the Python reducer",
}


def _forward_alone(wrapper: Any, *inputs: Any, **keywords: Any) -> Any:
    """The reducer hears of no forward pass, so it ignores the backward pass and keeps its state."""
    for attribute, option in _HOOKED.items():
        if getattr(wrapper, attribute, None):
            raise UnsupportedError(
                f"DistributedDataParallel with {option} cannot run without the other ranks; "
                "call find_batch_size before wrapping the model"
            )
    if wrapper.device_ids:
        (inputs,), (keywords,) = wrapper.to_kwargs(inputs, keywords, wrapper.device_ids[0])
    return wrapper._run_ddp_forward(*inputs, **keywords)


def _refuse(*arguments: object, **keywords: object) -> NoReturn:
    raise UnsupportedError(
        "the step communicates with other ranks, which would hang once one of them runs out of "
        "memory; give find_batch_size a step without that call"
    )


@contextlib.contextmanager
def _replaced(owner: type, name: str, method: object) -> Iterator[None]:
    own = vars(owner)[name]
    setattr(owner, name, method)
    try:
        yield
    finally:
        setattr(owner, name, own)


@contextlib.contextmanager
def alone() -> Iterator[None]:
    """It changes classes, since a step may use wrappers and groups that we were not given."""
    with contextlib.ExitStack() as stack:
        if in_process_group() and torch.distributed.get_world_size() > 1:
            plain_norm = torch.nn.BatchNorm2d.forward
            stack.enter_context(_replaced(DistributedDataParallel, "forward", _forward_alone))
            stack.enter_context(_replaced(torch.nn.SyncBatchNorm, "forward", plain_norm))
            group = torch.distributed.ProcessGroup
            for name in filter(_COLLECTIVE.search, list(vars(group))):
                if not name.startswith("__"):
                    stack.enter_context(_replaced(group, name, _refuse))
        yield
