"""The Python package: datasets, arguments, exceptions, signals, threads and forks."""

import os
import pickle
import shutil
import signal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import stoker
from helpers import PATIENCE, digest, indices_of, make_folder, run_python, wait_until
from stoker import ops

STEPS = [ops.RandomResizedCrop(8)]


@pytest.fixture
def dataset(daemon, folder):
    return stoker.ImageFolder(folder)


def make_loader(dataset, **options):
    return stoker.Loader(dataset, **{"transform": STEPS, "batch_size": 4, **options})


def wait_for_a_wait(pid, thread=None):
    """Returns when the thread sleeps, as it does inside a wait for the daemon."""
    stat = Path(f"/proc/{pid}/task/{thread or pid}/stat")
    wait_until(lambda: stat.read_text().rpartition(") ")[2][0] == "S", "the client waits")


def test_importing_needs_only_numpy():
    run_python(
        """
        import sys
        sys.modules.update(torch=None, torchvision=None, PIL=None)
        import stoker
        from stoker import *
        assert stoker.__version__[0].isdigit() and not hasattr(stoker, "missing")
        try:
            sys.exit(stoker.torch)
        except ModuleNotFoundError as error:
            assert "pip install torch" in str(error)
        """
    )


# ---- Datasets ----


def test_image_folder(dataset, folder):
    paths = sorted(folder.glob("*/*.jpg"))
    assert len(dataset) == 50
    assert dataset.classes == ["class000", "class001", "class002"]
    assert dataset.class_to_idx == {"class000": 0, "class001": 1, "class002": 2}
    assert [dataset.path(index) for index in range(50)] == list(map(str, paths))
    assert dataset.targets == [dataset.class_to_idx[path.parent.name] for path in paths]
    assert dataset.path(np.int64(-1)) == str(paths[-1])
    for index in (50, -51, 2**70):
        with pytest.raises(IndexError, match="outside a dataset of 50") as caught:
            dataset.path(index)
        assert isinstance(caught.value, stoker.Error)


