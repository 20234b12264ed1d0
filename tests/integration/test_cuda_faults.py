"""GPU batches when something fails: the right bytes or a clear error, no leak and no hang."""

import itertools
import os
import time
from pathlib import Path

import pytest
import standin

import helpers
import stoker
from cuda_trainer import SLOT, error_of, expected, me, open_loader, read, read_all, warnings_seen
from stoker.selftest import consumer

NOT_FAILED = {"cuGetErrorName", "cuCtxSetCurrent", "cuMemcpyDtoH_v2"}  # the last two are read()'s

# Each visit to the context makes these, from one place, and nothing depends on their results.
ROUTINE = {"cuCtxPopCurrent_v2", "cuThreadExchangeStreamCaptureMode"}


def fired(gpus, pid):
    return [each.function for each in gpus.injected(pid)]


# ---- Every call in turn ----


def test_every_call_of_the_daemon_fails_in_turn(gpus, folder):
    def train():
        options = {"batch_size": 4, "world_size": 5}
        wanted, said = expected(folder, **options), None
        while (yield said):
            with warnings_seen() as said, open_loader(folder, **options) as loader:
                assert read_all(loader) == wanted

    daemon, trainer = gpus.daemon(delay=0), gpus.trainer(train, delay=0)
    trainer.step()
    assert trainer.step(True) == []
    gpus.wait_until_unused()
    process = gpus.process(daemon.pid)
    calls = {name: 4 if name in ROUTINE else count for name, count in process.calls.items()}
    fallbacks = set()
    for function, count in calls.items():
        for earlier in range(count):
            process.fail(function, after=earlier)
            said = trainer.step(True)
            gpus.wait_until_unused()
            process.heal(function)
            if said:
                (warning,) = said
                assert f"{function} failed with CUDA_ERROR_UNKNOWN" in warning
                fallbacks.add(function)
    trainer.finish()
    gpus.assert_clean()
    assert len(fired(gpus, daemon.pid)) == sum(calls.values())
    assert fallbacks >= {"cuInit", "cuMemCreate", "cuMemcpyHtoDAsync_v2", "cuEventSynchronize"}


@pytest.mark.parametrize("way", ["shared", "shared, old driver", "uploaded"])
def test_every_call_of_the_trainer_fails_in_turn(gpus, folder, way):
    def train():
        def patiently(function, *arguments, **keywords):
            try:
                return function(*arguments, **keywords)
            except stoker.DeviceError as error:
                errors.append(str(error))
            return function(*arguments, **keywords)

        def epoch():
            with warnings_seen() as said, patiently(open_loader, folder, **options) as loader:
                batches = iter(loader)
                got = [read(patiently(next, batches)) for _ in range(dropped)]
                kept = [patiently(next, batches) for _ in wanted[dropped:]]
                assert got + read_all(kept) == wanted
                kept.clear()
            assert (me().resources, me().contexts) == ({}, {})
            return said

        # The old driver fences when three batches have been dropped.
        size, dropped = (13, 3) if "old" in way else (17, 1)
        options, errors = {"batch_size": size, "size": 8}, []
        wanted = expected(folder, **options)
        assert epoch() == errors == []
        descriptors = len(os.listdir("/proc/self/fd"))
        calls = {name: count for name, count in me().calls.items() if name not in NOT_FAILED}
        for function, count in calls.items():
            for earlier in range(4 if function in ROUTINE else count):
                me().fail(function, after=earlier)
                told = epoch() + errors
                me().heal(function)
                assert len(told) <= 1
                assert all(f"{function} failed with CUDA_ERROR_UNKNOWN" in text for text in told)
                errors.clear()
        assert len(os.listdir("/proc/self/fd")) == descriptors
        return set(calls)

    gpus.daemon(threads=1, delay=0)
    trainer = gpus.trainer(train, upload=way == "uploaded", old="old" in way, delay=0)
    called = trainer.finish()
    gpus.assert_all_returned()
    # Only a process's first loader makes these two.
    assert set(fired(gpus, trainer.pid)) == called - {"cuDeviceGet", "cuDeviceGetUuid_v2"}
    special = {"shared": "cuMemImportFromShareableHandle", "uploaded": "cuMemcpyHtoDAsync_v2"}
    assert special.get(way, "cuCtxSynchronize") in called


