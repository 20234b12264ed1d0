"""The self-check's own checks, on the stand-in and on a real GPU, and the command itself."""

import io
import os
import re
import subprocess
import sys

import numpy as np
import psutil
import pytest
from PIL import Image

import helpers
from stoker.selftest import checks, job, photos, report, rig

LIMIT = 4 * helpers.PATIENCE

FENCED = [
    job.Job(check, upload)
    for check in (checks.slow_work_on_the_default_stream, checks.slow_work_on_another_stream)
    for upload in (False, True)
]


def name_of(value):
    return value.name.replace(", ", "-") if isinstance(value, job.Job) else None


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    return photos.write_small(tmp_path_factory.mktemp("small"))


def settings(folder, *daemon_variables, **more):
    stokerd = ["env", *daemon_variables, helpers.program("stokerd"), "--threads", "2"]
    return rig.Settings(str(folder), stokerd, helpers.program("stokerctl"), **more)


def assert_passed(outcome):
    assert outcome.verdict == job.PASSED, f"{outcome.value}\n{outcome.output}"
    assert not helpers.SANITIZER_REPORT.search(outcome.output), outcome.output


def pass_on_standin(gpus, each, small, **standin_settings):
    outcome = job.run(each, settings(small, stall=0.2), LIMIT, gpus.variables(**standin_settings))
    assert_passed(outcome)
    assert [text for text in outcome.warnings if "went away" not in text] == []
    findings = gpus.findings("violation", "leak")
    if each.function is checks.graph_capture:
        findings = [finding for finding in findings if finding.subject != "capture"]
    if each.function is checks.a_forked_child_is_refused:
        assert sum(process.program != "stokerd" for process in gpus.processes()) == 1
    assert findings == []
    gpus.wait_until_unused()
    if each.upload:
        assert "stokerd" not in [process.program for process in gpus.processes()]


@pytest.mark.parametrize("each", job.DRIVER_CHECKS, ids=name_of)
def test_on_the_standin(gpus, small, each):
    """One check needs a real GPU's granularity. A finer one spares the others much filling."""
    coarse = each.function is checks.sizes_that_the_files_decide
    pass_on_standin(gpus, each, small, **({"granularity": 2 << 20} if coarse else {}))


@pytest.mark.parametrize(
    "each",
    [*FENCED, job.Job(checks.slow_work_across_close), job.Job(checks.graph_capture)],
    ids=name_of,
)
def test_with_a_driver_that_cannot_record_a_context(gpus, small, each):
    pass_on_standin(gpus, each, small, old=True)


def test_with_a_driver_that_only_refuses_to_record(gpus, small):
    pass_on_standin(gpus, FENCED[0], small, version=12040)
    assert sum(each.calls.get("cuCtxRecordEvent", 0) for each in gpus.processes()) == 1


@pytest.mark.parametrize("old", [False, True], ids=["new", "old"])
@pytest.mark.parametrize("each", FENCED, ids=name_of)
def test_the_check_fails_without_the_fence(gpus, small, each, old):
    """Nothing waits for the held work, so the long stall costs no time and leaves no race."""
    fence = "cuCtxSynchronize" if old else "cuCtxRecordEvent"
    variables = gpus.variables(old=old, skip=fence)
    outcome = job.run(each, settings(small, stall=LIMIT), LIMIT, variables)
    assert outcome.verdict == job.FAILED and "wrong bytes" in outcome.value, outcome.output


def test_the_check_fails_without_the_daemons_wait(gpus, small):
    each, slow = job.Job(checks.batches_are_complete_at_once), "STANDIN_DELAY_US="
    assert_passed(job.run(each, settings(small, slow + "100000"), LIMIT, gpus.variables()))
    mutant = settings(small, slow + "60000000", "STANDIN_SKIP=cuEventSynchronize")
    outcome = job.run(each, mutant, LIMIT, gpus.variables())
    assert outcome.verdict == job.FAILED and "wrong bytes" in outcome.value, outcome.output


@pytest.fixture(scope="session")
def real_gpu():
    found = job.run(job.DRIVER, settings(""), LIMIT)
    assert_passed(found)
    if not found.value["gpus"] or found.value["stand_in"]:
        pytest.skip("this machine has no GPU")


@pytest.mark.parametrize("each", job.DRIVER_CHECKS + job.FRAMEWORK_CHECKS, ids=name_of)
def test_on_a_real_gpu(real_gpu, small, each):
    if (
        os.getenv("PYTEST_XDIST_WORKER")
        and each.function is checks.a_killed_trainer_frees_its_memory
    ):
        pytest.skip("it needs the GPU to itself")
    # AddressSanitizer would otherwise take the addresses that the driver wants.
    options = f"ASAN_OPTIONS={os.getenv('ASAN_OPTIONS', '')}:protect_shadow_gap=0"
    outcome = job.run(each, settings(small, options), LIMIT)
    if outcome.verdict == job.SKIPPED:
        pytest.skip(outcome.value)
    assert_passed(outcome)


