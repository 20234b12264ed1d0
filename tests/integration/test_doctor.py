"""stokerctl doctor, on this machine and on the stand-in's."""

import re
import resource
import subprocess

import pytest
import standin

import helpers


def doctor(**popen):
    result = subprocess.run(
        [helpers.program("stokerctl"), "doctor"],
        capture_output=True,
        text=True,
        timeout=helpers.PATIENCE,
        check=False,
        **popen,
    )
    assert result.stderr == ""
    findings = re.findall(r"^(ok|note|PROBLEM) +(\S+) +(.*)(?:\n +-> (.*))?", result.stdout, re.M)
    for verdict, _, _, advice in findings:
        assert bool(advice) == (verdict != "ok"), result.stdout
    assert result.returncode == any(verdict == "PROBLEM" for verdict, *_ in findings)
    return result.stdout


@pytest.fixture
def pose(tmp_path, monkeypatch, daemon):
    """pose(**settings) makes the stand-in this test's driver."""
    if helpers.INSTALLED or not standin.is_built(helpers.BUILD):
        pytest.skip("the stand-in CUDA driver is not built")

    def start(**settings):
        gpus = standin.Standin(helpers.BUILD, tmp_path / "cuda", **settings)
        for name, value in gpus.environment().items():
            monkeypatch.setenv(name, value)
        return gpus

    return start


def test_it_reports_what_the_running_daemon_uses(start_daemon):
    daemon = start_daemon(simd="c", io="pread", threads=1, memory="64M")
    report = doctor()
    assert re.search(rf"ok +daemon +stokerd .*pid {daemon.pid}", report)
    assert re.search(r"note +kernels +plain C", report)
    assert re.search(r"note +reading +pread", report)
    assert re.search(r"threads +1, on a machine", report)
    assert re.search(r"note +memory +a budget of 64 MiB", report)


def test_it_tries_a_daemon_and_leaves_nothing_behind(monkeypatch, private_dir):
    monkeypatch.delenv("STOKER_SOCKET")
    report = doctor()
    assert re.search(r"ok +daemon +none is running", report)
    assert re.search(r"kernels +(avx|plain C)", report)
    assert list((private_dir / "run").iterdir()) == []


def test_a_named_socket_that_is_absent_is_a_problem(private_dir):
    assert re.search(rf"PROBLEM +daemon +no daemon answers .*{private_dir}/socket", doctor())


def test_tight_limits_are_noted(daemon):
    def tighten():
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))

    report = doctor(preexec_fn=tighten)
    assert re.search(r"note +limits +.* 200 files", report)
    assert re.search(r"note +limits +files may have at most 8 MiB", report)


def test_each_gpu_gets_a_real_export_and_import(pose):
    gpus = pose(gpus=2)
    report = doctor()
    assert re.search(r"ok +driver +CUDA 13.0, with 2 GPUs", report)
    for gpu in range(2):
        assert re.search(rf"ok +cuda:{gpu} .*{standin.uuid(gpu)}", report)
        assert re.search(rf"ok +cuda:{gpu} +memory exported by one process", report)
    exporters = {p.pid for p in gpus.processes() if "cuMemExportToShareableHandle" in p.calls}
    importers = {p.pid for p in gpus.processes() if "cuMemImportFromShareableHandle" in p.calls}
    assert len(exporters) == len(importers) == 2
    assert not exporters & importers
    gpus.assert_clean()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"gpus": 0}, r"note +driver .*finds no GPU"),
        ({"old": True}, r"note +driver +CUDA 12.2.*\n.*12.5"),
        ({"exclusive": [0]}, r"note +cuda:0 .*exclusive-process\n.*nvidia-smi -c DEFAULT"),
        ({"no_vmm": [0]}, r"note +cuda:0 .*cannot export"),
        ({"fail": ["cuMemCreate:1:OUT_OF_MEMORY"]}, r"exporting: the GPU is out of memory"),
        ({"fail": ["cuMemImportFromShareableHandle"]}, r"importing: cuMemImportFrom"),
        ({"skip": ["cuMemcpyHtoDAsync_v2"]}, r"importing: .*other bytes than were written"),
    ],
)
def test_it_names_what_stands_in_the_way(pose, settings, expected):
    pose(**settings)
    assert re.search(expected, doctor())
