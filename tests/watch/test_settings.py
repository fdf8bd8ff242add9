import re
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from jetson_kit.errors import KitError, UsageError
from jetson_kit.media.addresses import split_address
from jetson_kit.watch.settings import CameraSettings, read_settings
from jetson_kit.watch.settings.flags import settings_from
from jetson_kit.watch.settings.sources import find_sources
from tests.testbed import REPO

SMALL = """
[[camera]]
name = "gate"
source = "csi://0"
heartbeat = "2m"

[[rule]]
name = "helmet"
alert = "Is anyone without a helmet?"
"""


@pytest.fixture
def written(tmp_path):
    def write(text):
        (tmp_path / "watch.toml").write_bytes(text.encode())
        return tmp_path / "watch.toml"

    return write


def sources(*typed):
    return find_sources([CameraSettings(source=each) for each in typed], Path())


def test_the_manuals_example_is_read_alike_from_a_windows_editor(written):
    text = re.search(r"```toml\n(.*?)```", (REPO / "docs/watch.md").read_text(), re.DOTALL)[1]
    clean = read_settings(written(text))
    assert [camera.name for camera in clean.camera] == ["gate", "bench"]
    assert read_settings(written("\ufeff" + text.replace("\n", "\r\n"))) == clean


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (SMALL.replace("heartbeat", "hartbeat"), "unknown key. Did you mean heartbeat?"),
        (SMALL.replace("[[rule]]", "[[rules]]"), "Did you mean rule?"),
        (SMALL.replace("[[camera]]", "[camera]"), "write [[camera]]"),
        (SMALL.replace("2m", "soon"), "heartbeat: write seconds"),
        (SMALL + 'cameras = ["gat"]', "no camera is named gat. Did you mean gate?"),
        (SMALL + "region = [0, 0, 640, 480]", "as fractions"),
        (SMALL + 'prompt = "What?"', "either alert"),
        (SMALL + "[evidence]\nmax_size = 500", "with its unit"),
        (SMALL + SMALL, "two cameras are named gate"),
        (SMALL + "threshold = 50", "a score from 0 to 1"),
        (SMALL + 'hours = "Mon-Fry 18:00-08:00"', '"fry" is not a day'),
        (SMALL + 'hours = "18:00-25:00"', "25:00 is not a time of day"),
        (SMALL + 'priority = "urgent"', "'high', 'normal' or 'low'"),
        (SMALL + 'window = "2m"', "at most 30"),
        (SMALL + 'for = "1h30"', "for: write seconds"),
        (SMALL + "region = [[0, 0], [0.5, 0.5], [1, 1]]", "no area"),
        (SMALL.replace("alert =", "prompt =") + 'when = "no"', "needs alert"),
        (SMALL.partition("[[rule]]")[0], "at least one [[rule]]"),
        ("version = 2\n" + SMALL, "format version 1"),
    ],
)
def test_a_mistake_is_named(written, text, told):
    with pytest.raises(UsageError, match=re.escape(told)):
        read_settings(written(text))


@pytest.mark.parametrize(
    ("loose", "strict"),
    [
        ('cameras = "gate"', 'cameras = ["gate"]'),
        ('cooldown = "30 seconds"', "cooldown = 30"),
        ('for = "1 Min 30s"', "for = 90"),
        ('for = "500ms"', "for = 0.5"),
        ('threshold = "70%"', "threshold = 0.7"),
        ("when = false", 'when = "no"'),
        ('priority = "High"', 'priority = "high"'),
        ('hours = "Sat"', 'hours = ["Sat"]'),
        ("region = [0, 0, 1, 0, 0, 1]", "region = [[0, 0], [1, 0], [0, 1]]"),
        ("ignore = [0, 0, 0.3, 0.1]", "ignore = [[0, 0, 0.3, 0.1]]"),
        ("ignore = [[0, 0], [1, 0], [0, 1]]", "ignore = [[[0, 0], [1, 0], [0, 1]]]"),
    ],
)
def test_what_has_one_meaning_is_taken(written, loose, strict):
    def read(version, line):
        text = (
            SMALL.replace("heartbeat", f"{line}\nheartbeat") if "ignore" in line else SMALL + line
        )
        return settings_from(written(f"version = {version}\n{text}"), [], [], [], {})

    assert read('"1"', loose) == read("1", strict) != read("1", "")


