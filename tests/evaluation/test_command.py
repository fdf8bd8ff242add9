import re

import pytest
from PIL import Image

from jetson_kit.errors import ServerError, UsageError
from jetson_kit.evaluation.labels.files import read_labels
from jetson_kit.evaluation.model import ModelUnderTest
from jetson_kit.evaluation.run import cases_for, evaluate
from jetson_kit.host.home import Home
from jetson_kit.watch.settings import Rule, read_settings
from tests.client import scripted
from tests.evaluation.conftest import redness

RED = ("--alert", "Is it red?")


def labelled_clips(folder, count):
    """Red from 2 to 5 s, of 8."""
    for number in range(count):
        scripted.clip(folder / f"{number}.mp4", [("blue", 2), ("red", 3), ("blue", 3)], (96, 64))
    rows = "".join(f"{number}.mp4,1.6,4.6\n" for number in range(count))
    (folder / "labels.csv").write_text(f"file,start,end\n{rows}")
    return folder / "labels.csv"


def test_a_good_wording_is_told_from_a_useless_one(run_eval, folders, model, tmp_path):
    (folders / "yes" / "notes.txt").write_text("notes")
    model.models[0] |= {"weights": "a", "engine": "vllm"}
    words = folders, *RED, "--alert", "Is it Tuesday?"
    good, useless = run_eval(*words, "--json")["rules"]
    assert "notes.txt" in run_eval.said
    assert (good["samples"], good["positives"], good["auc"], good["accuracy"]) == (24, 12, 1, 1)
    assert (good["misses"], good["false_alerts"], good["current"]["misses"]) == (0, 0, 12)
    assert 0.09 < good["threshold"] < 0.22 and good["held_out"]["accuracy"] == 1
    assert good["better_than_chance"] and not good["warnings"]
    assert (useless["auc"], useless["better_than_chance"], useless["toml"]) == (0.5, False, None)
    first, second = (body["messages"][-1]["content"] for body in model.requests[:2])
    assert first[0] == second[0] and first[1] != second[1]

    text = run_eval(*words)
    assert re.search(r"Is it red\? .* works\n.*Tuesday.* no better than chance", text)
    assert max(map(len, text.splitlines())) <= 100 and len(model.requests) == 48
    pasted = tmp_path / "pasted.toml"
    pasted.write_text(text[text.index("[[rule]]") : text.index("\n2. ")])
    assert read_settings(pasted, complete=False).rule[0].threshold == good["threshold"]
    assert run_eval(folders, "--config", pasted, "--json")["rules"][0]["current"]["misses"] == 0


def test_it_sends_the_request_that_watch_sends(run_eval, model, kit, tmp_path):
    labels, config = labelled_clips(tmp_path, 1), tmp_path / "watch.toml"
    config.write_text(
        '[[camera]]\nsource = "0.mp4"\nevery = 2\nregion = [[0, 1], [0.5, 0], [0.8, 1]]\n'
        '[[rule]]\nname = "red"\nalert = "Is it red?"\n'
    )
    run_eval(labels, "--config", config, "--every", "2")
    evaluated, model.requests = model.requests, []
    assert kit.run("watch", "--config", config, "--url", model.url).returncode == 0
    assert len(evaluated) == 4 and model.requests == evaluated


def test_events_are_caught_with_their_delay(run_eval, tmp_path):
    labels = labelled_clips(tmp_path, 2)
    (rule,) = run_eval(labels, *RED, "--json")["rules"]
    assert (rule["samples"], rule["positives"], rule["held_out"]["by"]) == (16, 6, "file")
    assert (rule["events"]["caught"], rule["events"]["longest_delay_s"]) == (2, pytest.approx(0.4))
    assert rule["too_small"] and "examples, 2 should alert" in rule["warnings"][0]
    held = run_eval(labels, *RED, "--for", "2s", "--json")["rules"][0]["events"]
    assert (held["caught"], held["median_delay_s"], held["false_alerts"]) == pytest.approx(
        (2, 2.4, 0)
    )


@pytest.mark.parametrize("every", ["1", "0.25"])
def test_labels_typed_to_the_second_do_not_blame_a_perfect_model(run_eval, tmp_path, every):
    parts = [("blue", 2.25), ("red", 2.5), ("blue", 2), ("red", 3.5), ("blue", 2)]
    for name in "ab":
        scripted.clip(tmp_path / f"{name}.mp4", parts, (96, 64))
    rows = "".join(f"{name}.mp4,2,5\n{name}.mp4,7,10\n" for name in "ab")
    (tmp_path / "labels.csv").write_text(f"file,start,end\n{rows}")
    words = tmp_path / "labels.csv", *RED, "--every", every
    (rule,) = run_eval(*words, "--json")["rules"]
    assert rule["held_out"]["accuracy"] == 1 and rule["threshold"] < 0.2 and rule["at_edges"]
    assert rule["events"]["false_alerts"] == 0
    assert [each["cause"] for each in rule["events"]["list"]] == [None, "cooldown"] * 2
    assert "Missed 2: the model saw it, but within the cooldown of 10 s." in run_eval(*words)


