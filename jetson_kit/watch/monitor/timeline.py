"""One rule's checks on one camera, which may be answered out of order.

Two copies of the alert state run over them. `current` takes each fresh answer at once, and
raises and clears what it can see. The other takes every answer in the camera's order, once the
frames before it have theirs. It has the last word: it raises the visits that fresh checks
missed, parts those that they took for one, and corrects their times.
"""

import math
import uuid
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import pairwise, takewhile

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.events import AlertRetimed
from jetson_kit.watch.monitor.alerts import AlertEvent, AlertState, advance, next_check_s
from jetson_kit.watch.sampling.frames import HeldFrames
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import Corners

_CLIP_S = 4.0
# Constant motion can skip hundreds of frames in a long `for`, and its alert must still go out.
_MOST_AWAITED = 3


@dataclass(eq=False)
class Entry:
    """A selected frame, or a break: a moment from which no earlier answer holds."""

    id: str
    time: datetime
    offset_s: float
    read_at: float
    frames: HeldFrames | None = None
    """None once no check and no evidence can need them."""
    trigger: str | None = None
    novelty: float = 0.0
    unchanged_s: float = -math.inf
    """Until then, the scene was as in the entry before."""
    places: tuple[Corners, ...] = ()
    header: object = None
    judgement: Judgement | None = None
    raised: str | None = None
    cleared: str | None = None
    """The alerts that went out as raised or cleared here."""
    ends_alerts: bool = False
    """A break after which the rule is not followed, so that no alert may stay open."""
    ends_cooldown: bool = False
    """A break of unknown length, as after a start with a wrong clock."""
    is_restored: bool = False
    is_taken: bool = False
    strikes: int = 0
    failed_after: int | None = None
    """How many answers the server had given when this last failed."""
    retry_at: float = -math.inf

    @property
    def is_new_scene(self) -> bool:
        return self.trigger not in ("heartbeat", "confirm")

    def time_at(self, offset_s: float) -> datetime:
        return self.time + timedelta(seconds=offset_s - self.offset_s)


@dataclass(frozen=True)
class Transition:
    event: AlertEvent
    entry: Entry
    offset_s: float
    """Later than the entry's own where a still scene completed `debounce` or `for`."""
    id: str
    alert_id: str | None = None
    frames: HeldFrames | None = None
    around: tuple[HeldFrames, ...] = ()


@dataclass(frozen=True)
class HeldVisit:
    began: datetime
    ended: datetime
    score: float | None


Finding = Transition | AlertRetimed | HeldVisit


def worths(entries: Sequence[Entry]) -> dict[Entry, float]:
    """Of the frames that may be dropped, which the newest may not.

    What tells visits apart is an arrival in a calm place, and a scene that then lasts.
    """
    waiting = [each for each in entries if each.judgement is None and each.is_new_scene]
    newest = waiting[-1] if waiting else None
    return {
        entry: round((entry.novelty > 0) + min((after.offset_s - entry.offset_s) / 2.5, 2), 1)
        * entry.is_new_scene
        for entry, after in pairwise(entries)
        if entry.judgement is None and not entry.is_taken and entry is not newest
    }


