"""wheel_check.py modules|job checks the wheel that is installed in this Python's environment."""

import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy

import stoker
from stoker import ops

SOURCE = Path(__file__).resolve().parents[1] / "client" / "python"
PACKAGES = Path(stoker.__file__).resolve().parents[1]
# glibc, and three more that manylinux promises.
SYSTEM_LIBRARY = re.compile(r"(ld-.*|lib(c|m|dl|rt|pthread|nss_.*|gcc_s|stdc..|z)(-[\d.]+)?)\.so.*")


def libraries(pid: object) -> set[Path]:
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {Path(line.split(maxsplit=5)[5]) for line in lines if re.search(r"\.so[.\d]*$", line)}


def modules() -> None:
    """Every module is there, and all but those for PyTorch need only NumPy."""
    assert Path(sys.prefix).resolve() in PACKAGES.parents, PACKAGES
    for source in sorted(SOURCE.rglob("*.py")):
        path = source.relative_to(SOURCE)
        assert (PACKAGES / path).exists(), f"the wheel lacks {path}"
        needs_torch = path.parts[1] == "torch" or path.match("selftest/feeds.py")
        if not needs_torch and path.stem != "__main__":
            importlib.import_module(".".join(path.with_suffix("").parts).removesuffix(".__init__"))
    # The trainer's own libjpeg, which Pillow and torchvision each bring, must meet no other.
    assert not [path for path in libraries("self") if "jpeg" in path.name]


def job() -> None:
    """The first loader starts the wheel's daemon, which is self-contained and equals Pillow."""
    from PIL import Image

    stokerctl = Path(sys.prefix) / "bin" / "stokerctl"
    random = numpy.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.environ.pop("STOKER_SOCKET", None)
        os.environ.update(STOKER_RUNTIME_DIR=directory, STOKER_CACHE_DIR=directory + "/cache")
        folder = Path(directory) / "images"
        (folder / "class").mkdir(parents=True)
        expected = []
        for number in range(12):
            path = folder / "class" / f"{number:02}.jpg"
            noise = Image.fromarray(random.integers(0, 256, (375, 500, 3), dtype=numpy.uint8))
            noise.save(path, subsampling=number % 3, progressive=number % 4 == 0)
            expected.append(Image.open(path).resize((224, 224), Image.Resampling.BILINEAR))
        try:
            dataset = stoker.ImageFolder(folder)
            loader = stoker.Loader(dataset, [ops.Resize((224, 224))], batch_size=5, dtype="uint8")
            for _ in range(2):
                images = numpy.concatenate([numpy.from_dlpack(batch.images) for batch in loader])
                assert numpy.array_equal(images, numpy.array(expected))

            steps = [ops.RandomResizedCrop(224), ops.RandomHorizontalFlip(), ops.Normalize(0.5, 1)]
            (batch,) = stoker.Loader(dataset, steps, batch_size=12, shuffle=True)
            assert (batch.images.shape, batch.images.dtype) == ((12, 224, 224, 3), "float16")

            status = json.loads(subprocess.check_output([stokerctl, "status", "--json"]))
            assert Path(f"/proc/{status['pid']}/exe").resolve() == PACKAGES / "stoker" / "stokerd"
            for path in libraries(status["pid"]):
                assert PACKAGES in path.parents or SYSTEM_LIBRARY.fullmatch(path.name), path
        finally:
            subprocess.run([stokerctl, "stop"], check=False, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    {"modules": modules, "job": job}[sys.argv[1]]()
