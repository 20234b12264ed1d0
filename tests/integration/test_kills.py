"""The daemon is killed at random moments, and four trainers get the batches of an unbroken run."""

import contextlib
import os
import random
import select
import time

import pytest

import cuda_machine
import helpers
from helpers import settled

# It prints each batch's digest, until its input ends.
TRAINER = """
    import ast, hashlib, itertools, select, sys, warnings
    sys.path += sys.argv[1].split(":")
    import numpy as np
    import cuda_trainer, stoker
    from stoker import ops, recipes

    warnings.simplefilter("ignore", stoker.LoaderWarning)
    options = ast.literal_eval(sys.argv[3])
    steps = {
        "training": [ops.RandomResizedCrop(32), ops.Normalize(0.5, 0.2)],
        "validation": [ops.Resize(40), ops.CenterCrop(32)],
        "mixing": recipes.deit(32, num_classes=3),
    }[options.pop("steps")]
    read = cuda_trainer.read if "device" in options else lambda b: np.asarray(b.images).tobytes()
    loader = stoker.Loader(stoker.ImageFolder(sys.argv[2]), steps, on_error="replace", **options)
    held = []
    for epoch in itertools.cycle(range(2)):
        loader.set_epoch(epoch)
        for step, batch in enumerate(loader):
            held.append((epoch, step, batch))
            if len(held) > 1:  # so that some batches outlive their daemon
                *place, batch = held.pop(0)
                parts = [each.tobytes() for each in (batch.labels, batch.indices, batch.valid)]
                print(*place, hashlib.sha1(b"".join([read(batch), *parts])).hexdigest(), flush=True)
            if select.select([sys.stdin], [], [], 0)[0]:
                sys.exit()
"""

TRAINERS = [
    {"steps": "training", "batch_size": 8, "shuffle": True, "cache": "none"},
    {"steps": "validation", "batch_size": 5, "rank": 1, "world_size": 2, "cache": "disk"},
    {"steps": "mixing", "batch_size": 6, "shuffle": True, "seed": 1, "cache": "memory"},
    {"steps": "training", "batch_size": 7, "shuffle": True, "device": "cuda:0", "compute": "auto"},
]


class Trainers:
    def __init__(self, spawn, root, env, options):
        folders = ":".join(
            str(helpers.SOURCE / "tests" / n) for n in ("integration", "cuda_driver")
        )
        self.processes = [
            spawn(TRAINER, folders, root, each, env=env, text=False, bufsize=0) for each in options
        ]
        self.output = [b""] * len(options)

    def listen(self, seconds):
        pipes = [each.stdout for each in self.processes]
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            for pipe in select.select(pipes, [], [], left)[0]:
                data = os.read(pipe.fileno(), 1 << 16)
                assert data, f"trainer {pipes.index(pipe)} has ended; see its stderr"
                self.output[pipes.index(pipe)] += data

    def lines(self):
        return [each.split(b"\n")[:-1] for each in self.output]

    def await_more(self, counts):
        goals = [each.count(b"\n") + count for each, count in zip(self.output, counts)]
        helpers.wait_until(
            lambda: (
                self.listen(0.01)
                or all(each.count(b"\n") >= goal for each, goal in zip(self.output, goals))
            ),
            "every trainer has gone on",
        )

    def finish(self):
        for each in self.processes:
            each.stdin.close()
        for number, each in enumerate(self.processes):
            self.output[number] += each.stdout.read()
            assert each.wait(helpers.PATIENCE) == 0
        return self.lines()


def await_service(daemon, trainers):
    """The status, once all trainers have had some batches from this daemon."""

    def served():
        trainers.listen(0.03)
        status = daemon.status()
        return sum(stream["taken"] > 16 for stream in status["streams"]) == 4 and status

    return helpers.wait_until(served, "this daemon serves every trainer")


def ways_of_making(status):
    ways = {name for name, count in status["decoded"].items() if count}
    for stream in status["streams"]:
        ways |= {name for name, count in stream["hits"].items() if count}
        ways |= {"kernels"} if stream.get("kernels", {}).get("batches") else set()
    return ways


@pytest.mark.parametrize(
    "kills", [6, pytest.param(200, marks=[pytest.mark.heavy, pytest.mark.timeout(1800)])]
)
def test_kills_change_no_batch(request, start_daemon, spawn, tmp_path, private_dir, kills):
    root = helpers.make_folder(tmp_path / "images", 40, size=(160, 120))
    helpers.save_jpeg(root / "class000" / "other.jpg", helpers.picture(90, 70), progressive=True)
    (root / "class001" / "bad.jpg").write_bytes(helpers.jpeg_bytes(1, (80, 80))[:-400])
    settled(root)
    env, options = dict(os.environ), TRAINERS
    if cuda_machine.standin.is_built(cuda_machine.BUILD):
        env = request.getfixturevalue("gpus").variables()
    else:
        options = [{k: v for k, v in each.items() if k != "device"} for each in options]
    cycle = [2 * -(-42 // each.get("world_size", 1) // each["batch_size"]) for each in options]

    def start(cache_dir):
        flags = {"threads": 2, "gpu_share": 50, "cache_dir": private_dir / cache_dir}
        return start_daemon(socket=private_dir / "socket", popen={"env": env}, **flags)

    daemon = start("unbroken")
    trainers = Trainers(spawn, root, env, options)
    trainers.await_more(cycle)
    unbroken = [lines[:count] for lines, count in zip(trainers.finish(), cycle)]
    daemon.stop()

    dice, seen = random.Random(kills), set()
    daemon = start("broken")
    trainers = Trainers(spawn, root, env, options)
    for number in range(kills):
        if number % 4 == 0:  # clients give up on a daemon that never lives to make a batch
            seen |= ways_of_making(await_service(daemon, trainers))
        trainers.listen(dice.uniform(0, dice.choice([0.02, 0.2])))
        daemon.kill()
        if number % 8 == 3:  # so that later kills also meet the writing of the index and the cache
            with contextlib.suppress(FileNotFoundError):
                (private_dir / "broken").rename(private_dir / f"old{number}")
        daemon = start("broken")
    trainers.await_more(cycle)
    wanted = {"indexed", "pixels", "prefix", *(["kernels"] * ("device" in options[3]))}
    helpers.wait_until(
        lambda: wanted <= seen | ways_of_making(await_service(daemon, trainers)),
        f"samples have been made in the ways {wanted - seen}",
    )

    for lines, expected in zip(trainers.finish(), unbroken):
        assert lines == [expected[step % len(expected)] for step in range(len(lines))]
