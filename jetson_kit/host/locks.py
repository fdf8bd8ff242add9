"""Locks that the kernel releases when their holder dies, so none is ever stale."""

import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jetson_kit.errors import BusyError

_POLL_S = 0.02


@contextmanager
def hold(path: Path, busy: BusyError, *, wait_s: float = 0.5) -> Iterator[int]:
    """Hold the lock and give its descriptor, or raise `busy`.

    The default wait outlasts a `holder` call of another process.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
    try:
        deadline = time.monotonic() + wait_s
        while not _take(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise busy
            time.sleep(_POLL_S)
        name_holder(descriptor, os.getpid())
        yield descriptor
    finally:
        os.close(descriptor)


def name_holder(descriptor: int, pid: int) -> None:
    """Say which process answers for the lock, such as a child that inherited it."""
    os.pwrite(descriptor, f"{pid:<20}".encode(), 0)


def holder(path: Path) -> int | None:
    """The process that holds the lock now. A pid in a file that nobody locks means nothing."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        if _take(descriptor, fcntl.LOCK_SH):
            return None
        # A new holder writes its pid just after it takes the lock.
        time.sleep(_POLL_S / 4)
        named = os.read(descriptor, 20).strip()
        return int(named) if named.isdigit() else None
    finally:
        os.close(descriptor)


def kill_holder(path: Path) -> bool:
    """End the process group of a child that outlived us with its lock. Says whether one had."""
    pid = holder(path)
    if pid is None:
        return False
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)
    deadline = time.monotonic() + 10
    while holder(path) == pid and time.monotonic() < deadline:
        time.sleep(_POLL_S)
    return True


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
