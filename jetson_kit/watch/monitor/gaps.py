"""The bounds of the backlog, and the record of what had to be dropped."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from jetson_kit.events import WarningEvent
from jetson_kit.watch.events import Gap
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.monitor.timeline import TimelineEntry

MOST_WAITING = 600
"""Frames of one rule on one camera. Constant motion selects about one a second."""

_REPORT_EVERY_S = 60.0


def least_useful(
    streams: Iterable[RuleStream], taken: set[TimelineEntry]
) -> tuple[RuleStream, TimelineEntry] | None:
    """From the longest backlog."""
    for stream in sorted(streams, key=lambda each: -len(each.timeline.entries)):
        if entry := stream.timeline.least_useful(taken | {stream.waiting}):
            return stream, entry
    return None


class GapRecorder:
    """Drops come in floods, so they are summed, and reported once a minute at most."""

    def __init__(self, post: Callable[[Gap | WarningEvent], None]) -> None:
        self._post = post
        self._open: dict[tuple[str, str], Gap] = {}
        self._reported_at = -math.inf

    def drop(self, stream: RuleStream, entries: Sequence[TimelineEntry], why: str) -> None:
        for entry in entries:
            stream.timeline.drop(entry)
            if stream.rule.alert:
                time = entry.stamp.time
                self.add(Gap(stream.source.name, stream.rule.name, time, time, 1, why))

    def add(self, gap: Gap) -> None:
        if known := self._open.get((gap.source, gap.rule)):
            began, ended = min(known.began, gap.began), max(known.ended, gap.ended)
            gap = replace(known, began=began, ended=ended, frames=known.frames + gap.frames)
        self._open[gap.source, gap.rule] = gap

    def report(self, now: float = math.inf) -> None:
        if not self._open or now < self._reported_at + _REPORT_EVERY_S:
            return
        gaps, self._open, self._reported_at = list(self._open.values()), {}, now
        for gap in gaps:
            self._post(gap)
        for source in dict.fromkeys(gap.source for gap in gaps):
            self._post(_warning([gap for gap in gaps if gap.source == source]))


def _warning(gaps: Sequence[Gap]) -> WarningEvent:
    began, ended = min(gap.began for gap in gaps), max(gap.ended for gap in gaps)
    count = sum(gap.frames for gap in gaps)
    return WarningEvent(
        f"{gaps[0].source}: an alert may be missing between {began.astimezone():%H:%M:%S} and "
        f"{ended.astimezone():%H:%M:%S}. Checks dropped: {count}. {gaps[0].message}"
    )
