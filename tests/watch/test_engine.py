"""The engine with its threads, against a small server on loopback."""

import threading
import time
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import pytest
from PIL import Image

from jetson_kit.client.api import Client, PreparedMedia
from jetson_kit.client.protocol import PRIORITY_HEADER
from jetson_kit.errors import InputError, UsageError
from jetson_kit.events import ignore
from jetson_kit.planning.limits import Limits
from jetson_kit.prepare import camera_room
from jetson_kit.watch.checking.checks import judge
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.events import AlertCleared, AlertExplained, AlertRaised, CheckResult
from jetson_kit.watch.run import watching
from jetson_kit.watch.settings import Rule, read_settings
from jetson_kit.watch.settings.reload import SettingsFile
from tests.testbed import wait_until
from tests.watch.helpers import RED, SlowModel, scene, visits, write_clip
from tests.watch.world import settings_for


class Lines(list):
    def __init__(self):
        self.sentences = {}

    def __call__(self, event):
        if isinstance(event, AlertExplained):
            self.sentences[event.check.id] = event.sentence
        elif isinstance(event, AlertRaised | AlertCleared):
            self(event.check)
        elif isinstance(event, CheckResult) and event not in self:
            self.append(event)

    def events(self):
        return [(line.event, int(line.offset_s)) for line in self if line.event]


@pytest.fixture
def on_a_clip(model, tmp_path):
    def run(rules, seconds=None):
        clip = write_clip(tmp_path / "a.mp4", seconds or visits(1, 2, length=4))
        cameras, lines = [{"name": "a", "source": str(clip)}], Lines()
        RuleEngine(settings_for(rules, cameras, url=model.url), lines).run()
        return lines

    model.scores = True
    return run


@contextmanager
def running(engine):
    thread = threading.Thread(target=engine.run, kwargs={"until_files_end": False})
    thread.start()
    try:
        yield thread
    finally:
        engine.stop()
        thread.join(30)


def show(engine, colour, until):
    """Push one scene, with the camera's clock running fast, until something is true."""

    def pushed():
        engine.push(
            "a", Image.fromarray(scene(colour)), stamp_s=time.monotonic() * 5, header=colour
        )
        return until()

    return wait_until(pushed)


def test_a_check_costs_one_token_and_only_a_raise_asks_for_the_reason(model, on_a_clip):
    lines = on_a_clip([{}])
    assert [(line.answer, line.score) for line in lines] == [("no", 0.1), ("yes", 0.8), ("no", 0.1)]
    assert [line.reason for line in lines[:2]] == [
        "Score 0.1 is below the threshold 0.5.",
        "Score 0.8 reaches the threshold 0.5.",
    ]
    assert lines.sentences == {lines[1].id: "a red square."}
    assert [asked.max_tokens for asked in model.asked] == [1, 1, 1, 64]
    assert [asked.headers[PRIORITY_HEADER] for asked in model.asked] == ["alert"] * 3 + [None]


def test_the_threshold_decides_and_a_reason_that_disagrees_says_so(on_a_clip):
    lines = on_a_clip([{"threshold": 0.1}, {"threshold": 0.9}])
    (raised,) = (line for line in lines if line.event)
    assert (raised.rule.name, raised.offset_s) == ("r0", 0)
    assert lines.sentences[raised.id].endswith("threshold 0.1. The model says: No. Nothing is red.")


def test_an_alert_goes_out_even_if_its_reason_fails(model, on_a_clip):
    answer = model.reply
    model.reply = lambda request, body: (
        {} if body and body["max_tokens"] > 1 else answer(request, body)
    )
    assert list(on_a_clip([{}]).sentences.values()) == [None]


def test_think_takes_the_prose_path(model, on_a_clip):
    lines = on_a_clip([{"think": True}])
    assert [(line.answer, line.score) for line in lines] == [(a, None) for a in ("no", "yes", "no")]
    assert len(model.asked) == 3


