"""stoker.torch.DataLoader under MONAI's real engines. test_torch_monai.py runs these."""

import copy

import monai
import numpy as np
import pytest
import torch
from ignite.engine import Events
from PIL import Image
from torch.utils import data

import stoker
from helpers import picture, save_jpeg
from stoker import ops
from stoker.torch import DataLoader
from torch_loading import MARKS, RANDOM, numbered, seeded
from torch_training import EPOCHS, in_ranks, served, small_model, weights

pytestmark = MARKS


def as_dictionary(batch):
    return {"image": batch.images, "label": batch.labels}


def fit(loader, resume=None):
    """Returns the steps, the weights, and a checkpoint from after each step."""
    torch.manual_seed(0)
    model = network = small_model()
    steps, checkpoints = [], []
    if torch.distributed.is_initialized():
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS * len(loader))
    trainer = monai.engines.SupervisedTrainer(
        "cpu",
        EPOCHS,
        loader,
        model,
        optimizer,
        torch.nn.CrossEntropyLoss(),
        train_handlers=[monai.handlers.LrScheduleHandler(schedule, False, epoch_level=False)],
        decollate=False,
    )
    kept = {"model": network, "optimizer": optimizer, "schedule": schedule, "trainer": trainer}
    if isinstance(loader, DataLoader):
        kept["loader"] = loader
    if resume:
        monai.handlers.CheckpointLoader(resume, kept).attach(trainer)

    @trainer.on(Events.ITERATION_COMPLETED)
    def note(engine):
        steps.append((schedule.get_last_lr(), engine.state.output["label"].tolist()))
        checkpoints.append(copy.deepcopy({name: each.state_dict() for name, each in kept.items()}))

    trainer.run()
    return steps, weights(model), checkpoints


def test_training_is_as_with_pytorchs_loader(daemon, folder):
    def run(kind):
        return fit(kind(numbered(folder), 16, shuffle=True, generator=seeded()))[:2]

    with served(daemon, 50 * EPOCHS):
        assert run(DataLoader) == run(data.DataLoader)


@pytest.mark.parametrize("count", [1, 2])
def test_a_resumed_run_ends_with_the_same_weights(daemon, folder, tmp_path, count):
    def work(rank):
        def make():
            options = {"shuffle": True, "distributed": count > 1, "output": as_dictionary}
            return DataLoader(numbered(folder, RANDOM), 16 // count, **options)

        torch.manual_seed(0)
        steps, final, checkpoints = fit(make())
        for done in (2, 4, 7):  # step 4 is the last of its epoch
            torch.save(checkpoints[done - 1], path := tmp_path / f"{rank}.pt")
            assert fit(make(), path)[:2] == (steps[done:], final), done
        return [index for _, batch in steps[:4] for index in batch]

    with served(daemon, 50 * EPOCHS):
        assert sorted(index for each in in_ranks(count, work) for index in each) == list(range(50))


def test_the_evaluator_scores_masks_that_have_followed_their_images(daemon, tmp_path):
    (tmp_path / "masks").mkdir()
    for index in range(10):
        mask = np.asarray(picture(8, 8, index))[..., 0].repeat(8, 0).repeat(8, 1) > 100
        Image.fromarray(mask.astype(np.uint8)).save(tmp_path / "masks" / f"{index}.png")
        image = Image.fromarray(mask.astype(np.uint8) * 255).convert("RGB")
        save_jpeg(tmp_path / "images" / f"{index}.jpg", image)
    loader = DataLoader(
        stoker.Segmentation(tmp_path / "images", tmp_path / "masks"),
        4,
        transform=[ops.RandomCrop(48), ops.RandomHorizontalFlip()],
        output=lambda batch: {"image": batch.images[:, :1] > 0.5, "label": batch.labels[:, None]},
    )
    dice = monai.handlers.MeanDice(output_transform=monai.handlers.from_engine(["pred", "label"]))
    evaluator = monai.engines.SupervisedEvaluator(
        "cpu", loader, torch.nn.Identity(), key_val_metric={"dice": dice}
    )
    with served(daemon, 10):
        evaluator.run()
    assert evaluator.state.metrics["dice"] == 1
