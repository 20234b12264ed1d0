"""The soak of `./run soak` tells a daemon that leaks from one that does not."""

import os
import subprocess
import sys

import pytest

import helpers

LEAK = helpers.BUILD and helpers.BUILD / "tests" / "libleak.so"

pytestmark = pytest.mark.usefixtures("unsanitized")


def soak(*arguments):
    path = os.pathsep.join([os.getenv("PYTHONPATH", ""), os.path.dirname(__file__)])
    command = [sys.executable, helpers.SOURCE / "tests" / "soak" / "soak.py", *arguments]
    environment = {**os.environ, "PYTHONPATH": path}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.skipif(not (LEAK and LEAK.exists()), reason="needs a build folder with the tests")
def test_a_planted_leak_fails_the_soak():
    result = soak("0.001", "--cores=2", "--preload", LEAK)
    assert result.returncode == 1, result.stdout + result.stderr
    assert "memory grew" in result.stdout and "descriptors grew" in result.stdout, result
    assert "failed" not in result.stdout, result


@pytest.mark.heavy
@pytest.mark.timeout(600)
def test_the_daemon_stays_flat():
    result = soak("3", "--cores=2")
    assert result.returncode == 0, result.stdout + result.stderr
