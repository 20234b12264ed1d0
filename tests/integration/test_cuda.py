"""GPU batches on the stand-in driver: several GPUs and trainers, and who holds what for how long.

What needs no second GPU and no view into the driver is in stoker.selftest.checks.
"""

import ctypes
import itertools
import os
import threading
from pathlib import Path

import pytest
import standin

import helpers
import stoker
from cuda_trainer import SLOT, error_of, expected, me, open_loader, read, read_all
from stoker.selftest import consumer, rig

both_ways = pytest.mark.parametrize("upload", [False, True], ids=["shared", "uploaded"])


def streams_by_pid(daemon):
    return {stream["pid"]: stream for stream in daemon.status()["streams"]}


def test_two_gpus_and_four_trainers_with_their_own_numbering(gpus, folder):
    def train(rank, device):
        with consumer.Consumer(device) as gpu:
            for dtype, layout in itertools.product(
                ["float16", "bfloat16", "float32", "uint8"], ["NHWC", "NCHW"]
            ):
                steps = rig.training_steps(normalize=dtype != "uint8")
                options = {"batch_size": 2, "rank": rank, "world_size": 4, "shuffle": True}
                options.update(dtype=dtype, layout=layout)
                dataset = stoker.ImageFolder(folder)
                with stoker.Loader(dataset, steps, **options) as loader:
                    wanted = [rig.host_array(batch.images) for batch in loader]
                with stoker.Loader(dataset, steps, device=f"cuda:{device}", **options) as loader:
                    copies = list(map(lambda batch: gpu.take(batch.images), loader))  # noqa: C417
                    rig.require_same([copy.result() for copy in copies], wanted, dtype + layout)
                    if (dtype, layout) == ("uint8", "NCHW"):
                        yield

    daemon = gpus.daemon()
    # What each trainer sees, what it asks for, and which GPU that is.
    cases = [([0, 1], 0, 0), ([1, 0], 0, 1), ([1, 0], 1, 0), ([standin.uuid(1)], 0, 1)]
    trainers = [
        gpus.trainer(train, rank, device, visible=visible)
        for rank, (visible, device, _) in enumerate(cases)
    ]
    for trainer in trainers:
        trainer.resume()
    for trainer in trainers:
        trainer.wait()
    helpers.wait_until(lambda: len(daemon.status()["streams"]) == 4, "only four streams are left")
    streams = streams_by_pid(daemon)
    for trainer, (_, _, gpu) in zip(trainers, cases):
        stream = streams[trainer.pid]
        assert (stream["device"], stream["transport"]) == (standin.uuid(gpu), "cuda_ipc")
        assert stream["gpu_bytes"] >= SLOT and "transport_reason" not in stream
        assert list(gpus.process(trainer.pid).contexts) == [gpu]
        assert "cuMemcpyHtoDAsync_v2" not in gpus.process(trainer.pid).calls
    assert gpus.process(daemon.pid).contexts == {0: 1, 1: 1}
    for trainer in trainers:
        trainer.finish()
    gpus.assert_all_returned()


def test_one_trainer_on_both_gpus_of_a_daemon_that_sees_them_reversed(gpus, folder):
    def train():
        with (
            open_loader(folder, "cuda:0") as first,
            open_loader(folder, "cuda:1", seed=1) as second,
        ):
            pairs = [(read(a), read(b), b.images.device) for a, b in zip(first, second)]
        assert pairs == [
            (*both, "cuda:1") for both in zip(expected(folder), expected(folder, seed=1))
        ]

    gpus.daemon(visible=[1, 0])
    gpus.run(train)
    gpus.assert_all_returned()


@pytest.mark.parametrize("compute", ["cpu", "auto"])
def test_a_slot_holds_nothing_but_its_batch(gpus, folder, compute):
    def train():
        with open_loader(folder, compute=compute) as loader:
            return read(next(iter(loader)), SLOT), expected(folder)[0]

    gpus.daemon(flags={"gpu_share": 100})
    slot, batch = gpus.run(train)
    assert len(batch) < SLOT and slot == batch.ljust(SLOT, b"\0")


