"""The alerts that a rule would have raised on labelled clips, against the labelled events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from jetson_kit.evaluation.scoring import Case, ScoredFrame
from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.monitor.alerts import AlertState, advance


@dataclass(frozen=True)
class LabelledEvent:
    file: str
    start_s: float
    end_s: float
    delay_s: float | None
    """From its start to the alert. None if it was missed."""


@dataclass(frozen=True)
class Replay:
    events: list[LabelledEvent]
    false_alerts: int
    """Alerts that were raised while the label said that all was well."""
    video_s: float


def replay(answers: Sequence[tuple[ScoredFrame, Verdict]]) -> Replay | None:
    """Run `watch`'s `when`, `for`, `debounce` and `cooldown` over each clip. None without clips."""
    events, false_alerts, video_s = [], 0, 0.0
    for case, of_case in groupby(answers, key=lambda each: each[0].case):
        if case.duration_s is None:
            continue
        rule, state, open_at = case.rule, AlertState(), []
        for frame, answer in of_case:
            state, change = advance(state, answer, frame.offset_s, rule)
            false_alerts += change == "raised" and frame.truth not in (rule.when, "unsure")
            open_at += [frame] if state.is_open else []
        for start_s, end_s in event_times(case):
            alerted = (
                each.offset_s - start_s
                for each in open_at
                if start_s <= each.offset_s < end_s + (rule.window or 0)
            )
            events.append(LabelledEvent(str(case.label.path), start_s, end_s, next(alerted, None)))
        video_s += case.duration_s
    return Replay(events, false_alerts, video_s) if video_s else None


def event_times(case: Case) -> Iterator[tuple[float, float]]:
    """The stretches in which the alert should be up, and that last as long as the rule's `for`."""
    label, length_s = case.label, case.duration_s or 0
    edges = {min(at, length_s) for each in label.intervals for at in (each.start_s, each.end_s)}
    pieces = pairwise(sorted({0.0, length_s, *edges}))
    for answer, run in groupby(pieces, key=lambda piece: label.answer_at(piece[0])):
        joined = list(run)
        start_s, end_s = joined[0][0], joined[-1][1]
        if answer == case.rule.when and end_s - start_s >= case.rule.hold:
            yield start_s, end_s