# ---- The command ----


@pytest.mark.parametrize(
    "image",
    [
        photos.picture(93, 41, 1),
        photos.picture(1, 1, 2),
        np.full((16, 24, 3), 255, np.uint8),
        np.random.default_rng(0).integers(0, 2, (40, 40, 3), np.uint8) * 255,
        # One late coefficient in each block, after a run of more than 16 zeros.
        (np.indices((16, 16, 3))[:2].sum(0) % 2 * 8 + 120).astype(np.uint8),
    ],
    ids=["picture", "pixel", "flat", "noise", "long runs"],
)
def test_the_encoder_is_as_true_as_pillows_with_the_same_quantiser(image):
    def error(decoded):
        assert decoded.size == image.shape[1::-1]
        return np.sqrt(np.mean((np.asarray(decoded).astype(int) - image) ** 2))

    ours, theirs = Image.open(io.BytesIO(photos.encode(image))), io.BytesIO()
    Image.fromarray(image).save(theirs, "JPEG", qtables=[ours.quantization[0]] * 2, subsampling=0)
    assert error(ours) <= 1.05 * error(Image.open(theirs)) + 0.6


def write_report(small, *, limit=LIMIT, jobs=(), **more):
    text, used = io.StringIO(), settings(small, seconds=0.05, **more)
    each = report.Report(text, used, limit)
    each.describe_machine()
    each.ask_doctor()
    each.check("Checks", jobs, LIMIT)
    each.measure(used, "small photos")
    return each.conclude(), text.getvalue()


def test_the_report_owns_up_to_the_standin(gpus, small, monkeypatch):
    for name, value in gpus.environment().items():
        monkeypatch.setenv(name, value)
    jobs = [job.Job(checks.memory_is_shared), job.FRAMEWORK_CHECKS[0]]
    passed, text = write_report(small, jobs=jobs, batch_size=8)
    assert passed, text
    assert text.count("STAND-IN, NOT A GPU") == 2
    for wanted in "cuda:1 +Stand-in GPU 1", "Driver +CUDA 13.0", "CPU ", r"numpy \d", "0 problems":
        assert re.search(wanted, text), text
    assert re.search(r"passed .* memory is shared\nskipped .* torch from dlpack\n", text)
    (speed,) = [line for line in text.splitlines() if "images/s" in line]
    assert speed.startswith("host memory")
    assert len(re.findall("GPU, (shared|uploaded) .* ran on the stand-in", text)) == 2
    gpus.assert_all_returned()


def test_the_report_shows_a_failure_and_its_output(gpus, small, monkeypatch):
    for name, value in gpus.environment(exclusive=[0]).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(job, "SPEEDS", [])
    passed, text = write_report(small, jobs=[job.Job(checks.memory_is_shared)])
    assert not passed
    assert re.search("FAILED .* memory is shared\n.*exclusive-process", text), text
    assert "== Output of memory is shared" in text and "0 passed, 0 skipped, 1 failed" in text


def test_nothing_starts_once_the_time_is_up(small):
    passed, text = write_report(small, limit=0)
    assert not passed
    assert text.count("there was no time left") == 2


def test_a_job_that_hangs_is_ended_with_all_that_it_started():
    command = ["sh", "-c", "sleep 600 & echo $!; wait"]
    status, output = job.run_limited(command, 0.5, os.environ)
    assert status is None

    def gone():
        try:
            return psutil.Process(int(output)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    helpers.wait_until(gone, "the job's child has gone")


def test_the_command_without_a_gpu(gpus, tmp_path):
    """It needs no Pillow, and an unusable folder is a finding rather than a crash."""
    (tmp_path / "PIL.py").write_text("raise ImportError")
    (tmp_path / "empty").mkdir()
    command = [sys.executable, "-m", "stoker.selftest", "empty", "--report", "out.txt"]
    result = subprocess.run(
        command, cwd=tmp_path, env=gpus.variables(gpus=0), capture_output=True, check=False
    )
    text = (tmp_path / "out.txt").read_text()
    assert (result.returncode, result.stderr) == (1, b"")
    assert result.stdout.decode().startswith(text)
    assert "Not run: there is no GPU." in text and text.endswith("No GPU was tested.\n")
    assert re.search("FAILED .* host speed\n +DatasetError", text), text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["absent"], "absent is not a folder"), (["--report", "absent/out"], "cannot write")],
)
def test_wrong_arguments(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        report.main(arguments)
    assert message in capsys.readouterr().err
