"""A contender's process. It answers each line from referee.py with a line of JSON."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import json
import multiprocessing
import os
import sys
import time
import traceback

import numpy
from contenders import Job
from recipes import RECIPES


def train(job: Job, batches) -> dict:
    """Takes an epoch's batches, checks their shapes and drops them."""
    count, first_batch = 0, None
    wanted = [[3, side, side] for side in RECIPES[job.recipe].sides]
    for views in batches:
        first_batch = first_batch or time.monotonic()
        shapes = [sorted(images.shape[1:]) for images in views]
        if shapes != wanted:
            sys.exit(f"a batch has the shapes {shapes}")
        count += len(views[0])
    if count != job.files:
        sys.exit(f"an epoch had {count} images instead of {job.files}")
    return {"dtype": str(views[0].dtype).removeprefix("torch."), "first_batch": first_batch}


def one_trainer(job: Job, load):
    epoch = load()
    return lambda: train(job, epoch())


def several_trainers(job: Job, load):
    """They are forked after the imports, and so share more memory than separate programs would."""

    def obey(pipe):
        if torch := sys.modules.get("torch"):
            torch.seed()
        run = one_trainer(job, load)
        pipe.send("ready")
        while pipe.recv():
            pipe.send(run())

    def start():
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            multiprocessing.get_context("fork").Process(target=obey, args=(theirs,)).start()
        return ours

    def answers():
        try:
            return [pipe.recv() for pipe in pipes]
        except EOFError:
            os._exit(1)  # the trainer has said why

    def run_all():
        for pipe in pipes:
            pipe.send("go")
        return max(answers(), key=lambda answer: answer["first_batch"])

    pipes = [start() for _ in range(job.trainers)]
    answers()
    return run_all


def pixel_saver(load):
    epoch = load()

    def save():
        numpy.save("pixels", numpy.concatenate([numpy.array(views[0]) for views in epoch()]))
        return {"path": os.path.abspath("pixels.npy")}

    return save


def main() -> None:
    os.setpgrp()
    order = json.loads(sys.argv[1])
    # Whatever a library prints must not pass for an answer.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    job, settings, task = Job(**order["job"]), order["settings"], order["task"]
    module_name, function = order["loader"].split(".")
    module = importlib.import_module(f"loaders.{module_name}")
    _server = hasattr(module, "serve") and module.serve(job, **settings)
    load = functools.partial(getattr(module, function), job, **settings)
    if task == "convert":
        act = functools.partial(module.convert, job, **settings)
    elif task == "pixels":
        act = pixel_saver(load)
    else:
        act = (several_trainers if job.trainers > 1 else one_trainer)(job, load)
    versions = {name: importlib.metadata.version(name) for name in order["packages"]}
    print(json.dumps(versions), file=answers)
    for _ in sys.stdin:
        print(json.dumps(act()), file=answers)


if __name__ == "__main__":
    try:
        main()
    except BaseException as error:
        traceback.print_exc()
        print(*traceback.format_exception_only(type(error), error)[-1].split(), file=sys.stderr)
    finally:
        os._exit(1)  # a library's threads and workers could keep it from ending
