"""The client with the real gateway, and the examples of docs/python.md and docs/frigate.md."""

import base64
import re
from pathlib import Path

import openai
import pytest
import yaml

from jetson_kit import AccessError, Client
from tests.client.scripted import NANO, WITH_VIDEO, behind_gateway, clip, first_token, picture

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_a_starting_gateway_is_awaited(standin_engine, tmp_path):
    photo = picture(tmp_path / "a.jpg", "blue", (1920, 1080))
    with behind_gateway(standin_engine, NANO, "sesame") as (gateway, open_it):
        with Client(gateway.url, api_key="sesame", wait=0.5, emit=lambda _: open_it()) as client:
            answer = client.ask("Colour?", photo, think=True)
        with Client(gateway.url) as keyless, pytest.raises(AccessError):
            keyless.ask("Colour?")
    assert "blue" in answer.answer and answer.reasoning and "think>" not in answer.reasoning


def test_frigates_requests(standin_engine, tmp_path):
    settings = yaml.safe_load(examples("frigate.md", "yaml")[0])["genai"]["cosmos"]
    data = base64.b64encode(picture(tmp_path / "a.jpg", "green", (500, 500)).read_bytes()).decode()
    url = {"url": f"data:image/jpeg;base64,{data}", "detail": "low"}
    content = [{"type": "text", "text": "?"}, *[{"type": "image_url", "image_url": url}] * 10]
    with behind_gateway(standin_engine, NANO, "sesame") as (gateway, open_it):
        open_it()
        direct = openai.DefaultHttpxClient(trust_env=False)
        with openai.OpenAI(
            base_url=f"{gateway.url}/v1", api_key="sesame", http_client=direct
        ) as ai:
            contexts = {model.id: model.max_model_len for model in ai.models.list().data}
            reply = ai.chat.completions.create(
                model=settings["model"],
                messages=[{"role": "user", "content": content}],
                **settings["runtime_options"],
            )
    assert contexts[settings["model"]] == NANO.max_model_len
    assert "green" in reply.choices[0].message.content


def test_the_follow_up_example(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clip(tmp_path / "clip.mp4", [("red", 100)], size=(64, 64))
    server.gateway(WITH_VIDEO)
    server.script = ["It fell.", "<think>Hm.</think>Hold it."]
    (source,) = (each for each in examples("python.md", "python") if ".chat(" in each)
    exec(source.replace("Client()", f"Client({server.url!r})"))
    assert capsys.readouterr().out == "It fell.\nHold it."


def test_the_scoring_example(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    picture(tmp_path / "aisle.jpg")
    server.default = lambda body: first_token({"Yes": 0.5, "No": 0.5})
    (source,) = (each for each in examples("python.md", "python") if ".score(" in each)
    exec(source.replace("Client()", f"Client({server.url!r})"))
    assert capsys.readouterr().out == "Is there a person? 0.5\nIs there a forklift? 0.5\n"
