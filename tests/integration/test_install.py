"""Each way of installing gives programs and libraries that work with the checkout gone.

The .deb is in test_deb.py.
"""

import hashlib
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import textwrap
from os import environ
from pathlib import Path

import pytest

import helpers
import stoker
from helpers import PATIENCE, SOURCE
from installing import copy_sources, new_checkout, output_of, package_from_run

# ---- Python ----

MAIN_JOB = """
    import hashlib, json, subprocess, sys
    import numpy, stoker

    assert stoker.__file__.startswith(sys.prefix)
    steps = [stoker.ops.RandomResizedCrop(32)]
    with stoker.Loader(stoker.ImageFolder(sys.argv[1]), steps, batch_size=16) as loader:
        images = numpy.concatenate([numpy.from_dlpack(batch.images) for batch in loader])
    print(hashlib.sha256(images).hexdigest())
    stokerctl = sys.prefix + "/bin/stokerctl"
    status = json.loads(subprocess.check_output([stokerctl, "status", "--json"]))
    assert status["release"] == stoker.__version__
    with open(f"/proc/{status['pid']}/maps") as maps:
        assert stoker.__path__[0] + "/stokerd" in maps.read()
    subprocess.check_output([stokerctl, "stop"])
"""
QUICK_BUILD = ["-Csetup-args=-Doptimization=1", "-Csetup-args=-Dgpu_architectures=90"]


class Environment:
    """A new virtual environment. It borrows pip, meson-python and NumPy, so nothing is fetched."""

    def __init__(self, prefix):
        self.prefix = prefix
        output_of(sys.executable, "-m", "venv", "--without-pip", prefix)
        (self.packages,) = prefix.glob("lib/python*/site-packages")
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    def run(self, program, *arguments, cwd=None):
        path = f"{sysconfig.get_path('scripts')}:{environ['PATH']}"
        variables = {"PATH": path, "PYTHONPATH": None, "STOKER_SOCKET": None}
        return output_of(
            self.prefix / "bin" / program, *arguments, cwd=cwd or self.prefix, **variables
        )

    def install(self, *arguments):
        options = ["--no-index", "--no-build-isolation", "--no-deps", "--ignore-installed"]
        self.run("python", "-m", "pip", "install", *options, *arguments)


@pytest.fixture
def environment(tmp_path):
    return Environment(tmp_path / "venv")


@pytest.fixture
def check_installed(environment, daemon, folder, private_dir):
    def check():
        packages, tree = environment.packages, SOURCE / "client" / "python"
        installed = {path.relative_to(packages) for path in (packages / "stoker").rglob("*")}
        sources = [path for path in (tree / "stoker").rglob("*.py*") if path.suffix != ".pyc"]
        assert {path.relative_to(tree) for path in sources} <= installed
        assert {Path("stoker/py.typed"), Path("stoker/_native.abi3.so")} <= installed

        job = environment.run("python", "-c", textwrap.dedent(MAIN_JOB), folder)
        steps = [stoker.ops.RandomResizedCrop(32)]
        with stoker.Loader(stoker.ImageFolder(folder), steps, batch_size=16) as loader:
            assert job.strip() == hashlib.sha256(helpers.images_of(loader)).hexdigest()

        socket = private_dir / "s"
        command = [
            environment.prefix / "bin/stokerd",
            "--socket",
            socket,
            "--cache-dir",
            private_dir,
        ]
        variables = {name: value for name, value in environ.items() if name != "PYTHONPATH"}
        with subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert any("listening on" in line for line in process.stderr)
                environment.run("stokerctl", "--socket", socket, "stop")
                assert process.wait(PATIENCE) == 0
            finally:
                process.kill()

    return check


@pytest.mark.heavy
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_pip_install(environment, check_installed, tmp_path):
    environment.install(*QUICK_BUILD, copy_sources(tmp_path / "source"))
    shutil.rmtree(tmp_path / "source")
    check_installed()


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_pip_install_from_git(environment, check_installed, tmp_path):
    checkout = new_checkout(tmp_path / "checkout")
    environment.install(*QUICK_BUILD, f"git+{checkout.as_uri()}")
    shutil.rmtree(checkout)
    check_installed()


