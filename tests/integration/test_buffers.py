"""A batch never changes while it can be reached, and its memory comes back when it cannot."""

import ctypes
import gc
import pickle
import threading

import numpy as np
import pytest

import stoker
from helpers import PATIENCE, digest, images_of, run_python, wait_until
from stoker import ops

STEPS = [ops.RandomResizedCrop((24, 32))]


@pytest.fixture
def dataset(daemon, folder):
    return stoker.ImageFolder(folder)


def make_loader(dataset, **options):
    return stoker.Loader(dataset, STEPS, **{"batch_size": 2, "shuffle": True, **options})


def total(daemon, field):
    return sum(stream[field] for stream in daemon.status()["streams"])


def wait_for_held(daemon, count):
    wait_until(lambda: total(daemon, "slots_held") == count, f"{count} slots are held")


def churn(loader):
    """Uses every free slot many times over."""
    for _ in range(3):
        for batch in loader:
            np.asarray(batch.images)[...] = 0


KEEPERS = {
    "batch": (lambda batch: batch, lambda kept: np.asarray(kept.images)),
    "tensor": (lambda batch: batch.images, np.asarray),
    "array": (lambda batch: np.asarray(batch.images), np.asarray),
    "dlpack": (lambda batch: np.from_dlpack(batch.images), np.asarray),
    "view": (lambda batch: np.from_dlpack(batch.images)[1, ::2, 3:], np.asarray),
    "memoryview": (lambda batch: memoryview(np.asarray(batch.images)[1]), np.asarray),
}


@pytest.mark.parametrize("kind", KEEPERS)
def test_what_is_kept_never_changes(daemon, dataset, kind):
    keep, read = KEEPERS[kind]
    loader = make_loader(dataset, dtype="float32")
    kept = keep(next(iter(loader)))
    expected = read(kept).copy()
    assert expected.any()

    churn(loader)
    wait_for_held(daemon, 1)
    np.testing.assert_array_equal(read(kept), expected)
    loader.close()
    del loader
    gc.collect()
    churn(make_loader(dataset, dtype="float32"))
    daemon.stop()
    np.testing.assert_array_equal(read(kept), expected)


def test_labels_are_the_callers_own(daemon, dataset):
    loader = make_loader(dataset)
    batch = next(iter(loader))
    small = batch.labels, batch.indices, batch.valid
    assert [each.dtype for each in small] == [np.int64, np.int64, np.bool_]
    assert all(each.flags.writeable for each in small)
    expected = [each.tolist() for each in small]
    del batch
    churn(loader)
    wait_for_held(daemon, 0)
    assert [each.tolist() for each in small] == expected


def test_a_whole_epoch_can_be_kept(daemon, dataset):
    loader = make_loader(dataset, batch_size=1)
    kept = list(loader) + list(loader)
    assert total(daemon, "slots") < 50
    reference = make_loader(dataset)
    assert [digest(kept[:50]), digest(kept[50:])] == [digest(reference), digest(reference)]
    assert len({np.asarray(batch.images).ctypes.data for batch in kept}) == 100
    assert all(np.asarray(batch.images).ctypes.data % 256 == 0 for batch in kept)


def test_writing_into_a_batch_spoils_no_other(dataset):
    loader = make_loader(dataset)
    expected = images_of(loader)
    churn(loader)
    loader.set_epoch(0)
    np.testing.assert_array_equal(images_of(loader), expected)


def test_one_ragged_image_keeps_its_batch(dataset):
    loader = stoker.Loader(dataset, batch_size=4, ragged=True, shuffle=True, dtype="uint8")
    kept = np.from_dlpack(next(iter(loader)).images[2])
    expected = kept.copy()
    for batch in loader:
        for image in batch.images:
            assert np.asarray(image).ctypes.data % 256 == 0
            np.asarray(image)[...] = 0
    np.testing.assert_array_equal(kept, expected)


def test_fifty_unclosed_loaders_give_back_their_idle_slots(daemon, dataset):
    loaders, passes, held = [], [], []
    for index in range(50):
        loaders.append(make_loader(dataset))
        if index % 2:
            assert sum(1 for _ in loaders[-1]) == 25
        else:
            passes.append(iter(loaders[-1]))
            held.append(next(passes[-1]))
    first = digest(held[:1])

    wait_until(lambda: total(daemon, "slots") == len(held), "only the held slots are left")
    assert all(digest([batch]) == first for batch in held)
    expected = digest(make_loader(dataset))
    assert all(digest([batch, *rest]) == expected for batch, rest in zip(held, passes))


