"""When the kernels are used and when not, what status says, and what happens when they fail."""

import mmap
import re
import signal

import pytest

import helpers
import stoker
from gpu_kernels import Bench, bench, require_kernels
from helpers import equal_sized
from stoker import ops, recipes

TRAIN = recipes.imagenet_train(40)
KERNELS = helpers.SOURCE / "kernels" / "cuda"
BARRIERS = [
    f"{path.name}:{number}"
    for path in sorted([*KERNELS.glob("*.cu"), *KERNELS.glob("*.h")])
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if re.search(r"__sync(threads|warp)\(", line)
]


def assert_left_to_the_cpu(result, reason):
    assert (result.wrong, result.batches, result.percent) == ([], 0, 0)
    assert reason in result.reason
    assert result.warnings == [f'despite compute="gpu", the CPU makes the batches: {result.reason}']


def test_a_batch_is_one_upload_a_few_launches_and_one_wait(gpus, folder):
    def keep_the_card_open():
        with stoker.Loader(dataset, batch_size=1, device="cuda:0"):
            yield

    with bench(gpus, folder) as kernels:
        dataset = stoker.ImageFolder(folder)
        keeper = gpus.trainer(keep_the_card_open)
        keeper.step()

        def costs(steps, batches):
            before = kernels.driver.calls
            kernels.check(dataset.subset([*range(4)] * batches), steps, batch_size=4)
            return {
                name: count - before.get(name, 0) for name, count in kernels.driver.calls.items()
            }

        for steps, launches in (TRAIN, 4), (recipes.dino(24, local_size=16), 6):
            costs(steps, 1)  # the card is checked
            few, many = costs(steps, 20), costs(steps, 30)
            assert many["cuMemAlloc_v2"] == few["cuMemAlloc_v2"] == 1
            more = {name: (many[name] - few[name]) / 10 for name in many}
            assert more["cuLaunchKernel"] == launches
            assert more["cuMemcpyHtoDAsync_v2"] == 1
            # A new slot is waited for too, and the two rings may have grown to different depths.
            waits = [each["cuEventSynchronize"] - each["cuMemCreate"] for each in (few, many)]
            assert waits[1] - waits[0] == 10
            assert not more.get("cuCtxSynchronize") and not more.get("cuStreamSynchronize")
        keeper.finish()


def test_only_compressed_bytes_cross_the_bus_and_scratch_is_bounded(gpus, photos):
    with bench(gpus, photos, gpu_scratch="40M") as kernels:
        dataset = stoker.ImageFolder(photos).subset(range(32))
        result = kernels.check(dataset, recipes.imagenet_train(), batch_size=32)
        sizes = sum((photos / dataset.path(i)).stat().st_size for i in range(32))
        assert result.decoded == 32 and result.uploaded_bytes < sizes
        assert 40 << 20 < result.scratch_bytes < (45 << 20) + 32 * 160_000
        slot_and_copy = 2 * result.stream["gpu_bytes"]
        assert 0 <= gpus.memory_in_use(0) - slot_and_copy - result.scratch_bytes < 1 << 20
        text = helpers.stokerctl("status").stdout
        assert re.search(r"kernels  100% of batches, with 50 MiB; 32 samples decoded there", text)


def test_the_cpus_alone_load_no_kernels(gpus, folder):
    with bench(gpus, folder) as kernels:
        for compute in "cpu", "auto":
            result = kernels.check(stoker.ImageFolder(folder), TRAIN, compute)
            assert (result.stream["compute"], result.percent, result.scratch_bytes) == (
                compute,
                0,
                0,
            )
        assert "cuModuleLoadData" not in kernels.driver.calls


