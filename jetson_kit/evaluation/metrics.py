"""How well scores separate yes from no, and where to cut them. Pure."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from itertools import count, pairwise

from jetson_kit.watch.checking.clues import log_odds, score_of

Scored = Sequence[tuple[float, bool]]
"""Each score, and whether the right answer is yes."""

_FOLDS = 10
_Z_95 = 1.645
_Z_BOTH_SIDES = 1.96
_CLEARLY_USEFUL_AUC = 0.75


def auc(scored: Scored) -> float | None:
    """The chance that a yes scores above a no. None unless there are both."""
    yes, no = _sides(scored)
    if not (yes and no):
        return None
    return sum(bisect_left(no, s) + bisect_right(no, s) for s in yes) / (2 * len(yes) * len(no))


def is_chance(area: float, yes_examples: int, no_examples: int) -> bool:
    """Whether guessing could give this AUC (Mann-Whitney, one-sided, 5%).

    A high AUC on very few examples is not called chance: such a set is called too small.
    """
    spread = math.sqrt((yes_examples + no_examples + 1) / (12 * yes_examples * no_examples))
    return area < min(0.5 + _Z_95 * spread, _CLEARLY_USEFUL_AUC)


def fit_threshold(scored: Scored, current: float) -> float:
    """The cut with the lowest share of misses plus share of false alerts.

    Shares, because counts would tell a rule for a rare event never to fire.
    """
    yes, no = _sides(scored)
    gaps = list(pairwise(sorted({score for score, _ in scored})))
    if not (yes and no and gaps):
        return current

    wrong = [
        bisect_right(yes, low) * len(no) + (len(no) - bisect_right(no, low)) * len(yes)
        for low, _ in gaps
    ]
    fewest = min(wrong)
    best = (gap for gap, its in zip(gaps, wrong, strict=True) if its == fewest)
    low, high = max(best, key=lambda gap: log_odds(gap[1]) - log_odds(gap[0]))
    # Scores crowd near 0 and 1, so the middle is taken in log odds.
    start, width = log_odds(low), log_odds(high) - log_odds(low)
    middle = score_of(start + width / 2)
    for threshold in (current, *(round(middle, digits) for digits in range(1, 9))):
        if low < threshold <= high and width / 4 <= log_odds(threshold) - start <= width * 3 / 4:
            return threshold
    return high


def folds(is_yes: Sequence[bool], groups: Sequence[Hashable]) -> dict[Hashable, int] | None:
    """The part into which each group is dealt. None unless both answers have two groups."""
    answers: dict[Hashable, set[bool]] = {}
    for answer, group in zip(is_yes, groups, strict=True):
        answers.setdefault(group, set()).add(answer)
    if any(sum(answer in each for each in answers.values()) < 2 for answer in (True, False)):
        return None
    # Dealt in the order no, both, yes, so that no fold holds all the groups of one answer.
    ordered = sorted(answers, key=lambda group: sum(answers[group]) / len(answers[group]))
    return {group: number % _FOLDS for number, group in enumerate(ordered)}


def held_out_thresholds(
    scored: Scored, groups: Sequence[Hashable], current: float
) -> dict[Hashable, float] | None:
    """For each group, a threshold fitted without it. None if nothing can be held out."""
    if not (fold_of := folds([is_yes for _, is_yes in scored], groups)):
        return None
    placed = [(each, fold_of[group]) for each, group in zip(scored, groups, strict=True)]
    fitted = {
        fold: fit_threshold([each for each, its in placed if its != fold], current)
        for fold in set(fold_of.values())
    }
    return {group: fitted[fold] for group, fold in fold_of.items()}


def share_bounds(share: float, examples: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share that was seen on this many separate examples."""
    if not examples:
        return 0.0, 1.0
    pull = _Z_BOTH_SIDES**2 / examples
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
    return max(0.0, round(low, 9)), min(1.0, round(high, 9))


def examples_needed(share: float) -> int:
    """With this many, an error rate is at most 10 points above the share that was seen."""
    return next(n for n in count(1) if share_bounds(share, n)[1] - share <= 0.1)


def most_events(seen: int) -> float:
    """The upper end of the 95% interval of a Poisson count (Byar's approximation)."""
    n = seen + 1
    return n * (1 - 1 / (9 * n) + _Z_BOTH_SIDES / (3 * math.sqrt(n))) ** 3


def _sides(scored: Scored) -> tuple[list[float], list[float]]:
    return sorted(s for s, yes in scored if yes), sorted(s for s, yes in scored if not yes)
