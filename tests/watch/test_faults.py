"""A slow model, and each fault of a server, a clock or the watch itself."""

from dataclasses import replace
from datetime import timedelta

import pytest

from jetson_kit.watch.events import (
    AlertExplained,
    ClockStepped,
    Gap,
    HeldBack,
    Outage,
    RulesApplied,
    RuleSwitched,
)
from jetson_kit.watch.monitor.messages import Switch
from tests.watch.helpers import BLUE, RED, scene
from tests.watch.world import (
    MONDAY_NOON,
    SENTENCE,
    World,
    once_a_second,
    red_during,
    restless,
    settings_for,
)


def spans(world, kind):
    ended = [each for each in world.of(kind) if each.ended]
    return [(int(world.seconds(each.began)), int(world.seconds(each.ended))) for each in ended]


def during(world, server, until, view):
    world.server = server
    world.play(until, view).server = "up"
    return world


def test_alerts_go_out_on_their_scores_and_sentences_follow(tmp_path):
    settings, view = settings_for([{}, {}], "abcdef"), red_during((8, 999))
    world = World(tmp_path, settings, check_s=0.3, sentence_s=13.8)
    assert len(world.play(9, view).alerts()) >= 1
    assert len(world.play(14, view).alerts()) == 12
    assert {line.reason for line in world.alerts()} == {"Score 0.9 reaches the threshold 0.5."}
    assert not world.of(AlertExplained)
    (explained,) = world.play(29, lambda now: view(now) if now % 1 == 0 else None).of(
        AlertExplained
    )
    assert (explained.check.id, explained.sentence) == (world.alerts()[0].id, SENTENCE)
    assert world.state().raised.reason == SENTENCE


def test_a_sentence_gives_way_to_a_check_and_is_asked_again(tmp_path):
    view = red_during((2, 6), (9, 12))
    world = World(tmp_path, settings_for(), check_s=0.3, sentence_s=13.8).play(42, view)
    assert max(line.lag_s for line in world.lines) < 1
    assert [each.check.id for each in world.of(AlertExplained)] == [a.id for a in world.alerts()]


def test_a_slow_caption_gives_way_to_alerts_and_does_not_starve(tmp_path):
    settings = settings_for([{"alert": None, "prompt": "What is there?"}, {}])
    world = World(tmp_path, settings, check_s=0.3, sentence_s=13.8).play(8, red_during((3, 5)))
    assert world.visits() == [(3, 5)] and max(line.lag_s for line in world.lines) < 1
    world.play(140, once_a_second(restless))
    assert [line.answer for line in world.lines].count("A grey room.") == 1


@pytest.mark.parametrize("fault", ["garbage", "failing"])
def test_one_bad_reply_loses_neither_a_visit_nor_its_end(tmp_path, fault):
    view = red_during((2, 6), (9, 12))
    world = World(tmp_path, settings_for()).play(2, view)
    assert during(world, fault, 2.2, view).state().alert == "unknown"
    during(world.play(6, view), fault, 6.2, view).play(14, view)
    assert (world.visits(), world.of(Outage), world.of(Gap)) == ([(2, 6), (9, 12)], [], [])


def test_visits_that_wait_outlast_a_server_that_returns_with_errors(tmp_path):
    visits = [(3 + 5 * number, 5 + 5 * number) for number in range(5)]
    view = red_during(*visits)
    world = during(World(tmp_path, settings_for()).play(2, view), "away", 28, view)
    before = world.requests
    during(world, "failing", 38, view)
    assert world.requests - before < 5
    assert (world.play(50, view).visits(), world.of(Gap)) == (visits, [])


@pytest.mark.parametrize("fault", ["garbage", "failing"])
def test_a_server_that_keeps_failing_is_an_outage_from_its_last_answer(tmp_path, fault):
    view = red_during((5, 8))
    world = during(World(tmp_path, settings_for()).play(2, view), fault, 20, view)
    snapshot = world.monitor.snapshot()
    assert (snapshot.model_status, snapshot.server_error_since) == (
        "failing",
        world.of(Outage)[0].began,
    )
    assert "Waiting for the server" in world.warnings[0]
    ((began, ended),) = spans(world.play(30, view), Outage)
    assert (began, 20 <= ended <= 25, world.visits()) == (0, True, [(5, 8)])


def test_a_frame_that_only_ever_fails_is_a_gap(tmp_path):
    class Puzzled(World):
        def score(self, check, place):
            return (
                None
                if check.view.frame.picture().getpixel((9, 9))[2] > 200
                else super().score(check, place)
            )

    def view(now):
        return scene(BLUE if 3 <= now < 5 else RED if 8 <= now < 10 else None)

    world = Puzzled(tmp_path, settings_for([{}], "ab")).play(40, view).stop()
    assert world.visits() == [(8, 10)] * 2
    assert (min(spans(world, Gap)), max(ended for _, ended in spans(world, Gap))) == ((3, 5), 5)
    assert world.state().backlog == 0


