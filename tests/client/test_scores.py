from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from PIL import Image

from jetson_kit import Client, PreparedMedia, Score, UsageError
from jetson_kit.client.scores import read_top_tokens, yes_share
from tests.client.scripted import (
    NANO,
    WITH_VIDEO,
    Refuse,
    behind_gateway,
    clip,
    first_token,
    text,
    video_frames,
)

NOISE = Image.effect_noise((1280, 720), 60).convert("RGB")
MOSTLY_YES = first_token({"Yes": 0.5, " yes": 0.2, "\u2581YES": 0.05, "No": 0.15, "no": 0.1})


def media_of(body):
    return body["messages"][-1]["content"][:-1]


def test_a_score_is_one_unconstrained_token(client, server):
    server.script = [MOSTLY_YES]
    score = client.score("Is it grey?", NOISE)
    assert (score.value, score.supported, score.token) == (pytest.approx(0.75), True, "Yes")
    (body,) = server.requests
    assert (body["max_tokens"], body["logprobs"], body["top_logprobs"]) == (1, True, 20)
    assert body["temperature"] == 0 and body["chat_template_kwargs"] == {"enable_thinking": False}
    assert not {"response_format", "presence_penalty"} & set(body)
    assert [part["type"] for part in body["messages"][-1]["content"]] == ["image_url", "text"]
    assert text(body) == "Is it grey?\nAnswer yes or no."


def test_no_score_when_the_model_means_neither(client, server):
    server.script = [first_token({"The": 0.8, "Yes": 0.1, "Not": 0.05, "Nobody": 0.05})]
    assert client.score("Is it?", NOISE) == Score(None, True, "The", frames=1)


@pytest.mark.parametrize(
    "script", [["Yes"], [Refuse(422, "Unsupported fields in the request: {'logprobs'}"), "Yes"]]
)
def test_an_engine_without_logprobs_is_asked_only_once(client, server, script):
    server.script = list(script)
    scores = [client.score("Is it?", NOISE) for _ in range(3)]
    assert {(score.value, score.supported) for score in scores} == {(None, False)}
    assert len(server.requests) == len(script)


def test_an_empty_reply_does_not_end_scoring(client, server):
    server.script = [{"choices": [{"message": {"content": ""}}]}, MOSTLY_YES]
    assert client.score("Is it?", NOISE) == Score(None, supported=True, frames=1)
    assert client.score("Is it?", NOISE).value == pytest.approx(0.75)


def test_every_question_gets_the_same_bytes(client, server):
    # Here the context, not the pixel limit, decides the picture's size.
    server.gateway(replace(NANO, max_image_pixels=2_000_000))
    server.default = lambda body: MOSTLY_YES
    frame = PreparedMedia(NOISE)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda words: client.score("Is it? " * words, frame), [1, 10, 20, 40]))
    client.ask("Why?", frame, max_tokens=100)
    client.score("And without preparing it?", NOISE)
    assert [media_of(body) for body in server.requests] == [media_of(server.requests[0])] * 6
    with pytest.raises(UsageError, match="only media"):
        client.ask("?", frame, NOISE)


def test_a_long_clip_is_thinned_into_one_request_on_demand(client, server, tmp_path):
    server.gateway(replace(WITH_VIDEO, max_video_pixels=65_536))
    server.script = [MOSTLY_YES]
    path = clip(tmp_path / "a.mp4", [("red", 30), ("blue", 30)], size=(64, 64))
    assert client.score(
        "Does it turn blue?", PreparedMedia(path, thin=True)
    ).value == pytest.approx(0.75)
    (body,) = server.requests
    assert {name for _, name in video_frames(body)} == {"red", "blue"}


def test_headers_and_a_system_prompt_are_sent(server):
    server.default = lambda body: MOSTLY_YES
    with Client(server.url, headers={"X-Site": "gate"}) as client:
        client.score("Is it?", system="Be strict.")
        client.ask("Is it?", system="Be strict.")
    assert [each["X-Site"] for each in server.headers] == ["gate"] * 2
    first = [body["messages"][0] for body in server.requests]
    assert first == [{"role": "system", "content": "Be strict."}] * 2


def test_the_gateway_passes_logprobs_on(server):
    server.default = lambda body: MOSTLY_YES if body.get("top_logprobs") == 20 else "Yes"
    engine = SimpleNamespace(url=server.url.removesuffix("/v1"), model="cosmos-reason2-2b")
    with behind_gateway(engine, NANO) as (gateway, open_it):
        open_it()
        with Client(f"127.0.0.1:{gateway.port}") as client:
            assert client.score("Is it?", NOISE).value == pytest.approx(0.75)


@seed(1)
@given(st.lists(st.tuples(st.sampled_from(["Yes", " no", "a"]), st.none() | st.floats())))
def test_a_score_is_between_zero_and_one(entries):
    top = [{"token": token, "logprob": logprob} for token, logprob in entries]
    score = yes_share(read_top_tokens({"content": [{"top_logprobs": top}]}))
    assert score is None or 0 <= score <= 1
