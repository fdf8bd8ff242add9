"""From a rule's scored frames to its figures and advice. Pure."""

import json
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from jetson_kit.evaluation import metrics
from jetson_kit.evaluation.events import Replay, replay
from jetson_kit.evaluation.scoring import ScoredFrame
from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.settings import Rule

ENOUGH_EXAMPLES = 10

_BACKWARDS_AUC = 0.25
_RELIABLE = 0.9

Answers = list[tuple[ScoredFrame, Verdict]]


@dataclass(frozen=True)
class Tally:
    accuracy: float
    misses: int
    false_alerts: int
    balanced_accuracy: float
    """The mean of the accuracy on yes and on no."""


@dataclass(frozen=True)
class RuleResult:
    rule: Rule
    samples: int
    positives: int
    """Samples that should raise the alert."""
    unknown: int
    examples: tuple[int, int]
    """Independent ones that should and should not alert: pictures, groups or stretches of clips."""
    auc: float | None
    threshold: float | None
    """The recommended one. None where the engine gives no scores."""
    current: Tally
    """At the rule's own threshold."""
    fitted: Tally
    held_out: Tally | None
    held_out_by: Literal["file", "stretch"] | None
    better_than_chance: bool | None
    answers: Answers
    """Each frame's answer, at a threshold that was fitted without it wherever that is possible."""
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

    @property
    def delays_s(self) -> list[float]:
        events = self.replay.events if self.replay else []
        return [each.delay_s for each in events if each.delay_s is not None]


def summarize(rule: Rule, frames: Sequence[ScoredFrame]) -> RuleResult:
    """`frames` are in order within each file, and at least one is labelled yes or no."""
    stretches = _stretches(frames)
    files: list[Hashable] = [each.case.label.group or each.case.label.path for each in frames]
    sure = [n for n, each in enumerate(frames) if each.truth != "unsure"]
    usable = [n for n in sure if frames[n].score is not None]
    scored = [(frames[n].score or 0.0, frames[n].truth == "yes") for n in usable]
    threshold = metrics.fit_threshold(scored, rule.threshold)
    answers = fitted = [(each, each.answer_at(threshold)) for each in frames]
    held_out_by: Literal["file", "stretch"] | None = None
    for groups in (files, stretches):
        if cuts := metrics.held_out_thresholds(scored, [groups[n] for n in usable], rule.threshold):
            held_out_by = "file" if groups is files else "stretch"
            pairs = zip(frames, groups, strict=True)
            answers = [(each, each.answer_at(cuts.get(group, threshold))) for each, group in pairs]
            break
    alerting = len({stretches[n] for n in sure if frames[n].truth == rule.when})
    quiet = len({stretches[n] for n in sure if frames[n].truth != rule.when})
    current = _tally(rule, [(each, each.answer_at(rule.threshold)) for each in frames])
    # For plain yes and no, the AUC equals the balanced accuracy.
    area = metrics.auc(scored) if scored else current.balanced_accuracy
    return RuleResult(
        rule,
        samples=len(sure),
        positives=sum(frames[n].truth == rule.when for n in sure),
        unknown=sum(frames[n].answer == "unknown" for n in sure),
        examples=(alerting, quiet),
        auc=area if scored else None,
        threshold=threshold if scored else None,
        current=current,
        fitted=_tally(rule, fitted),
        held_out=_tally(rule, answers) if held_out_by else None,
        held_out_by=held_out_by,
        better_than_chance=not metrics.is_chance(area, alerting, quiet)
        if area is not None and alerting and quiet
        else None,
        answers=answers,
        replay=replay(answers),
    )


def _stretches(frames: Sequence[ScoredFrame]) -> list[Hashable]:
    """Frames of one clip belong together until its label changes from yes to no, or back."""
    found: list[Hashable] = []
    number, last = 0, None
    for frame in frames:
        label = frame.case.label
        if frame.truth != "unsure" and last != (label.path, frame.truth):
            number, last = number + 1, (label.path, frame.truth)
        found.append((label.group, frame.truth) if label.group else number)
    return found


