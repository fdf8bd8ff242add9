import json
import signal
import threading
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from jetson_kit.ask import inputs
from jetson_kit.cli.ask import app
from jetson_kit.cli.exit_codes import exit_code
from jetson_kit.media import cameras
from tests.client.scripted import (
    NANO,
    WITH_VIDEO,
    Refuse,
    Say,
    clip,
    colour,
    picture,
    pictures,
    video_frames,
)
from tests.media.samples import animation, dahua
from tests.testbed import wait_until


def test_the_answer_alone_is_on_standard_output(kit, server):
    starting = Refuse(503, "The model is loading.", {"Retry-After": "0"})
    server.script = [starting, Say("<think>warm</think>red \x1b[2J and", "length")]
    photo = picture(kit.folder / "a.png")
    done = kit.run("ask", "Colour?", photo, "--think", "--url", server.url)
    assert (done.returncode, done.stdout) == (0, "red \ufffd[2J and\n")
    assert all(words in done.stderr for words in ("is loading", "warm", "cut off"))


def test_json_from_standard_input_under_a_schema(kit, server):
    (kit.folder / "s.json").write_text('{"type": "array"}')
    server.script = ["Sure: [1]"]
    piped = picture(kit.folder / "a.jpg").read_bytes()
    assert kit.json("ask", "?", "-", "--schema", "s.json", "--url", server.url, input=piped) == {
        "frames": 1,
        "interval_s": None,
        "answer": "[1]",
        "reasoning": None,
        "finish_reason": "stop",
        "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13},
        "data": [1],
    }


def test_boxes_are_printed_and_drawn_on_the_upright_picture(kit, server):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (2000, 1000), "white").save(kit.folder / "a.jpg", exif=exif)
    server.script = ['[{"bbox_2d": [100, 250, 500, 750], "label": "cup"}]']
    done = kit.run("ask", "cups", "a.jpg", "--boxes", "out.png", "--url", server.url)
    assert done.stdout.splitlines()[1].split() == ["cup", "100", "500", "500", "1500"]
    drawn = Image.open(kit.folder / "out.png")
    assert drawn.size == (1000, 2000) and colour(drawn, 0.3, 0.5) == "white"
    assert drawn.getpixel((101, 1000)) == drawn.getpixel((498, 1000)) != (255, 255, 255)


def test_an_interrupted_batch_resumes(kit, server):
    for name in ("red", "green", "blue"):
        picture(kit.folder / f"photos/{name}.png", name)
    (kit.folder / "photos/torn.jpg").write_bytes(b"\xff\xd8\xff")
    server.script = ["blue", Say("never finished", pause=(go_on := threading.Event()))]
    command = ("ask", "?", "photos", "--output", "out.jsonl", "--url", server.url)
    process = kit.popen(*command)
    wait_until(lambda: len(server.requests) == 2, 60, "the second question")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    go_on.set()
    done = kit.run(*command, "--json")
    assert done.returncode == 10 and "torn.jpg" in done.stderr
    assert json.loads(done.stdout) == {"answered": 2, "skipped": 1, "failed": 1, "left_out": 0}
    lines = map(json.loads, (kit.folder / "out.jsonl").read_text().splitlines())
    assert [line.get("answer") for line in lines] == ["blue", "green", "red", None]


@pytest.fixture
def run_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(app, words)


def test_a_sample_file_needs_no_prompt(run_here, server, tmp_path):
    (tmp_path / "s.yaml").write_text("prompt: Hi")
    assert json.loads(run_here("s.yaml", "--url", server.url).stdout)["answer"] == "hello"


def test_each_window_is_a_line_of_json(run_here, server, tmp_path):
    (tmp_path / "s.json").write_text('{"type": "integer"}')
    clip(tmp_path / "a.mp4", [("red", 6)], size=(64, 64))
    server.gateway(NANO)
    server.script = ["1", "2"]
    words = ("?", "a.mp4", "--schema", "s.json", "--url", server.url)
    done = run_here(*words, "--per-window")
    assert done.stdout == "1\n2\n" and "[00:03.0 to 00:06.0]" in done.stderr
    server.script = ["1", "2", "3"]
    done = run_here(*words)
    assert done.stdout == "3\n" and "saw 8 frames, at most 0.75 s apart" in done.stderr


