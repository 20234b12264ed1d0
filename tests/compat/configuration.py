"""The release's sample configuration, with every setting that it shows switched on."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path

import helpers
from rig import Rig


def record(folder: Path, rig: Rig) -> None:
    sample = (helpers.SOURCE / "systemd" / "stoker.conf").read_text()
    text = "".join(re.findall(r"^#?([^#\s].*\n)", sample, re.MULTILINE))
    # Every machine has the group root.
    text = re.sub(r"^((?:groups|GPU-\S+) = )[^*\n]+$", r"\1root", text, flags=re.MULTILINE)
    (folder / "stoker.conf").write_text(text)
    assert check(folder, rig) == []


def check(folder: Path, rig: Rig) -> list[str]:
    text = (folder / "stoker.conf").read_text().replace(" /", f" {rig.scratch}/")
    for root in re.findall(r"^\[root (.*)\]", text, re.MULTILINE):
        Path(root).mkdir(parents=True)
    (rig.scratch / "stoker.conf").write_text(text)
    command = [helpers.program("stokerd"), "--shared", "--check", "--config", "stoker.conf"]
    result = subprocess.run(command, cwd=rig.scratch, capture_output=True, text=True, check=False)
    return [f"refused: {result.stderr.strip()}"] if result.returncode else []
