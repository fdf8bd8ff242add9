"""Delivery in a thread of its own, so that a receiver that is down holds up nothing else."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.units import format_size
from jetson_kit.watch.sinks.base import Document, QueuedEvent, Sink
from jetson_kit.watch.sinks.failures import Failure, Undelivered
from jetson_kit.watch.sinks.outbox import Outbox
from jetson_kit.watch.sinks.retries import Retries, Uploads
from jetson_kit.watch.threads import start_thread

_MOST_CHECKS = 200
_POLL_S = 1.0
# After any other failure, a check would fail too.
_ABOUT_ONE_MESSAGE = (Failure.REJECTED, Failure.UNCONFIRMED)


class DeliveryWorker:
    """One receiver. It is failing from its first failure until it accepts something again."""

    def __init__(
        self,
        sink: Sink,
        outbox: Outbox,
        watcher: str,
        emit: Emit,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.sink = sink
        self.failure: str | None = None
        self._outbox, self._watcher, self._emit, self._now = outbox, watcher, emit, clock
        self._retries, self._uploads = Retries(), Uploads()
        self._lock = threading.Lock()
        self._checks: list[Document] = []
        self._held: dict[str, tuple[int, float]] = {}
        """Each alert that waits for the model's sentence: its number, and until when."""
        self._posted, self._closing = threading.Event(), threading.Event()
        self._is_replaced = False
        self._thread: threading.Thread | None = None
        self._predecessors: list[DeliveryWorker] = []

    def figures(self) -> Document:
        wait_s = self._retries.due_at(self._outbox.numbers()) - self._now()
        return {
            "name": self.sink.name,
            "error": self.failure,
            "waiting": len(self._outbox),
            "dropped": self._outbox.dropped,
            "retry_in_s": round(wait_s) if self.failure and wait_s > 0 else None,
        }

    def start(self, after: Sequence["DeliveryWorker"] = ()) -> None:
        """It first waits for the workers that it replaces, which may be amid a request."""
        if not self._thread:
            self._predecessors = list(after)
            self._thread = start_thread(self._run, "delivery")

    def post_event(self, event: QueuedEvent, *, sentence_follows: bool = False) -> None:
        if event.alert["event"] not in self.sink.events:
            return
        wait_s = self.sink.settings.wait_for_reason if sentence_follows else 0
        with self._lock:
            number = self._outbox.add(event)
            if wait_s:
                self._held[event.alert["id"]] = number, self._now() + wait_s
        self._posted.set()

    def post_sentence(self, alert_id: str, explained: QueuedEvent | None) -> None:
        """None if the model gave none."""
        with self._lock:
            number, _ = self._held.pop(alert_id, (None, 0))
            if explained and number and (held := self._outbox.read(number)):
                alert = held.alert | {"reason": explained.alert["reason"]}
                self._outbox.rewrite(number, replace(held, alert=alert))
            elif explained and self.sink.settings.follow_up:
                self._outbox.add(explained)
        self._posted.set()

    def post_check(self, check: Document) -> None:
        if not self.sink.takes_check(check):
            return
        with self._lock:
            self._checks.append(check)
            if self.failure or len(self._checks) > _MOST_CHECKS:
                self._keep_newest_checks()
        self._posted.set()

    def finish(self, *, replaced: bool = False) -> None:
        """Begin the last try, without waiting for it. One that is replaced makes none."""
        self._is_replaced = replaced
        self._closing.set()
        self._posted.set()

    def join(self, timeout_s: float | None) -> None:
        if self._thread:
            self._thread.join(timeout_s)

    def close(self, timeout_s: float | None) -> None:
        """Wait for the last try. What stays undelivered goes at the next start."""
        self.finish()
        self.join(timeout_s)
        if left := len(self._outbox):
            self._emit(
                WarningEvent(f"Alerts kept for {self.sink.name} until the next start: {left}.")
            )

    def send_due(self, *, last_try: bool = False) -> float:
        """Send all that may go now. Gives the seconds until more may."""
        retries = self._retries
        if self._now() >= (retries.not_before if last_try else retries.due_at(self._ready())):
            self._send_round()
        ready = self._ready()
        with self._lock:
            times = [retries.due_at(ready), *(until for _, until in self._held.values())]
        now = self._now()
        return min([_POLL_S, *(each - now for each in times if each > now)])

    def _run(self) -> None:
        while self._predecessors:
            self._predecessors.pop().join(None)
        last_try = False
        while not (last_try or self._is_replaced):
            self._posted.clear()
            last_try = self._closing.is_set()
            wait_s = self.send_due(last_try=last_try)
            self._posted.wait(0 if last_try else wait_s)
        self.sink.close()

    def _ready(self) -> list[int]:
        """The events before the first that waits for its sentence."""
        with self._lock:
            now = float("inf") if self._closing.is_set() else self._now()
            self._held = {key: each for key, each in self._held.items() if each[1] > now}
            numbers = self._outbox.numbers()
            held = min((number for number, _ in self._held.values()), default=None)
        return numbers if held is None else [number for number in numbers if number < held]

    def _send_round(self) -> None:
        self._retries.begin_round()
        try:
            if self.sink.connect():
                self._retries.accepted()
                if not len(self._outbox):
                    self._report(None)
            error = self._send_events()
            if not error or (error.kind in _ABOUT_ONE_MESSAGE and not error.retry_after_s):
                self._send_checks()
        except Undelivered as stopped:
            error = stopped
        self._retries.end_round(error, self._now())
        if error:
            self._report(str(error))
            with self._lock:
                self._keep_newest_checks()

    def _send_events(self) -> Undelivered | None:
        """The failure that sets the next pause, if one left an event waiting."""
        failure = None
        while not self._is_replaced and (number := self._retries.choose(self._ready())):
            if not (event := self._outbox.read(number)):
                continue
            try:
                self._send(event)
            except Undelivered as error:
                if self._retries.failed(number, error):
                    self._drop(number, event, error)
                elif not failure or error.retry_after_s or error.kind is Failure.LIMITED:
                    failure = error
            else:
                self._outbox.remove(number)
                self._retries.accepted(number)
                if not failure:
                    self._report(None)
        return failure

    def _send(self, event: QueuedEvent) -> None:
        question = {"question": event.question} if event.question else {}
        event = replace(event, alert=event.alert | question | {"watcher": self._watcher})
        size = _size(event.picture) if self.sink.takes_pictures else 0
        refusal = None
        if size and self._uploads.allows(size, self._now()):
            try:
                self.sink.send_event(event)
                self._uploads.accepted()
                return
            except Undelivered as error:
                self._uploads.failed(error)
                if not error.blames_picture or error.retry_after_s:
                    raise
                refusal = error
        self.sink.send_event(replace(event, picture=None))
        self._uploads.accepted()
        if refusal:
            self._uploads.refused(size, self._now())
            self._emit(
                WarningEvent(
                    f"{self.sink.name} did not take a picture of {format_size(size)}: {refusal}. "
                    "Alerts go without such pictures for an hour."
                )
            )

    def _send_checks(self) -> None:
        # Only those that wait now, so that a stream of checks cannot keep an alert waiting.
        with self._lock:
            checks = self._checks.copy()
        for check in checks:
            try:
                self.sink.send_check(check | {"watcher": self._watcher})
            except Undelivered as error:
                if error.kind not in _ABOUT_ONE_MESSAGE or error.retry_after_s:
                    raise
                self._report(str(error))
            else:
                if not len(self._outbox):
                    self._report(None)
            with self._lock:
                self._checks = [each for each in self._checks if each is not check]
            if self._is_replaced or (self._ready() and not self.failure):
                self._posted.set()
                return

    def _drop(self, number: int, event: QueuedEvent, error: Undelivered) -> None:
        self._outbox.remove(number, dropped=True)
        self._retries.forget(number)
        self._report(None)
        self._emit(
            WarningEvent(
                f"{self.sink.name} accepts other messages, but not the {event.alert['event']} "
                f"event of {event.alert.get('time')}, which is dropped: {error}."
            )
        )

    def _keep_newest_checks(self) -> None:
        # A late check comes after a newer one, and must not displace it.
        newest = {(c.get("source"), c.get("rule"), c.get("late")): c for c in self._checks}
        self._checks = list(newest.values())

    def _report(self, failure: str | None) -> None:
        if failure and failure != self.failure:
            self._emit(
                WarningEvent(f"Cannot deliver to {self.sink.name}: {failure}. Alerts are kept.")
            )
        elif self.failure and not failure:
            self._emit(Note(f"{self.sink.name} is back."))
        self.failure = failure


def _size(picture: str | None) -> int:
    with suppress(OSError):
        return os.path.getsize(picture) if picture else 0
    return 0
