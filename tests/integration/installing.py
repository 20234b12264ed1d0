"""What the tests of packages share."""

import os
import shutil
import subprocess
from pathlib import Path

import helpers

# Where ./run installs what it lacks.
CACHE = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache") / "stoker"


def output_of(*command, cwd=None, **variables):
    """Runs a command that must succeed. A variable that is None is unset."""
    environment = {**os.environ, **variables}
    environment = {name: str(value) for name, value in environment.items() if value is not None}
    result = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def copy_sources(target):
    """Copies the project as it is now, without what was built. Returns `target`."""
    for path in helpers.SOURCE.iterdir():
        hidden = path.name.startswith(".") and path.name not in (".ci", ".gitignore")
        if not hidden and path.name not in ("build", "dist", "shared"):
            target.mkdir(exist_ok=True)
            if path.is_dir():
                shutil.copytree(path, target / path.name)
            else:
                shutil.copy(path, target)
    return target


def new_checkout(target):
    """The same, as a Git repository with one commit."""
    copy_sources(target)
    git = ["git", "-c", "user.name=Stoker", "-c", "user.email=stoker@localhost"]
    for words in ["init"], ["add", "--all"], ["commit", "--message", "Everything"]:
        output_of(*git, *words, cwd=target, GIT_CONFIG_GLOBAL=os.devnull)
    return target


def package_from_run(verb, pattern, directory):
    """What `./run VERB` makes, in a checkout that is gone afterwards."""
    checkout = new_checkout(directory / "checkout")
    output_of("./run", verb, cwd=checkout, PYTHONPATH=None)
    (package,) = (checkout / "dist").glob(pattern)
    package = package.rename(directory / package.name)
    shutil.rmtree(checkout)
    return package
