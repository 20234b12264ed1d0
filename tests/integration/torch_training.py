"""What the tests of training frameworks share: a small model, and ways to run several ranks."""

import contextlib
import multiprocessing.connection
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import psutil
import pytest
import torch

from helpers import PATIENCE

EPOCHS = 3
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]


def small_model(dropout=0.0):
    """For torch_loading.numbered(), whose labels tell which samples it has seen."""
    layers = torch.nn.Flatten(), torch.nn.Dropout(dropout), torch.nn.Linear(3 * 16 * 16, 50)
    return torch.nn.Sequential(*layers)


def weights(model):
    """As a list, which compares exactly and goes through pipes."""
    return torch.cat([each.detach().flatten() for each in model.parameters()]).tolist()


@contextlib.contextmanager
def served(daemon, samples):
    """The daemon makes at least so many samples meanwhile."""
    before = daemon.status()["samples"]
    yield
    assert daemon.status()["samples"] - before >= samples > 0


def _rank_main(function, rank, count, store, pipe):
    os.environ.update(
        RANK=str(rank),
        LOCAL_RANK=str(rank),
        WORLD_SIZE=str(count),
        LOCAL_WORLD_SIZE=str(count),
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT="1",  # unused, since the group exists
        GLOO_SOCKET_IFNAME="lo",
    )
    try:
        torch.distributed.init_process_group("gloo", f"file://{store}", None, count, rank)
        pipe.send((None, function(rank)))
    except BaseException:
        pipe.send((traceback.format_exc(), None))
    pipe.recv()  # leaving early would cut off the others


def in_ranks(count, function):
    """Each rank's function(rank), from forked processes that form a process group."""
    context = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        pipes, results = [], {}
        for rank in range(count):
            ours, theirs = context.Pipe()
            arguments = function, rank, count, Path(directory, "store"), theirs
            process = context.Process(target=_rank_main, args=arguments)
            process.start()
            theirs.close()
            stack.callback(process.join)
            stack.callback(process.kill)
            pipes.append(ours)
        while waiting := [pipe for pipe in pipes if pipe not in results]:
            ready = multiprocessing.connection.wait(waiting, 4 * PATIENCE)
            assert ready, "the ranks hang"
            for pipe in ready:
                error, results[pipe] = pipe.recv()
                assert error is None, error
        return [results[pipe] for pipe in pipes]


def kill_tree(process):
    """SIGKILL for a launcher that this test has started, and for its ranks."""
    with contextlib.suppress(psutil.NoSuchProcess):
        if process.poll() is None:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
    process.wait()


def run_script(command, cwd):
    """Runs a script or its launcher on the CPU, which must succeed. Returns stdout."""
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), cwd=cwd, env=environment, **pipes) as process:
        try:
            output, errors = process.communicate()
        finally:
            kill_tree(process)
    assert process.returncode == 0, output + errors
    assert "LoaderWarning" not in errors, errors
    return output


def torchrun(ranks):
    rendezvous = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    return [*TORCHRUN, f"--nproc-per-node={ranks}", *rendezvous]


def older_python():
    if not os.getenv("STOKER_TEST_OLDER_TORCH"):
        pytest.skip("set STOKER_TEST_OLDER_TORCH to a Python that has Composer and MONAI")
    return Path(os.environ["STOKER_TEST_OLDER_TORCH"])
