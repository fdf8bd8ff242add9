"""The certificate and the password of --lan. A child process fetches them.

Certificates take a library of 8 MiB, which would stay in the dashboard's memory for good.
"""

import pickle
import subprocess
import sys

from jetson_kit.errors import HostError, KitError
from jetson_kit.events import Emit, Event
from jetson_kit.host.children import python_module
from jetson_kit.host.home import Home


def protection(home: Home, host: str, port: int, emit: Emit) -> tuple[str, str, str]:
    """The address to open, the certificate and the password."""
    asked = pickle.dumps((home, host, port))
    done = subprocess.run(python_module(__name__), input=asked, capture_output=True, check=False)
    if done.returncode:
        raise HostError(
            "The page's certificate could not be made.",
            evidence=done.stderr.decode(errors="replace").splitlines()[-1:],
            next_step="jetson-cosmos doctor",
        )
    events, found = pickle.loads(done.stdout)
    if isinstance(found, KitError):
        raise found
    for event in events:
        emit(event)
    url, pem, password = found
    return url, pem, password


def _answer() -> object:
    from jetson_kit.pages.lan import protect

    events: list[Event] = []
    home, host, port = pickle.load(sys.stdin.buffer)
    try:
        safe = protect(home, host, port, events.append)
    except KitError as error:
        return events, error
    return events, (safe.url, safe.tls_pem, safe.password)


if __name__ == "__main__":
    pickle.dump(_answer(), sys.stdout.buffer)
