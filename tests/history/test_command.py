"""`alerts` and `status`, as a user runs them."""

import base64
import io
import json
import re
import signal
from dataclasses import replace
from datetime import datetime

import pytest
from PIL import Image
from typer.testing import CliRunner

from jetson_kit.cli.alerts import app
from jetson_kit.cli.periods import moment
from jetson_kit.cli.watch_status import show_watches
from jetson_kit.errors import UsageError
from jetson_kit.tomlfile import parse_toml
from jetson_kit.watch.events import Outage
from jetson_kit.watch.settings import WatchSettings
from tests.history.staged import DOOR, GREY, ago, staged
from tests.testbed import wait_until
from tests.testbed.browser import serving
from tests.testbed.support import REPO, program
from tests.watch.helpers import RED, RULE, Watching, lines_of, scene, visits, write_clip


def alerts(*words):
    return CliRunner().invoke(app, words)


@pytest.fixture
def last_night(home):
    with staged() as stage:
        stage.raise_alert(time=ago(days=3))
        raised = stage.raise_alert(time=ago(hours=9), reason="Ajar.\x1b[2J\nNo outages.")
        stage.clear(raised, time=ago(hours=8, minutes=58))
        lost = Outage("yard", "lost", "No route to the camera.", ago(hours=5))
        stage.post(replace(lost, ended=ago(hours=2)))
        stage.check(source="yard", score=0.41)
    return raised


def test_what_happened_last_night(last_night):
    lines = [" ".join(line.split()) for line in alerts().stdout.splitlines()]
    stamp = f"{last_night.time.astimezone():%Y-%m-%d %H:%M:%S}"
    assert lines[0].startswith("1 alert since ")
    assert lines[1:3] == ["gate / door 1 alert", "Cameras:"]
    assert re.fullmatch(r"gate watched .* of 24 h 0 min \(0%\); .*was not running", lines[3])
    assert lines[5:9] == [
        f"{stamp} gate / door score 0.90, cleared after 2 min 0 s",
        "Question Is the door open?",
        "Reason Ajar.\ufffd[2J No outages.",
        f"Picture {last_night.evidence}",
    ]
    assert lines[11].endswith("3 h 0 min yard No route to the camera.")
    assert lines[-1] == "yard / door 1 0 0.41 to 0.41 0.6"


def test_periods_as_people_type_them(last_night):
    def count(*words):
        return len(json.loads(alerts("--json", *words).stdout)["alerts"])

    two_days_ago = ago(days=2).astimezone()
    assert [count("--since", each) for each in ("8h", "10 hours", "7d", "99999999d")] == [
        0,
        1,
        2,
        2,
    ]
    assert count("--since", f"{two_days_ago:%Y-%m-%d %H:%M}") == 1
    assert count("--since", "2020-01-01T00:00:00Z", "--until", f"{two_days_ago:%Y-%m-%d}") == 1
    assert count("--since", "yesterday") == 1
    for wrong in ("last week", "-1d", "0001-01-01", "25:00", "9999-12-31"):
        assert isinstance(alerts("--since", wrong).exception, UsageError)
    assert isinstance(alerts("--since", "1h", "--until", "2h").exception, UsageError)


def test_a_time_of_day_is_the_last_one_and_no_length_of_time():
    now = datetime(2026, 3, 4, 9, 30).astimezone()
    typed = {"8:15": (4, 8, 15), "18:00": (3, 18, 0), "Yesterday 8:15": (3, 8, 15), "today": (4,)}
    for text, expected in typed.items():
        assert moment("--since", text, now) == datetime(2026, 3, *expected).astimezone()


