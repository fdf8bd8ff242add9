"""Rules on live cameras, on a fake clock."""

from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image, ImageFilter

from jetson_kit.watch.events import OpenAlert, Outage
from jetson_kit.watch.settings.hours import within_hours
from tests.watch.helpers import BLUE, RED, scene
from tests.watch.world import MONDAY_NOON, World, once_a_second, red_during, restless, settings_for


def events(world):
    return [(line.event, round(line.offset_s, 1)) for line in world.lines if line.event]


def test_for_passes_over_a_short_visit_and_has_the_time_that_completes_it(tmp_path):
    world = World(tmp_path, settings_for([{"for": "3s"}])).play(16, red_during((2, 4), (8, 14)))
    assert events(world) == [("raised", 11.2), ("cleared", 14.2)]
    assert not any(line.late for line in world.lines)


def test_when_no_alerts_on_what_is_missing(tmp_path):
    world = World(tmp_path, settings_for([{"when": "no"}])).play(8, red_during((0, 3), (6, 9)))
    assert [(line.answer, line.alert, line.event) for line in world.lines] == [
        ("yes", "no", None),
        ("no", "yes", "raised"),
        ("yes", "no", "cleared"),
    ]


@pytest.mark.parametrize(
    ("hours", "inside", "outside"),
    [
        (
            ["Mon-Fri 18:00-08:00"],
            ["Mon 18:00", "Tue 07:59", "Sat 07:00"],
            ["Mon 07:00", "Sat 19:00"],
        ),
        (
            ["mon \u2013 fri 9am to 5:30pm", "Sat, Sunday"],
            ["Fri 17:29", "Sun 00:00"],
            ["Fri 17:30"],
        ),
        (["22:00-06:00"], ["Sun 23:00", "Mon 05:00"], ["Mon 06:00"]),
        (["Sat-Mon 00:00-24:00"], ["Sun 12:00", "Mon 23:59"], ["Tue 00:00"]),
    ],
)
def test_hours_belong_to_the_day_on_which_they_start(hours, inside, outside):
    def at(text):
        day = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"].index(text[:3])
        return datetime.fromisoformat(f"2026-01-{5 + day:02}T{text[4:]}").astimezone()

    assert [each for each in inside + outside if within_hours(hours, at(each))] == inside


def test_a_rule_waits_for_its_hours_and_follows_an_open_alert_past_them(tmp_path):
    settings = settings_for([{"hours": "Mon 12:00-12:01"}], [{"name": "a", "heartbeat": 600}])
    world = World(tmp_path, settings, start=MONDAY_NOON - timedelta(seconds=4))
    view = red_during((1, 66), (68, 70))
    world.play(3, view)
    assert (world.lines, world.state().answer) == ([], "unknown")
    world.play(5, view).play(63, lambda now: view(now) if now % 4 == 0 else None).play(71, view)
    assert events(world) == [("raised", 4.2), ("cleared", 66)]
    assert (world.lines[-1].alert, world.state().reason) == (
        "unknown",
        "It is outside the rule's hours.",
    )


def test_the_urgent_rule_stays_fresh_and_nothing_starves(tmp_path):
    settings = settings_for([{}, {"priority": "high"}], "abcd")
    world = World(tmp_path, settings, check_s=1).play(36, once_a_second(restless))
    fresh = [line for line in world.lines if not line.late]
    assert [line.rule.priority for line in fresh[:4]] == ["high"] * 4
    assert max(line.lag_s for line in fresh if line.rule.priority == "high") < 4
    assert len({(line.source, line.rule.name) for line in fresh}) == 8
    assert 0 < len(world.lines) - len(fresh) < len(fresh) / 8
    (warning,) = world.warnings
    assert "it manages 0.88 checks a second, and the rules need 3." in warning
    assert world.monitor.snapshot().needed_per_s == pytest.approx(8 / 3, rel=0.15)


def test_a_low_priority_gets_its_turn_beside_a_high_one_that_never_rests(tmp_path):
    settings = settings_for([{"priority": "low"}, {"priority": "high"}])
    world = World(tmp_path, settings, check_s=4).play(90, once_a_second(restless))
    assert [line.rule.priority for line in world.lines].count("low") == 1


