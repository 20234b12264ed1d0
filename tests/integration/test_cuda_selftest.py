"""The self-check's own checks, on the stand-in and on a real GPU, and the command itself."""

import io
import multiprocessing
import os
import re
import subprocess
import sys
import time
import types
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

import helpers
from stoker.selftest import benchmark, checks, job, kernels, meter, photos, report, rig, training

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


# ---- The kernels ----


@pytest.fixture(scope="session")
def varied(tmp_path_factory):
    return photos.write_varied(tmp_path_factory.mktemp("varied"))


@pytest.fixture(scope="session")
def few(tmp_path_factory, varied):
    """One of each sampling, since the stand-in's kernels are slow."""
    root, paths = (
        tmp_path_factory.mktemp("few"),
        sorted(varied.rglob("*.jpg"), key=lambda x: x.name),
    )
    photos.link(root, [paths[number] for number in (0, 13, 14, 26, 29, 36)])
    return root


@pytest.mark.parametrize("each", job.KERNEL_CHECKS, ids=name_of)
def test_kernels_on_the_standin(gpus, varied, few, each):
    folder = varied if each.function is kernels.decoding_and_resizing else few
    outcome = job.run(each, settings(folder, side=28), LIMIT, gpus.variables())
    assert_passed(outcome)
    assert not outcome.warnings
    assert "decode" in {name for process in gpus.processes() for name in process.launches}
    gpus.assert_all_returned()


GPU_SPEED = job.SPEEDS[3]
SKIP, CAUGHT = "STANDIN_SKIP=cuLaunchKernel", "did not run: .*other bytes than the CPU"


@pytest.mark.parametrize(
    ("each", "fault", "message"),
    [
        (job.Job(kernels.each_recipe), SKIP, f"ImageNet training: the kernels {CAUGHT}"),
        (job.Job(kernels.a_share_for_each), "STANDIN_CORRUPT=finish", CAUGHT),
        (GPU_SPEED, SKIP, CAUGHT),
        # These begin after the daemon's own trial of the card.
        (job.Job(kernels.erasing_and_mixing), "STANDIN_CORRUPT=finish:7+", "wrong bytes"),
        (GPU_SPEED, "STANDIN_CORRUPT=convert:7+", "wrong bytes"),
    ],
    ids=name_of,
)
def test_wrong_kernels_are_a_failure(gpus, few, each, fault, message):
    used = settings(few, fault, side=160 if each is GPU_SPEED else 28, batch_size=4, seconds=0.05)
    outcome = job.run(each, used, LIMIT, gpus.variables())
    assert outcome.verdict == job.FAILED and re.search(message, outcome.value), outcome


def test_kernels_that_decode_nothing_are_a_failure(gpus, varied, tmp_path):
    photos.link(tmp_path / "odd", list(varied.rglob("00036.jpg")))
    each = job.Job(kernels.colours_and_blurs)
    outcome = job.run(each, settings(tmp_path / "odd"), LIMIT, gpus.variables())
    assert outcome.verdict == job.FAILED and "decoded nothing: 1 samples" in outcome.value, outcome


# ---- The measurements ----


def test_a_speed_says_what_the_kernels_did(gpus, few):
    used = settings(few, side=28, batch_size=4, seconds=0.3, settling=0)
    used.stokerd += ["--gpu-share", "50"]
    outcome = job.run(job.SPEEDS[4], used, LIMIT, gpus.variables())
    assert_passed(outcome)
    result = outcome.value
    assert abs(result["share"] - 0.5) <= 1 / result["batches"] + 0.1
    assert result["decoded"] > 0
    assert 0 < result["daemon_cpu"] * result["rate"] < os.cpu_count() + 1
    name, _, _, share = report.show_speed(result)
    assert name == "ImageNet, shared, compute=auto"
    assert re.fullmatch(r"the kernels made \d+% of the batches .*STILL RISING", share)