@pytest.mark.heavy
@pytest.mark.timeout(1800)
def test_the_sdist(environment, check_installed, tmp_path):
    checkout = new_checkout(tmp_path / "checkout")
    build = "import mesonpy, sys; mesonpy.build_sdist(sys.argv[1])"
    environment.run("python", "-c", build, tmp_path, cwd=checkout)
    shutil.rmtree(checkout)
    environment.install(*QUICK_BUILD, tmp_path / f"stoker-{stoker.__version__}.tar.gz")
    check_installed()


@pytest.mark.heavy
@pytest.mark.timeout(3600)
def test_the_wheel_and_its_types(environment, check_installed, tmp_path):
    environment.install(package_from_run("wheel", "*.whl", tmp_path))
    check_installed()

    # With --strict, mypy also refuses an "ignore" that has nothing to hide.
    script = """
        import stoker

        loader = stoker.Loader(stoker.ImageFolder("a"), [stoker.ops.Resize(8)], batch_size=1)
        size: int = len(next(iter(loader)).indices)
        stoker.Loader(stoker.ImageFolder("a"), batch_size="1")  # type: ignore[arg-type]
    """
    environment.run("python", "-m", "mypy", "--strict", "-c", textwrap.dedent(script))


# ---- C ----


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder that stands for /, after `meson install`."""
    if helpers.INSTALLED:
        pytest.skip("a wheel has no C header")
    root = tmp_path_factory.mktemp("installed")
    meson_install(root)
    return root


def meson_install(root):
    output_of("meson", "install", "--no-rebuild", "-C", helpers.BUILD, "--destdir", root)


def only(root, name):
    (path,) = root.rglob(name)
    return path


def test_pkg_config_builds_the_example(installed, folder, tmp_path):
    variables = {
        "PKG_CONFIG_SYSROOT_DIR": installed,
        "PKG_CONFIG_LIBDIR": only(installed, "stoker.pc").parent,
        "PKG_CONFIG_PATH": None,
    }
    version = output_of("pkg-config", "--modversion", "stoker", **variables)
    assert version.strip() == stoker.__version__
    flags = output_of("pkg-config", "--cflags", "--libs", "stoker", **variables).split()
    output_of("cc", SOURCE / "docs/examples/epoch.c", *flags, "-o", tmp_path / "epoch")

    # No daemon runs, so the library has to find the installed one.
    libraries = only(installed, "libstoker.so.0").parent
    lines = output_of(tmp_path / "epoch", folder, LD_LIBRARY_PATH=libraries, STOKER_SOCKET=None)
    assert re.findall(r"(\d+) x 224 x 224 x 3", lines) == ["32", "18"]


@pytest.mark.parametrize("language", [("c", "-std=c99"), ("c++", "-std=c++11")], ids=["C", "C++"])
def test_the_header_stands_alone(installed, language):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    output_of("cc", *strict, "-x", *language, only(installed, "stoker.h"))


def test_the_library_exports_the_header_with_versions(installed):
    header = re.sub(r"/\*.*?\*/", "", only(installed, "stoker.h").read_text(), flags=re.DOTALL)
    declared = set(re.findall(r"\b(stoker_\w+)\(", header))
    table = output_of("nm", "--dynamic", "--defined-only", only(installed, "libstoker.so.0"))
    exported = [name for _, kind, name in map(str.split, table.splitlines()) if kind != "A"]
    assert {name.split("@")[0] for name in exported} == declared, "see client/libstoker.map"
    assert all("@@STOKER_" in name for name in exported)


def test_the_units_name_what_is_installed_and_the_configuration_is_kept(installed):
    if not list(installed.rglob("stoker.service")):
        pytest.skip("stokerd was built without libsystemd")
    service = only(installed, "systemd/system/stoker.service").read_text()
    program, configuration = re.search(
        r"^ExecStart=/(\S+) .* /(\S+)$", service, re.MULTILINE
    ).groups()
    assert (installed / program).is_file()
    assert (installed / configuration).read_text() == (SOURCE / "systemd/stoker.conf").read_text()
    for name in (
        "system/stoker.socket",
        "user/stoker.service",
        "user/stoker.socket",
        "sysusers.d/stoker.conf",
    ):
        assert only(installed, name).is_file()

    (installed / configuration).write_text("[root /data]\n")
    meson_install(installed)
    assert (installed / configuration).read_text() == "[root /data]\n"