@pytest.mark.parametrize(
    ("first", "second", "answer", "calls"),
    [
        ("A red square lies there.", "Yes", "yes", 2),
        ("A red square lies there.", "A square.", "unknown", 4),
        ("I cannot tell.", "No", "unknown", 2),
    ],
)
def test_prose_with_no_yes_or_no_gets_one_follow_up(model, on_a_clip, first, second, answer, calls):
    reply, model.scores = model.reply, False

    def scripted(request, body):
        model.text = second if "one word" in str(body) else first
        return reply(request, body)

    model.reply = scripted
    (line,) = on_a_clip([{}], visits(0, length=1))
    assert (line.answer, line.score, first in line.reason) == (answer, None, True)
    assert sum(asked.max_tokens > 1 for asked in model.asked) == calls


def test_a_frames_rules_send_the_same_bytes_on_every_sequence_and_keep_their_order(
    model, on_a_clip
):
    model.entry["limits"] = asdict(Limits(2048, 307_200, max_num_seqs=3))
    reply, together = model.reply, threading.Barrier(3, timeout=20)

    def waits_for_the_others(request, body):
        if body and "Q0" not in str(body["messages"][-1]["content"][-1]):
            together.wait()
        return reply(request, body)

    model.reply = waits_for_the_others
    lines = on_a_clip([{"alert": f"Q{number}?", "threshold": 1} for number in range(4)])
    assert [line.rule.name for line in lines if line.score] == ["r0", "r1", "r2", "r3"] * 3
    assert all(len({each.url for each in model.asked[at : at + 4]}) == 1 for at in (0, 4, 8))


def test_the_model_sees_nothing_outside_a_polygon(model, on_a_clip):
    white = np.full((144, 256, 3), 250, np.uint8)
    white[:20, :20] = RED
    (line,) = on_a_clip([{"region": [[0.5, 0], [0.5, 1], [0, 1]]}], [white])
    (picture,) = model.pictures
    assert (line.answer, picture.size) == ("no", (128, 144))
    assert picture.getpixel((9, 9)) == pytest.approx((128,) * 3, abs=3)
    assert picture.getpixel((120, 130)) == pytest.approx((250,) * 3, abs=6)


def test_a_window_holds_what_has_just_happened_until_it_has_passed(model, on_a_clip):
    lines = on_a_clip([{"window": "4s"}], visits(5, length=12))
    # This server takes no video, so it gets each window as a sheet of four frames.
    assert [(line.answer, int(line.offset_s)) for line in lines[-2:]] == [("yes", 8), ("no", 10)]
    assert lines.events() == [("raised", 6), ("cleared", 10)]


def test_pushed_frames_carry_their_header_and_are_converted_only_when_needed(model):
    model.scores, lines, converted = True, Lines(), []
    engine = RuleEngine(settings_for(url=model.url), lines, pushed=("test://",))
    assert engine.newest_frame("a") is None
    with running(engine):
        show(engine, RED, lambda: lines)
        state = engine.snapshot().cameras[0].rules[0]
        assert (state.answer, state.alert_id, state.header) == ("yes", lines[0].id, RED)
        for number in range(60):
            picture = Image.fromarray(scene(RED))
            engine.push("a", lambda p=picture: converted.append(p) or p, stamp_s=number / 30)
        assert len(converted) <= 11
        assert engine.newest_frame("a").picture() is picture
        engine.pause()
        assert engine.snapshot().cameras[0].rules[0].answer == "unknown"
        with pytest.raises(InputError, match="No camera named b"):
            engine.push("b", picture)


