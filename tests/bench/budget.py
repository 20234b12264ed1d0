"""Where the daemon's CPU time goes in ImageNet training, by stage.

    ./run bench-budget FOLDER

perf samples the daemon, and each function counts towards a stage by its name. Only root, or a low
kernel.perf_event_paranoid, sees into the kernel.
"""

from __future__ import annotations

import contextlib
import re
import signal
import subprocess
import time
import timeit
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import solo
import workloads

import stoker
from stoker import recipes

OUTPUT_BYTES = 224 * 224 * 3 * 2

# The first that matches "[k] name" or "[.] name" counts.
STAGES = {
    "The kernel: opening, reading, page faults": r"\[k\]",
    "Huffman decoding": r"_steps|jpeg_lanes|unstuff",
    "Checking and indexing": r"measure_|_reach|_trail|write_entry|build_index|count_stuffed",
    "Inverse DCT": r"idct",
    "Upsampling and colour": r"upsample|to_rgb|jpeg_output",
    "Resizing": r"resize_|across|weigh|taps_|render_|plan_dot",
    "Normalising and storing": r"store_row",
    "The rest": r"",
}


@contextlib.contextmanager
def sampled(pid: int, samples: Path) -> Iterator[None]:
    command = ["perf", "record", "--quiet", "--freq", "5000", "--output", samples]
    with subprocess.Popen([*command, "--pid", str(pid)]) as perf:
        time.sleep(1)  # to attach to every thread
        if perf.poll() is not None:
            raise SystemExit("perf cannot sample the daemon")
        try:
            yield
        finally:
            perf.send_signal(signal.SIGINT)


def shares(samples: Path) -> dict[str, float]:
    command = ["perf", "report", "--quiet", "--stdio", "--fields", "sample,symbol", "-i", samples]
    counts: Counter[str] = Counter()
    for line in filter(str.strip, subprocess.check_output(command, text=True).splitlines()):
        count, symbol = line.split(maxsplit=1)
        stage = next(name for name, pattern in STAGES.items() if re.search(pattern, symbol))
        counts[stage] += int(count)
    return {stage: counts[stage] / sum(counts.values()) for stage in STAGES}


def profile(pid: int, loader: stoker.Loader, epochs: int, samples: Path) -> dict[str, float]:
    """Microseconds per image."""
    with sampled(pid, samples):
        before = solo.cpu_seconds(pid)
        for _ in range(epochs):
            solo.drain(loader)
        total = 1e6 * (solo.cpu_seconds(pid) - before) / epochs / len(loader.dataset)
    return {**{stage: total * share for stage, share in shares(samples).items()}, "All": total}


def report_memory(file_bytes: float) -> None:
    """On arrays far larger than any cache."""
    source, target = np.ones((2, 1 << 28), np.uint8)
    copy, fill = (
        1e6 * min(timeit.repeat(work, number=1, repeat=5)) / source.size
        for work in (lambda: np.copyto(target, source), lambda: target.fill(2))
    )
    print(
        f"\nmemcpy of a file takes {copy * file_bytes:.0f} us, "
        f"and memset of a sample {fill * OUTPUT_BYTES:.0f}"
    )


def main() -> None:
    parser = solo.make_parser("bench-budget", __doc__)
    parser.add_argument("--files", type=int, default=4096)
    parser.add_argument("--simd", default="auto", help="the daemon's")
    arguments = parser.parse_args()
    with solo.private_folder() as folder, solo.new_daemon("--simd", arguments.simd) as pid:
        size = workloads.copy_into_classes(arguments.photos, arguments.files, folder / "data")
        dataset = stoker.ImageFolder(folder / "data")
        options = {"batch_size": 64, "shuffle": True, "cache": "none"}
        with stoker.Loader(dataset, recipes.imagenet_train(), **options) as loader:
            first, later = (profile(pid, loader, epochs, folder / "perf") for epochs in (1, 4))
    print("| Microseconds per image | First epoch | Later |\n|---|---|---|")
    for stage in first:
        print(f"| {stage} | {first[stage]:.0f} | {later[stage]:.0f} |")
    report_memory(size / arguments.files)


if __name__ == "__main__":
    main()
