"""The checks that need only the driver. Each raises if it fails, and may return a remark."""

from __future__ import annotations

import contextlib
import itertools
import os
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from .. import Batch, DeviceError, ops
from .consumer import LEGACY_STREAM, PER_THREAD_STREAM, Consumer, CudaError, Gate, Layout, consume
from .machine import is_stand_in
from .rig import (
    CheckError,
    NotApplicableError,
    Rig,
    require,
    require_same,
    tensors_of,
    training_steps,
    wait_until,
)

DTYPES = ("float16", "bfloat16", "float32", "uint8")
LAYOUTS = ("NHWC", "NCHW")

# More batches than any ring has slots, so that slots are reused however many threads there are.
MANY_BATCHES: dict[str, Any] = {"batch_size": 1}


@contextlib.contextmanager
def _must_raise(kind: type[Exception], words: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        require(words in str(error), f'the error does not mention "{words}": {error}')
    else:
        raise CheckError(f'there was no {kind.__name__} that mentions "{words}"')


def _read_all(gpu: Consumer, batches: Any) -> list[Any]:
    """Queues the reads, so that the loader goes on while they wait."""
    copies = [gpu.take(tensor) for batch in batches for tensor in tensors_of(batch.images)]
    return [copy.result() for copy in copies]


def host_batches_load_no_cuda(rig: Rig) -> None:
    rig.expected()
    for name, pid in ("trainer", os.getpid()), ("daemon", rig.daemon.pid):
        require(b"libcuda" not in Path(f"/proc/{pid}/maps").read_bytes(), f"the {name} has CUDA")


def memory_is_shared(rig: Rig) -> None:
    with rig.loader() as loader:
        require(sum(map(len, loader)) == len(rig.dataset), "samples are missing")
        stream = rig.stream()
    reason = stream.get("transport_reason")
    require(stream["transport"] == "cuda_ipc", f"the trainer has to upload, because {reason}")
    require(stream["gpu_bytes"] > 0, "the daemon has no GPU memory")


def every_dtype_and_layout(rig: Rig) -> None:
    with Consumer() as gpu, rig.loader():  # the idle loader saves the daemon eight contexts
        for dtype, layout in itertools.product(DTYPES, LAYOUTS):
            steps = training_steps(37, normalize=dtype != "uint8")
            options: dict[str, Any] = {"dtype": dtype, "layout": layout, "batch_size": 7}
            with rig.loader(steps, **options) as loader:
                got = _read_all(gpu, loader)
            require_same(got, rig.expected(steps, **options), f"{dtype} {layout}")


def labels_stay_on_the_host(rig: Rig) -> None:
    def columns(device: str) -> list[Any]:
        with rig.loader(device=device, rank=2, world_size=3) as loader:
            return [part for each in loader for part in (each.labels, each.indices, each.valid)]

    require_same(columns("cuda:0"), columns("cpu"), "labels, indices and valid")


def sizes_that_the_files_decide(rig: Rig) -> None:
    """The last has batches of 1 to 4 MiB, so its slots are replaced by larger ones on the way."""
    cases: list[tuple[list[ops.Operation], dict[str, Any]]] = [
        ([], {"ragged": True}),
        ([], {"batch_size": 1, "dtype": "uint8", "world_size": 3}),
        ([ops.Resize(340)], {"batch_size": 1, "dtype": "float32", "world_size": 3}),
    ]
    with Consumer() as gpu:
        for steps, options in cases:
            with rig.loader(steps, **options) as loader:
                got = _read_all(gpu, loader)
            require_same(got, rig.expected(steps, **options), f"{steps} {options}")


def dlpack_streams_and_capsules(rig: Rig) -> None:
    wanted = rig.expected()[:1]
    with Consumer() as gpu, rig.loader() as loader:
        images = next(iter(loader)).images
        require(images.device == "cuda:0", f"the batch is on {images.device}")
        own = gpu.new_stream()
        for stream, versioned in itertools.product((LEGACY_STREAM, PER_THREAD_STREAM, own), (0, 1)):
            got = gpu.take(images, stream, versioned=bool(versioned)).result()
            require_same([got], wanted, f"stream {stream}")
        for unnamed in None, -1:
            with consume(images.__dlpack__(stream=unnamed, dl_device=(2, 0), copy=False)) as tensor:
                layout = Layout.of(tensor)
                require(layout.address % 256 == 0 and tensor.byte_offset == 0, "it is not aligned")
                data = gpu.download(layout.address, layout.span)
                require(data.tobytes() == wanted[0].tobytes(), f"stream {unnamed}: wrong bytes")
        for wrong in 0, -2, "1":
            with _must_raise(BufferError, "stream must be"):
                images.__dlpack__(stream=wrong)
        with _must_raise(BufferError, "device="):
            images.__dlpack__(dl_device=(1, 0))
        with _must_raise(BufferError, "copy it after"):
            images.__dlpack__(copy=True)
        with _must_raise(BufferError, "from_dlpack"):
            np.asarray(images)
        del images


@contextlib.contextmanager
def _opening(gate: Gate, seconds: float) -> Iterator[None]:
    """Opens the gate at the end of the block, or after this long if the block waits for it."""
    timer = threading.Timer(seconds, gate.open)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        gate.open()


def _queue_and_drop(rig: Rig, choose_stream: Callable[[Consumer], int]) -> None:
    """A loader without fences would run through the epoch, and overwrite what is yet to be read."""
    wanted = rig.expected(epoch=1, **MANY_BATCHES)
    with Consumer() as gpu, rig.loader(**MANY_BATCHES) as loader:
        stream = choose_stream(gpu)
        _read_all(gpu, loader)  # mapping a new slot may wait for the GPU, and so hide a fault
        with _opening(gpu.hold(stream), rig.settings.stall):
            copies = [gpu.take(batch.images, stream) for batch in loader]
        require_same([copy.result() for copy in copies], wanted, "queued reads")


def slow_work_on_the_default_stream(rig: Rig) -> None:
    _queue_and_drop(rig, lambda _: LEGACY_STREAM)


def slow_work_on_another_stream(rig: Rig) -> None:
    _queue_and_drop(rig, Consumer.new_stream)


def slow_work_across_close(rig: Rig) -> None:
    with Consumer() as gpu:
        stream = gpu.new_stream()
        with rig.loader() as loader:
            images = next(iter(loader)).images
            with _opening(gpu.hold(stream), rig.settings.stall):
                copy = gpu.take(images, stream)
                del images
                loader.close()
        require_same([copy.result()], rig.expected()[:1], "a read queued before close()")


def batches_are_complete_at_once(rig: Rig) -> None:
    """Large batches, read the moment that they arrive, with nothing to order the read."""
    steps = training_steps(256)
    options: dict[str, Any] = {"batch_size": 10, "dtype": "float32", "world_size": 2}
    wanted = rig.expected(steps, **options)
    with Consumer() as gpu, rig.loader(steps, **options) as loader:
        stream = gpu.new_stream()
        got = [gpu.read(batch.images, stream) for batch in loader]
    require_same(got, wanted, "immediate reads")


def slow_writes_spoil_no_later_batch(rig: Rig) -> None:
    """Frameworks work in place. A late write must not land in the batch that gets the slot next."""

    def scribble(batch: Batch) -> None:
        with consume(batch.images.__dlpack__(stream=stream)) as tensor:
            layout = Layout.of(tensor)
            gpu.stall(stream, 0.005)
            place = c_uint64(layout.address), 0, c_size_t(layout.span)
            gpu.call("cuMemsetD8Async", *place, c_void_p(stream))

    def read_or_scribble(batch: Batch) -> Any:
        return scribble(batch) if next(numbers) % 3 else gpu.take(batch.images, stream)

    with Consumer() as gpu, rig.loader(**MANY_BATCHES) as loader:
        stream, numbers = gpu.new_stream(), itertools.count()
        got = [copy.result() for copy in list(map(read_or_scribble, loader)) if copy]
    require_same(got, rig.expected(**MANY_BATCHES)[::3], "reads between writes")


def _free_leftovers(rig: Rig) -> None:
    """Batches that outlived their loader are freed by the next one."""
    rig.loader().close()


def a_whole_epoch_can_be_kept(rig: Rig) -> None:
    with Consumer() as gpu:
        with rig.loader(**MANY_BATCHES) as loader:
            kept = list(loader)
            require_same(_read_all(gpu, loader), rig.expected(epoch=1, **MANY_BATCHES), "epoch 1")
        wait_until(lambda: not rig.status()["streams"], "the daemon has closed the stream")
        require_same(_read_all(gpu, kept), rig.expected(**MANY_BATCHES), "the kept epoch")
        del kept
        _free_leftovers(rig)


def batches_outlive_a_killed_daemon(rig: Rig) -> None:
    wanted = rig.expected()
    with Consumer() as gpu, rig.loader() as loader:
        batches = iter(loader)
        kept = list(itertools.islice(batches, 3))
        rig.kill_daemon()
        require_same(_read_all(gpu, kept), wanted[:3], "with no daemon")
        rig.start_daemon()
        require_same(_read_all(gpu, batches), wanted[3:], "from the next daemon")
        require_same(_read_all(gpu, kept), wanted[:3], "beside the next daemon's")
        del kept


_DOOMED_TRAINER = """
import sys, stoker
dataset = stoker.ImageFolder(sys.argv[1], socket=sys.argv[2])
loader = stoker.Loader(dataset, [stoker.ops.Resize((320, 320))], batch_size=10, dtype="float32",
                       device="cuda:0", socket=sys.argv[2])
kept = list(loader)
print("ready", flush=True)
sys.stdin.read()
"""


def a_killed_trainer_frees_its_memory(rig: Rig) -> str:
    """Only the whole GPU's memory can be seen, so other programs on it may upset this check."""
    if is_stand_in() and not os.environ.get("STANDIN_DIR"):
        raise NotApplicableError("without STANDIN_DIR, each process has stand-in GPUs of its own")
    batches_size = len(rig.dataset) * 320 * 320 * 3 * 4
    command = [sys.executable, "-c", _DOOMED_TRAINER, rig.settings.folder, rig.socket]
    with Consumer() as gpu:
        before = gpu.free_memory()
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
            ready = trainer.stdout and trainer.stdout.readline()
            used = before - gpu.free_memory()
            trainer.kill()
        require(ready, "the trainer did not start")
        require(used >= batches_size, f"the GPU lost only {used} bytes; is something else on it?")
        wait_until(
            lambda: before - gpu.free_memory() < batches_size // 10,
            "the GPU's memory is back; is something else on it?",
        )
    return f"{used / 2**20:.0f} MiB came back, contexts included"


def a_forked_child_is_refused(rig: Rig) -> None:
    def child() -> None:
        kept.clear()
        with _must_raise(DeviceError, "spawn"):
            next(batches)
        loader.close()
        with _must_raise(DeviceError, "spawn"):
            rig.loader()
        require_same(rig.expected(), wanted, "the child's host batches")

    wanted = rig.expected()
    with Consumer() as gpu, rig.loader() as loader:
        batches = iter(loader)
        kept = [next(batches)]
        if (pid := os.fork()) == 0:
            try:
                child()
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        require(os.waitpid(pid, 0)[1] == 0, "the child failed")
        require_same(_read_all(gpu, batches), wanted[1:], "the parent's later batches")
        require_same(_read_all(gpu, kept), wanted[:1], "the batch that the child dropped")
        kept.clear()


def the_threads_context_is_left_alone(rig: Rig) -> None:
    def state() -> tuple[int | None, int]:
        context, mode = c_void_p(), c_int()
        gpu.driver.cuCtxGetCurrent(byref(context))
        gpu.driver.cuThreadExchangeStreamCaptureMode(byref(mode))
        gpu.driver.cuThreadExchangeStreamCaptureMode(byref(c_int(mode.value)))
        return context.value, mode.value

    with Consumer() as gpu:
        for context in gpu.context, c_void_p():
            gpu.driver.cuCtxSetCurrent(context)
            with rig.loader(device="cuda", batch_size=16) as loader:
                seen = {state() for _ in loader}
            require(seen | {state()} == {(context.value, 0)}, f"the thread was left with {seen}")


def graph_capture(rig: Rig) -> None:
    """A capture survives next() while there is nothing to fence, and the pass survives a fence."""
    wanted = rig.expected()
    with Consumer() as gpu, rig.loader() as loader:
        stream, batches = gpu.new_stream(), iter(loader)
        kept = list(itertools.islice(batches, 2))
        with gpu.capture(stream):
            kept.append(next(batches))
        require_same(_read_all(gpu, kept), wanted[:3], "around a capture")
        del kept
        with _must_raise(CudaError, "INVALIDATED"), gpu.capture(stream):  # noqa: SIM117
            with _must_raise(DeviceError, "graph is being captured"):
                next(batches)
        require_same(_read_all(gpu, batches), wanted[3:], "after a refused fence")


# These run once, and the others a second time with the trainer uploading.
ONCE = (host_batches_load_no_cuda, memory_is_shared, labels_stay_on_the_host)
BOTH_WAYS = (
    every_dtype_and_layout,
    sizes_that_the_files_decide,
    dlpack_streams_and_capsules,
    batches_are_complete_at_once,
    slow_work_on_the_default_stream,
    slow_work_on_another_stream,
    slow_work_across_close,
    slow_writes_spoil_no_later_batch,
    a_whole_epoch_can_be_kept,
    batches_outlive_a_killed_daemon,
    a_killed_trainer_frees_its_memory,
    a_forked_child_is_refused,
    the_threads_context_is_left_alone,
    graph_capture,
)
