"""Whatever comes over the socket gets an answer that names the cause, and the daemon serves on."""

import contextlib
import fcntl
import json
import os
import random
import resource
import socket
import struct
import threading

import psutil
import pytest

import helpers
import stoker
import wire
from stoker import ops
from wire import ARGUMENT, DATASET, PROTOCOL, UNSUPPORTED


@pytest.fixture
def connect(daemon, folder):
    """Makes connections beside a trainer, which is in mid-epoch and must notice nothing."""
    steps = [ops.RandomResizedCrop(16)]
    loader = stoker.Loader(stoker.ImageFolder(folder), steps, batch_size=2, shuffle=True)
    with loader, contextlib.ExitStack() as stack:
        expected = helpers.digest(loader)
        loader.set_epoch(0)
        batches = iter(loader)
        first = next(batches)
        yield lambda greet=True: stack.enter_context(
            contextlib.closing(wire.Connection(daemon, greet))
        )
        assert daemon.process.poll() is None, daemon.log
        assert helpers.digest([first, *batches]) == expected


@pytest.fixture
def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*.jpg"))


@pytest.fixture
def streaming(connect, folder, names):
    """Makes connections with an open stream."""

    def make():
        connection = connect()
        connection.open_stream(folder, wire.listing(names))
        return connection

    return make


def null():
    return os.open(os.devnull, os.O_RDONLY)


def middle(path):
    image = helpers.decode(path)
    left, top = (round((side - 8) / 2) for side in image.size)
    return image.crop((left, top, left + 8, top + 8)).tobytes()


# ---- Frames ----


def test_garbage(connect, daemon):
    for greet in False, True:
        for data, cause in [
            (b"GET / HTTP/1.1\r\n\r\n", "over the limit"),
            (struct.pack("<II", 4 * 2**20 + 1, 0), "4194305 bytes is over the limit of 4194304"),
            (struct.pack("<II", 2**32 - 1, 0), "over the limit"),
            (wire.frame(b"\xff" * 20), "20 bytes is not a Stoker message"),
            (wire.frame(b"\xff" * 4 * 2**20), "4194304 bytes is not a Stoker message"),
            (wire.frame(b"\x0a\x7f"), "not a Stoker message"),
        ]:
            connection = connect(greet)
            connection.send_bytes(data)
            connection.expect_failure(PROTOCOL, cause)
    helpers.wait_until(lambda: "not a Stoker message" in daemon.log, "the cause is logged")


def test_messages_with_changed_bytes(connect, folder, names):
    steps = [
        {1: "random_resized_crop", 2: {1: [9, 12], 2: [0.1, 0.9], 3: [0.5, 2.0], 4: 2}},
        {1: "random_crop", 2: {1: 7, 2: [1, 2], 3: 1, 4: 5, 5: 2}},
        {1: "random_apply", 2: {1: {1: "resize", 2: {1: 6, 2: 3, 3: 9}}, 2: 0.5}},
        {1: "normalize", 2: {1: 0.5, 2: 0.25}},
    ]
    messages = [
        wire.encode({wire.OPEN_STREAM: {1: wire.root(folder), 2: steps, 3: 3, 4: 2, 5: 1, 6: 1}}),
        wire.encode({wire.REQUEST: {1: 1, 2: 300, 3: 2, 4: 1, 5: 2, 6: 9, 7: 1}}),
        wire.encode({wire.RELEASE: {1: 1, 2: 1}}),
    ]
    generator, kinds = random.Random(1), set()
    for _ in range(300):
        changed = [bytearray(message) for message in messages]
        for _ in range(generator.randint(1, 2)):
            message = generator.choices(changed, [6, 3, 1])[0]
            message[generator.randrange(1, len(message))] = generator.randrange(128)
        connection = connect()
        connection.send(bytes(changed[0]), wire.memfd(wire.listing(names)))
        kind, _ = connection.receive()
        if kind == wire.STREAM_OPENED:
            connection.send_bytes(wire.frame(changed[1]) + wire.frame({wire.GET_STATUS: {}}))
            kinds.add(connection.receive()[0])
            connection.send(bytes(changed[2]))
        kinds.add(kind)
        connection.close()
    assert kinds >= {wire.FAILURE, wire.STREAM_OPENED, wire.STATUS}


