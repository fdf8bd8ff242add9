"""From a rule's scored frames to its figures. Pure."""

import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from jetson_kit.evaluation import metrics
from jetson_kit.evaluation.events import Answers, Replay, replay
from jetson_kit.evaluation.labels import opposite
from jetson_kit.evaluation.scoring import ScoredFrame
from jetson_kit.watch.settings import Rule

ENOUGH_EXAMPLES = 10

_RELIABLE = 0.9

HeldOutBy = Literal["file", "stretch"]


@dataclass(frozen=True)
class Tally:
    accuracy: float
    misses: int
    false_alerts: int
    balanced_accuracy: float
    """The mean of the accuracy on yes and on no."""


@dataclass(frozen=True)
class ErrorRate:
    """Of misses, or of false alerts."""

    low: float
    high: float
    """The 95% interval. Frames that are alike count as one example."""
    labels_needed: int
    """How many more separate examples would show the rate to within 10 points."""


@dataclass(frozen=True)
class RuleResult:
    rule: Rule
    samples: int
    positives: int
    """Samples that should raise the alert."""
    unknown: int
    at_edges: int
    """Frames that are not counted, because a label's edge may be off by that much."""
    examples: tuple[int, int]
    """Independent ones that should and should not alert: pictures, groups or stretches of clips."""
    auc: float | None
    threshold: float | None
    """The recommended one. None where the engine gives no scores."""
    current: Tally
    """At the rule's own threshold."""
    fitted: Tally
    held_out: Tally | None
    held_out_by: HeldOutBy | None
    better_than_chance: bool | None
    answers: Answers
    """Each frame's answer, at a threshold that was fitted without it wherever that is possible."""
    judged_at: dict[ScoredFrame, float]
    """That threshold."""
    replay: Replay | None

    @property
    def too_small(self) -> bool:
        return min(self.examples) < ENOUGH_EXAMPLES

    @property
    def expected(self) -> Tally:
        """The best estimate for new footage."""
        return self.held_out or self.fitted

    @property
    def is_reliable(self) -> bool:
        return self.expected.balanced_accuracy >= _RELIABLE

    @property
    def mistakes(self) -> Answers:
        return [each for each in self.answers if each[0].truth not in ("unsure", each[1])]

    def error_rates(self, tally: Tally) -> tuple[ErrorRate, ErrorRate]:
        """Of the misses and of the false alerts."""

        def rate(errors: int, samples: int, examples: int) -> ErrorRate:
            share = errors / (samples or 1)
            needed = max(metrics.examples_needed(share), ENOUGH_EXAMPLES) - examples
            return ErrorRate(*metrics.share_bounds(share, examples), max(0, needed))

        return (
            rate(tally.misses, self.positives, self.examples[0]),
            rate(tally.false_alerts, self.samples - self.positives, self.examples[1]),
        )


def summarize(rule: Rule, frames: Sequence[ScoredFrame]) -> RuleResult:
    """`frames` are in order within each file, and at least one is labelled yes or no."""
    stretches = examples_of(frames)
    sure = [n for n, each in enumerate(frames) if each.truth != "unsure"]
    usable = [n for n in sure if frames[n].score is not None]
    scored = [(frames[n].score or 0.0, frames[n].truth == "yes") for n in usable]
    threshold = metrics.fit_threshold(scored, rule.threshold)
    judged_at = dict.fromkeys(frames, threshold)
    held_out_by: HeldOutBy | None = None
    for by, groups in groupings(frames):
        if cuts := metrics.held_out_thresholds(scored, [groups[n] for n in usable], rule.threshold):
            held_out_by = by
            judged_at = {f: cuts.get(g, threshold) for f, g in zip(frames, groups, strict=True)}
            break
    answers = [(each, each.answer_at(judged_at[each])) for each in frames]
    alerting = len({stretches[n] for n in sure if frames[n].truth == rule.when})
    quiet = len({stretches[n] for n in sure if frames[n].truth != rule.when})
    current = tally_of(rule, [(each, each.answer_at(rule.threshold)) for each in frames])
    # For plain yes and no, the AUC equals the balanced accuracy.
    area = metrics.auc(scored) if scored else current.balanced_accuracy
    return RuleResult(
        rule,
        samples=len(sure),
        positives=sum(frames[n].truth == rule.when for n in sure),
        unknown=sum(frames[n].judgement.verdict == "unknown" for n in sure),
        at_edges=sum(each.case.is_at_an_edge(each.offset_s) for each in frames),
        examples=(alerting, quiet),
        auc=area if scored else None,
        threshold=threshold if scored else None,
        current=current,
        fitted=tally_of(rule, [(each, each.answer_at(threshold)) for each in frames]),
        held_out=tally_of(rule, answers) if held_out_by else None,
        held_out_by=held_out_by,
        better_than_chance=not metrics.is_chance(area, alerting, quiet)
        if area is not None and alerting and quiet
        else None,
        answers=answers,
        judged_at=judged_at,
        replay=replay(answers),
    )


def groupings(frames: Sequence[ScoredFrame]) -> list[tuple[HeldOutBy, list[Hashable]]]:
    """The ways to keep frames together when some are held out, the stricter first."""
    return [("file", [each.case.group for each in frames]), ("stretch", examples_of(frames))]


def examples_of(frames: Sequence[ScoredFrame]) -> list[Hashable]:
    """Frames of one clip belong together until its label changes from yes to no, or back."""
    found: list[Hashable] = []
    number, last = 0, None
    for frame in frames:
        label = frame.case.label
        if frame.truth != "unsure" and last != (label.path, frame.truth):
            number, last = number + 1, (label.path, frame.truth)
        found.append((label.group, frame.truth) if label.group else number)
    return found


def tally_of(rule: Rule, answers: Answers) -> Tally:
    """An unknown is wrong. It raises no alert, so it can be a miss but not a false alert."""
    alerting = [answer for frame, answer in answers if frame.truth == rule.when]
    quiet = [answer for frame, answer in answers if frame.truth == opposite(rule.when)]
    caught, passed = alerting.count(rule.when), quiet.count("no" if rule.when == "yes" else "yes")
    shares = [right / len(side) for right, side in ((caught, alerting), (passed, quiet)) if side]
    return Tally(
        accuracy=(caught + passed) / (len(alerting) + len(quiet)),
        misses=len(alerting) - caught,
        false_alerts=quiet.count(rule.when),
        balanced_accuracy=statistics.fmean(shares),
    )
