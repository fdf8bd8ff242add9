"""One rule on one camera: its frames that wait for the model, and what it last said."""

import math
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.events import AlertLevel, CheckResult, Gap
from jetson_kit.watch.monitor.timeline import Entry, Timeline
from jetson_kit.watch.sampling.places import holds
from jetson_kit.watch.sampling.sampler import Selection
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import Corners, Region
from jetson_kit.watch.settings.sources import WatchedSource
from jetson_kit.watch.state import Idle

MOST_LATE_CAPTIONS = 3

_CLOSEST_LATE_FRAMES_S = 0.9


@dataclass(frozen=True)
class IdleReason:
    text: str
    kind: Idle | None = None
    """None for a camera's fault."""
    is_error: bool = False


OFF = IdleReason("The rule is switched off.", "off")
PAUSED = IdleReason("Watching is paused.", "paused")
OFF_HOURS = IdleReason("It is outside the rule's hours.", "hours")


def meaning(rule: Rule) -> tuple[str | None, str | None, str]:
    """With another of these, a rule of the same name is another rule."""
    return rule.alert, rule.prompt, rule.when


class RuleStream:
    def __init__(self, key: int, camera: int, source: WatchedSource, rule: Rule) -> None:
        self.key, self.camera, self.source = key, camera, source
        self.timeline = Timeline(rule)
        self.latest: CheckResult | None = None
        """The last line that was not late."""
        self.latest_read_at: float | None = None
        self.raised: CheckResult | None = None
        self.idle: IdleReason | None = None
        self.removed = False
        self.unchanged_s = -math.inf
        """Until then, the scene was as in the frame last selected."""
        self.break_s = -math.inf
        """When the camera last stopped showing anything."""
        self.failed_s = -math.inf
        """The newest frame that has failed. Older ones need not wait for it."""
        self.put_off_at: float | None = None
        """Since when a caption has been giving way to alert checks."""
        self.gap: Gap | None = None
        """What was dropped since the last report."""
        self.is_changed = self.is_saved = False
        """Whether the journal's copy of its backlog is out of date, and whether there is one."""
        self.trouble_at: Corners | None = None
        """The close-up that last showed trouble. It is repeated until the trouble has gone."""
        self._kept_s = -math.inf

    @property
    def rule(self) -> Rule:
        return self.timeline.rule

    @property
    def region(self) -> Region:
        return self.rule.region or self.source.settings.region

    @property
    def level(self) -> AlertLevel | None:
        if self.rule.alert is None:
            return None
        if self.idle:
            return "off" if self.idle is OFF else "unknown"
        return self.timeline.current.level

    def offer(self, selection: Selection, time: datetime) -> bool:
        """Whether it overtakes a frame that has not started."""
        frames, entries = selection.frames, self.timeline.entries
        entry = Entry(
            *(frames.id, time, frames.frame.offset_s, frames.read_at, frames, selection.trigger),
            *(selection.novelty, selection.unchanged_s, selection.places, frames.frame.header),
        )
        last = entries[-1] if entries and entries[-1].judgement is None else None
        if last and not entry.is_new_scene and not self.rule.window:
            # The scene is the one that waits. Its answer asks for a confirmation if it needs one.
            if entry.trigger == "confirm" and (last.failed_after is None or not last.is_new_scene):
                return False
            if not last.is_new_scene and not last.is_taken:
                self.timeline.drop(last)
                last = None
        self.timeline.add(entry)
        self.is_changed = True
        if last is None or last.is_taken or not entry.is_new_scene:
            return False
        if not self._is_worth_catching_up_on(last):
            self.timeline.drop(last)
        return True

    def mark_break(self, time: datetime, offset_s: float, read_at: float) -> Entry:
        entry = Entry(uuid.uuid4().hex, time, offset_s, read_at, unchanged_s=self.unchanged_s)
        entry.judgement = Judgement("unknown")
        self.timeline.add(entry)
        self.timeline.interrupt(offset_s)
        self.break_s, self.is_changed = offset_s, True
        return entry

    def fresh(self, now: float) -> Entry | None:
        """The newest scene, from the frame in which it came, so that its time is true.

        Before it come the skipped frames for which an alert waits.
        """
        if awaited := [each for each in self.timeline.awaited() if not each.is_taken]:
            return awaited[0]
        same_scene = None
        for entry in self._newer_than_the_answer():
            if entry.is_taken:
                break
            if entry.is_new_scene or self.rule.window:
                return entry if entry.retry_at <= now else same_scene
            if entry.retry_at <= now:
                same_scene = same_scene or entry
        return same_scene

    def late(self, now: float) -> Entry | None:
        """The oldest frame that a fresh one has overtaken."""
        for entry in self.timeline.entries:
            if entry.offset_s >= max(self.timeline.answered_s, self.failed_s):
                break
            if entry.judgement is None and not entry.is_taken and entry.retry_at <= now:
                return entry
        return None

    def unanswered_since(self) -> float | None:
        """When the oldest frame was read that is newer than the current answer."""
        return min((entry.read_at for entry in self._newer_than_the_answer()), default=None)

    def places(self, entry: Entry) -> tuple[Corners, ...]:
        """Where to look closely in a frame."""
        known = self.trouble_at
        if not self.rule.zoom:
            return ()
        if known is None or any(holds(each, known) for each in entry.places):
            return entry.places
        return known, *entry.places

    def follow_trouble(self, judgement: Judgement, *, late: bool) -> None:
        """An older frame's place must not displace that of a visitor who is there now."""
        if late:
            self.trouble_at = self.trouble_at or judgement.close_up
        elif judgement.verdict == self.rule.when or self.timeline.current.is_open:
            self.trouble_at = judgement.close_up or self.trouble_at
        else:
            self.trouble_at = None

    def record_gap(self, began: datetime, ended: datetime, why: str, frames: int = 1) -> None:
        """Drops come in floods, so they are summed until the next report."""
        self.is_changed = True
        if known := self.gap:
            began, ended = min(known.began, began), max(known.ended, ended)
            self.gap = replace(known, began=began, ended=ended, frames=known.frames + frames)
        elif self.rule.alert:
            self.gap = Gap(self.source.name, self.rule.name, began, ended, frames, why)

    def drop(self, entry: Entry, why: str) -> None:
        """The gap lasts for as long as that frame's scene did."""
        following = self.timeline.drop(entry)
        self.is_changed = True
        if entry.is_new_scene:
            self.record_gap(entry.time, (following or entry).time, why)

    def shift_times(self, step: timedelta) -> None:
        """The system's clock has jumped."""
        self.timeline.shift_times(step)
        self.is_changed = True
        self.latest = self.latest and replace(self.latest, time=self.latest.time + step)
        if self.raised and self.raised.answer:
            self.raised = replace(self.raised, time=self.raised.time + step)
        if gap := self.gap:
            self.gap = replace(gap, began=gap.began + step, ended=gap.ended + step)

    def _newer_than_the_answer(self) -> Iterator[Entry]:
        """Those with no answer, newest first."""
        for entry in reversed(self.timeline.entries):
            if entry.offset_s <= self.timeline.answered_s:
                return
            if entry.judgement is None:
                yield entry

    def _is_worth_catching_up_on(self, entry: Entry) -> bool:
        if self.rule.alert is None:
            # A caption is worth it only where something came into a calm place.
            return entry.novelty > 0 and len(self.timeline.unanswered()) <= MOST_LATE_CAPTIONS + 1
        if entry.trigger == "interval" and entry.offset_s - self._kept_s < _CLOSEST_LATE_FRAMES_S:
            return False
        self._kept_s = entry.offset_s
        return True
