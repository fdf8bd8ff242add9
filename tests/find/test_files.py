"""`find` over recordings, and `watch` on their true times."""

import json
import signal
from datetime import datetime, timedelta
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from jetson_kit.cli.find import app
from jetson_kit.client.protocol import PRIORITY_HEADER
from jetson_kit.errors import InputError, ServerError, UsageError
from jetson_kit.find import kept
from tests.watch.helpers import BLUE, RED, RULE, lines_of, scene, visits, write_clip

QUESTION = RULE[1]
NIGHT = datetime(2026, 3, 2, 23, 0).astimezone()


@pytest.fixture
def find(home, kit, model, monkeypatch):
    monkeypatch.chdir(kit.folder)
    monkeypatch.setattr("os.nice", lambda by: None)
    monkeypatch.setattr("jetson_kit.host.oom.set_oom_score", lambda score: None)
    model.scores = True

    def run(*words, as_json=True):
        flags = ["--url", model.url, *(["--json"] if as_json else [])]
        done = CliRunner().invoke(app, [*map(str, words), *flags])
        run.error, run.stderr = done.exception, done.stderr
        return json.loads(done.stdout or "null") if as_json else done.stdout

    return run


def spans(result, key="events"):
    return [(each["start_s"], each["end_s"]) for each in result[key]]


def about(*expected):
    return [pytest.approx(span, abs=0.5) for span in expected]


def is_red(path):
    red, green, _ = np.asarray(Image.open(path), int)[10, 10]
    return red > green + 100


def test_each_visit_is_one_event_with_its_times_score_and_picture(find, model):
    write_clip("a.mp4", visits(3, 4, 5, 8, 18, 19, length=20))
    result = find(QUESTION, "a.mp4")
    assert spans(result) == about((3, 6), (8, 9), (18, 20))
    for event in result["events"]:
        assert (event["source"], event["score"], event["began"]) == ("a.mp4", 0.8, None)
        assert is_red(event["picture"])
    (coverage,) = result["coverage"]
    assert (coverage["searched_s"], coverage["period_s"], coverage["unsearched"]) == (20, 20, [])
    assert result["calls"] == len(model.asked) <= 8
    assert all(a.max_tokens == 1 and PRIORITY_HEADER not in a.headers for a in model.asked)


def test_a_visitor_who_keeps_moving_is_timed_to_a_second(find):
    frames = [scene(RED if 15 <= n < 52 else None, left=3 * n) for n in range(75)]
    write_clip("a.mp4", frames, fps=1)
    slow = spans(find(QUESTION, "a.mp4"))
    assert slow == [pytest.approx((15, 52), abs=1)]


def test_another_threshold_costs_no_call_and_shows_the_nearest_misses(find, model):
    write_clip("a.mp4", visits(3, 4, length=20))
    find(QUESTION, "a.mp4")
    model.asked.clear()
    result = find(QUESTION, "a.mp4", "--threshold", "0.9")
    assert (result["events"], result["calls"], model.asked) == ([], 0, [])
    nearest = result["misses"][0]
    assert (nearest["score"], round(nearest["start_s"])) == (0.8, 3) and is_red(nearest["picture"])
    text = find(QUESTION, "a.mp4", "--threshold", "0.9", as_json=False)
    assert "No events in 20 s, with no calls" in text and "0:00:03, score 0.80" in text
    assert find("Is there a cat?", "a.mp4")["calls"]
    write_clip("a.mp4", [scene(), scene(BLUE), scene()])
    assert find(QUESTION, "a.mp4")["events"] == []


