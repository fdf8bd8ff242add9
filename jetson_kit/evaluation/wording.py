"""The figures as rows and sentences, for the terminal, the report and the dashboard."""

import statistics
from collections import Counter

from jetson_kit.evaluation.events import ENOUGH_QUIET_S, Cause, LabelledEvent, Replay
from jetson_kit.evaluation.improving import Improvement, Search
from jetson_kit.evaluation.results import ENOUGH_EXAMPLES, RuleResult, Tally
from jetson_kit.evaluation.run import Evaluation
from jetson_kit.watch.settings import Rule

CAUTION = (
    "A question can win on these labels for the wrong reason. "
    "Use the rule only if its questions are about what you want to catch."
)

NO_CLOSE_UPS = (
    "A picture shows no motion, so this rule's close-ups are not tested on it. Use clips for that."
)

_BACKWARDS_AUC = 0.25


def comparison(evaluation: Evaluation) -> list[list[str]]:
    """A header and a row for each rule, with the held-out figures where there are any."""
    rows = [["#", "Question", "AUC", "Threshold", "Right", "Misses", "False alerts", "Result"]]
    for number, each in enumerate((tested.result for tested in evaluation.rules), 1):
        area = "-" if each.auc is None else f"{each.auc:.2f}"
        threshold = "-" if each.threshold is None else f"{each.threshold:.8g}"
        counts = _counts(each, each.expected)
        rows.append([str(number), each.rule.question, area, threshold, *counts, outcome(each)])
    return rows


def winner_line(evaluation: Evaluation) -> str | None:
    if (index := evaluation.winner) is None:
        return None
    return f"The best wording is number {index + 1}: {evaluation.rules[index].result.rule.question}"


def thresholds(result: RuleResult) -> list[list[str]]:
    rows = [["Threshold", "Right", "Misses", "False alerts"]]
    if result.threshold is None:
        return [*rows, ["none", *_counts(result, result.current)]]
    rows.append([f"{result.rule.threshold:.8g}, as set now", *_counts(result, result.current)])
    if result.auc is not None:
        rows.append([f"{result.threshold:.8g}, fitted on all", *_counts(result, result.fitted)])
    if result.held_out:
        rows.append(["fitted on the others (held out)", *_counts(result, result.held_out)])
    return rows


def _counts(result: RuleResult, tally: Tally) -> list[str]:
    return [
        f"{result.samples - _errors(result, tally)} of {result.samples}",
        f"{tally.misses} of {result.positives}",
        f"{tally.false_alerts} of {result.samples - result.positives}",
    ]


def _errors(result: RuleResult, tally: Tally) -> int:
    return round((1 - tally.accuracy) * result.samples)


def outcome(result: RuleResult) -> str:
    if result.better_than_chance is False:
        return "no better than chance"
    if result.too_small:
        return "set too small"
    return "works" if result.is_reliable else "unreliable"


def findings(result: RuleResult, tally: Tally, replay: Replay | None) -> list[str]:
    """How sure the figures are, and what became of the events."""
    misses, false_alerts = result.error_rates(tally)
    lines = [
        f"With 95% confidence it misses {misses.low:.0%} to {misses.high:.0%} of what should "
        f"alert, and alerts on {false_alerts.low:.0%} to {false_alerts.high:.0%} of the rest."
    ]
    is_hopeless = tally is result.expected and result.better_than_chance is False
    if (misses.labels_needed or false_alerts.labels_needed) and not is_hopeless:
        lines.append(
            f"To know both within 10 points, label {misses.labels_needed} more separate examples "
            f"that should alert and {false_alerts.labels_needed} that should not."
        )
    if result.at_edges:
        lines.append(f"Frames at the edge of a label, which are not counted: {result.at_edges}.")
    return [*lines, *(_events(replay, result.rule) if replay else ())]


def _events(replay: Replay, rule: Rule) -> list[str]:
    delays = replay.delays_s
    caught = f"Events caught: {len(delays)} of {len(replay.events)}"
    if delays:
        caught += f", after {statistics.median(delays):.1f} s (median; longest {max(delays):.1f} s)"
    causes = Counter(each.cause for each in replay.events if each.cause)
    missed = [f"Missed {count}: {why_missed(why, rule)}." for why, count in causes.most_common()]
    raised = f"False alerts raised: {replay.false_alerts} in {replay.quiet_s:.0f} s of quiet video"
    if daily := replay.false_alerts_a_day:
        raised += f", which is {daily[0]:.0f} a day (at most {daily[1]:.0f}, with 95% confidence)."
    else:
        raised += f". A rate for a day needs {ENOUGH_QUIET_S // 60} minutes of it."
    return [f"{caught}.", *missed, raised]