def test_cameras_take_turns_and_a_frames_rules_go_back_to_back(tmp_path):
    settings = settings_for([{}, {"cameras": "a"}], "ab")
    world = World(tmp_path, settings, check_s=1).play(6.2, restless)
    assert [line.source + line.rule.name for line in world.lines] == ["ar0", "ar1", "br0"] * 2
    assert all(world.lines[at].offset_s == world.lines[at + 1].offset_s for at in (0, 3))


def test_a_frames_first_rule_goes_alone_and_the_rest_use_every_sequence(tmp_path):
    world = World(tmp_path, settings_for([{}] * 4), check_s=1)
    world.sequences = 4
    assert [round(line.lag_s) for line in world.play(3, red_during()).lines] == [1, 2, 2, 2]


def test_a_server_that_keeps_up_gets_no_warning(tmp_path):
    world = World(tmp_path, settings_for(), check_s=0.6).play(15, restless)
    assert not world.warnings
    assert not any(line.late for line in world.lines)


def test_an_answer_is_unknown_once_the_frames_stop(tmp_path):
    world = World(tmp_path, settings_for()).play(2, red_during()).play(6.8, lambda now: None)
    assert (world.state().answer, world.state().score, world.state().header) == ("no", 0.1, 0.2)
    assert (world.play(7.4, lambda now: None).state().answer, world.state().score) == (
        "unknown",
        None,
    )
    assert world.play(13, lambda now: None).lines[-1].error == "a gave no picture for 10 s."
    assert world.play(14, red_during()).state().answer == "no"
    assert [(each.cause, bool(each.ended)) for each in world.of(Outage)] == [
        ("lost", False),
        ("lost", True),
    ]


def test_a_slow_camera_is_not_stale_between_its_frames(tmp_path):
    def slow(now):
        return scene() if now % 12 == 0 else None

    world = World(tmp_path, settings_for()).play(37, slow)
    assert {world.play(until, slow).state().answer for until in range(38, 62)} == {"no"}


@pytest.mark.parametrize(("rule", "state_s", "line_s"), [({}, 5, 30), ({"deadline": 2}, 2, 2)])
def test_a_change_that_a_hung_server_leaves_unanswered_ends_the_no(tmp_path, rule, state_s, line_s):
    view = red_during((2, 99))
    world = World(tmp_path, settings_for([rule])).play(1, view)
    world.check_s = 1000
    assert world.play(2 + state_s, view).state().answer == "no"
    assert world.play(2.6 + state_s, view).state().answer == "unknown"
    assert [line.alert for line in world.play(4 + line_s, view).lines] == ["no", "unknown"]


def test_an_edit_keeps_an_open_alert_unless_the_question_changes(tmp_path):
    view = red_during((0, 99))
    world = World(tmp_path, settings_for()).play(1, view)
    world.apply(settings_for([{"threshold": 0.8}]))
    assert [line.event for line in world.play(2, view).lines] == ["raised", None]
    world.apply(settings_for([{"alert": "Crimson?"}]))
    world.play(3, view)
    world.apply(settings_for([{"alert": "Crimson?", "threshold": 0.95}]))
    assert [event for event, _ in events(world.play(4, view))] == ["raised", "cleared"] * 2
    assert [line.alert_id for line in world.alerts("cleared")] == [
        line.id for line in world.alerts()
    ]


@pytest.mark.parametrize(
    ("question", "expected"), [("Red?", ["cleared"]), ("Other?", ["cleared", "raised", "cleared"])]
)
def test_an_alert_of_the_last_run_is_not_raised_again(tmp_path, question, expected):
    world = World(tmp_path, settings_for()).boot(
        [OpenAlert("old", "a", "r0", question, MONDAY_NOON)]
    )
    world.play(4, red_during((0, 2)))
    assert [event for event, _ in events(world)] == expected
    assert world.alerts("cleared")[0].alert_id == "old"


