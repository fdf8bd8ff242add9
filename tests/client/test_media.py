import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from jetson_kit import InputError, Piece
from jetson_kit.client.api import Client
from jetson_kit.client.clip_fitting import window_end
from tests.client.scripted import (
    NANO,
    WITH_VIDEO,
    Refuse,
    clip,
    colour,
    picture,
    pictures,
    text,
    video_frames,
)


def test_every_way_to_hold_a_picture(client, server, tmp_path):
    path = picture(tmp_path / "-odd \n nämé.webp", "blue")
    blue = Image.open(path)
    for media in (path, str(path), path.read_bytes(), blue, blue.convert("CMYK"), np.asarray(blue)):
        assert client.ask("?", media).answer == "blue"
    assert client.ask("?", Image.new("RGBA", (64, 64), (255, 0, 0, 0))).answer == "white"
    client.ask("?", np.full((64, 64), 0x8000, np.uint16))
    assert abs(pictures(server.requests[-1])[0].getpixel((9, 9))[0] - 128) < 3


def test_a_phones_picture_is_sent_upright(client, server):
    exif, saved = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.new("RGB", (400, 200)).save(saved, "JPEG", exif=exif)
    client.ask("?", saved.getvalue(), Image.open(saved))
    assert [each.size for each in pictures(server.requests[0])] == [(200, 400)] * 2


def test_unusable_media_are_named_and_not_sent(client, server, tmp_path):
    whole = picture(tmp_path / "whole.jpg").read_bytes()
    for name, content in {"half.jpg": whole[:700], "empty.png": b"", "text.mp4": b"hi"}.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=name):
            client.ask("?", tmp_path / name)
    for media in (tmp_path, "gone.jpg", None, np.zeros((4, 4, 7)), np.zeros((0, 0, 3), np.uint8)):
        with pytest.raises(InputError):
            client.ask("?", media)
    with pytest.raises(InputError) as caught:
        client.ask("?", "http://me:sesame@127.0.0.1:1/a.jpg")
    assert "sesame" not in str(caught.value) and not server.requests


@pytest.mark.parametrize("told", [True, False])
def test_too_many_pictures_share_a_sheet(client, server, events, tmp_path, told):
    if told:
        server.gateway(NANO)
    else:
        server.script = [Refuse(400, "At most 1 image(s) may be provided in one prompt.")]
    names = ["red", "green", "blue", "white"]
    client.ask("?", *(picture(tmp_path / f"{name}.png", name) for name in names))
    (sheet,) = pictures(server.requests[-1])
    assert [colour(sheet, x, y) for y in (0.3, 0.8) for x in (0.3, 0.8)] == names
    assert not told or sheet.width * sheet.height <= NANO.max_image_pixels
    assert "sheet" in events[0].text
    with pytest.raises(InputError, match="--each"):
        client.ask("?", *[tmp_path / "red.png"] * 10)


def test_a_picture_shrinks_until_an_untold_context_takes_it(client, server):
    too_long = Refuse(400, "Input length (894) exceeds model's maximum context length (256).")
    server.default = lambda body: too_long if pictures(body)[0].width > 600 else "fits"
    assert client.ask("?", Image.new("RGB", (1280, 720))).answer == "fits"


def test_a_short_clip_is_video_at_four_frames_a_second(client, server, tmp_path):
    server.gateway(WITH_VIDEO)
    answer = client.ask("?", clip(tmp_path / "a.mov", [("red", 1), ("blue", 1)]))
    assert video_frames(server.requests[0]) == [
        (i / 4, "red" if i < 4 else "blue") for i in range(8)
    ]
    assert [(window.start_s, window.end_s) for window in answer.windows] == [(0, 2)]


def test_a_long_clip_goes_window_by_window(client, server, tmp_path):
    server.gateway(WITH_VIDEO)
    server.default = lambda body: "+".join(sorted({name for _, name in video_frames(body)}))
    path = clip(tmp_path / "a.mkv", [("red", 8), ("green", 8), ("blue", 8)])
    *pieces, answer = client.stream("?", path, per_window=True)
    spans = [(w.start_s, w.end_s, w.reply.answer) for w in answer.windows]
    assert spans == [(0, 8, "red"), (8, 16, "green"), (16, 24, "blue")]
    assert pieces[2:4] == [Piece("window", "00:08.0 to 00:16.0"), Piece("answer", "green")]
    assert answer.usage.total_tokens == 39
    assert client.ask("?", path, fps=0.25).answer == "blue+green+red"


def test_without_video_frames_carry_their_times(client, server, tmp_path):
    server.models[0]["max_model_len"] = 4096
    server.script = [Refuse(400, "At most 0 video(s) may be provided in one prompt.")]
    path = clip(tmp_path / "a.mp4", [("red", 0.5), ("blue", 0.5)])
    assert client.ask("?", path).answer == "red red blue blue"
    assert text(server.requests[-1]).startswith("<0.0 seconds><0.2 seconds><0.5 seconds>")
    with pytest.raises(InputError, match="only file"):
        client.ask("?", path, path)


def test_how_a_clip_is_sent_is_said_once_for_many_questions(server, tmp_path):
    server.gateway(NANO)
    said, path = [], clip(tmp_path / "a.mp4", [("red", 2)])
    with Client(server.url, emit=said.append) as client:
        for _ in range(3):
            client.ask("?", path)
    assert sum("not as video" in getattr(each, "text", "") for each in said) == 1


def test_a_server_of_one_picture_gets_sheets_of_frames(client, server, tmp_path):
    server.gateway(NANO)
    client.ask(
        "?", clip(tmp_path / "a.mp4", [("red", 4), ("green", 2), ("blue", 2)]), per_window=True
    )
    _, second = server.requests
    cells = [colour(pictures(second)[0], x, y) for y in (0.3, 0.8) for x in (0.3, 0.8)]
    assert cells == ["green", "green", "blue", "blue"] and "4.0 s, 5.0 s, 6.0 s" in text(second)


@given(st.floats(0.01, 600), st.integers(2, 64), st.none() | st.floats(0.1, 4))
def test_windows_cover_the_clip_and_hold_the_rate(duration_s, frames, fps):
    start_s = 0
    while start_s < duration_s:
        end_s = window_end(start_s, duration_s, frames, fps)
        assert 0 < (end_s - start_s) * (fps or 1) <= frames * 1.011
        start_s = end_s
    assert start_s == duration_s