def test_every_call_that_copies_a_kept_batch_fails_in_turn(gpus, folder):
    def train():
        with open_loader(folder, batch_size=1) as loader:
            batches = iter(loader)
            kept = list(itertools.islice(batches, 40))
            for function in "MemAlloc_v2", "MemcpyDtoDAsync_v2", "EventRecord", "EventSynchronize":
                me().fail("cu" + function)
                kind, message = error_of(next, batches)
                assert kind is stoker.DeviceError and f"cu{function} failed" in message
                kept.append(next(batches))
            assert read_all(kept) + read_all(batches) == expected(folder, batch_size=1)
            kept.clear()

    gpus.daemon(threads=3)  # enough for the largest ring from the start
    gpus.run(train)
    gpus.assert_all_returned()


def test_every_call_that_finds_the_gpu_fails_in_turn(gpus, folder):
    def train():
        with consumer.Consumer(1) as gpu:
            gpu.driver.cuCtxSetCurrent(gpu.context)
            finding = ["cuCtxGetCurrent", "cuCtxGetDevice", "cuDeviceGetUuid_v2"]
            for function, earlier in [(f, 0) for f in finding] + [
                ("cuDeviceGet", n) for n in range(3)
            ]:
                me().fail(function, after=earlier)
                kind, message = error_of(open_loader, folder, "cuda")
                assert kind is stoker.DeviceError and f"{function} failed" in message
            gpu.driver.cuCtxSetCurrent(None)
        with open_loader(folder, "cuda:1") as loader:
            assert read_all(loader) == expected(folder)

    gpus.daemon()
    gpus.run(train)
    gpus.assert_all_returned()


@pytest.mark.parametrize("broken", ["cuCtxRecordEvent", "cuEventCreate", "cuEventQuery"])
def test_a_fence_that_fails_is_replaced_by_a_wait(gpus, folder, broken):
    def train():
        with consumer.Consumer() as gpu, open_loader(folder, batch_size=3, world_size=2) as loader:
            stream, copies = gpu.new_stream(), []
            for batch in loader:
                me().heal(broken)
                copies.append(gpu.take(batch.images, stream, delay=0.02))
                me().fail(broken, onwards=True)
                del batch
            got = [copy.result().tobytes() for copy in copies]
            assert me().calls["cuCtxSynchronize"] > 0
        assert got == expected(folder, batch_size=3, world_size=2)

    gpus.daemon()
    gpus.run(train)
    gpus.assert_all_returned()


def test_a_fence_that_cannot_be_had_is_an_error_and_frees_nothing(gpus, folder):
    def train():
        wanted = expected(folder)
        with consumer.Consumer() as gpu, open_loader(folder) as loader:
            batches = iter(loader)
            copy = gpu.take(next(batches).images, gpu.new_stream(), hold=True)
            me().fail("cuCtxRecordEvent"), me().fail("cuCtxSynchronize")
            kind, message = error_of(next, batches)
            assert kind is stoker.DeviceError and "cuCtxSynchronize failed" in message
            yield
            assert [copy.result().tobytes(), *read_all(batches)] == wanted

    daemon, trainer = gpus.daemon(), gpus.trainer(train)
    trainer.step()
    assert gpu_stream(daemon)["slots_held"] == 1
    trainer.finish()
    gpus.assert_all_returned()


# ---- Out of memory ----


def test_a_full_gpu_names_the_size_and_the_pass_survives(gpus, folder):
    def train():
        wanted = expected(folder, size=64)
        with consumer.Consumer() as gpu, open_loader(folder, size=64) as loader:
            batches = iter(loader)
            with consumer.Consumer() as hog:
                hog.allocate(gpu.free_memory())
                with warnings_seen() as said:
                    failure = error_of(next, batches)
            with warnings_seen() as later:
                assert read_all(batches) == wanted
        return failure, said + later

    gpu = {"memory": 16 << 20, "granularity": 2 << 20}
    gpus.daemon(**gpu)
    (kind, message), (warning,) = gpus.run(train, **gpu)
    assert kind is stoker.OutOfMemoryError
    assert f"the GPU is out of memory: 0.1 MiB ({4 * 64 * 64 * 3 * 2} bytes)" in message
    assert f"the GPU is out of memory: 2.0 MiB ({2 << 20} bytes)" in warning
    gpus.assert_all_returned()


