"""What the release's libstoker said to its daemon, frames and memfds, said again to today's. Only
the dataset's root is rewritten, since it names a path and an inode."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import socket
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import helpers
import stoker
import wire
from rig import IMAGES, Rig, lost_facts, write_facts, write_json
from stoker import ops

# The answer that each of these waits for. A Request is answered by batches.
ANSWERS = {
    wire.HELLO: wire.WELCOME,
    wire.LIST_FOLDER: wire.LISTING,
    wire.OPEN_STREAM: wire.STREAM_OPENED,
}
ITEM_SIZES = [2, 2, 4, 1, 8, 1]  # by Dtype

Frame = dict[str, Any]  # "message" and each of "memfds", in hexadecimal


def _sum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _content(fd: int) -> bytes:
    return os.pread(fd, os.fstat(fd).st_size, 0)


def _receive(source: socket.socket) -> tuple[bytes, list[int]] | None:
    header, fds, _, _ = socket.recv_fds(source, 8, 4)
    if not header:
        return None
    data, size = b"", struct.unpack("<II", header)[0]
    while len(data) < size:
        data += source.recv(size - len(data))
    return data, fds


def _with_root(message: bytes, root: dict[int, Any]) -> bytes:
    ((kind, (body,)),) = wire.decode(message).items()
    if kind not in (wire.LIST_FOLDER, wire.OPEN_STREAM):
        return message
    return bytes(wire.encode({kind: {**wire.decode(body), 1: root}}))


# ---- Recording ----


def _relay(source: socket.socket, target: socket.socket, frames: list[Frame] | None) -> None:
    with contextlib.suppress(OSError):
        while received := _receive(source):
            data, fds = received
            if frames is not None:
                memfds = [_content(fd).hex() for fd in fds]
                frames.append({"message": _with_root(data, {}).hex(), "memfds": memfds})
            socket.send_fds(target, [wire.frame(data, len(fds))], fds)
            for fd in fds:
                os.close(fd)
        target.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def _tapped(path: Path, daemon: helpers.Daemon) -> Iterator[list[list[Frame]]]:
    """Listens on `path` in the daemon's place, and gives what each connection's client has said."""
    connections: list[list[Frame]] = []

    def accept(listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while client := listener.accept()[0]:
                server = socket.socket(socket.AF_UNIX)
                server.connect(daemon.socket)
                connections.append([])
                for ends in (client, server, connections[-1]), (server, client, None):
                    threading.Thread(target=_relay, args=ends, daemon=True).start()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield connections
        listener.shutdown(socket.SHUT_RDWR)


def _coco(scratch: Path) -> stoker.Dataset:
    names = ["a/420.jpg", "b/grey.jpg"]
    sizes = [helpers.decode(IMAGES / name).size for name in names]
    shapes = {"category_id": 1, "bbox": [4, 5, 20, 18], "segmentation": [[4, 5, 24, 5, 9, 23]]}
    document = {
        "categories": [{"id": 1, "name": "thing"}],
        "images": [
            {"id": k, "file_name": name, "width": width, "height": height}
            for k, (name, (width, height)) in enumerate(zip(names, sizes))
        ],
        "annotations": [{"id": k, "image_id": k, **shapes} for k in range(len(names))],
    }
    write_json(scratch / "coco.json", document)
    return stoker.Coco(IMAGES, scratch / "coco.json")


def _converse(path: Path, scratch: Path) -> list[str]:
    """Has libstoker take some epochs, and returns the sums of the images that it got."""
    folder = stoker.ImageFolder(IMAGES, socket=path)
    steps = [ops.RandomResizedCrop(12), ops.RandomHorizontalFlip()]
    normalize = ops.Normalize(helpers.MEAN, helpers.STD)
    cases: list[tuple[stoker.Dataset, Any, dict[str, Any]]] = [
        (folder, [*steps, normalize], {"shuffle": True, "seed": 3, "rank": 1, "world_size": 2}),
        (folder, steps, {"sampler": [6, 0, 0, 3], "dtype": "uint8", "layout": "NCHW"}),
        (_coco(scratch), [ops.Resize((12, 16)), ops.RandomHorizontalFlip()], {}),
    ]
    sums = []
    for dataset, transform, options in cases:
        with stoker.Loader(dataset, transform, batch_size=3, socket=path, **options) as loader:
            sums += [_sum(np.asarray(batch.images).tobytes()) for batch in loader]
    return sums


def _until_request(frames: list[Frame]) -> list[Frame]:
    """What follows depends on which slots the daemon chose. A Request that gives the order, and so
    has a memfd, replaces the one before it."""
    kinds = [next(iter(wire.decode(bytes.fromhex(frame["message"])))) for frame in frames]
    requests = [frame for frame, kind in zip(frames, kinds) if kind == wire.REQUEST]
    if not requests:
        return frames
    return [*frames[: kinds.index(wire.REQUEST)], max(requests, key=lambda f: len(f["memfds"]))]


# ---- Replaying ----


def _await(connection: socket.socket, wanted: int) -> tuple[dict[int, Any], list[int]]:
    """Passes over other messages, as a client does with those it does not know."""
    while received := _receive(connection):
        ((kind, (body,)),) = wire.decode(received[0]).items()
        assert kind != wire.FAILURE, f"the daemon refused: {wire.decode(body)[2][0]!r}"
        if kind == wanted:
            return wire.decode(body), received[1]
    raise AssertionError("the daemon hung up")


def _tensors(ready: dict[int, Any], slot: bytes) -> Iterator[str]:
    for tensor in map(wire.decode, ready[6]):
        dtype, offset = tensor.get(2, [0])[0], tensor.get(4, [0])[0]
        packed = b"".join(tensor.get(3, []))
        assert max(packed, default=0) < 128, "each side is to be one byte"
        size = ITEM_SIZES[dtype] * int(np.prod(list(packed)))
        data = tensor[5][0] if 5 in tensor else slot[offset : offset + size]
        yield f"{tensor[1][0].decode()}, dtype {dtype}, shape {list(packed)}, sum {_sum(data)}"


def _batches(connection: socket.socket, tickets: int, count: int, held: Any) -> Iterator[str]:
    slots = {}
    while count > 0:
        ready, fds = _await(connection, wire.READY)
        slot = ready.get(2, [0])[0]
        if fds:
            slots[slot] = held(fds[0])
        assert os.pread(tickets, 8, 8 * slot) == struct.pack("=Q", ready[3][0]), "a wrong ticket"
        os.pwrite(tickets, bytes(8), 8 * slot)
        yield from (f"{count} left: {each}" for each in _tensors(ready, _content(slots[slot])))
        connection.sendall(wire.frame({wire.RELEASE: {1: slot}}))
        count -= ready[5][0]


def _replay(frames: list[Frame], daemon: helpers.Daemon) -> Iterator[str]:
    with socket.socket(socket.AF_UNIX) as connection, contextlib.ExitStack() as stack:

        def held(fd: int) -> int:
            stack.callback(os.close, fd)
            return fd

        connection.settimeout(helpers.PATIENCE)
        connection.connect(daemon.socket)
        last: list[int] = []  # the descriptors of the last answer
        for frame in frames:
            message = _with_root(bytes.fromhex(frame["message"]), wire.root(IMAGES))
            fds = [held(wire.memfd(bytes.fromhex(each))) for each in frame["memfds"]]
            socket.send_fds(connection, [wire.frame(message, len(fds))], fds)
            ((kind, (body,)),) = wire.decode(message).items()
            if kind in ANSWERS:
                answer, last = _await(connection, ANSWERS[kind])
                last = list(map(held, last))
            if kind == wire.HELLO:
                yield f"version {answer[1][0]}"
            elif kind == wire.LIST_FOLDER:
                yield f"listing, sum {_sum(_content(last[0]))}"
            elif kind == wire.REQUEST:
                yield from _batches(connection, last[0], wire.decode(body)[6][0], held)


def _facts(connections: list[list[Frame]], daemon: helpers.Daemon) -> Iterator[str]:
    for number, frames in enumerate(connections):
        yield from (f"connection {number}: {fact}" for fact in _replay(frames, daemon))


def record(folder: Path, rig: Rig) -> None:
    daemon = rig.start_daemon()
    with _tapped(rig.scratch / "tap", daemon) as said:
        sums = _converse(rig.scratch / "tap", rig.scratch)
    connections = list(map(_until_request, said))
    facts = list(_facts(connections, daemon))
    assert [fact.split()[-1] for fact in facts if ": images," in fact] == sums
    write_json(folder / "conversation.json", connections)
    write_facts(folder / "conversation.txt", facts)


def check(folder: Path, rig: Rig) -> list[str]:
    connections = json.loads((folder / "conversation.json").read_text())
    return lost_facts(folder / "conversation.txt", _facts(connections, rig.start_daemon()))
