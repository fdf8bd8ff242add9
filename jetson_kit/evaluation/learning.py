"""Choosing among tried questions, and telling a real gain from a lucky one. Pure.

Scores are in log odds here. A row is a labelled frame and a column is a trial, the first of which
is the rule as it stands. An unknown answer is NaN, and counts as wrong.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jetson_kit.evaluation import metrics
from jetson_kit.watch.checking.clues import log_odds, score_of

MOST_QUESTIONS = 4
"""By NVIDIA's figures for an Orin Nano, four questions take less than twice as long as one."""
FURTHER_QUESTION = 0.3
"""What each further one costs there, where the first has 1."""

_CHANCE = 0.05
_RIDGE = 0.1
_USUAL_LIKENESS = 0.3

Numbers = NDArray[np.float64]
Flags = NDArray[np.bool_]
Chosen = tuple[int, ...]


@dataclass(frozen=True)
class Column:
    cost: float = 1.0
    """Of asking it alone, where one question about the rule's own picture has 1."""
    picture: Hashable | None = None
    """Columns about the same picture can be weighed together. None: it stands alone."""
    is_own: bool = False
    """Whether it is the user's own question."""
    can_turn: bool = True
    sources: frozenset[int] = frozenset()
    """The rows that the model was shown when it suggested it. Empty if it did not."""


@dataclass(frozen=True)
class Recipe:
    """A rule in numbers. Its score is that of `main`, pushed by the clues."""

    main: int
    turned: bool
    """Whether a high score means no."""
    clues: tuple[tuple[int, float, float], ...] = ()
    """Each one's column, weight and neutral score."""
    threshold: float = 0.5

    def odds(self, table: Numbers) -> Numbers:
        pushes = (weight * (table[:, n] - log_odds(neutral)) for n, weight, neutral in self.clues)
        return np.asarray(sum(pushes, table[:, self.main]))

    def says(self, table: Numbers) -> Numbers:
        """1 for yes to the labels' question, 0 for no, and NaN for unknown."""
        odds = self.odds(table)
        is_high = odds >= log_odds(self.threshold) - 1e-9
        return np.where(np.isnan(odds), np.nan, is_high != self.turned)


@dataclass(frozen=True)
class Finding:
    recipe: Recipe
    """Chosen on all the rows."""
    held_out: Numbers
    """What each row gets from a recipe that was chosen and fitted without its fold."""
    gains: bool
    beats_chance: bool


def learn(
    table: Numbers,
    is_yes: Flags,
    columns: Sequence[Column],
    folds: Sequence[int],
    examples: Sequence[Hashable],
    baseline: Numbers,
) -> Finding:
    """`baseline` is what the rule says with a fitted threshold, held out.

    Rows with the same one of `examples` are alike, and lie in one fold.
    """
    fold = np.array(folds)
    example = np.unique([*map(repr, examples)], return_inverse=True)[1]
    held_out = np.empty(len(is_yes))
    for number in np.unique(fold):
        rest = fold != number
        known = [
            n
            for n, each in enumerate(columns)
            if not each.sources or any(rest[row] for row in each.sources)
        ]
        recipe = _Search(table[rest], is_yes[rest], example[rest], columns).best(known)
        held_out[~rest] = recipe.says(table[~rest])
    recipe = _Search(table, is_yes, example, columns).best(range(len(columns)))
    own, new = _standard(table[:, 0]), _standard(recipe.odds(table))
    alike = max(_likeness(each, is_yes, example) for each in (own, new))
    shares = _shares(example, alike)
    weights = _weights(is_yes, shares)
    gain = (held_out == is_yes).astype(float) - (baseline == is_yes)
    is_new = recipe != Recipe(0, False, threshold=recipe.threshold)
    gains = is_new and float(gain @ _balance(is_yes)) > 1e-9
    # A question that is lucky on this set is lucky in every fold, so holding out is not enough.
    # Scores that run backwards are of no use to the rule as it stands.
    used = own * (own[is_yes].mean() > own[~is_yes].mean())
    without, both = _regressions(np.array([[used, 0 * new], [used, new]]), is_yes, weights)
    stands_out = without.deviance - both.deviance > (1 + len(recipe.clues)) * _luck(len(columns))
    return Finding(recipe, held_out, gains, stands_out and _wins_often(gain, is_yes, shares))


