"""No visit is lost while the server is away or busy."""

import gc
from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jetson_kit.watch.checking.checks import Judgement
from jetson_kit.watch.events import AlertRaised, AlertRetimed, Gap, Outage
from jetson_kit.watch.journal import writer
from jetson_kit.watch.monitor import backlogs
from jetson_kit.watch.monitor.alerts import AlertState, advance
from jetson_kit.watch.monitor.timeline import Entry, Timeline, Transition
from jetson_kit.watch.settings import Rule
from tests.watch.world import MONDAY_NOON, World, red_during, red_share, restless, settings_for

SIX_VISITS = [(5 + 7 * number, 8 + 7 * number) for number in range(6)]


def through_an_outage(folder, view, *, until=47, **settings):
    world = World(folder, settings_for(**settings), check_s=0.4).play(2, view)
    world.server = "away"
    world.play(until, view)
    world.server = "up"
    return world


def test_six_visits_in_an_outage_give_six_alerts_at_their_true_times(tmp_path):
    view = red_during(*SIX_VISITS)
    world = through_an_outage(tmp_path, view)
    assert (world.state().answer, world.state().backlog) == ("unknown", 11)
    assert len(world.files()) == 12
    world.play(56, view)

    raised, cleared = world.alerts(), world.alerts("cleared")
    assert [int(line.offset_s) for line in raised] == [start for start, _ in SIX_VISITS]
    assert all(line.time == MONDAY_NOON + timedelta(seconds=line.offset_s) for line in raised)
    assert all(line.late and line.lag_s > 5 for line in raised)
    assert [line.alert_id for line in cleared] == [line.id for line in raised]
    assert all(red_share(event.frame) > 0.5 for event in world.of(AlertRaised))
    first_answer = next(line for line in world.lines if line.asked and line.offset_s > 2)
    assert (first_answer.late, int(first_answer.offset_s)) == (False, 43)
    assert [bool(each.ended) for each in world.of(Outage)] == [False, True]
    assert (world.state().answer, world.state().backlog, world.of(Gap)) == ("no", 0, [])
    world.events.clear()
    assert not world.play(62, view).files()


@pytest.mark.parametrize(("rule", "at"), [({"debounce": 2}, 6), ({"for": 4}, 9)])
def test_a_still_visit_in_an_outage_counts_as_confirmed_and_a_short_one_does_not(
    tmp_path, rule, at
):
    view = red_during((5, 15), (20, 20.8))
    world = through_an_outage(tmp_path, view, until=25, rules=[rule]).play(32, view)
    assert [int(line.offset_s) for line in world.alerts()] == [at]
    assert len(world.alerts("cleared")) == 1


@pytest.mark.parametrize(("second", "visits"), [(0.9, [(4, 9)]), (0.1, [])])
def test_a_confirmation_that_comes_late_keeps_the_true_time_and_can_still_refute(
    tmp_path, second, visits
):
    view = red_during((3, 8 if visits else 99))
    world = World(tmp_path, settings_for([{"debounce": 2}])).play(2, view)
    world.score = lambda check, _: min(
        red_share(check.view.frame), second if check.view.frame.offset_s > 4 else 1
    )
    world.check_s = 3
    assert world.play(20, view).visits() == visits


def test_visits_are_not_lost_to_a_server_that_answers_with_errors(tmp_path):
    view = red_during((3, 5), (7, 9))
    world = World(tmp_path, settings_for()).play(2, view)
    world.server = "failing"
    assert {(line.alert, line.error) for line in world.play(16, view).lines[1:]} == {
        ("unknown", "The server failed the request (HTTP 500).")
    }
    world.server = "up"
    assert [int(line.offset_s) for line in world.play(22, view).alerts()] == [3, 7]
    assert (len(world.alerts("cleared")), world.state().answer, world.of(Gap)) == (2, "no", [])


def test_a_late_check_leaves_the_current_alert_alone(tmp_path):
    view = red_during((5, 8), (12, 99))
    world = through_an_outage(tmp_path, view, until=16).play(22, view)
    current, earlier = world.alerts()
    assert (current.late, earlier.late) == (False, True)
    assert [line.alert_id for line in world.alerts("cleared")] == [earlier.id]
    assert {line.alert for line in world.lines if line.late} == {"yes"}
    assert (world.state().answer, world.state().alert_id) == ("yes", current.id)


def test_two_visits_that_fresh_checks_saw_as_one_are_parted(tmp_path):
    view = red_during((1, 5), (9, 16))
    world = through_an_outage(tmp_path, view, until=12).play(20, view)
    events = [(line.event, int(line.offset_s)) for line in world.lines if line.event]
    assert events == [("raised", 1), ("cleared", 5), ("raised", 9), ("cleared", 16)]
    assert [each.alert_id for each in world.alerts("cleared")] == [
        each.id for each in world.alerts()
    ]


def test_a_busy_server_raises_every_visit_for_two_cameras_and_ten_rules(tmp_path):
    view = red_during(*[(2 + 4 * number, 4 + 4 * number) for number in range(5)])
    world = World(tmp_path, settings_for([{}] * 10, "ab"), check_s=0.4).play(24, view)
    assert any(line.late for line in world.lines)
    world.play(100, lambda now: view(now) if now % 4 == 0 else None)
    assert len(world.alerts()) == len(world.alerts("cleared")) == 100


