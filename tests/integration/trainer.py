"""A trainer that takes batches as fast as they come, for tests that need other processes.

It prints "ready" after its first batch, and goes on until a line or the end comes on its stdin.
"""

import argparse
import os
import select
import sys

import stoker
from stoker import ops

TRANSFORMS = {
    "small": [ops.RandomResizedCrop(16)],
    "training": [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip(), ops.Normalize(0.5, 0.2)],
    "validation": [ops.Resize(128, "lanczos"), ops.CenterCrop(112)],
    "padded": [ops.RandomCrop(32, padding=4)],
}


def told_to_go_on():
    return select.select([sys.stdin], [], [], 0)[0]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("root")
    parser.add_argument("--transform", default="small", choices=TRANSFORMS)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--cpu", type=int, help="run only on this one")
    parser.add_argument("--wait", action="store_true", help="print 'waiting' and read a line first")
    parser.add_argument("--hold", action="store_true", help="take one batch and no more")
    parser.add_argument("--fork", choices=["libc", "raw"], help="leave a child that outlives it")
    options = parser.parse_args()
    if options.cpu is not None:
        os.sched_setaffinity(0, [options.cpu])
    if options.wait:
        print("waiting", flush=True)
        sys.stdin.readline()

    dataset, steps = stoker.ImageFolder(options.root), TRANSFORMS[options.transform]
    loader = stoker.Loader(dataset, steps, batch_size=options.batch_size, shuffle=True)
    batches = iter(loader)
    kept = next(batches)
    if options.fork:
        leave_child(options.fork)
    print("ready", flush=True)
    while not options.hold and not told_to_go_on():
        if next(batches, None) is None:
            batches = iter(loader)
    sys.stdin.readline()
    del kept


def leave_child(kind):
    """The child lives until stdin ends. A raw one keeps the socket, as if no handler had run."""
    if kind == "raw":
        for fd in map(int, os.listdir("/proc/self/fd")):
            if os.path.islink(link := f"/proc/self/fd/{fd}") and "socket" in os.readlink(link):
                os.dup(fd)
    if os.fork() == 0:
        sys.stdin.read()
        os._exit(0)


if __name__ == "__main__":
    main()
