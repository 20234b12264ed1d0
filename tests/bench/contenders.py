"""Who races: each contender's module in loaders/, its settings, and the workloads that it lacks."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from pathlib import Path

from workloads import WORKLOADS

BUILDS = Path(__file__).resolve().parents[2] / "build"
ENVIRONMENTS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stoker" / "peers"
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Job:
    folder: str
    files: int
    recipe: str
    batch_size: int
    shards: str = ""  # a folder of tar files, to be read in place of `folder`
    trainers: int = 1  # processes, each of which reads every file in an order of its own

    def shard_paths(self) -> list[str]:
        return sorted(map(str, Path(self.shards).glob("*.tar")))

    def converted(self, name: str) -> str:
        """Where a loader keeps the files in a format of its own."""
        return str(Path(self.folder).with_name(name))


@dataclass(frozen=True)
class Contender:
    name: str
    loader: str  # "module.function" in loaders/
    candidates: list[
        dict
    ]  # keywords for that function: the first races, or the fastest with --tune
    packages: tuple[str, ...] = ()  # whose versions to report
    environment: str = ""  # of those that .ci/bench.sh makes; without one, the tests' own
    variables: dict[str, str] = field(default_factory=dict)
    converts_to: str = ""  # what the module's convert() writes before the race
    reencodes: bool = False  # so it no longer decodes the user's bytes
    lacks: dict[str, str] = field(default_factory=dict)  # why not, by workload

    @property
    def is_stoker(self) -> bool:
        return self.loader.startswith("stoker.")

    @property
    def python(self) -> str:
        own = ENVIRONMENTS / self.environment / "bin" / "python"
        return str(own) if self.environment else sys.executable

    def why_not_installed(self) -> str | None:
        home = ENVIRONMENTS / self.environment
        if not self.environment or (home / "installed").exists():
            return None
        log = home / "install.log"
        lines = log.read_text(errors="replace").splitlines() if log.exists() else []
        errors = [line for line in lines if "error" in line.lower()]
        return (errors[:1] or lines[-1:] or ["./run bench installs it"])[0].strip()


# A heap that keeps its pages instead of faulting them in for each image.
HEAP = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
# Where worker processes fill the cores, each keeps to one thread.
WORKERS = {
    **HEAP,
    "OMP_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
}


def because(reason: str, *workloads: str) -> dict[str, str]:
    return dict.fromkeys(workloads, reason)


def _dataloaders(cores: int, more: list[dict]) -> list[Contender]:
    lacks = because("shards are read by `webdataset`", "tar")

    def tuned(name, loader, package, environment=""):
        return Contender(name, loader, more, ("torch", package), environment, WORKERS, lacks=lacks)

    packages = ("torch", "torchvision", "pillow")
    return [
        Contender("textbook", "dataloader.textbook", [{"workers": cores}], packages, lacks=lacks),
        tuned("tuned", "dataloader.tuned", "torchvision"),
        tuned("pillow", "dataloader.pillow", "pillow"),
        tuned("pillow-simd", "dataloader.pillow", "pillow-simd", "pillow-simd"),
        tuned("albumentations", "albumentations.load", "albumentations"),
        tuned("kornia", "kornia.load", "kornia-rs", "kornia"),
    ]


def _ffcv(name: str, mode: str, cores: int) -> Contender:
    # Numba has no more threads than cores, and the manual suggests trying fewer.
    candidates = [
        {"workers": n, "mode": mode} for n in sorted({cores, -(-cores // 2)}, reverse=True)
    ]
    lacks = {
        "randaugment": "it has no RandAugment",
        "jitter": "it has no step that turns hues",
        "dino": "it has no blur, greyscale or solarizing",
        **because("it reads only its own format, so this would repeat `train`", "png", "tar"),
    }
    return Contender(
        name, "ffcv.load", candidates, ("ffcv", "numba"), "ffcv", HEAP, f"{mode}.beton", True, lacks
    )


def _turboloaders() -> list[Contender]:
    lacks = {
        **because("it cannot resize by the shorter side", "val", "diffusion"),
        **because("its random resized crop takes no other steps", "randaugment", "jitter", "dino"),
        "png": "it reads archives of JPEGs",
    }
    raw_lacks = {
        **lacks,
        "cifar": "its raw format takes no padded crop",
        **because("it reads only its own format, so this would repeat `train`", "png", "tar"),
    }
    common = ("turboloader",), "turboloader", HEAP
    return [
        Contender(
            "turboloader", "turboloader.load", [{"raw": False}], *common, "all.tar", False, lacks
        ),
        Contender(
            "turboloader-raw",
            "turboloader.load",
            [{"raw": True}],
            *common,
            "all.tbl",
            True,
            raw_lacks,
        ),
    ]


def peers(trainers: int = 1) -> list[Contender]:
    cores = max(1, CORES // trainers)
    more = [{"workers": n} for n in sorted({cores, cores + max(1, cores // 2), 2 * cores})]
    unsharded = [name for name, workload in WORKLOADS.items() if not workload.in_shards]
    return [
        *_dataloaders(cores, more),
        Contender(
            "webdataset",
            "webdataset.load",
            more,
            ("webdataset",),
            "webdataset",
            WORKERS,
            lacks=because("it reads only shards", *unsharded),
        ),
        Contender("dali", "dali.load", more, ("nvidia-dali-cuda130",), "dali", HEAP),
        Contender(
            "spdl",
            "spdl.load",
            more,
            ("spdl",),
            "spdl",
            HEAP,
            lacks=because("it has no such steps of its own", "randaugment", "jitter", "dino"),
        ),
        _ffcv("ffcv-jpeg", "jpg", cores),
        _ffcv("ffcv-raw", "raw", cores),
        *_turboloaders(),
    ]


STOKERS = {"stoker": "", "stoker-memory": "cache=memory"}  # the variants that have names


def stoker_variant(compiler: str, variant: str) -> Contender:
    """`variant` is empty, or like "stokerd.simd=avx2,decode=fast"."""
    flags, keywords = [], {}
    for item in filter(None, variant.split(",")):
        name, _, value = item.partition("=")
        if name.startswith("stokerd."):
            flags.append("--" + item.removeprefix("stokerd."))
        else:
            keywords[name] = int(value) if value.isdigit() else value
    settings = {"build": f"bench-{compiler}", "flags": flags, "keywords": keywords}
    name = {known: name for name, known in STOKERS.items()}.get(variant, f"stoker {variant}")
    return Contender(name if compiler == "gcc" else f"{name} {compiler}", "stoker.load", [settings])