def _luck(tries: int) -> float:
    """The fall in deviance that the best of that many useless questions passes 1 time in 20."""
    return NormalDist().inv_cdf(1 - _CHANCE / 2 / tries) ** 2


def _wins_often(gain: Numbers, is_yes: Flags, shares: Numbers) -> bool:
    """McNemar's test, one-sided, on the rows where only one of the two rules is right."""
    if not gain.any():
        return False
    worth = gain * _balance(is_yes)
    lead = shares @ worth - abs(worth[gain != 0]).mean()
    return bool(lead > NormalDist().inv_cdf(1 - _CHANCE) * math.sqrt(shares @ worth**2))


class _Fit(NamedTuple):
    deviance: float
    slopes: Numbers


class _Search:
    def __init__(
        self, table: Numbers, is_yes: Flags, example: NDArray[np.intp], columns: Sequence[Column]
    ) -> None:
        self._table, self._is_yes, self._columns = table, is_yes, columns
        self._standard = np.array([_standard(each) for each in table.T])
        self._weights = _weights(is_yes, _shares(example, _USUAL_LIKENESS))
        self._worth = _balance(is_yes)

    def best(self, allowed: Sequence[int]) -> Recipe:
        """The cheapest and plainest rule that makes no more errors than the likeliest one."""
        price = _luck(len(allowed))
        fits = self._fits([(n,) for n in allowed])
        for picture in dict.fromkeys(self._columns[n].picture for n in allowed):
            if picture is not None:
                shared = [n for n in allowed if self._columns[n].picture == picture]
                fits |= self._combinations({(n,): fits[n,] for n in shared}, price)
        recipes = {chosen: self._recipe(chosen, fit.slopes) for chosen, fit in fits.items()}
        errors = {chosen: self._errors(recipe) for chosen, recipe in recipes.items()}
        possible = [chosen for chosen in fits if errors[chosen] <= errors[0,]]
        likeliest = min(possible, key=lambda chosen: fits[chosen].deviance + price * len(chosen))

        def burden(chosen: Chosen) -> tuple[float, bool, float]:
            recipe, main = recipes[chosen], self._columns[recipes[chosen].main]
            cost = main.cost * (1 + FURTHER_QUESTION * len(recipe.clues))
            return cost, recipe.turned or not main.is_own, fits[chosen].deviance

        return recipes[min((c for c in possible if errors[c] <= errors[likeliest]), key=burden)]

    def _combinations(self, singles: dict[Chosen, _Fit], price: float) -> dict[Chosen, _Fit]:
        """Adds the most useful question for as long as that is worth more than luck."""
        chosen, fit = min(singles.items(), key=lambda each: each[1].deviance)
        found = {}
        while len(chosen) < min(MOST_QUESTIONS, len(singles)):
            longer = self._fits([(*chosen, n) for (n,) in singles if n not in chosen])
            to_beat = fit.deviance - price
            chosen, fit = min(longer.items(), key=lambda each: each[1].deviance)
            if fit.deviance > to_beat:
                break
            found[chosen] = fit
        return found

    def _fits(self, choices: list[Chosen]) -> dict[Chosen, _Fit]:
        fits = _regressions(self._standard[np.array(choices)], self._is_yes, self._weights)
        return dict(zip(choices, fits, strict=True))

    def _errors(self, recipe: Recipe) -> float:
        return round(float(self._worth @ (recipe.says(self._table) != self._is_yes)), 6)

    def _recipe(self, chosen: Chosen, slopes: Numbers) -> Recipe:
        pull = dict(zip(chosen, slopes, strict=True))
        # The user's own question stays in front as long as it does a fair part of the work.
        own = (n for n in chosen if self._columns[n].is_own and pull[n] > max(abs(slopes)) / 2)
        main = next(own, max(chosen, key=lambda n: abs(pull[n])))
        turned = bool(pull[main] < 0) and self._columns[main].can_turn
        clues = tuple(self._clue(n, main, pull[n] / pull[main]) for n in chosen if n != main)
        odds = Recipe(main, turned, clues).odds(self._table)
        known = ~np.isnan(odds)
        pairs = zip(odds[known].tolist(), (self._is_yes[known] != turned).tolist(), strict=True)
        scored = [(round(score_of(each), 6), is_high) for each, is_high in pairs]
        return Recipe(main, turned, clues, metrics.fit_threshold(scored, 0.5))

    def _clue(self, column: int, main: int, ratio: float) -> tuple[int, float, float]:
        """Rounded here, so that the figures are those of the lines that the user pastes."""
        odds = self._table[:, column]
        weight = ratio * np.nanstd(self._table[:, main]) / np.nanstd(odds)
        known = ~np.isnan(odds)
        middle = score_of(float(np.average(odds[known], weights=self._worth[known])))
        digits = 1 - math.floor(math.log10(min(middle, 1 - middle)))
        return column, float(f"{np.clip(weight, -100, 100):.2g}"), round(middle, digits)