def test_a_frame_may_come_byte_by_byte_or_never_end(connect):
    connect().send_bytes(struct.pack("<II", 4 * 2**20, 0) + b"unfinished")
    connect(greet=False).send_bytes(b"\x01")
    connection, other = connect(greet=False), connect()
    for byte in wire.frame({wire.HELLO: {1: 1}}):
        connection.send_bytes(bytes([byte]))
        other.send({wire.GET_STATUS: {}})  # its answer shows that the loop has had a turn
        other.expect(wire.STATUS)
    connection.expect(wire.WELCOME)


def test_a_client_that_never_reads_is_not_listened_to(connect, daemon):
    connection = connect()
    connection.socket.setblocking(False)
    question, sent = wire.frame({wire.GET_STATUS: {}}), 0
    for _ in range(2):
        with pytest.raises(BlockingIOError):  # noqa: PT012
            while sent < 10**6:
                sent += connection.socket.send(question * 100) // len(question)
        assert daemon.status()["pid"] == daemon.pid
    connection.socket.settimeout(helpers.PATIENCE)
    for _ in range(500):
        connection.expect(wire.STATUS)


def test_questions_sent_together_are_all_answered(streaming):
    """Their answers fill the socket, and batches that are offered meanwhile empty the queue."""
    connection = streaming()
    request = wire.frame({wire.REQUEST: {1: 1, 5: 1, 6: 16}})
    connection.send_bytes((request + wire.frame({wire.GET_STATUS: {}}) * 50) * 20)
    received = b""
    while received.count(b"uptime_seconds") < 1000:
        received += connection.socket.recv(2**20)


# ---- Order ----


def test_the_greeting(connect, daemon):
    connection = connect(greet=False)
    connection.send({wire.HELLO: {1: 99, 2: b"\xff" * 4096}})
    welcome = connection.expect(wire.WELCOME)
    assert welcome == {1: [1], 2: [stoker.__version__.encode()], 3: [daemon.pid]}
    for greet, message, cause in [
        (False, {wire.HELLO: {}}, "no version"),
        (False, {wire.STOP: {}}, "Hello must come first"),
        (False, {}, "Hello must come first"),
        (True, {wire.HELLO: {1: 1}}, "only once"),
        (True, {wire.REQUEST: {1: 1, 5: 1, 6: 1}}, "no stream is open"),
        (True, {wire.RELEASE: {}}, "no stream is open"),
    ]:
        connection = connect(greet)
        connection.send(message)
        connection.expect_failure(PROTOCOL, cause)


def test_a_stream_comes_once_and_before_its_requests(connect, streaming, folder, names):
    connection = streaming()
    connection.ask_for_stream(folder, wire.memfd(wire.listing(names)))
    connection.expect_failure(PROTOCOL, "only one stream")

    connection = connect()
    opening = wire.frame({wire.OPEN_STREAM: {1: wire.root(folder), 3: 1}}, 1)
    early = wire.frame({wire.REQUEST: {1: 1, 5: 1, 6: 1}})
    connection.send_bytes(opening + early, wire.memfd(wire.listing(names)))
    connection.expect_failure(PROTOCOL, "no stream is open")

    connection = streaming()
    connection.request(4, {1: 0})
    connection.expect_failure(PROTOCOL, "no id")

    connection = connect()
    connection.send_bytes(2 * wire.frame({wire.LIST_FOLDER: {1: wire.root(folder)}}))
    connection.expect_failure(PROTOCOL, "one folder at a time")


def test_leaving_at_any_moment(connect, streaming, folder, names):
    for _ in range(20):
        connection = connect()
        connection.send({wire.LIST_FOLDER: {1: wire.root(folder)}})
        connection.ask_for_stream(folder, wire.memfd(wire.listing(names)))
        connection.close()
        connection = streaming()
        for number in range(1, 5):
            connection.request(50, {1: number})
        connection.close()