def _tally(rule: Rule, answers: Answers) -> Tally:
    """An unknown is wrong. It raises no alert, so it can be a miss but not a false alert."""
    alerting = [answer for frame, answer in answers if frame.truth == rule.when]
    quiet = [answer for frame, answer in answers if frame.truth not in (rule.when, "unsure")]
    caught, passed = alerting.count(rule.when), quiet.count("no" if rule.when == "yes" else "yes")
    shares = [right / len(side) for right, side in ((caught, alerting), (passed, quiet)) if side]
    return Tally(
        accuracy=(caught + passed) / (len(alerting) + len(quiet)),
        misses=len(alerting) - caught,
        false_alerts=quiet.count(rule.when),
        balanced_accuracy=statistics.fmean(shares),
    )


def warnings_for(result: RuleResult) -> list[str]:
    found = []
    alerting, quiet = result.examples
    if result.better_than_chance is False:
        found.append(
            "No better than chance, and no threshold helps. Try another wording or region."
        )
        if result.auc is not None and result.auc < _BACKWARDS_AUC:
            found.append("Its scores run backwards. Check the labels, or ask without a negation.")
    elif result.better_than_chance and not result.is_reliable:
        found.append("Better than chance, but it is wrong more than 1 time in 10.")
    if result.too_small:
        found.append(
            f"The set is too small to trust: {alerting} separate examples should alert and {quiet} "
            f"should not. Label at least {ENOUGH_EXAMPLES} of each. An event in a clip counts once."
        )
    if result.threshold is None:
        found.append("There are no scores, so no threshold. The answers were read from text.")
    elif result.auc is None:
        found.append("A threshold needs both yes and no examples, so it stays as it is.")
    elif result.held_out_by is None:
        found.append("No examples could be held out, so these figures flatter the threshold.")
    elif result.held_out_by == "stretch":
        found.append("The threshold was judged on other parts of the same clips. Add more clips.")
    if result.unknown:
        found.append(
            f"{result.unknown} answers were unknown (a black or covered picture, or an unclear "
            "reply). They count as wrong."
        )
    return found


def settings_lines(result: RuleResult) -> str | None:
    """The rule for a `watch` file. None for one that was not shown to work."""
    if not result.better_than_chance:
        return None
    table = result.rule.model_dump(by_alias=True, exclude_defaults=True)
    if result.threshold is not None:
        table["threshold"] = result.threshold
    # JSON's strings, numbers and lists are TOML's too, but for the DEL character.
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items())
    return "\n".join(["[[rule]]", *lines]).replace("\x7f", "\\u007f")


def as_document(result: RuleResult) -> dict[str, Any]:
    delays = result.delays_s
    return {
        "name": result.rule.name,
        "question": result.rule.question,
        "when": result.rule.when,
        "samples": result.samples,
        "positives": result.positives,
        "unknown": result.unknown,
        "auc": result.auc,
        "threshold": result.threshold,
        **asdict(result.fitted),
        "held_out": result.held_out and {**asdict(result.held_out), "by": result.held_out_by},
        "current": {"threshold": result.rule.threshold, **asdict(result.current)},
        "too_small": result.too_small,
        "better_than_chance": result.better_than_chance,
        "events": result.replay
        and {
            "total": len(result.replay.events),
            "caught": len(delays),
            "median_delay_s": statistics.median(delays) if delays else None,
            "longest_delay_s": max(delays, default=None),
            "false_alerts": result.replay.false_alerts,
            "video_s": result.replay.video_s,
            "list": [asdict(each) for each in result.replay.events],
        },
        "mistakes": [
            {
                "file": str(frame.case.label.path),
                "offset_s": None if frame.case.duration_s is None else frame.offset_s,
                "label": frame.truth,
                "answer": answer,
                "score": frame.score,
            }
            for frame, answer in result.mistakes
        ],
        "warnings": warnings_for(result),
        "toml": settings_lines(result),
    }