def test_a_recorders_files_are_one_recording_with_true_times(find, kit):
    (kit.folder / "nvr").mkdir()
    for camera, start_s, seconds in [("gate", 0, (8, 9)), ("gate", 10, (0, 1)), ("yard", 10, (5,))]:
        name = f"nvr/{camera}_{NIGHT + timedelta(seconds=start_s):%Y%m%d_%H%M%S}.mp4"
        write_clip(name, visits(*seconds, length=10))
    (kit.folder / "nvr/notes.txt").write_text("Not a recording.")
    result = find(QUESTION, "nvr", "--html", "out.html")
    assert spans(result) == about((8, 12), (5, 6))
    began = [datetime.fromisoformat(each["began"]) - NIGHT for each in result["events"]]
    assert [round(each.total_seconds()) for each in began] == [8, 15]
    assert [(c["time_from"], c["searched_s"]) for c in result["coverage"]] == [
        ("file name", 10)
    ] * 3
    assert (kit.folder / "out.html").read_text().count("data:image/jpeg") == 2
    later = find(QUESTION, "nvr", "--since", f"{NIGHT:%Y-%m-%d} 23:00:13")
    assert spans(later) == about((5, 6)) and [c["period_s"] for c in later["coverage"]] == [7, 7]
    assert (
        find(QUESTION, "nvr", "--since", "2026-04-01", as_json=False) == "Nothing was searched.\n"
    )


def test_a_rule_brings_its_region_hold_and_hours(find, kit):
    (kit.folder / "watch.toml").write_text(
        f'[[rule]]\nname = "red"\nalert = "{QUESTION}"\nfor = "3s"\nhours = "23:00-06:00"\n'
        "region = [0, 0, 0.5, 1]\n"
    )
    seconds = visits(1, 2, 3, 4, 5, 12, 16, 17, 18, 19, 20, length=30)
    write_clip("a.mp4", seconds[:24] + [scene(RED, left=200)] * 6)
    rule = ("--config", "watch.toml", "--rule", "red", "a.mp4")
    result = find(*rule, "--recorded-at", f"{NIGHT:%Y-%m-%d} 22:59:50")
    assert spans(result) == about((16, 21))
    assert spans(result, "misses")[0] == pytest.approx((12, 13), abs=0.5)
    (hole,) = result["coverage"][0]["unsearched"]
    assert (hole["start_s"], round(hole["end_s"])) == (0, 10) and "hours" in hole["why"]
    assert spans(find(*rule)) == about((1, 6), (16, 21)) and "at all hours" in find.stderr


def test_what_could_not_be_searched_is_named(find, kit):
    write_clip("dark.mp4", [scene()] * 3 + [np.zeros_like(scene())] * 8 + [scene(RED)] * 2)
    (kit.folder / "broken.mp4").write_bytes((kit.folder / "dark.mp4").read_bytes()[:300])
    result = find(QUESTION, ".")
    assert spans(result) == about((11, 13)) and isinstance(find.error, InputError)
    broken, dark = (each["unsearched"] for each in result["coverage"])
    assert "broken.mp4" in broken[0]["why"] and "black" in dark[0]["why"]
    assert dark[0]["end_s"] == pytest.approx(11, abs=0.5)


