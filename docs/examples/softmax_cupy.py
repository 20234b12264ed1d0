"""Fits a linear classifier to a folder of images with CuPy, on a GPU.

python softmax_cupy.py FOLDER
"""

import sys

import cupy

import stoker
from stoker import ops

SIZE = 16

dataset = stoker.ImageFolder(sys.argv[1])
steps = [ops.Resize((SIZE, SIZE)), ops.RandomHorizontalFlip(), ops.Normalize(0.5, 0.25)]
weights = cupy.zeros((SIZE * SIZE * 3, len(dataset.classes)))

with stoker.Loader(
    dataset, steps, batch_size=16, shuffle=True, drop_last=True, dtype="float32", device="cuda:0"
) as loader:
    for epoch in range(1, 6):
        total = 0.0
        for batch in loader:
            inputs = cupy.from_dlpack(batch.images).reshape(len(batch), -1)  # no copy
            odds = cupy.exp(inputs @ weights)
            chances = odds / odds.sum(axis=1, keepdims=True)
            wanted = cupy.asarray(batch.labels)[:, None] == cupy.arange(len(dataset.classes))
            weights -= inputs.T @ (chances - wanted) / len(batch) * 0.005
            total -= cupy.log(chances[wanted]).mean()
        print(f"epoch {epoch}: loss {float(total) / len(loader):.4f}")
