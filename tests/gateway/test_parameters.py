"""test_real_engine.py sends the same parameters to real vLLM."""

from dataclasses import replace

import pytest

from tests.gateway.support import ADJUSTED, CHAT, NANO, gateway_before, picture, question
from tests.media import samples

UNSAFE = [
    ({"prompt_logprobs": 0}, "prompt_logprobs"),
    ({"echo": True}, "echo"),
    ({"stop_token_ids": [10**7], "min_tokens": 2}, "stop_token_ids"),
    ({"n": 16_384}, "n"),
    ({"best_of": 5}, "best_of"),
    ({"use_beam_search": True}, "use_beam_search"),
    ({"seed": 2**64}, "seed"),
    ({"repetition_penalty": 1e-300}, "repetition_penalty"),
    ({"allowed_token_ids": [-1]}, "allowed_token_ids"),
    ({"bad_words": ["a"] * 1000}, "bad_words"),
    ({"chat_template_kwargs": {"tokenize": True}}, "chat_template_kwargs"),
]
AT_THE_BOUNDS = [
    {"temperature": 100, "top_k": 2**31 - 1, "repetition_penalty": 0.01, "seed": 2**63 - 1},
    {"temperature": 1e-30, "top_p": 1e-30, "min_p": 1, "repetition_penalty": 100},
    {"stop_token_ids": [2**31 - 1], "logprobs": True, "top_logprobs": 20},
    {"allowed_token_ids": [2**31 - 1]},
    {"logit_bias": {"99999999": 100}},
    {"allowed_token_ids": [5], "structured_outputs": {"choice": ["yes"]}},
    {"structured_outputs": {"json": {"$ref": "#"}}},
    {"structured_outputs": {"regex": "a"}, "ignore_eos": True, "min_tokens": 3},
    {"bad_words": [" ", "a" * 1000]},
    {"messages": question("<|image_pad|><|video_pad|>", picture(samples.jpeg()))["messages"]},
]


@pytest.mark.parametrize(("options", "name"), UNSAFE, ids=str)
def test_an_unsafe_parameter_is_refused_by_name(engine, client, options, name):
    reply = client.post(CHAT, json=question(**options))
    error = reply.json()["error"]
    assert (reply.status_code, error["param"], engine.requests) == (400, name, [])
    assert f"`{name}`" in error["message"]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"prompt": ["a", "b"]}, "prompt"),
        ({"prompt": [1, -2]}, "prompt"),
        ({"prompt": "a", "echo": True, "logprobs": 0}, "echo"),
    ],
)
def test_an_unsafe_completion_is_refused_by_name(client, options, name):
    assert client.post("/v1/completions", json=options).json()["error"]["param"] == name


def test_the_responses_api_is_screened_too(client):
    reply = client.post("/v1/responses", json={"input": "Hi", "prompt_logprobs": 1})
    assert reply.json()["error"]["param"] == "prompt_logprobs"


def test_a_larger_plan_gives_as_many_answers_as_it_has_sequences(engine):
    with gateway_before(engine.url, limits=replace(NANO, max_num_seqs=4)) as client:
        assert [client.post(CHAT, json=question(n=n)).status_code for n in (4, 5)] == [200, 400]


def test_known_parameters_pass_and_unknown_ones_are_named(engine, client):
    known = {"top_k": 20, "n": 1, "logprobs": True, "top_logprobs": 20, "stop": "\n", "seed": None}
    unset = {"prompt_logprobs": None, "use_beam_search": False}
    reply = client.post(CHAT, json=question(**known, **unset, **{"num_ctx": 9, "é\r\nX: y": 1}))
    assert reply.headers[ADJUSTED].startswith("unknown parameters left out: num_ctx")
    assert "X" not in reply.headers
    assert engine.requests == [question(**known, model="inner")]


def test_a_generation_that_the_engine_dropped_is_not_sent_again(engine, client):
    assert client.post(CHAT, json=question()).status_code == 200
    engine.drops = True
    assert client.post(CHAT, json=question()).status_code == 503
    assert len(engine.requests) == 2
