"""What the report says about the machine."""

from __future__ import annotations

import ctypes
import os
import platform
import re
from ctypes import byref, c_int, c_size_t
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import __version__

_PACKAGES = re.compile(r"numpy|torch|torchvision|cupy(-cuda\d+x?)?|jax|jaxlib|nvidia.dali.*")
_CAPABILITY = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR


def _first_match(path: str, pattern: str) -> str:
    try:
        found = re.search(pattern, Path(path).read_text(errors="replace"))
    except OSError:
        found = None
    return found[1] if found else "unknown"


def describe_host() -> dict[str, str]:
    names = {each.metadata["Name"] or "" for each in metadata.distributions()}
    packages = [f"{name} {metadata.version(name)}" for name in filter(_PACKAGES.fullmatch, names)]
    cpu = _first_match("/proc/cpuinfo", r"model name\s*: (.*)")
    return {
        "Stoker": __version__,
        "System": platform.platform(),
        "CPU": f"{cpu}, {len(os.sched_getaffinity(0))} of {os.cpu_count()} CPUs usable",
        "Python": ", ".join([platform.python_version(), *sorted(packages)]),
    }


def _describe_gpu(driver: ctypes.CDLL, ordinal: int) -> str:
    device, major, minor, memory = c_int(), c_int(), c_int(), c_size_t()
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGet(byref(device), ordinal)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceTotalMem_v2(byref(memory), device)
    for value, attribute in zip((major, minor), _CAPABILITY):
        driver.cuDeviceGetAttribute(byref(value), attribute, device)
    model = name.value.decode(errors="replace")
    return f"{model}, {memory.value >> 20} MiB, compute capability {major.value}.{minor.value}"


def describe_driver() -> dict[str, Any]:
    """Starts CUDA, which may hang on a sick machine. So it belongs in a job."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        return {"driver": f"none was found ({error})", "gpus": [], "stand_in": False}
    version, count = c_int(), c_int()
    driver.cuDriverGetVersion(byref(version))
    release = _first_match("/proc/driver/nvidia/version", r"NVRM version:.*? (\d+\.[\d.]+)")
    text = f"CUDA {version.value // 1000}.{version.value % 1000 // 10}, kernel module {release}"
    if failure := driver.cuInit(0) or driver.cuDeviceGetCount(byref(count)):
        text += f"; it fails to start, with error {failure}"
    gpus = [_describe_gpu(driver, ordinal) for ordinal in range(count.value)]
    return {"driver": text, "gpus": gpus, "stand_in": any("Stand-in" in gpu for gpu in gpus)}


def is_stand_in() -> bool:
    return bool(describe_driver()["stand_in"])