def test_auto_tries_the_kernels_when_the_trainer_waits(gpus, folder):
    def train():
        options = {"batch_size": 16, "weights": [1] * 50, "epoch_size": 1 << 20}
        with stoker.Loader(dataset, steps, device="cuda:0", **options) as loader:
            batches = iter(loader)
            while (yield):
                for _ in range(16):
                    next(batches)

    def tried():
        trainer.step(True)
        return daemon.status()["streams"][0]["kernels"]["decoded"] > 0

    require_kernels()
    daemon = gpus.daemon(threads=1)
    dataset, steps = stoker.ImageFolder(folder), recipes.deit(num_classes=None)
    trainer = gpus.trainer(train)
    helpers.wait_until(tried, "the kernels have made a batch")
    trainer.finish()
    gpus.assert_all_returned()


@pytest.mark.slow
def test_scratch_starts_small_grows_with_need_and_goes_when_idle(gpus, tmp_path):
    root = helpers.many_links(tmp_path / "large", 200, (2000, 1500), quality=20)
    with bench(gpus, root) as kernels:
        dataset = stoker.ImageFolder(root)
        small = kernels.check(dataset.subset([0] * 512), [ops.CenterCrop(32)], batch_size=512)
        assert small.no_room == 0 and small.scratch_bytes < 40 << 20
        kernels.driver.skip("cuLaunchKernel")  # they would take long
        # Until it has doubled, two of these four fit, and up to 34 batches may have begun.
        large = kernels.attempt(dataset, [ops.Resize((32, 32))], batch_size=4)
        assert 0 < large.no_room < 80 and 64 << 20 < large.scratch_bytes < 80 << 20
        helpers.wait_until(lambda: kernels.status()["kernels"]["scratch_bytes"] == 0, "it is idle")
        assert gpus.memory_in_use(0) < 8 << 20


def test_staging_leaves_room_for_the_slots_that_were_promised(gpus, folder):
    def train():
        options = {"batch_size": 256, "weights": [1] * 50, "epoch_size": 2560, "device": "cuda:0"}
        with (
            stoker.Loader(dataset, steps, **options) as a,
            stoker.Loader(dataset, steps, **options) as b,
        ):
            yield len(list(zip(a, b)))

    require_kernels()
    daemon = gpus.daemon(flags={"memory": "32M", "gpu_share": 88})
    dataset, steps = stoker.ImageFolder(folder), [ops.CenterCrop(16)]
    trainer = gpus.trainer(train)
    assert trainer.step() == 10
    assert 0 < sum(each["kernels"]["batches"] for each in daemon.status()["streams"]) < 16
    trainer.finish()


def test_auto_leaves_the_trainer_headroom(gpus, folder):
    with bench(gpus, folder, settings={"memory": 40 << 20}, gpu_share=100) as kernels:
        dataset = stoker.ImageFolder(folder)
        assert "5 are left to the trainer" in kernels.attempt(dataset, TRAIN, "auto").reason
        kernels.check(dataset, TRAIN)


@pytest.mark.parametrize("call", ["cuModuleLoadData:1", "cuMemAlloc_v2:1", "cuMemAlloc_v2:5"])
def test_a_full_gpu_is_tried_again_in_the_next_epoch(gpus, folder, call):
    def train():
        with stoker.Loader(dataset, TRAIN, batch_size=25, device="cuda:0") as loader:
            for _ in range(2):
                yield sum(1 for _ in loader)

    require_kernels()
    daemon = gpus.daemon(threads=1, flags={"gpu_share": 100}, fail=[f"{call}:OUT_OF_MEMORY"])
    dataset = stoker.ImageFolder(folder)
    trainer = gpus.trainer(train)
    for made in 0, 2:
        assert trainer.step() == 2
        kernels = daemon.status()["streams"][0]["kernels"]
        assert (kernels["batches"], "OUT_OF_MEMORY" in kernels.get("reason", "")) == (
            made,
            not made,
        )
    trainer.finish()
    gpus.assert_all_returned()


