"""A machine with stand-in GPUs, and daemons and trainers on it.

A process must start with the stand-in on its library path, so a test hands a function to a new
interpreter. The function may use the test's variables and imports, if they can be pickled. If it is
a generator, it stops at each `yield`, so that the test can look at it from outside.
"""

import marshal
import os
import pickle
import sys
import types
from pathlib import Path

import pytest

import helpers

sys.path.append(str(helpers.SOURCE / "tests" / "cuda_driver"))

import standin

BUILD = helpers.BUILD or helpers.SOURCE / "build" / "release"


def require_standin():
    if not standin.is_built(BUILD):
        pytest.skip(f"the stand-in CUDA driver is not built in {BUILD}; it needs cuda.h")


def _names(code):
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return set(code.co_names).union(*map(_names, inner))


def _pack(function):
    used = {k: v for k, v in function.__globals__.items() if k in _names(function.__code__)}
    modules = {k: v.__name__ for k, v in used.items() if isinstance(v, types.ModuleType)}
    values = {k: v for k, v in used.items() if k not in modules}
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    return marshal.dumps(function.__code__), modules, values, cells


class Trainer:
    def __init__(self, process, function, arguments):
        self.process = process
        self.pid = process.pid
        self._send((*_pack(function), arguments))

    def _send(self, value):
        pickle.dump(value, self.process.stdin)
        self.process.stdin.flush()

    def resume(self, value=None):
        """Lets it run on. `value` is what its `yield` gives."""
        self._send(value)

    def wait(self):
        """What it yields or returns next."""
        try:
            return pickle.load(self.process.stdout)
        except EOFError:
            pytest.fail(f"the trainer ended with {self.process.wait()}; see its stderr", False)

    def step(self, value=None):
        self.resume(value)
        return self.wait()

    def finish(self):
        """Lets it run to its end, and returns its result."""
        result = self.step()
        self.end()
        return result

    def end(self):
        assert self.process.wait(helpers.PATIENCE) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


class Machine(standin.Standin):
    """Keywords are the stand-in's settings, for that process alone."""

    def __init__(self, folder, start_daemon, spawn, **settings):
        require_standin()
        super().__init__(BUILD, folder, **{"delay": 0.0002, "granularity": 1 << 16, **settings})
        self._start_daemon = start_daemon
        self._spawn = spawn

    def variables(self, **settings):
        return {**os.environ, "STOKER_CUDA_UPLOAD": "", **self.environment(**settings)}

    def daemon(self, threads=2, flags=None, **settings):
        if os.environ.get("STOKER_DAEMON"):  # so that a sanitizer sees the kernels too
            build = Path(helpers.program("stokerd")).parent
            assert standin.is_built(build), f"the stand-in CUDA driver is not built in {build}"
            settings = {"build": build, **settings}
        popen = {"env": self.variables(**settings)}
        return self._start_daemon(threads=threads, popen=popen, **(flags or {}))

    def trainer(self, function, *arguments, upload=False, env=None, **settings):
        """It begins at its first step()."""
        variables = {**self.variables(**settings), "STOKER_CUDA_UPLOAD": "1" if upload else ""}
        folders = [str(helpers.SOURCE / "tests" / name) for name in ("integration", "cuda_driver")]
        code = f"import sys; sys.path += {folders}; import cuda_trainer; cuda_trainer.serve()"
        process = self._spawn(code, text=False, env={**variables, **(env or {})})
        return Trainer(process, function, arguments)

    def run(self, function, *arguments, **settings):
        return self.trainer(function, *arguments, **settings).finish()

    def wait_until_unused(self):
        """No living process has anything on any GPU."""

        def users():
            living = [each for each in self.processes() if each.alive]
            return [each for each in living if each.contexts or each.resources]

        helpers.wait_until(
            lambda: not (users() or self.memory_in_use(0) or self.memory_in_use(1)),
            lambda: f"the GPUs are free of {users()} and of {self.memory_in_use(0)} bytes",
        )

    def assert_all_returned(self):
        self.wait_until_unused()
        self.assert_clean()