class Crowded(World):
    """Steady motion selects a frame every 1.4 s, and a check takes as long as three of them."""

    def __init__(self, folder, rule, is_there):
        self.is_there = is_there
        super().__init__(folder, settings_for([rule]), check_s=4.2)

    def score(self, check, place):
        return 0.9 if self.is_there(round(check.view.frame.offset_s / 1.4)) else 0.1


@pytest.mark.parametrize("rule", [{"debounce": 2}, {"for": 3}])
def test_a_no_that_was_skipped_under_load_breaks_debounce_and_for(tmp_path, rule):
    world = Crowded(tmp_path, rule, lambda number: number % 3 == 2).play(30, restless)
    assert [line.answer for line in world.lines if not line.late][:3] == ["no", "yes", "yes"]
    assert world.alerts() == []


def test_a_yes_that_was_skipped_under_load_holds_back_a_clear(tmp_path):
    world = Crowded(tmp_path, {"debounce": 2}, lambda number: number not in (14, 17))
    assert [line.answer for line in world.play(42, restless).lines].count("no") == 2
    assert (len(world.alerts()), world.alerts("cleared")) == (1, [])


@pytest.mark.parametrize(("rule", "within_s"), [({"debounce": 2}, 18), ({"for": 20}, 52)])
def test_an_alert_waits_for_only_a_few_frames_of_a_long_backlog(tmp_path, rule, within_s):
    world = Crowded(tmp_path, rule, lambda number: True).play(within_s, restless)
    assert (len(world.alerts()), world.state().alert) == (1, "yes")
    assert world.state().backlog > 5


@pytest.mark.parametrize("bound", ["size", "count", "off", "disk"])
def test_what_is_dropped_is_recorded_as_a_gap(tmp_path, monkeypatch, bound):
    if bound == "count":
        monkeypatch.setattr(backlogs, "MOST_WAITING", 4)
    if bound == "disk":
        (tmp_path := tmp_path / "file").touch()
        monkeypatch.setattr(writer, "MOST_IN_MEMORY", 6 * 1024)
    size = {"size": "6K", "off": "0"}.get(bound, "1M")
    gc.disable()
    try:
        world = through_an_outage(tmp_path, restless, until=20, backlog=size, rules=[{}, {}])
        world.server = "away"
        world.play(28, lambda now: restless(20))
    finally:
        gc.enable()
    kept = 0 if bound == "off" else 3
    assert (world.state().backlog, len(world.files())) == (kept, (kept + 1) * (bound != "disk"))
    gaps = [gap for gap in world.stop().of(Gap) if gap.rule == "r0"]
    assert sum(gap.frames for gap in gaps) + kept in (13, 14)
    assert "an alert may be missing" in world.warnings[-1]


def test_a_full_backlog_drops_steady_motion_before_a_visit(tmp_path, monkeypatch):
    def view(now):
        pixels = red_during((12, 14))(now)
        pixels[100:, 100:200] = 40 + 90 * (int(now * 5) % 3)
        return pixels

    monkeypatch.setattr(backlogs, "MOST_WAITING", 6)
    world = through_an_outage(tmp_path, view, until=30).play(40, view)
    assert [int(line.offset_s) for line in world.alerts()] in ([12], [13])


@pytest.mark.parametrize("end", [World.stop, World.kill])
def test_visits_that_wait_outlast_the_watch(tmp_path, end):
    view = red_during(*SIX_VISITS[:4])
    world = end(through_an_outage(tmp_path, view, until=32))
    world.now = 100
    world.boot().play(115, view)
    assert (world.visits(), world.of(Gap)) == (SIX_VISITS[:4], [])
    assert all(red_share(event.frame) > 0.5 and event.kept for event in world.of(AlertRaised))
    world.events.clear()
    assert not world.play(122, view).files()


def test_a_frame_that_a_power_cut_tore_is_a_gap(tmp_path):
    view = red_during(*SIX_VISITS[:2])
    world = through_an_outage(tmp_path, view, until=17).kill()
    min(world.files(), key=lambda path: path.stat().st_mtime_ns).write_bytes(b"")
    (gap,) = world.boot().play(25, view).of(Gap)
    assert [int(world.seconds(each)) for each in (gap.began, gap.ended)] == [5, 8]
    assert world.visits() == SIX_VISITS[1:2]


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
        timeline.add(entry := Entry(str(now), MONDAY_NOON + timedelta(seconds=now), now, now))
        if is_fresh:
            events += [*filter(None, [timeline.answer_fresh(entry, Judgement(answer))])]
            events += timeline.catch_up()
        for _ in range(catch_ups):
            if late := [
                each for each in timeline.unanswered() if each.offset_s < timeline.answered_s
            ]:
                level = timeline.current.level
                timeline.answer_late(late[0], Judgement(frames[late[0].offset_s][0]))
                events += timeline.catch_up()
                assert timeline.current.level == level
    retimed = [each for each in events if isinstance(each, AlertRetimed) and each.began]
    began_s = {each.alert_id: (each.began - MONDAY_NOON).seconds for each in retimed}
    events = [each for each in events if isinstance(each, Transition)]
    raised = [each for each in events if each.event == "raised"]
    order = [each.alert_id or each.id for each in events]
    assert all(
        order.count(each.id) == 2 and events[order.index(each.id)] is each for each in raised
    )
    assert len(events) == 2 * len(raised)
    assert all(frames[each.entry.offset_s][0] == "yes" for each in raised)
    times = sorted(began_s.get(each.id, each.offset_s) for each in raised)
    assert all(later - earlier >= cooldown for earlier, later in pairwise(times))
    if not cooldown:
        assert len(raised) == visits
