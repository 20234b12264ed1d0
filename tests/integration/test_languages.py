"""NumPy, JAX, CuPy and Julia get the same batches. `.ci/languages.sh` installs the last three."""

import json
import os
import re
import shutil
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import helpers
import stoker
from installing import CACHE, output_of
from stoker import ops

EXAMPLES = helpers.SOURCE / "docs" / "examples"
PACKAGE = helpers.SOURCE / "client" / "julia"
LIBRARY_FOLDER = helpers.BUILD or Path(stoker.__path__[0])

pytestmark = pytest.mark.usefixtures("daemon")


def heavy(test):
    return pytest.mark.heavy(pytest.mark.timeout(900)(test))


def arrays_python(*arguments, **variables):
    """Runs the Python that has JAX and CuPy."""
    return output_of(CACHE / "arrays" / "bin" / "python", *arguments, **variables)


@pytest.fixture(scope="module")
def julia(tmp_path_factory):
    program = shutil.which("julia", path=f"{CACHE}/julia/bin:{os.environ['PATH']}")
    assert program, "there is no julia; `./run test --all` installs it"
    variables = {
        "JULIA_DEPOT_PATH": f"{tmp_path_factory.mktemp('depot')}:",
        "LD_LIBRARY_PATH": str(LIBRARY_FOLDER),
    }
    flags = ["--startup-file=no", "--threads=2", f"--project={PACKAGE}"]
    return lambda *arguments: output_of(program, *flags, *arguments, **variables)


# ---- The examples, which all fit the same model to the same batches ----


def losses_in(output):
    return [float(loss) for loss in re.findall(r"^epoch \d: loss (.*)$", output, re.MULTILINE)]


@pytest.fixture
def losses(folder):
    return losses_in(output_of(sys.executable, EXAMPLES / "softmax_numpy.py", folder))


def test_the_numpy_example_learns(losses):
    assert len(losses) == 5
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 0.8 * np.log(3)  # that of a guess among the folder's classes


@heavy
def test_the_jax_example(folder, losses):
    output = arrays_python(EXAMPLES / "softmax_jax.py", folder)
    assert losses_in(output) == pytest.approx(losses, abs=2e-3)


@heavy
def test_the_cupy_example(folder, losses):
    if arrays_python("-c", "import cupy; print(cupy.is_available())").strip() != "True":
        pytest.skip("CuPy sees no GPU, and cannot run on the stand-in driver")
    output = arrays_python(EXAMPLES / "softmax_cupy.py", folder)
    assert losses_in(output) == pytest.approx(losses, abs=2e-3)


@heavy
def test_the_julia_example(julia, folder, losses):
    assert losses_in(julia(EXAMPLES / "softmax.jl", folder)) == pytest.approx(losses, abs=2e-3)


# ---- JAX ----

JAX_PRELUDE = """
    import sys
    import jax, jax.numpy as jnp, numpy as np
    import stoker

    def make_loader(**options):
        steps = [stoker.ops.RandomResizedCrop((24, 32))]
        return stoker.Loader(stoker.ImageFolder(sys.argv[1]), steps, batch_size=2, **options)
"""


def with_jax(code, folder):
    arrays_python(
        "-c", textwrap.dedent(JAX_PRELUDE) + textwrap.dedent(code), folder, JAX_PLATFORMS="cpu"
    )


@heavy
def test_jax_takes_every_dtype_without_a_copy(folder):
    code = """
        for layout in "NHWC", "NCHW":
            levels = np.array(next(iter(make_loader(dtype="uint8", layout=layout))).images)
            for dtype in "uint8", "float16", "bfloat16", "float32":
                lent = next(iter(make_loader(dtype=dtype, layout=layout))).images
                expected = levels if dtype == "uint8" else levels / np.float32(255)
                for from_dlpack in jnp.from_dlpack, jax.dlpack.from_dlpack:
                    array = from_dlpack(lent, copy=False)
                    assert (array.dtype.name, array.shape) == (dtype, lent.shape)
                    assert np.array_equal(array, expected.astype(array.dtype)), (layout, dtype)
                    address = lent._batch.describe(lent._index)[3]
                    assert array.unsafe_buffer_pointer() == address
                    assert from_dlpack(lent).unsafe_buffer_pointer() == address
    """
    with_jax(code, folder)


