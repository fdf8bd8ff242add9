import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jetson_kit.evaluation import metrics

seeded = settings(derandomize=True, deadline=None)
scores = st.lists(st.floats(0, 1).map(lambda score: round(score, 6)), min_size=1, max_size=15)


def joined(yes, no):
    return [(score, True) for score in yes] + [(score, False) for score in no]


@seeded
@given(scores, scores)
def test_auc_is_the_share_of_pairs_in_the_right_order(yes, no):
    wins = sum(1 if a > b else 0.5 if a == b else 0 for a in yes for b in no)
    assert metrics.auc(joined(yes, no)) == pytest.approx(wins / len(yes) / len(no))


@seeded
@given(scores, scores)
def test_no_cut_between_the_scores_beats_the_fitted_one(yes, no):
    def wrong(cut):
        return sum(s < cut for s in yes) * len(no) + sum(s >= cut for s in no) * len(yes)

    fitted = metrics.fit_threshold(joined(yes, no), 0.5)
    assert 0 <= fitted <= 1
    assert all(wrong(fitted) <= wrong(cut) for cut in sorted({*yes, *no})[1:])


@pytest.mark.parametrize(
    ("yes", "no", "threshold"),
    [([0.9], [0.1], 0.5), ([0.99], [0.49], 0.9), ([0.004], [0.0002], 0.001), ([0.3], [], 0.5)],
)
def test_the_threshold_is_a_short_number_well_inside_the_gap(yes, no, threshold):
    assert metrics.fit_threshold(joined(yes, no), 0.5) == threshold


def test_a_rare_event_is_not_traded_for_a_few_false_alerts():
    assert metrics.fit_threshold(joined([0.6], [0.1] * 97 + [0.7] * 3), 0.9) < 0.6


def test_a_groups_own_scores_never_move_its_threshold():
    others, groups = joined([0.8, 0.9], [0.1, 0.2]), [*"abcd", "own", "own"]
    found = [
        metrics.held_out_thresholds(others + joined([yes], [no]), groups, 0.5)
        for yes, no in ((0.3, 0.25), (0.95, 0.75))
    ]
    assert found[0]["own"] == found[1]["own"] == 0.5
    assert found[0]["a"] < 0.5 < found[1]["a"]
    assert metrics.held_out_thresholds(others, "aabc", 0.5) is None


def test_noise_is_nearly_always_called_chance():
    noise = random.Random(0)
    sets = [[(noise.random(), n < 12) for n in range(24)] for _ in range(300)]
    assert sum(metrics.is_chance(metrics.auc(each), 12, 12) for each in sets) > 275
    assert not metrics.is_chance(0.8, 12, 12) and not metrics.is_chance(1, 1, 3)


def test_the_bounds_agree_with_published_tables():
    assert metrics.share_bounds(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert metrics.share_bounds(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert metrics.examples_needed(0) == 35
    assert [metrics.most_events(n) for n in (0, 10)] == pytest.approx([3.689, 18.39], rel=0.01)