def why_missed(cause: Cause, rule: Rule) -> str:
    return {
        "not_checked": "no frame of the event was checked, so give a shorter --every",
        "unknown": "the picture was black or covered, or the answer unclear",
        "score": "no frame's answer called for an alert",
        "cooldown": f"the model saw it, but within the cooldown of {rule.cooldown:g} s",
        "debounce": f"the model saw it, but not for the debounce of {rule.debounce} checks",
        "for": f"the model saw it, but not for the {rule.hold:g} s that `for` asks",
    }[cause]


def missed_event(event: LabelledEvent, name: str, rule: Rule) -> str:
    why = why_missed(event.cause or "score", rule)
    return f"{name}, {event.start_s:.1f} to {event.end_s:.1f} s: {why}."


def warnings_for(result: RuleResult) -> list[str]:
    found = []
    alerting, quiet = result.examples
    if result.better_than_chance is False:
        found.append("No better than chance, and no threshold helps. Try another question.")
        if result.auc is not None and result.auc < _BACKWARDS_AUC:
            found.append("Its scores run backwards. Check the labels, or ask without a negation.")
    elif result.better_than_chance and not result.is_reliable:
        found.append("Better than chance, but it is wrong more than 1 time in 10.")
    if result.too_small:
        found.append(
            f"The set is too small to trust: of its separate examples, {alerting} should alert and "
            f"{quiet} should not. Label at least {ENOUGH_EXAMPLES} of each. "
            "An event in a clip counts once."
        )
    if result.threshold is None:
        found.append("There are no scores, so no threshold. The answers were read from text.")
    elif result.auc is None:
        found.append("A threshold needs both yes and no examples, so it stays as it is.")
    elif result.held_out_by is None:
        found.append("No examples could be held out, so these figures flatter the threshold.")
    elif result.held_out_by == "stretch":
        found.append("The threshold was judged on other parts of the same clips. Add more clips.")
    if result.rule.zoom and any(frame.case.duration_s is None for frame, _ in result.answers):
        found.append(NO_CLOSE_UPS)
    if result.unknown:
        found.append(
            f"{result.unknown} answers were unknown (a black or covered picture, or an unclear "
            "reply). They count as wrong."
        )
    return found


def tried_rows(result: RuleResult, search: Search) -> list[list[str]]:
    rows = [["Tried", "From", "Picture", "AUC"]]
    for each in search.tried:
        rule = each.rule
        picture = f"{rule.max_pixels} pixels" if rule.max_pixels != result.rule.max_pixels else ""
        picture = "with zoom" if rule.zoom != result.rule.zoom else picture
        area = "-" if each.auc is None else f"{max(each.auc, 1 - each.auc):.2f}"
        area += ", turned round" if each.auc is not None and each.auc < 0.5 else ""
        source = "the model" if each.is_suggested else "you"
        rows.append([rule.question, source, picture or "as now", area])
    return rows


def search_summary(result: RuleResult, search: Search) -> str:
    before, tries = _errors(result, result.expected), len(search.tried) - 1
    among = f"Of {tries} other ways to ask" if tries != 1 else "With 1 other way to ask"
    if best := search.best:
        figures = f"{_errors(result, best.held_out)} of {result.samples} wrong instead of {before}"
        if search.is_offered:
            return f"Found a better rule. Held out, it gets {figures}."
        return (
            f"No better rule was found. {among}, the best gets {figures}, which may be chance. "
            "More labels would tell."
        )
    if min(result.examples) < 2:
        return "A better rule needs at least two separate examples of each answer."
    if not before:
        return "No other question can do better, since a threshold gets all of these right."
    if not tries:
        return "No better rule was found: the model suggested no question, and none was given."
    return f"No better rule was found. {among}, none beats a fitted threshold."


def learned(before: Rule, after: Rule) -> list[str]:
    found = []
    if (after.question, after.when) != (before.question, before.when):
        found.append(f'Ask "{after.question}" and alert when the answer is {after.when}.')
    elif after.clues:
        found.append(f'Keep asking "{after.question}"')
    for clue in after.clues:
        way = "for" if (clue.weight > 0) == (after.when == "yes") else "against"
        found.append(f'Also ask "{clue.question}" A yes counts {way} the alert.')
    if before.clues and not after.clues:
        found.append("Leave out the clues.")
    if after.zoom and not before.zoom:
        found.append("Also look closely at each small change.")
    if after.max_pixels != before.max_pixels:
        found.append(f"Send a smaller picture, of at most {after.max_pixels} pixels.")
    if after.threshold != before.threshold:
        found.append(f"Take a score of {after.threshold:.8g} or more as a yes.")
    return found


def cost(improvement: Improvement) -> str:
    rule = improvement.rule
    asks = f"{len(rule.clues) + 1} questions" if rule.clues else "1 question"
    asks += ", and again for each close-up" if rule.zoom else ""
    if not improvement.check_s:
        return f"A check asks {asks}."
    before_s, after_s = improvement.check_s
    return (
        f"A check asks {asks}. It takes about {after_s:.2g} s on this server, "
        f"{after_s / before_s:.1f} times as long as before."
    )
