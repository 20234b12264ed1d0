"""The `stokerd` and `stokerctl` commands of a wheel, whose programs lie inside this package."""

import os
import signal
import sys
from typing import NoReturn


def _become(name: str) -> NoReturn:
    # Python ignores these, and exec would hand that on.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), name)
    os.execv(program, [program, *sys.argv[1:]])


def stokerd() -> NoReturn:
    _become("stokerd")


def stokerctl() -> NoReturn:
    os.environ.setdefault("STOKER_PYTHON", sys.executable)
    _become("stokerctl")
