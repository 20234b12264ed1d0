"""libstoker's symbols, prototypes, constants, structures and options, and a program that was built
against the release's own header."""

from __future__ import annotations

import ctypes
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import helpers
from rig import HERE, IMAGES, Rig, lost_facts, output, read_facts, write_facts

HEADER = helpers.SOURCE / "client" / "stoker.h"


def _library() -> Path:
    assert helpers.BUILD
    (path,) = helpers.BUILD.glob("libstoker.so.[0-9]")
    return path


def _symbols() -> Iterator[str]:
    yield from re.findall(r"Library (soname: .*)", output("readelf", "-d", _library()))
    for line in output("nm", "-D", "--defined-only", _library()).splitlines():
        # A version that is no longer the default still serves old programs.
        yield "symbol " + line.split()[-1].replace("@@", "@")


def _prototypes(scratch: Path) -> Iterator[str]:
    """As the compiler spells them, without the parameters' names."""
    output("gcc", "-fsyntax-only", "-aux-info", scratch / "prototypes", "-xc", HEADER)
    for prototype in re.findall(r"extern (.*\bstoker_.*);", (scratch / "prototypes").read_text()):
        yield f"function {prototype}"


def _values(scratch: Path) -> list[str]:
    """Constants and layouts, as a program that includes the header sees them."""
    text = output("gcc", "-E", "-P", "-dD", HEADER)
    text = re.sub(r"#define STOKER_(H|\w*VERSION\w*)\b.*", "", text)
    facts = [(f"constant {name} is", name) for name in set(re.findall(r"\bSTOKER_\w+", text))]
    for name, body in re.findall(r"struct (stoker_\w+) {(.*?)}", text, re.DOTALL):
        facts.append((f"struct {name} has size", f"sizeof(struct {name})"))
        for declaration in body.split(";")[:-1]:
            kind, members = re.split(r"(?=\b\w+(?:,|$))", declaration.strip(), maxsplit=1)
            facts += [
                (f"struct {name} has {kind}{each} at", f"offsetof(struct {name}, {each})")
                for each in members.split(", ")
            ]
    lines = "".join(f'printf("{fact} %lld\\n", (long long){value});' for fact, value in facts)
    program = f'#include <stdio.h>\n#include "{HEADER}"\nint main(void) {{ {lines} }}'
    output("gcc", "-xc", "-", "-o", scratch / "values", input=program)
    return output(scratch / "values").splitlines()


def _facts(scratch: Path) -> list[str]:
    return [*_symbols(), *_prototypes(scratch), *_values(scratch)]


def _options() -> Iterator[str]:
    table = (helpers.SOURCE / "client" / "lib" / "options.c").read_text()
    for name, rest in re.findall(
        r"{OPTION\((\w+)\), (.*)}", table.replace("BOOLEAN", '"false|true"')
    ):
        choices = re.search(r'choices = "(.*)"', rest)
        other = "cpu|cuda|cuda:1" if name == "device" else "1"
        yield from (f"{name}={value}" for value in (choices[1] if choices else other).split("|"))


def _refused(options: list[str]) -> list[str]:
    library = ctypes.CDLL(str(_library()))
    library.stoker_options_new.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(library.stoker_options_new())
    refused = [
        each for each in options if library.stoker_options_set(handle, *each.encode().split(b"="))
    ]
    library.stoker_options_free(handle)
    return [f"refused: the option {each}" for each in refused]


def _run_client(folder: Path, rig: Rig) -> str:
    rig.start_daemon()
    linking = [_library(), f"-Wl,-rpath,{helpers.BUILD}", "-Wl,-z,now"]
    output("gcc", "-I", folder, HERE / "client.c", *linking, "-o", rig.scratch / "client")
    return output(rig.scratch / "client", IMAGES)


def record(folder: Path, rig: Rig) -> None:
    write_facts(folder / "c_abi.txt", _facts(rig.scratch))
    write_facts(folder / "c_options.txt", _options())
    shutil.copy(HEADER, folder)
    (folder / "c_client.txt").write_text(_run_client(folder, rig))


def check(folder: Path, rig: Rig) -> list[str]:
    printed = _run_client(folder, rig).splitlines()
    return [
        *lost_facts(folder / "c_abi.txt", _facts(rig.scratch)),
        *_refused(read_facts(folder / "c_options.txt")),
        *lost_facts(folder / "c_client.txt", printed),
    ]