@pytest.mark.parametrize(
    ("colour", "setting", "every", "cause"),
    [
        ("green", "", "1", "score"),
        ("red", "debounce = 9", "1", "debounce"),
        ("red", "for = 2.9", "1", "for"),
        ("red", "", "6", "not_checked"),
    ],
)
def test_a_missed_event_has_its_cause(run_eval, model, tmp_path, colour, setting, every, cause):
    labels = labelled_clips(tmp_path, 1)
    scripted.clip(tmp_path / "0.mp4", [("blue", 2), (colour, 3), ("blue", 3)], (96, 64))
    (tmp_path / "w.toml").write_text(f'[[rule]]\nname = "r"\nalert = "Is it red?"\n{setting}')
    (rule,) = run_eval(labels, "--config", tmp_path / "w.toml", "--every", every, "--json")["rules"]
    assert [each["cause"] for each in rule["events"]["list"]] == [cause]


def test_long_quiet_footage_gives_false_alerts_a_day(run_eval, tmp_path):
    scripted.clip(tmp_path / "q.mp4", [("blue", 350), ("red", 20), ("blue", 350)], (16, 16))
    (tmp_path / "labels.csv").write_text("file,label\nq.mp4,no")
    words = tmp_path, *RED, "--every", "60", "--threshold", "0.2", "--json"
    daily = run_eval(*words)["rules"][0]["events"]["false_alerts_a_day"]
    assert daily == pytest.approx({"rate": 120, "at_most": 5.572 * 120}, rel=0.01)


def test_a_long_clip_can_be_checked_less_often(model, tmp_path):
    labels, rule = read_labels(labelled_clips(tmp_path, 1)), Rule(name="red", alert="Is it red?")
    with ModelUnderTest(Home.under(tmp_path), model.url) as tested:
        result = evaluate(cases_for(labels, [rule]), tested, most_frames=3).rules[0].result
    assert [(frame.offset_s, said) for frame, said in result.answers] == [
        (0, "no"),
        (3, "yes"),
        (6, "no"),
    ]


def test_when_no_turns_misses_and_false_alerts_around(run_eval, tmp_path):
    (rule,) = run_eval(labelled_clips(tmp_path, 1), *RED, "--when", "no", "--json")["rules"]
    assert (rule["positives"], rule["auc"], rule["held_out"]) == (5, 1, None)
    assert (rule["current"]["misses"], rule["current"]["false_alerts"]) == (0, 3)
    assert rule["events"]["total"] == 2 and 'when = "no"' in rule["toml"]


def test_a_window_is_sent_as_a_clip_and_its_tail_is_not_scored(run_eval, model, tmp_path):
    model.models[0]["max_model_len"] = 8192
    (rule,) = run_eval(labelled_clips(tmp_path, 1), *RED, "--window", "1s", "--json")["rules"]
    assert len(model.requests) == 7 and all(map(scripted.video_frames, model.requests))
    assert (rule["samples"], rule["positives"], rule["false_alerts"]) == (6, 3, 0)


def test_a_threshold_that_fits_only_its_own_clips_is_found_out(run_eval, model, tmp_path):
    # Each clip's light shifts all its scores. Held-out frames of the same clip would hide that.
    shifts = iter(shift for shift in (0.1, 0.3, 0.5) for _ in range(8))

    def shifted(body):
        yes = next(shifts) + 0.25 * (scripted.colour(scripted.pictures(body)[0]) == "red")
        return scripted.first_token({"Yes": yes, "No": 1 - yes})

    model.default = shifted
    (rule,) = run_eval(labelled_clips(tmp_path, 3), *RED, "--json")["rules"]
    assert rule["held_out"]["accuracy"] < rule["accuracy"] < 1


def test_an_interrupted_run_goes_on_and_stale_answers_are_not_reused(run_eval, folders, model):
    model.models[0] |= {"weights": "a", "engine": "vllm"}
    refusal = scripted.Refuse(500, "the engine died")
    model.default = lambda body: redness(body) if len(model.requests) <= 10 else refusal
    with pytest.raises(ServerError):
        run_eval(folders, *RED)
    model.default = redness

    def asked(*words):
        model.requests.clear()
        assert run_eval(folders, *RED, "--json", *words)["rules"][0]["samples"] == 24
        return len(model.requests)

    assert asked() == 14 and "10 answers were reused" in run_eval.said
    scripted.picture(folders / "yes/00.png")
    assert [asked(), asked("--fresh"), asked("--region", "0,0,1,0.5")] == [1, 24, 24]
    for key in ("weights", "engine"):
        model.models[0][key] = "another"
        assert asked() == 24


def test_another_model_under_the_same_description_is_noticed(run_eval, folders, model):
    run_eval(folders, *RED)
    assert run_eval(folders, *RED, "--json")["rules"][0]["auc"] == 1
    assert len(model.requests) == 24 + 2
    model.default = lambda _: scripted.first_token({"Yes": 0.7, "No": 0.3})
    assert run_eval(folders, *RED, "--json")["rules"][0]["auc"] == 0.5


