"""The one way to start a thread of a watch, so that none can die unnoticed."""

import threading
from collections.abc import Callable

_waiting: list[Callable[[Exception], None]] = []


def start_thread(work: Callable[[], None], name: str) -> threading.Thread:
    """If `work` raises, the running watch ends with that error.

    It is a daemon, so that a server or a camera that hangs cannot keep the process alive.
    """

    def guarded() -> None:
        try:
            work()
        except Exception as error:
            if not _waiting:
                raise
            for tell in list(_waiting):
                tell(error)

    thread = threading.Thread(target=guarded, name=name, daemon=True)
    thread.start()
    return thread


def on_thread_death(tell: Callable[[Exception], None]) -> Callable[[], None]:
    """Call `tell` with the error of any thread that dies. Gives the function that ends this."""
    _waiting.append(tell)
    return lambda: _waiting.remove(tell)
