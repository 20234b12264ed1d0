"""stokerctl's help, manual page, exit statuses, and completion in real shells."""

import functools
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import helpers
import stoker
from helpers import stokerctl
from terminals import Terminal, need

COMPLETION = helpers.SOURCE / "client" / "ctl" / "completion"
MANUALS = helpers.SOURCE / "docs" / "man"


@pytest.fixture(autouse=True)
def _own_python(monkeypatch):
    monkeypatch.setenv("STOKER_PYTHON", sys.executable)


@functools.cache
def help_of(name, *words):
    return subprocess.check_output([helpers.program(name), *words, "--help"], text=True)


def flags_of(name, *words):
    return set(re.findall(r"^  (?:-h, )?(--[-a-z]+)", help_of(name, *words), re.MULTILINE))


def verbs():
    return re.findall(r"^  ([a-z]+)", help_of("stokerctl"), re.MULTILINE)


def test_every_verb_has_help_and_a_version():
    assert {"status", "top", "metrics", "bench", "preview", "stop"} < set(verbs())
    for verb in verbs():
        text = help_of("stokerctl", verb)
        assert text.lower().startswith(f"usage: stokerctl {verb} ")
        assert stokerctl("-h", verb).stdout == text
        assert stokerctl(verb, "--version").stdout == f"stokerctl {stoker.__version__}\n"
        assert verb == "preview" or max(map(len, text.splitlines())) <= 80
    assert stokerctl("top", "--wrong", "--help").stdout == help_of("stokerctl", "top")


def test_a_verb_takes_exactly_the_flags_that_its_help_shows():
    shown = {verb: flags_of("stokerctl", verb) for verb in verbs() if verb != "preview"}
    for verb, own in shown.items():
        operand = ["x"] if re.search(r"\.\.\. [A-Z]", help_of("stokerctl", verb)) else []
        for flag in set().union(*shown.values()) - own:
            value = ["1"] if flag in ("--interval", "--duration", "--size") else []
            result = stokerctl(verb, *operand, flag, *value)
            assert (result.returncode, f"{verb} does not take {flag}" in result.stderr) == (2, True)


def test_the_manual_pages_are_well_formed_and_have_every_flag():
    text = (MANUALS / "stokerctl.1").read_text().replace("\\-", "-")
    for verb in set(verbs()) - {"preview"}:
        assert [flag for flag in flags_of("stokerctl", verb) if flag not in text] == []
    need("groff")
    for page in MANUALS.glob("*.[0-9]"):
        result = subprocess.run(
            ["groff", "-man", "-ww", "-z", page], capture_output=True, check=True
        )
        assert result.stderr == b"", page


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("bench", "bench needs a FOLDER"),
        ("bench a b", 'bench does not take "b"'),
        ("bench a --size 0", "--size: expected a whole number from 1 to 4096"),
        ("bench a --duration", "--duration needs a number of seconds"),
        ("top --interval=nan", '--interval: expected seconds from 0.01 to 86400, not "nan"'),
        ("top --interval 1s", 'not "1s"'),
        ("top --once=yes", "--once takes no value"),
        ("--json preview a", "preview does not take --json"),
        ("\x1b[2J", 'unknown verb "\\x1b[2J"'),
    ],
)
def test_a_wrong_word_exits_with_2(words, cause):
    result = stokerctl(*words.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_two_dashes_end_the_flags(daemon):
    result = stokerctl("index", "--", "--help")
    assert (result.returncode, result.stdout) == (1, "")
    assert "/--help: cannot open the folder" in result.stderr


@pytest.mark.parametrize("word", ["--help", "--version", "status", "metrics"])
def test_output_that_is_lost_exits_with_1(daemon, word):
    with open("/dev/full", "w") as full:
        command = [helpers.program("stokerctl"), word]
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert (result.returncode, b"cannot write the output" in result.stderr) == (1, True)


def test_long_verbs_name_a_silent_daemon(daemon, folder, monkeypatch):
    monkeypatch.setenv("STOKER_SILENCE_SECONDS", "2")
    daemon.pause()
    with ThreadPoolExecutor(2) as threads:
        for result in threads.map(lambda words: stokerctl(*words), [["cache"], ["check", folder]]):
            warning, error = result.stderr.splitlines()
            assert (result.returncode, "has not answered" in warning) == (1, True)
            assert f"kill -CONT {daemon.pid}" in error


SHELLS = {
    "bash": (
        ["bash", "--norc", "--noprofile"],
        f"source {COMPLETION}/stoker.bash; bind 'set show-all-if-ambiguous on'",
    ),
    "zsh": (
        ["zsh", "-f"],
        f"fpath=({COMPLETION} $fpath); autoload compinit; compinit -u -D; bindkey -e;"
        " unsetopt list_ambiguous",
    ),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completion_follows_the_verbs_and_flags(private_dir, monkeypatch, shell):
    need(shell)
    command, setup = SHELLS[shell]
    programs = [os.path.dirname(helpers.program(name)) for name in ("stokerctl", "stokerd")]
    monkeypatch.setenv("PATH", os.pathsep.join([*programs, os.environ["PATH"]]))
    monkeypatch.setenv("HOME", str(private_dir))
    (private_dir / "my photos").mkdir()
    (private_dir / "my.csv").touch()

    with Terminal(private_dir, command, size=(200, 80)) as terminal:

        def tab(line):
            """What Tab makes of the line, and the first words of what it lists."""
            terminal.press("C-u", "C-l")
            helpers.wait_until(lambda: terminal.screen().strip() == ">", "the screen is clear")
            terminal.type(f"{line}\t@")
            rows = terminal.wait_for("@").splitlines()
            listed = " ".join(row.split(" -- ")[0] for row in rows if not row.startswith(">"))
            return next(row for row in rows if "@" in row)[2:].rstrip("@ "), set(listed.split())

        terminal.type(f"{setup}; PS1='> '; echo ready$?\n")
        terminal.wait_for("ready0")
        assert tab("stokerctl ")[1] == set(verbs())
        assert tab("stokerd --")[1] == flags_of("stokerd")
        for verb in verbs():
            assert tab(f"stokerctl {verb} --")[1] == flags_of("stokerctl", verb) | {"--version"}
        assert tab("stokerctl --socket top me")[0] == "stokerctl --socket top metrics"
        assert tab("stokerctl bench --size 9 my")[0] == "stokerctl bench --size 9 my\\ photos/"
        assert tab("stokerctl check my.")[0] == "stokerctl check my.csv"
        assert tab("stokerctl top --socket=my.")[0] == "stokerctl top --socket=my.csv"
        assert tab("stokerctl preview --recipe sim")[0] == "stokerctl preview --recipe simclr"
        assert tab("stokerd --io pr")[0] == "stokerd --io pread"
