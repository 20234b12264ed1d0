"""The fields and values of the .proto files. Names count too: a transform's JSON uses them."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import helpers
import wire
from rig import Rig, lost_facts, output, write_facts

# The numbers here and below are those of protobuf's descriptor.proto.
TYPES = {1: "double", 2: "float", 3: "int64", 4: "uint64", 5: "int32", 8: "bool", 9: "string"}
TYPES |= {12: "bytes", 13: "uint32"}
REPEATED = 3


def _children(parent: dict[int, Any], field: int) -> Iterator[tuple[str, dict[int, Any]]]:
    for data in parent.get(field, []):
        child = wire.decode(data)
        yield child[1][0].decode(), child


def _enums(scope: str, parent: dict[int, Any], field: int) -> Iterator[str]:
    for name, enum in _children(parent, field):
        for value_name, value in _children(enum, 2):
            yield f"{scope}.{name}: {value_name} = {value[2][0]}"


def _messages(scope: str, parent: dict[int, Any], field: int) -> Iterator[str]:
    for name, message in _children(parent, field):
        yield f"{scope}.{name}"
        for field_name, each in _children(message, 2):
            kind = each[6][0].decode()[1:] if 6 in each else TYPES.get(each[5][0], each[5][0])
            label = "repeated " if each[4] == [REPEATED] else "oneof " if 9 in each else ""
            yield f"{scope}.{name}: {label}{kind} {field_name} = {each[3][0]}"
        yield from _messages(f"{scope}.{name}", message, 3)
        yield from _enums(f"{scope}.{name}", message, 4)


def _facts(scratch: Path) -> Iterator[str]:
    compiler = shutil.which("protoc-c") or "protoc"
    files = sorted((helpers.SOURCE / "proto").rglob("*.proto"))
    output(compiler, f"-I{helpers.SOURCE}", f"--descriptor_set_out={scratch}/schema", *files)
    for _, file in _children(wire.decode((scratch / "schema").read_bytes()), 1):
        yield from _messages(file[2][0].decode(), file, 4)
        yield from _enums(file[2][0].decode(), file, 5)


def record(folder: Path, rig: Rig) -> None:
    write_facts(folder / "schema.txt", _facts(rig.scratch))


def check(folder: Path, rig: Rig) -> list[str]:
    return lost_facts(folder / "schema.txt", _facts(rig.scratch))
