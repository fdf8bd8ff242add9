import time

from jetson_kit.events import Emit, Progress

_EVERY_S = 0.1


class Meter:
    """Progress in bytes, at a pace that a terminal can follow. Only `finish` reaches the total."""

    def __init__(self, task: str, total: int, emit: Emit) -> None:
        self._task, self._total, self._emit = task, total, emit
        self._next_at = 0.0

    def show(self, done: int) -> None:
        if (now := time.monotonic()) >= self._next_at:
            self._next_at = now + _EVERY_S
            self._emit(Progress(self._task, max(0, min(done, self._total - 1)), self._total))

    def finish(self) -> None:
        self._emit(Progress(self._task, self._total, self._total))
