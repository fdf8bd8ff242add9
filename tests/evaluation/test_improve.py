"""From labels to a better rule, and that rule in use, on a model with known habits."""

import json
import math
import random
import threading

import av
import pytest
import tomlkit
from PIL import Image, ImageDraw

from jetson_kit.evaluation import retest
from jetson_kit.evaluation.labels import Label
from jetson_kit.evaluation.model import ModelUnderTest
from jetson_kit.evaluation.proposals import question_about
from jetson_kit.evaluation.teaching import teach
from jetson_kit.evaluation.wording import NO_CLOSE_UPS
from jetson_kit.events import Progress
from jetson_kit.host.home import Home
from jetson_kit.watch.events import RulesApplied
from jetson_kit.watch.history.problems import watch_problems
from jetson_kit.watch.history.retests import Retests
from jetson_kit.watch.settings import Rule, read_settings
from tests.client import scripted
from tests.testbed import wait_until

EMPTY = "Is the space empty?"


def habits(body):
    """Red is a car and green is daylight. It takes daylight for a parked thing, too."""
    text, picture = scripted.text(body), scripted.pictures(body)[0]
    red, green, blue = picture.getpixel((5, 5))
    if "main thing" in text:
        return "Car." if red > 128 else "Asphalt."
    if not body.get("logprobs"):
        return "Yes."
    odds = {
        "Is there a car?": (red - 128) / 20,
        "Is something parked?": (red - 128) / 120 + (green - 128) / 25,
        "Is it day?": (green - 128) / 30,
    }.get(text.partition("\n")[0], random.Random(f"{text}{green // 4}{blue // 4}").gauss(1, 1))
    yes = 1 / (1 + math.exp(-odds))
    return scripted.first_token({"Yes": yes, "No": 1 - yes})


def without_ideas(body):
    return habits(body) if body.get("logprobs") else "I am a helpful assistant!? <|end|>"


@pytest.fixture
def spaces(tmp_path, model):
    """Under yes/ the space is empty."""
    model.default, chance = habits, random.Random(0)
    model.models[0] |= {"weights": "first", "engine": "vllm"}
    for number in range(20):
        path = tmp_path / "spaces" / ("no" if number % 2 else "yes") / f"{number:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        colour = 190 if number % 2 else 60, chance.randrange(30, 226), chance.randrange(30, 226)
        Image.new("RGB", (64, 48), colour).save(path)
    return tmp_path / "spaces"


def pasted(toml, folder):
    (folder / "watch.toml").write_text(toml)
    return folder / "watch.toml"


def checks_of(kit, model, toml, *colours):
    """What `watch` says of a picture in each colour."""
    for number, colour in enumerate(colours):
        Image.new("RGB", (64, 48), colour).save(kit.folder / f"{number}.png")
        toml += f'\n[[camera]]\nsource = "{number}.png"'
    done = kit.run("watch", "--config", pasted(toml, kit.folder), "--url", model.url, "--json")
    assert done.returncode == 0, done.stderr
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    return sorted((each for each in lines if "answer" in each), key=lambda each: each["source"])


def test_the_models_own_question_is_turned_round(run_eval, spaces, model, tmp_path):
    (rule,) = run_eval(spaces, "--alert", EMPTY, "--improve", "--json")["rules"]
    better = rule["improved"]
    assert rule["held_out"]["accuracy"] < 0.7 and better["held_out"]["accuracy"] == 1
    assert better["held_out"].keys() == rule["held_out"].keys()
    assert better["learned"][0] == 'Ask "Is there a car?" and alert when the answer is no.'
    assert better["cost"]["questions"] == 1 and better["cost"]["check_s"] > 0
    text = run_eval(spaces, "--alert", EMPTY, "--improve", "--html", tmp_path / "r.html")
    assert "wrong reason" in text and "Found a better rule" in (tmp_path / "r.html").read_text()

    # The same labels still test the new rule, although it asks the opposite.
    asked = len(model.requests)
    (again,) = run_eval(spaces, "--config", pasted(better["toml"], tmp_path), "--json")["rules"]
    assert (again["when"], again["current"]["accuracy"], len(model.requests)) == ("no", 1, asked)
    assert "fitted.turned = true" in again["toml"]


def test_each_of_several_rules_gets_the_cost_of_its_check(run_eval, spaces):
    words = "--alert", EMPTY, "--alert", "Is it free?", "--improve", "--json"
    costs = [rule["improved"]["cost"] for rule in run_eval(spaces, *words)["rules"]]
    assert costs[0] == costs[1] and costs[1]["check_s"] > 0


