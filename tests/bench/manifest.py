"""How Manifest's time and memory grow with its rows: ./run bench-manifest [ROWS]...

Each size is read in a process of its own. Times are CPU times.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import solo  # noqa: F401

import stoker


def write(path, rows):
    """Rounds down to thousands of rows, each thousand with every one of 1,000 class names."""
    block = "".join(f"n{k:08}/@.jpg,n{k:08}\n" for k in range(1000))
    with open(path, "w") as file:
        file.write("path,label\n")
        file.writelines(block.replace("@", f"{k:09}") for k in range(rows // 1000))
    (path.parent / "n00000000").mkdir()
    (path.parent / "n00000000" / "000000000.jpg").touch()


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(path):
    before, start = peak(), time.process_time()
    rows = len(stoker.Manifest(path))
    seconds, grown = time.process_time() - start, peak() - before
    print(
        f"{rows:>10} rows of {Path(path).stat().st_size / rows:.0f} bytes: {seconds:6.1f} s, "
        f"{seconds / rows * 1e6:.2f} us a row; peak {grown / 1e6:.0f} MB, {grown / rows:.0f} a row"
    )


def main(arguments):
    if arguments[:1] == ["--measure"]:
        measure(arguments[1])
        return
    for rows in map(int, arguments or [1_000_000, 10_000_000]):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "manifest.csv"
            write(path, rows)
            subprocess.run([sys.executable, __file__, "--measure", path], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
