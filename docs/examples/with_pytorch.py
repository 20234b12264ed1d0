"""Trains and validates a classifier, in the manner of PyTorch's ImageNet example.

    python with_pytorch.py FOLDER
    torchrun --nproc-per-node 2 with_pytorch.py FOLDER

FOLDER holds train/ and val/, each with a folder per class. Only the loader's class is Stoker's.
"""

import argparse
import os

import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler
from torchvision import datasets, models, transforms

from stoker.torch import DataLoader  # was: from torch.utils.data import DataLoader

parser = argparse.ArgumentParser()
parser.add_argument("folder")
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--batch-size", type=int, default=16)
parser.add_argument("--size", type=int, default=224)
parser.add_argument("--workers", type=int, default=2)


def main(args: argparse.Namespace) -> None:
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.getenv("LOCAL_RANK", "0")))
        torch.cuda.set_device(device)
    if distributed := "RANK" in os.environ:
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    torch.manual_seed(0)

    end = [
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    augment = [transforms.RandomResizedCrop(args.size), transforms.RandomHorizontalFlip()]
    center = [transforms.Resize(args.size * 8 // 7), transforms.CenterCrop(args.size)]
    train_set = datasets.ImageFolder(f"{args.folder}/train", transforms.Compose(augment + end))
    val_set = datasets.ImageFolder(f"{args.folder}/val", transforms.Compose(center + end))

    sampler: DistributedSampler[int] | None = DistributedSampler(train_set) if distributed else None
    train_loader = DataLoader(
        train_set,
        batch_size=args.batch_size,
        shuffle=sampler is None,
        num_workers=args.workers,
        pin_memory=True,
        sampler=sampler,
    )
    val_loader = DataLoader(val_set, args.batch_size, num_workers=args.workers, pin_memory=True)

    model = network = models.resnet18(num_classes=len(train_set.classes)).to(device)
    if distributed:
        model = torch.nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=1e-4)

    def validate(when: str) -> None:
        if distributed and dist.get_rank() > 0:
            return
        network.eval()
        loss = 0.0
        with torch.no_grad():
            for images, labels in val_loader:
                logits = network(images.to(device, non_blocking=True)).cpu()
                loss += torch.nn.functional.cross_entropy(logits, labels, reduction="sum").item()
        print(f"{when}: validation loss {loss / len(val_set)}")

    validate("at the start")
    for epoch in range(args.epochs):
        if sampler is not None:
            sampler.set_epoch(epoch)
        model.train()
        for images, labels in train_loader:
            logits = model(images.to(device, non_blocking=True))
            optimizer.zero_grad()
            torch.autograd.backward(torch.nn.functional.cross_entropy(logits, labels.to(device)))
            optimizer.step()
        validate(f"after {(epoch + 1) * len(train_loader)} steps")
    if distributed:
        dist.destroy_process_group()


if __name__ == "__main__":
    main(parser.parse_args())
