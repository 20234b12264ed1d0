"""What a saved state says about its dataset. libstoker writes that, and explains a difference."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from .. import _arguments, _native

_MEMBERS = "fingerprint", "samples", "labels"


class Origin:
    def __init__(self, listing: _native.Dataset) -> None:
        self.listing = listing
        with self._idle_loader() as loader:
            self._blank: dict[str, Any] = json.loads(loader.save())

    def _idle_loader(self) -> contextlib.closing[_native.Loader]:
        """It never connects."""
        options = _arguments.options(batch_size=1)
        return contextlib.closing(_native.Loader(self.listing, "[]", options))

    def members(self) -> dict[str, Any]:
        return {name: self._blank[name] for name in _MEMBERS}

    def check(self, state: Mapping[str, Any]) -> None:
        """Raises if `state` is of another dataset."""
        if state.get("fingerprint") not in (None, self._blank["fingerprint"]):
            theirs = {**self._blank, **{name: state.get(name) for name in _MEMBERS}}
            with self._idle_loader() as loader:
                loader.load(json.dumps(theirs, default=str))
