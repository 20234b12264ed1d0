"""A Lightning run that notes what it trains on. It is slow to import, so tests ask for it."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.data import _update_dataloader

from torch_training import EPOCHS, small_model, weights


class Model(lightning.LightningModule):
    def __init__(self, dropout, estimate=True):
        super().__init__()
        self.network = small_model(dropout)
        self.estimate = estimate  # which changes when Lightning sets up the loader
        self.steps = []  # the epoch, the learning rate and the samples of each

    def training_step(self, batch):
        rate = self.optimizers().param_groups[0]["lr"]
        self.steps.append((self.current_epoch, rate, batch[1].tolist()))
        return torch.nn.functional.cross_entropy(self.network(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("sum", batch[0].sum(), sync_dist=True)

    def predict_step(self, batch):
        return batch[1].tolist()

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.01, momentum=0.9)
        total = self.trainer.estimated_stepping_batches if self.estimate else 20
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=total)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


class Data(lightning.LightningDataModule):
    """Lightning rebuilds a loader that a hook makes from its arguments, not its attributes."""

    def __init__(self, make):
        super().__init__()
        self._make = make

    def train_dataloader(self):
        return self._make()


def rebuild(loader, sampler):
    """As under DDP."""
    return _update_dataloader(loader, sampler)


def trainer(ranks=1, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    strategy = "ddp" if ranks > 1 else "auto"
    options = {"enable_checkpointing": "callbacks" in options, **quiet, **options}
    return lightning.Trainer(
        accelerator="cpu", devices=ranks, strategy=strategy, max_epochs=EPOCHS, **options
    )


def fit(
    make, *, val=None, save=None, resume=None, hook=False, dropout=0.0, estimate=True, **options
):
    """Returns the steps and the weights. `save` is ModelCheckpoint's arguments."""
    torch.manual_seed(0 if resume is None else 1)
    model = Model(dropout, estimate)
    if save is not None:
        options["callbacks"] = [ModelCheckpoint(filename="{step}", save_top_k=-1, **save)]
    loaders = [Data(make)] if hook else [make(), val and val()]
    trainer(**options).fit(model, *loaders, ckpt_path=resume)
    return model.steps, weights(model)
