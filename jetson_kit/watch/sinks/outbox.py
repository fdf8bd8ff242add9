"""Events that wait for delivery, one file each, so that a kill or a power cut loses none."""

import os
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

from jetson_kit.errors import KitError
from jetson_kit.events import Emit, WarningEvent
from jetson_kit.host.files import read_record, write_record
from jetson_kit.watch.sinks.base import QueuedEvent

_MOST_IN_MEMORY = 500


class Outbox:
    """Events are numbered in their order, and only the numbers are kept in memory.

    Its owner holds a lock on the folder. `dropped` counts the events that will never arrive.
    """

    def __init__(self, folder: Path, emit: Emit, most: int = 10_000) -> None:
        self.folder, self.dropped = folder, 0
        self._emit, self._most = emit, most
        self._lock = threading.RLock()
        stems = (name.removesuffix(".json") for name in _listed(folder))
        self._numbers = deque(sorted(int(s) for s in stems if len(s) == 12 and s.isdecimal()))
        self._last = max(self._numbers, default=0)
        self._unstored: dict[int, QueuedEvent] = {}
        """Those that the disk did not take."""
        self._overflowing = False

    def __len__(self) -> int:
        return len(self._numbers)

    def numbers(self) -> list[int]:
        with self._lock:
            return list(self._numbers)

    def add(self, event: QueuedEvent) -> int:
        with self._lock:
            self._last += 1
            self._store(self._last, event)
            self._numbers.append(self._last)
            self._stay_within_limits()
            return self._last

    def read(self, number: int) -> QueuedEvent | None:
        """An event that cannot be read leaves the queue, and its file stays."""
        with self._lock:
            if number not in self._numbers:
                return None
            try:
                event = self._unstored.get(number) or read_record(
                    self._path(number), QueuedEvent, emit=self._emit
                )
            except (KitError, OSError) as error:
                self._emit(WarningEvent(f"A waiting alert cannot be read: {error}"))
                event = None
            if not event:
                self._numbers.remove(number)
                self.dropped += 1
            return event

    def rewrite(self, number: int, event: QueuedEvent) -> None:
        with self._lock:
            if number in self._numbers:
                self._store(number, event)

    def remove(self, number: int, *, dropped: bool = False) -> None:
        with self._lock, suppress(ValueError, OSError):
            self._numbers.remove(number)
            self.dropped += dropped
            self._unstored.pop(number, None)
            self._path(number).unlink()

    def _stay_within_limits(self) -> None:
        crowded = len(self._unstored) > _MOST_IN_MEMORY
        full = crowded or len(self._numbers) > self._most
        if full:
            self.remove(min(self._unstored) if crowded else self._numbers[0], dropped=True)
        if full and not self._overflowing:
            self._emit(
                WarningEvent(f"{len(self)} alerts wait for delivery; the oldest are dropped.")
            )
        self._overflowing = full

    def _path(self, number: int) -> Path:
        return self.folder / f"{number:012}.json"

    def _store(self, number: int, event: QueuedEvent) -> None:
        try:
            write_record(self._path(number), event, mode=0o600)
            folder = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
            self._unstored.pop(number, None)
        except OSError as error:
            if not self._unstored:
                self._emit(
                    WarningEvent(f"Alerts wait in memory only: {self.folder}: {error.strerror}.")
                )
            self._unstored[number] = event


def _listed(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
