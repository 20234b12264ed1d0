"""One rank of test_torch_composer.py: composer_trainer.py FOLDER OUT

Composer has its own environment, so this makes all the runs and notes their outcome in OUT.
"""

import json
import sys
import warnings
from pathlib import Path

import torch
from composer import Callback, Trainer
from composer.models import ComposerClassifier
from composer.optim import CosineAnnealingScheduler
from composer.utils import dist, get_device
from torchmetrics import SumMetric
from torchvision import transforms as tf
from torchvision.datasets import ImageFolder

import stoker

folder, out = sys.argv[1], Path(sys.argv[2])
warnings.simplefilter("error", stoker.LoaderWarning)
dist.initialize_dist(get_device("cpu"))


class Counted(SumMetric):
    def update(self, outputs, targets):
        super().update(len(targets))


class Steps(Callback):
    def __init__(self):
        self.seen = []

    def before_forward(self, state, logger):
        rate = state.optimizers[0].param_groups[0]["lr"]
        self.seen.append([int(state.timestamp.epoch), rate, state.batch[1].tolist()])


def numbered(*steps):
    dataset = ImageFolder(folder, tf.Compose([*steps, tf.ToTensor()]))
    dataset.samples = [(path, index) for index, (path, _) in enumerate(dataset.samples)]
    return dataset


def fit(train, val, **options):
    torch.manual_seed(0)
    layers = torch.nn.Flatten(), torch.nn.Dropout(0.2), torch.nn.Linear(3 * 16 * 16, 50)
    network, steps = torch.nn.Sequential(*layers), Steps()
    model = ComposerClassifier(network, 50, train_metrics=Counted(), val_metrics=Counted())
    trainer = Trainer(
        model=model,
        optimizers=torch.optim.SGD(model.parameters(), 0.01, momentum=0.9),
        schedulers=CosineAnnealingScheduler(),
        train_dataloader=train,
        eval_dataloader=val,
        max_duration="3ep",
        callbacks=[steps],
        device="cpu",
        seed=3,
        run_name="test",
        progress_bar=False,
        **options,
    )
    trainer.fit()
    validated = int(trainer.state.eval_metrics["eval"]["Counted"].compute())
    trainer.close()
    weights = torch.cat([each.detach().flatten() for each in network.parameters()])
    return {"steps": steps.seen, "weights": weights.tolist(), "validated": validated}


def sampled(kind, dataset, shuffle):
    return kind(dataset, batch_size, sampler=dist.get_sampler(dataset, shuffle=shuffle))


def loaders(way):
    train, val = numbered(tf.RandomResizedCrop(16)), torch.utils.data.Subset(fixed, range(47))
    ours = stoker.torch.DataLoader
    if way == "sampler":
        return sampled(ours, train, True), sampled(ours, val, False)
    if way == "generator":
        generator = torch.Generator().manual_seed(1)
        return ours(train, batch_size, True, generator=generator), ours(val, batch_size)
    ranks = {} if dist.get_world_size() > 1 else {"rank": 0, "world_size": 1}
    options = {"distributed": True, "seed": 5, **ranks}
    return ours(train, batch_size, True, **options), ours(val, batch_size, pad=False, **options)


batch_size = 16 // dist.get_world_size()  # so an epoch has 4 steps
fixed, runs = numbered(tf.Resize((16, 16))), {}
for name, kind in [("stoker", stoker.torch.DataLoader), ("pytorch", torch.utils.data.DataLoader)]:
    runs[name] = fit(sampled(kind, fixed, True), sampled(kind, fixed, False))
for way in ["sampler", "distributed", *["generator"] * (dist.get_world_size() == 1)]:
    saving = {"save_folder": str(out / way), "save_filename": "{batch}.pt", "save_interval": "1ba"}
    runs[way] = {0: fit(*loaders(way), **saving, save_latest_filename=None)}
    for done in (2, 4, 7, 8):
        runs[way][done] = fit(*loaders(way), load_path=str(out / way / f"{done}.pt"))
(out / f"{dist.get_global_rank()}.json").write_text(json.dumps(runs))