def test_a_root_may_be_relative_or_bytes(dataset, folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("HOME", str(folder.parent))
    copies = [stoker.ImageFolder(root) for root in (folder.name, bytes(folder), f"~/{folder.name}")]
    monkeypatch.chdir("/")
    for copy in copies:
        assert copy.path(7) == dataset.path(7)
        assert digest(make_loader(copy)) == digest(make_loader(dataset))


def test_a_pickle_carries_the_listing_with_any_bytes_in_its_names(daemon, tmp_path):
    make_folder(tmp_path, 6)
    odd = os.fsdecode(b"caf\xe9 \n")
    (tmp_path / "class000").rename(tmp_path / odd)
    dataset = stoker.ImageFolder(tmp_path)
    shutil.copy(dataset.path(0), tmp_path / odd / "later.jpg")

    copy = pickle.loads(pickle.dumps(dataset))
    assert type(copy) is stoker.ImageFolder
    assert (copy.classes, copy.targets) == ([odd, "class001", "class002"], [0, 0, 1, 1, 2, 2])
    assert copy.path(0) == str(tmp_path / odd / "000000.jpg")
    assert make_loader(copy).state_dict() == make_loader(dataset).state_dict()
    assert digest(make_loader(copy)) == digest(make_loader(dataset))


def test_a_named_socket_comes_before_the_environment(start_daemon, private_dir, folder):
    socket = Path(start_daemon(socket=private_dir / "other").socket)
    dataset = stoker.ImageFolder(folder, socket=socket)
    assert len(indices_of(make_loader(dataset, socket=socket))) == 50
    with pytest.raises(stoker.DaemonError, match=str(private_dir / "socket")):
        make_loader(dataset)


# ---- Arguments ----


@pytest.mark.parametrize(
    ("options", "kind", "named"),
    [
        ({"batch_size": 0}, ValueError, "batch_size"),
        ({"batch_size": -1}, ValueError, "batch_size"),
        ({"batch_size": 2**64 + 4}, ValueError, "batch_size"),
        ({"batch_size": 4.0}, TypeError, "batch_size"),
        ({"batch_size": "4"}, TypeError, "batch_size"),
        ({"batch_size": True}, TypeError, "batch_size"),
        ({"shuffle": "false"}, TypeError, "shuffle"),
        ({"seed": -1}, ValueError, "seed"),
        ({"seed": 2**64}, ValueError, "seed"),
        ({"seed": None}, TypeError, "seed"),
        ({"rank": 2, "world_size": 2}, ValueError, "rank"),
        ({"world_size": 0}, ValueError, "world_size"),
        ({"dtype": "half"}, ValueError, "dtype"),
        ({"dtype": np.float64}, ValueError, "dtype"),
        ({"dtype": 16}, TypeError, "dtype"),
        ({"layout": "HWC"}, ValueError, "layout"),
        ({"layout": "NHWC\0"}, TypeError, "layout"),
        ({"on_error": "skip"}, ValueError, "on_error"),
        ({"device": "tpu"}, ValueError, "device"),
        ({"compute": "fast"}, ValueError, "compute"),
        ({"cache": None}, TypeError, "cache"),
        ({"socket": 3}, TypeError, "socket"),
        ({"socket": "a\0b"}, ValueError, "socket"),
        ({"transform": ops.Resize(8)}, TypeError, "list of steps"),
        ({"transform": [ops.Resize(8), ops.RandomVerticalFlip]}, TypeError, r"transform\[1\]"),
        ({"transform": [ops.Resize(0)]}, ValueError, "size"),
        ({"transform": [ops.Resize(2**32 + 8)]}, ValueError, "size"),
        ({"transform": [ops.Resize(8, max_size=8)]}, ValueError, "max_size"),
        ({"transform": [ops.Resize((8, 8), max_size=9)]}, ValueError, "max_size"),
        ({"transform": [ops.Resize(8, "cubic")]}, ValueError, "interpolation"),
        ({"transform": [ops.RandomCrop(8, 1, padding_mode="wrap")]}, ValueError, "padding_mode"),
        ({"transform": [ops.RandomResizedCrop(8, scale=(1, 0.5))]}, ValueError, "scale"),
        ({"transform": [ops.RandomResizedCrop(8, ratio=(0, 1))]}, ValueError, "ratio"),
        ({"transform": [*STEPS, ops.RandomHorizontalFlip(1.5)]}, ValueError, r"\bp\b"),
        ({"transform": [*STEPS, ops.Normalize(0, (1, 0, 1))]}, ValueError, "std"),
        ({"transform": [*STEPS, ops.Normalize(0, 1)], "dtype": "uint8"}, ValueError, "uint8"),
    ],
)
def test_a_wrong_argument_is_named_at_once(dataset, options, kind, named):
    with pytest.raises(kind, match=named) as caught:
        make_loader(dataset, **options)
    assert isinstance(caught.value, stoker.ArgumentError)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ops.Resize(8.5), "size must be an integer, not 8.5"),
        (lambda: ops.Resize((1, 2, 3)), "size must have 1 or 2 values, not 3"),
        (lambda: ops.Resize(8, 17), "interpolation must be"),
        (lambda: ops.Resize(8, max_size=0), "max_size must be positive"),
        (lambda: ops.Resize(None), "needs a max_size"),
        (lambda: ops.CenterCrop("8"), "size must be an integer"),
        (lambda: ops.RandomCrop(8, (1, 2, 3)), "padding must have"),
        (lambda: ops.RandomResizedCrop(8, scale=0.5), "scale must have 2 values"),
        (lambda: ops.RandomHorizontalFlip("0.5"), "p must be a number"),
        (lambda: ops.Normalize(float("nan"), 1), "mean must be finite"),
        (lambda: stoker.ImageFolder(None), "root must be a path"),
        (lambda: stoker.Loader("train", batch_size=1), "stoker.ImageFolder"),
    ],
)
def test_arguments_of_the_wrong_form_need_no_daemon(make, message):
    with pytest.raises(stoker.ArgumentError, match=message):
        make()


def test_arguments_may_come_from_numpy_and_pillow(dataset):
    steps = [ops.Resize(np.array([8, 9]), Image.Resampling.BICUBIC), ops.Normalize(np.ones(3), 2)]
    plain = [ops.Resize((8, 9), "bicubic"), ops.Normalize([1, 1, 1], [2])]
    assert steps == plain == pickle.loads(pickle.dumps(plain))
    assert repr(plain[0]) == "Resize(size=(8, 9), interpolation='bicubic')"
    given = stoker.Loader(dataset, steps, batch_size=np.int32(4), dtype=np.float32, pad=np.True_)
    assert digest(given) == digest(make_loader(dataset, transform=plain, dtype="float32"))