def test_plain_cuda_is_the_threads_device(gpus, folder):
    def train():
        def device():
            with open_loader(folder, "cuda") as loader:
                return next(iter(loader)).images.device

        with consumer.Consumer(1) as gpu:
            before = device()
            gpu.driver.cuCtxSetCurrent(gpu.context)
            after = device()
            gpu.driver.cuCtxSetCurrent(None)
        return before, after

    gpus.daemon()
    assert gpus.run(train) == ("cuda:0", "cuda:1")
    gpus.assert_all_returned()


def test_a_steady_loop_copies_nothing_and_takes_no_more_memory(gpus, folder):
    def train():
        with open_loader(folder) as loader:
            for _ in range(3):
                for batch in loader:
                    read(batch)
            del batch
            yield

    daemon, trainer = gpus.daemon(), gpus.trainer(train)
    trainer.step()
    calls = gpus.process(trainer.pid).calls
    assert not calls.keys() & {"cuMemAlloc_v2", "cuMemcpyDtoDAsync_v2", "cuMemcpyHtoDAsync_v2"}
    assert "cuCtxSynchronize" not in calls
    in_daemon = gpus.process(daemon.pid).calls
    assert in_daemon["cuMemcpyHtoDAsync_v2"] == 3 * 13
    assert in_daemon["cuMemCreate"] == calls["cuMemImportFromShareableHandle"] < 3 * 13
    assert gpus.memory_in_use() == in_daemon["cuMemCreate"] * SLOT
    assert gpus.memory_in_use() == streams_by_pid(daemon)[trainer.pid]["gpu_bytes"]
    trainer.finish()
    gpus.assert_all_returned()


def test_an_uploading_loop_reuses_its_memory(gpus, folder):
    def train():
        with open_loader(folder, batch_size=1) as loader:
            read_all(loader)
        return me().calls

    gpus.daemon()
    calls = gpus.run(train, upload=True)
    assert calls["cuMemcpyHtoDAsync_v2"] == 50 and calls["cuMemAlloc_v2"] <= 2
    gpus.assert_all_returned()


def test_decoding_goes_on_during_an_upload(gpus, folder):
    """The only worker serves a whole epoch to another loader while one upload is under way."""

    def train():
        loader = open_loader(folder)
        threading.Thread(target=next, args=[iter(loader)], daemon=True).start()
        yield
        yield len(expected(folder))

    daemon, trainer = gpus.daemon(threads=1, delay=600), gpus.trainer(train)
    trainer.step()
    uploader = gpus.process(daemon.pid)
    helpers.wait_until(lambda: uploader.queued, "an upload is queued")
    assert trainer.step() == 13
    # An upload into a new slot begins by clearing it, and has got no further.
    assert uploader.calls["cuMemsetD8Async"] == 1 and "cuMemcpyHtoDAsync_v2" not in uploader.calls
    stream = min(daemon.status()["streams"], key=lambda each: each["id"])
    assert stream["batches"] == 0 and stream["slots"] > 2
    trainer.kill()
    daemon.kill()


def test_contexts_come_and_go_with_the_streams(gpus, folder):
    def train():
        expected(folder)
        yield
        with open_loader(folder, "cuda:1") as loader:
            read_all(loader)
            yield
        yield

    daemon = gpus.daemon()
    first, second = gpus.trainer(train), gpus.trainer(train)
    first.step(), second.step()
    assert gpus.processes() == []
    first.step(), second.step()
    assert (gpus.contexts(0), gpus.contexts(1)) == (set(), {daemon.pid, first.pid, second.pid})
    first.step()
    helpers.wait_until(lambda: list(streams_by_pid(daemon)) == [second.pid], "one stream is left")
    assert gpus.contexts(1) == {daemon.pid, second.pid}
    second.step()
    gpus.wait_until_unused()
    first.finish(), second.finish()
    gpus.assert_clean()


