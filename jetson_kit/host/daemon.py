"""The kit's long-running processes, at most one of each name for a home."""

import hashlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.engines.secret_flags import secret_variables, with_variables
from jetson_kit.errors import BusyError, HostError
from jetson_kit.host import control, locks
from jetson_kit.host.children import python_module
from jetson_kit.host.home import Home
from jetson_kit.host.logout import logout_warning
from jetson_kit.host.signals import HungUp

_DETACHED_MARK = "_JETSON_COSMOS_DETACHED"
_POLL_S = 0.05
_YES = b"yes"
_SWITCH = ("jetson-cosmos switch MODEL, to change its model",)


def is_detached() -> bool:
    """Whether this process is the background half of a `--detach`."""
    return _DETACHED_MARK in os.environ


def confirm_through_starter(question: str) -> bool:
    """For the background half: has the command that waits for it ask. No, once that has left."""
    from multiprocessing.connection import Connection

    with suppress(OSError, EOFError), Connection(os.dup(0)) as starter:
        starter.send_bytes(question.encode())
        return starter.recv_bytes() == _YES
    return False


@dataclass(frozen=True)
class Daemon:
    home: Home
    name: str
    """Such as server, webui, tune or batch."""

    @property
    def record_file(self) -> Path:
        return self.home.state / f"{self.name}.json"

    @property
    def log_file(self) -> Path:
        return self.home.state / f"{self.name}.log"

    @property
    def _lock_file(self) -> Path:
        return self.home.state / f"{self.name}.lock"

    @property
    def _socket_name(self) -> str:
        place = hashlib.sha256(os.fsencode(self._lock_file.resolve())).hexdigest()[:24]
        return f"jetson-cosmos-{place}"

    def pid(self) -> int | None:
        """By its lock, or by its socket if somebody has deleted the lock's file."""
        return locks.holder(self._lock_file) or control.listener_pid(self._socket_name)

    def published(self) -> control.Message | None:
        return locks.published(self._lock_file)

    def ask(self, pid: int, request: control.Message) -> control.Message | None:
        return control.ask(self._socket_name, pid, request)

    @contextmanager
    def claim(self, answer: control.Answer = lambda request: {}) -> Iterator[int]:
        """Be this daemon for as long as the block runs. Gives the lock, for `locks.publish`."""
        with locks.hold(self._lock_file, self._busy()) as lock:
            if control.listener_pid(self._socket_name):
                raise self._busy()
            with control.answering(self._socket_name, answer):
                yield lock

    def stop(self, timeout_s: float = 60) -> bool:
        """End the process and wait for it. Returns whether one was running."""
        pid = self.pid()
        if pid is None:
            return False
        for ending, wait_s in ((signal.SIGTERM, timeout_s), (signal.SIGKILL, 10)):
            try:
                os.kill(pid, ending)
            except ProcessLookupError:
                break
            except PermissionError as error:
                raise HostError(
                    f"The {self.name} (pid {pid}) belongs to another user.",
                    next_step="run jetson-cosmos stop as that user",
                ) from error
            deadline = time.monotonic() + wait_s
            while self.pid() == pid and time.monotonic() < deadline:
                time.sleep(_POLL_S)
            if self.pid() != pid:
                break
        return True

    def detach(
        self,
        args: Sequence[str],
        is_ready: Callable[[int], bool],
        relay: Callable[[str], None],
        confirm: Callable[[str], bool] = lambda question: False,
    ) -> int:
        """Run `jetson-cosmos ARGS` in the background, relaying its output until `is_ready(pid)`.

        Returns 0 then, or its exit code if it ended first. Ctrl-C before that stops it.
        Meanwhile `confirm` answers its questions, which come over its standard input.
        """
        from multiprocessing.connection import Pipe

        if self.pid() is not None:
            raise self._busy()
        self.home.state.mkdir(parents=True, exist_ok=True)
        variables = secret_variables(args) | {_DETACHED_MARK: "1", "PYTHONUNBUFFERED": "1"}
        with suppress(FileNotFoundError):
            self.log_file.replace(self.log_file.with_suffix(".log.1"))
        ours, theirs = Pipe()
        with ours, self.log_file.open("ab") as output, self.log_file.open(errors="replace") as log:

            def attend() -> None:
                # What it wrote before a question is shown before that question.
                asks = ours.poll()
                relay(log.read())
                if asks:
                    with suppress(EOFError, ConnectionError):
                        ours.send_bytes(_YES if confirm(ours.recv_bytes().decode()) else b"no")

            child = subprocess.Popen(
                [*python_module("jetson_kit"), *with_variables(args)],
                stdin=theirs.fileno(),
                stdout=output,
                stderr=output,
                env={**os.environ, **variables},
                start_new_session=True,
            )
            theirs.close()
            try:
                return self._wait(child, attend, is_ready, relay)
            except HungUp:
                # A start takes minutes, and a dropped SSH connection must not undo it.
                raise
            except KeyboardInterrupt:
                child.terminate()
                child.wait()
                raise

    def _wait(
        self,
        child: "subprocess.Popen[bytes]",
        attend: Callable[[], None],
        is_ready: Callable[[int], bool],
        relay: Callable[[str], None],
    ) -> int:
        disk_was_full = False
        while True:
            code = child.poll()
            ready = code is None and is_ready(child.pid)
            attend()
            if not disk_was_full and (disk_was_full := self._disk_is_full()):
                relay(f"Warning: The disk of {self.log_file} is full, so messages are lost.\n")
            if ready:
                if warning := logout_warning(self.name):
                    relay(f"Warning: {warning}\n")
                return 0
            if code is not None and disk_was_full:
                raise HostError(
                    f"The {self.name} process ended, and the full disk has no room for its error.",
                    next_step="free some space, or run the command without --detach",
                )
            if code is not None:
                return code if code > 0 else 1
            time.sleep(_POLL_S)

    def _disk_is_full(self) -> bool:
        with suppress(OSError):
            disk = os.statvfs(self.home.state)
            return not (disk.f_bavail if os.geteuid() else disk.f_bfree)
        return False

    def _busy(self) -> BusyError:
        return BusyError(
            f"The {self.name} process is already running.",
            next_step="jetson-cosmos status",
            alternatives=["jetson-cosmos stop", *(_SWITCH if self.name == "server" else ())],
        )