def test_a_switch_during_the_test_mixes_no_scores(run_eval, folders, model):
    def switching(body):
        if len(model.requests) == 5:
            model.models[0]["engine"] = "llama.cpp"
        return redness(body)

    model.default = switching
    with pytest.raises(ServerError, match="changed its model"):
        run_eval(folders, *RED)


def test_an_engine_without_scores_is_judged_by_its_words(run_eval, folders, model):
    def prose(body):
        red = scripted.pictures(body)[0].getpixel((0, 0))[0]
        text = "I cannot tell." if red > 232 else "Yes." if red > 100 else "No."
        return {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}

    model.default = prose
    (rule,) = run_eval(folders, *RED, "--json")["rules"]
    assert (rule["auc"], rule["threshold"], rule["better_than_chance"]) == (None, None, True)
    assert (rule["unknown"], rule["misses"], rule["false_alerts"]) == (1, 1, 0)


def test_a_black_picture_is_unknown_as_in_watch(run_eval, folders, model):
    Image.new("RGB", (64, 48)).save(folders / "yes/night.png")
    (rule,) = run_eval(folders, *RED, "--json")["rules"]
    assert (rule["samples"], rule["unknown"], rule["misses"], len(model.requests)) == (25, 1, 1, 24)


def test_a_camera_that_does_not_detect_blindness_is_asked_about_black(run_eval, folders, tmp_path):
    Image.new("RGB", (64, 48)).save(folders / "no/night.png")
    camera = 'camera = [{source = "rtsp://127.0.0.1/a", detect_blindness = false}]'
    (tmp_path / "w.toml").write_text(f'{camera}\nrule = [{{name = "r", alert = "Is it red?"}}]')
    (rule,) = run_eval(folders, "--config", tmp_path / "w.toml", "--json")["rules"]
    assert (rule["samples"], rule["unknown"]) == (25, 0)


def test_the_report_stands_alone_and_shows_the_wrong_pictures(run_eval, folders, tmp_path):
    scripted.picture(folders / "yes/<img src=x>.png", "blue")
    (folders / "no/cut.jpg").write_bytes(b"\xff\xd8\xff")
    report = tmp_path / "out/report.html"
    done = run_eval(folders, "--alert", "<script>red?", "--html", report, "--json")
    assert [each["file"] for each in done["skipped"]] == [str(folders / "no/cut.jpg")]
    page = report.read_text()
    assert "<script" not in page and "&lt;img src=x&gt;.png" in page and "cut.jpg" in page
    assert re.findall(r'(?:src|href)="([^,"]*)', page) == ["data:image/jpeg;base64"]
    assert '<rect class="yes"' in page and '<rect class="no"' in page


def test_the_report_names_the_winner_and_agrees_with_its_threshold(run_eval, folders, tmp_path):
    for answer, red in (("yes", 20), ("no", 170), ("no", 250)):
        (folders / answer / "day").mkdir(exist_ok=True)
        name = "close" if red == 170 else "1"
        Image.new("RGB", (64, 48), (red, 90, 90)).save(folders / answer / f"day/{name}.png")
    report = tmp_path / "report.html"
    done = run_eval(folders, "--alert", "Is it Tuesday?", *RED, "--html", report, "--json")
    page, threshold = report.read_text(), done["rules"][1]["threshold"]
    assert done["best"] == "alert-2" and "The best wording is number 2: Is it red?" in page
    captions = re.findall(r"<b>(.*?)</b>.*?score (\d\.\d+).*?<br>(.*?)<", page.split("<h2>")[2])
    assert {(kind, name, float(score) >= threshold) for kind, score, name in captions} == {
        ("Miss", "yes/day/1.png", False),
        ("False alert", "no/day/1.png", True),
        ("Close call", "no/day/close.png", False),
    }


@pytest.mark.parametrize(
    ("rows", "words", "message"),
    [
        ("0.mp4,01:30:00,", RED, "write the times in seconds"),
        ("0.mp4,1,2", (), "Give a question"),
        ("0.mp4,1,2", (*RED, "--threshold", "7"), "--threshold: write a score"),
        ("0.mp4,1,2", (*RED, "--every", "0"), "--every"),
        ("0.mp4,1,2", (*RED, "--try", " "), "--try: it is empty"),
        ("0.mp4,1,2", (*RED, "--html", "labels.csv"), "report cannot go"),
        ("0.mp4,1,2", ("--config", "two.toml"), "--camera NAME"),
        ("0.mp4,1,2", ("--config", "two.toml", "--camera", "gat"), "gate"),
    ],
)
def test_a_mistake_costs_no_call(run_eval, model, tmp_path, monkeypatch, rows, words, message):
    monkeypatch.chdir(tmp_path)
    labelled_clips(tmp_path, 1).write_text(f"file,start,end\n{rows}")
    (tmp_path / "two.toml").write_text(
        'camera = [{name = "gate", source = "a", region = [0, 0, 0.5, 1]}, {source = "b"}]\n'
        'rule = [{name = "red", alert = "Red?"}]'
    )
    with pytest.raises(UsageError, match=message):
        run_eval("labels.csv", *words)
    assert not model.requests