@both_ways
def test_a_killed_trainer_costs_the_other_nothing(gpus, folder, upload):
    def doomed():
        gpu, loader = consumer.Consumer(), open_loader(folder)
        batches = iter(loader)
        kept = list(itertools.islice(batches, 9))
        gpu.take(kept.pop().images, gpu.new_stream(), hold=True)
        yield len([next(batches), *kept])

    def survivor():
        with open_loader(folder) as loader:
            batches = iter(loader)
            got = read_all(itertools.islice(batches, 3))
            yield
            assert got + read_all(batches) == expected(folder)
            yield

    daemon = gpus.daemon()
    victim, other = gpus.trainer(doomed, upload=upload), gpus.trainer(survivor)
    victim.step(), other.step()
    victim.kill()
    other.step()
    helpers.wait_until(
        lambda: gpus.memory_in_use() == streams_by_pid(daemon)[other.pid]["gpu_bytes"],
        "only the survivor's slots are left",
    )
    other.finish()
    gpus.assert_all_returned()


@both_ways
def test_batches_outlive_loader_and_daemon_and_the_next_loader_frees_them(gpus, folder, upload):
    def train():
        wanted = expected(folder)
        with open_loader(folder) as loader:
            kept = list(loader)
        yield
        assert read_all(kept) == wanted
        calls = me().total_calls
        kept.clear()
        assert me().total_calls == calls  # dropping a batch is safe in any thread and callback
        yield
        open_loader(folder).close()
        yield

    daemon, trainer = gpus.daemon(), gpus.trainer(train, upload=upload)
    trainer.step()
    daemon.stop()
    trainer.step()
    assert gpus.memory_in_use() > 0
    gpus.daemon()
    trainer.step()
    gpus.wait_until_unused()
    trainer.finish()
    gpus.assert_clean()


@both_ways
def test_a_trainer_runs_three_steps_ahead_of_its_gpu_with_any_number_of_loaders(
    gpus, folder, upload
):
    def train():
        wanted = expected(folder)
        with consumer.Consumer() as gpu:
            loaders = [open_loader(folder) for _ in range(5)]
            passes, stream = list(map(iter, loaders)), gpu.new_stream()
            gate = gpu.hold(stream)
            copies = [gpu.take(next(each).images, stream) for _ in range(4) for each in passes]
            assert not copies[0].done()
            gate.open()
            got = [copy.result().tobytes() for copy in copies]
            for loader in loaders:
                loader.close()
        assert got == [each for each in wanted[:4] for _ in passes]

    gpus.daemon()
    gpus.run(train, upload=upload)
    gpus.assert_all_returned()


def test_a_loader_that_waits_for_fences_as_it_goes_holds_up_no_other_thread(gpus, folder):
    """The other thread needs both the GIL and the GPU's lock before it can let the work go on."""

    def train():
        def meanwhile():
            rig.wait_until(lambda: "cuCtxRecordEvent" in me().calls, "the loader is closing")
            kept.append(next(iter(other)))
            gate.open()

        with consumer.Consumer() as gpu, open_loader(folder) as other:
            kept, loader, stream = [], open_loader(folder), gpu.new_stream()
            gate = gpu.hold(stream)
            copy = gpu.take(next(iter(loader)).images, stream)
            thread = threading.Thread(target=meanwhile)
            thread.start()
            del loader
            assert copy.done()
            thread.join()
            kept.clear()

    gpus.daemon()
    gpus.run(train)
    gpus.assert_all_returned()


def test_close_gives_up_on_a_stuck_gpu_and_frees_nothing_that_is_in_use(gpus, folder):
    def train():
        with consumer.Consumer() as gpu:
            with open_loader(folder) as loader:
                copy = gpu.take(next(iter(loader)).images, gpu.new_stream(), hold=True)
            assert not copy.done() and me().resources["mapping"] == 1
            assert copy.result().tobytes() == expected(folder)[0]
            open_loader(folder).close()

    gpus.daemon()
    gpus.run(train)
    gpus.assert_all_returned()


