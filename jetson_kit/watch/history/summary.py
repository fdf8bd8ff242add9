"""What happened in a period, in a few lines: for `alerts`, its page and the daily digest."""

from collections import Counter
from dataclasses import dataclass

from jetson_kit.watch.history.reader import History
from jetson_kit.watch.history.records import (
    UNWATCHED_WORDS,
    AlertCount,
    AlertRecord,
    Coverage,
    HeldBackRecord,
    HistoryFilter,
    OutageRecord,
    RuleActivity,
)
from jetson_kit.watch.wording import counted, length, local, place

_MOST_CAUSES = 3


@dataclass(frozen=True)
class Summary:
    among: HistoryFilter
    counts: list[AlertCount]
    held_back: list[HeldBackRecord]
    coverage: list[Coverage]
    outages: list[OutageRecord]
    not_running: list[OutageRecord]
    activity: list[RuleActivity]
    has_several_watchers: bool

    @property
    def alerts(self) -> int:
        return sum(each.alerts for each in self.counts)

    def headline(self) -> str:
        since, until = self.among.since, self.among.until
        assert since is not None
        period = f"from {local(since)} to {local(until)}" if until else f"since {local(since)}"
        return f"{counted(self.alerts, 'alert').capitalize()} {period}."

    def alert_rows(self) -> list[tuple[str, str]]:
        """Each camera and rule that had a visit, with its totals."""
        raised = {(each.watcher, each.source, each.rule): each.alerts for each in self.counts}
        held = Counter((each.watcher, each.source, each.rule) for each in self.held_back)
        return [
            (
                self.place(*key),
                counted(raised.get(key, 0), "alert")
                + (f", and {counted(held[key], 'visit')} within a cooldown" if held[key] else ""),
            )
            for key in sorted({*raised, *held})
        ]

    def coverage_rows(self) -> list[tuple[str, str]]:
        return [(self.place(each.watcher, each.source), _watched(each)) for each in self.coverage]

    def outage_rows(self) -> list[tuple[str, str, str, str]]:
        """When each began, how long it lasted, what it concerned, and what was wrong."""
        return [
            (
                local(each.began),
                length((each.ended - each.began).total_seconds()) if each.ended else "until now",
                self.place(
                    each.watcher,
                    each.source or ("server" if each.cause == "server" else "watch"),
                    each.rule,
                ),
                place(each.message),
            )
            for each in sorted([*self.outages, *self.not_running], key=lambda each: each.began)
        ]

    def place(self, watcher: str, *names: str | None) -> str:
        return place(watcher if self.has_several_watchers else None, *names)


def summarize(history: History, among: HistoryFilter) -> Summary:
    """`among` must say since when."""
    return Summary(
        among,
        history.count_alerts(among),
        history.held_back(among),
        history.coverage(among),
        history.outages(among),
        history.not_running(among),
        history.activity(among),
        len(history.watchers()) > 1,
    )


def alert_facts(alert: AlertRecord) -> str:
    if alert.cleared:
        ending = f"cleared after {length((alert.cleared - alert.time).total_seconds())}"
    else:
        ending = "still open" if alert.open else "never cleared"
    return ", ".join(
        [
            *([] if alert.score is None else [f"score {alert.score:.2f}"]),
            ending,
            *(["found late"] if alert.late else []),
            *([f"marked {alert.label}"] if alert.label else []),
        ]
    )


def _watched(camera: Coverage) -> str:
    lost: dict[str, float] = {}
    for span in camera.unwatched:
        lost[span.cause] = lost.get(span.cause, 0) + (span.ended - span.began).total_seconds()
    if camera.period_s - camera.watched_s < 1:
        return "watched the whole time"
    # Rounded down, so that 100% means all of it.
    share = f"{100 * camera.watched_s // camera.period_s:.0f}%"
    worst = sorted(lost, key=lambda cause: -lost[cause])[:_MOST_CAUSES]
    causes = (f"{length(lost[c])}: {UNWATCHED_WORDS.get(c, c)}" for c in worst if lost[c] >= 0.5)
    totals = f"watched {length(camera.watched_s)} of {length(camera.period_s)} ({share})"
    return "; ".join([totals, *causes])
