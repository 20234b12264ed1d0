"""`pip install .` gives a working package and programs."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest

from helpers import PATIENCE, SOURCE

MAIN_JOB = """
    import json, subprocess, sys
    import stoker

    assert stoker.__file__.startswith(sys.prefix)
    steps = [stoker.ops.RandomResizedCrop(32)]
    with stoker.Loader(stoker.ImageFolder(sys.argv[1]), steps, batch_size=16) as loader:
        assert [batch.images.shape[0] for batch in loader] == [16, 16, 16, 2]
    stokerctl = sys.prefix + "/bin/stokerctl"
    status = json.loads(subprocess.check_output([stokerctl, "status", "--json"]))
    assert status["release"] == stoker.__version__
    with open(f"/proc/{status['pid']}/maps") as maps:
        assert stoker.__path__[0] + "/stokerd" in maps.read()
    subprocess.check_call([stokerctl, "stop"])
"""


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_pip_install(tmp_path, folder, private_dir):
    source, prefix = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(SOURCE, source, ignore=shutil.ignore_patterns(".*", "build", "dist", "shared"))
    environment = {**os.environ, "PATH": f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"}
    for name in ("PYTHONPATH", "STOKER_SOCKET"):
        environment.pop(name, None)

    def run(*command):
        result = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr

    # The new environment borrows pip, meson-python and NumPy from this one: nothing is downloaded.
    run(sys.executable, "-m", "venv", "--without-pip", prefix)
    (packages,) = prefix.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python = prefix / "bin" / "python"
    options = ["--no-index", "--no-build-isolation", "--no-deps", "--ignore-installed"]
    options += ["-Csetup-args=-Doptimization=1", "-Csetup-args=-Dgpu_architectures=90"]  # quicker
    run(python, "-m", "pip", "install", *options, source)
    shutil.rmtree(source)

    installed = {path.relative_to(packages) for path in (packages / "stoker").rglob("*")}
    tree = SOURCE / "client" / "python"
    assert {
        path.relative_to(tree) for path in (tree / "stoker").rglob("*.py*") if path.suffix != ".pyc"
    } <= installed
    assert {Path("stoker/py.typed"), Path("stoker/_native.abi3.so")} <= installed
    run(python, "-c", textwrap.dedent(MAIN_JOB), folder)

    command = [prefix / "bin/stokerd", "--socket", private_dir / "s", "--cache-dir", private_dir]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            assert any("listening on" in line for line in daemon.stderr)
            run(prefix / "bin/stokerctl", "--socket", private_dir / "s", "stop")
            assert daemon.wait(PATIENCE) == 0
        finally:
            daemon.kill()
