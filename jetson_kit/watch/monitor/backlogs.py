"""Frames that wait: their bounds, their copy for the journal, and taking over a run's."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.clock import Now
from jetson_kit.watch.events import CheckResult, OpenAlert
from jetson_kit.watch.monitor.messages import Backlog
from jetson_kit.watch.monitor.streams import RuleStream, meaning
from jetson_kit.watch.monitor.timeline import Entry, worths

MOST_WAITING = 600
"""Frames of one rule on one camera. Constant motion selects about one a second."""
FULL = "The backlog was full."

# Most frames have their answer sooner, and never wear the disk.
_SAVE_AFTER_S = 1.5
_BEFORE_THE_START_S = -0.001


def trim(stream: RuleStream, *, keeps_none: bool) -> None:
    most = 0 if keeps_none else MOST_WAITING
    while len(stream.timeline.entries) > most and len(stream.timeline.unanswered()) > most:
        if not (worth := worths(list(stream.timeline.entries))):
            return
        why = "The backlog is turned off." if keeps_none else FULL
        stream.drop(min(worth, key=worth.__getitem__), why)


def to_save(stream: RuleStream, now: float, *, at_once: bool) -> Backlog | None:
    """What the journal should hold of it, if that has changed. A file can be read again."""
    if not stream.is_changed or not stream.source.is_live:
        return None
    entries = stream.timeline.unsettled()
    since = min((each.read_at for each in entries if each.judgement is None), default=-math.inf)
    has_waited = at_once or now - since >= _SAVE_AFTER_S
    if entries and not (has_waited or stream.is_saved or stream.gap or stream.trouble_at):
        return None
    was_saved, stream.is_saved = stream.is_saved, bool(entries or stream.gap or stream.trouble_at)
    stream.is_changed = False
    if not (was_saved or stream.is_saved):
        return None
    names = stream.source.name, stream.rule.name
    copies = tuple(map(copy.copy, entries))
    return Backlog(*names, meaning(stream.rule), copies, stream.gap, stream.trouble_at)


def restore(stream: RuleStream, backlog: Backlog | None, alert: OpenAlert | None, now: Now) -> None:
    """The last run's frames and open alert come before this run's start, and a break after them."""
    entries = _before_the_start(backlog.entries, now) if backlog else []
    for entry in entries:
        stream.timeline.add(entry)
    if alert:
        raised = next((each for each in entries if each.raised == alert.id), None)
        stream.timeline.reopen(raised or _add_alert(stream, alert, entries, now))
        stream.raised = CheckResult(
            *(stream.source.name, stream.rule, alert.time, 0), event="raised", id=alert.id
        )
    stream.trouble_at = backlog.trouble_at if backlog else None
    if backlog and (gap := backlog.gap):
        stream.record_gap(gap.began, gap.ended, gap.message, gap.frames)
    if backlog or alert:
        last = max(stream.timeline.entries, key=lambda each: each.offset_s, default=None)
        time = last.time if last else now.utc
        stopped = stream.mark_break(time, _BEFORE_THE_START_S, now.at)
        stopped.is_restored, stopped.ends_cooldown = True, time > now.utc or not now.trusted
        stream.timeline.answered_s = _BEFORE_THE_START_S
        stream.is_saved = backlog is not None


def _before_the_start(entries: Sequence[Entry], now: Now) -> list[Entry]:
    if not entries:
        return []
    shift_s = _offset_s(entries[-1].time, now) - entries[-1].offset_s
    for frames, offset_s in {e.frames: e.offset_s + shift_s for e in entries if e.frames}.items():
        moved_s = offset_s - frames.frame.offset_s
        frames.frames = tuple(replace(f, offset_s=f.offset_s + moved_s) for f in frames.frames)
    return [
        replace(
            each,
            offset_s=each.offset_s + shift_s,
            unchanged_s=each.unchanged_s + shift_s,
            read_at=now.at + each.offset_s + shift_s,
            is_restored=True,
        )
        for each in entries
    ]


def _add_alert(stream: RuleStream, alert: OpenAlert, entries: Sequence[Entry], now: Now) -> Entry:
    """For an alert that the journal knows nothing of."""
    offset_s = _offset_s(alert.time, now)
    if entries:
        after_s = (alert.time - entries[-1].time).total_seconds()
        offset_s = min(entries[-1].offset_s + after_s + 0.001, 2 * _BEFORE_THE_START_S)
    entry = Entry(alert.id, alert.time, offset_s, now.at + offset_s, raised=alert.id)
    entry.judgement, entry.is_restored = Judgement(stream.rule.when), True
    stream.timeline.add(entry)
    return entry


def _offset_s(time: datetime, now: Now) -> float:
    """A clock that is behind must not put the past into the future."""
    return min((time - now.utc).total_seconds(), 10 * _BEFORE_THE_START_S)