def test_a_wrong_state_or_epoch_changes_nothing(dataset):
    loader = make_loader(dataset)
    batches = iter(loader)
    next(batches)
    good = loader.state_dict()
    changes = [{"version": 99}, {"position": -1}, {"epoch": "x"}, {"epoch": b"x"}, {"seed": None}]
    for state in [None, "{}", {}, *({**good, **change} for change in changes)]:
        with pytest.raises(stoker.ArgumentError, match="state"):
            loader.load_state_dict(state)
    for epoch in (-1, 2**32, 1.0):
        with pytest.raises(stoker.ArgumentError, match="epoch"):
            loader.set_epoch(epoch)
    assert loader.state_dict() == good
    assert indices_of(batches) == list(range(4, 50))


def test_a_closed_loader_says_so_and_keeps_its_state(daemon, dataset):
    with make_loader(dataset) as loader:
        batches = iter(loader)
        next(batches)
        state = loader.state_dict()
    daemon.wait_for_descriptors()
    loader.close()
    assert (loader.state_dict(), len(loader)) == (state, 13)
    for use in (lambda: next(batches), lambda: list(loader), lambda: loader.set_epoch(1)):
        with pytest.raises(stoker.ArgumentError, match="the loader is closed"):
            use()


# ---- Exceptions and warnings ----


@pytest.fixture
def one_bad_file(daemon, tmp_path):
    bad = make_folder(tmp_path, 12, classes=1) / "class000" / os.fsdecode(b"000005: \xff.jpg")
    bad.write_text("not an image")
    dataset = stoker.ImageFolder(tmp_path)
    assert dataset.path(6) == str(bad)
    return dataset


def test_an_iterator_survives_a_sample_error(one_bad_file):
    batches = iter(make_loader(one_bad_file))
    seen = [next(batches)]
    with pytest.raises(stoker.SampleError, match='on_error="replace"') as caught:
        next(batches)
    error = caught.value
    assert error.path == one_bad_file.path(6)
    assert f"\\xff.jpg: {error.cause}; pass" in str(error)
    assert error.cause and "000005" not in error.cause and "on_error" not in error.cause

    copy = pickle.loads(pickle.dumps(error))
    assert type(copy) is stoker.SampleError
    assert (str(copy), copy.path, copy.cause) == (str(error), error.path, error.cause)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stoker.LoaderWarning)
        assert indices_of([*seen, *batches]) == [index for index in range(13) if index != 6]


def test_a_replaced_file_warns_once_at_the_callers_line(one_bad_file):
    loader = make_loader(one_bad_file, on_error="replace")
    with pytest.warns(stoker.LoaderWarning, match="000005") as caught:
        counts = [len(list(loader)), len(list(loader))]
    assert counts == [4, 4]
    assert [warning.filename for warning in caught] == [__file__]


def test_every_exception_is_a_stoker_error_and_pickles():
    kinds = [getattr(stoker, name) for name in stoker.__all__ if name.endswith("Error")]
    assert len(kinds) > 10
    for kind in kinds:
        copy = pickle.loads(pickle.dumps(kind("why")))
        assert isinstance(copy, stoker.Error) and (type(copy), str(copy)) == (kind, "why")


# ---- Signals, threads and forks ----

WAITER = """
    import signal, sys
    import stoker

    signal.signal(signal.SIGINT, signal.default_int_handler)
    dataset = stoker.ImageFolder(sys.argv[1])
    make = lambda: stoker.Loader(dataset, [stoker.ops.CenterCrop(8)], batch_size=4)
    loader = make()
    batches = iter(loader)
    signal.signal(signal.SIGUSR1, lambda *_: print(loader.state_dict()["position"], flush=True))
    print("ready", flush=True)
    input()
    try:
        print("waiting", flush=True)
        eval(sys.argv[2])
    except KeyboardInterrupt:
        print("interrupted", flush=True)
    print(sum(map(len, batches)))
"""


def start_waiter(spawn, daemon, folder, call):
    trainer = spawn(WAITER, folder, call)
    assert trainer.stdout.readline() == "ready\n"
    daemon.pause()
    print(file=trainer.stdin, flush=True)
    assert trainer.stdout.readline() == "waiting\n"
    wait_for_a_wait(trainer.pid)
    return trainer


@pytest.mark.parametrize("call", ["next(batches)", "make()", "stoker.ImageFolder(sys.argv[1])"])
def test_ctrl_c_wakes_a_wait_and_loses_nothing(spawn, daemon, folder, call):
    trainer = start_waiter(spawn, daemon, folder, call)
    trainer.send_signal(signal.SIGINT)
    assert trainer.stdout.readline() == "interrupted\n"
    daemon.resume()
    assert trainer.stdout.read() == "50\n"