def test_clues_are_learned_and_watch_says_which_decided(run_eval, spaces, model, kit):
    model.default = without_ideas
    words = spaces, "--alert", "Is something parked?", "--when", "no", "--try", "Is it day?"
    (spaces / "yes").rename(spaces / "empty")
    (spaces / "no").rename(spaces / "yes")
    (spaces / "empty").rename(spaces / "no")
    better = run_eval(*words, "--json")["rules"][0]["improved"]
    assert better["held_out"]["accuracy"] >= 0.95
    assert 'Also ask "Is it day?" A yes counts for the alert.' in better["learned"]
    by_day, at_night = checks_of(kit, model, better["toml"], (60, 220, 99), (60, 35, 99))
    assert by_day["alert"] == at_night["alert"] == "yes"
    assert 'Decided by "Is it day?"' in by_day["reason"]
    assert 'Decided by "Is something parked?"' in at_night["reason"]


def test_noise_is_refused(run_eval, spaces, model):
    model.default = without_ideas
    tries = [word for number in range(4) for word in ("--try", f"Is it the {number}th?")]
    (rule,) = run_eval(spaces, "--alert", EMPTY, "--improve", *tries, "--json")["rules"]
    assert rule["improved"] is None and len(rule["tried"]) == 5
    assert "No better rule was found" in run_eval(spaces, "--alert", EMPTY, "--improve")


def test_an_engine_without_scores_still_gets_a_better_question(run_eval, spaces, model):
    def in_words(body):
        is_a_car = scripted.pictures(body)[0].getpixel((5, 5))[0] > 128
        return "No." if "a car" in scripted.text(body) and not is_a_car else "Yes."

    model.default = in_words
    (rule,) = run_eval(spaces, "--alert", EMPTY, "--try", "Is there a car?", "--json")["rules"]
    assert rule["improved"]["held_out"]["accuracy"] == 1 and "clues" not in rule["improved"]["toml"]


def test_a_smaller_picture_is_taken_when_it_does_better(run_eval, spaces, model):
    def better_when_small(body):
        if body.get("logprobs") and (picture := scripted.pictures(body)[0]).width < 400:
            yes = 0.1 if picture.getpixel((5, 5))[0] > 128 else 0.9
            return scripted.first_token({"Yes": yes, "No": 1 - yes})
        return without_ideas(body)

    model.default = better_when_small
    for path in spaces.glob("*/*.png"):
        Image.open(path).resize((640, 480)).save(path)
    (rule,) = run_eval(spaces, "--alert", EMPTY, "--improve", "--json")["rules"]
    assert "max_pixels = 76800" in rule["improved"]["toml"]


def test_zoom_is_taken_when_the_visitor_is_small(run_eval, model, tmp_path):
    def short_sighted(body):
        if not body.get("logprobs"):
            return "No."
        red = scripted.pictures(body)[0].getchannel("R").histogram()
        yes = 0.9 if sum(red[200:]) / sum(red) > 0.03 else 0.1
        return scripted.first_token({"Yes": yes, "No": 1 - yes})

    model.default, rows = short_sighted, "file,start,end\n"
    for number in range(8):
        with av.open(str(tmp_path / f"{number}.mp4"), "w") as clip:
            stream = clip.add_stream("mpeg4", rate=5, options={"qmax": "2"})
            stream.width, stream.height = 384, 216
            for index in range(11):
                picture, left = Image.new("RGB", (384, 216), (60, 90, 60)), 40 + 35 * number
                ImageDraw.Draw(picture).rectangle((0, 150, 384, 216), (120, 120, 120))
                if index > 5:
                    ImageDraw.Draw(picture).rectangle((left, 90, left + 12, 108), "red")
                clip.mux(stream.encode(av.VideoFrame.from_image(picture)))
            clip.mux(stream.encode(None))
        rows += f"{number}.mp4,1.2,\n"
    (tmp_path / "labels.csv").write_text(rows)
    words = tmp_path / "labels.csv", "--every", "2", "--json"
    (rule,) = run_eval(*words, "--alert", "Is someone there?", "--improve")["rules"]
    assert (rule["events"]["caught"], rule["improved"]["events"]["caught"]) == (0, 8)
    assert "zoom = true" in rule["improved"]["toml"]
    (again,) = run_eval(*words, "--config", pasted(rule["improved"]["toml"], tmp_path))["rules"]
    assert again["current"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("description", "question"),
    [
        ("Car.", "Is there a car?"),
        ("**Open door**", "Is there an open door?"),
        ("Boxes", "Are there boxes?"),
        ("A person is lying down. The room is blue.", "Is a person lying down?"),
        ("The main thing in this picture is a forklift.", "Is there a forklift?"),
        ("No.", None),
        ("A.", None),
        ("", None),
        ('{"a": "<b>"}', None),
    ],
)
def test_a_description_becomes_a_question(description, question):
    assert question_about(description) == question


def labels_of(spaces):
    return [
        Label(path, path.parent.name) for path in sorted(spaces.glob("*/*"), key=lambda p: p.name)
    ]


