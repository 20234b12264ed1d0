"""python -m stoker._check DATASET [SOCKET] reads what `stokerctl check` cannot list by itself.

It prints the root, a NUL, the class names as JSON (null if the targets are not classes), a NUL and
the saved listing. With exit status 3 it prints why it could not.
"""

from __future__ import annotations

import json
import sys
import warnings

import stoker

from ._operand import open_dataset

_EXPLAINED = 3


def main(name: str, socket: str | None = None) -> int:
    output = sys.stdout.buffer
    with warnings.catch_warnings(record=True) as caught:
        try:
            dataset = open_dataset(name, socket)
        except stoker.Error as error:
            output.write(str(error).encode(errors="backslashreplace"))
            return _EXPLAINED
    for warning in caught:
        print("stokerctl:", repr(str(warning.message))[1:-1], file=sys.stderr)
    names = [str(each) for each in dataset.classes] if dataset._label_column() is None else None
    output.write(dataset._listing.root() + b"\0" + json.dumps(names).encode() + b"\0")
    output.write(dataset._listing.save())
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