def test_late_checks_after_an_outage_get_their_reason_and_no_priority(model):
    model.scores, lines = True, Lines()
    engine = RuleEngine(settings_for(url=model.url), lines, pushed=("test://",))

    def backlog():
        return engine.snapshot().cameras[0].rules[0].backlog

    with running(engine):
        show(engine, None, lambda: lines)
        model.stop()
        show(engine, RED, lambda: engine.snapshot().server_error)
        show(engine, None, backlog)
        model.start()
        wait_until(lambda: lines.sentences)
    raised = next(line for line in lines if line.event)
    assert (raised.late, lines.sentences[raised.id], raised.header) == (True, "a red square.", RED)
    assert [PRIORITY_HEADER in each.headers for each in model.asked[:3]] == [True, True, False]


def test_an_alert_does_not_wait_for_its_sentence_which_gives_way_to_the_next_check():
    model, lines = SlowModel(score_s=0, sentence_s=600).start(), Lines()
    engine = RuleEngine(settings_for(url=model.url), lines, pushed=("test://",))
    with running(engine):
        show(engine, RED, lambda: lines.events() and model.sentences)
        model.sentence_s = 0
        show(engine, None, lambda: len(lines.events()) == 2)
        assert wait_until(lambda: lines.sentences) == {lines[0].id: "a red square."}
    model.stop()
    assert model.hung_up == 1


def test_a_check_sends_at_most_720p_unless_the_rule_says_otherwise(model, tmp_path):
    Image.fromarray(scene(RED)).resize((1920, 1080)).save(tmp_path / "a.png")
    rules, cameras = [{}, {"max_pixels": 1920 * 1080}], [{"name": "a", "source": "a.png"}]
    RuleEngine(settings_for(rules, cameras, url=model.url), folder=tmp_path).run()
    assert sorted({picture.size for picture in model.pictures}) == [(1280, 720), (1920, 1080)]


def test_a_model_that_never_starts_with_yes_or_no_is_asked_for_prose(model, on_a_clip):
    answer = model.reply

    def chatty(request, body):
        if not (body and body.get("logprobs")):
            return answer(request, body)
        top = {"token": "The", "logprob": -0.01}
        logprobs = {"content": [{**top, "top_logprobs": [top]}]}
        return {
            "choices": [
                {"message": {"content": "The"}, "logprobs": logprobs, "finish_reason": "length"}
            ]
        }

    model.reply = chatty
    assert on_a_clip([{}]).events() == [("raised", 1), ("cleared", 3)]


def test_a_thread_that_dies_ends_the_watch(model, tmp_path):
    file = SettingsFile(tmp_path / "watch.toml", lambda: 1 / 0)
    file.path.write_text("# An edit.")
    watch = watching(settings_for(url=model.url), [], ignore, file=file, pushed=("test://",))
    with pytest.raises(ZeroDivisionError), watch as engine:
        engine.run()


def test_waiting_frames_and_a_switch_outlast_a_stop(model):
    model.scores, lines = True, Lines()
    settings = settings_for([{}, {}], url=model.url)
    model.stop()
    with running(engine := RuleEngine(settings, pushed=("test://",))):
        engine.switch_rule("r1", False)
        for colour, waiting in ((None, 0), (RED, 1), (None, 2)):
            show(
                engine,
                colour,
                lambda n=waiting: (
                    engine.snapshot().server_error
                    and engine.snapshot().cameras[0].rules[0].backlog >= n
                ),
            )
    model.start()
    with running(engine := RuleEngine(settings, lines, pushed=("test://",))):
        wait_until(lambda: len(lines.events()) == 2)
        assert [rule.alert for rule in engine.snapshot().cameras[0].rules] == ["unknown", "off"]
    assert [(line.event, line.late) for line in lines if line.event] == [
        ("raised", True),
        ("cleared", True),
    ]


def test_stop_does_not_wait_for_the_model(model):
    model.free.clear()
    engine = RuleEngine(settings_for(url=model.url), pushed=("test://",))
    with running(engine) as thread:
        show(engine, None, lambda: model.asked)
    assert not thread.is_alive()