@heavy
def test_a_batch_stays_while_jax_has_work_queued_on_it(folder):
    code = """
        @jax.jit
        def late(delay, images):
            delay = jax.lax.fori_loop(0, 30, lambda _, each: jnp.tanh(each @ each), delay)
            return delay, images + (delay[0, 0] > 2).astype(images.dtype)

        expected = [np.array(batch.images) for batch in make_loader(dtype="uint8")]
        delay, results, queued = jnp.ones((256, 256)), [], 0
        loader = make_loader(dtype="uint8")
        for batch in loader:
            delay, result = late(delay, jnp.from_dlpack(batch.images))
            results.append(result)
            queued += not result.is_ready()
        for batch in loader:
            np.asarray(batch.images)[...] = 0
        assert queued, "JAX ran nothing in the background"
        assert len(results) == len(expected) and all(map(np.array_equal, results, expected))
    """
    with_jax(code, folder)


@heavy
def test_jax_gives_slots_back(folder):
    code = """
        loader = make_loader()
        for _ in range(4):
            for batch in loader:
                array = jnp.from_dlpack(batch.images)
                array.sum().block_until_ready()
        address = array.unsafe_buffer_pointer()
        for line in open("/proc/self/maps"):
            first, last = (int(each, 16) for each in line.split()[0].split("-"))
            if first <= address < last:
                assert "memfd:" in line, "the hundredth batch was a copy, for want of a slot"
                break
        else:
            sys.exit("the batch is not mapped")
    """
    with_jax(code, folder)


# ---- Julia ----


@heavy
def test_the_julia_package(julia):
    assert re.search(r"^Stoker +\| +(\d+) +\1 ", julia(PACKAGE / "test/runtests.jl"), re.MULTILINE)


@heavy
def test_julia_goes_on_from_pythons_state_with_pythons_bytes(julia, folder, tmp_path):
    steps = [ops.RandomResizedCrop((24, 32)), ops.RandomHorizontalFlip(), ops.Normalize(0.5, 0.25)]
    options = {"batch_size": 8, "shuffle": True, "seed": 7, "layout": "NCHW"}
    with stoker.Loader(stoker.ImageFolder(folder), steps, **options) as loader:
        batches = iter(loader)
        next(batches)
        state = json.dumps(loader.state_dict())
        expected = [
            np.array(each.images).tobytes() + (each.labels + 1).tobytes() for each in batches
        ]
    code = """
        using Stoker: Stoker, Step
        steps = [Step(:RandomResizedCrop; size = (24, 32)), Step(:RandomHorizontalFlip),
                 Step(:Normalize; mean = 0.5, std = 0.25)]
        dataset = Stoker.ImageFolder(ARGS[1])
        loader = Stoker.Loader(dataset, steps; batch_size = 8, shuffle = true, dtype = Float16)
        open(ARGS[3], "w") do file
            foreach(batch -> write(file, batch...), Stoker.load_state!(loader, ARGS[2]))
        end
    """
    julia("-e", code, folder, state, tmp_path / "batches")
    assert (tmp_path / "batches").read_bytes() == b"".join(expected)


def test_the_julia_package_has_this_release():
    assert f'\nversion = "{stoker.__version__}"\n' in (PACKAGE / "Project.toml").read_text()


@heavy
def test_julia_warns_while_it_waits_for_a_frozen_daemon(julia, daemon, folder, monkeypatch):
    code = """
        using Stoker, Test
        list = Stoker.ImageList(["a.jpg"], [1]; root = ARGS[1])
        for open in (() -> Stoker.ImageFolder(ARGS[1]), () -> Stoker.Loader(list; batch_size = 1))
            @test_logs (:warn, r"still waiting") @test_throws Stoker.Error open()
        end
    """
    monkeypatch.setenv("STOKER_SILENCE_SECONDS", "1")
    daemon.pause()
    julia("-e", code, folder)
