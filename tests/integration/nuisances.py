"""Clients that misbehave: `nuisances.py KIND SOCKET FOLDER` goes on until its stdin ends.

It prints "ready" once it is under way. Each kind is a generator that yields after a round.
"""

import contextlib
import os
import resource
import select
import socket
import sys
import time
from pathlib import Path

import wire

STATUS = wire.frame({wire.GET_STATUS: {}})


class Target:
    def __init__(self, path, folder):
        self.socket = path
        self.folder = folder
        self.listing = wire.listing(sorted(Path(folder).glob("*/*"))[:64])

    def connect(self, **options):
        return wire.Connection(self, **options)

    def stream(self):
        connection = self.connect()
        connection.open_stream(self.folder, self.listing)
        return connection


def push(connections, data):
    """Sends as much as the daemon takes, and reads every answer."""
    rest = dict.fromkeys((each.socket for each in connections), b"")
    for each in rest:
        each.setblocking(False)
    while True:
        readable, writable, _ = select.select(rest, rest, [], 0.1)
        for each in readable:
            each.recv(1 << 20)
        for each in writable:
            rest[each] = rest[each] or data
            rest[each] = rest[each][each.send(rest[each]) :]
        yield


def floods_with_questions(target):
    yield from push([target.connect() for _ in range(8)], STATUS * 4096)


def floods_with_requests(target):
    request = wire.frame({wire.REQUEST: {1: 1, 5: 1, 6: 64}})
    yield from push([target.stream() for _ in range(32)], request * 4096)


def floods_with_large_frames(target):
    yield from push([target.connect()], wire.frame({wire.GET_STATUS: {9: [0] * 100_000}}))


def stalls_in_mid_frame(target):
    kept = []
    for number in range(400):
        kept.append(target.connect(greet=False))
        fds = [os.open(os.devnull, os.O_RDONLY) for _ in range(4)]
        part = wire.frame(bytes(4 << 20), 4)[: 1 << 20 if number % 20 == 0 else 100]
        kept[-1].send_bytes(part, *fds)
    while True:
        yield time.sleep(0.05)


def never_reads(target):
    kept = [target.stream() for _ in range(16)]
    for connection in kept:
        connection.request(64)
        connection.socket.setblocking(False)
    while True:
        for connection in kept:
            with contextlib.suppress(BlockingIOError):
                connection.socket.send(STATUS * 64)
        yield time.sleep(0.05)


def releases_wrong_slots(target):
    for slot in iter(lambda: int.from_bytes(os.urandom(1), "big") % 70, None):
        with contextlib.closing(target.stream()) as connection:
            connection.request(64)
            connection.send_bytes(wire.frame({wire.RELEASE: {1: slot}}) * 64)
            while connection.receive():
                pass
        yield


def scribbles_on_its_ring(target):
    connection = target.stream()
    while True:
        connection.request(4)
        slot = connection.expect(wire.READY).get(2, [0])[0]
        for memory in connection.memory.values():
            memory[:] = os.urandom(len(memory))
        connection.send({wire.RELEASE: {1: slot}})
        yield


def opens_thousands_of_connections(target):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    kept = []
    while True:
        for _ in range(min(3000, most - 100) - len(kept)):
            kept.append(socket.socket(socket.AF_UNIX))
            kept[-1].connect(target.socket)
        yield time.sleep(0.05)
        for _ in range(100):
            kept.pop(0).close()


KINDS = {
    kind.__name__: kind
    for kind in (
        floods_with_questions,
        floods_with_requests,
        floods_with_large_frames,
        stalls_in_mid_frame,
        never_reads,
        releases_wrong_slots,
        scribbles_on_its_ring,
        opens_thousands_of_connections,
    )
}

if __name__ == "__main__":
    rounds = KINDS[sys.argv[1]](Target(*sys.argv[2:]))
    next(rounds)
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], 0)[0]:
        next(rounds)
