import random
import string
import uuid
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jetson_kit.errors import UsageError
from jetson_kit.media.addresses import split_address
from jetson_kit.media.cameras import find_camera


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("rtsps://192.0.2.1:7441/Zq9token?enableSrtp", "rtsps://192.0.2.1:7441"),
        ("rtsp://nvr.test:7447/Zq9token", "rtsp://nvr.test:7447"),
        (
            "rtsp://a:Zq9@cam/axis-media/media.amp?camera=2",
            "rtsp://cam/axis-media/media.amp?camera=2",
        ),
        ("rtsp://cam/live?channel=1&subtype=1&pw=Zq9", "rtsp://cam/live?channel=1&subtype=1"),
        ("rtsp://cam/live?channel=1&subtype=0", "rtsp://cam/live?channel=1&subtype=0"),
        ("rtmp://nvr/live/Zq9", "rtmp://nvr/live/***"),
        ("rtmps://nvr/Zq9", "rtmps://nvr/***"),
        ("rtsp://nvr:41234/Zq9xT4mW", "rtsp://nvr:41234/***"),
        ("rtsp://nvr/live/abc1-23de-fa45-hijk", "rtsp://nvr/live/***"),
        ("rtsp://nvr/back-door-left-side", "rtsp://nvr/back-door-left-side"),
        ("rtsp://nvr/token/Zq9/main", "rtsp://nvr/***/***/main"),
        ("http://nvr/Zq9kfjeiaudmeoqia/mjpeg/home/door", "http://nvr/***/mjpeg/home/door"),
        ("rtsp://john.doe:1234/Zq9@cam", "rtsp://cam"),
        ("rtsp://john.doe:554/Zq9@192.0.2.1/live", "rtsp://192.0.2.1/live"),
        ("RTSP+UDP://admin:Zq9@cam/live", "rtsp://cam/live"),
        ("http://admin:Zq9/a#b?c@cam:8080/snap.jpg", "http://cam:8080/snap.jpg"),
        ("http://cam:81/snap.cgi?user=me@mail.test&pwd=Zq9", "http://cam:81/snap.cgi"),
    ],
)
def test_a_name_tells_streams_apart_and_holds_no_secret(typed, name):
    camera = find_camera(typed)
    assert camera.name == name and name.startswith(camera.parts.origin)
    assert "Zq9" not in repr(camera)


@pytest.mark.parametrize(
    "path",
    [
        *("Streaming/Channels/101", "h264Preview_01_main", "cam/realmonitor", "live/ch00_0"),
        *("mjpg/video.mjpg", "cgi-bin/snapshot.cgi", "front_door", "unicast/c1/s0/live", ""),
    ],
)
def test_an_ordinary_path_stays_in_the_name(path):
    assert find_camera(f"rtsp://cam/{path}").name == f"rtsp://cam/{path}"


def test_a_generated_key_is_never_in_a_name():
    draw = random.Random(1)
    for alphabet in (string.hexdigits[:16], string.digits, string.ascii_letters + string.digits):
        for length in [*range(14, 40)] * 5:
            key = "".join(draw.choices(alphabet, k=length))
            assert find_camera(f"rtsp://cam/{key}/main").name == "rtsp://cam/***/main"
    assert find_camera(f"http://cam/{uuid.UUID(int=draw.getrandbits(128))}.jpg").name[-3:] == "***"


def test_a_key_in_a_variable_is_named_by_the_variable(monkeypatch):
    monkeypatch.setenv("STREAM_KEY", "Zq9xT4mW")
    assert find_camera("rtmp://nvr/live/${STREAM_KEY}").name == "rtmp://nvr/live/${STREAM_KEY}"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("a%12b", "a%12b"), ("50%99", "50%99"), ("a%41", "a%41"), ("a%40b", "a@b"), ("%C3%A9", "é")],
)
def test_a_percent_sign_is_an_escape_only_where_one_makes_sense(typed, meant):
    assert split_address(f"rtsp://me:{typed}@cam/live").credentials == ("me", meant)


@settings(derandomize=True)
@given(st.text("%12@/:?#= aé", min_size=1, max_size=9), st.sampled_from(["rtsp", "http"]))
def test_any_password_survives_escaped_or_as_it_is(password, scheme):
    password, safe = f"Z{password}", ":="
    meant = f"{scheme}://john.doe:{quote(password, safe)}@192.0.2.1/live"
    assert find_camera(meant).address == meant
    camera = find_camera(f"{scheme}://john.doe:{password}@192.0.2.1/live")
    assert meant in camera.readings
    assert camera.parts.host == "192.0.2.1"


def test_an_unknown_option_lists_the_known_ones():
    with pytest.raises(UsageError, match=r"rtsps\+insecure://"):
        find_camera("rtsps+unsafe://admin:Zq9@cam/live")