def test_an_offer_is_not_withdrawn_by_one_more_label(spaces, model, tmp_path):
    labels, rule = labels_of(spaces), Rule(name="space", alert=EMPTY)
    with ModelUnderTest(Home.under(tmp_path), model.url) as tested:
        lessons = [teach(labels[:count], rule, tested) for count in range(4, 21, 2)]
    found = [bool(each.offer and each.offer.kind == "questions") for each in lessons]
    assert found == sorted(found) and not found[0] and found[-1]
    offer = json.loads(json.dumps(lessons[-1].document()))["offer"]
    table = tomlkit.parse(offer["toml"]).unwrap()["rule"][0]
    assert table == {"name": "space", "threshold": 0.5} | offer["changes"]


def test_a_threshold_alone_is_offered_from_the_first_labels_on(spaces, model, tmp_path):
    rule = Rule(name="car", alert="Is there a car?", threshold=0.001)
    labels = [
        Label(each.path, "no" if each.answer == "yes" else "yes") for each in labels_of(spaces)
    ]
    with ModelUnderTest(Home.under(tmp_path), model.url) as tested:
        for count in range(2, 6):
            lesson = teach(labels[:count], rule, tested)
            assert (lesson.offer.kind, lesson.offer.after.accuracy) == ("threshold", 1)
            assert lesson.before.false_alerts and lesson.offer.changes["threshold"] == 0.5


def test_pictures_are_said_not_to_test_a_close_up(run_eval, spaces, model, tmp_path):
    config = pasted(f'[[rule]]\nname = "space"\nalert = "{EMPTY}"\nzoom = true', tmp_path)
    (rule,) = run_eval(spaces, "--config", config, "--json")["rules"]
    assert NO_CLOSE_UPS in rule["warnings"]
    with ModelUnderTest(Home.under(tmp_path), model.url) as tested:
        lesson = teach(labels_of(spaces)[:2], Rule(name="space", alert=EMPTY, zoom=True), tested)
    assert NO_CLOSE_UPS in lesson.summary


def test_a_file_that_goes_during_a_lesson_is_left_out(spaces, model, tmp_path):
    labels = labels_of(spaces)[:6]

    def take_one_back(event):
        if isinstance(event, Progress) and event.task != "Files":
            labels[2].path.unlink(missing_ok=True)

    with ModelUnderTest(Home.under(tmp_path), model.url) as tested:
        assert teach(labels, Rule(name="a", alert=EMPTY), tested, emit=take_one_back).samples == 5


def test_a_running_watch_tests_its_rule_again_after_a_switch(
    run_eval, spaces, model, tmp_path, monkeypatch
):
    toml = run_eval(spaces, "--alert", EMPTY, "--improve", "--json")["rules"][0]["improved"]["toml"]
    config = pasted(f'name = "site"\nurl = "{model.url}"\n{toml}', tmp_path)
    monkeypatch.setattr(retest, "LOOK_EVERY_S", 0.02)
    home, said = Home.current(), []

    def hears(words):
        return wait_until(lambda: [each.text for each in said if words in each.text], what=words)[0]

    with retest.retesting(home, said.append) as listener:
        listener(RulesApplied(read_settings(config, complete=False), ()))
        model.models = [model.models[0] | {"engine": "llama.cpp"}]
        assert "still right on 100%" in hears("still right")
        model.default = lambda _: scripted.first_token({"Yes": 0.9, "No": 0.1})
        model.models = [model.models[0] | {"weights": "second"}]
        assert "the model is second instead of first" in hears("got worse: it is right on 50%")
        assert "got worse" in Retests(home, "site").problems()["alert"]
        run_eval(spaces, "--config", config)
        assert "got worse" in run_eval.said
        model.models = [model.models[0] | {"weights": "first", "engine": "vllm"}]
        wait_until(lambda: not Retests(home, "site").problems(), what="the warning to end")
        for path in spaces.glob("*/*"):
            path.unlink()
        model.models = [model.models[0] | {"weights": "third"}]
        hears("files are not here")
    wait_until(lambda: "retest" not in [each.name for each in threading.enumerate()])


def test_watch_and_status_say_that_a_rule_got_worse(spaces, model, kit):
    words = spaces, "--alert", "Is there a car?", "--when", "no", "--url", model.url
    (spaces / "yes").rename(spaces / "empty")
    (spaces / "no").rename(spaces / "yes")
    (spaces / "empty").rename(spaces / "no")
    toml = kit.json("eval", *words)["rules"][0]["toml"]
    model.default = lambda _: scripted.first_token({"Yes": 0.9, "No": 0.1})
    model.models = [model.models[0] | {"engine": "llama.cpp"}]
    config = pasted(f'name = "site"\n{toml}\n[[camera]]\nsource = "{spaces}/no/00.png"', kit.folder)
    assert "got worse" in kit.run("watch", "--config", config, "--url", model.url).stderr
    camera = {"name": "c", "status": "ok", "rules": [{"rule": "alert"}]}
    figures = {"name": "site", "cameras": [camera], "outputs": []}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JETSON_COSMOS_HOME", str(kit.home))
        (problem,) = watch_problems(figures | {"server_error": None, "overloaded": False})
    assert problem.kind == "rule" and "the engine is llama.cpp instead of vllm" in problem.message
