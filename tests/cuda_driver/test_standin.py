"""standin.py and stoker.selftest.consumer, against a small exporter in another process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import standin

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / os.environ.get("STOKER_BUILD", "build/release")

pytestmark = pytest.mark.skipif(not standin.is_built(BUILD), reason=f"no stand-in in {BUILD}")

# Uploads an array on its own stream, and overwrites it as soon as it is dropped.
PRELUDE = """
import ctypes, sys
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
import numpy as np
from stoker.selftest import consumer

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi))
ARRAY = np.arange(24, dtype=np.float16).reshape(2, 3, 4).transpose(0, 2, 1)

class Exporter:
    def __init__(self, gpu, overwrite=False):
        self.gpu, self.overwrite, self.drops = gpu, overwrite, 0
        self.memory, self.stream = gpu.allocate(48), c_void_p(gpu.new_stream())
        self.gate = gpu.hold(self.stream.value)
        source = c_void_p(ARRAY.ctypes.data)
        gpu.call("cuMemcpyHtoDAsync_v2", self.memory, source, c_size_t(48), self.stream)

    def __dlpack_device__(self):
        return 2, self.gpu.device

    def __dlpack__(self, stream, max_version=None):
        event = c_void_p()
        self.gpu.call("cuEventCreate", byref(event), 2)
        self.gpu.call("cuEventRecord", event, self.stream)
        self.gpu.call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        self.gpu.call("cuEventDestroy_v2", event)
        shape, strides = (c_int64 * 3)(2, 4, 3), (c_int64 * 3)(12, 1, 4)
        tensor = consumer.DLTensor(self.memory.value, 2, 0, 3, 2, 16, 1, shape, strides)
        layout = consumer.DLManagedTensorVersioned if max_version else consumer.DLManagedTensor
        self.managed = layout(tensor=tensor, deleter=consumer.Deleter(self.drop))
        self.name = b"dltensor_versioned" if max_version else b"dltensor"
        return new_capsule(ctypes.addressof(self.managed), self.name, None)

    def drop(self, _):
        self.drops += 1
        if self.overwrite:
            self.gate.open()
            self.gpu.call("cuMemsetD8Async", self.memory, 0, c_size_t(48), self.stream)
            self.gpu.call("cuStreamSynchronize", self.stream)
"""


@pytest.fixture
def gpus(tmp_path):
    return standin.Standin(BUILD, tmp_path, gpus=2)


@pytest.fixture
def start(gpus):
    processes = []

    def start(code, **settings):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
        env = {
            **os.environ,
            **gpus.environment(**settings),
            "PYTHONPATH": str(BUILD / "client/python"),
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, env=env, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def output(process):
    printed, _ = process.communicate()
    assert process.returncode == 0
    return printed.split()


def test_the_consumer_reads_after_the_handshake(gpus, start):
    code = """
        with consumer.Consumer() as gpu:
            for stream in consumer.LEGACY_STREAM, consumer.PER_THREAD_STREAM, gpu.new_stream():
                for versioned in True, False:
                    exporter = Exporter(gpu)
                    copy = gpu.take(exporter, stream, versioned=versioned, delay=0.001)
                    assert exporter.drops == 1 and not copy.done()
                    exporter.gate.open()
                    print(copy.result().dtype == ARRAY.dtype and (copy.result() == ARRAY).all())
    """
    assert output(start(code)) == ["True"] * 6
    gpus.assert_clean()


def test_a_held_copy_shows_a_missing_fence(start):
    code = """
        with consumer.Consumer() as gpu:
            print(gpu.take(Exporter(gpu, overwrite=True), hold=True).result().max())
    """
    assert output(start(code)) == ["0.0"]


def test_a_skipped_wait_gives_wrong_bytes(gpus, start):
    code = """
        with consumer.Consumer() as gpu:
            print((gpu.read(Exporter(gpu)) == ARRAY).all())
    """
    assert output(start(code, skip=["cuStreamWaitEvent"])) == ["False"]
    assert [each.function for each in gpus.injected()] == ["cuStreamWaitEvent"]


def test_a_fence_during_capture_is_reported(gpus, start):
    code = """
        with consumer.Consumer() as gpu:
            try:
                with gpu.capture(gpu.new_stream()):
                    gpu.call("cuCtxSynchronize", allow=900)
            except consumer.CudaError as error:
                print(error.name, hasattr(gpu.driver, "cuCtxRecordEvent"))
    """
    assert output(start(code, old=True)) == ["CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "False"]
    with pytest.raises(AssertionError, match="violation capture in cuCtxSynchronize"):
        gpus.assert_clean()


def test_state_is_live_and_ends_with_the_process(gpus, start):
    code = """
        gpu = consumer.Consumer()
        gpu.hold(consumer.LEGACY_STREAM)
        for line in sys.stdin:
            try:
                gpu.allocate(int(line))
                print("done", flush=True)
            except consumer.CudaError as error:
                print(error.name, flush=True)
    """
    child = start(code, visible=[standin.uuid(1), 0], memory=1000)

    def allocate(size):
        print(size, file=child.stdin, flush=True)
        return child.stdout.readline().strip().removeprefix("CUDA_ERROR_")

    assert [allocate(600), allocate(401), allocate(100)] == ["done", "OUT_OF_MEMORY", "done"]
    process = gpus.process(child.pid)
    assert process.program == Path(sys.executable).name
    assert process.contexts == {1: 1}
    assert process.resources == {"stream": 1, "allocation": 2}
    assert (process.calls["cuMemAlloc_v2"], process.queued) == (3, 1)
    assert process.total_calls == sum(process.calls.values()) - process.calls["cuGetErrorName"]
    assert [gpus.memory_in_use(0), gpus.memory_in_use(1)] == [0, 700]
    assert [gpus.contexts(0), gpus.contexts(1)] == [set(), {child.pid}]

    process.fail("cuMemAlloc_v2", "NOT_PERMITTED", after=1, onwards=True)
    assert [allocate(1), allocate(1), allocate(1)] == ["done", "NOT_PERMITTED", "NOT_PERMITTED"]
    process.skip("cuMemAlloc_v2")
    assert allocate(5000) == "done"
    process.heal("cuMemAlloc_v2")
    assert (allocate(2), gpus.memory_in_use(1)) == ("done", 703)

    child.kill()
    child.wait()
    assert (process.alive, gpus.contexts(1), gpus.memory_in_use(1)) == (False, set(), 0)


def test_each_call_can_be_failed_in_turn(gpus, start):
    code = """
        driver = ctypes.CDLL("libcuda.so.1")
        print(driver.cuDriverGetVersion(byref(c_int64())), driver.cuInit(0), driver.cuInit(0))
    """
    first = start(code)
    assert output(first) == ["0", "0", "0"]
    faults = gpus.process(first.pid).each_fault("NO_DEVICE")
    results = [" ".join(output(start(code, fail=fault))) for fault in faults]
    assert results == ["100 0 0", "0 100 0", "0 0 100"]


def test_leaks_name_their_process(gpus, start):
    child = start("consumer.Consumer()")
    output(child)
    assert [(each.pid, each.subject) for each in gpus.leaks()] == [
        (child.pid, "stream"),
        (child.pid, "context"),
    ]


def test_an_unknown_setting_is_refused(gpus):
    with pytest.raises(TypeError, match="gpu_count"):
        gpus.environment(gpu_count=2)
