"""The journal's thread, so that a slow disk holds up neither a camera nor a check."""

import queue
import threading
import time
from collections.abc import Callable

from jetson_kit.watch.clock import Now
from jetson_kit.watch.journal.writer import Journal
from jetson_kit.watch.monitor.messages import JournalNews, JournalState
from jetson_kit.watch.threads import start_thread

_WRITE_EVERY_S = 0.5
_LONGEST_WAIT_FOR_ALERTS_S = 5.0


class JournalThread:
    def __init__(
        self, journal: Journal, post: Callable[[JournalState], None], now: Callable[[], Now]
    ) -> None:
        self._journal, self._post, self._now = journal, post, now
        self._news: queue.SimpleQueue[JournalNews | Callable[[], None]] = queue.SimpleQueue()
        self._unstored: set[str | None] = set()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        self._thread = start_thread(self._run, "journal")

    def put(self, news: JournalNews | Callable[[], None]) -> None:
        """A function is other work for the disk."""
        self._news.put(news)

    def hold_for(self, alert_id: str | None) -> None:
        """A frame is not forgotten before its alert is stored, or a power cut could lose both."""
        self._unstored.add(alert_id)

    def release(self, alert_id: str | None) -> None:
        self._unstored.discard(alert_id)

    def close(self, timeout_s: float) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join(timeout_s)

    def _run(self) -> None:
        ending = False
        while not ending:
            ending = self._closing.wait(_WRITE_EVERY_S)
            while not self._news.empty():
                if callable(news := self._news.get()):
                    news()
                else:
                    self._journal.hear(news)
                del news
            self._wait_for_alerts(1.0 if ending else _LONGEST_WAIT_FOR_ALERTS_S)
            if state := self._journal.write(self._now(), ending=ending):
                self._post(state)
        self._journal.close()

    def _wait_for_alerts(self, longest_s: float) -> None:
        awaited, deadline = set(self._unstored), time.monotonic() + longest_s
        while awaited & self._unstored and time.monotonic() < deadline:
            time.sleep(0.02)
        self._unstored -= awaited
