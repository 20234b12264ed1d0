"""Several ranks and several machines: agreeing, resuming on other ranks, and torchrun."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import torch
from torch.utils import data

import stoker
from helpers import PATIENCE, make_folder, wait_until
from stoker.torch import DataLoader, _agreement
from torch_loading import FIXED, RANDOM, every_way, identity, labels, numbered
from torch_training import TORCHRUN, in_ranks, kill_tree, served

pytestmark = pytest.mark.filterwarnings("ignore::stoker.LoaderWarning")


def test_ranks_that_disagree_all_raise(daemon, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    renamed = shutil.copytree(folder, tmp_path / "renamed")
    next(renamed.rglob("000000.jpg")).rename(renamed / "class000" / "0.jpg")

    def work(rank):
        dataset = numbered([folder, copy][rank], RANDOM)
        for name, options in {
            "the number of samples": {"dataset": data.Subset(dataset, range(40 + rank))},
            "the fingerprint": {"dataset": numbered([folder, renamed][rank])},
            "seed": {"seed": rank},
            "shuffle": {"shuffle": rank == 0},
            "batch_size": {"batch_size": 8 + rank},
        }.items():
            with pytest.raises(stoker.ArgumentError, match=f"disagree on {name}.*and rank 1 has"):
                DataLoader(**{"dataset": dataset, "distributed": True, **options})
        torch.manual_seed(rank)
        loader = DataLoader(dataset, 8, True, distributed=True)
        batches = iter(loader)
        seen = labels([next(batches)])
        return loader.state_dict(), seen + labels(batches)

    with served(daemon, 50):
        (state, first), (other_state, second) = in_ranks(2, work)
    assert state == other_state
    assert sorted(first + second) == list(range(50))


def test_a_loader_that_one_rank_makes_alone_holds_up_nobody(daemon, folder, monkeypatch):
    def make():
        with pytest.warns(stoker.LoaderWarning, match="not compared"):
            return DataLoader(numbered(folder), 8, True, distributed=True)

    def work(rank):
        if rank == 0:
            DataLoader(numbered(folder), 8)
            with monkeypatch.context() as patch:
                patch.setattr(_agreement, "WAIT_SECONDS", 0.1)
                make()
        torch.distributed.barrier()
        return labels(make())

    monkeypatch.setattr(_agreement, "WAIT_SECONDS", 10 * PATIENCE)  # nobody waits a second time
    assert sorted(itertools.chain(*in_ranks(2, work))) == list(range(50))


@pytest.mark.usefixtures("daemon")
@every_way
@pytest.mark.parametrize("pad", [True, False])
def test_any_number_of_ranks_goes_on_with_exactly_what_is_left(folder, transform, pad):
    def ranks(dataset, count):
        options = {"distributed": True, "world_size": count, "pad": pad, "seed": 8}
        return [
            DataLoader(dataset, 2, True, rank=n, output=identity, **options) for n in range(count)
        ]

    def valid(batches):
        return [label for batch in batches for label in batch.labels[batch.valid].tolist()]

    whole = numbered(folder, transform)
    for size, before, steps, after in [
        *((size, 2, 1, 3) for size in (10, 11, 12)),
        (13, 4, 1, 3),
        (11, 3, 1, 4),
        (14, 4, 2, 3),  # the last step, where one rank has padding or a shorter batch
        (10, 3, 2, 4),
    ]:
        dataset = data.Subset(whole, range(size))
        loaders = ranks(dataset, before)
        seen = [each for loader in loaders for each in valid(itertools.islice(loader, steps))]
        state = loaders[0].state_dict()
        assert all(loader.state_dict() == state for loader in loaders)
        assert state["position"] == len(seen)
        shapes = set()
        for loader in ranks(dataset, after):
            loader.load_state_dict(state)
            batches = list(loader)
            seen += valid(batches)
            shapes.add(tuple(len(batch.labels) for batch in batches))
        assert sorted(seen) == list(range(size))
        if pad:  # or a collective call would wait for ever
            (shape,) = shapes
            assert sum(shape) == len(range(state["position"], size, after))


@pytest.mark.usefixtures("daemon")
def test_a_sampler_that_drops_leaves_all_ranks_as_many_after_resuming(folder):
    dataset = numbered(folder, FIXED)

    def make(rank, count):
        sampler = data.DistributedSampler(dataset, count, rank, shuffle=False, drop_last=True)
        return DataLoader(dataset, 4, sampler=sampler)

    loader = make(0, 2)
    next(iter(loader))
    rest = [make(rank, 3) for rank in range(3)]
    for each in rest:
        each.load_state_dict(loader.state_dict())
    assert sorted(index for each in rest for index in labels(each)) == list(range(8, 47))


# ---- Two machines ----


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True)


@pytest.fixture
def nodes(private_dir):
    """The names of two network namespaces that reach each other and nothing else."""
    names = [f"{private_dir.name}-{number}" for number in range(2)]
    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)
            peer = "peer", "name", "link0", "netns", names[1]
            ip("-n", names[0], "link", "add", "name", "link0", "type", "veth", *peer)
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "stderr", None) or error
            pytest.skip(f"making network namespaces needs iproute2 and root: {cause}")
        for number, name in enumerate(names):
            ip("-n", name, "address", "add", f"192.0.2.{number + 1}/24", "dev", "link0")
            ip("-n", name, "link", "set", "link0", "up")
            ip("-n", name, "link", "set", "lo", "up")
        yield names


@pytest.mark.heavy
@pytest.mark.timeout(900)
def test_two_machines_are_killed_and_two_ranks_go_on(nodes, private_dir, tmp_path):
    """Each machine has its own copy of the files, and its first rank starts its daemon."""
    count, stop = 103, 3
    folders = [make_folder(tmp_path / f"data{number}", count) for number in range(2)]
    per_class = [len(list(each.iterdir())) for each in sorted(folders[0].iterdir())]

    def start(number, per_node, port, *arguments):
        runtime = private_dir / "run" / f"{port}-{number}"
        runtime.mkdir(mode=0o700)
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "link0"}
        environment.update(STOKER_RUNTIME_DIR=str(runtime), STOKER_CACHE_DIR=str(runtime / "cache"))
        del environment["STOKER_SOCKET"]
        command = ["ip", "netns", "exec", nodes[number], *TORCHRUN, "--nnodes=2"]
        command += [f"--node-rank={number}", f"--nproc-per-node={per_node}"]
        command += ["--master-addr=192.0.2.1", f"--master-port={port}"]
        command += [Path(__file__).with_name("machine_trainer.py"), folders[number], tmp_path]
        return subprocess.Popen(list(map(str, [*command, *arguments])), env=environment)

    ports = itertools.count(29500)

    def run(name, per_node, *stop):
        paths = [tmp_path / f"{name}-{rank}.json" for rank in range(2 * per_node)]
        with contextlib.ExitStack() as stack:
            port, launchers = next(ports), []
            for number in range(2):
                launchers.append(start(number, per_node, port, name, *stop))
                stack.callback(kill_tree, launchers[-1])

            def finished():
                assert not any(each.poll() for each in launchers), "torchrun has failed"
                return all(path.exists() for path in paths)

            wait_until(finished, "every rank has reported", 10 * PATIENCE)
            ranks = [json.loads(path.read_text()) for path in paths]
            for pid in {rank["daemon"] for rank in ranks} if stop else ():
                os.kill(pid, signal.SIGKILL)
            assert stop or [each.wait(4 * PATIENCE) for each in launchers] == [0, 0]

        for number, node in enumerate(nodes):
            own = ranks[number * per_node :][:per_node]
            assert len({rank["daemon"] for rank in own}) == 1
            assert own[0]["network"] == f"net:[{Path('/run/netns', node).stat().st_ino}]"
            assert own[0]["served"] >= count // 2 + len(samples(own))
        assert all(rank["counts"] == per_class for rank in ranks)
        return ranks

    def samples(ranks, steps=None):
        return [each for rank in ranks for step in rank["steps"][:steps] for each in step]

    unbroken = sorted(samples(run("unbroken", 2)))
    assert [index for index, _ in unbroken] == list(range(count))

    killed = run("killed", 2, stop)
    assert all(rank["state"] == killed[0]["state"] for rank in killed)
    assert len(samples(killed, stop)) == stop * 4 * 4
    assert sorted(samples(killed, stop) + samples(run("resumed", 1))) == unbroken
