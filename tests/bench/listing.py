"""Opens a folder of a million empty files with Stoker and with torchvision.

Reports the time, the memory per file, what it does to a trainer that is running, and the scans
that eight ranks cause. The files are made on a tmpfs and removed afterwards.

    ./run bench-listing
"""

import argparse
import multiprocessing
import os
import re
import threading
import time
from pathlib import Path

import numpy as np
import solo
import torchvision
from PIL import Image

import stoker
from stoker import ops

RANKS = 8


def make_files(root, files, classes):
    """Names are as long as ImageNet's."""
    for number in range(classes):
        name = f"n{number:08}"
        (root / name).mkdir(parents=True)
        folder = os.open(root / name, os.O_DIRECTORY)
        for index in np.random.default_rng(number).permutation(files // classes).tolist():
            os.mknod(f"{name}_{index:05}.JPEG", dir_fd=folder)
        os.close(folder)


def memory(pid, field):
    text = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", text)[1])


def cpu_seconds(pid):
    """This process's and the daemon's together, threads that have ended included."""
    return time.process_time() + solo.cpu_seconds(pid)


def report_memory(root, pid):
    """The daemon maps the whole listing to fingerprint it, so its peak includes that."""
    daemon_before, client_before = memory(pid, "VmRSS"), memory("self", "RssAnon")
    dataset = stoker.ImageFolder(root)
    peak = memory(pid, "VmHWM") - daemon_before
    private = memory("self", "RssAnon") - client_before
    shared, count = len(dataset._listing.save()), len(dataset)
    print(
        f"bytes per file: {shared / count:.1f} shared by all ranks, "
        f"{private / count:.1f} in each, {peak / count:.1f} at the daemon's peak"
    )


def report_time(root, pid, repeats):
    kinds = {"stoker": stoker.ImageFolder, "torchvision": torchvision.datasets.ImageFolder}
    runs, found = {name: [] for name in kinds}, {}
    for _ in range(repeats):
        for name, kind in kinds.items():
            found.pop(name, None)
            wall, cpu = time.perf_counter(), cpu_seconds(pid)
            found[name] = kind(root)
            runs[name].append((time.perf_counter() - wall, cpu_seconds(pid) - cpu))
    mine, theirs = found["stoker"], found["torchvision"]
    if [(mine.path(index), label) for index, label in enumerate(mine.targets)] != theirs.samples:
        raise SystemExit("the two lists differ")
    best = {name: np.min(each, axis=0) for name, each in runs.items()}
    for name, (wall, cpu) in best.items():
        print(f"{name}: {wall:.2f} s, {cpu:.2f} s of CPU")
    wall, cpu = best["torchvision"] / best["stoker"]
    print(f"{wall:.1f} times as fast, {cpu:.1f} times by CPU")


def report_stalls(root, scratch):
    noise = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    (scratch / "photos").mkdir()
    for index in range(256):
        Image.fromarray(noise).save(scratch / "photos" / f"{index}.jpg")
    photos = stoker.ImageFolder(scratch / "photos")

    def gaps_while(work):
        thread, times = threading.Thread(target=work), []
        thread.start()
        while thread.is_alive():
            times += [time.perf_counter() for _ in loader]
        return 1000 * np.diff(times)

    def open_often():
        for _ in range(3):
            stoker.ImageFolder(root)

    with stoker.Loader(photos, [ops.RandomResizedCrop(224)], batch_size=16) as loader:
        for name, work in [("alone", lambda: time.sleep(3)), ("beside scans", open_often)]:
            gaps = gaps_while(work)
            print(
                f"a trainer {name}: {gaps.mean():.0f} ms between batches on average, "
                f"at most {gaps.max():.0f}"
            )


def open_together(barrier, root):
    barrier.wait()
    stoker.ImageFolder(root)


def report_ranks(root):
    def scans():
        return solo.status()["scans"]["started"]

    context, before = multiprocessing.get_context("fork"), scans()
    barrier = context.Barrier(RANKS)
    ranks = [context.Process(target=open_together, args=(barrier, root)) for _ in range(RANKS)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
        if rank.exitcode:
            raise SystemExit("a rank failed")
    print(f"scans for {RANKS} ranks: {scans() - before}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--files", type=int, default=1_000_000)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tmpfs", default="/dev/shm", help="needs an inode for each file")
    options = parser.parse_args()
    with solo.private_folder(options.tmpfs) as scratch:
        root = scratch / "train"
        make_files(root, options.files, options.classes)
        with solo.new_daemon() as pid:
            report_memory(root, pid)
            report_ranks(root)
            report_stalls(root, scratch)
            report_time(root, pid, options.repeats)


if __name__ == "__main__":
    main()
