"""A socket on which a running daemon answers other commands of the same user.

It has no file (Linux's abstract namespace), so it outlasts a full disk and a deleted folder.
"""

import json
import os
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

Message = dict[str, Any]
Answer = Callable[[Message], Message]

_TIMEOUT_S = 2
_LONGEST_MESSAGE = 1 << 20
_CREDENTIALS = struct.Struct("iII")


@contextmanager
def answering(name: str, answer: Answer) -> Iterator[None]:
    with socket.socket(socket.AF_UNIX) as listener:
        # It stays with a daemon that becomes another program.
        listener.set_inheritable(True)
        # If another user holds the name, the daemon is still found by its lock.
        with suppress(OSError):
            listener.bind(f"\0{name}")
            listener.listen()
            threading.Thread(target=_accept, args=(listener, answer), daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)


def listener_pid(name: str) -> int | None:
    """The process that answers at this name, if it is this user's."""
    with suppress(OSError), _connected(name) as connection:
        pid, uid = _peer(connection)
        return pid if pid and uid == os.geteuid() else None
    return None


def ask(name: str, pid: int, request: Message) -> Message | None:
    """The reply of process `pid`, or None if it gives none."""
    with suppress(OSError, ValueError), _connected(name) as connection:
        if _peer(connection)[0] == pid:
            _send(connection, request)
            return _receive(connection)
    return None


def _accept(listener: socket.socket, answer: Answer) -> None:
    with suppress(OSError):
        while True:
            connection, _ = listener.accept()
            # No request, however wrong, may end the answering.
            with connection, suppress(Exception):
                if _peer(connection)[1] in (0, os.geteuid()):
                    connection.settimeout(_TIMEOUT_S)
                    _send(connection, answer(_receive(connection)))


@contextmanager
def _connected(name: str) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(_TIMEOUT_S)
        connection.connect(f"\0{name}")
        yield connection


def _peer(connection: socket.socket) -> tuple[int, int]:
    packed = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, uid, _ = _CREDENTIALS.unpack(packed)
    return pid, uid


def _send(connection: socket.socket, message: Message) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def _receive(connection: socket.socket) -> Message:
    with connection.makefile("rb") as stream:
        return dict(json.loads(stream.readline(_LONGEST_MESSAGE)))