def room(gain=1.0):
    coarse = np.random.default_rng(3).uniform(40, 200, (18, 32)).astype(np.uint8)
    grey = np.asarray(Image.fromarray(coarse).resize((256, 144), Image.Resampling.NEAREST))
    return np.dstack([grey * gain] * 3)


def filmed(view, noise=2):
    random = np.random.default_rng(4)
    grain = random.normal(0, noise, (3, 144, 256, 1))
    return lambda now: (view(now) + grain[round(now * 5) % 3]).clip(0, 255).astype(np.uint8)


def hand():
    shade = Image.new("RGB", (256, 144), (60, 45, 40))
    shade.paste((130, 90, 80), (0, 0, 100, 144))
    return np.asarray(shade.filter(ImageFilter.GaussianBlur(40)))


@pytest.mark.parametrize(("picture", "cause"), [(room(0), "black"), (hand(), "covered")])
def test_a_blind_camera_does_not_clear_an_alert(tmp_path, picture, cause):
    alarming = room()
    alarming[:20, :20] = RED
    view = filmed(lambda now: alarming if now < 2 else picture if now < 6 else room())
    world = World(tmp_path, settings_for()).play(5, view)
    assert [line.alert for line in world.lines] == ["yes", "unknown"]
    assert world.monitor.snapshot().cameras[0].status == cause
    assert cause in world.warnings[0]
    assert events(world.play(7, view)) == [("raised", 0.2), ("cleared", 6)]
    assert [(each.cause, bool(each.ended)) for each in world.of(Outage)] == [
        (cause, False),
        (cause, True),
    ]


@pytest.mark.parametrize("gain", [0.3, 0.08])
def test_a_room_with_its_lights_off_is_not_blind(tmp_path, gain):
    world = World(tmp_path, settings_for()).play(
        4, filmed(lambda now: room(1 if now < 2 else gain))
    )
    assert (world.of(Outage), world.state().answer) == ([], "no")


def test_a_bare_floor_is_not_covered_when_a_truck_has_left_it(tmp_path):
    world = World(tmp_path, settings_for()).play(
        4, filmed(lambda now: room() if 1 < now < 3 else scene())
    )
    assert world.of(Outage) == []


def test_a_camera_that_is_meant_to_be_black_can_say_so(tmp_path):
    settings = settings_for(cameras=[{"name": "a", "detect_blindness": False}])
    assert World(tmp_path, settings).play(1, filmed(lambda now: room(0))).state().answer == "no"


def test_identical_frames_are_frozen_after_a_minute_and_a_still_room_is_not(tmp_path):
    def one_pixel_flickers(now):
        pixels = room().astype(np.uint8)
        pixels[5, 5, 0] += int(now) // 2 % 2
        return pixels if now % 1 == 0 else None

    world = World(tmp_path, settings_for()).play(70, one_pixel_flickers)
    assert world.state().answer == "no"
    assert world.play(129, lambda now: one_pixel_flickers(now % 1)).state().answer == "no"
    assert world.play(133, lambda now: one_pixel_flickers(now % 1)).state().answer == "unknown"
    assert "is frozen" in world.lines[-1].reason
    assert world.play(136, one_pixel_flickers).state().answer == "no"


def test_an_alert_of_the_opposite_when_is_not_taken_over(tmp_path):
    world = World(tmp_path, settings_for([{"when": "no"}]))
    world.boot([OpenAlert("old", "a", "r0", "Red?", MONDAY_NOON, "yes")])
    assert [event for event, _ in events(world.play(2, red_during()))] == ["cleared", "raised"]


def test_a_no_from_before_a_blindness_is_not_current_after_it(tmp_path):
    def view(now):
        colour = RED if now > 6 else BLUE if now > 4.5 else None
        return scene(colour) * (not 6 <= now < 6.6)

    world = World(tmp_path, settings_for(), check_s=4).play(6, view)
    states = [world.play(second, view).state().alert for second in range(7, 16)]
    assert (states[0], states[-1]) == ("unknown", "yes") and "no" not in states
