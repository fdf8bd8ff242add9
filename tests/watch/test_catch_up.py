"""No visit is lost while the server is away or busy."""

import gc
from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.events import AlertRaised, Gap, Outage
from jetson_kit.watch.journal.backlog import Backlog
from jetson_kit.watch.monitor import coordinator
from jetson_kit.watch.monitor.alerts import AlertState, advance
from jetson_kit.watch.monitor.timeline import Timeline, TimelineEntry
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule
from tests.watch.rig import MONDAY_NOON, Rig, red_during, red_share, restless, settings_for

SIX_VISITS = [(5 + 7 * number, 8 + 7 * number) for number in range(6)]


def through_an_outage(folder, view, *, until=47, **settings):
    rig = Rig(folder, settings_for(**settings), check_s=0.4).play(2, view)
    rig.server_is_up = False
    rig.play(until, view)
    rig.server_is_up = True
    return rig


def test_six_visits_in_an_outage_give_six_alerts_at_their_true_times(tmp_path):
    view = red_during(*SIX_VISITS)
    rig = through_an_outage(tmp_path, view)
    assert (rig.state().answer, rig.state().backlog) == ("unknown", 11)
    assert len(list(tmp_path.glob("*/*.zip"))) == 11
    rig.play(56, view)

    raised, cleared = rig.alerts(), rig.alerts("cleared")
    assert [int(line.offset_s) for line in raised] == [start for start, _ in SIX_VISITS]
    assert all(line.time == MONDAY_NOON + timedelta(seconds=line.offset_s) for line in raised)
    assert all(line.late and line.lag_s > 5 for line in raised)
    assert [line.alert_id for line in cleared] == [line.id for line in raised]
    assert all(red_share(event.frame) > 0.5 for event in rig.of(AlertRaised))
    first_answer = next(line for line in rig.lines if line.asked and line.offset_s > 2)
    assert (first_answer.late, int(first_answer.offset_s)) == (False, 43)
    assert [bool(each.ended) for each in rig.of(Outage)] == [False, True]
    assert (rig.state().answer, rig.state().backlog, rig.of(Gap)) == ("no", 0, [])
    assert not list(tmp_path.glob("*/*.zip"))


@pytest.mark.parametrize(("rule", "at"), [({"debounce": 2}, 6), ({"for": 4}, 9)])
def test_a_still_visit_in_an_outage_counts_as_confirmed_and_a_short_one_does_not(
    tmp_path, rule, at
):
    view = red_during((5, 15), (20, 20.8))
    rig = through_an_outage(tmp_path, view, until=25, rules=[rule]).play(32, view)
    assert [int(line.offset_s) for line in rig.alerts()] == [at]
    assert len(rig.alerts("cleared")) == 1


def test_visits_are_not_lost_to_a_server_that_answers_with_errors(tmp_path):
    view = red_during((3, 5), (7, 9))
    rig = Rig(tmp_path, settings_for()).play(2, view)
    rig.server_fails = True
    assert {(line.alert, line.error) for line in rig.play(16, view).lines[1:]} == {
        ("unknown", "HTTP 500.")
    }
    rig.server_fails = False
    assert [int(line.offset_s) for line in rig.play(22, view).alerts()] == [3, 7]
    assert (len(rig.alerts("cleared")), rig.state().answer, rig.of(Gap)) == (2, "no", [])


def test_a_late_check_leaves_the_current_alert_alone(tmp_path):
    view = red_during((5, 8), (12, 99))
    rig = through_an_outage(tmp_path, view, until=16).play(22, view)
    current, earlier = rig.alerts()
    assert (current.late, earlier.late) == (False, True)
    assert [line.alert_id for line in rig.alerts("cleared")] == [earlier.id]
    assert {line.alert for line in rig.lines if line.late} == {"yes"}
    assert (rig.state().answer, rig.state().alert_id) == ("yes", current.id)


def test_two_visits_that_fresh_checks_saw_as_one_are_parted(tmp_path):
    view = red_during((1, 5), (9, 16))
    rig = through_an_outage(tmp_path, view, until=12).play(20, view)
    events = [(line.event, int(line.offset_s)) for line in rig.lines if line.event]
    assert events == [("raised", 1), ("cleared", 5), ("raised", 9), ("cleared", 16)]
    assert [each.alert_id for each in rig.alerts("cleared")] == [each.id for each in rig.alerts()]


def test_a_busy_server_raises_every_visit_for_two_cameras_and_ten_rules(tmp_path):
    view = red_during(*[(2 + 4 * number, 4 + 4 * number) for number in range(5)])
    rig = Rig(tmp_path, settings_for([{}] * 10, "ab"), check_s=0.4).play(24, view)
    assert any(line.late for line in rig.lines)
    rig.play(100, lambda now: view(now) if now % 4 == 0 else None)
    assert len(rig.alerts()) == len(rig.alerts("cleared")) == 100


