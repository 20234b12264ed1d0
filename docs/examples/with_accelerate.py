"""Trains with Accelerate, and goes on from the checkpoint if there is one, in mid-epoch too.

python with_accelerate.py FOLDER
accelerate launch with_accelerate.py FOLDER
"""

import os
import sys

import torch
from accelerate import Accelerator
from torchvision import datasets, models
from torchvision import transforms as tf

import stoker

accelerator = Accelerator()
transform = tf.Compose([tf.RandomResizedCrop(64), tf.RandomHorizontalFlip(), tf.ToTensor()])
dataset = datasets.ImageFolder(sys.argv[1], transform)
loader = stoker.torch.DataLoader(dataset, batch_size=16, shuffle=True)
model = models.resnet18(num_classes=len(dataset.classes))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

# was: accelerator.prepare(model, optimizer, loader)
model, optimizer, loader = stoker.torch.prepare(accelerator, model, optimizer, loader)
accelerator.register_for_checkpointing(loader)
if os.path.exists("checkpoint"):
    accelerator.load_state("checkpoint")

steps = 0
for _ in range(loader.state_dict()["epoch"], 2):
    for images, labels in loader:
        optimizer.zero_grad()
        accelerator.backward(torch.nn.functional.cross_entropy(model(images), labels))
        optimizer.step()
        steps += 1
        if steps % 3 == 0:
            accelerator.save_state("checkpoint")
accelerator.print(f"{steps} steps")
accelerator.end_training()
