import ast
import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.errors import UsageError
from jetson_kit.host import tls
from jetson_kit.host.home import Home
from jetson_kit.host.plan_summary import PlanSummary, WebuiFit
from jetson_kit.pages import lan
from jetson_kit.pages.access import Access, Tries
from jetson_kit.pages.record import password_file
from jetson_kit.prepare.reservations import webui_bytes
from jetson_kit.units import GIB
from jetson_kit.webui.advice import about_memory
from jetson_kit.webui.launcher import FOLDER, KIT_FOLDER
from jetson_kit.webui.launcher.backend import NoCaption, caption_in
from jetson_kit.webui.launcher.room import NoRoom, Room, base_bytes, rtsp_bytes, webcam_bytes
from jetson_kit.webui.launcher.silence import Silence
from jetson_kit.webui.pace import pace_for
from jetson_kit.webui.run import WebuiOptions


@given(st.integers(256, 300_000))
def test_a_frame_and_its_answer_fit_a_bare_engines_context(context):
    pace = pace_for({"max_model_len": context})
    assert pace.max_image_pixels / 32**2 + pace.max_tokens + 64 <= context


def test_a_gateways_cap_is_used_and_nonsense_is_not():
    assert pace_for({"limits": {"max_image_pixels": 307_200}}).max_image_pixels == 307_200
    assert pace_for({"max_model_len": None, "limits": "none"}) == pace_for({})


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.168.1.5", "jetson.local"])
def test_any_host_but_loopback_is_protected(host):
    assert WebuiOptions(host=host).protected


@pytest.mark.parametrize("host", [None, "", "localhost", "[::1]"])
def test_loopback_is_open_unless_lan_is_asked_for(host):
    assert not WebuiOptions(host=host).protected
    assert WebuiOptions(host=host, lan=True).protected


def test_a_plan_without_room_is_warned_about():
    assert "swapon" in about_memory(PlanSummary(webui=WebuiFit(fits=False)), GIB)
    assert about_memory(PlanSummary(), GIB) is None


def reply(finish="stop", **message):
    return {"choices": [{"message": message, "finish_reason": finish}]}


@pytest.mark.parametrize(
    ("given_reply", "caption"),
    [
        (reply(content="<think>Hm.</think>\nA cat."), "A cat."),
        (reply(content=None, reasoning="A cat."), "A cat."),
        (reply(content=None, reasoning_content="A cat."), "A cat."),
        (reply("length", content="A cat on"), "A cat on…"),
    ],
)
def test_the_caption_is_the_answer(given_reply, caption):
    assert caption_in(given_reply) == caption


@pytest.mark.parametrize(
    "message", [{"content": "<think>Hm"}, {"content": None, "reasoning": "Hm"}]
)
def test_cut_off_reasoning_is_no_caption(message):
    with pytest.raises(NoCaption, match="Max Tokens"):
        caption_in(reply("length", **message))


def test_wrong_passwords_block_one_address_for_a_minute():
    tries = Tries()
    for second in range(5):
        tries.count_wrong("a", second)
    assert (tries.wait_s("a", 10), tries.wait_s("b", 10), tries.wait_s("a", 60)) == (50, 0, 0)


def test_an_emptied_password_file_opens_nothing():
    password_file(Home.current()).write_text("\n")
    with pytest.raises(UsageError, match="8 characters"):
        lan.ensure_password(Home.current())


def test_the_certificate_is_kept_until_it_is_damaged_or_old(monkeypatch):
    home = Home.current()
    first = tls.ensure_certificate(home.config / "webui_tls.pem", ["192.168.1.5"])
    assert tls.ensure_certificate(home.config / "webui_tls.pem", ["192.168.1.5"]) == first
    (home.config / "webui_tls.pem").write_text(first[:-100])
    second = tls.ensure_certificate(home.config / "webui_tls.pem", ["192.168.1.5"])
    monkeypatch.setattr(tls, "_RENEW_BEFORE", datetime.timedelta(days=900))
    third = tls.ensure_certificate(home.config / "webui_tls.pem", ["192.168.1.5"])
    assert len({tls.fingerprint(pem) for pem in (first, second, third)}) == 3


def test_the_launcher_imports_of_the_kit_only_the_access_rules():
    for file in [*FOLDER.glob("*.py"), KIT_FOLDER / "pages/access.py"]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                line = ast.unparse(node).removeprefix("from jetson_kit.pages.access ")
                assert "jetson_kit" not in line, file
                assert getattr(node, "level", 0) <= 1, file


@pytest.mark.parametrize("pixels", [65_536, 640 * 480, 1280 * 720, 2_097_152, 8_000_000])
def test_the_row_holds_a_webcam_or_a_1080p_camera_and_no_more(pixels):
    room = Room(webui_bytes(pixels) - base_bytes(pixels))
    room.take("camera", webcam_bytes(pixels), "A webcam")
    room.take("camera", rtsp_bytes(1920 * 1080), "This camera")
    with pytest.raises(NoRoom, match="sub-stream"):
        room.take("camera", rtsp_bytes(2560 * 1440), "This camera")


def test_a_logout_ends_one_login():
    access = Access("the-password", 8091, "dashboard", "title")
    replies = [access.log_in("the-password", "10.0.0.2") for _ in range(2)]
    desk, phone = (dict([each.headers["Set-Cookie"].split(";")[0].split("=")]) for each in replies)
    assert "Max-Age=0" in access.log_out(desk).headers["Set-Cookie"]
    assert (access.check_login(desk).status, access.check_login(phone)) == (401, None)


def test_a_caption_may_come_as_a_list_of_parts():
    content = [{"type": "text", "text": "A red "}, {"type": "text", "text": "circle."}]
    assert caption_in({"choices": [{"message": {"content": content}}]}) == "A red circle."


def test_a_silent_server_is_noticed_and_a_slow_one_still_gets_through():
    silence = Silence()
    assert silence.ask(0) == 300
    silence.end(1, caption_s=1)
    assert silence.ask(2) == 16
    assert (silence.overdue_s(9), silence.overdue_s(11)) == (0, 9)
    silence.end(18, timed_out=True)
    assert (silence.ask(19), silence.overdue_s(20)) == (32, 18)
    silence.end(49, caption_s=30)
    assert (silence.ask(50), silence.overdue_s(100)) == (180, 0)
    silence.end(230, timed_out=True)
    # Nobody asks any more, so nothing is overdue.
    assert silence.overdue_s(240) == 0
