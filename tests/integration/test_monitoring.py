"""top, metrics and bench on a real daemon with real trainers."""

import json
import os
import re
import subprocess
import sys

import pytest

import helpers
import stoker
from helpers import stokerctl, wait_until
from stoker import ops
from terminals import Terminal, need

TRAINER = """
    import sys, time
    from pathlib import Path
    import stoker
    from stoker import ops

    root, local, steps, step_seconds = sys.argv[1:5]
    names = sorted(path.relative_to(local) for path in Path(local).rglob("*.jpg"))
    dataset = stoker.ImageList(names * 100, root=root)
    with stoker.Loader(dataset, eval(steps), batch_size=4, shuffle=True, cache="none") as loader:
        while True:
            for batch in loader:
                time.sleep(float(step_seconds))
"""
HOLDER = """
import stoker, sys
batches = iter(stoker.Loader(stoker.ImageFolder(sys.argv[1]), ragged=True, batch_size=1))
next(batches)
print(flush=True)
input()
"""
LIGHT = "[ops.RandomResizedCrop(16)]"
HEAVY = "[ops.RandomResizedCrop(256)] + 8 * [ops.GaussianBlur(23)]"
STEPS = [ops.RandomResizedCrop(16)]

# Quotes, a backslash, line ends of three kinds, escapes of two, a turn of direction, and no UTF-8.
HOSTILE = "a\"b'c\\d\ne\rf\u2028g\x1b[2Jh\x9bi\u202ej\udcffk%s"
SHOWN = r"""a"b'c\d\x0ae\x0df\xe2\x80\xa8g\x1b[2Jh\xc2\x9bi\xe2\x80\xaej\xffk%s"""


def output(*words):
    result = stokerctl(*words)
    assert result.returncode == 0, result.stderr
    return result.stdout


def top():
    return output("top", "--once", "--interval", 0.2)


def metrics():
    """From (name, labels as sorted pairs) to the value. Every line must be well formed."""
    label = r'(\w+)="((?:[^"\\\n]|\\["\\])*)"'
    found, families = {}, []
    for line in output("metrics").splitlines():
        if line.startswith("# TYPE "):
            families.append(line.split()[2])
        elif not line.startswith("# HELP "):
            parts = re.fullmatch(rf"(\w+)(\{{(?:{label}(?:,|(?=\}})))+\}})? ([-+.e\d]+)", line)
            assert parts and parts[1] == families[-1], line
            pairs = [(k, re.sub(r"\\(.)", r"\1", v)) for k, v in re.findall(label, parts[2] or "")]
            key = (parts[1].removeprefix("stoker_"), *sorted(pairs))
            assert key not in found
            found[key] = float(parts[5])
    assert len(set(families)) == len(families)
    return found


