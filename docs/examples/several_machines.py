"""Trains on any number of ranks, validates exactly, and resumes on any other number.

    torchrun --nnodes 2 --nproc-per-node 8 --rdzv-backend c10d --rdzv-endpoint HOST \\
        several_machines.py FOLDER CHECKPOINT

FOLDER holds train/ and val/. Every machine must be able to read CHECKPOINT.
"""

import os
import sys

import torch
import torch.distributed as dist
from torchvision import models

import stoker
from stoker import ops

folder, checkpoint = sys.argv[1:]
device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl" if device == "cuda" else "gloo")

train = stoker.torch.DataLoader(
    stoker.ImageFolder(f"{folder}/train"),
    batch_size=16,
    shuffle=True,
    transform=[ops.RandomResizedCrop(64), ops.RandomHorizontalFlip()],
    distributed=True,
    device=device,
)
val = stoker.torch.DataLoader(
    stoker.ImageFolder(f"{folder}/val"),
    batch_size=16,
    transform=[ops.Resize(72), ops.CenterCrop(64)],
    distributed=True,
    device=device,
    output=lambda batch: (batch.images, batch.labels, batch.valid),
)
network = models.resnet18(num_classes=1000).to(device)
if os.path.exists(checkpoint):
    saved = torch.load(checkpoint, map_location=device)
    network.load_state_dict(saved["network"])
    train.load_state_dict(saved["loader"])
model: torch.nn.Module = torch.nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for epoch in range(train.state_dict()["epoch"], 2):
    model.train()
    for step, (images, labels) in enumerate(train):
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(model(images), labels))
        optimizer.step()
        if dist.get_rank() == 0 and step % 100 == 0:
            state = {"network": network.state_dict(), "loader": train.state_dict()}
            torch.save(state, f"{checkpoint}.new")
            os.replace(f"{checkpoint}.new", checkpoint)

    model.eval()
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    with torch.no_grad():
        for images, labels, valid in val:
            right = model(images).argmax(1) == labels
            counts += torch.stack([(right & valid).sum(), valid.sum()])
    dist.all_reduce(counts)
    if dist.get_rank() == 0:
        print(f"epoch {epoch}: {counts[0]} of {counts[1]} right")
dist.destroy_process_group()
