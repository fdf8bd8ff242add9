"""The one way to start a thread of a watch, so that none can die unnoticed."""

import queue
import threading
import weakref
from collections.abc import Callable
from typing import Any

told_of_deaths: "weakref.WeakSet[queue.SimpleQueue[Any]]" = weakref.WeakSet()
"""Each of these gets the error of any thread that dies."""


def start_thread(work: Callable[[], None], name: str) -> threading.Thread:
    """If `work` raises, the running watch ends with that error.

    It is a daemon, so that a server or a camera that hangs cannot keep the process alive.
    """

    def guarded() -> None:
        try:
            work()
        except Exception as error:
            if not told_of_deaths:
                raise
            for inbox in list(told_of_deaths):
                inbox.put(error)

    thread = threading.Thread(target=guarded, name=name, daemon=True)
    thread.start()
    return thread
