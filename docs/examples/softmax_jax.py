"""Fits a linear classifier to a folder of images with JAX, on a GPU if it has one.

python softmax_jax.py FOLDER
"""

import sys
from typing import Any

import jax
import jax.numpy as jnp

import stoker
from stoker import ops

SIZE = 16


def cross_entropy(weights: Any, images: Any, labels: Any) -> Any:
    logits = images.reshape(len(images), -1) @ weights
    return -jax.nn.log_softmax(logits)[jnp.arange(len(labels)), labels].mean()


dataset = stoker.ImageFolder(sys.argv[1])
steps = [ops.Resize((SIZE, SIZE)), ops.RandomHorizontalFlip(), ops.Normalize(0.5, 0.25)]
device = "cuda:0" if jax.default_backend() == "gpu" else "cpu"
weights = jnp.zeros((SIZE * SIZE * 3, len(dataset.classes)))
loss_and_gradient = jax.jit(jax.value_and_grad(cross_entropy))

with stoker.Loader(
    dataset, steps, batch_size=16, shuffle=True, drop_last=True, dtype="float32", device=device
) as loader:
    for epoch in range(1, 6):
        total = 0.0
        for batch in loader:
            images = jnp.from_dlpack(batch.images)  # no copy
            loss, gradient = loss_and_gradient(weights, images, batch.labels)
            weights -= 0.005 * gradient
            total += loss
        print(f"epoch {epoch}: loss {total / len(loader):.4f}")
