"""The budget and the rings follow free memory, the pace of trainers, and the sockets."""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import helpers
import stoker
from cuda_trainer import expected, open_loader, read_all
from helpers import wait_until
from stoker import ops
from test_memory import (
    MIB,
    SQUARE,
    TRAINING,
    assert_comes_to_rest,
    drain,
    figures,
    in_memory,
    stream_of,
)


class System:
    """A made-up /proc and /sys, with a cgroup of 1 GiB. A daemon leaves 64 MiB of that free."""

    def __init__(self, root):
        self.root = root
        self.variables = {"STOKER_SYSTEM_ROOT": str(root)}
        self.popen = {"env": {**os.environ, **self.variables}}
        self.write("proc/self/cgroup", "0::/job")
        self.write("sys/fs/cgroup/job/memory.max", 1024 * MIB)

    def write(self, name, value):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / "next").write_text(f"{value}\n")
        (self.root / "next").replace(self.root / name)

    def leave_free(self, size):
        self.write("sys/fs/cgroup/job/memory.current", 1024 * MIB - size)


@pytest.fixture
def system(tmp_path):
    return System(tmp_path / "system")


def test_a_batch_that_free_memory_cannot_hold_is_refused_with_figures(start_daemon, system, folder):
    daemon = start_daemon(popen=system.popen)
    assert daemon.status()["memory"]["limit"] == 256 * MIB
    system.leave_free(3 * MIB)
    dataset = stoker.ImageFolder(folder)
    message = r"9 takes 3\.4 MiB, and the machine or its cgroup has only 3\.0 MiB.*at most 8,"
    with pytest.raises(stoker.OutOfMemoryError, match=message):
        stoker.Loader(dataset, SQUARE, batch_size=9)
    with stoker.Loader(dataset, SQUARE, batch_size=8) as loader:
        assert drain(loader) == 50


def test_a_stream_runs_on_through_pressure_with_the_same_bytes(start_daemon, system, folder):
    daemon = start_daemon(threads=2, memory="64M", popen=system.popen)
    steps = [ops.Resize((256, 256))]
    with stoker.Loader(stoker.ImageFolder(folder), steps, batch_size=2) as loader:
        wanted = helpers.digest(loader)
        promised = list(itertools.islice(loader, 10))

        def run_until(condition, what):
            def step():
                assert helpers.digest(loader) == wanted
                status = daemon.status()
                return condition(status["memory"], *status["streams"])

            wait_until(step, what)

        assert daemon.status()["memory"]["caches"] > 0
        system.leave_free(0)
        run_until(lambda memory, stream: stream["depth"] == 2, "the ring is shallow")
        assert stream_of(daemon)["slots_held"] == len(promised)
        del promised
        run_until(
            lambda memory, stream: memory["current_limit"] == 0 and stream["slots"] <= 2,
            "the slots are gone",
        )
        run_until(lambda memory, stream: memory["caches"] == 0, "so are the caches")
        system.leave_free(1000 * MIB)
        run_until(
            lambda memory, stream: memory["current_limit"] == 64 * MIB and stream["depth"] >= 4,
            "the budget is back",
        )
        run_until(lambda memory, stream: memory["caches"] > 0, "the caches are back")


@pytest.mark.usefixtures("unsanitized")
def test_an_idle_daemon_gives_up_its_caches(start_daemon, system, folder):
    daemon = start_daemon(memory="64M", popen=system.popen)
    with stoker.Loader(stoker.ImageFolder(folder), SQUARE, batch_size=8, cache="memory") as loader:
        drain(loader)
    assert_comes_to_rest(daemon)
    assert daemon.status()["memory"]["caches"] > 0
    system.leave_free(0)
    wait_until(lambda: daemon.status()["memory"]["caches"] == 0, "the caches are gone")


def test_a_trainer_that_never_waits_is_left_four_slots(start_daemon):
    start_daemon(threads=1)
    with stoker.Loader(in_memory(400), [ops.CenterCrop(32)], batch_size=2) as loader:

        def full_ring():
            stream = loader.stats()
            return (
                stream["slots_held"] == 1
                and stream["slots_ready"] + 1 >= stream["depth"]
                and stream
            )

        assert loader.stats()["depth"] == 10
        for _ in itertools.islice(loader, 150):
            stream = wait_until(full_ring, "the ring is full")
        assert stream["depth"] == stream["slots"] == 4


def test_a_trainer_that_takes_bursts_gets_a_deeper_ring_inside_the_budget(start_daemon):
    """Slots take 3 MiB, and growth ends at half of the 48 MiB that rings may have."""
    daemon = start_daemon(threads=1, memory="64M")
    with stoker.Loader(in_memory(1000), [ops.RandomResizedCrop(128)], batch_size=32) as loader:
        depths = [stream_of(daemon)["depth"]]

        def burst():
            batches = iter(loader)
            next(batches)
            wait_until(lambda: (s := stream_of(daemon))["slots_ready"] == s["depth"], "it rests")
            drain(batches)
            depths.append(stream_of(daemon)["depth"])
            return depths.count(8) == 3

        wait_until(burst, lambda: f"{depths} reach 8")
        assert (depths[0], max(depths)) == (4, 8)


