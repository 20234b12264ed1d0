"""Real users for the tests of shared mode: a daemon that runs as one, and clients as others."""

import contextlib
import json
import os
import shutil
import signal
import socket

import pytest

import helpers
import wire

SERVICE, ALICE, BOB = 61000, 61001, 61002
VISION, SPEECH = 62001, 62002
GROUPS = {SERVICE: [], ALICE: [SPEECH + 1, VISION], BOB: [SPEECH]}


@contextlib.contextmanager
def acting_as(uid):
    """The daemon sees whoever a connection was made as. Python may not import meanwhile."""
    groups = os.getgroups()
    os.setgroups(GROUPS[uid])
    os.setegid(uid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


class Site:
    """A machine with three roots, of which `vision` is Alice's and `speech` is Bob's.

    All files are open to all, `secret` too, so that only the daemon stands in the way.
    """

    def __init__(self, top, start_daemon):
        if os.geteuid() != 0:
            pytest.skip("only root can act as other users")
        self._start_daemon = start_daemon
        self.top = top
        top.chmod(0o755)
        for seed, name in enumerate(["public", "vision", "speech", "secret"]):
            setattr(self, name, helpers.make_folder(top / name / "set", 6, seed=seed).parent)
        for name in "etc", "run/stoker", "state":
            (top / name).mkdir(parents=True)
        (top / "run").chmod(0o755)
        os.chown(top / "state", SERVICE, SERVICE)
        self.program = shutil.copy(helpers.program("stokerd"), top / "etc")
        self.file = top / "etc/stoker.conf"
        self.socket = top / "run/stoker/stoker.sock"
        self.configure()

    def configure(self, more="", vision=VISION):
        self.file.write_text(
            f"[root {self.public}]\ngroups = *\n[root {self.vision}]\ngroups = {vision}\n"
            f"[root {self.speech}]\ngroups = {SPEECH}\n{more}"
        )

    def start(self, popen=None, **options):
        """As systemd would: root listens, and hands the socket over."""
        self.socket.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.socket))
            listener.listen(4096)
            self.socket.chmod(0o666)
            fd = listener.fileno()
            launch = (
                f"exec 3<&{fd}; export LISTEN_PID=$$ LISTEN_FDS=1; "
                "[[ $WATCHDOG_USEC ]] && export WATCHDOG_PID=$$; "
                f'exec {self.program} "${{@:2}}"'
            )
            account = {"user": SERVICE, "group": SERVICE, "extra_groups": [], "pass_fds": [fd]}
            self.daemon = self._start_daemon(
                self.socket,
                cache_dir=self.top / "state",
                prefix=["bash", "--norc", "-c", launch, "bash"],
                popen={**account, "cwd": "/", **(popen or {})},
                **{"shared": True, "config": self.file, "threads": 2, **options},
            )
        return self.daemon

    def reload(self):
        """Returns what that logged."""
        before = len(self.daemon.log)
        self.daemon.process.send_signal(signal.SIGHUP)
        helpers.wait_until(
            lambda: any(end in self.daemon.log[before:] for end in ("reloaded", "keeping the")),
            "it has reloaded",
        )
        return self.daemon.log[before:]

    @contextlib.contextmanager
    def connection(self, uid, **options):
        with acting_as(uid):
            connection = wire.Connection(self.daemon, **options)
        with contextlib.closing(connection):
            yield connection

    def status_for(self, uid):
        with self.connection(uid) as connection:
            connection.send({wire.GET_STATUS: {}})
            return json.loads(connection.expect(wire.STATUS)[1][0])