def test_wrong_slots(streaming):
    for slot in 0, 63, 64, 2**32 - 1:
        connection = streaming()
        connection.send({wire.RELEASE: {1: slot}})
        connection.expect_failure(PROTOCOL, f"slot {slot} was released but is not lent")

    owner, stranger = streaming(), streaming()
    owner.request(4)
    ready, pixels = owner.claim()
    release = {wire.RELEASE: {1: ready.get(2, [0])}}
    stranger.send(release)
    stranger.expect_failure(PROTOCOL, "not lent")
    owner.request(4, {1: 2, 4: 20})
    assert owner.claim()[0].get(2) != ready.get(2)
    assert owner.memory[0][:] == pixels
    owner.send_bytes(2 * wire.frame(release))
    owner.expect_failure(PROTOCOL, "not lent")


# ---- Descriptors ----


def test_stray_and_missing_descriptors(connect):
    status = {wire.GET_STATUS: {}}
    for declared, sent, cause in [(1, 0, "declares 1 descriptors, but 0 came"), (5, 4, "declares")]:
        connection = connect()
        connection.send_bytes(wire.frame(status, declared), *(null() for _ in range(sent)))
        connection.expect_failure(PROTOCOL, cause)

    connection = connect()
    connection.send_bytes(wire.frame(status), null())
    connection.expect(wire.STATUS)
    connection.expect_failure(PROTOCOL, "no frame declares")

    connection = connect()
    connection.send_bytes(struct.pack("<II", 100, 0))
    for _ in range(3):
        connection.send_bytes(b"x", *(null() for _ in range(4)))
    connection.expect_failure(PROTOCOL, "more descriptors came than the frames declare")

    connection = connect()
    connection.send(status, *(null() for _ in range(20)))
    connection.expect_failure(wire.SYSTEM, "too many were sent")


def test_descriptors_that_a_message_does_not_need_are_closed(connect):
    reading, writing = os.pipe()
    connection = connect()
    connection.send({wire.GET_STATUS: {}}, null(), writing)
    connection.expect(wire.STATUS)
    with open(reading, "rb") as pipe:
        assert pipe.read() == b""


def test_a_listing_must_be_sealed(connect, folder, names, tmp_path):
    data = wire.listing(names)
    (tmp_path / "file").write_bytes(data)
    for fd in [
        None,
        null(),
        os.open(tmp_path / "file", os.O_RDONLY),
        wire.memfd(b""),
        wire.memfd(data, 0),
        wire.memfd(data, wire.FIXED_SIZE),
        wire.memfd(data, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW),
    ]:
        connection = connect()
        connection.ask_for_stream(folder, fd)
        connection.expect_failure(PROTOCOL, "lacks the sealed memfd")


def test_a_client_cannot_resize_its_slots_or_tickets(connect, folder, names):
    connection = connect()
    connection.open_stream(folder, wire.listing(names))
    connection.request(4)
    connection.claim()
    for memory in connection.memory.values():
        with pytest.raises(PermissionError):
            memory.resize(8)


# ---- Listings and orders ----


def test_malformed_listings(connect, folder, names):
    good = wire.listing(names)
    for data in [
        good[:10],
        good[:-1],
        good + b"\0",
        good[:-1] + b"x",
        wire.listing([]),
        wire.listing(names, magic=1),
        wire.listing(names, files=len(names) - 1, classes=1),
        wire.listing(names, classes=2**61),
        wire.listing(names, samples=2**61 + len(names), files=2**61 + len(names)),
        wire.listing(names, text_size=2**64 - 1),
        wire.listing(names, ranges=1),
        wire.listing(names, stamps=1),
        wire.listing(names, memory_size=2**64 - 8, classes=1),
    ]:
        connection = connect()
        connection.ask_for_stream(folder, wire.memfd(data))
        connection.expect_failure(PROTOCOL, "listing is malformed")


def bad_samples(ready):
    found = map(wire.decode, ready.get(7, []))
    return {each.get(1, [0])[0]: each[2][0].decode() for each in found}


