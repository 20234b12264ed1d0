"""Runs the manual's code against a real daemon. docs/building.md explains the marks."""

import functools
import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap

import pytest
import torch

import helpers
import manual
import manual_reader
import stoker
from installing import CACHE, output_of

PYTHON = manual.blocks("python")
UNMARKED = [block for block in PYTHON if not block.mark]


def marked(kind):
    chosen = [block for block in PYTHON if block.mark.partition("=")[0] == kind]
    return pytest.mark.parametrize("block", chosen, ids=str)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return manual_reader.make_files(tmp_path)


@pytest.fixture
def unused(monkeypatch):
    """The loaders that a page has made and not iterated, which have therefore shown little."""
    loaders, pages = {}, set(map(str, manual.PAGES.values()))

    def watch(kind):
        initialise, iterate = kind.__init__, kind.__iter__

        @functools.wraps(initialise)
        def noted(self, *arguments, **keywords):
            initialise(self, *arguments, **keywords)
            if sys._getframe(1).f_code.co_filename in pages:
                loaders[id(self)] = self

        def used(self):
            loaders.pop(id(self), None)
            return iterate(self)

        monkeypatch.setattr(kind, "__init__", noted)
        monkeypatch.setattr(kind, "__iter__", used)

    watch(stoker.Loader)
    watch(stoker.torch.DataLoader)
    return loaders


@pytest.fixture
def libraries(page, request, monkeypatch):
    """Keeps them off the network and out of $HOME, and resets their globals."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    if page == "datasets":
        request.getfixturevalue("offline_datasets")
    yield
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
        state.GradientState._reset_state()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def test_every_block_compiles_and_has_a_known_mark():
    for block in PYTHON:
        block.compile()
    for block in manual.blocks("json"):
        json.loads(block.text)
    for block in manual.blocks(None):
        kind = block.language, block.mark.partition("=")[0]
        assert kind[0] in ("", "c", "ini", "json", "julia", "proto", "python", "sh"), block
        assert kind[1] in ("", "gpu", "peer", "sketch", "standin"), block
    fences = sum(path.read_text().count("```") for path in manual.PAGES.values())
    assert fences == 2 * len(manual.blocks(None))
    text = "".join(block.text for block in UNMARKED)
    assert [name for name in manual_reader.USES if name not in text] == []


@pytest.mark.usefixtures("daemon", "files", "libraries")
@pytest.mark.filterwarnings("error::stoker.LoaderWarning", "ignore:This DataLoader will create")
@pytest.mark.parametrize("page", sorted({block.page for block in UNMARKED}))
def test_python(page, unused):
    blocks = [block for block in UNMARKED if block.page == page]
    for section in sorted({block.section for block in blocks}):
        names = {"__name__": "__main__"}
        try:
            exec(manual_reader.preamble(page), names)
            for block in blocks:
                if block.section == section:
                    exec(block.compile(), names)
                    for loader in list(unused.values()):
                        next(iter(loader))
            for name in manual_reader.USES.keys() & names.keys():
                exec(textwrap.dedent(manual_reader.USES[name]), names)
        finally:
            names.clear()


@marked("standin")
def test_python_on_the_stand_in(gpus, files, block):
    def trainer(code):
        exec(code, {})

    gpus.daemon()
    gpus.run(trainer, manual_reader.preamble(block.page) + block.text)


@pytest.mark.heavy
@pytest.mark.timeout(600)
@marked("peer")
def test_what_a_peers_user_has(daemon, files, block):
    home = CACHE / "peers" / block.mark.partition("=")[2]
    if not (home / "installed").exists():
        pytest.skip(f"`./run bench` has not installed {home.name}")
    script = files / "script.py"
    script.write_text(manual_reader.preamble(block.page) + f"\n{block.text}next(iter(loader))")
    output_of(home / "bin" / "python", script)


@pytest.mark.heavy
@pytest.mark.timeout(600)
@pytest.mark.parametrize("block", manual.blocks("julia"), ids=str)
def test_julia(daemon, files, tmp_path_factory, block):
    julia = shutil.which("julia", path=f"{CACHE}/julia/bin:{os.environ['PATH']}")
    assert julia, "there is no julia; `./run test --all` installs it"
    output = output_of(
        julia,
        "--startup-file=no",
        f"--project={helpers.SOURCE}/client/julia",
        f"--eval=step!(x, y) = println(size(x))\n{block.text}",
        JULIA_DEPOT_PATH=f"{tmp_path_factory.mktemp('depot')}:",
        LD_LIBRARY_PATH=str(helpers.BUILD or stoker.__path__[0]),
    )
    assert output.count(f"(224, 224, 3, {manual_reader.IMAGES})") == 2


def test_shell_blocks_parse_and_those_of_stokerctl_run(daemon, files, monkeypatch):
    monkeypatch.setenv("STOKER_PYTHON", sys.executable)
    commands = set()
    for block in manual.blocks("sh"):
        subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
        lines = block.text.splitlines()
        if all(line.startswith("stokerctl ") for line in lines):
            commands.update(tuple(shlex.split(line, comments=True)[1:]) for line in lines)
    assert len(commands) > 5
    # The doctor's verdict is on this machine, not on the manual.
    for words in sorted(commands - {("doctor",)}):
        result = helpers.stokerctl(*words)
        assert result.returncode == 0, (words, result.stderr)
