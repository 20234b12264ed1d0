"""A folder on a FUSE mount that answers late, or not at all: tests/bench/slow_mount.c."""

import signal
import subprocess

import pytest

import helpers


class Mount:
    def __init__(self, folder, path, latency):
        if helpers.INSTALLED or not (helpers.BUILD / "tests" / "slow_mount").exists():
            pytest.skip("slow_mount is not built; it needs libfuse3")
        self.path = path
        path.mkdir()
        command = [helpers.BUILD / "tests" / "slow_mount", folder, path, str(int(latency * 1e6))]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        if self.process.stdout.readline() != "ready\n":
            self.stop()
            pytest.skip("FUSE cannot be mounted here")

    def hang(self):
        self.process.send_signal(signal.SIGUSR1)

    def recover(self):
        self.process.send_signal(signal.SIGUSR2)

    def stop(self):
        """Returns the most calls that waited at once."""
        self.process.terminate()
        with self.process:
            return None if self.process.stdout.closed else int(self.process.stdout.read() or 0)
