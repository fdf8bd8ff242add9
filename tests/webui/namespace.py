"""A network namespace of the test's own, with a LAN address and no way out."""

import ctypes
import os
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from tests.testbed.support import program, require, run_checked

LAN_ADDRESS = "192.168.77.2"
_CLONE_NEWNET = 0x40000000


@contextmanager
def private_network(engine_url, lan=True):
    """Move this thread, and so what it starts, inside. The engine keeps its loopback URL there."""
    ip, libc = program("ip"), ctypes.CDLL(None)
    engine = ("127.0.0.1", urlsplit(engine_url).port)
    with ThreadPoolExecutor(1) as outside, open("/proc/thread-self/ns/net") as original:
        # Its thread starts now, and so stays outside.
        outside.submit(os.getpid).result()
        require(libc.unshare(_CLONE_NEWNET) == 0, "needs root, for a network namespace")
        try:
            for command in (
                "link add lan0 type veth peer name lan1",
                f"address add {LAN_ADDRESS}/24 dev lan0",
                *(f"link set {name} up" for name in ("lo", "lan0", "lan1")),
                # Chromium takes its addresses from the default route.
                "route add default dev lan0",
            ):
                if lan or "lan" not in command:
                    run_checked(ip, *command.split())
            with socket.create_server(engine) as door:
                outside.submit(_relay, door, engine)
                try:
                    yield
                finally:
                    door.shutdown(socket.SHUT_RDWR)
        finally:
            assert libc.setns(original.fileno(), _CLONE_NEWNET) == 0


def _relay(door, engine):
    with suppress(OSError):
        while True:
            threading.Thread(target=_pump, args=[door.accept()[0], engine], daemon=True).start()


def _pump(client, engine):
    with suppress(OSError), client, socket.create_connection(engine) as server:
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (chunk := source.recv(65536)):
                return
            (server if source is client else client).sendall(chunk)
