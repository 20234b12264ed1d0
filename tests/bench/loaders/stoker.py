"""Stoker, to normalised float16, from a new daemon with an empty cache directory."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy
from contenders import BUILDS
from recipes import NORMALIZE, RECIPES

SOCKET = os.path.abspath("socket")


def serve(_job, build, flags, **_):
    command = [BUILDS / build / "stokerd", "--socket", SOCKET, "--cache-dir", Path.cwd() / "cache"]
    daemon = subprocess.Popen(command + flags, stderr=subprocess.PIPE, text=True)
    if "listening on" not in (line := daemon.stderr.readline()):
        sys.exit(line.strip())
    return daemon


def load(job, build, keywords, **_):
    sys.path.insert(0, str(BUILDS / build / "client" / "python"))
    from stoker import ImageFolder, Loader, WebDataset, ops

    recipe = RECIPES[job.recipe]
    views = recipe.torchvision(ops, ops.PillowBlur)
    steps = [*([ops.Views(views)] if views[1:] else views[0]), ops.Normalize(*NORMALIZE)]
    dataset = (WebDataset if job.shards else ImageFolder)(job.shards or job.folder, socket=SOCKET)
    options = {"batch_size": job.batch_size, "shuffle": recipe.shuffle, "cache": "none"}
    options["seed"] = os.getpid()  # trainers with the same seed would share their samples

    @functools.cache
    def loader():  # made in the first epoch, since it starts work at once
        return Loader(dataset, steps, socket=SOCKET, **{**options, **keywords})

    def arrays(batch):
        return [numpy.from_dlpack(view) for view in (batch.images if views[1:] else [batch.images])]

    return lambda: map(arrays, loader())
