"""A client of stoker.proto that shares no code with libstoker, and can send what that never would.

Messages are dicts from field numbers to values. A list is a repeated field.
"""

import fcntl
import mmap
import os
import socket
import struct

import helpers

# The bodies of ClientMessage and DaemonMessage, and ErrorCode.
HELLO, LIST_FOLDER, OPEN_STREAM, REQUEST, RELEASE, GET_STATUS, STOP = range(1, 8)
LIST_SHARDS = 9
WELCOME, FAILURE, LISTING, STREAM_OPENED, READY, STATUS = range(1, 7)
ARGUMENT, UNSUPPORTED, DATASET, SAMPLE, MEMORY, SYSTEM, DAEMON, PROTOCOL = range(1, 9)

UINT8 = 3
UNCACHED = {8: 1}  # a field of OpenStream
WHOLE_FILE = 2**64 - 1
FIXED_SIZE = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def encode(message):
    out = b""
    for field, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                out += varint(field << 3) + varint(value)
            elif isinstance(value, float):
                out += varint(field << 3 | 1) + struct.pack("<d", value)
            else:
                data = encode(value) if isinstance(value, dict) else os.fsencode(value)
                out += varint(field << 3 | 2) + varint(len(data)) + data
    return out


def decode(data):
    """Every field becomes a list, of numbers or of bytes."""
    stream, message = iter(data), {}

    def number(byte):
        return byte if byte < 128 else byte - 128 + (number(next(stream)) << 7)

    for first in stream:
        key = number(first)
        if key % 8 == 1:
            [value] = struct.unpack("<d", bytes(next(stream) for _ in range(8)))
        else:
            value = number(next(stream))
        if key % 8 == 2:
            value = bytes(next(stream) for _ in range(value))
        message.setdefault(key >> 3, []).append(value)
    return message


def frame(message, descriptors=0):
    data = encode(message) if isinstance(message, dict) else message
    return struct.pack("<II", len(data), descriptors) + data


def memfd(data, seals=FIXED_SIZE | fcntl.F_SEAL_WRITE):
    fd = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    os.write(fd, data)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    return fd


def listing(names, extents=(), offsets=None, **header):
    """The bytes of proto/listing.h. Sample i has the label i. Keywords overrule the header."""
    names = [os.fsencode(name) + b"\0" for name in names]
    samples, text = len(extents) or len(names), b"".join(names)
    header = {
        "magic": 0x324C4B5453,
        "memory_size": 0,
        "samples": samples,
        "ranges": len(extents),
        "members": 0,
        "stamps": 0,
        "files": len(names),
        "classes": 0,
        "member_names": 0,
        "text_size": len(text),
        **header,
    }
    offsets = offsets or [sum(map(len, names[:i])) for i in range(len(names))]
    numbers = [*header.values(), 0, 0, *range(samples), *sum(extents, ()), *offsets]
    return struct.pack(f"={len(numbers)}Q", *numbers) + text


def root(path):
    status = os.stat(path)
    return {1: path, 2: status.st_dev, 3: status.st_ino}


def center_crop(size):
    return {1: "center_crop", 2: {1: size}}


class Connection:
    def __init__(self, daemon, greet=True):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(helpers.PATIENCE)
        self.socket.connect(daemon.socket)
        self.memory = {}  # by slot, and the tickets under None
        if greet:
            self.send({HELLO: {1: 1}})
            self.expect(WELCOME)

    def close(self):
        self.socket.close()

    def send_bytes(self, data, *fds):
        """Takes over the descriptors."""
        try:
            sent = socket.send_fds(self.socket, [data], fds) if fds else 0
            self.socket.sendall(data[sent:])
        except (BrokenPipeError, ConnectionResetError):
            pass  # the daemon may hang up as soon as it has seen enough
        finally:
            for fd in fds:
                os.close(fd)

    def send(self, message, *fds):
        self.send_bytes(frame(message, len(fds)), *fds)

    def receive(self):
        """The kind and the body of the next message, or None once the daemon has hung up."""
        try:
            header, fds, _, _ = socket.recv_fds(self.socket, 8, 4)
        except ConnectionResetError:
            return None
        if not header:
            return None
        size, count = struct.unpack("<II", header)
        assert count == len(fds)
        data = b""
        while len(data) < size:
            data += self.socket.recv(size - len(data))
        ((kind, (body,)),) = decode(data).items()
        body = decode(body)
        for fd in fds:
            if kind in (STREAM_OPENED, READY):
                self.memory[body.get(2, [0])[0] if kind == READY else None] = mmap.mmap(fd, 0)
            os.close(fd)
        return kind, body

    def expect(self, kind):
        answer = self.receive()
        assert answer and answer[0] == kind, answer
        return answer[1]

    def expect_failure(self, code, text):
        failure = self.expect(FAILURE)
        assert (failure[1], text.encode() in failure[2][0]) == ([code], True), failure
        if code == PROTOCOL:
            assert self.receive() is None
        return failure

    def ask_for_stream(self, path, fd, fields=None):
        """Batches of four, cropped to 8 x 8 in uint8, unless `fields` overrules that."""
        body = {1: root(path), 2: center_crop(8), 3: 4, 4: UINT8, **(fields or {})}
        self.send({OPEN_STREAM: body}, *([] if fd is None else [fd]))

    def open_stream(self, path, data, fields=None):
        self.ask_for_stream(path, memfd(data), fields)
        self.expect(STREAM_OPENED)

    def request(self, count, fields=None, *fds):
        self.send({REQUEST: {1: 1, 5: 1, 6: count, **(fields or {})}}, *fds)

    def claim(self):
        """The next Ready and its slot's bytes."""
        ready = self.expect(READY)
        slot = ready.get(2, [0])[0]
        assert struct.unpack_from("=Q", self.memory[None], 8 * slot) == (ready[3][0],)
        struct.pack_into("=Q", self.memory[None], 8 * slot, 0)
        return ready, self.memory[slot][:]
