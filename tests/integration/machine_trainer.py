"""One rank of test_torch_machines.py: machine_trainer.py FOLDER OUT RUN [STEPS]

It validates, trains an epoch or what the checkpoint has left of it, and notes that in OUT. After
STEPS it saves a checkpoint, takes one more step, and waits to be killed.
"""

import hashlib
import json
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import stoker
from helpers import stokerctl
from stoker import ops

folder, out, run = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
stop = int(sys.argv[4]) if len(sys.argv) > 4 else None
dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())


def make(step, **options):
    options.update(transform=[step], distributed=True, output=lambda batch: batch)
    return stoker.torch.DataLoader(stoker.ImageFolder(folder), 4, **options)


def report(**notes):
    status = json.loads(stokerctl("status", "--json").stdout)
    notes.update(daemon=status["pid"], served=status["samples"])
    notes.update(network=os.readlink(f"/proc/{status['pid']}/ns/net"))
    path = out / f"{run}-{dist.get_rank()}"
    path.write_text(json.dumps(notes))
    path.rename(path.with_suffix(".json"))


train, val = make(ops.RandomResizedCrop(16), shuffle=True), make(ops.Resize((16, 16)))
network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 16, 3))
if (out / "checkpoint").exists():
    train.load_state_dict(json.loads((out / "checkpoint").read_text()))
model = torch.nn.parallel.DistributedDataParallel(network)

counts = sum(torch.bincount(batch.labels[batch.valid], minlength=3) for batch in val)
dist.all_reduce(counts)

steps, state = [], None
for batch in train:
    torch.nn.functional.cross_entropy(model(batch.images), batch.labels).backward()
    digests = [hashlib.sha256(image.numpy()).hexdigest() for image in batch.images[batch.valid]]
    steps.append(list(zip(batch.indices[batch.valid].tolist(), digests)))
    if len(steps) == stop:
        state = train.state_dict()
        if dist.get_rank() == 0:
            (out / "checkpoint").write_text(json.dumps(state))
    elif state is not None:
        break
dist.barrier()
report(steps=steps, counts=counts.tolist(), state=state)
if stop is not None:
    signal.pause()
dist.barrier()
dist.destroy_process_group()