def test_entries_that_point_outside_the_listing_are_bad_samples(connect, folder, names):
    connection = connect()
    extents = [(file, 0, wire.WHOLE_FILE) for file in (0, 1, 2, 2**63)]
    connection.open_stream(folder, wire.listing(names[:2], extents, offsets=[0, 2**40]))
    connection.request(4)
    ready, pixels = connection.claim()
    assert set(bad_samples(ready)) == {1, 2, 3}
    assert pixels[: 4 * 192] == 4 * middle(folder / names[0])


@pytest.mark.parametrize("io", ["auto", "pread"])
def test_samples_are_ranges_of_files(start_daemon, folder, names, tmp_path, io):
    daemon = start_daemon(io=io)
    files = [(folder / name).read_bytes() for name in names[:3]]
    (tmp_path / "shard").write_bytes(b"header" + b"".join(files))
    sizes = [len(data) for data in files]
    starts = [6 + sum(sizes[:i]) for i in range(4)]
    good = [
        ((0, starts[1], sizes[1]), 1),
        ((0, starts[0], sizes[0]), 0),
        ((0, starts[2], wire.WHOLE_FILE), 2),
        ((1, 0, wire.WHOLE_FILE), 3),
    ]
    bad = [
        ((0, starts[2], sizes[2] + 1), "ends before the sample does"),
        ((0, starts[3] + 1, wire.WHOLE_FILE), "ends before the sample does"),
        ((0, 2**64 - 2, 8), "ends before the sample does"),
        ((0, starts[0], sizes[0] - 100), "ends early"),  # although the rest lies right behind it
        ((0, starts[1], 0), "empty"),
        ((0, 0, sizes[0]), "not an image"),
    ]
    listing = wire.listing(["shard", folder / names[3]], [extent for extent, _ in good + bad])
    with contextlib.closing(wire.Connection(daemon)) as connection:
        connection.open_stream(tmp_path, listing, {3: 10})
        for number in 1, 2:
            connection.request(10, {1: number})
            ready, pixels = connection.claim()
            assert pixels[: 4 * 192] == b"".join(middle(folder / names[i]) for _, i in good)
            causes = bad_samples(ready)
            assert sorted(causes) == list(range(4, 10))
            for index, (_, cause) in enumerate(bad, 4):
                assert cause in causes[index]


def order(indices, sizes=(), **options):
    return wire.memfd(struct.pack(f"={len(indices)}q{len(sizes)}I", *indices, *sizes), **options)


def test_malformed_requests_spare_the_stream(streaming, folder, names):
    connection = streaming()
    for number, (count, fields, fds, cause) in enumerate(
        [
            (4, {3: 2**32}, [], "epoch 4294967296 is over the limit"),
            (4, {5: 0}, [], "positions must rise"),
            (2, {4: 2**48 - 1}, [], "stay below 2^48"),
            (2**63, {5: 4}, [], "stay below 2^48"),
            (4, {9: 1}, [], "more batches than given samples"),
            (3, {8: 1}, [order([0, 1])], "does not have the stated size"),
            (2, {8: 1}, [order([0, 50])], "index 50 is outside the dataset's 50 samples"),
            (2, {8: 1}, [order([-1, 0])], "index -1 is outside"),
            (2, {8: 1, 9: 2}, [order([0, 1], [0, 2])], "given batch sizes"),
            (2, {8: 1, 9: 1}, [order([0, 1], [3])], "given batch sizes"),
        ],
        1,
    ):
        connection.request(count, {1: number, **fields}, *fds)
        assert connection.expect_failure(ARGUMENT, cause)[3] == [number]

    connection.request(3, {1: 20, 8: 1, 9: 1}, order([7, 7, 7], [2]))
    assert connection.claim()[1][: 2 * 192] == 2 * middle(folder / names[7])
    connection.expect_failure(ARGUMENT, "add up to the order's length")


def test_an_order_must_be_sealed(streaming):
    for fds in [], [order([0, 1], seals=wire.FIXED_SIZE)]:
        connection = streaming()
        connection.request(2, {8: 1}, *fds)
        connection.expect_failure(PROTOCOL, "lacks the sealed memfd")


# ---- What a newer client might send ----