def test_keeping_more_than_the_gpu_holds_is_an_error_that_dropping_cures(gpus, folder):
    def train():
        options, kept = {"batch_size": 1}, []
        with open_loader(folder, **options) as loader:
            batches = iter(loader)
            failure = error_of(kept.extend, batches)
            got = read_all(kept)
            kept.clear()
            assert got + read_all(batches) == expected(folder, **options)
        return failure

    gpus.daemon(threads=3, memory=40 * SLOT)
    kind, message = gpus.run(train, memory=40 * SLOT)
    assert kind is stoker.OutOfMemoryError and f"({SLOT} bytes)" in message
    gpus.assert_all_returned()


# ---- The fallback ----

# The daemon's settings, the trainer's, and the reason that must be given.
CAUSES = {
    "exclusive": ({"exclusive": [0]}, {"exclusive": [0]}, "compute mode is exclusive-process"),
    "no virtual memory": ({"no_vmm": [0]}, {"no_vmm": [0]}, "cannot export memory"),
    "no descriptors": ({"no_export": [0]}, {"no_export": [0]}, "cannot export memory"),
    "unseen": ({"visible": [1]}, {}, f"the daemon cannot see {standin.uuid(0)}"),
    "no GPU": ({"gpus": 0}, {}, "finds no GPU"),
    "no context": ({"fail": "cuDevicePrimaryCtxRetain:1:OUT_OF_MEMORY"}, {}, "OUT_OF_MEMORY"),
    "export": ({"fail": "cuMemExportToShareableHandle:3"}, {}, "cuMemExportToShareableHandle"),
    "pinning": ({"fail": "cuMemHostRegister_v2:1+"}, {}, "cannot pin"),
    "late upload": ({"fail": "cuMemcpyHtoDAsync_v2:11"}, {}, "cuMemcpyHtoDAsync_v2"),
    "import": ({}, {"fail": "cuMemImportFromShareableHandle:3"}, "cuMemImportFromShareableHandle"),
}


def two_epochs(folder):
    def train():
        with warnings_seen() as said, open_loader(folder) as loader:
            batches = iter(loader)
            first = next(batches)
            rest = read_all(batches)
            assert [read(first), *rest] == expected(folder)
            del first
            loader.set_epoch(0)
            assert read_all(loader) == expected(folder)
            yield
        return said

    return train


def gpu_stream(daemon):
    streams = [each for each in daemon.status()["streams"] if each["device"] != "cpu"]
    return max(streams, key=lambda each: each["id"])


def assert_uploads(gpus, daemon, trainer, reason):
    """Returns the trainer's warnings."""
    trainer.step()
    stream = gpu_stream(daemon)
    assert (stream["device"], stream["transport"]) == (standin.uuid(0), "client_upload")
    assert reason in stream["transport_reason"] and stream["gpu_bytes"] == 0
    helpers.wait_until(lambda: gpus.contexts(0) == {trainer.pid}, "the daemon has left the GPU")
    return trainer.finish()


@pytest.mark.parametrize("cause", CAUSES)
def test_the_fallback_gives_the_same_bytes_and_says_why(gpus, folder, cause):
    of_daemon, of_trainer, reason = CAUSES[cause]
    daemon, trainer = gpus.daemon(**of_daemon), gpus.trainer(two_epochs(folder), **of_trainer)
    (warning,) = assert_uploads(gpus, daemon, trainer, reason)
    assert reason in warning and "uploads each batch itself" in warning
    if cause == "exclusive":
        assert "cuDevicePrimaryCtxRetain" not in gpus.process(daemon.pid).calls
    gpus.assert_all_returned()


def test_the_fallback_for_a_daemon_without_a_driver(gpus, start_daemon, folder, tmp_path):
    (tmp_path / "libcuda.so.1").touch()
    daemon = start_daemon(popen={"env": {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}})
    (warning,) = assert_uploads(gpus, daemon, gpus.trainer(two_epochs(folder)), "no NVIDIA driver")
    assert "no NVIDIA driver" in warning
    gpus.assert_all_returned()