def test_a_flag_beats_the_file(written):
    path = written(SMALL + 'cooldown = 5\n[evidence]\nmax_size = "1M"')
    both = settings_from(path, [], [], [], {"cooldown": "1m", "heartbeat": None})
    assert (both.rule[0].cooldown, both.camera[0].heartbeat) == (60, 120)
    assert both.evidence.max_size == 2**20


@pytest.mark.parametrize(
    "flag",
    [
        {"every": "0"},
        {"threshold": "2"},
        {"for": "soon"},
        {"notify": [""]},
        {"region": "1,2"},
        {"debounce": 0},
        {"mqtt": ""},
    ],
)
def test_a_wrong_flag_is_named(flag):
    with pytest.raises(UsageError, match=f"^--{next(iter(flag))}: "):
        settings_from(None, ["csi://0"], [], ["Why?"], flag)


@given(st.text("@/:?#&=%+ []\\'\"é1a", max_size=8))
@example("12/a@b/")
def test_no_password_is_in_a_sources_name(middle):
    password = f"Zq{middle}Kw"
    login, query, path = sources(
        f"rtsp://admin:{password}@cam.test:554/live",
        f"rtsp://cam.test/live?user=admin&password={password}",
        f"rtsp://cam.test/user=admin_password={password}_channel=2_stream=0.sdp",
    )
    assert login.name == "rtsp://cam.test:554/live"
    assert query.name == "rtsp://cam.test/live"
    assert path.name == "rtsp://cam.test?channel=2"
    assert "Zq" not in repr([login, query, path])


@pytest.mark.parametrize(
    ("typed", "host"),
    [
        ("https://hooks/in?to=me@mail.test", "hooks"),
        ("https://me:pw@hooks.test/@mail.test", "hooks.test"),
        ("rtsp://cam.test:554/live@2", "cam.test"),
        ("rtsp://me:p@w@192.0.2.1/live?user=me@mail.test", "192.0.2.1"),
        ("mqtt://me@mail.test:pw@broker", "broker"),
    ],
)
def test_another_at_sign_sends_nothing_to_another_host(typed, host):
    assert split_address(typed).host == host


def test_a_variable_is_escaped_and_never_shown(monkeypatch):
    monkeypatch.setenv("SECRET", "Zq@/%41:&")
    (source,) = sources("rtsp://admin:${SECRET}@cam.test/${SECRET}")
    assert split_address(source.origin.address).credentials == ("admin", "Zq@/%41:&")
    assert source.name == "rtsp://cam.test/${SECRET}"


@pytest.mark.parametrize(
    "typed",
    ["rtsp:/admin:Zq@cam.test/a", "admin:Zq@cam.test", "rtps://a:Zq@cam.test", "rtsp://admin:Zq"],
)
def test_a_mistyped_address_is_not_repeated(typed):
    with pytest.raises(KitError, match="not a camera's address") as refusal:
        sources(typed)
    assert "Zq" not in str(refusal.value)


def test_an_unset_variable_is_named():
    with pytest.raises(UsageError, match="NO_SUCH_SECRET is not set"):
        sources("rtsp://a:${NO_SUCH_SECRET}@cam.test/")


def test_cameras_that_differ_only_in_secret_get_different_names():
    assert len({each.name for each in sources("rtsp://a.test/?k=1", "rtsp://a.test/?k=2")}) == 2


@pytest.mark.parametrize(
    ("typed", "spans"),
    [
        ("Mon-Fri 18:00-08:00, Sat-Sun", ("Mon-Fri 18:00-08:00", "Sat-Sun")),
        ("Sat, Sun; 22-6", ("Sat, Sun", "22-6")),
        ("Mon-Fri 8am-12pm, 1pm-5pm", ("Mon-Fri 8am-12pm", "Mon-Fri 1pm-5pm")),
        ("09:00-05:00", ("09:00-05:00",)),
    ],
)
def test_when_and_hours_come_from_flags(typed, spans):
    (rule,) = settings_from(None, ["a.mp4"], [], ["?"], {"when": "No", "hours": [typed]}).rule
    assert (rule.when, rule.hours) == ("no", spans)


@pytest.mark.parametrize("typed", ["9-5", "Mon 9:30-5:30"])
def test_hours_that_can_be_read_two_ways_are_refused(typed):
    with pytest.raises(UsageError, match=r"--hours: .* two ways"):
        settings_from(None, ["a.mp4"], [], ["?"], {"hours": [typed]})