def peak_with_three_trainers(daemon, root, **options):
    def train(seed):
        with stoker.Loader(dataset, TRAINING, shuffle=True, seed=seed, **options) as loader:
            return drain(loader) + drain(loader)

    dataset = stoker.ImageFolder(root)
    with ThreadPoolExecutor(3) as trainers:
        assert list(trainers.map(train, range(3))) == [2 * len(dataset)] * 3
    return 1024 * figures(f"/proc/{daemon.pid}/status")["VmHWM"]


def copies(root, count, image, **options):
    """Links would share their entries in the caches."""
    original = helpers.save_jpeg(root / "class" / "0.jpg", image, **options)
    for index in range(1, count):
        shutil.copy(original, root / "class" / f"{index}.jpg")
    return root


@pytest.mark.usefixtures("unsanitized")
def test_the_whole_process_stays_inside_the_budget(start_daemon, tmp_path):
    """The pixels would take 240 MiB, and the rings 110. ./run bench-memory is the full size."""
    root = copies(tmp_path, 320, helpers.picture(512, 512), quality=50)
    daemon = start_daemon(threads=2, memory="128M", **helpers.NO_WAITS)
    assert 64 * MIB < peak_with_three_trainers(daemon, root, batch_size=32) <= 128 * MIB


@pytest.mark.usefixtures("unsanitized")
@pytest.mark.parametrize("progressive", [False, True])
def test_so_it_does_with_large_photos(start_daemon, tmp_path, progressive):
    """A photo's pixels take 36 MB, and so do a progressive one's coefficients."""
    photo = helpers.picture(100, 75).resize((4000, 3000), Image.Resampling.NEAREST)
    root = copies(tmp_path, 4, photo, progressive=progressive, quality=30)
    daemon = start_daemon(threads=4, memory="128M", **helpers.NO_WAITS)
    assert peak_with_three_trainers(daemon, root, batch_size=2) <= 128 * MIB


@pytest.mark.usefixtures("unsanitized")
def test_the_seek_index_does_not_stay_resident(start_daemon, tmp_path):
    """It may have 4 MiB of this budget."""
    noise = np.random.default_rng(0).integers(0, 256, (1024, 1024, 3), dtype=np.uint8)
    root = copies(tmp_path, 400, Image.fromarray(noise), quality=40)
    daemon = start_daemon(threads=2, memory="64M")
    assert helpers.stokerctl("index", root).returncode == 0
    with stoker.Loader(stoker.ImageFolder(root), [ops.CenterCrop(8)], batch_size=8) as loader:
        drain(loader)
    assert daemon.status()["index"]["bytes"] > 4 * MIB

    def resident():
        maps = Path(f"/proc/{daemon.pid}/smaps").read_text().split(str(daemon.cache_dir))[1:]
        assert maps
        return sum(1024 * int(each.split("Rss:")[1].split()[0]) for each in maps)

    wait_until(lambda: resident() <= 3 * MIB, lambda: f"{resident()} bytes are fewer", timeout=3)


def workers_cpus(daemon):
    workers = {name: k for k, name in daemon.threads().items() if name.startswith("worker")}
    return [os.sched_getaffinity(workers[name]) for name in sorted(workers)]


@pytest.mark.parametrize("gpu", [0, 1])
def test_workers_and_slots_go_to_the_node_of_the_gpu(gpus, system, folder, gpu, monkeypatch):
    def train():
        with open_loader(folder, f"cuda:{gpu}") as loader:
            assert read_all(loader) == expected(folder)
            yield

    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        pytest.skip("two nodes need two CPUs")
    nodes = [{min(cpus)}, cpus - {min(cpus)}]
    for node, members in enumerate(nodes):
        system.write(f"sys/devices/system/node/node{node}/cpulist", ",".join(map(str, members)))
        system.write(f"sys/bus/pci/devices/0000:{0x1A + node:02x}:00.0/numa_node", node)
    monkeypatch.setenv("STOKER_SYSTEM_ROOT", str(system.root))
    daemon = gpus.daemon(threads=len(cpus))
    assert workers_cpus(daemon) == [cpus] * len(cpus)

    trainer = gpus.trainer(train)
    trainer.step()
    wait_until(lambda: len(daemon.status()["streams"]) == 1, "only the GPU's stream is left")
    assert stream_of(daemon)["numa_node"] == gpu
    bound = workers_cpus(daemon)
    assert bound[0] == nodes[gpu]
    assert [bound.count(members) for members in nodes] == list(map(len, nodes))
    policies = Path(f"/proc/{daemon.pid}/numa_maps")
    if gpu == 0 and policies.exists():  # the kernel has to have the node too
        assert any("prefer:0" in line and "stoker-slot" in line for line in policies.open())
    trainer.finish()
    wait_until(lambda: workers_cpus(daemon) == [cpus] * len(cpus), "the workers are free again")