class Timeline:
    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.current = AlertState()
        self.alert_id: str | None = None
        self.answered_s = -math.inf
        """The offset of the newest fresh answer. Frames before it are late."""
        self.entries: deque[Entry] = deque()
        """From the oldest that has no answer yet."""
        self._in_order = AlertState()
        self._previous: Entry | None = None
        self._lead: list[Entry] = []
        """The first entries of the trouble that is under way, until it has an alert."""
        self._noes: list[Entry] = []
        """Those that have not cleared the open alert yet, because of `debounce`."""
        self._evidence: HeldFrames | None = None
        self._unreported: Transition | None = None
        """A visit's start, held back until it is known whether a fresh check saw the visit."""
        self._cooldown_from_s = -math.inf
        self._reported: Entry | None = None
        self._held: HeldVisit | None = None
        self._awaited: tuple[float, list[Entry]] = -math.inf, []
        """The start of a streak, and the frames that were skipped in it and could break it."""

    def add(self, entry: Entry) -> None:
        index = len(self.entries)
        while index and self.entries[index - 1].offset_s > entry.offset_s:
            index -= 1
        self.entries.insert(index, entry)

    def reopen(self, raised: Entry) -> None:
        """Take over an alert of the last run."""
        self.alert_id = raised.raised
        self.current = AlertState(is_open=True, raised_s=raised.offset_s)

    def interrupt(self, offset_s: float) -> None:
        """Nothing is known now. The frames may still come through, as in a server's outage."""
        self.current, _ = advance(self.current, "unknown", offset_s, self.rule)

    def doubt(self) -> None:
        """The answer is out of date, but the one that is on its way continues its streak."""
        self.current = replace(self.current, level="unknown")

    def end_alert(self, entry: Entry) -> Transition | None:
        """At a break that `ends_alerts`."""
        self.answered_s = max(self.answered_s, entry.offset_s + 1e-6)
        entry.cleared, self.alert_id = self.alert_id, None
        self.current = replace(self.current, is_open=False)
        return (
            self._transition("cleared", entry, entry.offset_s, entry.cleared)
            if entry.cleared
            else None
        )

    def answer_fresh(self, entry: Entry, judgement: Judgement) -> Transition | None:
        entry.judgement, self.answered_s = judgement, entry.offset_s
        frames, before = entry.frames, self.current
        if self.rule.alert is None:
            entry.frames = None
            return None
        self.current, event = advance(self.current, judgement.verdict, entry.offset_s, self.rule)
        if event and self._awaited[0] != self.current.since_s:
            self._awaited = self.current.since_s, self._skipped(entry, event)
        if event and self.awaited():
            streak = self.current
            self.current = replace(
                before, latest=streak.latest, streak=streak.streak, since_s=streak.since_s
            )
            event = None
        is_repeat = before.is_open and self._repeats(entry)
        if event or judgement.verdict != self.rule.when or is_repeat:
            entry.frames = None
        if event is None:
            return None
        ended = self.alert_id if event == "cleared" else None
        transition = replace(self._transition(event, entry, entry.offset_s, ended), frames=frames)
        self.alert_id = transition.id if event == "raised" else None
        entry.raised, entry.cleared = self.alert_id, ended
        return transition

    def answer_late(self, entry: Entry, judgement: Judgement) -> None:
        """One that contradicts the streak around it makes that start again after it."""
        entry.judgement, state = judgement, self.current
        is_trouble = judgement.verdict == self.rule.when
        if "unknown" in (judgement.verdict, state.latest) or is_trouble == (state.latest == "yes"):
            return
        later = [e for e in self.entries if e.offset_s > entry.offset_s and e.judgement]
        if later and entry.offset_s > state.since_s:
            streak = min(len(later), state.streak)
            self.current = replace(state, streak=streak, since_s=later[0].offset_s)

    def awaited(self) -> list[Entry]:
        """The skipped frames for which a raise or a clear waits. One that fails holds up none."""
        since_s, skipped = self._awaited
        return [
            each
            for each in (skipped if since_s == self.current.since_s else ())
            if each.judgement is None and each.failed_after is None and each in self.entries
        ]

    def unanswered(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.judgement is None]

    def unsettled(self) -> list[Entry]:
        """What a later run needs to carry on from here. Nothing, if no visit is at stake."""
        waits = any(each.judgement is None and each.is_new_scene for each in self.entries)
        if not (waits or self._unreported or self._held):
            return []
        return [*([self._reported] if self._reported else self._lead), *self._noes, *self.entries]

    def remembered(self) -> set[Entry]:
        others = (
            self._previous,
            self._reported,
            self._unreported.entry if self._unreported else None,
        )
        return {*self.entries, *self._lead, *self._noes, *filter(None, others)}

    def shift_times(self, step: timedelta) -> None:
        for entry in self.remembered():
            entry.time += timedelta() if entry.is_restored else step
        if self._held and not (self._lead and self._lead[0].is_restored):
            self._held = replace(self._held, began=self._held.began + step)

    def drop(self, entry: Entry) -> Entry | None:
        """Gives the entry that followed it."""
        index = self.entries.index(entry)
        del self.entries[index]
        entry.frames = None
        following = self.entries[index] if index < len(self.entries) else None
        if following and entry.trigger in ("first", "change"):
            following.unchanged_s = min(following.unchanged_s, entry.unchanged_s)
        return following

    def catch_up(self) -> list[Finding]:
        """Go through what is answered without a hole."""
        found: list[Finding] = []
        while self.entries and self.entries[0].judgement:
            entry = self.entries.popleft()
            if self.rule.alert is None:
                continue
            found += self._repeat_previous(entry)
            if (visit := self._unreported) and entry.frames:
                last_s = visit.around[-1].frame.offset_s if visit.around else visit.offset_s
                if last_s < visit.offset_s + _CLIP_S:
                    self._unreported = replace(visit, around=(*visit.around, entry.frames))
            found += self._step(entry, entry.offset_s)
            if self._previous and self._previous not in self._lead:
                self._previous.frames = None
            self._previous = entry
        if self._unreported and self._is_caught_up():
            found += self._report_ongoing(self._unreported)
        if self._previous and not self.entries and self._previous not in self._lead:
            self._previous.frames = None
        return found

    def next_check_s(self) -> float | None:
        states = [self.current, *([self._in_order] if self._is_caught_up() else [])]
        times = [next_check_s(state, self.answered_s, self.rule) for state in states]
        return min((time for time in times if time is not None), default=None)

    def _is_caught_up(self) -> bool:
        return not self.entries or self.entries[0].offset_s > self.answered_s

    def _skipped(self, last: Entry, event: AlertEvent) -> list[Entry]:
        """For `debounce`, the frames just before it. For `for`, the scenes that lasted longest."""
        streak = [
            each
            for each in self.entries
            if self.current.since_s < each.offset_s <= last.offset_s
            if each.judgement or each.is_new_scene
        ]
        lasted_s = {a: b.offset_s - a.offset_s for a, b in pairwise(streak) if not a.judgement}
        longest = sorted(lasted_s, key=lasted_s.__getitem__, reverse=True)
        is_timed = event == "raised" and self.rule.hold
        return streak[-self.rule.debounce : -1] + (longest[:_MOST_AWAITED] if is_timed else [])

    def _repeats(self, entry: Entry) -> bool:
        """Whether the frame before it shows the same trouble, and can serve as its evidence."""
        index = self.entries.index(entry)
        before = self.entries[index - 1].judgement if index else None
        return before is not None and before.verdict == self.rule.when

    def _repeat_previous(self, following: Entry) -> list[Finding]:
        """An unchanged scene stands in for the confirmations that there was no time to ask for.

        It does not overrule one that was asked for, and came out the other way.
        """
        if (entry := self._previous) is None:
            return []
        verdicts = {each.judgement.verdict for each in (entry, following) if each.judgement}
        if following.trigger == "confirm" and verdicts == {"yes", "no"}:
            return []
        found, at_s, until_s = [], entry.offset_s, following.unchanged_s
        while (due_s := next_check_s(self._in_order, at_s, self.rule)) and at_s < due_s <= until_s:
            at_s = due_s
            found += self._step(entry, at_s)
        return found

    def _step(self, entry: Entry, at_s: float) -> list[Finding]:
        assert entry.judgement
        cooldown_from_s = self._in_order.raised_s
        state, event = advance(self._in_order, entry.judgement.verdict, at_s, self.rule)
        if entry.ends_alerts and state.is_open:
            state, event = replace(state, is_open=False), "cleared"
        if entry.ends_cooldown:
            state = replace(state, raised_s=-math.inf)
            if self.current.raised_s < at_s:
                self.current = replace(self.current, raised_s=-math.inf)
        self._in_order = state
        is_ending = state.is_open and state.latest == "no"
        self._noes = [*dict.fromkeys([*self._noes, entry])] if is_ending else []
        if entry.raised and entry is not self._reported:
            return self._meet_alert(entry)
        if state.latest == "yes" and not self._reported:
            self._evidence = entry.frames or self._evidence
            is_needed = len(self._lead) < self.rule.debounce or event == "raised"
            if is_needed and entry not in self._lead:
                entry.frames = self._evidence
                self._lead.append(entry)
        if event == "raised":
            before = (
                self._previous.frames if self._previous is not entry and self._previous else None
            )
            around = tuple(filter(None, (before, self._evidence)))
            raised = self._transition(event, entry, at_s)
            self._unreported = replace(raised, frames=self._evidence, around=around)
            self._cooldown_from_s = cooldown_from_s
        found = self._end_visit(entry, at_s) if event == "cleared" else self._hold(entry, at_s)
        if state.latest != "yes" and not self._unreported and not self._held:
            self._lead, self._evidence = [], None
        return found

    def _meet_alert(self, entry: Entry) -> list[Finding]:
        """A fresh check raised this one. The visit may have begun before."""
        assert entry.raised
        visit = self._unreported
        began_s = visit.offset_s if visit else entry.offset_s
        self._in_order = replace(self._in_order, is_open=True, raised_s=began_s)
        if self.current.raised_s == entry.offset_s:
            self.current = replace(self.current, raised_s=began_s)
        self._reported, self._unreported, self._held = entry, None, None
        self._lead, self._evidence = [], None
        if visit and visit.offset_s < entry.offset_s:
            return [AlertRetimed(entry.raised, began=visit.entry.time_at(visit.offset_s))]
        return []

    def _hold(self, entry: Entry, at_s: float) -> list[Finding]:
        """Trouble that has stood long enough and is not open can only be waiting for a cooldown."""
        state, held, time = self._in_order, self._held, entry.time_at(at_s)
        if state.level == "yes" and not state.is_open:
            score = entry.judgement.score if entry.judgement else None
            self._held = held or HeldVisit(time, time, score)
        elif held and not state.is_open:
            self._held = None
            return [replace(held, ended=time)]
        return []

    def _end_visit(self, entry: Entry, at_s: float) -> list[Finding]:
        visit, reported, held = self._unreported, self._reported, self._held
        self._unreported = self._reported = self._held = None
        if reported and reported.raised == self.alert_id:
            self.current, self.alert_id = replace(self.current, is_open=False), None
            return [self._transition("cleared", entry, at_s, reported.raised)]
        if reported and reported.raised:
            is_right = entry.cleared == reported.raised and at_s == entry.offset_s
            return [] if is_right else [AlertRetimed(reported.raised, ended=entry.time_at(at_s))]
        if visit is None:
            return []
        if self._is_within_a_cooldown(visit):
            self._in_order = replace(self._in_order, raised_s=self._cooldown_from_s)
            score = visit.entry.judgement.score if visit.entry.judgement else None
            began = held.began if held else visit.entry.time_at(visit.offset_s)
            return [HeldVisit(began, entry.time_at(at_s), score)]
        self.current = replace(self.current, raised_s=max(self.current.raised_s, visit.offset_s))
        return [visit, self._transition("cleared", entry, at_s, visit.id)]

    def _is_within_a_cooldown(self, visit: Transition) -> bool:
        end_s = visit.offset_s + self.rule.cooldown
        return any(each.raised for each in takewhile(lambda e: e.offset_s < end_s, self.entries))

    def _report_ongoing(self, visit: Transition) -> list[Finding]:
        self.current = replace(self.current, is_open=True, raised_s=visit.offset_s)
        self.alert_id = visit.entry.raised = visit.id
        self._reported, self._unreported, self._held = visit.entry, None, None
        visit.entry.frames, self._lead, self._evidence = None, [], None
        return [visit]

    def _transition(
        self, event: AlertEvent, entry: Entry, at_s: float, alert_id: str | None = None
    ) -> Transition:
        """Its id comes from the frame, so an event that a crash repeats is known as the same."""
        name = ascii((entry.id, self.rule.name, self.rule.alert, event, alert_id))
        return Transition(event, entry, at_s, uuid.uuid5(uuid.NAMESPACE_OID, name).hex, alert_id)
