"""A system with a real systemd and no network, whose changes are lost when it stops.

`.ci/container.sh` installs its files.
"""

import contextlib
import os
import subprocess
from pathlib import Path

import psutil

import helpers
from installing import CACHE, output_of

IMAGE = CACHE / "container"
LANDLOCK = "landlock_create_ruleset landlock_add_rule landlock_restrict_self"
PATIENCE = 4 * helpers.PATIENCE


class Container:
    def __init__(self, init):
        self._init = init

    def command(self, *words, user="root", **variables):
        """The command that runs `words` inside, with none of this process's environment."""
        variables = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", **variables}
        return [
            *("nsenter", "--all", "--root", "--wd", f"--target={self._init}"),
            *("setpriv", "--reuid", user, "--regid", user, "--init-groups"),
            *("env", "-i", *(f"{name}={value}" for name, value in variables.items())),
            *map(str, words),
        ]

    def run(self, script, **options):
        """The output of a shell script that must succeed."""
        return output_of(*self.command("sh", "-ec", script, **options)).strip()

    def write(self, path, text):
        path = Path(f"/proc/{self._init}/root{path}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def is_up(self):
        command = self.command("systemctl", "is-system-running")
        state = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        return state.strip() in ("running", "degraded")


@contextlib.contextmanager
def _own_cgroups():
    """Yields a new cgroup in each hierarchy that systemd uses, and afterwards removes them."""
    top, made = Path("/sys/fs/cgroup"), []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, name, path = line.split(":", 2)
        if name in ("", "name=systemd"):
            mount = top / ("systemd" if name else "unified")
            made.append(Path(f"{mount if mount.exists() else top}{path}", f"stoker-{os.getpid()}"))
            made[-1].mkdir()
    try:
        yield made
    finally:
        for cgroup in made:
            for folder, _, _ in os.walk(cgroup, topdown=False):
                os.rmdir(folder)


def _find_init(nspawn):
    assert nspawn.poll() is None, "systemd-nspawn has ended; see its output"
    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(nspawn.pid).children():
            if child.name() == "systemd":
                return child.pid
    return None


@contextlib.contextmanager
def boot(folders):
    """`folders` maps paths inside to folders here, which it can only read."""
    command = [
        *("systemd-nspawn", "--boot", "--quiet", f"--directory={IMAGE}", "--volatile=overlay"),
        *(f"--machine=stoker-{os.getpid()}", "--register=no", "--keep-unit", "--console=pipe"),
        *("--private-network", "--link-journal=no", f"--system-call-filter={LANDLOCK}"),
        *(f"--bind-ro={here}:{inside}" for inside, here in folders.items()),
        "systemd.show_status=error",
    ]
    with _own_cgroups() as cgroups:
        join = "".join(f"echo $$ > {cgroup}/cgroup.procs; " for cgroup in cgroups) + 'exec "$@"'
        with subprocess.Popen(
            ["sh", "-ec", join, "sh", *command], stdin=subprocess.DEVNULL
        ) as nspawn:
            init = None
            try:
                init = helpers.wait_until(lambda: _find_init(nspawn), "systemd runs", PATIENCE)
                container = Container(init)
                helpers.wait_until(container.is_up, "the container has booted", PATIENCE)
                yield container
            finally:
                if init:
                    psutil.Process(init).kill()
                else:
                    nspawn.kill()
