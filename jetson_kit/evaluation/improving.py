"""From the scores of a rule's trials to a better rule, or to the reason why there is none."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jetson_kit.evaluation import metrics
from jetson_kit.evaluation.events import Answers, Replay, replay
from jetson_kit.evaluation.labels import opposite, plain
from jetson_kit.evaluation.learning import FURTHER_QUESTION, Column, Recipe, learn
from jetson_kit.evaluation.results import (
    HeldOutBy,
    RuleResult,
    Tally,
    examples_of,
    groupings,
    tally_of,
)
from jetson_kit.evaluation.scoring import ScoredFrame
from jetson_kit.evaluation.trials import Trial
from jetson_kit.watch.checking.clues import log_odds
from jetson_kit.watch.checking.verdicts import Verdict
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.rules import Clue

_ODDS_OF_A_WORD = {"yes": 3.0, "no": -3.0, "unknown": np.nan}
_VERDICTS: dict[float, Verdict] = {1.0: "yes", 0.0: "no"}

Frames = Sequence[ScoredFrame]


@dataclass(frozen=True)
class Improvement:
    rule: Rule
    turned: bool
    """Whether its yes is a no to the question of the rule that was tested."""
    held_out: Tally
    held_out_by: HeldOutBy
    replay: Replay | None
    check_s: tuple[float, float] | None
    """The time of a check before and after, from the times of this test's calls."""
    beats_chance: bool


@dataclass(frozen=True)
class Tried:
    rule: Rule
    is_suggested: bool
    auc: float | None


@dataclass(frozen=True)
class Search:
    tried: list[Tried]
    best: Improvement | None
    """The rule that did best, if it beat a fitted threshold. None too if nothing is held out."""
    is_offered: bool = False

    @property
    def improvement(self) -> Improvement | None:
        return self.best if self.is_offered else None


def search(result: RuleResult, scored: Mapping[Trial, Frames], every: Frames) -> Search:
    """Each trial's frames are in the order of the result's own. `every` has all rules' frames."""
    rule, own = result.rule, [frame for frame, _ in result.answers]
    trials, frames = [Trial(rule), *scored], [own, *scored.values()]
    sure = [n for n, each in enumerate(own) if each.truth != "unsure"]
    is_yes = np.array([own[n].truth == "yes" for n in sure])
    table = np.array([[_odds(frame) for frame in each] for each in frames]).T
    tried = [
        Tried(trial.rule, bool(trial.examples), _auc(table[sure, n], is_yes))
        for n, trial in enumerate(trials)
    ]
    dealt = (
        (by, groups, metrics.folds(is_yes.tolist(), [groups[n] for n in sure]))
        for by, groups in groupings(own)
    )
    by, groups, fold_of = next((each for each in dealt if each[2]), ("file", [], None))
    if not fold_of:
        return Search(tried, None)
    has_scores, examples = result.threshold is not None, examples_of(own)
    said = [result.answers[n][1] for n in sure]
    finding = learn(
        table[sure],
        is_yes,
        [_column(each, rule, [own[n] for n in sure], has_scores) for each in trials],
        [fold_of[groups[n]] for n in sure],
        [examples[n] for n in sure],
        np.array([np.nan if each == "unknown" else each == "yes" for each in said], float),
    )
    if not finding.gains:
        return Search(tried, None)
    recipe = finding.recipe
    says = recipe.says(table)
    says[sure] = finding.held_out
    answers: Answers = [(f, _VERDICTS.get(s, "unknown")) for f, s in zip(own, says, strict=True)]
    best = Improvement(
        _rule_of(recipe, trials, has_scores),
        recipe.turned,
        tally_of(rule, answers),
        by,
        replay(answers),
        _check_s(recipe, trials, frames, every),
        finding.beats_chance,
    )
    return Search(tried, best, best.beats_chance)


def _odds(frame: ScoredFrame) -> float:
    if frame.score is None:
        return _ODDS_OF_A_WORD[frame.judgement.verdict]
    return log_odds(frame.score)


def _auc(odds: np.ndarray, is_yes: np.ndarray) -> float | None:
    known = ~np.isnan(odds)
    return metrics.auc(list(zip(odds[known].tolist(), is_yes[known].tolist(), strict=True)))


def _column(trial: Trial, rule: Rule, rows: Frames, has_scores: bool) -> Column:
    tried = trial.rule
    # A close-up only ever adds an alert, so its score is no term of a sum and cannot be turned.
    is_plain = not (tried.clues or tried.zoom)
    return Column(
        cost=(0.5 if tried.max_pixels < rule.max_pixels else 1) * (1 + tried.zoom)
        + FURTHER_QUESTION * len(tried.clues),
        picture=tried.max_pixels if is_plain and has_scores else None,
        is_own=plain(tried.question) == plain(rule.question),
        can_turn=is_plain,
        sources=frozenset(
            row
            for row, frame in enumerate(rows)
            for case, stretch in trial.examples
            if frame.case is case and stretch.start_s <= frame.offset_s < stretch.end_s
        ),
    )


def _rule_of(recipe: Recipe, trials: Sequence[Trial], has_scores: bool) -> Rule:
    rule = trials[recipe.main].rule
    clues = tuple(
        Clue(question=trials[column].rule.question, weight=weight, neutral=neutral)
        for column, weight, neutral in recipe.clues
    )
    return rule.model_copy(
        update={
            "when": opposite(rule.when) if recipe.turned else rule.when,
            "threshold": recipe.threshold if has_scores else rule.threshold,
            "clues": clues or rule.clues,
        }
    )


def _check_s(
    recipe: Recipe, trials: Sequence[Trial], frames: Sequence[Frames], every: Frames
) -> tuple[float, float] | None:
    def shown(frame: ScoredFrame) -> object:
        rule = frame.case.rule
        return frame.case.scene.region, rule.max_pixels, rule.window, rule.think

    def estimate(column: int, clues: int) -> float:
        # A picture's first question, which takes longest, may have been another rule's.
        rule, alike = trials[column].rule, {*map(shown, frames[column])}
        calls = {id(c): c for frame in every if shown(frame) in alike for c in frame.calls}.values()
        first, further = (
            [call.seconds for call in calls if call.seconds and call.was_first == is_first]
            for is_first in (True, False)
        )
        clues += len(rule.clues)
        one_look_s = statistics.median(first) + clues * statistics.median(further or first)
        asked = statistics.fmean(len(frame.calls) for frame in frames[column] if frame.calls)
        return one_look_s * max(1, asked / (1 + len(rule.clues)))

    try:
        return estimate(0, 0), estimate(recipe.main, len(recipe.clues))
    except statistics.StatisticsError:
        return None
