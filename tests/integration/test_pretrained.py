"""A published network answers from Stoker's batches as it does from its own transform's."""

import pytest
import torch
from torchvision.datasets import ImageFolder

import stoker.torch

MODEL = "timm/resnet18.a1_in1k"


@pytest.mark.heavy
@pytest.mark.timeout(1200)
def test_resnet18_on_the_photos(daemon, photos, record_property):
    import timm

    model = timm.create_model(f"hf_hub:{MODEL}", pretrained=True).eval()
    dataset = ImageFolder(
        photos, timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    )

    @torch.inference_mode()
    def logits(loader_class, **options):
        loader = loader_class(dataset, batch_size=25, **options)
        return torch.cat([model(images.float()) for images, _ in loader])

    theirs = logits(torch.utils.data.DataLoader)
    assert torch.equal(logits(stoker.torch.DataLoader, strict=True), theirs)
    from_half = logits(stoker.torch.DataLoader, strict=True, dtype=torch.float16)
    assert daemon.status()["samples"] >= 2 * len(dataset)

    answers = theirs.argmax(1)
    agreement = (from_half.argmax(1) == answers).double().mean().item()
    record_property("agreement", agreement)
    record_property("largest difference", (from_half - theirs).abs().max().item())
    assert agreement >= 0.99
    assert not torch.equal(from_half, theirs), "the batches were not rounded to float16"
    assert len(answers.unique()) > len(dataset) / 2, "the network cannot tell the photos apart"
