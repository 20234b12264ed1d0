"""The checks with PyTorch, CuPy and JAX as the consumer, for those that are here and see a GPU."""

from __future__ import annotations

import importlib
import importlib.util
import itertools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from .checks import DTYPES, LAYOUTS, MANY_BATCHES
from .machine import is_stand_in
from .rig import NotApplicableError, Rig, require, require_same, training_steps, wait_until

_STALL_CYCLES = 20_000_000  # of the GPU's clock: about 10 ms


def require_installed(*names: str) -> None:
    for name in names:
        try:
            found = importlib.util.find_spec(name)
        except ModuleNotFoundError:  # its parent is missing
            found = None
        if found is None:
            raise NotApplicableError(f"{name} is not installed")


def load(name: str, count_gpus: Callable[[Any], object] = bool) -> Any:
    require_installed(name)
    if is_stand_in():
        raise NotApplicableError(f"{name} cannot run on the stand-in driver")
    try:
        module = importlib.import_module(name)
        found = count_gpus(module)
    except (ImportError, OSError, RuntimeError) as error:
        raise NotApplicableError(f"{name} cannot use a GPU: {error}") from None
    if not found:
        raise NotApplicableError(f"{name} {module.__version__} sees no GPU")
    return module


def _compare_all(
    rig: Rig,
    take: Callable[[Any], Any],
    to_host: Callable[[Any], Any],
    dtypes: tuple[str, ...] = DTYPES,
) -> None:
    """`take` imports a tensor and queues a copy of it. The results are fetched only at the end."""
    with rig.loader():  # the idle loader saves the daemon eight contexts
        for dtype, layout in itertools.product(dtypes, LAYOUTS):
            steps = training_steps(normalize=dtype != "uint8")
            options = {"dtype": dtype, "layout": layout, **MANY_BATCHES}
            with rig.loader(steps, **options) as loader:
                copies = [take(batch.images) for batch in loader]
            got = [to_host(copy) for copy in copies]
            require_same(got, rig.expected(steps, **options), f"{dtype} {layout}")


def load_torch() -> Any:
    return load("torch", lambda torch: torch.cuda.is_available())


def _from_torch(tensor: Any) -> Any:
    import torch

    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).cpu().numpy().view(np.uint16)
    return tensor.cpu().numpy()


def torch_from_dlpack(rig: Rig) -> str:
    """The slow work is on a stream that the handshake never named."""
    torch = load_torch()
    side = torch.cuda.Stream()

    def take(images: Any) -> Any:
        tensor = torch.from_dlpack(images)
        require(tensor.device == torch.device("cuda:0"), f"the tensor is on {tensor.device}")
        require(tensor.data_ptr() == torch.from_dlpack(images).data_ptr(), "it was copied")
        with torch.cuda.stream(side):
            torch.cuda._sleep(_STALL_CYCLES)
            return tensor.clone()

    def to_host(tensor: Any) -> Any:
        side.synchronize()
        return _from_torch(tensor)

    _compare_all(rig, take, to_host)
    return f"torch {torch.__version__}"


def torch_data_loader(rig: Rig) -> None:
    torch = load_torch()
    from ..torch import DataLoader

    def make(device: str) -> DataLoader:
        return DataLoader(
            rig.dataset,
            batch_size=4,
            transform=training_steps(),
            seed=1,
            dtype=torch.float16,
            memory_format=torch.channels_last,
            device=device,
            socket=rig.socket,
        )

    def take(tensor: Any) -> Any:
        require(tensor.device == current, f"a tensor is on {tensor.device}, not on {current}")
        torch.cuda._sleep(_STALL_CYCLES)
        return tensor.clone()

    with make("cuda") as loader:
        current = torch.device("cuda", torch.cuda.device_count() - 1)
        torch.cuda.set_device(current)  # after the loader was made, as many scripts do
        copies = [take(tensor) for batch in loader for tensor in batch]
    require(copies[0].is_contiguous(memory_format=torch.channels_last), "it is not channels_last")
    with make("cpu") as loader:
        wanted = [_from_torch(tensor).copy() for batch in loader for tensor in batch]
    require_same(list(map(_from_torch, copies)), wanted, "images and labels")


def torch_runs_ahead_of_the_gpu(rig: Rig) -> None:
    """next() must not wait for the step before it, as a blocking copy of the labels would."""
    torch = load_torch()
    from ..torch import DataLoader

    steps = training_steps()
    with DataLoader(rig.dataset, 2, transform=steps, device="cuda", socket=rig.socket) as loader:
        for _ in loader:  # a first epoch does the mapping and pinning, which may wait
            torch.cuda._sleep(_STALL_CYCLES // 10)
        del _
        batches = iter(loader)
        kept = [next(batches)]
        torch.cuda.synchronize()
        wait_until(lambda: rig.stream()["slots_ready"], "the next batch is ready")
        torch.cuda._sleep(300 * _STALL_CYCLES)
        kept.append(next(batches))
        require(not torch.cuda.current_stream().query(), "next() waited for the GPU")
        kept.clear()


def cupy_from_dlpack(rig: Rig) -> str:
    cupy = load("cupy", lambda cupy: cupy.cuda.runtime.getDeviceCount())
    side = cupy.cuda.Stream(non_blocking=True)
    ballast = cupy.empty(64 << 20, np.uint8)

    # Only fills and copies, since CuPy's kernels would need a compiler.
    def take(images: Any) -> Any:
        with side:
            array = cupy.from_dlpack(images)
            copy = cupy.empty_like(array)
            for _ in range(100):
                ballast.data.memset_async(0, ballast.nbytes, side)
            copy.data.copy_from_device_async(array.data, array.nbytes, side)
            return copy

    def to_host(array: Any) -> Any:
        side.synchronize()
        return array.get()

    _compare_all(rig, take, to_host, tuple(each for each in DTYPES if each != "bfloat16"))
    return f"cupy {cupy.__version__}"


def jax_from_dlpack(rig: Rig) -> str:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = load("jax", lambda jax: jax.devices("gpu"))
    from_dlpack = importlib.import_module("jax.dlpack").from_dlpack

    def to_host(array: Any) -> Any:
        host = np.asarray(array)[::-1]
        return host.view(np.uint16) if host.dtype.name == "bfloat16" else host

    _compare_all(rig, lambda images: jax.numpy.flip(from_dlpack(images), 0), to_host)
    return f"jax {jax.__version__}"


ONCE = (
    torch_from_dlpack,
    torch_data_loader,
    torch_runs_ahead_of_the_gpu,
    cupy_from_dlpack,
    jax_from_dlpack,
)
