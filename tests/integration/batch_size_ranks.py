"""Two ranks that look for a batch size. Each writes what happened into the folder given."""

import datetime
import gc
import json
import os
import sys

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


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.optim.Adam([torch.zeros(1)])  # its imports are slow, so the ranks share them
    gc.freeze()
    child = os.fork()
    patience = datetime.timedelta(seconds=60)
    store = f"file://{sys.argv[1]}/store"
    dist.init_process_group("gloo", store, patience, world_size=2, rank=int(child == 0))
    with open(f"{sys.argv[1]}/{dist.get_rank()}.json", "w") as file:
        json.dump(scenarios(), file)
    dist.barrier()
    os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) if child else 0)