def test_a_recording_that_breaks_off_is_searched_as_far_as_it_goes(find):
    seconds = [*visits(2, length=6), *(scene(BLUE, 10 * n) for n in range(20))]
    whole = write_clip(Path("a.mp4"), seconds).read_bytes()
    Path("a.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    result = find(QUESTION, "a.mp4")
    assert spans(result) == about((2, 3)) and isinstance(find.error, InputError)
    (coverage,) = result["coverage"]
    assert 6 < coverage["searched_s"] < 25 and "damaged" in coverage["unsearched"][-1]["why"]


def test_a_model_without_a_usable_answer_is_not_a_quiet_recording(find, model, monkeypatch):
    monkeypatch.setattr(kept, "_TRIES", 1)
    write_clip("a.mp4", visits(3, length=6))
    model.scores, model.text = False, "Purple monkey."
    assert find(QUESTION, "a.mp4")["coverage"][0]["searched_s"] == 0
    assert isinstance(find.error, ServerError)
    model.text = None
    assert spans(find(QUESTION, "a.mp4")) == about((3, 4))


def test_a_server_that_fails_ends_the_search_with_what_was_found(find, model, monkeypatch):
    monkeypatch.setattr(kept, "_TRIES", 1)
    write_clip("a.mp4", [*visits(1, length=3), *(scene(BLUE, 25 * n) for n in range(9))])
    answer = model.reply

    def reply(request, body):
        if body and answer(request, body) and model.pictures[-1].getpixel((10, 10))[2] > 200:
            model.status = 500
        return answer(request, body)

    model.reply = reply
    result = find(QUESTION, "a.mp4")
    assert spans(result) == about((1, 2)) and result["stopped"] and "500" in str(find.error)
    assert result["coverage"][0]["searched_s"] < 5


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["a.mp4"], "question first"),
        (["When did a red car come by?", "a.mp4"], "a yes or a no"),
        (["Is", "there", "a", "car?"], "needs quotes"),
        ([QUESTION, "rtsp://admin:s3cret@127.0.0.1:1/live"], "not a live camera"),
        ([QUESTION, "a.mp4", "--since", "1d"], "--recorded-at"),
        ([QUESTION, "a.mp4", "--recorded-at", "0001-06-01"], "can have begun"),
        ([QUESTION, ".", "--recorded-at", "2026-03-01"], "one recording"),
        ([QUESTION, "a.mp4", "--threshold", "7"], "from 0 to 1"),
        (["--rule", "red"], "--config"),
        ([QUESTION], "[journal]"),
    ],
)
def test_a_mistake_gets_its_cause(find, model, words, cause):
    for name in ("a.mp4", "b.mp4"):
        write_clip(name, [scene()])
    find(*words)
    assert isinstance(find.error, UsageError | InputError) and cause in str(find.error)
    assert "s3cret" not in str(find.error) and not model.asked


def test_ctrl_c_shows_what_was_found_and_loses_no_answer(kit, model):
    model.scores, answer, hanging, released = True, model.reply, Event(), Event()

    def reply(request, body):
        answered = answer(request, body)
        if body and model.pictures[-1].getpixel((110, 10))[0] > 200:
            hanging.set()
            released.wait()
        return answered

    model.reply = reply
    write_clip(kit.folder / "a.mp4", [*visits(2, length=6), scene(RED, left=100), scene()])
    command = ("find", QUESTION, "a.mp4", "--url", model.url)
    process = kit.popen(*command)
    assert process.stdout.readline().startswith("a.mp4  0:00:02")
    assert hanging.wait(60)
    process.send_signal(signal.SIGINT)
    assert "The search was stopped." in process.communicate(timeout=60)[0]
    assert process.returncode == 130
    released.set()
    model.asked.clear()
    result = kit.json(*command)
    assert len(result["events"]) == 2 and len(model.asked) <= 2 < result["reused"]


def test_watch_follows_a_folders_true_times_and_durations(kit, model):
    (kit.folder / "nvr").mkdir()
    for hour in (12, 23):
        write_clip(kit.folder / f"nvr/20260302_{hour}0000.mp4", visits(*range(2, 9), length=11))
    done = kit.run("watch", "nvr", *RULE, "--hours", "22:00-06:00", "--url", model.url, "--json")
    assert done.returncode == 0 and "file name" in done.stderr
    assert done.stderr.count("made no check of") == done.stderr.count("120000.mp4, which") == 1
    assert [line["event"] for line in lines_of(done) if "event" in line] == ["raised", "cleared"]
    (alert,) = kit.json("alerts", "--since", "2026-03-01")["alerts"]
    began, ended = (datetime.fromisoformat(alert[key]) - NIGHT for key in ("time", "cleared"))
    assert (began.total_seconds(), ended.total_seconds()) == pytest.approx((2, 9), abs=0.5)
    typed = ("--recorded-at", "2026-03-05 23:30", "--url", model.url, "--json")
    first = lines_of(kit.run("watch", "nvr/20260302_120000.mp4", *RULE, *typed))[0]
    assert datetime.fromisoformat(first["time"]) == datetime(2026, 3, 5, 23, 30).astimezone()