def test_what_is_unknown_is_refused_by_name(connect, folder, names):
    nested = wire.center_crop(8)
    for _ in range(100):
        nested = {1: "compose", 2: {1: nested}}
    for fields, code, cause in [
        ({2: {1: "solarize_more", 2: {}}}, UNSUPPORTED, 'unknown operation "solarize_more"'),
        ({2: {1: "center_crop", 2: {1: 8, 77: 1}}}, UNSUPPORTED, "unknown field 77 of CenterCrop"),
        ({2: {1: "resize", 2: {1: 8, 2: 40}}}, UNSUPPORTED, "Resize: unknown interpolation 40"),
        ({2: {1: "RandomCrop", 2: {1: 8, 5: -1}}}, UNSUPPORTED, "unknown padding_mode -1"),
        ({2: {1: "compose", 2: {1: {1: "resize", 9: 1}}}}, UNSUPPORTED, "field 9 of Operation"),
        ({2: {1: "resize", 2: b"\xff"}}, ARGUMENT, "the parameters of Resize are malformed"),
        ({2: nested}, ARGUMENT, "steps lie at most 16 deep"),
        ({999: 1}, UNSUPPORTED, "unknown field 999 of OpenStream"),
        ({4: 40}, UNSUPPORTED, "unknown dtype 40"),
        ({5: 40}, UNSUPPORTED, "unknown layout 40"),
        ({4: 4}, ARGUMENT, "images are float16"),
        ({3: 0}, ARGUMENT, "batch_size must be 1 to 65536"),
        ({3: 2**32 - 1}, ARGUMENT, "batch_size must be 1 to 65536"),
        ({2: [wire.center_crop(8)] * 1025}, ARGUMENT, "at most 1024 steps"),
        ({2: {1: "random_apply", 2: {2: float("nan")}}}, ARGUMENT, "p must be between 0 and 1"),
    ]:
        connection = connect()
        connection.ask_for_stream(folder, wire.memfd(wire.listing(names)), fields)
        connection.expect_failure(code, cause)


def test_a_message_of_empty_steps_is_not_unpacked_whole(connect, folder, names):
    """Each would grow from two bytes to about a hundred."""
    count = 2_000_000
    connection = connect()
    connection.send({wire.OPEN_STREAM: b"\x12\0" * count})
    connection.expect_failure(PROTOCOL, "has too many parts to unpack in 16 MiB")
    connection = connect()
    fields = {2: {1: "compose", 2: b"\x0a\0" * count}}
    connection.ask_for_stream(folder, wire.memfd(wire.listing(names)), fields)
    connection.expect_failure(ARGUMENT, "Compose have too many parts to unpack in 16 MiB")


def test_an_unknown_field_of_a_request_is_refused(streaming):
    """It might have changed the order."""
    connection = streaming()
    connection.request(4, {999: 1})
    connection.expect_failure(UNSUPPORTED, "unknown field 999 of Request")


def test_an_unknown_field_of_any_other_task_is_refused(connect, folder):
    """It might have narrowed what is listed, cleared or stopped."""
    connection = connect()
    for kind, name, body in [
        (wire.LIST_FOLDER, "ListFolder", {1: wire.root(folder)}),
        (wire.LIST_SHARDS, "ListShards", {1: wire.root(folder), 2: "a.tar\0"}),
        (8, "BuildIndex", {1: wire.root(folder)}),
        (12, "CheckDataset", {1: wire.root(folder)}),
        (13, "ListCaches", {1: 1}),
        (wire.STOP, "Stop", {}),
    ]:
        connection.send({kind: {**body, 999: 1}})
        connection.expect_failure(UNSUPPORTED, f"unknown field 999 of {name}")


