"""Steps that mix each sample with another of its batch, and the soft labels that they lead to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arguments import integer, real
from .._errors import ArgumentError
from ._base import Operation, walk
from ._translation import V2, Pipeline, refuse, translates
from ._values import add_on_values

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class SoftLabels:
    """Mixes a batch's labels by the partners and weights that the daemon sends."""

    num_classes: int | None
    smoothing: float = 0.0
    multi_label: bool = False

    def __post_init__(self) -> None:
        if self.num_classes is not None and integer("num_classes", self.num_classes) < 1:
            raise ArgumentError(f"num_classes must be positive, not {self.num_classes}")
        if not 0 <= self.smoothing <= 1:
            raise ArgumentError(f"label_smoothing must be from 0 to 1, not {self.smoothing}")

    def __call__(self, labels: Any, partners: NDArray[np.int64], weights: Floats) -> Floats:
        labels = np.asarray(labels)
        if labels.ndim == 1 and labels.dtype.kind in "iu" and not self.multi_label:
            return self._of_classes(labels, partners, weights)
        rows = self._rows(labels)
        return rows * weights[:, :1] + rows[partners] * weights[:, 1:]

    def _of_classes(self, labels: Any, partners: NDArray[np.int64], weights: Floats) -> Floats:
        """As mixing one-hot rows would, without making them."""
        if self.num_classes is None:
            raise ArgumentError("mixing labels that are class numbers needs num_classes")
        outside = labels[(labels < 0) | (labels >= self.num_classes)]
        if len(outside):
            raise ArgumentError(f"label {outside[0]} is outside num_classes={self.num_classes}")
        low = self.smoothing / self.num_classes
        off, on = weights * np.float32(low), weights * np.float32(1 - self.smoothing + low)
        soft = np.empty((len(labels), self.num_classes), np.float32)
        soft[:] = off[:, :1] + off[:, 1:]
        rows, others = np.arange(len(labels)), labels[partners]
        soft[rows, others] = off[:, 0] + on[:, 1]
        soft[rows, labels] = on[:, 0] + np.where(labels == others, on[:, 1], off[:, 1])
        return soft

    def _rows(self, labels: Any) -> Floats:
        width = labels.shape[1] if labels.ndim == 2 and labels.dtype.kind in "biuf" else None
        if width is None or self.num_classes not in (None, width):
            raise ArgumentError(
                f"labels of {labels.dtype} {labels.shape} cannot be mixed: each must be a row of "
                "num_classes numbers or, without multi_label, a class number"
            )
        if self.smoothing and not self.multi_label:
            raise ArgumentError("smoothing labels that are rows needs multi_label=True")
        rows: Floats = labels.astype(np.float32)
        return rows * np.float32(1 - self.smoothing) + np.float32(self.smoothing / 2)


class Mixing(Operation):
    """The base of such steps. What concerns only labels stays in the client."""

    _random = True
    _takes_floats = True
    _label_fields = ("num_classes", "label_smoothing", "multi_label")

    def _soft_labels(self) -> SoftLabels:
        return SoftLabels(*(vars(self)[name] for name in self._label_fields if name in vars(self)))

    def _message(self) -> dict[str, Any]:
        fields = self._fields().items()
        return {self._name: {k: value for k, value in fields if k not in self._label_fields}}


class _ByBeta(Mixing):
    def __init__(self, *, alpha: float = 1.0, num_classes: int | None = None) -> None:
        self.alpha = real("alpha", alpha)
        self.num_classes = num_classes
        self._soft_labels()


class MixUp(_ByBeta):
    """Blends each sample with the one before it. It goes last, and labels become soft."""

    _name = "mix_up"


class CutMix(_ByBeta):
    """Gives each sample a box of the one before it. It goes last, and labels become soft."""

    _name = "cut_mix"


def soft_labels(steps: Sequence[Operation]) -> SoftLabels | None:
    """None if no step mixes samples."""
    found = {step._soft_labels() for step in walk(steps) if isinstance(step, Mixing)}
    if len(found) > 1:
        raise ArgumentError("the steps that mix samples differ in num_classes or smoothing")
    return found.pop() if found else None


# ---- Translation ----


@translates("MixUp", V2)
@translates("CutMix", V2)
def _mix(pipeline: Pipeline, step: Any) -> None:
    if getattr(step._labels_getter, "__name__", "") != "_find_labels_default_heuristic":
        raise refuse(step, "has a labels_getter", "leave that out")
    kind = MixUp if type(step).__name__ == "MixUp" else CutMix
    ours = kind(alpha=step.alpha, num_classes=step.num_classes)
    add_on_values(pipeline, step, ours, levels=kind is CutMix)
