"""The search on made-up scores, whose truth is known."""

import numpy as np
import pytest

from jetson_kit.evaluation import metrics
from jetson_kit.evaluation.learning import Column, learn
from jetson_kit.watch.checking.clues import score_of


def run(table, is_yes, examples=None, columns=None):
    examples = list(range(len(is_yes))) if examples is None else examples
    scored = [
        (round(score_of(odds), 6), bool(yes)) for odds, yes in zip(table[:, 0], is_yes, strict=True)
    ]
    cuts = metrics.held_out_thresholds(scored, examples, 0.5)
    baseline = [score >= cuts[each] for (score, _), each in zip(scored, examples, strict=True)]
    fold_of = metrics.folds(is_yes.tolist(), examples)
    columns = columns or [Column(picture=0, is_own=n == 0) for n in range(table.shape[1])]
    folds = [fold_of[each] for each in examples]
    return learn(table, is_yes, columns, folds, examples, np.array(baseline, float))


def scores(seed, *signals, rows=40):
    """A column for each signal, which is how many deviations lie between yes and no."""
    is_yes = np.arange(rows) % 2 == 0
    noise = np.random.default_rng(seed).normal(size=(rows, len(signals)))
    return noise + np.outer(is_yes - 0.5, signals), is_yes


def is_offered(finding):
    return finding.gains and finding.beats_chance


@pytest.mark.parametrize(("own", "frames"), [(0, 1), (1.5, 1), (0, 5)])
def test_useless_questions_are_not_offered(own, frames):
    offers = 0
    for seed in range(12):
        table, is_yes = scores(seed, own, *[0] * 8, rows=40 if frames == 1 else 12)
        # A clip's frames are nearly one example.
        table = table.repeat(frames, 0) + scores(seed, *[0] * 9, rows=len(table) * frames)[0] / 10
        examples = np.arange(len(is_yes)).repeat(frames).tolist()
        offers += is_offered(run(table, is_yes.repeat(frames), examples))
    assert not offers


@pytest.mark.parametrize("seed", range(3))
def test_one_good_question_is_found_and_turned_round(seed):
    finding = run(*scores(seed, 0.5, 0, 0, -5, 0, 0))
    assert is_offered(finding)
    assert (finding.recipe.main, finding.recipe.turned, finding.recipe.clues) == (3, True, ())


def test_the_users_own_question_is_turned_round_if_it_runs_backwards():
    finding = run(*scores(0, -6, 0))
    assert is_offered(finding) and (finding.recipe.main, finding.recipe.turned) == (0, True)


def test_a_clue_cancels_what_misleads_the_question():
    table, is_yes = scores(0, 5, 0, 0)
    light = scores(1, 0)[0][:, 0] * 8
    table[:, 0] += light
    table[:, 2] = light / 2 + 3
    finding = run(table / 3, is_yes)
    ((column, weight, _),) = finding.recipe.clues
    assert is_offered(finding) and (finding.recipe.main, column) == (0, 2) and -2.5 < weight < -1.5


def test_the_cheaper_of_two_equal_rules_is_taken():
    columns = [Column(picture=0, is_own=True), Column(picture=0), Column(0.5, picture=1)]
    assert run(*scores(0, 0, 12, 8), columns=columns).recipe.main == 2


def test_a_question_is_not_judged_on_the_picture_that_suggested_it():
    table, is_yes = scores(0, 0, 12)
    table[0, 0] = -9
    for sources, is_right in (({0}, False), ({0, 2}, True)):
        columns = [Column(picture=0, is_own=True), Column(picture=0, sources=frozenset(sources))]
        table[:, 0] = (
            abs(table[:, 0]) * np.where(is_yes, 1, -1) * np.where(np.arange(40) < 9, -1, 1)
        )
        assert (run(table, is_yes, columns=columns).held_out[0] == 1) == is_right


def test_unknown_answers_count_as_wrong():
    table, is_yes = scores(0, 0, 12, 12)
    table[:15, 1] = np.nan
    assert run(table, is_yes).recipe.main == 2