@pytest.mark.usefixtures("unsanitized")
def test_a_message_that_finds_no_memory_is_not_called_malformed(daemon):
    steps = wire.encode({2: {}}) * 2_000_000  # each takes 2 bytes here, and over 100 unpacked
    data = wire.varint(wire.OPEN_STREAM << 3 | 2) + wire.varint(len(steps)) + steps
    usual = resource.prlimit(daemon.pid, resource.RLIMIT_DATA)
    with contextlib.closing(wire.Connection(daemon)) as connection:
        # Room for the frame, and for less than the 16 MiB at which unpacking stops by itself.
        tight = psutil.Process(daemon.pid).memory_info().data + (12 << 20)
        resource.prlimit(daemon.pid, resource.RLIMIT_DATA, (tight, usual[1]))
        connection.send(data)
        connection.expect_failure(wire.MEMORY, "out of memory for a message")
    resource.prlimit(daemon.pid, resource.RLIMIT_DATA, usual)
    assert daemon.status()["pid"] == daemon.pid


def test_an_unknown_message_spares_the_connection(connect, daemon):
    connection = connect()
    connection.send({999: {}})
    connection.expect_failure(UNSUPPORTED, "does not know message 999")
    connection.send({wire.GET_STATUS: {}})
    assert json.loads(connection.expect(wire.STATUS)[1][0])["pid"] == daemon.pid


# ---- Identities ----


def test_a_root_must_be_the_folder_that_the_client_sees(connect, folder, names):
    right = wire.root(folder)
    for root, code, cause in [
        ({**right, 3: right[3] + 1}, DATASET, "the daemon sees another folder there"),
        ({**right, 2: right[2] + 1}, DATASET, "the daemon sees another folder there"),
        ({**right, 1: folder / "absent"}, DATASET, "No such file"),
        ({**right, 1: "relative"}, ARGUMENT, "absolute path"),
        ({**right, 1: f"{folder}\0more"}, ARGUMENT, "absolute path"),
        ({**right, 1: "/" * 5000}, ARGUMENT, "absolute path"),
        ([], ARGUMENT, "absolute path"),
    ]:
        connection = connect()
        connection.send({wire.LIST_FOLDER: {1: root}})
        connection.expect_failure(code, cause)
        connection.ask_for_stream(folder, wire.memfd(wire.listing(names)), {1: root})
        connection.expect_failure(code, cause)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_is_refused_even_if_the_socket_is_open_to_all(daemon, private_dir):
    assert os.stat(daemon.socket).st_mode & 0o777 == 0o600
    os.chmod(daemon.socket, 0o666)
    private_dir.chmod(0o755)
    code = """
        import os, sys, stoker, wire, types
        os.seteuid(65534)
        connection = wire.Connection(types.SimpleNamespace(socket=sys.argv[1]), greet=False)
        connection.send_bytes(wire.frame({wire.HELLO: {1: 1}}) + wire.frame({wire.STOP: {}}))
        connection.expect_failure(wire.DAEMON, "serves only user 0, not user 65534")
        assert connection.receive() is None
        try:
            stoker.ImageFolder(os.path.dirname(sys.argv[1]))
        except stoker.DaemonError as error:
            print(error)
    """
    output = helpers.run_python(code, daemon.socket, cwd=os.path.dirname(__file__))
    assert "serves only user 0, not user 65534" in output
    assert daemon.status()["pid"] == daemon.pid


# ---- The client, against something that is no daemon ----


@pytest.mark.parametrize(
    ("answer", "kind", "cause"),
    [
        (b"SSH-2.0-OpenSSH\r\n", stoker.ProtocolError, "over the limit"),
        (wire.frame(b"\xff" * 9), stoker.ProtocolError, "not a Stoker daemon"),
        (wire.frame({wire.LISTING: {}}), stoker.ProtocolError, "sealed memfd"),
        (wire.frame({wire.READY: {2: 64}}), stoker.ProtocolError, "slot 64"),
        (wire.frame({wire.FAILURE: {1: 99, 2: "go away"}}), stoker.DaemonError, "go away"),
        (b"", stoker.DaemonError, "times without an answer"),
    ],
    ids=["banner", "garbage", "no-memfd", "slot", "new-error", "silence"],
)
def test_the_client_checks_what_it_is_sent(folder, answer, kind, cause):
    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    connection.recv(4096)
                    connection.sendall(answer)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(os.environ["STOKER_SOCKET"])
        listener.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            with pytest.raises(kind, match=cause):
                stoker.ImageFolder(folder)
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