def test_frames_that_are_kept_as_jpegs_keep_their_picture_and_time(tmp_path):
    rig = Rig(tmp_path, settings_for(), check_s=1000)
    rig.shared.cameras["a"].compresses = True
    rig.play(3, red_during((1, 9)))
    (frame,) = next(rig.shared.streams()).waiting.frames.load()
    assert (type(frame.pixels), red_share(frame), int(frame.offset_s)) == (bytes, 0.9, 1)


@pytest.mark.parametrize("bound", ["size", "count", "off", "disk"])
def test_what_is_dropped_is_recorded_as_a_gap(tmp_path, monkeypatch, bound):
    if bound == "count":
        monkeypatch.setattr(coordinator, "MOST_WAITING", 4)
    if bound == "disk":
        (tmp_path := tmp_path / "file").touch()
    size = {"size": "6K", "off": "0"}.get(bound, "1M")
    gc.disable()
    try:
        rig = through_an_outage(tmp_path, restless, until=20, backlog=size, rules=[{}, {}])
    finally:
        gc.enable()
    kept = len(list(tmp_path.glob("*/*.zip")))
    assert kept == rig.state().backlog == {"size": 3, "count": 3}.get(bound, 0)
    assert rig.shared.backlog.size <= 6 * 1024
    rig.close()
    gaps = [gap for gap in rig.of(Gap) if gap.rule == "r0"]
    assert sum(gap.frames for gap in gaps) in (12, 13)
    assert "an alert may be missing" in rig.warnings[-1]


def test_a_full_backlog_drops_steady_motion_before_a_visit(tmp_path, monkeypatch):
    def view(now):
        pixels = red_during((12, 14))(now)
        pixels[100:, 100:200] = 40 + 90 * (int(now * 5) % 3)
        return pixels

    monkeypatch.setattr(coordinator, "MOST_WAITING", 6)
    rig = through_an_outage(tmp_path, view, until=30).play(40, view)
    assert [int(line.offset_s) for line in rig.alerts()] in ([12], [13])


def test_the_backlog_of_a_killed_watch_is_a_gap_at_the_next_start(tmp_path):
    killed = through_an_outage(tmp_path, red_during(*SIX_VISITS), until=14)
    assert not Backlog(tmp_path).abandoned()
    killed.shared.backlog._claim.close()
    rig = Rig(tmp_path, settings_for())
    with rig.shared.lock:
        rig.roster.restore([], rig.shared.backlog.abandoned())
    (gap,) = rig.play(1, red_during()).of(Gap)
    assert (gap.frames, (gap.ended - gap.began).seconds) == (2, 3)
    assert not list(tmp_path.iterdir())


@settings(max_examples=150)
@given(
    frames=st.lists(st.tuples(st.sampled_from(["yes", "no"]), st.booleans(), st.integers(0, 2))),
    debounce=st.integers(1, 2),
    cooldown=st.sampled_from([0, 0, 4]),
)
def test_any_order_of_answers_gives_each_visit_its_alert(frames, debounce, cooldown):
    rule = Rule(name="r", alert="?", debounce=debounce, cooldown=cooldown)
    frames = [*frames, *[("no", True, 99)] * 2]
    timeline, events, state, visits = Timeline(rule), [], AlertState(), 0
    for now, (answer, is_fresh, catch_ups) in enumerate(frames):
        state, event = advance(state, answer, now, rule)
        visits += event == "raised"
        timeline.entries.append(entry := TimelineEntry(Frame(b"", MONDAY_NOON, now), now, None))
        if is_fresh:
            events += [*filter(None, [timeline.answer_fresh(entry, Judgement(answer))])]
            events += timeline.catch_up()
        for _ in range(catch_ups):
            if late := timeline.next_late():
                level = timeline.current.level
                timeline.note_answer(late, Judgement(frames[late.offset_s][0]))
                events += timeline.catch_up()
                assert timeline.current.level == level
    raised = [each for each in events if each.event == "raised"]
    order = [each.alert_id or each.id for each in events]
    assert all(
        order.count(each.id) == 2 and events[order.index(each.id)] is each for each in raised
    )
    assert len(events) == 2 * len(raised)
    assert all(frames[each.entry.offset_s][0] == "yes" for each in raised)
    times = sorted(each.offset_s for each in raised)
    assert all(later - earlier >= cooldown for earlier, later in pairwise(times))
    if not cooldown:
        # With a debounce, fresh checks may also join two frames that a skipped one lay between.
        assert len(raised) == visits if debounce == 1 else len(raised) >= visits
