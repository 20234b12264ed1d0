"""A daemon and a trainer on the stand-in, to compare the kernels' batches with the CPU's."""

import contextlib
import itertools
import select
import types

import pytest

import cuda_machine
import helpers


def require_kernels():
    if not (cuda_machine.BUILD / "kernels/cuda/module.fatbin").exists():
        pytest.skip("the GPU's kernels are not built; they need nvcc")


def _compare_for_ever():
    import stoker
    from cuda_trainer import warnings_seen
    from stoker.selftest import consumer, rig

    def content(batches, read):
        return [
            [read(each).tobytes() for each in rig.tensors_of(batch.images)]
            + [each.tobytes() for each in (batch.labels, batch.indices, batch.valid)]
            for batch in batches
        ]

    with consumer.Consumer(0) as gpu:
        job = yield
        while job:
            dataset, steps, compute, options = job
            with stoker.Loader(dataset, steps, device="cuda:0", compute=compute, **options) as ours:
                with warnings_seen() as warnings:
                    got = content(ours, lambda tensor: gpu.take(tensor).result())
                with warnings_seen(), stoker.Loader(dataset, steps, **options) as plain:
                    wanted = content(plain, rig.host_array)
                pairs = enumerate(itertools.zip_longest(got, wanted))
                job = yield [number for number, (a, b) in pairs if a != b], warnings


class Bench:
    """Keywords are the daemon's flags, and `settings` its stand-in's."""

    def __init__(self, gpus, settings=None, **flags):
        require_kernels()
        self.gpus = gpus
        self.daemon = gpus.daemon(flags=flags, **(settings or {}))
        self._trainer = gpus.trainer(_compare_for_ever)
        self._trainer.step()

    @property
    def driver(self):
        return self.gpus.process(self.daemon.pid)

    def index(self, folder):
        result = helpers.stokerctl("--socket", self.daemon.socket, "index", folder)
        assert "indexed" in result.stdout, result.stderr

    def begin(self, dataset, steps, compute="gpu", **options):
        self._trainer.resume(
            (dataset, steps, compute, {"batch_size": 16, "shuffle": True, **options})
        )

    def survives(self):
        """Waits until the epoch has ended, or the daemon has."""

        def answered():
            return bool(select.select([self._trainer.process.stdout], [], [], 0)[0])

        helpers.wait_until(lambda: answered() or self.daemon.process.poll(), "one of them ends")
        return answered()

    def status(self):
        """Of the latest epoch's loader, which is still open."""
        streams = [each for each in self.daemon.status()["streams"] if "kernels" in each]
        return max(streams, key=lambda each: each["id"])

    def result(self):
        """The numbers of the epoch's wrong batches, its warnings, and its kernels' status."""
        wrong, warnings = self._trainer.wait()
        stream = self.status()
        status = {"reason": None, **stream["kernels"]}
        return types.SimpleNamespace(wrong=wrong, warnings=warnings, stream=stream, **status)

    def attempt(self, *arguments, **options):
        self.begin(*arguments, **options)
        return self.result()

    def check(self, dataset, steps, compute="gpu", **options):
        """An epoch that the kernels must make, or their share of it, and rightly."""
        result = self.attempt(dataset, steps, compute, **options)
        assert (result.wrong, result.reason, result.batches_remade) == ([], None, 0), steps
        if compute == "gpu":
            assert result.decoded + result.joined + result.no_room == len(dataset)
        return result

    def close(self):
        self._trainer.finish()
        self.gpus.assert_all_returned()


@contextlib.contextmanager
def bench(gpus, folder=None, **flags):
    opened = Bench(gpus, **flags)
    if folder:
        opened.index(folder)
    yield opened
    opened.close()