# ---- Verdicts ----


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Fewer than elsewhere, since TRAINER lists each a hundred times."""
    return helpers.make_folder(tmp_path_factory.mktemp("many"), 100, classes=50, size=(32, 32))


def assert_verdict(limit, sentence, detail):
    """Top comes to say so three times running, and so do status and metrics.

    The `detail` of top's text is waited for too, since no sample may end within one interval.
    """
    seen = []

    def agreed():
        seen.append(" ".join(top().split()))
        return (
            sum(f"Verdict {sentence}" in each and f"B {limit} " in each for each in seen[-3:]) == 3
            and detail(seen[-1])
            and f"verdict  {sentence}" in output("status")
            and metrics()["stream_limited", ("by", limit), ("stream", "1")] == 1
        )

    wait_until(agreed, lambda: f"top says {sentence!r}, not {seen[-3:]}")


def longest_stage(text):
    spent = re.findall(r"(wait|read|decode|augment) ([\d.]+)", text)
    return max(spent, key=lambda stage: float(stage[1]), default=[None])[0]


def test_a_slow_trainer(daemon, spawn, many):
    spawn(TRAINER, many, many, LIGHT, 0.2)
    assert_verdict("trainer", "Limited by the trainer.", lambda text: "faster training" in text)


def test_a_slow_transform(start_daemon, spawn, many):
    start_daemon(threads=1)
    spawn(TRAINER, many, many, HEAVY, 0)
    assert_verdict("cpus", "Limited by the CPUs.", lambda text: longest_stage(text) == "augment")


@pytest.mark.parametrize("mount", [0.05], indirect=True)
def test_a_slow_disk_and_then_a_stuck_one(start_daemon, spawn, many, mount):
    start_daemon(threads=2)
    spawn(TRAINER, mount.path, many, LIGHT, 0)
    assert_verdict("disk", "Limited by the disk.", lambda text: longest_stage(text) == "wait")
    wait_until(lambda: re.search(r"local\s+SSD", text := top()) and "Stuck" not in text, top)
    mount.hang()
    try:
        wait_until(lambda: "Stuck" in top(), "top shows the read that hangs")
        assert re.search(rf"stuck    for \d+ s on {mount.path}/.*jpg", output("status"))
    finally:
        mount.recover()


# ---- Figures and text ----


def test_top_and_metrics_have_the_trainers_figures(daemon, folder):
    dataset = stoker.ImageFolder(folder)
    with stoker.Loader(dataset, STEPS, batch_size=5, rank=1, world_size=2) as loader:
        loader.set_epoch(7)
        batches = iter(loader)
        for _ in range(4):  # so that the least prefetch reaches the end
            next(batches)
        wait_until(lambda: re.search(rf"{os.getpid()} +1/2 - +7 +80% ", top()), top)
        assert "epoch    7, at 20 of 25 samples, as rank 1 of 2" in output("status")
        wait_until(lambda: daemon.status()["samples"] == 25, "the epoch is made")
        status, found = daemon.status(), metrics()
    own = ("stream", str(status["streams"][0]["id"]))
    assert found["up",] == found["streams",] == 1
    assert found["samples_total",] == found["stream_samples_total", own] == 25
    assert found["read_bytes_total",] == status["bytes_read"] > 0
    assert found["memory_limit_bytes",] == status["memory"]["limit"]
    assert found["stream_epoch", own] == 7
    assert found["stream_taken_samples_total", own] == 20
    assert sum(value for key, value in found.items() if key[0] == "stream_limited") == 1
    documented = (helpers.SOURCE / "docs" / "monitoring.md").read_text()
    assert {key[0] for key in found if f"`stoker_{key[0]}`" not in documented} == set()


def test_without_a_daemon(private_dir, monkeypatch):
    monkeypatch.delenv("STOKER_SOCKET")
    for verb, printed in ("top", ""), ("metrics", "stoker_up 0\n"):
        result = stokerctl(verb)
        assert (result.returncode, printed in result.stdout) == (1, True)
        assert "no daemon" in result.stderr
    assert list((private_dir / "run").iterdir()) == []


@pytest.fixture
def hostile(start_daemon, private_dir, monkeypatch):
    """A daemon and a trainer, with HOSTILE in every name that they show."""
    root = helpers.make_folder(private_dir / f"data-{HOSTILE}", 4, classes=1)
    (root / "class000" / f"{HOSTILE}.jpg").write_text("no image")
    monkeypatch.setenv("STOKER_SOCKET", str(private_dir / HOSTILE))
    daemon = start_daemon(socket=private_dir / HOSTILE, cache_dir=private_dir / f"cache-{HOSTILE}")
    script = private_dir / "train.py"  # since with -c, the code would fill the command's room
    script.write_text(HOLDER)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script, root], **pipes) as trainer:
        assert trainer.stdout.readline() == b"\n"
        yield daemon, root
        trainer.kill()


def assert_text(data):
    assert all(line.isprintable() for line in data.decode().split("\n")), data


def test_names_and_commands_stay_text(hostile, private_dir, monkeypatch):
    daemon, root = hostile
    shown_root = f"{private_dir}/data-{SHOWN}"
    monkeypatch.setenv("COLUMNS", "400")
    monkeypatch.setenv("STOKER_PYTHON", sys.executable)
    for words, least in [
        (["status"], 4),
        (["top", "--interval", "0.01"], 4),
        (["cache"], 1),
        (["index", root], 2),
        (["check", root], 2),
        (["bench", root, "--duration", "0.01", "--size", "8"], 2),
        (["bench", root / "absent"], 1),
        (["preview", root / "absent"], 0),
        (["status", HOSTILE], 1),
    ]:
        command = [helpers.program("stokerctl"), *words]
        data = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
        )
        assert_text(data.stdout)
        assert data.stdout.decode().count(SHOWN) >= least, words
    (stream,) = json.loads(output("status", "--json"))["streams"]
    assert stream["root"] == shown_root and stream["command"].endswith(shown_root)
    (info,) = [dict(key[1:]) for key in metrics() if key[0] == "stream_info"]
    assert (info["root"], info["command"]) == (stream["root"], stream["command"])
    assert SHOWN in daemon.log
    assert_text(daemon.log.encode())
    assert all(line.startswith("stokerd: ") for line in daemon.log.splitlines())
    with Terminal(private_dir, [helpers.program("stokerctl"), "top"], size=(120, 24)) as terminal:
        assert terminal.wait_for(f"\nData     {shown_root}\n", "q quits").startswith("stokerd ")


@pytest.mark.heavy
def test_promtool_accepts_the_metrics(hostile, tmp_path, monkeypatch):
    need("promtool")

    def check(text):
        command = ["promtool", "check", "metrics"]
        return subprocess.run(command, input=text, capture_output=True, text=True, check=False)

    (tmp_path / "sys/class/nvme/nvme0/hwmon0").mkdir(parents=True)
    (tmp_path / "sys/class/nvme/nvme0/hwmon0/temp1_input").write_text("40000\n")
    monkeypatch.setenv("STOKER_SYSTEM_ROOT", str(tmp_path))
    text = output("metrics")
    for each in text, stokerctl("--socket", tmp_path / "absent", "metrics").stdout:
        result = check(each)
        assert (result.returncode, result.stdout + result.stderr) == (0, "")
    assert check(text.replace('\\"', '"')).returncode != 0


# ---- bench ----


def test_bench_counts_what_the_daemon_made(daemon, folder):
    report = json.loads(output("bench", folder, "--json", "--duration", 0.1, "--size", 16))
    first, later, cached = (report[name] for name in ("first_epoch", "later_epochs", "cached"))
    assert (report["images"], report["bad"], report["other_streams"]) == (50, 0, 0)
    assert (first["images"], first["indexed"]) == (50, 0)
    assert later["bytes_per_second"] > 0 and later["seconds"] >= 0.099
    for each in first, later, cached:
        seconds = each["images"] / each["images_per_second"]
        assert seconds == pytest.approx(each["seconds"], abs=2e-6)  # it has six decimals
    counted = first["images"] + later["images"] + 50 + cached["images"]
    status = daemon.status()
    assert counted <= status["samples"] <= counted + 4 * 50  # what was made ahead
    assert status["decoded"]["indexed"] > 0


def test_bench_says_what_its_figures_rest_on(start_daemon, folder, tmp_path):
    start_daemon(threads=1)
    large = helpers.many_links(tmp_path / "large", 5000, (200, 200))
    with stoker.Loader(stoker.ImageFolder(folder), STEPS, batch_size=5) as loader:
        next(iter(loader))
        text = output("bench", large, "--duration", 0.01)
    assert re.search(
        r"^5,000 images; 1 worker .*first epoch +\d.*later epochs +\d", text, re.DOTALL
    )
    assert "with caches" not in text and "that the first had just read" in text
    assert "shared with 1 other trainer." in text


def test_bench_of_bad_files(daemon, tmp_path):
    helpers.make_folder(tmp_path, 3, classes=1)
    (tmp_path / "class000" / "bad.jpg").touch()
    assert "Bad files met: 1." in output("bench", tmp_path, "--duration", 0.01, "--size", 8)
    for path in tmp_path.rglob("*.jpg"):
        path.write_bytes(b"")
    result = stokerctl("bench", tmp_path)
    assert (result.returncode, result.stdout, ".jpg" in result.stderr) == (1, "", True)