def test_other_transforms_stay_on_the_cpu_and_say_why(gpus, folder):
    cases = {
        "JPEG has no GPU kernel": [*TRAIN[:2], ops.RandomApply([ops.JPEG(50)])],
        "albumentations.Blur has no": [*TRAIN[:2], ops.albumentations.Blur()],
        "Normalize after erasing": [*TRAIN, ops.RandomErasing(), TRAIN[-1]],
        "do not all end at one size": [ops.Resize(20)],
    }
    with bench(gpus, folder) as kernels:
        dataset = stoker.ImageFolder(folder)
        for reason, steps in cases.items():
            assert_left_to_the_cpu(kernels.attempt(dataset, steps, ragged=True), reason)
            assert reason in helpers.stokerctl("status").stdout
        quiet = kernels.attempt(dataset, steps, "auto", ragged=True)
        assert reason in quiet.reason and not quiet.warnings
        assert not kernels.driver.launches


def test_a_gpu_is_needed(daemon, folder):
    with pytest.raises(stoker.ArgumentError, match='compute="gpu" needs a GPU as the device'):
        stoker.Loader(stoker.ImageFolder(folder), batch_size=1, compute="gpu")


@pytest.mark.parametrize(
    ("settings", "flags", "reason"),
    [
        ({"capability": 70}, {}, "do not load on this card and driver: cuModuleLoadData"),
        ({"skip": ["cuLaunchKernel"]}, {}, "other bytes than the CPU in decoding and resizing"),
        ({"corrupt": "finish"}, {}, "other bytes than the CPU in warps"),
        ({"fail": ["cuModuleGetFunction:3"]}, {}, "cuModuleGetFunction"),
        ({"fail": ["cuLaunchKernel:2"]}, {}, "failed the check of the kernels: cuLaunchKernel"),
        ({"fail": ["cuLaunchKernel:24"]}, {}, "cuLaunchKernel"),
        ({"fail": ["cuMemcpyDtoHAsync_v2:9"]}, {}, "cuMemcpyDtoHAsync"),
        ({"memory": 24 << 20}, {}, "no room on the GPU for the kernels' 36 MiB"),
        ({}, {"memory": "4M"}, "of staging, which is all that it may have"),
    ],
)
def test_a_card_that_fails_leaves_the_batches_to_the_cpu(gpus, folder, settings, flags, reason):
    # With one thread, the first batch is the first to meet the failure.
    with bench(gpus, folder, settings={"threads": 1, **settings}, **flags) as kernels:
        steps = recipes.imagenet_train(180 if flags else 40)
        assert_left_to_the_cpu(
            kernels.attempt(stoker.ImageFolder(folder), steps, dtype="float16", batch_size=10),
            reason,
        )


@pytest.mark.slow
@pytest.mark.parametrize("barrier", BARRIERS)
def test_every_barrier_is_needed(gpus, folder, barrier):
    kernels = Bench(gpus, settings={"skip_barrier": barrier})
    kernels.begin(stoker.ImageFolder(folder).subset([0]), TRAIN)
    if kernels.survives():
        assert kernels.driver.skipped_barriers > 0
        assert_left_to_the_cpu(kernels.result(), "the card failed the check of the kernels")
        kernels.close()
    else:  # the kernel took garbage for an address
        assert kernels.daemon.process.returncode == -signal.SIGSEGV
        kernels.daemon.kill()


def test_a_file_that_does_not_match_its_index_is_left_to_the_cpu(gpus, tmp_path):
    old, new = equal_sized(tmp_path, (160, 400), lower_half_only=True)
    helpers.make_folder(tmp_path, 20, classes=1)
    path = tmp_path / "class000" / "000009.jpg"
    (tmp_path / "0.jpg").replace(path)
    path.write_bytes(old)
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = old  # only the first write to a mapped page touches the timestamps
        before = path.stat().st_ctime_ns
        with bench(gpus, tmp_path / "class000") as kernels:
            mapped[:] = new
            if path.stat().st_ctime_ns != before:
                pytest.skip("this file system showed the change")
            dataset = stoker.ImageFolder(tmp_path / "class000")
            result = kernels.attempt(dataset, [ops.Resize((30, 30))], batch_size=4)
            assert (result.wrong, result.batches_remade, result.batches) == ([], 1, 4)
            assert (result.reason, kernels.daemon.status()["index"]["stale"]) == (None, 1)
