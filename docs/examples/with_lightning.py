"""Trains with Lightning, which shards the loader and keeps its position in each checkpoint.

python with_lightning.py FOLDER [CHECKPOINT]
"""

import sys
from typing import Any

import lightning
import torch
from torchvision import datasets, models
from torchvision import transforms as tf

import stoker


class Classifier(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.network = models.resnet18(num_classes=classes)

    def training_step(self, batch: Any) -> torch.Tensor:
        images, labels = batch
        return torch.nn.functional.cross_entropy(self.network(images), labels)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.01)


if __name__ == "__main__":
    lightning.seed_everything(0)
    transform = tf.Compose([tf.RandomResizedCrop(64), tf.RandomHorizontalFlip(), tf.ToTensor()])
    dataset = datasets.ImageFolder(sys.argv[1], transform)
    loader = stoker.torch.DataLoader(dataset, batch_size=16, shuffle=True)

    saver = lightning.pytorch.callbacks.ModelCheckpoint("checkpoints", every_n_train_steps=3)
    trainer = lightning.Trainer(max_epochs=2, callbacks=[saver], logger=False)
    checkpoint = sys.argv[2] if len(sys.argv) > 2 else None
    trainer.fit(Classifier(len(dataset.classes)), loader, ckpt_path=checkpoint)
    print(f"{trainer.global_step} steps")
