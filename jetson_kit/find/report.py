"""A search's result in words, and as a page with its pictures."""

from collections import defaultdict
from datetime import datetime
from pathlib import Path

from jetson_kit.find.results import FoundEvent, SearchResult, Unsearched
from jetson_kit.watch.recording_times import RecordingTime, origins_in_words
from jetson_kit.watch.report_page import MOST_CARDS, ReportPage
from jetson_kit.watch.wording import counted, length, local, place

_MOST_LISTED = 5


def headline(result: SearchResult) -> str:
    searched_s = sum(each.searched_s for each in result.coverage)
    period_s = sum(each.period_s for each in result.coverage)
    # A picture has no length, but it has an answer.
    if not (searched_s or result.calls or result.reused):
        return "Nothing was searched."
    share = length(searched_s) + (f" of {length(period_s)}" if period_s - searched_s >= 1 else "")
    kept = f", and {counted(result.reused, 'kept answer')}" if result.reused else ""
    return (
        f"{counted(len(result.events), 'event').capitalize()} in {share}, "
        f"with {counted(result.calls, 'call')} to the model{kept}."
    )


def event_facts(event: FoundEvent) -> str:
    return event.when() + ("" if event.score is None else f", score {event.score:.2f}")


def misses_heading(result: SearchResult) -> str:
    side = "from" if result.when == "yes" else "below"
    return f"The nearest misses (an event needs a score {side} {result.threshold:g})"


def time_origins(result: SearchResult) -> list[str]:
    """Where the true times of the files came from."""
    times = {
        each.source: RecordingTime(each.recorded_at, each.time_from)
        for each in result.coverage
        if each.recorded_at and each.time_from
    }
    return list(origins_in_words(times))


def unsearched_rows(result: SearchResult) -> list[tuple[str, str, str]]:
    """A reason that holds for many stretches gets one row for all but the longest."""
    by_reason: dict[str, list[tuple[str, Unsearched]]] = defaultdict(list)
    for each in result.coverage:
        for hole in each.unsearched:
            by_reason[place(hole.why)].append((place(each.source), hole))
    rows = []
    for why, holes in by_reason.items():
        holes.sort(key=lambda named: -named[1].seconds)
        rows += [(source, hole.when(), why) for source, hole in holes[:_MOST_LISTED]]
        if rest := holes[_MOST_LISTED:]:
            total = length(sum(hole.seconds for _, hole in rest))
            rows.append((f"and {len(rest):,} more", f"{total} in all", why))
    return rows


def save_page(path: Path, result: SearchResult) -> None:
    now = datetime.now().astimezone()
    page = ReportPage(
        result.question + (" (where the answer is no)" if result.when == "no" else "")
    )
    page.paragraph(" ".join([headline(result), *time_origins(result)]))
    page.paragraph(f"Written on {local(now)}. Times are in {now:%Z}.")
    if result.events[MOST_CARDS:]:
        page.heading(f"The first {MOST_CARDS} events")
    elif not result.events and result.misses:
        page.heading(misses_heading(result))
    shown = result.events[:MOST_CARDS] or result.misses
    page.cards((each.picture, [each.source, event_facts(each)]) for each in shown)
    page.table((each.source, event_facts(each)) for each in result.events[MOST_CARDS:])
    if rows := unsearched_rows(result):
        page.heading("Not searched")
        page.table(rows)
    page.save(path)
