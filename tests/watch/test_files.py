"""The command, on video files."""

import os
import pty
import signal
from contextlib import suppress

import pytest
from PIL import Image

from jetson_kit.errors import InputError, ServerError, UsageError
from jetson_kit.events import ignore
from jetson_kit.watch.monitor import checker
from jetson_kit.watch.run import watch
from jetson_kit.watch.settings.flags import settings_from
from tests.testbed import wait_until
from tests.watch.helpers import RULE, Watching, lines_of, visits, write_clip


@pytest.fixture
def clip(tmp_path):
    return write_clip(tmp_path / "yard é.mp4", visits(3, 20, 21, 22, length=26))


def checks(model, *clips, into=None, **flags):
    lines = [] if into is None else into
    settings = settings_from(None, list(map(str, clips)), [], ["Red?"], {"url": model.url, **flags})
    watch(settings, lines.append, ignore)
    return lines


def events(lines):
    return [(line["event"], int(line["offset_s"])) for line in lines if "event" in line]


def test_each_visit_raises_an_alert_with_evidence(kit, model, hook, clip):
    kit.env["HTTP_PROXY"] = "http://127.0.0.1:1"
    done = kit.run("watch", clip, *RULE, "--url", model.url, "--webhook", hook.url, "--json")
    assert done.returncode == 0, done.stderr
    lines = lines_of(done)
    assert [line["answer"] for line in lines] == ["no", "yes", "no", "yes", "no"]
    assert events(lines) == [("raised", 3), ("cleared", 4), ("raised", 20), ("cleared", 23)]
    assert hook.received == lines[1:]
    assert (lines[1]["source"], lines[1]["question"]) == (str(clip), RULE[1])
    assert Image.open(lines[1]["evidence"]).getpixel((9, 9))[0] > 200


def test_debounce_confirms_a_still_scene_and_passes_over_a_short_visit(model, clip):
    assert events(checks(model, clip, debounce=2)) == [("raised", 21), ("cleared", 24)]


def test_files_give_the_same_checks_on_every_run(model, clip, tmp_path):
    other = write_clip(tmp_path / "other.mkv", visits(1, length=4))
    first, second = (
        [(line["source"], line["offset_s"]) for line in checks(model, clip, other)] for _ in "12"
    )
    assert first == second
    assert [source for source, _ in first[:4]] == [str(clip), str(other)] * 2


def test_every_gives_a_fixed_interval(model, clip):
    assert [line["offset_s"] for line in checks(model, clip, every="10")] == [0, 10, 20]


def test_the_model_sees_the_region_of_an_upright_picture(model, tmp_path):
    # A quarter turn takes the visitor from the top left to the bottom left.
    clip = write_clip(tmp_path / "phone.mp4", visits(2, length=4), rotation=90)
    assert events(checks(model, clip, region="0,0.5,0.5,1")) == [("raised", 2), ("cleared", 3)]
    assert model.pictures[0].size == (72, 128)
    assert len(checks(model, clip, region="0,0,1,0.5")) == 1


def test_a_cut_off_no_is_unknown(model, clip):
    model.finish_reason = "length"
    assert {(line["answer"], line["alert"]) for line in checks(model, clip)} == {("unknown",) * 2}


def test_a_failing_server_is_never_a_no(model, clip, monkeypatch):
    monkeypatch.setattr(checker, "FIRST_CONTACT_S", 1)
    model.status, lines = 500, []
    with pytest.raises(ServerError):
        checks(model, clip, into=lines)
    assert {(line["alert"], "answer" in line) for line in lines} == {("unknown", False)}


def test_a_wrong_url_ends_a_run_on_files(model, clip, monkeypatch):
    monkeypatch.setattr(checker, "FIRST_CONTACT_S", 0)
    model.stop()
    with pytest.raises(ServerError, match="Cannot reach"):
        checks(model, clip)


def test_a_file_that_breaks_off_is_read_that_far_and_named(model, clip):
    clip.write_bytes(clip.read_bytes()[:-900])
    lines = []
    with pytest.raises(InputError, match=r"yard é\.mp4 is damaged"):
        checks(model, clip, into=lines)
    assert events(lines)[0] == ("raised", 3)
    assert lines[-1]["alert"] == "unknown"