def test_an_idle_loader_gives_back_its_staging_and_then_goes_on(gpus, folder):
    def train():
        with open_loader(folder) as loader:
            batches = iter(loader)
            got = [read(next(batches))]
            yield
            assert got + read_all(batches) == expected(folder)

    daemon, trainer = gpus.daemon(), gpus.trainer(train)
    trainer.step()
    resources = lambda: gpus.process(daemon.pid).resources  # noqa: E731
    helpers.wait_until(lambda: resources().get("registration", 0) > 1, "it works ahead")
    helpers.wait_until(lambda: resources().get("registration", 0) <= 1, "it has unpinned")
    assert streams_by_pid(daemon)[trainer.pid]["gpu_bytes"] > SLOT
    trainer.finish()
    gpus.assert_all_returned()


# ---- Where there is no GPU to be had ----


def test_no_cuda_is_loaded_until_a_gpu_loader_connects(gpus, folder):
    """The PyTorch loader is made like this, often before its script forks or chooses a GPU."""

    def train():
        expected(folder)
        options = {b"batch_size": b"4", b"device": b"cuda"}
        native = stoker._native.Loader(stoker.ImageFolder(folder)._listing, "[]", options)
        yield
        native.connect()
        yield
        native.close()

    def have_cuda():
        return ["libcuda" in Path(f"/proc/{pid}/maps").read_text() for pid in pids]

    daemon, trainer = gpus.daemon(), gpus.trainer(train)
    pids = daemon.pid, trainer.pid
    trainer.step()
    assert have_cuda() == [False, False]
    trainer.step()
    assert have_cuda() == [True, True]
    trainer.finish()


def refusal(folder, device):
    """Host batches work before and after."""

    def train():
        wanted = expected(folder)
        kind, message = error_of(open_loader, folder, device)
        assert kind is stoker.DeviceError and expected(folder) == wanted
        return message

    return train


@pytest.mark.parametrize(
    ("settings", "device", "message"),
    [
        ({"gpus": 0}, "cuda", "the NVIDIA driver finds no GPU"),
        ({"visible": ""}, "cuda:0", "CUDA_VISIBLE_DEVICES"),
        ({"visible": [1]}, "cuda:1", "there is no cuda:1: this process sees 1 GPU"),
        ({"prohibited": [0]}, "cuda:0", "cuDevicePrimaryCtxRetain failed"),
        ({"fail": "cuInit:1:SYSTEM_DRIVER_MISMATCH"}, "cuda", "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
    ],
)
def test_a_gpu_that_is_not_there_is_named(gpus, folder, settings, device, message):
    gpus.daemon()
    assert message in gpus.run(refusal(folder, device), **settings)
    gpus.assert_all_returned()


@pytest.mark.parametrize("kind", ["absent", "too old"])
def test_a_missing_driver_is_named(gpus, folder, tmp_path, kind):
    """What lies under the driver's name hides a real one: an empty file, or some other library."""
    if kind == "absent":
        (tmp_path / "libcuda.so.1").touch()
    else:
        ctypes.CDLL("libm.so.6")
        words = Path("/proc/self/maps").read_text().split()
        os.symlink(
            next(w for w in words if "/libm.so" in w or "/libm-" in w), tmp_path / "libcuda.so.1"
        )
    gpus.daemon()
    message = gpus.run(refusal(folder, "cuda"), env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert {"absent": "no NVIDIA driver was found", "too old": "needs driver 470"}[kind] in message


def test_a_child_of_a_framework_that_had_started_cuda_is_told_to_spawn(gpus, folder):
    def train():
        with consumer.Consumer():
            if os.fork() == 0:
                kind, message = error_of(open_loader, folder)
                os._exit(not (kind is stoker.DeviceError and '"spawn"' in message))
            assert os.wait()[1] == 0

    gpus.daemon()
    gpus.run(train)
