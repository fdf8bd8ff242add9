"""From the times in which a camera was checked, and its outages, to the times it was not. Pure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

NOT_RUNNING = "not_running"


class Span(NamedTuple):
    began: float
    ended: float
    cause: str | None = None
    """Why the camera was not being checked."""


def unwatched(
    since: float, until: float, watching: Iterable[Span], outages: Iterable[Span]
) -> list[Span]:
    """In order and without overlap. An outage gives the cause wherever a watch was running."""
    runs, faults = Counter[str | None](), Counter[str | None]()
    edges = [
        (min(max(time, since), until), step, under_way, span.cause)
        for under_way, spans in ((runs, watching), (faults, outages))
        for span in spans
        if span.ended > span.began
        for time, step in ((span.began, 1), (span.ended, -1))
    ]
    found: list[Span] = []
    at = since
    for time, step, under_way, cause in [*sorted(edges, key=lambda e: e[0]), (until, 0, runs, "")]:
        if time > at and (why := _cause(+runs, +faults)):
            continues = bool(found) and found[-1][1:] == (at, why)
            found.append(Span(found.pop().began if continues else at, time, why))
        at = time
        under_way[cause] += step
    return found


def seconds_between(edges: Sequence[float], spans: Iterable[Span]) -> list[float]:
    """For each two neighbouring edges, the time that at least one span covers."""
    seconds, index, reached = [0.0] * (len(edges) - 1), 0, edges[0]
    for began, ended, _ in sorted(spans, key=lambda span: span.began):
        at, end = max(began, reached), min(ended, edges[-1])
        while at < end:
            while edges[index + 1] <= at:
                index += 1
            reached = min(end, edges[index + 1])
            seconds[index] += reached - at
            at = reached
    return seconds


def _cause(runs: Counter[str | None], faults: Counter[str | None]) -> str | None:
    if not runs:
        return "unsaved" if "unsaved" in faults else NOT_RUNNING
    if faults:
        return next(iter(faults))
    return None if None in runs else next(iter(runs))
