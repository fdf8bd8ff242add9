"""Reading the end of a log that is still being written and rotated."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path


def tail(path: Path, count: int | None, keep_following: Callable[[], bool]) -> Iterator[str]:
    while True:
        with path.open(errors="replace") as log:
            yield from deque(log, maxlen=count)
            identity, count = _identity(path), None
            while True:
                following, replaced = keep_following(), _identity(path) not in (identity, None)
                yield from log
                if not following:
                    return
                if replaced:
                    break
                time.sleep(0.2)


def _identity(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_ino
    return None