def test_a_full_queue_for_a_caption_leaves_alerts_alone(tmp_path):
    settings = settings_for([{}, {"alert": None, "prompt": "What is there?"}])
    world = during(World(tmp_path, settings), "full", 9, red_during((3, 5)))
    assert [line.alert for line in world.lines] == ["no", "yes", "no"]
    assert (world.of(Outage), world.warnings) == ([], [])
    assert (
        world.play(12, red_during()).monitor.snapshot().cameras[0].rules[1].answer == "A grey room."
    )


def test_a_hang_is_an_outage_and_a_visit_in_it_keeps_its_length(tmp_path):
    def view(now):
        return red_during((5, 10), (120, 999))(now) if now % 1 == 0 else None

    world = during(World(tmp_path, settings_for(), check_s=0.3).play(2, view), "hanging", 104, view)
    assert world.monitor.snapshot().model_status == "hanging"
    assert spans(world.play(110, view), Outage) == [(1, 104)]
    assert world.visits() == [(6, 11)]
    # The stall must not have taught it that a check may take that long.
    assert during(world, "hanging", 127, view).state().alert == "unknown"


def test_a_visit_that_began_in_an_outage_gets_its_true_start_and_end(tmp_path):
    def view(now):
        pixels = red_during((5, 14), (24, 30))(now)
        pixels[100:, 100:200] = 40 + 90 * (int(now) % 3)
        return pixels

    world = during(World(tmp_path, settings_for(), check_s=0.3).play(2, view), "away", 10, view)
    during(world.play(26, view), "away", 36, view).play(60, view)
    assert world.visits() == [(5, 14), (24, 30)]


@pytest.mark.parametrize("pause_s", [7, 15, 25])
def test_a_frame_from_before_a_pause_is_no_answer_and_the_pause_is_an_outage(tmp_path, pause_s):
    world = World(tmp_path, settings_for()).play(3, red_during())
    world.now += 0.2
    world.show(red_during())
    world.now += pause_s
    world.play(world.now + 0.4, red_during())
    assert world.state().alert == "unknown"
    world.play(world.now + 1, red_during((0, 99)))
    assert [line.alert for line in world.lines if line.alert != "unknown"] == ["no", "yes"]
    assert spans(world, Outage) == [(3, 3 + pause_s)]
    assert "paused" in world.of(Outage)[0].message


def test_a_clock_that_is_set_takes_waiting_frames_and_outages_with_it(tmp_path):
    view, wrong = red_during((3, 5)), MONDAY_NOON - timedelta(days=20000)
    world = World(tmp_path, settings_for([{"hours": "Sun 03:00-03:01"}]), start=wrong)
    world.trusted = False
    during(world.play(2, view), "away", 8, view)
    assert "run at all hours" in world.warnings[0]
    world.start, world.trusted = MONDAY_NOON, True
    world.play(16, view)
    assert [each.step_s for each in world.of(ClockStepped)] == [20000 * 86400]
    assert (world.visits(), spans(world, Outage)[0][0]) == ([(3, 5)], 0)
    assert world.state().idle == "hours"


def test_a_visit_within_a_cooldown_leaves_a_trace(tmp_path):
    world = World(tmp_path, settings_for([{"cooldown": 10}])).play(9, red_during((1, 3), (5, 7)))
    assert (world.visits(), spans(world, HeldBack)) == ([(1, 3)], [(5, 7)])


def test_a_rule_that_is_switched_off_says_so_and_is_never_a_no(tmp_path):
    view = red_during((1, 6), (12, 99))
    world = World(tmp_path, settings_for()).play(2, view)
    world.send(Switch({"r0": False}))
    before = len(world.lines)
    world.play(8, view).stop().boot().play(14, view)
    assert (world.state().alert, world.state().idle, world.state().alert_id) == ("off", "off", None)
    assert {line.alert for line in world.lines[before - 1 :]} == {"off"}
    world.send(Switch({"r0": True}))
    assert world.state().alert == "unknown"
    assert world.play(15, view).visits() == [(1, 2), (14, None)]
    assert [each.on for each in world.of(RuleSwitched)] == [False, False, True]


def test_a_new_name_keeps_the_alert_the_backlog_and_the_connection(tmp_path):
    view = red_during((1, 6), (9, 11))
    world = during(World(tmp_path, settings_for()).play(2, view), "away", 13, view)
    feeds = dict(world.feeds)
    world.apply(settings_for([{"name": "red"}], [{"name": "gate", "source": "test://a"}]))
    applied = world.of(RulesApplied)[-1]
    assert (applied.renamed_cameras, applied.renamed_rules) == ({"a": "gate"}, {"r0": "red"})
    assert world.feeds == feeds
    alerts = [replace(each, source="gate", rule="red") for each in world.open_alerts()]
    during(world, "away", 14, view).kill().boot(alerts).play(20, view)
    assert world.visits() == [(1, 6), (9, 11)]
