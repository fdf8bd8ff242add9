"""`find` over what a watch has kept."""

import json
import signal
import threading
from datetime import datetime, timedelta

import numpy as np
import pytest
from PIL import Image, ImageDraw

from jetson_kit.errors import UsageError
from jetson_kit.find import search
from jetson_kit.find.search import search_journal
from jetson_kit.watch.history.folders import watcher_folder
from jetson_kit.watch.journal.reader import JournalReader
from jetson_kit.watch.settings import Rule
from tests.testbed import wait_until
from tests.watch.helpers import GREY, RED, RULE, Watching, scene
from tests.watch.world import MONDAY_NOON, World, once_a_second, red_during, settings_for

KEEP = {"keep": "7d"}
RED_THINGS = Rule(name="red", alert=RULE[1])


def at(seconds):
    return MONDAY_NOON + timedelta(seconds=seconds)


def seconds_of(stretches):
    return [
        tuple(round((t - MONDAY_NOON).total_seconds()) for t in (s.began, s.ended))
        for s in stretches
    ]


@pytest.fixture
def searching(home, model):
    """Camera a has no rule. A visitor is there when the watch stops at 20, and after it at 30."""
    view = red_during((3, 9), (16, 34))
    world = World(watcher_folder(home, "site"), settings_for((), journal=KEEP))
    world.play(20, view).stop().now = 30
    world.boot().play(40, view).stop()
    model.scores = True

    def run(rule=RED_THINGS, since=0, until=40, **more):
        period = {"since": at(since), "until": at(until)}
        return search_journal(home, "site", rule, url=model.url, **period, **more)

    return run


def test_events_arrive_with_true_times_and_none_spans_what_was_not_kept(searching):
    heard = []
    result = searching(on_event=heard.append)
    assert (
        seconds_of(result.events) == [(3, 9), (16, 20), (30, 34)] and tuple(heard) == result.events
    )
    assert all(e.picture.exists() and e.source == "a" and e.start_s is None for e in result.events)
    (camera,) = result.coverage
    assert seconds_of(camera.unsearched) == [(20, 30)] and round(camera.searched_s) == 30
    assert seconds_of(searching(since=5, until=18).events) == [(5, 9), (16, 18)]
    long_enough = Rule.model_validate({"name": "red", "alert": RULE[1], "for": "5s"})
    assert seconds_of(searching(long_enough).events) == [(3, 9)]


def test_what_stands_there_when_a_rules_hours_begin_is_found_from_then(home, model):
    settings = settings_for((), [{"name": "a", "detect_blindness": False}], journal=KEEP)
    world = World(watcher_folder(home, "site"), settings, start=at(-40))
    world.play(90, once_a_second(red_during((10, 80)))).stop()
    rule = Rule.model_validate({"name": "red", "alert": RULE[1], "hours": "12:00-13:00"})
    result = search_journal(home, "site", rule, url=model.url, since=at(-39), until=at(49))
    assert seconds_of(result.events) == [(0, 40)]
    assert seconds_of(result.coverage[0].unsearched) == [(-39, 0)]


def test_the_journal_keeps_what_only_a_rules_own_region_and_zoom_would_notice(home, model):
    def view(now):
        pixels = scene()
        pixels[100:102, 200:202] = RED if 3 <= now < 7 else GREY
        return pixels

    def reply(request, body):
        answer(request, body)
        pixels = np.asarray(model.pictures[-1], int) if body else None
        is_red = body and (pixels[..., 0] - pixels[..., 1] > 30).sum() > 100
        model.text = "Yes." if is_red else "No."
        return answer(request, body)

    answer, model.reply = model.reply, reply
    cameras = [{"name": "a", "region": [0, 0, 0.5, 1]}]
    settings = settings_for([{"zoom": True, "region": [0.5, 0, 1, 1]}], cameras, journal=KEEP)
    World(watcher_folder(home, "site"), settings).play(10, view).stop()
    result = search_journal(home, "site", settings.rule[0], settings.camera, url=model.url)
    assert seconds_of(result.events) == [(3, 7)]
    # The scene is grey and red, so what is blue or green in it is the mark.
    marked = np.asarray(Image.open(result.events[0].picture), int)
    assert (abs(marked[..., 1] - marked[..., 2]) > 60).sum() > 50


def test_a_search_tells_its_progress_and_can_be_stopped(searching, monkeypatch):
    monkeypatch.setattr(search, "_PROGRESS_EVERY_S", 0)
    stop, told = threading.Event(), []
    result = searching(on_event=lambda event: stop.set(), on_progress=told.append, stop=stop)
    assert result.stopped and seconds_of(result.events) == [(3, 9)]
    assert result.coverage[0].unsearched[-1].why == "The search was stopped."
    assert 0 < told[0].done_s < told[-1].done_s < told[-1].total_s == 40


def test_a_stop_does_not_wait_for_a_server_that_hangs(searching, model):
    stop = threading.Event()
    model.free.clear()
    threading.Thread(target=lambda: wait_until(lambda: model.asked) and stop.set()).start()
    result = searching(stop=stop)
    assert result.stopped and result.coverage[0].searched_s == 0


def test_a_mistyped_camera_is_not_a_quiet_one(searching):
    with pytest.raises(UsageError, match="one of these: a"):
        searching(RED_THINGS.model_copy(update={"cameras": ("a", "b")}))


@pytest.mark.stack
@pytest.mark.parametrize(
    "server", ["model", pytest.param("smolvlm_engine", marks=pytest.mark.peers)]
)
def test_a_visit_that_no_rule_asked_about_is_found_after_a_restart(
    kit, home, camera, model, request, server
):
    model.scores, url = True, request.getfixturevalue(server).url
    empty = Image.new("RGB", (256, 144), "white")
    ImageDraw.Draw(ball := empty.copy()).ellipse((68, 12, 188, 132), "red")
    (kit.folder / "watch.toml").write_text(
        f'name = "site"\nurl = "{url}"\n[journal]\nkeep = "1d"\n'
        '[[camera]]\nname = "gate"\nsource = "${CAMERA}"\ndetect_blindness = false\n'
        '[[rule]]\nname = "cat"\nalert = "Is there a cat?"\nthreshold = 0.95\n'
    )
    kit.env["CAMERA"], camera.picture = camera.url, np.asarray(empty)
    journal = JournalReader(home, "site")

    def show(picture):
        """The times between which the watch saw it first."""
        kept, before = journal.usage().frames, datetime.now().astimezone()
        camera.picture = np.asarray(picture)
        wait_until(lambda: journal.usage().frames > kept, 120)
        return before - timedelta(seconds=1), datetime.now().astimezone()

    first = Watching(kit, "--config", "watch.toml")
    show(empty)
    came, left = show(ball), show(empty)
    first.end(signal.SIGKILL)
    second = Watching(kit, "--config", "watch.toml")
    show(empty)
    asked = ("Is there a red circle?", "--camera", "gate", "--threshold", "0.6", "--url", url)
    done = kit.run("find", *asked, "--json", timeout=900)
    second.end()
    (event,) = json.loads(done.stdout)["events"]
    assert came[0] < datetime.fromisoformat(event["began"]) < came[1]
    assert left[0] < datetime.fromisoformat(event["ended"]) < left[1]
    red, green, _ = Image.open(event["picture"]).getpixel((128, 72))
    assert red > green + 150 and not kit.json("alerts")["alerts"]
