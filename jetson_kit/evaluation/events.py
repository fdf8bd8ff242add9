"""The alerts that a rule would have raised on labelled clips, against the labelled events."""

import statistics
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from typing import Any, Literal

from jetson_kit.evaluation import metrics
from jetson_kit.evaluation.cases import Case
from jetson_kit.evaluation.labels import opposite
from jetson_kit.evaluation.scoring import ScoredFrame
from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.monitor.alerts import AlertState, advance
from jetson_kit.watch.settings import Rule

ENOUGH_QUIET_S = 600
"""With less, a rate for a whole day would be a guess."""

_DAY_S = 86_400

Answers = list[tuple[ScoredFrame, Verdict]]
Cause = Literal["not_checked", "unknown", "score", "cooldown", "debounce", "for"]


@dataclass(frozen=True)
class LabelledEvent:
    file: str
    start_s: float
    end_s: float
    delay_s: float | None
    """From its start to the alert. None if it was missed."""
    cause: Cause | None
    """Why it was missed."""


@dataclass(frozen=True)
class Replay:
    events: list[LabelledEvent]
    false_alerts: int
    """Alerts that were raised while the label said that all was well."""
    video_s: float
    quiet_s: float
    """The time in which it said so."""

    @property
    def delays_s(self) -> list[float]:
        return [each.delay_s for each in self.events if each.delay_s is not None]

    @property
    def false_alerts_a_day(self) -> tuple[float, float] | None:
        """The rate and its upper bound, if there is enough quiet footage."""
        if self.quiet_s < ENOUGH_QUIET_S:
            return None
        days = self.quiet_s / _DAY_S
        return self.false_alerts / days, metrics.most_events(self.false_alerts) / days

    def document(self) -> dict[str, Any]:
        delays, daily = self.delays_s, self.false_alerts_a_day
        return {
            "total": len(self.events),
            "caught": len(delays),
            "median_delay_s": statistics.median(delays) if delays else None,
            "longest_delay_s": max(delays, default=None),
            "false_alerts": self.false_alerts,
            "false_alerts_a_day": daily and {"rate": daily[0], "at_most": daily[1]},
            "video_s": self.video_s,
            "quiet_s": self.quiet_s,
            "list": [asdict(each) for each in self.events],
        }


def replay(answers: Answers) -> Replay | None:
    """Run `watch`'s `when`, `for`, `debounce` and `cooldown` over each clip. None without clips."""
    events: list[LabelledEvent] = []
    false_alerts, video_s, quiet_s = 0, 0.0, 0.0
    for case, grouped in groupby(answers, key=lambda each: each[0].case):
        if case.duration_s is None:
            continue
        of_case, quiet = list(grouped), opposite(case.rule.when)
        events += _events(case, of_case)
        raised = (frame for frame, _, is_new in _alerts(case.rule, of_case) if is_new)
        false_alerts += sum(frame.truth == quiet for frame in raised)
        video_s += case.duration_s
        quiet_s += sum(each.end_s - each.start_s for each in case.stretches if each.answer == quiet)
    return Replay(events, false_alerts, video_s, quiet_s) if video_s else None


def _alerts(rule: Rule, answers: Answers) -> Iterator[tuple[ScoredFrame, bool, bool]]:
    """Each frame, whether the alert is open at it, and whether it raised the alert."""
    state = AlertState()
    for frame, answer in answers:
        state, change = advance(state, answer, frame.offset_s, rule)
        yield frame, state.is_open, change == "raised"


def _events(case: Case, answers: Answers) -> Iterator[LabelledEvent]:
    """The stretches in which the alert should be up, and that last as long as the rule's `for`."""
    rule, times = case.rule, [frame.offset_s for frame, _ in answers]

    def open_at(**changes: float) -> list[bool]:
        return [is_open for _, is_open, _ in _alerts(rule.model_copy(update=changes), answers)]

    is_open = open_at()
    # A setting is to blame if the event is caught without it.
    without: dict[Cause, Sequence[bool]] = {
        "cooldown": open_at(cooldown=0),
        "debounce": open_at(cooldown=0, debounce=1),
        "for": [answer == rule.when for _, answer in answers],
        "unknown": [answer == "unknown" for _, answer in answers],
        "score": [True] * len(answers),
    }
    for index, event in enumerate(case.stretches):
        if event.answer != rule.when or event.end_s - event.start_s < rule.hold:
            continue
        before_s, after_s = case.slack_s(index)
        last_s = event.end_s + (rule.window or 0)
        inside = range(bisect_left(times, event.start_s), bisect_left(times, last_s))
        around = range(
            bisect_left(times, event.start_s - before_s), bisect_left(times, last_s + after_s)
        )
        delay_s = next((max(0.0, times[n] - event.start_s) for n in around if is_open[n]), None)
        cause: Cause | None = None
        if delay_s is None:
            blamed = (
                name
                for name, holds in without.items()
                if any(holds[n] for n in (inside if name in ("unknown", "score") else around))
            )
            cause = next(blamed, "not_checked")
        yield LabelledEvent(str(case.label.path), event.start_s, event.end_s, delay_s, cause)
