"""The lines that a rule puts out, and their delivery to listeners in order."""

import threading
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.events import (
    AlertCleared,
    AlertRaised,
    AlertStore,
    CheckResult,
    Listener,
    WatchEvent,
)
from jetson_kit.watch.journal.backlog import HeldFrames
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.monitor.timeline import TimelineEntry, Transition


@dataclass(frozen=True)
class DraftLine:
    """A line before it goes out. One that raises an alert still needs its reason."""

    check: CheckResult
    entry: TimelineEntry
    frames: HeldFrames | None = None


def answer_line(
    stream: RuleStream, entry: TimelineEntry, transition: Transition | None, *, late: bool
) -> DraftLine:
    judgement, stamp = entry.judgement or Judgement("unknown"), entry.stamp
    offset_s = transition.offset_s if transition else entry.offset_s
    check = CheckResult(
        stream.source.name,
        stream.rule,
        stamp.time + timedelta(seconds=offset_s - entry.offset_s),
        offset_s,
        entry.trigger,
        judgement.answer,
        score=judgement.score,
        reason=judgement.reason,
        late=late,
        finish_reason=judgement.finish_reason,
        reasoning=judgement.reasoning,
        header=stamp.header,
    )
    if transition is None:
        return DraftLine(check, entry)
    check = replace(check, event=transition.event, id=transition.id, alert_id=transition.alert_id)
    return DraftLine(check, entry, transition.frames if transition.event == "raised" else None)


def unknown_line(
    stream: RuleStream, why: str, time: datetime, offset_s: float, *, is_error: bool = True
) -> CheckResult:
    alert: Verdict | None = "unknown" if stream.rule.alert else None
    line = CheckResult(stream.source.name, stream.rule, time, offset_s, alert=alert)
    return replace(line, error=why) if is_error else replace(line, answer="unknown", reason=why)


class Reporter:
    """`post` never blocks, so it is safe under the engine's lock. `flush` calls the listeners."""

    def __init__(self, listeners: Sequence[Listener], store: AlertStore | None, emit: Emit) -> None:
        self.posted = threading.Event()
        self._listeners, self._store, self._emit = listeners, store, emit
        self._events: deque[WatchEvent | Note | WarningEvent] = deque()
        self._flushing = threading.Lock()
        self._closed = False

    def post(self, event: WatchEvent | Note | WarningEvent) -> None:
        """An `AlertRaised` or `AlertCleared` brings its own check with it."""
        self._events.append(event)
        self.posted.set()

    def flush(self, wait_s: float = -1) -> None:
        if not self._flushing.acquire(timeout=wait_s):
            return
        try:
            while self._events and not self._closed:
                self._deliver(self._events.popleft())
        finally:
            self._flushing.release()

    def close(self) -> None:
        self._closed = True

    def _deliver(self, event: WatchEvent | Note | WarningEvent) -> None:
        if isinstance(event, Note | WarningEvent):
            self._emit(event)
            return
        if isinstance(event, AlertRaised) and self._store:
            evidence = self._store.save_evidence(event.check, event.frame)
            event = replace(event, check=replace(event.check, evidence=evidence))
        for listener in self._listeners:
            listener(event)
        if isinstance(event, AlertRaised | AlertCleared):
            self._deliver(event.check)
