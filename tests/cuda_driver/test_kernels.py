"""Images that nvcc really makes, and what standin.py shows of kernels, with check/toys.c's."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import standin

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / os.environ.get("STOKER_BUILD", "build/release")
LIBRARY = standin.library_folder(BUILD) / "libcuda_toys.so.1"

pytestmark = [
    pytest.mark.skipif(not LIBRARY.exists(), reason=f"no {LIBRARY}"),
    pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc"),
]

INVALID_IMAGE, NO_BINARY_FOR_GPU, NOT_FOUND = 200, 209, 500

# Answers each line with its value, as JSON.
PROGRAM = """
import json, sys, time
from ctypes import CDLL, CFUNCTYPE, addressof, byref, c_size_t, c_uint32, c_void_p
cuda, context, module, function, memory, slot = CDLL(sys.argv[1]), *(c_void_p() for _ in range(5))
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
assert not cuda.cuCtxSetCurrent(context)
assert not any(cuda.cuMemAlloc_v2(byref(each), c_size_t(256)) for each in (memory, slot))

def load(path):
    return cuda.cuModuleLoadData(byref(module), open(path, "rb").read())

def find(name):
    return cuda.cuModuleGetFunction(byref(function), module, name.encode())

def run(name, threads, count):
    words = (c_uint32 * 64)(*range(64))
    values = memory, slot, c_uint32(0), c_uint32(count)
    parameters = (c_void_p * 4)(*map(addressof, values))
    assert not find("stoker_" + name)
    assert not cuda.cuMemcpyHtoD_v2(memory, words, c_size_t(256))
    assert not cuda.cuMemsetD32Async(slot, 1000, c_size_t(64), None)
    assert not cuda.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, None, parameters, None)
    assert not cuda.cuMemcpyDtoH_v2(words, slot, c_size_t(256))
    return sum(word != 63 - i for i, word in enumerate(words))

@CFUNCTYPE(None, c_void_p)
def spin(_):
    end = time.thread_time() + 0.05
    while time.thread_time() < end:
        pass

for line in sys.stdin:
    print(json.dumps(eval(line)), flush=True)
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    (folder / "few.cu").write_text(
        "".join(
            f'extern "C" __global__ void stoker_{name}(int *p) {{ *p = 1; }}\n'
            for name in ("reverse", "linger", "swapped")
        )
    )

    def make(*arguments):
        subprocess.run(["nvcc", *arguments], cwd=folder, check=True)

    make("-ptx", "-arch=compute_86", "few.cu")
    both = "-gencode=arch=compute_86,code=sm_86", "-gencode=arch=compute_90,code=compute_90"
    make("-fatbin", "--no-compress", *both, "few.cu", "-o", "both")
    make("-fatbin", "-Xfatbin=-compress-all", "-arch=sm_86", "few.ptx", "-o", "compressed")
    make("-fatbin", "--no-compress", both[0], "few.ptx", "-o", "cubin")
    return folder


@pytest.fixture
def gpus(tmp_path):
    return standin.Standin(BUILD, tmp_path, delay=0)


@pytest.fixture
def start(gpus):
    processes = []

    def start(**settings):
        process = subprocess.Popen(
            [sys.executable, "-c", PROGRAM, LIBRARY],
            env={**os.environ, **gpus.environment(**settings)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        processes.append(process)

        def ask(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        return ask

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.mark.parametrize(
    ("image", "capability", "result"),
    [
        ("both", 80, NO_BINARY_FOR_GPU),
        ("both", 86, 0),
        ("both", 89, 0),
        ("both", 90, 0),
        ("both", 120, 0),
        ("cubin", 90, NO_BINARY_FOR_GPU),
        ("compressed", 86, INVALID_IMAGE),
        ("few.ptx", 86, INVALID_IMAGE),
    ],
)
def test_an_image_loads_where_it_would_run(images, start, image, capability, result):
    ask = start(capability=capability)
    assert ask(f"load('{images / image}')") == result
    if not result:
        found = [ask(f"find('stoker_{name}')") for name in ("reverse", "swap", "swapped")]
        assert found == [0, NOT_FOUND, NOT_FOUND]


def test_mutations_come_and_go_in_a_live_process(images, gpus, start):
    ask = start()
    assert ask(f"load('{images / 'both'}')") == 0
    (process,) = gpus.processes()
    line = (HERE / "check" / "toys.c").read_text().split("\n").index("    __syncthreads();") + 1
    wrong_words = "run('reverse', 64, 64)"
    process.skip_barrier(f"toys.c:{line}")
    assert ask(wrong_words) == 32
    process.skip_barrier(None)
    process.corrupt("reverse")
    assert ask(wrong_words) == 1
    process.corrupt("reverse", on=False)
    assert ask(wrong_words) == 0
    assert process.skipped_barriers == 64
    assert process.launches == {"reverse": 3}
    assert process.resources["module"] == 1
    assert [each.subject for each in gpus.findings()] == ["skip-barrier", "corrupt"]


def test_cpu_time_counts_kernels_and_calls_but_not_host_functions(images, gpus, start):
    ask = start()
    assert ask(f"load('{images / 'both'}')") == 0
    (process,) = gpus.processes()

    def share(expression):
        own, total = process.cpu_time, ask("time.process_time()")
        ask(expression)
        return (process.cpu_time - own) / (ask("time.process_time()") - total)

    assert 0.9 < share("run('linger', 32, 1 << 20)") < 1.01
    assert 0.9 < share("cuda.cuMemAlloc_v2(byref(c_void_p()), c_size_t(64 << 20))") < 1.01
    assert share("cuda.cuLaunchHostFunc(None, spin, None), cuda.cuCtxSynchronize()") < 0.1
