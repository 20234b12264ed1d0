"""The time of a training step, with each way of feeding it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import meter
from .frameworks import load, load_torch, require_installed
from .rig import Rig, require

# The function in feeds.py, which cannot be imported without PyTorch, and its last arguments.
FEEDS = {
    "synthetic": ("synthetic",),
    **{f"Stoker, compute={each}": ("stoker", each) for each in ("cpu", "gpu", "auto")},
    "DataLoader": ("data_loader",),
    "DALI": ("dali",),
}

_WARM_STEPS = 3

# Generous guesses: ResNet-50's activations, and the model, the contexts and a loader's buffers.
_BYTES_PER_IMAGE, _OTHER_BYTES = 56 << 20, 3 << 30


def fitting_size(wanted: int, memory: int) -> int:
    """It depends only on the card, so that every feed gets the same."""
    while wanted > 1 and wanted * _BYTES_PER_IMAGE + _OTHER_BYTES > memory:
        wanted //= 2
    return wanted


def _trainer(model: Any, device: Any) -> Callable[[Any, Any], int]:
    import torch

    model.to(device, memory_format=torch.channels_last).train()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
    amp: Any = torch.amp
    scaler = (
        amp.GradScaler(device.type) if hasattr(amp, "GradScaler") else torch.cuda.amp.GradScaler()
    )

    def train(images: Any, labels: Any) -> int:
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast(device.type, torch.float16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return len(labels)

    return train


def _require_alike(batch: Any, model: Any, name: str) -> None:
    """Or the feeds would not be doing the same work."""
    got, wanted = (
        [(x.dtype, x.shape, x.stride(), x.device) for x in each] for each in (batch, model)
    )
    require(got == wanted, f"{name} gives {got}, not {wanted}")


def time_training(rig: Rig, name: str, model: Any, device: Any, size: int) -> dict[str, Any]:
    import torch

    from . import feeds

    def finish() -> None:
        if device.type == "cuda":
            torch.cuda.synchronize(device)

    function, *arguments = FEEDS[name]
    if function != "synthetic":
        rig.index()  # which also brings the files into memory, for every feed
    train = _trainer(model, device)
    # cuDNN chooses its kernels before the feed opens, since that would give the feed a head start.
    with feeds.synthetic(rig, size, device) as feed:
        example = next(feed.batches)
        for _ in range(_WARM_STEPS):
            train(*example)
    finish()
    with getattr(feeds, function)(rig, size, device, *arguments) as feed:

        def step() -> int:
            return train(*next(feed.batches))

        _require_alike(next(feed.batches), example, name)
        if function == "stoker":
            result = meter.time_stream(rig, step, finish)
        else:
            meter.run_for(step, rig.settings.seconds / 4, feed.burst)
            result = meter.time_steps(rig, step, finish, feed.burst)
    return {**result, "feed": name, "batch_size": size, "setting": feed.setting}


def resnet50(rig: Rig, name: str) -> dict[str, Any]:
    others = ["nvidia.dali"] if name == "DALI" else []
    require_installed("torch", "torchvision", *others)
    torch = load_torch()
    torchvision, *_ = map(load, ["torchvision", *others])
    torch.backends.cudnn.benchmark = True
    size = fitting_size(rig.settings.batch_size, torch.cuda.get_device_properties(0).total_memory)
    return time_training(rig, name, torchvision.models.resnet50(), torch.device("cuda:0"), size)
