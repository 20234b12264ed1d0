"""Trains with Composer, and goes on from the latest checkpoint if there is one.

python with_composer.py FOLDER
composer -n 2 with_composer.py FOLDER
"""

import sys

import torch
from composer import Trainer
from composer.models import ComposerClassifier
from composer.utils import dist, get_device
from torchvision import datasets, models
from torchvision import transforms as tf

import stoker

dist.initialize_dist(get_device())
transform = tf.Compose([tf.RandomResizedCrop(64), tf.RandomHorizontalFlip(), tf.ToTensor()])
dataset = datasets.ImageFolder(sys.argv[1], transform)
loader = stoker.torch.DataLoader(dataset, 16, sampler=dist.get_sampler(dataset, shuffle=True))

classes = len(dataset.classes)
model = ComposerClassifier(models.resnet18(num_classes=classes), num_classes=classes)
trainer = Trainer(
    model=model,
    optimizers=torch.optim.SGD(model.parameters(), lr=0.01),
    train_dataloader=loader,
    max_duration="2ep",
    seed=1,
    run_name="example",
    save_folder="checkpoints",
    autoresume=True,
)
trainer.fit()
print(f"{int(trainer.state.timestamp.batch)} steps")