def test_a_stretch_of_a_clip_is_asked_about_under_a_system_prompt(run_here, server, tmp_path):
    clip(tmp_path / "a.mp4", [("red", 60), ("blue", 2), ("green", 2)], size=(64, 64))
    server.gateway(WITH_VIDEO)
    server.script = ["It is blue at 00:01."] * 2
    words = ("?", "a.mp4", "--start", "1m", "--end", "62", "--system", "Be brief.")
    assert run_here(*words, "--url", server.url).stdout == "It is blue at 01:01.\n"
    assert {name for _, name in video_frames(server.requests[0])} == {"blue"}
    assert server.requests[0]["messages"][0]["content"] == "Be brief."
    document = json.loads(run_here(*words, "--url", server.url, "--json").stdout)
    assert (document["frames"], document["interval_s"]) == (8, 0.25)
    assert [(each["start_s"], each["end_s"]) for each in document["windows"]] == [(60, 62)]


def test_a_sample_has_its_own_stretch_and_a_picture_has_none(run_here, server, tmp_path):
    clip(tmp_path / "a.mp4", [("red", 4)], size=(64, 64))
    picture(tmp_path / "a.png")
    (tmp_path / "s.yaml").write_text("[{file: a.mp4, start: '0:02'}, {file: a.mp4}, {file: a.png}]")
    server.gateway(WITH_VIDEO)
    done = run_here("?", "s.yaml", "--start", "1", "--url", server.url, "--json")
    assert [line["frames"] for line in json.loads(done.stdout)["results"]] == [8, 12, 1]


def test_boxes_are_drawn_on_the_chosen_moment(run_here, server, tmp_path):
    clip(tmp_path / "a.mp4", [("red", 2), ("blue", 1), ("green", 2)])
    server.script = ['[{"bbox_2d": [0, 0, 250, 250], "label": "box"}]']
    words = ("box", "a.mp4", "--boxes", "out.png", "--url", server.url, "--json")
    assert "--start" in str(run_here(*words).exception)
    (box,) = json.loads(run_here(*words, "--start", "2.5").stdout)["boxes"]
    assert (box["x2"], box["y2"]) == (80, 48)
    assert colour(pictures(server.requests[0])[0]) == "blue"
    assert colour(Image.open(tmp_path / "out.png").convert("RGB")) == "blue"


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["?", "a.png"], 9, "jetson-cosmos serve"),
        (["?", "gone.png"], 10, "gone.png"),
        (["a.png", "What is it?"], 2, "question first"),
        (["?", "a.png", "--boxes", "./a.png"], 2, "also an input"),
    ],
)
def test_mistakes_are_explained(run_here, tmp_path, words, code, said):
    picture(tmp_path / "a.png")
    error = run_here(*words).exception
    assert exit_code(error) == code and said in str(error)


def test_a_camera_gives_one_frame_and_says_what_holds_it_up(client, monkeypatch):
    said = []

    def grab():
        return wait_until(lambda: said, 30, "the note") and "a frame"

    camera = SimpleNamespace(name="csi://0", hold_up="No key frame.", grab=grab)
    monkeypatch.setattr(inputs, "find_camera", lambda _: camera)
    monkeypatch.setattr(inputs, "_PATIENCE_S", 0.01)
    with inputs.opened(["csi://0"], client, said.append) as media:
        assert media == ("a frame",) and said[0].text == "Waiting for csi://0. No key frame."


@pytest.mark.parametrize(
    "words",
    [
        ["rtsp://admin:hunter2@127.0.0.1/live"],
        ["?", "rtsp:/admin:hunter2@127.0.0.1/live"],
        ["?", "admin:hunter2@127.0.0.1/live"],
    ],
)
def test_a_misplaced_or_mistyped_camera_keeps_its_password(run_here, server, words):
    said = str(run_here(*words, "--url", server.url).exception)
    assert "camera" in said and "hunter2" not in said and not server.requests


def test_a_camera_takes_variables(run_here, server, monkeypatch):
    camera = f"rtsp://127.0.0.1:{server.server_port}/${{TOKEN}}"
    assert "TOKEN is not set" in str(run_here("?", camera, "--url", server.url).exception)
    monkeypatch.setenv("TOKEN", "hunter2")
    found = cameras.find_camera(camera)
    assert found.name == camera and found.address.endswith("/hunter2")


def test_points_are_printed_and_drawn(run_here, server, tmp_path):
    picture(tmp_path / "a.png", "white", (2000, 1000))
    server.script = ['[{"point_2d": [250, 500], "label": "handle"}]']
    done = run_here("every handle", "a.png", "--points", "out.png", "--url", server.url)
    assert done.stdout.split() == ["label", "x", "y", "handle", "500", "500"]
    drawn = Image.open(tmp_path / "out.png")
    assert drawn.getpixel((500, 500)) != drawn.getpixel((1500, 500)) == (255, 255, 255)


