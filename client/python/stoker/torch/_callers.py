"""Two things that frameworks do in silence. They offer no hook, so only the call stack tells."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

_FIT_LOOPS = "lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop"


def _frames_of(*modules: str) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_globals.get("__name__") in modules:
            yield frame
        frame = frame.f_back


def accelerate_is_copying() -> bool:
    """Whether it is building a plain DataLoader from a loader's attributes."""
    copiers = "prepare_data_loader", "skip_first_batches"
    return any(frame.f_code.co_name in copiers for frame in _frames_of("accelerate.data_loader"))


def take_state_from_lightning(loader: object) -> Any:
    """The loader's state in the checkpoint that Lightning resumes from, if it has not passed it on.

    It does not once `estimated_stepping_batches` has made it set up the loaders early.
    """
    for frame in _frames_of(*_FIT_LOOPS):
        loop = frame.f_locals.get("self")
        states = getattr(loop, "_combined_loader_states_to_load", [])
        loaders = getattr(getattr(loop, "_combined_loader", None), "flattened", [])
        stateful = [each for each in loaders if hasattr(each, "load_state_dict")]
        for number, each in enumerate(stateful if len(stateful) == len(states) else []):
            if each is loader:
                state, states[number] = states[number], None
                return state
    return None
