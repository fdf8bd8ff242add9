"""What cameras and workers share, under one lock. It starts no thread and asks no server."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timezone

from jetson_kit.events import Note, WarningEvent
from jetson_kit.watch.events import CheckResult
from jetson_kit.watch.journal.backlog import Backlog
from jetson_kit.watch.monitor.gaps import MOST_WAITING, GapRecorder, least_useful
from jetson_kit.watch.monitor.load import LoadMeter
from jetson_kit.watch.monitor.reports import Reporter, unknown_line
from jetson_kit.watch.monitor.sampler import STALE_S, CameraSampler
from jetson_kit.watch.monitor.scheduler import Scheduler
from jetson_kit.watch.monitor.streams import RuleStream, Selection
from jetson_kit.watch.monitor.timeline import TimelineEntry

_LEAST_LINE_DEADLINE_S = 30.0
_WARN_EVERY_S = 600.0


class Coordinator:
    """Callers hold `lock`, except where a method says otherwise."""

    def __init__(
        self, reporter: Reporter, backlog: Backlog, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.lock = threading.Condition()
        self.reporter, self.backlog, self.clock = reporter, backlog, clock
        self.cameras: dict[str, CameraSampler] = {}
        self.scheduler = Scheduler()
        self.load = LoadMeter(clock())
        self.gaps = GapRecorder(reporter.post)
        self.backlog_bytes = 0
        self.sequences = 1
        """How many checks may run at once."""
        self.server_error: str | None = None
        self.paused = self.stopped = False
        self._to_store: list[tuple[RuleStream, TimelineEntry]] = []
        self._warned_at: float | None = None

    def streams(self) -> Iterator[RuleStream]:
        return (stream for camera in self.cameras.values() for stream in camera.streams)

    def cameras_changed(self) -> None:
        running = {name: camera for name, camera in self.cameras.items() if not camera.ended}
        self.scheduler.set_cameras({name: camera.streams for name, camera in running.items()})
        self.scheduler.in_order = not any(each.source.is_live for each in self.cameras.values())
        self.lock.notify_all()

    def has_work(self, camera: CameraSampler) -> bool:
        taken = any(each.stream in camera.streams for each in self.scheduler.taken())
        return taken or any(stream.waiting for stream in camera.streams)

    def offer(self, stream: RuleStream, selection: Selection | None) -> None:
        if selection is None or stream.removed:
            return
        self.load.count_selected(self.clock(), overtaking=stream.waiting is not None)
        self.keep(stream, stream.offer(selection))
        self.lock.notify_all()

    def keep(self, stream: RuleStream, entries: Sequence[TimelineEntry]) -> None:
        """These will wait, so their frames leave the memory at the next `store_backlog`."""
        self._to_store += [(stream, entry) for entry in entries]

    def store_backlog(self) -> None:
        """Call it without the lock, because it writes to disk."""
        while self._store_one():
            with self.lock:
                self._trim_backlog()

    def post(self, stream: RuleStream, line: CheckResult) -> None:
        stream.latest = line
        self.reporter.post(line)

    def post_unknown(self, stream: RuleStream, why: str, *, is_error: bool = True) -> None:
        offset_s = self.offset_s(stream)
        stream.timeline.interrupt(offset_s)
        if is_error or stream.rule.alert:
            self.post(stream, unknown_line(stream, why, utc_now(), offset_s, is_error=is_error))

    def offset_s(self, stream: RuleStream) -> float:
        camera = self.cameras.get(stream.source.name)
        return camera.offset_s if camera else 0.0

    def deadline_s(self, stream: RuleStream) -> float:
        """By default, three times what it takes to give every rule its turn."""
        rules = sum(len(camera.streams) for camera in self.cameras.values())
        round_s = self.load.check_s * max(rules / self.sequences, 1)
        return stream.rule.deadline or max(STALE_S, 3 * round_s)

    def is_overloaded(self) -> bool:
        return self.server_error is None and self.load.is_overloaded(self.clock())

    def tick(self) -> None:
        now = self.clock()
        self.gaps.report(now)
        for stream in self.streams():
            self._expire(stream, now)
        if self.is_overloaded() and now >= (self._warned_at or -_WARN_EVERY_S) + _WARN_EVERY_S:
            self._warned_at = now
            self.reporter.post(self._overload_warning(now))

    def note(self, text: str) -> None:
        self.reporter.post(Note(text))

    def _expire(self, stream: RuleStream, now: float) -> None:
        """Outputs that keep the last line must not go on showing an answer that is out of date."""
        timeline = stream.timeline
        if timeline.current.level == "unknown" or not stream.source.is_live:
            return
        since = stream.unanswered_since()
        deadline_s = stream.rule.deadline or max(self.deadline_s(stream), _LEAST_LINE_DEADLINE_S)
        if since is not None and now - since > deadline_s:
            timeline.current = replace(timeline.current, level="unknown")
            why = f"The newest frame has had no answer for {now - since:.0f} s."
            self.post(stream, unknown_line(stream, why, utc_now(), self.offset_s(stream)))

    def _overload_warning(self, now: float) -> WarningEvent:
        managed, needed = self.load.checks_per_s(now), self.load.needed_per_s(now)
        return WarningEvent(
            f"The server cannot keep up: it manages {round(managed, 2):g} checks a second, "
            f"and the rules need {round(needed, 2):g}.\n"
            "  The newest frames go first. Older ones are checked later, and marked late.\n"
            '  Next: give urgent rules priority = "high", and use fewer rules or smaller regions'
        )

    def _store_one(self) -> bool:
        with self.lock:
            if not self._to_store:
                return False
            stream, entry = self._to_store.pop(0)
        try:
            if (frames := entry.frames) and self.backlog_bytes:
                self.backlog.store(frames)
            why = None if self.backlog_bytes else "The backlog is turned off."
        except OSError as error:
            why = f"The backlog cannot be written to disk: {error.strerror}."
        with self.lock:
            started = {each.entry for each in self.scheduler.taken()}
            if why and entry in stream.timeline.unanswered() and entry not in started:
                self.gaps.drop(stream, [entry], why)
        return True

    def _trim_backlog(self) -> None:
        taken = {each.entry for each in self.scheduler.taken()}
        while self._drop_one(taken):
            pass

    def _drop_one(self, taken: set[TimelineEntry]) -> bool:
        is_full = self.backlog.size > self.backlog_bytes
        long = (each for each in self.streams() if len(each.timeline.entries) > MOST_WAITING)
        over = [each for each in long if len(each.timeline.unanswered()) > MOST_WAITING]
        if not (found := least_useful(self.streams() if is_full else over, taken)):
            return False
        stream, frames = found[0], found[1].frames
        # The file is freed only when every rule that shares it lets go.
        for each in self.cameras[stream.source.name].streams if is_full else [stream]:
            waiting = [entry for entry in each.timeline.unanswered() if entry is not each.waiting]
            same = [entry for entry in waiting if entry.frames is frames and entry not in taken]
            self.gaps.drop(each, same, "The backlog was full.")
        return True


def utc_now() -> datetime:
    return datetime.now(timezone.utc)