def test_uploading_on_request_is_silent_and_keeps_the_daemon_off_the_gpu(gpus, folder):
    daemon, trainer = gpus.daemon(), gpus.trainer(two_epochs(folder), upload=True)
    assert assert_uploads(gpus, daemon, trainer, "STOKER_CUDA_UPLOAD") == []
    assert gpus.process(daemon.pid) is None


# ---- Errors that spoil a whole process ----


@pytest.fixture
def abrupt_exit(monkeypatch):
    """A daemon whose CUDA is spoilt ends without joining its threads."""
    monkeypatch.setenv("TSAN_OPTIONS", os.getenv("TSAN_OPTIONS", "") + ":report_thread_leaks=0")


@pytest.mark.usefixtures("abrupt_exit")
def test_a_sticky_error_ends_the_daemon_and_the_next_avoids_that_gpu_for_an_hour(gpus, folder):
    def train():
        with warnings_seen() as said, open_loader(folder, batch_size=1) as loader:
            batches = iter(loader)
            first = next(batches)
            yield
            rest = read_all(batches)
            assert [read(first), *rest] == expected(folder, batch_size=1)
            del first
            yield
        yield said
        while device := (yield):
            with warnings_seen() as said, open_loader(folder, device) as loader:
                read(next(iter(loader)))
            yield said

    def warnings_on(device):
        trainer.step()
        return trainer.step(device)

    doomed, trainer = gpus.daemon(), gpus.trainer(train)
    trainer.step()
    helpers.wait_until(
        lambda: (s := gpu_stream(doomed))["slots_ready"] + s["slots_held"] == s["slots"],
        "the ring is full",
    )
    gpus.process(doomed.pid).fail("cuEventSynchronize", "ECC_UNCORRECTABLE", sticky=True)
    trainer.resume()
    assert doomed.process.wait(helpers.PATIENCE) == 1
    doomed.kill()
    assert "CUDA_ERROR_ECC_UNCORRECTABLE" in doomed.log
    note = Path(f"{doomed.socket}.{standin.uuid(0)}")
    assert "ECC_UNCORRECTABLE" in note.read_text()

    daemon = gpus.daemon()
    trainer.wait()
    assert str(note) in gpu_stream(daemon)["transport_reason"]
    assert gpus.process(daemon.pid) is None
    went_away, uploads = trainer.step()
    assert "went away" in went_away and "ended an earlier daemon" in uploads
    assert warnings_on("cuda:1") == []
    assert len(warnings_on("cuda:0")) == 1
    os.utime(note, (time.time() - 3601,) * 2)
    assert warnings_on("cuda:0") == []
    trainer.step()
    trainer.finish()
    gpus.assert_all_returned()


@pytest.mark.parametrize("function", ["cuStreamCreate", "cuMemHostUnregister", "cuMemUnmap"])
@pytest.mark.usefixtures("abrupt_exit")
def test_a_sticky_error_while_opening_or_closing_ends_the_daemon_too(gpus, folder, function):
    def train():
        with open_loader(folder) as loader:
            read_all(loader)
        yield

    doomed = gpus.daemon(fail=standin.fault(function, error="ILLEGAL_ADDRESS"))
    trainer = gpus.trainer(train)
    trainer.resume()
    assert doomed.process.wait(helpers.PATIENCE) == 1
    doomed.kill()
    assert Path(f"{doomed.socket}.{standin.uuid(0)}").exists()


@pytest.mark.parametrize("upload", [False, True], ids=["shared", "uploaded"])
def test_a_sticky_error_in_the_trainer_is_its_own_affair(gpus, folder, upload):
    def train():
        with open_loader(folder) as loader:
            batches = iter(loader)
            read_all(itertools.islice(batches, 3))
            me().fail("cuCtxRecordEvent", "ILLEGAL_ADDRESS")
            failures = [error_of(next, batches) for _ in range(2)]
        assert len(expected(folder)) == 13
        return failures

    daemon = gpus.daemon()
    for kind, message in gpus.run(train, upload=upload):
        assert kind is stoker.DeviceError and "CUDA_ERROR_ILLEGAL_ADDRESS" in message
        assert message.startswith("earlier GPU work in this process has failed")
    assert daemon.process.poll() is None
    gpus.assert_all_returned()