def test_a_service_waits_for_the_server_and_its_alerts_survive_a_kill(kit, model, hook, tmp_path):
    write_clip(tmp_path / "yard.mp4", visits(1, length=3))
    write_clip(tmp_path / "empty.mp4", visits(length=1))
    config = tmp_path / "watch.toml"
    config.write_text(f"""
        url = "{model.url}"
        camera = [{{source = "yard.mp4"}}, {{source = "/dev/video999"}}]
        rule = [{{name = "red", alert = "Red?"}}]
        webhook = {{url = "{hook.url}/in", token = "${{TOKEN}}"}}
    """)
    kit.env["TOKEN"] = "Zq9"
    model.stop()
    hook.stop()
    first = Watching(kit, "--config", config)
    assert "Cannot reach" in first.expect("source", "yard.mp4")["error"]
    model.start()
    first.expect("event", "cleared")
    first.end(signal.SIGKILL)

    hook.start()
    config.write_text(config.read_text().replace("yard", "empty"))
    second = Watching(kit, "--config", config)
    wait_until(lambda: len(hook.received) == 2)
    assert hook.received == [line for line in first.lines if "event" in line]
    assert hook.requests[0] == ("/in", "Bearer Zq9")
    assert second.end(signal.SIGTERM) == 130


def test_ctrl_c_does_not_wait_for_the_model(kit, model, clip):
    model.free.clear()
    watching = Watching(kit, clip, *RULE, "--url", model.url)
    wait_until(lambda: model.pictures)
    assert watching.end() == 130
    assert "Traceback" not in "".join(watching.said)


def test_the_terminal_view_shows_the_models_words_as_text(kit, model, clip):
    model.text = "Yes, [bold]x[/] \x1b]0;title\x07"
    ours, theirs = pty.openpty()
    kit.env |= {"TERM": "xterm", "COLUMNS": "200"}
    process = kit.popen("watch", clip, *RULE, "--url", model.url, stdout=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while part := terminal.read(4096):
            shown += part
    assert process.wait(60) == 0
    assert all(word in shown for word in (b"Latest", b"RAISED", b"[bold]x[/]"))
    assert b"\x1b]0;" not in shown


def test_one_of_several_models_can_be_chosen(model, tmp_path):
    answer, asked = model.reply, []

    def reply(request, body):
        if body is None:
            return {"data": [{"id": "a"}, {"id": "b"}]}
        asked.append(body["model"])
        return answer(request, body)

    model.reply, clip = reply, write_clip(tmp_path / "a.mp4", visits(length=1))
    with pytest.raises(UsageError, match="--model"):
        checks(model, clip)
    settings = settings_from(None, [str(clip)], ["?"], [], {"url": model.url, "model": "b"})
    watch(settings, ignore, ignore)
    assert asked == ["b"]


def test_threshold_and_for_come_from_flags(kit, model, clip):
    model.scores = True
    flags = ("--threshold", "0.7", "--for", "2s", "--url", model.url, "--json")
    lines = lines_of(kit.run("watch", clip, *RULE, *flags))
    assert events(lines) == [("raised", 22), ("cleared", 23)]
    assert {(line["score"], line["late"]) for line in lines} == {(0.1, False), (0.8, False)}
    assert all(line["lag_s"] > 0 for line in lines)
    assert "threshold 0.7" in lines[0]["reason"]


def test_check_draws_the_regions_and_names_what_it_cannot_reach(kit, hook, clip):
    (kit.folder / "w.toml").write_text(f"""
        camera = [{{name = "yard", source = "{clip}"}}, {{source = "/dev/video999"}}]
        rule = [{{name = "red", alert = "Red?", region = [[0.5, 0], [0.5, 1], [0, 1]]}}]
        webhook = {{url = "{hook.url}"}}
    """)
    hook.stop()
    done = kit.run("watch", "--config", "w.toml", "--check", "--json")
    (report,) = lines_of(done)
    assert (done.returncode, report["ok"]) == (10, False)
    assert [row["ok"] for row in report["cameras"] + report["outputs"]] == [True, False, False]
    assert "/dev/video999" in done.stderr
    picture = Image.open(report["cameras"][0]["picture"])
    red, _, blue = picture.getpixel((127, 60))
    assert red - blue > 60
    assert picture.getpixel((200, 60)) == pytest.approx((120,) * 3, abs=5)

    done = kit.run("watch", clip, "--check")
    assert (done.returncode, "256x144" in done.stdout) == (0, True)
