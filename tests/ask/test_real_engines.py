"""Real vLLM: SmolVLM for answers, the tiny Qwen3-VL for token counts."""

import json
from dataclasses import replace

import pytest
from PIL import Image, ImageDraw

from jetson_kit import Client, InputError
from tests.client.scripted import WITH_VIDEO, behind_gateway, clip

pytestmark = pytest.mark.stack


def circle(path, colour):
    image = Image.new("RGB", (512, 256), "white")
    ImageDraw.Draw(image).ellipse((156, 28, 356, 228), fill=colour)
    image.save(path)
    return path


def test_smolvlm_names_a_colour(kit, smolvlm_engine):
    path = circle(kit.folder / "a.webp", "red")
    question = "What colour is the circle?"
    done = kit.run("ask", question, path, "--max-tokens", 12, "--url", smolvlm_engine.url)
    assert done.returncode == 0 and "red" in done.stdout.lower(), done.stderr


def test_smolvlm_follows_a_schema(kit, smolvlm_engine):
    colours = {"colour": {"enum": ["red", "green", "blue"]}}
    schema = {"properties": colours, "required": ["colour"], "additionalProperties": False}
    (kit.folder / "s.json").write_text(json.dumps({"type": "object", **schema}))
    path = circle(kit.folder / "a.png", "blue")
    options = ("--schema", "s.json", "--max-tokens", 40, "--url", smolvlm_engine.url)
    answer = kit.json("ask", "What colour is the circle?", path, *options)
    assert answer["data"] == {"colour": "blue"}


@pytest.fixture
def qwen(tiny_qwen_engine):
    with Client(tiny_qwen_engine.url) as client:
        yield client


def test_qwen_takes_more_and_larger_pictures_than_it_allows(qwen):
    large = Image.new("RGB", (4000, 3000), "red")
    answer = qwen.ask("Compare.", large, large, think=True, max_tokens=4)
    assert answer.cut_off and 280 < answer.usage.prompt_tokens < 400


def test_qwen_sees_every_frame_of_a_clip(qwen, tmp_path):
    def tokens(seconds, **options):
        path = clip(tmp_path / "a.mp4", [("red", seconds)], size=(128, 128))
        return qwen.ask("What happens?", path, max_tokens=1, **options).usage.prompt_tokens

    # Two frames share 16 tokens, two markers and a time stamp.
    pair = tokens(4, fps=1.5) - tokens(4, fps=1)
    assert pair > 18 and tokens(4) - tokens(2) == 4 * pair


def test_qwen_answers_a_long_clip_in_windows(qwen, tmp_path):
    answer = qwen.ask("What happens?", clip(tmp_path / "a.mkv", [("red", 60)]), max_tokens=2)
    assert len(answer.windows) > 1 and answer.windows[-1].end_s == 60


@pytest.mark.peers
def test_one_record_fits_a_nanos_context_however_much_the_windows_say(tiny_qwen_engine, tmp_path):
    path = clip(tmp_path / "a.mp4", [("red", 20), ("green", 20), ("blue", 20)])
    code = {"type": "string", "pattern": "^[0-9]{8}$"}
    schema = {"properties": {"code": code}, "required": ["code"], "additionalProperties": False}
    with behind_gateway(tiny_qwen_engine, replace(WITH_VIDEO, max_images=1)) as (gateway, open_it):
        open_it()
        with Client(gateway.url) as client:
            options = {"max_tokens": 200, "temperature": 1}
            record = client.ask("Which code?", path, schema={"type": "object", **schema}, **options)
            prose = client.ask("What happens?", path, **options)
    assert len(record.windows) == 6 and len(record.data["code"]) == 8
    assert prose.usage.completion_tokens > 7 * 200 and prose.frames == 60


def test_qwens_context_bounds_the_reply_and_the_prompt(qwen, tiny_qwen_engine):
    answer = qwen.ask("a " * 1980, max_tokens=500)
    assert answer.usage.total_tokens <= tiny_qwen_engine.max_model_len
    with pytest.raises(InputError, match="context"):
        qwen.ask("a " * 3000)


def test_windows_fit_the_plan_behind_the_gateway(tiny_qwen_engine, tmp_path):
    path = clip(tmp_path / "a.mp4", [("red", 20)], size=(640, 360))
    limits = replace(WITH_VIDEO, max_images=1)
    with behind_gateway(tiny_qwen_engine, limits) as (gateway, open_it):
        open_it()
        with Client(gateway.url) as client:
            first, second = client.ask("What happens?", path, max_tokens=2).windows
    # Ten frames are five pairs, of at least 50 tokens each.
    assert second.start_s == 10 and 5 * 50 < first.reply.usage.prompt_tokens < 450