def test_a_trajectory_is_drawn_as_a_line(run_here, server, tmp_path):
    picture(tmp_path / "a.png", "white", (1000, 1000))
    server.script = ["[[100, 500], [900, 500]]"]
    done = run_here("Push it", "a.png", "--trajectory", "out.png", "--url", server.url, "--json")
    assert [(p["x"], p["y"]) for p in json.loads(done.stdout)["trajectory"]] == [
        (100, 500),
        (900, 500),
    ]
    drawn = Image.open(tmp_path / "out.png")
    assert drawn.getpixel((500, 500)) != drawn.getpixel((500, 700)) == (255, 255, 255)
    both = run_here("?", "a.png", "--points", "p.png", "--trajectory", "t.png").exception
    assert "leave out --trajectory" in str(both)


def test_a_folder_gives_whatever_decodes_and_counts_the_rest(run_here, server, tmp_path):
    picture(tmp_path / "site/still.png").rename(tmp_path / "site/no-suffix")
    (tmp_path / "site/recorder.dav").write_bytes(dahua(5))
    (tmp_path / "site/moving.gif").write_bytes(animation("GIF", [200] * 4))
    clip(tmp_path / "site/camera.h264", [("red", 1)], size=(64, 64))
    for name in ("notes.txt", "index.db"):
        (tmp_path / "site" / name).write_text("Nothing to see here.\n" * 50)
    done = run_here("?", "site", "--url", server.url, "--json")
    document = json.loads(done.stdout)
    assert (document["answered"], document["failed"], document["left_out"]) == (4, 0, 2)
    assert ["windows" in line for line in document["results"]] == [True, True, False, True]
    assert "left out 2 files" in done.stderr and "index.db, notes.txt" in done.stderr
    assert "damaged" not in str(run_here("?", "site/notes.txt", "--url", server.url).exception)


def test_a_stretched_picture_is_told(run_here, server, tmp_path):
    Image.fromarray(np.arange(7000, 7256, dtype=np.uint16).reshape(16, 16)).save(tmp_path / "t.png")
    assert (
        run_here("?", "t.png", "--url", server.url).stderr.count("t.png: contrast stretched") == 1
    )


@pytest.mark.parametrize(("pixels", "notes"), [("gray16le", 1), ("rgb24", 0)])
def test_a_stretched_camera_is_told(run_here, server, monkeypatch, pixels, notes):
    values = np.arange(7000, 7256, dtype=np.uint16).reshape(16, 16)
    frame = av.VideoFrame.from_ndarray(values, "gray16le").reformat(format=pixels)
    monkeypatch.setattr(cameras.UsbCamera, "frames", lambda _: (frame for _ in range(100)))
    done = run_here("?", "/dev/video0", "--url", server.url)
    assert (done.exit_code, done.stderr.count("contrast stretched")) == (0, notes)


COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
WRAPPED = {"name": "count", "strict": True, "schema": COUNT}


@pytest.mark.parametrize(
    "typed",
    [WRAPPED, {"type": "json_schema", "json_schema": WRAPPED}, {"type": "json_schema", **WRAPPED}],
)
def test_a_schema_in_openais_wrapper_is_enforced(run_here, client, server, tmp_path, typed):
    (tmp_path / "s.json").write_text(json.dumps(typed))
    server.script = ['{"count": "two"}', '{"count": 2}'] * 2
    done = run_here(
        "?", str(picture(tmp_path / "a.png")), "--schema", "s.json", "--url", server.url
    )
    assert done.stdout == '{"count": 2}\n' and "s.json" not in done.stderr
    assert client.ask("?", schema=typed).data == {"count": 2}
    sent = [body["response_format"]["json_schema"]["schema"] for body in server.requests]
    assert sent == [COUNT] * 4


@pytest.mark.parametrize(
    "example", [{"damaged": True, "reason": "a dent"}, {"description": "a car"}, {"type": "car"}]
)
def test_an_example_given_as_a_schema_is_named(run_here, server, tmp_path, example):
    (tmp_path / "s.json").write_text(json.dumps(example))
    server.script = ["{}"]
    done = run_here(
        "?", str(picture(tmp_path / "a.png")), "--schema", "s.json", "--url", server.url
    )
    if "type" in example:
        assert "if it is an example answer" in str(done.exception)
    else:
        assert done.stderr.count("s.json") == 1 and "nothing will be checked" in done.stderr
