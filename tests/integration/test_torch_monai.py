"""Runs monai_cases.py in the environment that has MONAI."""

from pathlib import Path

import pytest

from helpers import SOURCE
from torch_training import older_python, run_script


@pytest.mark.heavy
@pytest.mark.timeout(600)
def test_monais_engines(tmp_path):
    cases = Path(__file__).with_name("monai_cases.py")
    options = "-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'cases'}"
    summary = run_script([older_python(), "-m", "pytest", *options, cases], SOURCE).splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary
