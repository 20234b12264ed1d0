"""The Python package's public names, their bases, and their parameters and defaults."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rig import Rig, lost_facts, read_facts, write_facts

MODULES = [
    "stoker",
    "stoker.ops",
    "stoker.ops.albumentations",
    "stoker.ops.timm",
    "stoker.recipes",
    "stoker.torch",
    "stoker.torch.timm",
]
PROTOCOLS = ["init", "iter", "next", "len", "getitem", "enter", "add", "array", "dlpack"]
SPECIAL = [f"__{name}__" for name in [*PROTOCOLS, "dlpack_device"]]
MADE_BY_STOKER = ["stoker.Batch", "stoker.Dataset", "stoker.Tensor", "stoker.ops.Operation"]


def _is_literal(value: object) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(_is_literal, value))
    return value is None or type(value) in (bool, int, float, str)


def _parameters(name: str, function: Any) -> Iterator[str]:
    """A line for each function, of all that it takes, and one more of what it needs."""
    parameters = inspect.signature(function).parameters.values()
    needed = []
    for place, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name} takes any {'keyword' if each.kind == each.VAR_KEYWORD else 'number'}"
        elif each.name not in ("self", "cls"):
            if each.kind != each.KEYWORD_ONLY:
                yield f"{name} takes {each.name} in place {place}"
            if each.kind != each.POSITIONAL_ONLY:
                yield f"{name} takes {each.name}="
            if each.default is each.empty:
                needed.append(each.name)
            else:
                default = repr(each.default) if _is_literal(each.default) else "..."
                yield f"{name} defaults to {each.name}={default}"
    yield " ".join([name, "needs", *needed])


def _is_ours(value: object) -> bool:
    return getattr(value, "__module__", "").partition(".")[0] == "stoker"


def _class(name: str, value: type, exported: list[object]) -> Iterator[str]:
    for base in value.__mro__[1:-1]:
        if _is_ours(base):
            public = any(base is each for each in exported)
        else:
            public = not base.__name__.startswith("_") and base.__module__ not in ("abc", "typing")
        if public:
            yield f"{name} is a {base.__module__.partition('.')[0]} {base.__name__}"
    ours = [base for base in value.__mro__ if _is_ours(base)]
    members = {each for base in ours for each in vars(base)}
    for member in members - ({"__init__"} if name in MADE_BY_STOKER else set()):
        if not member.startswith("_") or member in SPECIAL:
            yield f"{name}.{member} exists"
            if inspect.isroutine(found := getattr(value, member)) and _is_ours(found):
                yield from _parameters(f"{name}.{member}", found)


def _public(module: types.ModuleType) -> list[str]:
    if hasattr(module, "__all__"):
        return list(module.__all__)
    return [name for name, value in vars(module).items() if name[0] != "_" and _is_ours(value)]


def _facts() -> Iterator[str]:
    modules = map(importlib.import_module, filter(importlib.util.find_spec, MODULES))
    exported = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in modules
        for name in _public(module)
    }
    for path, value in exported.items():
        yield f"{path} exists"
        if isinstance(value, type):
            yield from _class(path, value, list(exported.values()))
        elif callable(value):
            yield from _parameters(path, value)


def _needs(facts: list[str]) -> dict[str, set[str]]:
    return {words[0]: set(words[2:]) for words in map(str.split, facts) if words[1] == "needs"}


def record(folder: Path, rig: Rig) -> None:
    write_facts(folder / "python_api.txt", _facts())


def check(folder: Path, rig: Rig) -> list[str]:
    """What a function needs is the one thing that may shrink, and may not grow."""
    path, facts = folder / "python_api.txt", list(_facts())
    then, now = _needs(read_facts(path)), _needs(facts)
    lost = [line for line in lost_facts(path, facts) if line.split()[2] != "needs"]
    grown = [(name, now[name] - then[name]) for name in then if name in now]
    return lost + [f"{name} now needs {each}" for name, more in grown for each in sorted(more)]