@pytest.mark.parametrize(
    ("step_time", "top", "limit", "settled", "end"),
    [(0.002, 5, 20, True, 8), (0.002, 50, 20, False, 20), (0.1, 0, 20, True, 9.6)],
    ids=["rises", "keeps rising", "slow steps"],
)
def test_waiting_for_the_share(monkeypatch, step_time, top, limit, settled, end):
    """The share rises once a second, up to `top`."""
    clock = types.SimpleNamespace(now=0)
    monkeypatch.setattr(meter, "time", types.SimpleNamespace(perf_counter=lambda: clock.now))

    def step():
        clock.now += step_time
        return 1

    assert meter.settle(step, lambda: min(int(clock.now), top), limit) == settled
    assert end - 0.01 <= clock.now < end + 0.6


@pytest.mark.parametrize("name", [name for name in training.FEEDS if "gpu" not in name])
def test_training_on_the_cpu(small, name):
    """The loop and the feeds of the ResNet-50, with a model whose steps last 10 ms or more."""
    import torch

    if name == "DALI":
        pytest.importorskip("nvidia.dali")
    seen = []

    def watch(_, inputs):
        seen.append(inputs[0].clone())
        time.sleep(0.01)

    pool = torch.nn.AdaptiveAvgPool2d(1)
    model = torch.nn.Sequential(pool, torch.nn.Flatten(), torch.nn.Linear(3, 3))
    model.register_forward_pre_hook(watch)
    before = model[2].weight.clone()
    used = settings(small, side=16, seconds=0.3, settling=0)
    with job.private_directory() as directory, rig.Rig(used, Path(directory)) as opened:
        result = training.time_training(opened, name, model, torch.device("cpu"), 8)
    assert 0 < result["rate"] < 8 / 0.01 and result["batches"] * 8 / result["rate"] >= 0.3
    assert not torch.equal(model[2].weight, before)
    timed = torch.stack(seen[-result["batches"] - 1 :]).float()
    assert timed.shape[1:] == (8, 3, 16, 16)
    assert abs(timed.mean()) < 0.6 and 0.6 < timed.std() < 1.5  # they are normalised
    assert torch.equal(timed[0], timed[1]) == (name == "synthetic")
    assert re.fullmatch(r" +[\d.]+ ms per step +\d+ images/s", report.show_step_time(result)[1])
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(("gibibytes", "size"), [(80, 256), (24, 256), (15, 128), (8, 64), (1, 1)])
def test_the_batch_fits_the_card(gibibytes, size):
    assert training.fitting_size(256, gibibytes << 30) == size


def test_files_are_chosen_from_the_whole_folder(small, tmp_path, monkeypatch):
    monkeypatch.setattr(benchmark, "MOST_FILES", 5)
    used = settings(small, links=str(tmp_path))
    with job.private_directory() as directory, rig.Rig(used, Path(directory)) as opened:
        assert benchmark.choose_files(opened).startswith("5 of 50 files")
    chosen = sorted(path.resolve() for path in tmp_path.rglob("*.jpg"))
    assert chosen == sorted(small.resolve().rglob("*.jpg"))[::10]


# ---- A real GPU ----


@pytest.fixture(scope="session")
def real_gpu():
    found = job.run(job.DRIVER, settings(""), LIMIT)
    assert_passed(found)
    if not found.value["gpus"] or found.value["stand_in"]:
        pytest.skip("this machine has no GPU")


