"""Locks that the kernel releases when their holder dies, so none is ever stale.

A lock's file holds the pid of its holder, and after it the record that the holder publishes.
"""

import fcntl
import json
import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jetson_kit.errors import BusyError

_POLL_S = 0.02
_PID_BYTES = 20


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
        os.ftruncate(descriptor, _PID_BYTES)
        name_holder(descriptor, os.getpid())
        yield descriptor
    finally:
        os.close(descriptor)


def name_holder(descriptor: int, pid: int) -> None:
    """Say which process answers for the lock, such as a child that inherited it."""
    os.pwrite(descriptor, f"{pid:<{_PID_BYTES}}".encode(), 0)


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
        named = os.read(descriptor, _PID_BYTES).strip()
        return int(named) if named.isdigit() else None
    finally:
        os.close(descriptor)


def publish(descriptor: int, record: Mapping[str, Any]) -> None:
    """Tell other commands about the holder. In place and without fsync, to spare an SD card."""
    text = json.dumps(record).encode()
    # A full disk must not end a process that works.
    with suppress(OSError):
        os.pwrite(descriptor, text, _PID_BYTES)
        os.ftruncate(descriptor, _PID_BYTES + len(text))


def published(path: Path) -> dict[str, Any] | None:
    """The record of the process that holds the lock now, if it has published one."""
    return last_published(path) if holder(path) else None


def last_published(path: Path) -> dict[str, Any] | None:
    """The record stays until the next holder comes, and so shows what a killed process was."""
    # A read can meet a write half way.
    for _ in range(5):
        with suppress(OSError, ValueError):
            text = path.read_bytes()[_PID_BYTES:]
            return dict(json.loads(text)) if text else None
        time.sleep(_POLL_S / 2)
    return None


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
