"""Measures next() on a batch that is already waiting, and what dropping the one before costs.

Most of the time goes on cache misses, so it depends on what the trainer did just before: training
steps of a small model, a sleep, or another next(). Dropping a batch wakes the daemon, which may
take the trainer's core, so its wall time can far exceed its CPU time.
"""

import argparse
import collections
import os
import sys
import time

import solo  # isort: split

import numpy as np
import torch

import stoker

STEPS = [stoker.ops.RandomHorizontalFlip(), stoker.ops.Normalize(0.5, 0.25)]
MODEL = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))
OPTIMIZER = torch.optim.SGD(MODEL.parameters(), lr=0)
PICTURES = 64
WARM_ROUNDS = 20  # in which the ring's slots are made and mapped
WAITING = 3  # batches, which with the trainer's own fill the smallest ring
PATIENCE = 30  # seconds


def numpy_loader(dataset, batch_size):
    return stoker.Loader(dataset, STEPS, batch_size=batch_size, shuffle=True)


def torch_loader(dataset, batch_size):
    style = {"dtype": torch.float16, "memory_format": torch.channels_last}
    return stoker.torch.DataLoader(dataset, batch_size, shuffle=True, transform=STEPS, **style)


LOADERS = {"stoker.Loader": numpy_loader, "stoker.torch.DataLoader": torch_loader}


def timed(times, function, argument):
    """Notes the call's wall time and this thread's CPU time, which includes reading the clocks."""
    cpu, wall = time.thread_time_ns(), time.perf_counter_ns()
    result = function(argument)
    wall, cpu = time.perf_counter_ns() - wall, time.thread_time_ns() - cpu
    times.append((wall, cpu))
    return result


def await_full_ring(loader):
    deadline = time.monotonic() + PATIENCE
    while loader.stats()["slots_ready"] < WAITING:
        if time.monotonic() > deadline:
            sys.exit(f"the daemon does not keep {WAITING} batches ready; try a smaller --side")
        time.sleep(0.005)


def train(seconds):
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        OPTIMIZER.zero_grad()
        MODEL(torch.ones(8, 64)).square().mean().backward()
        OPTIMIZER.step()


PAUSES = {"next() after training": train, "next() after a sleep": time.sleep}


def measure(loader, options):
    """Microseconds of wall and CPU time in each round, by what was timed."""
    times = collections.defaultdict(list)
    batches = iter(loader)
    held = [next(batches)]
    for _ in range(WARM_ROUNDS + options.rounds):
        for name, pause in PAUSES.items():
            await_full_ring(loader)
            pause(options.pause)
            previous = held
            held = [timed(times[name], next, batches)]
            held.append(timed(times["next() after next()"], next, batches))
            timed(times["dropping a batch"], list.clear, previous)
            del held[0]
    return {name: np.array(values[WARM_ROUNDS:]) / 1000 for name, values in sorted(times.items())}


def report(options):
    shape = PICTURES, options.side, options.side, 3
    pictures = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    images = stoker.Arrays(pictures, range(PICTURES))
    print(f"{'Microseconds':54}{'wall':>16}{'thread CPU':>16}")
    print(f"{'':54}" + f"{'median':>8}{'99%':>8}" * 2)
    for name, make in LOADERS.items():
        for size in options.batch_sizes:
            samples = size * (2 * len(PAUSES) * (WARM_ROUNDS + options.rounds) + 1 + WAITING)
            with make(images.subset(np.arange(samples) % PICTURES), size) as loader:
                for what, values in measure(loader, options).items():
                    figures = np.percentile(values, [50, 99], axis=0).T.ravel()
                    print(f"{name:25}{size:4}  {what:23}" + "".join(f"{x:8.1f}" for x in figures))
    print(f"Load average {os.getloadavg()[0]:.2f}, on {len(os.sched_getaffinity(0))} CPUs")


def main():
    parser = argparse.ArgumentParser(prog="./run bench-next", description=__doc__)
    parser.add_argument("--rounds", type=int, default=300)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[64, 256], metavar="SIZE")
    parser.add_argument("--side", type=int, default=224, help="of the images")
    parser.add_argument("--pause", type=float, default=0.01, help="seconds, once the ring is full")
    options = parser.parse_args()
    torch.set_num_threads(1)
    with solo.private_folder(), solo.new_daemon():
        report(options)


if __name__ == "__main__":
    main()