def test_the_page_holds_its_pictures_and_keeps_text_as_text(home, tmp_path):
    with staged() as stage:
        stage.raise_alert(source="<b>gate", reason="<script>alert(1)</script> \ud800")
    assert alerts("--html", str(tmp_path / "night.html")).exit_code == 0
    page = (tmp_path / "night.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "&lt;b&gt;gate / door" in page
    (picture,) = re.findall('src="data:image/jpeg;base64,(.*?)"', page)
    assert Image.open(io.BytesIO(base64.b64decode(picture))).size == GREY.size
    assert "the watch was not running" in page and str(home.state) not in page
    (tmp_path / "night.mp4").write_text("a recording")
    assert "no HTML file" in str(alerts("--html", str(tmp_path / "night.mp4")).exception)


def test_a_mistyped_name_does_not_look_like_a_quiet_night(last_night):
    assert "The names are: site." in alerts("--name", "sight").stderr
    assert "It has: gate, yard." in alerts("--camera", "gat").stderr
    assert "It has: door." in alerts("--rule", "dor").stderr
    assert not alerts("--camera", "yard").stderr
    assert f"was at {last_night.time.astimezone():%Y-%m-%d %H:%M}" in alerts("--since", "1h").stderr


def test_without_a_history_nothing_is_made(home):
    done = alerts("--json")
    assert json.loads(done.stdout) == {
        "alerts": [],
        "outages": [],
        "not_running": [],
        "activity": [],
        "coverage": [],
        "held_back": [],
    }
    assert "no history yet" in done.stderr and not home.state.exists()


def test_status_shows_a_blind_camera_as_unknown(home, capsys):
    with staged(pairs=[("gate", DOOR)]) as stage:
        stage.status = "black"
        figures = stage.outputs.figures()
    show_watches([figures | {"pid": 7, "responding": True}])
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[1:]] == [
        "Watch site (pid 7): 2.0 checks a second, 3.0 needed",
        "CAMERA PICTURE RULE STATE SCORE LAG",
        "gate black door unknown - 1.5 s",
    ]


@pytest.mark.parametrize("page", ["alerts.md", "history.md", "find.md"])
def test_the_documented_tables_are_valid(page):
    tables = re.findall("```toml\n(.*?)```", (REPO / "docs" / page).read_text("utf-8"), re.DOTALL)
    assert tables
    for table in tables:
        assert WatchSettings.model_validate(parse_toml(table, page)) != WatchSettings()


@pytest.mark.stack
def test_a_browser_plays_the_clip_of_a_watched_file(kit, model, hook):
    from playwright.sync_api import sync_playwright

    model.scores = True
    kit.env["PHONE"] = f"json://127.0.0.1:{hook.port}/s3cret"
    clip = write_clip(kit.folder / "a.mp4", visits(5, 6, length=12))
    done = kit.run("watch", clip, *RULE, "--url", model.url, "--notify", "${PHONE}", "--json")
    raised, cleared = (line for line in lines_of(done) if "event" in line)
    assert "s3cret" not in done.stdout + done.stderr
    assert [each["attachments"][0]["mimetype"] for each in hook.received] == ["image/jpeg"]
    (alert,) = kit.json("alerts", "--since", "1d")["alerts"]
    promised = ("id", "source", "rule", "time", "score", "evidence")
    assert {key: alert[key] for key in promised} == {key: raised[key] for key in promised}
    assert alert["cleared"] == cleared["time"] and alert["score"] > 0.5

    flags = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    folder, name = alert["clip"].rsplit("/", 1)
    with (
        serving(folder) as files,
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program("chromium"), args=flags) as browser,
    ):
        page = browser.new_page()
        page.goto(files.url)
        play = """async name => {
            const video = Object.assign(document.createElement("video"), {src: name, muted: true});
            video.playbackRate = 16;
            await video.play();
            await new Promise((done, fail) => Object.assign(video, {onended: done, onerror: fail}));
            return [video.videoWidth, video.duration];
        }"""
        assert page.evaluate(play, name) == [256, pytest.approx(8, abs=0.5)]


@pytest.mark.stack
def test_an_open_alert_survives_a_kill(kit, camera, model):
    command = (camera.url, *RULE, "--url", model.url, "--name", "site", "--cooldown", "0")
    camera.picture = scene(RED)
    first = Watching(kit, *command)
    raised = first.expect("event", "raised")

    def rules_in_status():
        watches = kit.json("status", "--name", "site")["watches"]
        rules = [rule for each in watches for cam in each["cameras"] for rule in cam["rules"]]
        return [rule for rule in rules if rule["alert_id"]]

    (rule,) = wait_until(rules_in_status)
    assert rule["alert_id"] == raised["id"] and rule["lag_s"] >= 0
    first.end(signal.SIGKILL)
    assert kit.json("status")["watches"] == []
    after_kill = json.loads(kit.run("alerts", "--json").stdout)
    assert [(each["open"], each["cleared"]) for each in after_kill["alerts"]] == [(True, None)]
    assert [each["cause"] for each in after_kill["not_running"]] == ["killed"]

    second = Watching(kit, *command)
    assert "event" not in second.expect("answer", "yes")
    camera.picture = scene()
    cleared = second.expect("event")
    assert (cleared["event"], cleared["alert_id"]) == ("cleared", raised["id"])
    camera.stop()
    second.expect("error")
    second.end()
    told = kit.json("alerts")
    assert [each["cleared"] for each in told["alerts"]] == [cleared["time"]]
    assert [each["cause"] for each in told["outages"]] == ["lost"]
