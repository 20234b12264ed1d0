"""A real terminal for tests: a private tmux server with one window."""

import os
import shlex
import shutil
import subprocess

import psutil
import pytest

import helpers


def need(*programs):
    for name in programs:
        if not shutil.which(name):
            pytest.skip(f"{name} is not installed")


class Terminal:
    def __init__(self, directory, command, size=(80, 24)):
        need("tmux")
        self._server = ["tmux", "-u", "-f", os.devnull, "-S", str(directory / "tmux")]
        width, height = size
        command = "exec " + shlex.join(map(str, command))
        self.tmux("new-session", "-d", "-x", width, "-y", height, "-c", directory, command)
        self._program = psutil.Process(int(self.property("pane_pid")))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        subprocess.run([*self._server, "kill-server"], capture_output=True, check=False)
        # A shell writes its history as it ends, perhaps into a folder that is about to be removed.
        helpers.wait_until(self._has_ended, "the terminal's program has ended")

    def _has_ended(self):
        try:
            return self._program.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def tmux(self, *words):
        command = [*self._server, *map(str, words)]
        options = {"env": {**os.environ, "SHELL": "/bin/sh"}, "timeout": helpers.PATIENCE}
        return subprocess.check_output(command, encoding="utf-8", **options)

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def property(self, name):
        return self.tmux("display-message", "-p", f"#{{{name}}}").strip()

    def wait_for(self, *texts):
        """Returns the screen once it shows all the texts."""

        def shown():
            screen = self.screen()
            return all(text in screen for text in texts) and screen

        return helpers.wait_until(shown, lambda: f"{texts} show in:\n{self.screen()}")