@pytest.mark.parametrize(
    "each", job.DRIVER_CHECKS + job.KERNEL_CHECKS + job.FRAMEWORK_CHECKS, ids=name_of
)
def test_on_a_real_gpu(real_gpu, small, varied, each):
    if (
        os.getenv("PYTEST_XDIST_WORKER")
        and each.function is checks.a_killed_trainer_frees_its_memory
    ):
        pytest.skip("it needs the GPU to itself")
    # AddressSanitizer would otherwise take the addresses that the driver wants.
    options = f"ASAN_OPTIONS={os.getenv('ASAN_OPTIONS', '')}:protect_shadow_gap=0"
    outcome = job.run(
        each, settings(varied if each in job.KERNEL_CHECKS else small, options), LIMIT
    )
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
@pytest.mark.parametrize("sampling", ["4:4:4", "4:2:2", "4:2:0", "gray"])
def test_the_encoder_is_as_true_as_pillows_with_the_same_quantiser(image, sampling):
    def error(decoded):
        assert (decoded.size, decoded.mode) == (source.size, source.mode)
        return np.sqrt(np.mean((np.asarray(decoded).astype(int) - np.asarray(source)) ** 2))

    source = Image.fromarray(image).convert("L" if sampling == "gray" else "RGB")
    ours, theirs = Image.open(io.BytesIO(photos.encode(image, sampling))), io.BytesIO()
    options = {} if sampling == "gray" else {"subsampling": sampling}
    source.save(theirs, "JPEG", qtables=ours.quantization, **options)
    assert error(ours) <= 1.05 * error(Image.open(theirs)) + 0.6


@pytest.mark.parametrize("sampling", photos.SAMPLINGS)
def test_restart_markers_change_no_pixel(sampling):
    image = photos.picture(130, 71, 3)
    plain, marked = (photos.encode(image, sampling, restart) for restart in (0, 2))
    assert b"\xff\xd7" in marked and b"\xff\xd7" not in plain
    first, second = (Image.open(io.BytesIO(each)) for each in (plain, marked))
    assert first.layer[0][1:3] == photos.SAMPLINGS[sampling]
    assert first.tobytes() == second.tobytes()
    luma = [np.asarray(each.convert("L"), float) for each in (first, Image.fromarray(image))]
    assert np.abs(luma[0] - luma[1]).mean() < 4


def write_report(small, *, limit=LIMIT, jobs=(), **more):
    text, used = io.StringIO(), settings(small, seconds=0.05, side=28, **more)
    each = report.Report(text, used, limit)
    each.describe_machine()
    each.ask_doctor()
    each.check("Checks", jobs, LIMIT)
    each.measure(used, "small photos")
    each.train(used)
    return each.conclude(), text.getvalue()


def test_the_report_owns_up_to_the_standin(gpus, small, monkeypatch):
    for name, value in gpus.environment().items():
        monkeypatch.setenv(name, value)
    jobs = [job.Job(checks.memory_is_shared), job.FRAMEWORK_CHECKS[0]]
    monkeypatch.setattr(job, "STEP_TIMES", job.STEP_TIMES[:1])
    monkeypatch.setattr(job, "SPEEDS", [*job.SPEEDS[:3], *job.SPEEDS[5:]])
    passed, text = write_report(small, jobs=jobs, batch_size=8)
    assert passed, text
    assert text.count("STAND-IN, NOT A GPU") == 2
    for wanted in "cuda:1 +Stand-in GPU 1", "Driver +CUDA 13.0", "CPU ", r"numpy \d", "0 problems":
        assert re.search(wanted, text), text
    assert re.search(r"passed .* memory is shared\nskipped .* torch from dlpack\n", text)
    (speed,) = [line for line in text.splitlines() if "images/s" in line]
    assert speed.startswith("ImageNet, host")
    assert len(re.findall("(shared|uploaded), compute=.* ran on the stand-in", text)) == 4
    assert text.count("of the time") == 1 and "kernels made" not in text
    assert "resnet50, synthetic\n" + 19 * " " + "torch cannot run on the stand-in" in text
    gpus.assert_all_returned()


def test_the_report_shows_a_failure_and_its_output(gpus, small, monkeypatch):
    for name, value in gpus.environment(exclusive=[0]).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(job, "SPEEDS", [])
    monkeypatch.setattr(job, "STEP_TIMES", [])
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
    assert re.search("FAILED .* choose files\n +DatasetError", text), text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["absent"], "absent is not a folder"), (["--report", "absent/out"], "cannot write")],
)
def test_wrong_arguments(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        report.main(arguments)
    assert message in capsys.readouterr().err
