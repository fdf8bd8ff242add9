"""From the rule engine's lines about one footage to its events, near misses and coverage."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from jetson_kit.find.footage import Footage, Part
from jetson_kit.find.results import FoundEvent, SourceCoverage, Unsearched
from jetson_kit.media.drawing import draw_outline
from jetson_kit.watch.events import CheckResult, Outage
from jetson_kit.watch.history.coverage import NOT_RUNNING, Span, unwatched
from jetson_kit.watch.sampling.frames import SAMPLE_S, Frame
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import outline

MOST_MISSES = 3

_PICTURE_EDGE = 1280
# Nearer than this, two misses show the same moment.
_APART_S = 10.0
_SHORTEST_HOLE_S = _SETTLING_S = 1.0
_OFF_HOURS = "It is outside the rule's hours."
_NOT_KEPT = "The journal has no frames of this time."
_STOPPED = "The search was stopped."

SavePicture = Callable[[bytes], Path | None]


@dataclass(frozen=True)
class _Sighting:
    """Frames in a row with the answer that is looked for, or one frame that came near."""

    footage: Footage
    from_s: float
    best: CheckResult
    jpeg: bytes
    is_event: bool = False
    """Whether the rule alerted on it, which `for` and `debounce` may not allow."""

    @property
    def strength(self) -> float:
        return _strength(self.best)

    def found(self, to_s: float, save: SavePicture) -> FoundEvent:
        part = self.footage.part_at(self.from_s)
        stretch = part.stretch(max(self.from_s, part.first_s), max(to_s, self.from_s))
        return FoundEvent(
            **stretch, source=part.name, score=self.best.score, picture=save(self.jpeg)
        )


class NearMisses:
    """The few best of a whole search."""

    def __init__(self) -> None:
        self._best: list[tuple[_Sighting, float]] = []

    def would_take(self, check: CheckResult) -> bool:
        return len(self._best) < MOST_MISSES or _strength(check) > self._best[-1][0].strength

    def add(self, miss: _Sighting, to_s: float) -> None:
        def is_apart(other: _Sighting, other_to_s: float) -> bool:
            gap_s = max(miss.from_s - other_to_s, other.from_s - to_s)
            return other.footage is not miss.footage or gap_s >= _APART_S

        if all(is_apart(*each) or each[0].strength < miss.strength for each in self._best):
            kept = [*(each for each in self._best if is_apart(*each)), (miss, to_s)]
            self._best = sorted(kept, key=lambda each: -each[0].strength)[:MOST_MISSES]

    def found(self, save: SavePicture) -> tuple[FoundEvent, ...]:
        return tuple(miss.found(to_s, save) for miss, to_s in self._best)


class Findings:
    """The engine says where the rule alerts. This only gathers its lines."""

    def __init__(
        self,
        footage: Footage,
        rule: Rule,
        misses: NearMisses,
        save: SavePicture,
        on_event: Callable[[FoundEvent], None],
    ) -> None:
        self._footage, self._misses, self._save, self._on_event = footage, misses, save, on_event
        self._before_an_answer = _OFF_HOURS if rule.hours else "It got no answer."
        self._sighting: _Sighting | None = None
        self._spans: list[Span] = []
        self._outages: list[Span] = []
        self._zero_s = 0.0
        self._since: tuple[float, str | None] | None = None
        """The start of the span under way, and why it is not being searched."""

    def begin(self, first: Frame) -> None:
        """Frames come from here on."""
        self._since = first.offset_s, self._before_an_answer
        self._zero_s = first.time.timestamp() - first.offset_s

    def add_outage(self, outage: Outage) -> None:
        """A black or covered picture is noticed only after a while, so this reaches back."""
        if outage.ended:
            from_s, to_s = (t.timestamp() - self._zero_s for t in (outage.began, outage.ended))
            self._outages.append(Span(from_s, to_s, outage.message))

    def add(self, check: CheckResult, frame: Frame | None) -> None:
        """`frame` is the last one that was asked about."""
        changed_s = _changed_s(check)
        if check.answer not in ("yes", "no") or frame is None:
            self._mark(changed_s, check.error or check.reason)
            # One unclear reply does not end a visit, but a camera that shows nothing does.
            if not check.asked:
                self._end_sighting(changed_s)
            return
        self._mark(changed_s, None)
        sighting = self._sighting
        if check.answer == check.rule.when:
            if sighting is None or _strength(check) > sighting.strength:
                best = _Sighting(self._footage, changed_s, check, _picture(frame, check))
                sighting = replace(sighting, best=check, jpeg=best.jpeg) if sighting else best
            self._sighting = replace(sighting, is_event=sighting.is_event or check.alert == "yes")
        elif not (sighting and sighting.is_event and check.alert == "yes"):
            self._end_sighting(changed_s)
            if check.score is not None and self._misses.would_take(check):
                miss = _Sighting(self._footage, check.offset_s, check, _picture(frame, check))
                self._misses.add(miss, check.offset_s)

    def end(self, offset_s: float) -> None:
        """No frames come from here on."""
        self._end_sighting(offset_s)
        self._mark(offset_s, NOT_RUNNING)
        self._since = None

    def coverage(self, stopped_s: float = math.inf) -> Iterator[SourceCoverage]:
        for part in self._footage.parts:
            holes = [
                piece
                for hole in unwatched(part.first_s, part.last_s, self._spans, self._outages)
                for piece in _explained(hole, part, stopped_s)
                if piece.ended - piece.began >= _SHORTEST_HOLE_S or hole.cause != NOT_RUNNING
            ]
            # A picture has no length, and that of a file's lost part is not known.
            if not holes and (why := part.problem or self._why_no_answer(part)):
                holes = [Span(part.last_s if part.problem else part.first_s, part.last_s, why)]
            period_s = part.last_s - part.first_s
            yield SourceCoverage(
                part.name,
                searched_s=round(period_s - sum(hole.ended - hole.began for hole in holes), 3),
                period_s=round(period_s, 3),
                unsearched=tuple(
                    Unsearched(**part.stretch(hole.began, hole.ended), why=hole.cause or "")
                    for hole in holes
                ),
                recorded_at=part.time.began if part.time else None,
                time_from=part.time.origin if part.time else None,
            )

    def _why_no_answer(self, part: Part) -> str | None:
        causes = [span.cause for span in self._spans]
        if not causes:
            return _STOPPED if part.path else _NOT_KEPT
        return None if None in causes else causes[-1]

    def _mark(self, offset_s: float, why: str | None) -> None:
        if self._since and why != self._since[1]:
            self._spans.append(Span(self._since[0], offset_s, self._since[1]))
            self._since = max(offset_s, self._since[0]), why

    def _end_sighting(self, offset_s: float) -> None:
        sighting, self._sighting = self._sighting, None
        if sighting and sighting.is_event:
            self._on_event(sighting.found(offset_s, self._save))
        elif sighting:
            self._misses.add(sighting, offset_s)


def _picture(frame: Frame, check: CheckResult) -> bytes:
    """What only a close-up showed is too small to find without a mark."""
    if check.close_up:
        small = frame.compressed(_PICTURE_EDGE).picture()
        frame = replace(frame, pixels=draw_outline(small, outline(check.close_up), "close-up"))
    return frame.jpeg(_PICTURE_EDGE)


def _changed_s(check: CheckResult) -> float:
    """A frame is selected once its change has settled, which is after the change began."""
    if check.unchanged_s is None:
        return check.offset_s
    return min(check.offset_s, max(check.unchanged_s + SAMPLE_S, check.offset_s - _SETTLING_S))


def _strength(check: CheckResult) -> float:
    """How near its score is to the answer that is looked for."""
    if check.score is None:
        return float(check.answer == check.rule.when)
    return check.score if check.rule.when == "yes" else 1 - check.score


def _explained(hole: Span, part: Part, stopped_s: float) -> list[Span]:
    """Where no frames came, it says why."""
    if hole.cause != NOT_RUNNING:
        return [hole]
    why = part.problem or ("The file has no frames here." if part.path else _NOT_KEPT)
    at_s = hole.ended if part.problem else min(max(stopped_s, hole.began), hole.ended)
    return [Span(hole.began, at_s, why), Span(at_s, hole.ended, _STOPPED)]
