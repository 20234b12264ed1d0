"""Trains with timm's dataset, RandAugment, Mixup and erasing.

python with_timm.py FOLDER
"""

import sys

import timm
import torch

from stoker.torch.timm import create_loader  # was: from timm.data import create_loader

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
dataset = timm.data.create_dataset("", root=sys.argv[1])
classes = len(dataset.reader.class_to_idx)
loader = create_loader(
    dataset,
    input_size=(3, 64, 64),
    batch_size=16,
    is_training=True,
    auto_augment="rand-m9-mstd0.5-inc1",
    re_prob=0.25,
    collate_fn=timm.data.FastCollateMixup(mixup_alpha=0.8, cutmix_alpha=1.0, num_classes=classes),
    device=device,
)
model = timm.create_model("resnet18", num_classes=classes).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for epoch in range(2):
    loader.set_epoch(epoch)
    for images, soft_labels in loader:
        optimizer.zero_grad()
        torch.autograd.backward(torch.nn.functional.cross_entropy(model(images), soft_labels))
        optimizer.step()
print(f"{2 * len(loader)} steps")