def test_a_signal_handler_may_save_the_state_during_a_wait(spawn, daemon, folder):
    trainer = start_waiter(spawn, daemon, folder, "next(batches)")
    trainer.send_signal(signal.SIGUSR1)
    assert trainer.stdout.readline() == "0\n"
    daemon.resume()
    assert trainer.stdout.read() == "46\n"


def wait_in_a_thread(daemon, pool, loader):
    thread = pool.submit(threading.get_native_id).result()
    daemon.pause()
    future = pool.submit(next, iter(loader))
    wait_until(future.running, "the thread has begun")
    wait_for_a_wait(os.getpid(), thread)
    return future


def test_a_wait_releases_the_gil_and_the_loader(daemon, dataset):
    with ThreadPoolExecutor(1) as pool, make_loader(dataset) as loader:
        future = wait_in_a_thread(daemon, pool, loader)
        assert [loader.state_dict()["position"] for _ in range(3)] == [0, 0, 0]
        assert not future.done()
        daemon.resume()
        assert future.result(PATIENCE).indices.tolist() == [0, 1, 2, 3]


def test_close_ends_another_threads_wait(daemon, dataset):
    with ThreadPoolExecutor(1) as pool:
        with make_loader(dataset) as loader:
            future = wait_in_a_thread(daemon, pool, loader)
        assert "the loader is closed" in str(future.exception(PATIENCE))


def test_threads_may_share_an_iterator(dataset):
    loader = make_loader(dataset, batch_size=1, shuffle=True)
    with ThreadPoolExecutor(4) as pool:
        for epoch in range(20):
            assert loader.state_dict()["epoch"] == epoch
            shares = pool.map(indices_of, [iter(loader)] * 4)
            assert sorted(index for share in shares for index in share) == list(range(50))


def test_a_forked_child_goes_on_with_an_inherited_pass(daemon, folder):
    run_python(
        """
        import os, sys
        import stoker

        dataset = stoker.ImageFolder(sys.argv[1])
        batches = iter(stoker.Loader(dataset, [stoker.ops.CenterCrop(8)], batch_size=4))
        held = next(batches)
        for use in (True, False):
            if os.fork() == 0:
                if use:
                    assert [i for batch in batches for i in batch.indices] == list(range(4, 50))
                del held, batches
                sys.exit(0)
            assert os.wait()[1] == 0
        assert [i for batch in batches for i in batch.indices] == list(range(4, 50))
        """,
        folder,
    )


def test_a_fork_and_an_exit_while_another_thread_waits(spawn, daemon, folder):
    trainer = spawn(
        """
        import os, sys, threading
        import stoker

        dataset = stoker.ImageFolder(sys.argv[1])
        loader = stoker.Loader(dataset, [stoker.ops.CenterCrop(8)], batch_size=4)
        print("ready", flush=True)
        input()
        thread = threading.Thread(target=list, args=[loader], daemon=True)
        thread.start()
        print(thread.native_id, flush=True)
        input()
        if os.fork() == 0:
            loader.close()
            os._exit(0)
        assert os.wait()[1] == 0
        """,
        folder,
    )
    assert trainer.stdout.readline() == "ready\n"
    daemon.pause()
    print(file=trainer.stdin, flush=True)
    wait_for_a_wait(trainer.pid, int(trainer.stdout.readline()))
    print(file=trainer.stdin, flush=True)
    assert trainer.wait(PATIENCE) == 0


def test_a_warning_that_is_raised_loses_no_batch(one_bad_file):
    batches = iter(make_loader(one_bad_file, on_error="replace"))
    with warnings.catch_warnings():
        warnings.simplefilter("error", stoker.LoaderWarning)
        seen = [next(batches)]
        with pytest.raises(stoker.LoaderWarning, match="000005"):
            next(batches)
        assert indices_of([*seen, *batches]) == [index for index in range(13) if index != 6]


def test_a_relative_socket_is_found_again_from_another_folder(daemon, dataset, monkeypatch):
    monkeypatch.chdir(Path(daemon.socket).parent)
    with make_loader(dataset, socket="socket") as loader:
        monkeypatch.chdir("/")
        assert loader.stats()["batch_size"] == 4  # which connects anew
