"""Trains a 2D U-Net with MONAI's engine, on masks of 0 and 1.

python with_monai.py IMAGES MASKS
"""

import sys

import monai
import torch

import stoker
from stoker import ops


def as_dictionary(batch: stoker.torch.Batch) -> dict[str, torch.Tensor]:
    return {"image": batch.images, "label": batch.labels.unsqueeze(1).float()}


loader = stoker.torch.DataLoader(
    stoker.Segmentation(sys.argv[1], sys.argv[2]),
    batch_size=16,
    shuffle=True,
    transform=[ops.RandomResizedCrop(64), ops.RandomHorizontalFlip()],
    output=as_dictionary,
)
device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
network = monai.networks.nets.UNet(2, 3, 1, channels=(8, 16, 32), strides=(2, 2)).to(device)
trainer = monai.engines.SupervisedTrainer(
    device=device,
    max_epochs=2,
    train_data_loader=loader,
    network=network,
    optimizer=torch.optim.Adam(network.parameters()),
    loss_function=monai.losses.DiceLoss(sigmoid=True),
)
trainer.run()
print(f"{trainer.state.iteration} steps")
