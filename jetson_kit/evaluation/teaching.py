"""Teaching one rule from labelled pictures, for a page that offers the change with one button."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from jetson_kit.evaluation import wording
from jetson_kit.evaluation.cases import Case, case_of
from jetson_kit.evaluation.document import confidence
from jetson_kit.evaluation.labels import Label
from jetson_kit.evaluation.model import ModelUnderTest
from jetson_kit.evaluation.offers import StandingOffer
from jetson_kit.evaluation.results import RuleResult, Tally
from jetson_kit.evaluation.rule_text import table_of, toml_of
from jetson_kit.evaluation.run import evaluate, nothing_labelled
from jetson_kit.events import Emit, ignore
from jetson_kit.watch.settings import CameraSettings, Rule


@dataclass(frozen=True)
class Offer:
    kind: Literal["threshold", "questions"]
    learned: list[str]
    cost: str
    after: Tally
    held_out: bool
    """False if there were too few labels to hold any out, so that `after` flatters the rule."""
    changes: dict[str, Any]
    """The keys of the rule that differ, as plain TOML values. None removes a key."""
    toml: str


@dataclass(frozen=True)
class Lesson:
    summary: str
    samples: int
    positives: int
    before: Tally
    labels_needed: dict[str, int]
    offer: Offer | None

    def document(self) -> dict[str, Any]:
        return asdict(self)


def teach(
    labels: Sequence[Label],
    rule: Rule,
    model: ModelUnderTest,
    *,
    cameras: Sequence[CameraSettings] = (),
    tries: Sequence[str] = (),
    emit: Emit = ignore,
) -> Lesson:
    """The labels answer the rule's question as it is now. To stop, raise from `emit`."""
    if not (cases := [case_of(rule, label, cameras) for label in labels]):
        raise nothing_labelled(rule)
    (tested,) = evaluate([cases], model, tries=tries, emit=emit).rules
    result, search = tested.result, tested.search
    assert search is not None
    offer, summary = None, wording.search_summary(result, search)
    if better := search.improvement:
        learned, changes = wording.learned(rule, better.rule), _changes(rule, better.rule)
        cost, toml = wording.cost(better), toml_of(better.rule)
        offer = Offer("questions", learned, cost, better.held_out, True, changes, toml)
        # The search's own figure is that of a fitted threshold, which is not the page's "Now".
        summary = "Another way to ask makes fewer mistakes on these pictures."
    elif (fitted := tested.fitted) and (after := _threshold_gain(result, cases, model)):
        learned = [f"Take a score of {fitted.threshold:.8g} or more as a yes."]
        cost, changes = "A check takes as long as before.", _changes(rule, fitted)
        held_out = after is result.held_out
        offer = Offer("threshold", learned, cost, after, held_out, changes, toml_of(fitted))
        summary = "Another threshold makes fewer mistakes on these pictures."
    elif result.current.accuracy == 1:
        summary = "The rule already gets all of these right."
    if rule.zoom:
        summary += f" {wording.NO_CLOSE_UPS}"
    needed = confidence(result, offer.after if offer else result.current)["labels_needed"]
    return Lesson(summary, result.samples, result.positives, result.current, needed, offer)


def _threshold_gain(result: RuleResult, cases: list[Case], model: ModelUnderTest) -> Tally | None:
    """The figures to show with a new threshold, if it is worth offering."""
    now = result.current.balanced_accuracy
    if result.fitted.balanced_accuracy <= now:
        return None
    standing = StandingOffer(model.saved, cases, "threshold")
    holds_up = result.expected.balanced_accuracy > now
    if not (holds_up or result.fitted.accuracy == 1 or standing.holds()):
        return None
    standing.keep()
    return result.expected if holds_up else result.fitted


def _changes(before: Rule, after: Rule) -> dict[str, Any]:
    old, new = table_of(before), table_of(after)
    return {key: new.get(key) for key in {**new, **old} if new.get(key) != old.get(key)}
