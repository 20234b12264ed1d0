"""The configuration file, as people write it."""

import grp
import subprocess

import pytest

import helpers

GPU = "GPU-0123abcd-0000-1111-2222-333344445555"
GROUP = grp.getgrgid(0).gr_name


def check(tmp_path, content, *flags):
    file = tmp_path / "stoker.conf"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    command = [helpers.program("stokerd"), "--shared", "--check", "--config", file, *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture
def sample(tmp_path):
    """A file, and what it allows."""
    root = tmp_path / ("données #1; " + "x" * 200)
    root.mkdir()
    text = (
        f"[daemon]\ncache-size = 8G\n[root {root}]\ngroups = {GROUP}, 70\ngroups = 71\n"
        f"[gpus]\ndefault =\n{GPU} = *\n[limits]\nstreams = 9\nmemory = 25%\n"
    )
    allowed = (
        f"{root}: groups 0 70 71\n{GPU}: everyone\nother GPUs: nobody\n"
        "each user: 256 connections, 9 streams, 25% of the memory for batches\n"
    )
    return text, allowed


WAYS_TO_WRITE = {
    "plain": lambda text: text,
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "indented": lambda text: text.replace("\n", " \t\n\n    "),
    "tight": lambda text: text.replace(" = ", "=").replace(", ", ","),
    "comments": lambda text: f"#{'long ' * 99}\n" + text.replace("\n", " # why\n; more\n"),
    "quotes": lambda text: text.replace("8G", '"8G"').replace("t /", "t '/").replace("x]", "x']"),
    "quoted groups": lambda text: text.replace(", 70", ' "70"').replace("= *", "= '*'"),
    "capitals": lambda text: text.replace("cache-size", "Cache_Size").replace("[lim", "[LIM"),
    "trailing slash": lambda text: text.replace("x]", "x/ ]").replace("25%", "25 %"),
}


@pytest.mark.parametrize("way", WAYS_TO_WRITE)
def test_it_means_the_same_however_it_is_written(tmp_path, sample, way):
    text, allowed = sample
    result = check(tmp_path, WAYS_TO_WRITE[way](text))
    assert (result.returncode, result.stderr, result.stdout) == (0, "", allowed)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("threads = 2", "line 1: threads: a section such as [daemon] must come first"),
        ("[deamon]", 'line 1: section: expected daemon|limits|gpus|root, not "deamon"'),
        ("[daemon", "line 1: a section's name must end with ]"),
        ("[gpus all]", "[gpus] takes nothing after its name"),
        ("[daemon]\n\nthread = 2", "line 3: thread: [daemon] has no such setting"),
        ("[daemon]\nshared = 1", "no such setting"),
        ("[daemon]\nthreads 2", "line 2: expected NAME = VALUE"),
        ("[daemon]\nthreads =", "line 2: threads: needs a value"),
        ("[daemon]\nmemory = lots", "line 2: memory: expected a size"),
        ("[daemon]\ncache-dir = ~/cache", "cache-dir: must be an absolute path"),
        ("[root]", "a root must be an absolute path"),
        ("[root data]\ngroups = *", 'line 1: a root must be an absolute path, not "data"'),
        ("\n[root /usr]\n\n[limits]", "line 2: this root needs a line such as"),
        ("[root /usr]", "line 1: this root needs a line such as"),
        ("[root /usr]\ngroup = *", "line 2: group: expected groups"),
        ("[root /usr]\ngroups = 5, no-such", 'line 2: groups: there is no group "no-such"'),
        ('[root /usr]\ngroups = "70 71"', 'there is no group "70 71"'),
        ("[root /usr]\ngroups = '70 71", 'there is no group "\'70"'),
        ("[root /usr]\ngroups = " + "7 " * 33, "more than 32 groups"),
        ("[root /usr]\ngroups=*\n" * 65, "line 129: there are more than 64 roots"),
        ("[root /usr/lib]\ngroups=\n[root /usr]\ngroups=*", "/usr/lib lies within the root /usr"),
        ("[gpus]\n0 = *", 'line 2: 0: expected "default" or a GPU\'s whole UUID'),
        (f"[gpus]\n{GPU[:-1]} = *", "a GPU's whole UUID"),
        ("[limits]\nmemory = 150%", "memory: expected a whole number from 1 to 100"),
        ("[limits]\nmemory = 50", "must be at least 1M, or a share such as 50%"),
        ("[limits]\nstreams = 0", "streams: expected a whole number"),
        ("[limits]\ncpu = 1", "expected connections|streams|memory"),
        ("#" * 5000, "line 1: the line has over"),
        ("[daemon]\n".encode("utf-16"), "save the file as UTF-8"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, cause):
    result = check(tmp_path, text)
    assert result.returncode in (1, 2) and not result.stdout
    assert cause in result.stderr


def test_a_root_that_is_no_folder_fails_the_check(tmp_path):
    for name, cause in ("absent", "No such file"), ("stoker.conf", "Not a directory"):
        result = check(tmp_path, f"[root {tmp_path}/{name}]\ngroups = *\n")
        assert result.returncode == 1 and f"{name} is not served: {cause}" in result.stderr


def test_flags_overrule_the_file(start_daemon, tmp_path):
    file = tmp_path / "stoker.conf"
    file.write_text("[daemon]\nthreads = 3\nmemory = 64M\nio = pread\n")
    status = start_daemon(threads=1, config=file).status()
    assert (status["threads"], status["memory"]["limit"], status["io"]) == (1, 64 << 20, "pread")
    assert (status["shared"], status["confinement"]) == (False, "none")