def test_a_forked_child_keeps_what_it_inherited(daemon, folder):
    run_python(
        """
        import os, sys
        import numpy as np, stoker

        steps = [stoker.ops.RandomResizedCrop(16)]
        loader = stoker.Loader(stoker.ImageFolder(sys.argv[1]), steps, batch_size=2, shuffle=True)
        images = np.asarray(next(iter(loader)).images)
        expected = images.copy()
        wait, go = os.pipe()
        if os.fork() == 0:
            os.close(go)
            os.read(wait, 1)
            os._exit(0 if np.array_equal(images, expected) else 1)
        del images
        for _ in range(3):
            for batch in loader:
                pass
        os.close(go)
        assert os.wait()[1] == 0
        """,
        folder,
    )


# ---- DLPack, read as a consumer in C would ----


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


DELETER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # called without the GIL


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("context", ctypes.c_void_p), ("deleter", DELETER))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", DELETER),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


CAPSULE_FUNCTION = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
get_pointer = CAPSULE_FUNCTION(("PyCapsule_GetPointer", ctypes.pythonapi))
set_name = CAPSULE_FUNCTION(("PyCapsule_SetName", ctypes.pythonapi))

KINDS = [
    (None, b"dltensor", Legacy),
    ((0, 8), b"dltensor", Legacy),
    ((1, 0), b"dltensor_versioned", Versioned),
    ((2, 3), b"dltensor_versioned", Versioned),
]


@pytest.mark.parametrize(("layout", "shape"), [("NHWC", (2, 24, 32, 3)), ("NCHW", (2, 3, 24, 32))])
@pytest.mark.parametrize(
    ("dtype", "code", "bits"),
    [("float16", 2, 16), ("bfloat16", 4, 16), ("float32", 2, 32), ("uint8", 1, 8)],
)
def test_capsules_describe_the_tensor(dataset, layout, shape, dtype, code, bits):
    images = next(iter(make_loader(dataset, dtype=dtype, layout=layout))).images
    assert (images.shape, images.dtype, images.device) == (shape, dtype, "cpu")
    assert images.__dlpack_device__() == (1, 0)
    for max_version, name, kind in KINDS:
        capsule = images.__dlpack__(max_version=max_version)
        managed = kind.from_address(get_pointer(capsule, name))
        tensor = managed.tensor
        assert (tensor.code, tensor.bits, tensor.lanes) == (code, bits, 1)
        assert tuple(tensor.shape[: tensor.ndim]) == shape
        assert tuple(tensor.strides[: tensor.ndim]) == np.empty(shape, np.uint8).strides
        assert (tensor.device[:], tensor.byte_offset, tensor.data % 256) == ([1, 0], 0, 0)
        assert kind is Legacy or (managed.version[:], managed.flags) == ([1, 0], 0)


@pytest.mark.parametrize(("max_version", "name", "kind"), KINDS[1:3])
def test_a_capsule_holds_its_slot_until_it_is_deleted(daemon, dataset, max_version, name, kind):
    loader = make_loader(dataset)
    batches = iter(loader)
    unused, consumed = (next(batches).images.__dlpack__(max_version=max_version) for _ in range(2))
    managed = kind.from_address(get_pointer(consumed, name))
    used_name = b"used_" + name
    set_name(consumed, used_name)
    del consumed
    churn(loader)
    wait_for_held(daemon, 2)

    del unused
    churn(loader)
    wait_for_held(daemon, 1)

    thread = threading.Thread(target=managed.deleter, args=[ctypes.addressof(managed)])
    thread.start()
    thread.join(PATIENCE)
    churn(loader)
    wait_for_held(daemon, 0)


def test_a_copy_is_made_only_when_asked_for(daemon, dataset):
    loader = make_loader(dataset)
    images = next(iter(loader)).images
    view = np.asarray(images)
    assert np.shares_memory(view, np.from_dlpack(images))
    assert not np.shares_memory(view, np.array(images))
    np.testing.assert_array_equal(np.asarray(images, np.float32), view.astype(np.float32))
    with pytest.raises(ValueError, match="without a copy"):
        images.__array__(np.float32, copy=False)

    lent = images.__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=False)
    address = get_pointer(lent, b"dltensor_versioned")
    assert Versioned.from_address(address).tensor.data == view.ctypes.data

    capsule = images.__dlpack__(max_version=(1, 0), copy=True)
    expected = view.tobytes()
    del images, view, lent
    churn(loader)
    wait_for_held(daemon, 0)
    copy = Versioned.from_address(get_pointer(capsule, b"dltensor_versioned"))
    assert (copy.flags, copy.tensor.data % 256) == (2, 0)
    assert ctypes.string_at(copy.tensor.data, len(expected)) == expected


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda images: images.__dlpack__(dl_device=(2, 0)), "device="),
        (lambda images: images.__dlpack__(stream=1), "stream must be None"),
        (np.asarray, "NumPy has no bfloat16"),
        (pickle.dumps, "cannot be pickled"),
    ],
)
def test_what_cannot_be_exported_is_refused(dataset, ask, message):
    images = next(iter(make_loader(dataset, dtype="bfloat16"))).images
    with pytest.raises(BufferError, match=message) as caught:
        ask(images)
    assert isinstance(caught.value, stoker.Error)
