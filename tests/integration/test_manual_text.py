"""What the manual names exists: pages, files, Python names, verbs, flags and messages."""

import functools
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import helpers
import manual
from helpers import SOURCE

PAGES = list(manual.PAGES.values())


def quoted(pattern):
    """Each match at the start of a quotation, with its page's name."""
    pairs = [(path.name, re.match(pattern, span)) for path in PAGES for span in manual.quoted(path)]
    found = {(page, match[0]) for page, match in pairs if match}
    assert found
    return sorted(found)


@functools.cache
def sources():
    """The product's text, with the pieces of each long string joined."""
    paths = [path for top in ("client", "daemon", "proto") for path in (SOURCE / top).rglob("*")]
    text = "".join(path.read_text() for path in paths if path.suffix in (".c", ".h", ".py"))
    return re.sub(r"""["']\s*\n\s*f?["']""", "", text).replace('\\"', '"')


def test_links_lead_somewhere():
    broken = []
    for path in PAGES:
        for link in manual.links(path):
            name, _, anchor = link.partition("#")
            target = path.parent / name if name else path
            if not target.exists() or (anchor and anchor not in manual.anchors(target)):
                broken.append(f"{path.name}: {link}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {SOURCE / link for link in manual.links(manual.PAGES["README"])}
    assert set(PAGES) - listed == {manual.PAGES["README"]}


def test_the_source_names_only_pages_that_exist():
    names = set(re.findall(r"docs/([-\w]+)\.md", sources()))
    assert names and names <= set(manual.PAGES)


def test_paths_exist():
    paths = quoted(r"(\.ci|client|daemon|docs|kernels|proto|systemd|tests)/[-\w./]*")
    assert [each for each in paths if not (SOURCE / each[1]).exists()] == []


def test_python_names_exist():
    for _, name in quoted(r"(stoker|ops)(\.\w+)+"):
        if name not in ("stoker.h", "stoker.proto", "stoker.socket", "stoker.libs"):
            pkgutil.resolve_name(name if name.startswith("stoker") else f"stoker.{name}")


def test_variables_exist():
    scripts = [*SOURCE.glob(".ci/*.sh"), *SOURCE.glob("tests/**/*.py")]
    text = sources() + "".join(path.read_text() for path in scripts)
    named = re.findall(r"STOKER_[A-Z_]+", "".join(path.read_text() for path in PAGES))
    assert named and [name for name in named if name not in text] == []


@functools.cache
def help_of(*command):
    return subprocess.check_output([*command, "--help"], text=True)


def verbs_in(usage):
    return re.findall(r"^  ([-a-z]+)", usage, re.MULTILINE)


def vocabulary(program, words):
    """Text that has every flag which this command takes."""
    if program == "stokerd":
        return help_of(helpers.program(program))
    if program == "python -m stoker.selftest":
        return help_of(sys.executable, "-m", "stoker.selftest")
    path = SOURCE / "run" if program == "./run" else helpers.program(program)
    verb = next((word for word in words if re.fullmatch("[a-z][-a-z]*", word)), None)
    assert verb in (None, "help", *verbs_in(help_of(path))), f"{program} has no verb {verb}"
    if program == "stokerctl":
        return help_of(path) + (help_of(path, verb) if verb else "")
    # Asking a verb of ./run would install and build.
    scripts = SOURCE.glob("tests/bench/*.py") if verb and verb.startswith("bench") else []
    return help_of(path) + "".join(map(Path.read_text, scripts))


def test_commands_have_real_verbs_and_flags(monkeypatch):
    monkeypatch.setenv("STOKER_PYTHON", sys.executable)
    program = r"stokerd|stokerctl|\./run|python -m stoker\.selftest"
    lines = [span for _, span in quoted(f"({program}) .*")]
    lines += [line for block in manual.blocks("sh") for line in block.text.splitlines()]
    commands = re.findall(rf"(?:^| )({program}) ([^#&;>|\n]*)", "\n".join(lines), re.MULTILINE)
    assert len(commands) > 50
    for name, rest in commands:
        known = re.findall(r"--[-a-z]+", vocabulary(name, rest.split()))
        assert set(re.findall(r"--[-a-z]+", rest)) <= set(known), f"{name} {rest}"


def test_troubleshooting_quotes_real_messages():
    text = manual.prose(manual.PAGES["troubleshooting"])
    tables = re.findall(r"^\| Message .*\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    rows = "".join(tables).splitlines()
    pieces = [piece.strip() for row in rows for piece in row.split("`")[1].split("...")]
    assert rows and [piece for piece in pieces if piece not in sources()] == []


def test_the_protocols_page_has_every_message():
    schema = (SOURCE / "proto" / "stoker.proto").read_text()
    bodies = "".join(re.findall(r"oneof body \{(.*?)\}", schema, re.DOTALL))
    names = set(re.findall(r"(\w+) \w+ = \d+;", bodies))
    assert names and names <= set(manual.quoted(manual.PAGES["protocol"]))
