"""timm's strings for policies, such as "rand-m9-mstd0.5-inc1"."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._arguments import text
from ..._errors import ArgumentError
from ._policies import AugmentOp, AugMixAugment, AutoAugment, RandAugment
from ._tables import AUGMIX_OPS, AUTO_POLICIES, NAMED_RAND_OPS, RAND_OPS


def _read(config: str, heads: Sequence[str], **defaults: Any) -> tuple[str, dict[str, Any]]:
    """The first section, and the settings. Each is read as the type of its default."""
    head, *sections = text("config_str", config).split("-")
    if head not in heads:
        raise ArgumentError(f"{config!r} must start with {' or '.join(heads)}")
    settings = dict(defaults)
    for section in sections:
        match = re.fullmatch(r"(t|\D+)(.+)", section)
        try:
            key, value = match.groups() if match else ("", "")
            settings[key] = type(defaults[key])(value)
        except (KeyError, ValueError):
            cause = f"each section is one of {', '.join(defaults)}, followed by its value"
            raise ArgumentError(f"cannot read {section!r} in {config!r}: {cause}") from None
    return head, settings


def _named_ops(name: str, increasing: bool) -> Sequence[str] | dict[str, float]:
    if not name:
        return RAND_OPS.format("Increasing" if increasing else "").split()
    if name not in NAMED_RAND_OPS:
        raise ArgumentError(f"transforms must be {' or '.join(NAMED_RAND_OPS)}, not {name!r}")
    ops = [each.partition(":") for each in NAMED_RAND_OPS[name].split()]
    return {op: float(weight) for op, _, weight in ops} if ops[0][2] else [op for op, _, _ in ops]


def rand_augment_transform(
    config_str: str,
    hparams: Mapping[str, Any] | None = None,
    transforms: str | Sequence[str] | Mapping[str, float] | None = None,
) -> RandAugment:
    """Reads "rand" and any of the sections m, n, p, mstd, mmax, inc and t."""
    _, given = _read(config_str, ["rand"], m=10, n=2, p=0.5, mstd=0.0, mmax=0, inc=0, t="")
    deviation = math.inf if given["mstd"] > 100 else given["mstd"]
    hparams = {
        "magnitude_std": deviation,
        "magnitude_max": given["mmax"] or None,
        **(hparams or {}),
    }
    if not transforms or isinstance(transforms, str):
        transforms = _named_ops(str(transforms or given["t"]), given["inc"])
    weights = None
    if isinstance(transforms, Mapping):
        weights = [weight / (sum(transforms.values()) or 1) for weight in transforms.values()]
    ops = [AugmentOp(name, given["p"], given["m"], hparams) for name in transforms]
    return RandAugment(ops, given["n"], weights)


def auto_augment_transform(
    config_str: str, hparams: Mapping[str, Any] | None = None
) -> AutoAugment:
    """Reads "original", "originalr", "v0", "v0r" or "3a", and perhaps the section mstd."""
    name, given = _read(config_str, list(AUTO_POLICIES), mstd=0.0)
    hparams = {"magnitude_std": given["mstd"], **(hparams or {})}

    def op_of(words: str) -> AugmentOp:
        op, prob, magnitude = words.split()
        return AugmentOp(op, float(prob), int(magnitude), hparams)

    lines = AUTO_POLICIES[name].strip().splitlines()
    return AutoAugment([[op_of(words) for words in line.split(",")] for line in lines])


def augment_and_mix_transform(
    config_str: str, hparams: Mapping[str, Any] | None = None
) -> AugMixAugment:
    """Reads "augmix" and any of the sections m, w, d, a, b and mstd."""
    _, given = _read(config_str, ["augmix"], m=3, w=3, d=-1, a=1.0, b=0, mstd=math.inf)
    hparams = {"magnitude_std": given["mstd"], **(hparams or {})}
    ops = [AugmentOp(name, 1, given["m"], hparams) for name in AUGMIX_OPS.split()]
    return AugMixAugment(ops, given["a"], given["w"], given["d"], bool(given["b"]))