def _standard(odds: Numbers) -> Numbers:
    known = odds[~np.isnan(odds)]
    if not known.size or known.std() < 1e-9:
        return np.zeros(len(odds))
    return np.asarray(np.nan_to_num((odds - known.mean()) / known.std()))


def _balance(is_yes: Flags) -> Numbers:
    """Each row's worth, so that a rare event counts as much as the quiet time around it."""
    yes = is_yes.sum()
    return np.asarray(len(is_yes) / 2 / np.where(is_yes, yes, len(is_yes) - yes))


def _shares(example: NDArray[np.intp], alike: float) -> Numbers:
    """Rows of one example count as one if `alike` is 1, and each by itself if it is 0."""
    return np.asarray(1 / (1 + (np.bincount(example)[example] - 1) * alike))


def _weights(is_yes: Flags, shares: Numbers) -> Numbers:
    """Both answers get the same total, which is small if either is rare."""
    sides = shares[is_yes].sum(), shares[~is_yes].sum()
    return np.asarray(shares * np.where(is_yes, sides[1], sides[0]) * 2 / sum(sides))


def _likeness(values: Numbers, is_yes: Flags, example: NDArray[np.intp]) -> float:
    """The correlation between two rows of one example, apart from what their label explains."""
    rest = values - np.where(is_yes, values[is_yes].mean(), values[~is_yes].mean())
    sizes = np.bincount(example)
    rows, examples = len(values), len(sizes)
    if examples < 4 or rows == examples:
        return 1.0
    means = np.bincount(example, rest) / sizes
    between = float(sizes @ means**2) / (examples - 2)
    within = float(((rest - means[example]) ** 2).sum()) / (rows - examples)
    if within < 1e-12:
        return 1.0
    size = (rows - float(sizes @ sizes) / rows) / (examples - 1)
    return max(0.0, (between - within) / (between + (size - 1) * within))


def _regressions(features: Numbers, is_yes: Flags, weights: Numbers) -> list[_Fit]:
    """Logistic ones with a slight ridge, by Newton's method. The axes are fit, feature and row."""
    count, size, rows = features.shape
    x = np.concatenate([features, np.ones((count, 1, rows))], axis=1)
    ridge, slopes = np.array([*[_RIDGE] * size, 1e-3]), np.zeros((count, size + 1))
    for _ in range(25):
        chance = (1 + np.tanh(np.einsum("kf,kfr->kr", slopes, x) / 2)) / 2
        uphill = np.einsum("kfr,kr->kf", x, weights * (is_yes - chance)) - ridge * slopes
        curve = np.einsum("kfr,kgr,kr->kfg", x, x, weights * chance * (1 - chance))
        step = np.linalg.solve(curve + np.diag(ridge), uphill[..., None])[..., 0]
        longest = abs(step).max(axis=1, keepdims=True)
        slopes += step / np.maximum(1, longest / 2)
        if longest.max() < 1e-3:
            break
    loss = np.logaddexp(0, np.where(is_yes, -1, 1) * np.einsum("kf,kfr->kr", slopes, x))
    deviances = 2 * loss @ weights + slopes**2 @ ridge
    return [_Fit(float(d), each[:-1]) for d, each in zip(deviances, slopes, strict=True)]
