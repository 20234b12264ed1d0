"""Trainers that look for a batch size: two ranks, and one under a real limit on its memory.

Each writes what it saw into the folder given. They are forks, since importing takes the longest.
"""

import datetime
import gc
import json
import multiprocessing
import os
import resource
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import stoker
from stoker.torch import find_batch_size


class Limited(nn.Sequential):
    """Runs out of memory between its layers: on rank 0 forwards, and on rank 1 backwards."""

    limits = (40, 21)
    error = torch.OutOfMemoryError

    def forward(self, values):
        values = self[1](self[0](values))
        if len(values) > self.limits[dist.get_rank()]:
            if dist.get_rank() == 0:
                self.fail()
            values.register_hook(self.fail)
        return self[2](values)

    def fail(self, *_):
        raise self.error("too large")


def trainer(**options):
    torch.manual_seed(0)
    layers = Limited(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))
    model = DistributedDataParallel(layers, bucket_cap_mb=1e-5, **options)
    optimizer = torch.optim.Adam(model.parameters())
    torch.manual_seed(dist.get_rank())

    def step(size):
        optimizer.zero_grad()
        model(torch.randn(size, 4)).square().mean().backward()
        optimizer.step()

    return step, model, optimizer


def outcome(*arguments):
    try:
        return find_batch_size(*arguments, margin=0)
    except (stoker.Error, KeyError) as error:
        return f"{type(error).__name__}: {error}"


def train(search_at, **options):
    """After one step, the reducer is about to rebuild its buckets, with a broadcast."""
    step, model, optimizer = trainer(**options)
    found = None
    for number in range(4):
        if number == search_at:
            found = outcome(step, model, optimizer)
        step(8)
    return found, torch.cat([each.flatten() for each in model.parameters()]).tolist()


def scenarios():
    seen = {"unsearched": train(None), "fresh": train(0), "begun": train(1)}
    seen["views"] = train(2, gradient_as_bucket_view=True, find_unused_parameters=True)
    seen["static"] = train(0, static_graph=True)
    step, model, optimizer = trainer()
    seen["collective"] = outcome(lambda size: (step(size), dist.all_reduce(torch.ones(1))), model)
    norm = nn.SyncBatchNorm(4)
    seen["norm"] = outcome(lambda size: (norm(torch.randn(size, 4)), step(size)), model, norm)
    model.module.limits = (9, 1)
    model.module[1].eval()
    seen["one"] = outcome(step, model, optimizer)
    model.module.limits = (9, 0)
    seen["none"] = outcome(step, model, optimizer)
    model.module.limits, model.module.error = (8, 5), KeyError
    seen["bug"] = outcome(lambda size: step(min(size, 8)), model, optimizer)
    return seen


def as_rank(rank):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    patience = datetime.timedelta(seconds=60)
    dist.init_process_group("gloo", f"file://{sys.argv[1]}/store", patience, 2, rank)
    seen = scenarios()
    dist.barrier()
    return seen


def under_a_limit():
    """The size found, which must train, and the error at half as much again."""
    model = nn.Sequential(nn.Linear(1, 2**16), nn.ReLU())  # 256 KiB a sample, several times over
    optimizer = torch.optim.Adam(model.parameters())

    def step(size):
        optimizer.zero_grad()
        model(torch.ones(size, 1)).sum().backward()
        optimizer.step()

    step(2)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + 12 * 2**20,) * 2)
    size = find_batch_size(step, model, optimizer)
    for _ in range(5):
        step(size)
    try:
        step(size * 3 // 2)
    except RuntimeError as error:
        return size, str(error)
    return size, "no error"


def report(name, work, *arguments):
    Path(sys.argv[1], f"{name}.json").write_text(json.dumps(work(*arguments)))


if __name__ == "__main__":
    torch.optim.Adam([torch.zeros(1)])  # imports much
    gc.freeze()
    jobs = [("0", as_rank, 0), ("1", as_rank, 1), ("limited", under_a_limit)]
    children = [multiprocessing.get_context("fork").Process(target=report, args=j) for j in jobs]
    for child in children:
        child.start()
    for child in children:
        child.join()
    os._exit(0)
