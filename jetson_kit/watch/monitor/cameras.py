"""One camera as the monitor knows it: its frames, its outages, and which of its rules run."""

import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

from jetson_kit.errors import InputError
from jetson_kit.media.clock import SILENCE_S
from jetson_kit.watch.events import Outage
from jetson_kit.watch.monitor.load import LoadMeter
from jetson_kit.watch.monitor.messages import Covered, Scene
from jetson_kit.watch.monitor.reports import Reports
from jetson_kit.watch.monitor.streams import OFF, OFF_HOURS, PAUSED, IdleReason, RuleStream
from jetson_kit.watch.monitor.timeline import Entry
from jetson_kit.watch.sampling.blindness import DESCRIPTIONS, FROZEN_S, Blindness
from jetson_kit.watch.sampling.sampler import JOURNAL, STALE_S, LookAgain, Sampled, Selection
from jetson_kit.watch.settings.hours import within_hours
from jetson_kit.watch.settings.sources import WatchedSource
from jetson_kit.watch.state import CameraStatus

_COVERED_EVERY_S = 5.0
_PAUSE = "because the watch was paused."
_NO_ANSWER_YET = "There is no answer yet."


class WatchedCamera:
    def __init__(self, key: int, source: WatchedSource, reports: Reports, load: LoadMeter) -> None:
        self.key, self.source = key, source
        self.streams: list[RuleStream] = []
        self.newest: Sampled | None = None
        self.outage: Outage | None = None
        self.paused = False
        self.off: frozenset[str] = frozenset()
        """The names of the rules that are switched off."""
        self.is_waiting = self.is_read = self.ended = False
        """Of a file: whether it waits for answers, is read to its end, and has all its answers."""
        self.damage: InputError | None = None
        self._reports, self._load = reports, load
        self._arrived_at = self._good_at = reports.now.at
        self._covered_at: float | None = None
        self._journal_unchanged_s = self._lost_at = -math.inf
        self._is_stretched = False

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def offset_s(self) -> float:
        return self.newest.offset_s if self.newest else 0.0

    @property
    def present(self) -> tuple[datetime, float]:
        """The time and offset of a line that concerns no frame."""
        is_file = self.newest and not self.source.is_live
        return self._time(self.newest) if is_file else self._reports.now.utc, self.offset_s

    @property
    def has_work(self) -> bool:
        return any(stream.timeline.entries for stream in self.streams)

    def status(self) -> tuple[CameraStatus, str | None]:
        if self.ended:
            return "ended", None
        if self.outage and self.outage.cause != "server":
            return self.outage.cause, self.outage.message
        if self.newest is None:
            return "starting", None
        return ("stale", self._silence()) if self.is_silent(STALE_S) else ("ok", None)

    def last_good(self) -> datetime:
        return self._reports.now.time_of(self._good_at)

    def is_silent(self, least_s: float = SILENCE_S) -> bool:
        """A slow camera gets three of its own intervals."""
        allowed_s = max(least_s, 3 * self.newest.interval_s if self.newest else 0)
        return self.source.is_live and self._reports.now.at - self._arrived_at > allowed_s

    def see(self, sampled: Sampled) -> None:
        if sampled.read_at < self._lost_at:
            # It was on its way here when the process was paused, so it shows no recovery.
            self.take_leftovers(sampled.selections)
            return
        if sampled.is_stretched and not self._is_stretched:
            self._is_stretched = True
            self._reports.note(
                f"{self.name} has over 8 bits a value, so its contrast is stretched."
            )
        before = self.newest
        # The selections were not yet answered, and must not be held on to from here.
        self.newest, self._arrived_at = replace(sampled, selections=()), sampled.read_at
        self._set_blindness(sampled.blindness, before)
        for stream in self.streams:
            found = [each for each in sampled.selections if each.rule == stream.key]
            stream.unchanged_s = sampled.unchanged_s.get(stream.key, -math.inf)
            was_idle, idle = stream.idle, self._idle(stream)
            if was_idle and not idle and not any(each.trigger == "first" for each in found):
                self._reports.post(LookAgain(self.key, stream.key, None))
            elif not (was_idle and idle):
                self._offer(stream, found)
            self._set_idle(stream, idle)
        self._journal_unchanged_s = sampled.unchanged_s.get(JOURNAL, -math.inf)
        self._keep(sampled.selections)
        if sampled.blindness:
            self.end_coverage()
        else:
            self._good_at = sampled.read_at
            self._cover(sampled.read_at)

    def take_leftovers(self, selections: Sequence[Selection]) -> None:
        """Changes that were under way when the frames stopped."""
        for stream in self.streams:
            if not (stream.idle and stream.idle.kind):
                self._offer(stream, [each for each in selections if each.rule == stream.key])
        self._keep(selections)

    def lose(self, error: InputError) -> None:
        is_lost = self.outage is not None and self.outage.cause == "lost"
        if not is_lost or (self.outage and _cause(self.outage.message) != _cause(error.message)):
            self._begin_outage("lost", error.message, self.last_good())
            self._reports.warn(f"{error}\n  Trying again until it answers.")
        self.end_coverage()
        self.follow_switches()

    def check_silence(self, paused_s: float) -> None:
        """`paused_s` is how long the whole process has just stood still."""
        if self.outage and self.outage.cause == "lost":
            return
        if paused_s and self.newest and self.is_silent(STALE_S):
            self._lost_at = self._reports.now.at - paused_s + 1
            self.lose(InputError(f"{self.name} gave no picture for {paused_s:.0f} s, {_PAUSE}"))
        elif self.is_silent():
            self.lose(InputError(self._silence()))

    def follow_switches(self) -> None:
        """A rule stops at once. It starts again with the next frame."""
        for stream in self.streams:
            if idle := self._idle(stream):
                self._set_idle(stream, idle)
            elif stream.idle and stream.idle.kind:
                self._set_idle(stream, None)
                self._reports.unknown(stream, _NO_ANSWER_YET, self.present, is_error=False)
                self._reports.post(LookAgain(self.key, stream.key, None))

    def mark_break(self, stream: RuleStream) -> Entry:
        read_at = self.newest.read_at if self.newest else self._reports.now.at
        return stream.mark_break(self._time(self.newest), self.offset_s, read_at)

    def end_outage(self) -> None:
        if self.outage:
            self._reports.post(replace(self.outage, ended=self.present[0]))
        self.outage = None

    def end_coverage(self) -> None:
        if self._covered_at is not None:
            self._reports.post(Covered(self.name, self.last_good(), ends=True))
        self._covered_at = None

    def _time(self, sampled: Sampled | None) -> datetime:
        """A live frame's time comes from the steady clock, so a step cannot split it."""
        if sampled is None:
            return self._reports.now.utc
        return self._reports.now.time_of(sampled.read_at) if self.source.is_live else sampled.time

    def _time_of(self, selection: Selection) -> datetime:
        frames = selection.frames
        return (
            self._reports.now.time_of(frames.read_at) if self.source.is_live else frames.frame.time
        )

    def _offer(self, stream: RuleStream, selections: Sequence[Selection]) -> None:
        for selection in selections:
            overtaking = stream.offer(selection, self._time_of(selection))
            self._load.count_selected(self._reports.now.at, overtaking=overtaking)

    def _keep(self, selections: Sequence[Selection]) -> None:
        for each in selections:
            if each.rule == JOURNAL and not self.paused:
                time, since_s = self._time_of(each), each.frames.frame.offset_s - each.unchanged_s
                until = time - timedelta(seconds=since_s) if math.isfinite(since_s) else None
                is_arrival = each.novelty > 0 or each.trigger == "first"
                self._reports.post(Scene(self.name, each.frames, time, is_arrival, until))
                self._covered_at = self._covered_at or each.frames.read_at

    def _cover(self, at: float) -> None:
        if self._covered_at is not None and at >= self._covered_at + _COVERED_EVERY_S:
            self._covered_at = at
            changing_s = min(self.offset_s - self._journal_unchanged_s, _COVERED_EVERY_S)
            self._reports.post(Covered(self.name, self._reports.now.time_of(at - changing_s)))

    def _idle(self, stream: RuleStream) -> IdleReason | None:
        if stream.rule.name in self.off:
            return OFF
        if self.paused:
            return PAUSED
        outage = self.outage
        if outage and outage.cause == "lost":
            return IdleReason(outage.message, is_error=True)
        if not self._is_in_hours(stream):
            return OFF_HOURS
        return IdleReason(outage.message) if outage and stream.rule.alert else None

    def _is_in_hours(self, stream: RuleStream) -> bool:
        """An open alert is followed until it clears. Without a true time, all hours count."""
        knows_time = self._reports.now.trusted if self.source.is_live else self.source.began
        if not (stream.rule.hours and knows_time) or stream.timeline.current.is_open:
            return True
        time = self.present[0] if self.newest or self.source.is_live else self.source.began
        return time is not None and within_hours(stream.rule.hours, time)

    def _set_idle(self, stream: RuleStream, idle: IdleReason | None) -> None:
        reports, before = self._reports, stream.idle
        stream.idle = idle
        if idle is None or idle == before:
            return
        if idle is OFF:
            reports.end_alert(stream, self.mark_break(stream), idle.text)
        elif before is None and self.newest:
            self.mark_break(stream)
        reports.catch_up(stream)
        if idle is OFF_HOURS and self.source.is_live:
            hours = ", ".join(stream.rule.hours or ())
            reports.note(f"{stream.rule.name} on {self.name} waits for its hours: {hours}.")
        if idle is not OFF_HOURS or stream.latest:
            reports.unknown(stream, idle.text, self.present, is_error=idle.is_error)

    def _set_blindness(self, blindness: Blindness | None, before: Sampled | None) -> None:
        if blindness == (self.outage and self.outage.cause):
            return
        if blindness is None:
            self.end_outage()
            self._reports.note(f"{self.name} is back.")
            return
        message = f"{self.name} {DESCRIPTIONS[blindness]}."
        began = self._time(before or self.newest)
        if blindness == "frozen":
            began -= timedelta(seconds=FROZEN_S)
        self._begin_outage(blindness, message, began)
        self._reports.warn(f"{message} Its alerts are unknown until that ends.")

    def _begin_outage(
        self, cause: Blindness | Literal["lost"], message: str, began: datetime
    ) -> None:
        if self.outage and self.outage.cause == cause:
            self.outage = replace(self.outage, message=message)
            return
        if self.outage:
            self.end_outage()
            began = self.present[0]
        self.outage = Outage(self.name, cause, message, began)
        self._reports.post(self.outage)

    def _silence(self) -> str:
        return f"{self.name} gave no picture for {self._reports.now.at - self._arrived_at:.0f} s."


def _cause(message: str) -> str:
    """A silence is the same one, however long it has lasted."""
    return message.partition(" gave no picture for ")[0]
