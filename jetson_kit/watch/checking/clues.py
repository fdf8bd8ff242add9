"""One score from a rule's question and its clues: a weighted sum of their log odds. Pure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from jetson_kit.watch.settings import Rule

_SMALLEST = 5e-7
"""Half of the last digit that a score keeps."""


@dataclass(frozen=True)
class Push:
    question: str
    score: float
    push: float
    """In log odds, towards yes. A check's pushes add up to its distance from the threshold."""


def weigh(rule: Rule, scores: Sequence[float]) -> tuple[float, list[Push]]:
    """`scores` are those of the rule's question and then of its clues."""
    own, *others = (round(each, 6) for each in scores)
    clues = [
        Push(clue.question, score, clue.weight * (log_odds(score) - log_odds(clue.neutral)))
        for clue, score in zip(rule.clues, others, strict=True)
    ]
    total = score_of(log_odds(own) + sum(each.push for each in clues))
    return total, [Push(rule.question, own, log_odds(own) - log_odds(rule.threshold)), *clues]


def log_odds(score: float) -> float:
    score = min(max(score, _SMALLEST), 1 - _SMALLEST)
    return math.log(score / (1 - score))


def score_of(odds: float) -> float:
    """The inverse of `log_odds`."""
    return (1 + math.tanh(odds / 2)) / 2