def test_edits_apply_a_bad_one_is_reported_and_an_open_alert_outlives_a_restart(
    model, hook, tmp_path
):
    model.scores, lines, said, path = True, Lines(), [], tmp_path / "watch.toml"
    text = f"""
        url = "{model.url}"
        camera = [{{name = "a", source = "test://a"}}]
        [[rule]]
        name = "red"
        alert = "Red?"
    """

    @contextmanager
    def started():
        file = SettingsFile(path, lambda: read_settings(path))
        watch = watching(file.load(), [lines], said.append, file=file, pushed=("test://",))
        with watch as engine, running(engine):
            yield engine

    path.write_text(text + "threshold = 0.9")
    with started() as engine:
        show(engine, RED, lambda: lines)
        path.write_text(text + "treshold = 0.5")
        wait_until(lambda: "Did you mean threshold?" in str(said))
        assert "The old rules keep running" in str(said)
        assert engine.snapshot().cameras[0].rules[0].rule.threshold == 0.9
        path.write_text(text + '[webhook]\nurl = "htp://127.0.0.1/"')
        wait_until(lambda: str(said).count("The old rules keep running") == 2)
        assert engine.snapshot().cameras[0].rules[0].rule.threshold == 0.9
        path.write_text(
            text + f'[evidence]\nfolder = "~nobody-at-all"\n[webhook]\nurl = "{hook.url}"'
        )
        show(engine, RED, lambda: hook.received)
    count = len(lines)
    with started() as engine:
        show(engine, RED, lambda: len(lines) > count)
        show(engine, None, lambda: len(hook.received) == 2)
    raised, cleared = hook.received
    assert (cleared["event"], cleared["alert_id"]) == ("cleared", raised["id"])
    assert len(lines.events()) == 2


def test_a_browsers_camera_is_left_to_the_dashboard():
    cameras, said = [{"name": "phone", "source": "browser://phone"}, {"name": "a"}], []
    engine = RuleEngine(settings_for(cameras=cameras), emit=said.append, pushed=("test://",))
    assert [camera.name for camera in engine.snapshot().cameras] == ["a"]
    assert "Only the dashboard can read a browser's camera: phone" in said[0].text
    with pytest.raises(UsageError, match="jetson-cosmos dashboard"):
        engine.apply(settings_for(cameras=cameras[:1]))


def test_a_camera_that_does_not_fit_the_memory_gets_a_warning(model, monkeypatch):
    monkeypatch.setattr(camera_room, "_room", lambda home: 150 * 2**20)
    said, large = [], Image.new("RGB", (3840, 2160), "grey")
    watch = watching(settings_for(url=model.url), [], said.append, pushed=("test://",))
    with watch as engine, running(engine):
        wait_until(lambda: engine.push("a", large) or engine.snapshot().cameras[0].size)
        wait_until(lambda: "sub-stream, 1280x720 or less, of a (3840x2160)" in str(said))


def test_one_reply_without_a_score_does_not_turn_the_threshold_off(model):
    rule, media = Rule(name="r", alert="Red?", threshold=0.9), Image.fromarray(scene(RED))
    with Client(model.url) as client:
        verdicts = []
        for model.scores in (True, False, True):
            verdicts.append(judge(client, rule, PreparedMedia(media)).verdict)
    assert verdicts == ["no", "unknown", "no"]


def test_an_unused_threshold_and_a_stretched_picture_are_told(model, tmp_path):
    thermal = 7000 + np.asarray(Image.fromarray(scene(RED)).convert("L"), np.uint16)
    Image.fromarray(thermal).save(tmp_path / "thermal.png")
    cameras, said = [{"name": "a", "source": str(tmp_path / "thermal.png")}], []
    model.scores = False
    RuleEngine(settings_for([{"threshold": 0.9}], cameras, url=model.url), emit=said.append).run()
    assert "threshold of r0 has no effect" in str(said) and "contrast is stretched" in str(said)
