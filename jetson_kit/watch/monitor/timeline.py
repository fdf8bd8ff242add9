"""One rule's checks on one camera, which may be answered out of order. Pure, but for new ids.

Two copies of the alert state run over them. `current` takes each fresh answer at once, and
raises and clears what it can see. The other takes every answer in the camera's order, once
the frames before it have been caught up on. A visit that only this one sees gets a late alert.
"""

import math
import uuid
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.journal.backlog import HeldFrames
from jetson_kit.watch.monitor.alerts import AlertEvent, AlertState, advance, next_check_s
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule


@dataclass(eq=False)
class TimelineEntry:
    stamp: Frame
    read_at: float
    frames: HeldFrames | None
    """None once no check and no evidence can need them."""
    trigger: str | None = None
    novelty: float = 0.0
    unchanged_s: float = -math.inf
    """Until then, the scene was as in the entry before."""
    judgement: Judgement | None = None
    has_alert: bool = False

    @property
    def offset_s(self) -> float:
        return self.stamp.offset_s


@dataclass(frozen=True)
class Transition:
    event: AlertEvent
    entry: TimelineEntry
    offset_s: float
    """Later than the entry's own where a still scene completed `debounce` or `for`."""
    id: str
    alert_id: str | None = None
    frames: HeldFrames | None = None


class Timeline:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.current = AlertState()
        self.alert_id: str | None = None
        self.answered_s = -math.inf
        """The offset of the newest fresh answer."""
        self.entries: deque[TimelineEntry] = deque()
        """From the oldest that has no answer yet."""
        self._in_order = AlertState()
        self._previous: TimelineEntry | None = None
        self._unreported: Transition | None = None
        """A visit's start, held back until it is known whether a fresh check saw the visit."""
        self._visit_end: tuple[TimelineEntry, float] | None = None

    def restore(self, alert_id: str, raised_s: float) -> None:
        self.alert_id = alert_id
        self.current = self._in_order = AlertState(is_open=True, raised_s=raised_s)

    def interrupt(self, offset_s: float) -> None:
        """Nothing is known now. The frames may still come through, as in a server's outage."""
        self.current, _ = advance(self.current, "unknown", offset_s, self.rule)

    def answer_fresh(self, entry: TimelineEntry, judgement: Judgement) -> Transition | None:
        frames = entry.frames
        self.note_answer(entry, judgement)
        self.current, event = advance(self.current, judgement.verdict, entry.offset_s, self.rule)
        if event is None:
            return None
        ended = self.alert_id if event == "cleared" else None
        transition = Transition(event, entry, entry.offset_s, _new_id(), ended, frames)
        entry.frames, entry.has_alert = None, event == "raised"
        self.alert_id = transition.id if entry.has_alert else None
        return transition

    def note_answer(self, entry: TimelineEntry, judgement: Judgement) -> None:
        """For a late answer or a caption, neither of which changes the current alert."""
        entry.judgement, self.answered_s = judgement, max(self.answered_s, entry.offset_s)
        if self.rule.alert is None or judgement.verdict != self.rule.when:
            entry.frames = None

    def unanswered(self) -> list[TimelineEntry]:
        return [entry for entry in self.entries if entry.judgement is None]

    def next_late(self) -> TimelineEntry | None:
        """The oldest frame that a fresh answer has overtaken."""
        oldest = next((entry for entry in self.entries if entry.judgement is None), None)
        return oldest if oldest and oldest.offset_s < self.answered_s else None

    def drop(self, entry: TimelineEntry) -> None:
        index = self.entries.index(entry)
        del self.entries[index]
        entry.frames = None
        if index < len(self.entries) and entry.trigger in ("first", "change"):
            following = self.entries[index]
            following.unchanged_s = min(following.unchanged_s, entry.unchanged_s)

    def least_useful(self, keep: Collection[TimelineEntry | None]) -> TimelineEntry | None:
        """What tells visits apart is an arrival in a calm place, and a scene that then lasts."""
        worth = {
            entry: (entry.novelty > 0) + min((following.offset_s - entry.offset_s) / 2.5, 2)
            for entry, following in pairwise(self.entries)
            if entry.judgement is None and entry not in keep
        }
        return min(worth, key=lambda entry: round(worth[entry], 1), default=None)

    def catch_up(self) -> list[Transition]:
        """Go through what is answered without a hole. Gives the alerts that fresh checks missed."""
        found: list[Transition] = []
        while self.entries and self.entries[0].judgement:
            entry = self.entries.popleft()
            if self.rule.alert is None:
                continue
            found += self._repeat_previous(entry.unchanged_s)
            found += self._step(entry, entry.offset_s)
            self._previous = entry
            if self._in_order.is_open:
                entry.frames = None
        if self._unreported and self._is_caught_up():
            found += self._report_ongoing(self._unreported)
        return found

    def next_check_s(self) -> float | None:
        states = [self.current, *([self._in_order] if self._is_caught_up() else [])]
        times = [next_check_s(state, self.answered_s, self.rule) for state in states]
        return min((time for time in times if time is not None), default=None)

    def _is_caught_up(self) -> bool:
        return not self.entries or self.entries[0].offset_s > self.answered_s

    def _repeat_previous(self, until_s: float) -> list[Transition]:
        """An unchanged scene stands in for the confirmations that there was no time to ask for."""
        if (entry := self._previous) is None:
            return []
        found, at_s = [], entry.offset_s
        while (due_s := next_check_s(self._in_order, at_s, self.rule)) and at_s < due_s <= until_s:
            at_s = due_s
            found += self._step(entry, at_s)
        return found

    def _step(self, entry: TimelineEntry, at_s: float) -> list[Transition]:
        verdict = entry.judgement.verdict if entry.judgement else "unknown"
        self._in_order, event = advance(self._in_order, verdict, at_s, self.rule)
        if entry.has_alert:
            self._in_order = replace(self._in_order, is_open=True, raised_s=entry.offset_s)
            self._unreported = None
        elif event == "raised":
            self._unreported = Transition(event, entry, at_s, _new_id(), None, entry.frames)
        elif event == "cleared":
            visit, self._unreported, self._visit_end = self._unreported, None, (entry, at_s)
            if visit and not self._is_within_a_cooldown(visit):
                raised_s = max(self.current.raised_s, visit.offset_s)
                self.current = replace(self.current, raised_s=raised_s)
                return [visit, Transition(event, entry, at_s, _new_id(), visit.id)]
        return []

    def _is_within_a_cooldown(self, visit: Transition) -> bool:
        end_s = visit.offset_s + self.rule.cooldown
        return any(each.has_alert for each in takewhile(lambda e: e.offset_s < end_s, self.entries))

    def _report_ongoing(self, visit: Transition) -> list[Transition]:
        """An alert that is still open belongs to an earlier visit, whose end was overtaken."""
        found = [visit]
        if self.alert_id and self._visit_end:
            found.insert(0, Transition("cleared", *self._visit_end, _new_id(), self.alert_id))
        self.current = replace(self.current, is_open=True, raised_s=visit.offset_s)
        self.alert_id, self._unreported = visit.id, None
        return found


def _new_id() -> str:
    return uuid.uuid4().hex
