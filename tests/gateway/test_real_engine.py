"""Real openai-python, LangChain and vLLM, with the caps of the super-nano plan."""

import json
import re
from dataclasses import replace
from typing import Literal

import httpx
import openai
import pytest
from pydantic import BaseModel

from jetson_kit.media.clips import sample_clip
from jetson_kit.planning.tokens import image_tokens
from tests.gateway.support import (
    ADJUSTED,
    CHAT,
    NAMES,
    NANO,
    events_of,
    gateway_before,
    picture,
    question,
    sdk_for,
    tool,
    video,
)
from tests.gateway.test_parameters import AT_THE_BOUNDS, UNSAFE
from tests.media import samples
from tests.testbed import free_port, real_vllm, wait_until
from tests.testbed.support import answers

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def client(tiny_qwen_engine):
    with gateway_before(tiny_qwen_engine.url, model=tiny_qwen_engine.model) as client:
        yield client


@pytest.fixture(scope="module")
def sdk(client):
    with sdk_for(client) as sdk:
        yield sdk


@pytest.fixture(scope="module")
def bare(tiny_qwen_engine):
    with httpx.Client(base_url=tiny_qwen_engine.url, trust_env=False, timeout=120) as bare:
        yield bare


def ask(sdk, *parts, **options):
    """The adjustments, and the engine's count of the tokens that the media added."""
    text = sdk.chat.completions.create(**question("Hi", max_tokens=1)).usage.prompt_tokens
    raw = sdk.chat.completions.with_raw_response.create(
        **question(*parts, "Hi", max_tokens=1, **options)
    )
    assert isinstance(raw.parse().choices[0].message.content, str)
    return raw.headers.get(ADJUSTED, ""), raw.parse().usage.prompt_tokens - text


@pytest.mark.filterwarnings("ignore:deprecated")
def test_the_tutorials_checks_and_the_sdks_calls(sdk):
    assert sdk.models.list().data[0].max_model_len == sdk.models.retrieve(NAMES[1]).max_model_len
    request = {
        "model": "/models/cosmos-reason2-2b",
        "messages": [{"role": "user", "content": "What capabilities do you have?"}],
        "max_tokens": 128,
        "temperature": 0,
    }
    whole = sdk.chat.completions.create(**request).choices[0].message
    chunks = sdk.chat.completions.create(**request, stream=True)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == whole.content != ""
    completion = {"model": NAMES[0], "prompt": "Once", "max_tokens": 4, "temperature": 0}
    chunks = sdk.completions.create(**completion, stream=True)
    text = sdk.completions.create(**completion).choices[0].text
    assert "".join(chunk.choices[0].text for chunk in chunks) == text


@pytest.mark.parametrize(
    "size", [(1280, 720), (640, 480), (1000, 1000), (1, 1), (3000, 20), (560, 548), (8000, 6000)]
)
def test_our_count_of_a_picture_is_the_engines(sdk, size):
    assert ask(sdk, picture(samples.jpeg(size)))[1] == image_tokens(size, NANO)


@pytest.mark.parametrize(
    ("made", "options"),
    [
        ({"frames": 100, "size": (1280, 720)}, {}),
        ({"frames": 1, "size": (20, 16)}, {}),
        ({"frames": 40, "size": (64, 64)}, {"fps": 4}),
        ({"frames": 300, "size": (96, 64), "fps": 2, "rotation": 90}, {}),
    ],
    ids=str,
)
def test_our_count_of_a_clip_is_the_engines(sdk, made, options):
    clip = video(samples.clip(**made))
    adjusted, tokens = ask(sdk, clip, extra_body={"mm_processor_kwargs": options})
    assert adjusted.endswith(f", {tokens} tokens")


def test_the_engine_stamps_a_sampled_clip_with_true_times(bare, tiny_qwen_engine):
    clip = sample_clip(samples.clip(400), NANO)
    request = question(video(clip.data), model=tiny_qwen_engine.model)
    tokens = bare.post("/tokenize", json=request).json()["tokens"]
    prompt = bare.post("/detokenize", json={"tokens": tokens}).json()["prompt"]
    seen = [samples.number_of(frame) / 10 for frame in samples.frames_of(clip.data)[0]]
    middles = [f"{(a + b) / 2:.1f}" for a, b in zip(seen[::2], seen[1::2], strict=True)]
    assert (
        re.findall(r"<([\d.]+) seconds>", prompt)
        == middles
        == ["2.0", "10.0", "18.0", "26.0", "34.0"]
    )


def test_odd_pictures_are_mended_and_damaged_ones_named(sdk):
    assert "upright" in ask(sdk, picture(samples.sideways_jpeg()))[0]
    assert "I16 to RGB" in ask(sdk, picture(samples.grey_16_bit()))[0]
    assert "scaled" in ask(sdk, picture(samples.jpeg((4000, 10))))[0]
    whole = samples.jpeg()
    for cut in (whole[:100], whole[: len(whole) // 2]):
        with pytest.raises(openai.BadRequestError, match="damaged"):
            ask(sdk, picture(cut))


def test_a_request_cannot_raise_the_cap(sdk):
    raised = {"mm_processor_kwargs": {"min_pixels": 10**6, "max_pixels": 10**7}}
    assert ask(sdk, picture(samples.jpeg()), extra_body=raised)[1] == 278


def test_max_tokens_is_clamped_to_exactly_what_is_left(client):
    frame = picture(samples.jpeg())
    request = question(frame, "word " * 1940, max_tokens=4096, ignore_eos=True)
    reply = client.post(CHAT, json=request)
    usage = reply.json()["usage"]
    assert reply.headers[ADJUSTED].endswith(f"to {2048 - usage['prompt_tokens']}")
    assert usage["total_tokens"] == 2048
    refused = client.post(CHAT, json=question(frame, "word " * 2020))
    assert refused.json()["error"]["code"] == "context_length_exceeded"
    assert client.post(CHAT, json=question(frame, "Hi", max_tokens=1)).status_code == 200


def test_a_wrong_count_is_mended_by_the_retry(tiny_qwen_engine):
    hopeful = replace(NANO, max_model_len=8192)
    with gateway_before(
        tiny_qwen_engine.url, model=tiny_qwen_engine.model, limits=hopeful
    ) as client:
        for asked in (500, 4096):
            request = question("word " * 2020, max_tokens=asked, ignore_eos=True)
            reply = client.post(CHAT, json=request)
            assert reply.status_code == 200, (reply.headers.get(ADJUSTED), reply.text)
            assert "max_tokens" in reply.headers[ADJUSTED]
            assert reply.json()["usage"]["total_tokens"] == 2048


def test_frigates_request(sdk):
    thumbnails = [picture(samples.jpeg((320, 180))) for _ in range(10)]
    schema = {"type": "object", "properties": {"threat": {"enum": [0, 1]}}, "required": ["threat"]}
    wanted = {"name": "review", "schema": schema | {"additionalProperties": False}}
    reply = sdk.chat.completions.create(
        **question("Describe.", *thumbnails, max_tokens=500, seed=1),
        response_format={"type": "json_schema", "json_schema": wanted},
    )
    assert json.loads(reply.choices[0].message.content)["threat"] in (0, 1)


class Gate(BaseModel, extra="forbid"):
    """Look up a gate."""

    gate: Literal["north", "south"]


def three_pictures():
    """A chat that holds too many pictures and too much text for the plan."""
    turn = question("What is this?", picture(samples.jpeg()))["messages"]
    return [*turn, {"role": "assistant", "content": "word " * 1200}] * 2 + turn


def test_a_developer_message_is_in_the_prompt(sdk):
    def tokens(*messages):
        chat = [*question()["messages"], *messages]
        reply = sdk.chat.completions.create(model=NAMES[0], messages=chat, max_tokens=1)
        return reply.usage.prompt_tokens

    assert tokens({"role": "developer", "content": "word " * 100}) >= tokens() + 100


def test_a_long_chat_goes_on(sdk):
    raw = sdk.chat.completions.with_raw_response.create(
        model="nvidia/Cosmos-Reason2-2B", messages=three_pictures(), max_tokens=1
    )
    assert "2 earlier pictures left out; 2 earlier messages left out" in raw.headers[ADJUSTED]
    assert 1200 + 278 < raw.parse().usage.prompt_tokens < 2048


def test_the_engine_parses_a_tool_call_whole_and_streamed(sdk):
    # The model's weights are random, so it is made to write the call.
    call = '<tool_call>\n{"name": "gate_state", "arguments": {"gate": "north"}}\n</tool_call>'
    forced = {"structured_outputs": {"choice": [call]}}
    request = question(tools=[tool()], max_tokens=100, temperature=0, extra_body=forced)
    with sdk.chat.completions.stream(**request) as stream:
        streamed = stream.get_final_completion()
    for reply in (sdk.chat.completions.create(**request), streamed):
        (made,) = reply.choices[0].message.tool_calls
        assert made.function.name == "gate_state"
        assert json.loads(made.function.arguments) == {"gate": "north"}


def test_a_choice_of_several_lines_after_another_choice_does_not_end_the_engine(sdk):
    for choices in (["yes", "no"], ["a (1)\r\n\t[é]", 'b-2 ^$ \\ "{3}"?\n']):
        forced = {"structured_outputs": {"choice": choices}}
        reply = sdk.chat.completions.create(**question(max_tokens=50, extra_body=forced))
        assert reply.choices[0].message.content.strip() in [each.strip() for each in choices]


def test_patterns_that_only_one_backend_reads_do_not_end_the_engine(sdk):
    for pattern, expected in (("yes", "yes"), ("(?i)no", "no"), (r"\p{L}{0}ok", "ok")):
        forced = {"structured_outputs": {"regex": pattern}}
        reply = sdk.chat.completions.create(**question(max_tokens=9, extra_body=forced))
        assert reply.choices[0].message.content.lower() == expected


@pytest.mark.parametrize(("options", "name"), UNSAFE, ids=str)
def test_the_engine_outlives_what_would_end_or_hold_it(client, options, name):
    assert client.post(CHAT, json=question(**options)).json()["error"]["param"] == name
    assert client.post(CHAT, json=question(max_tokens=1)).status_code == 200


@pytest.mark.parametrize("options", AT_THE_BOUNDS, ids=" ".join)
def test_the_engine_outlives_what_is_passed(client, options):
    client.post(CHAT, json=question(**{"max_tokens": 3, **options}))
    assert client.post(CHAT, json=question(max_tokens=1)).status_code == 200


def test_the_responses_api(sdk):
    image = {"type": "input_image", "image_url": samples.data_url(samples.jpeg())}
    short = {"model": NAMES[0], "max_output_tokens": 8, "temperature": 0}
    asked = {**short, "input": [{"role": "user", "content": [image]}]}
    whole = sdk.responses.create(**asked)
    *events, last = sdk.responses.create(**asked, stream=True)
    text = "".join(each.delta for each in events if each.type == "response.output_text.delta")
    assert text == last.response.output_text == whole.output_text != ""
    assert last.response.usage.input_tokens == whole.usage.input_tokens > 278

    asked = {
        "model": NAMES[0],
        "input": "Which gate?",
        "max_output_tokens": 300,
        "extra_body": {"seed": 1},
    }
    assert sdk.responses.parse(**asked, text_format=Gate).output_parsed.gate in ("north", "south")
    function = {"type": "function", **tool()["function"]}
    chosen = {"type": "function", "name": "gate_state"}
    (call,) = sdk.responses.create(**asked, tools=[function], tool_choice=chosen).output
    assert call.name == "gate_state" and Gate.model_validate_json(call.arguments)


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_langchain(client, use_responses_api):
    from langchain_openai import ChatOpenAI

    with openai.DefaultHttpxClient(trust_env=False) as direct:
        model = ChatOpenAI(
            base_url=f"{client.gateway.url}/v1",
            api_key="none",
            model=NAMES[0],
            max_retries=0,
            max_tokens=300,
            extra_body={"seed": 1},
            http_client=direct,
            use_responses_api=use_responses_api,
        )
        brief = model.model_copy(update={"max_tokens": 4})
        assert "".join(chunk.text for chunk in brief.stream(three_pictures()[2:]))
        assert brief.bind_tools([Gate]).invoke("Is the gate open?").text
        assert isinstance(model.with_structured_output(Gate).invoke("Which gate?"), Gate)
        asking = model.bind_tools([Gate], tool_choice="Gate").invoke("Is the gate open?")
        (call,) = asking.tool_calls
        result = {"role": "tool", "tool_call_id": call["id"], "content": "Open."}
        assert Gate(**call["args"]) and brief.invoke(["Is the gate open?", asking, result]).text


def test_leaving_stops_the_engines_work(client, bare):
    def figure(name):
        return sum(
            map(float, re.findall(rf"^vllm:{name}\S* (\S+)$", bare.get("/metrics").text, re.M))
        )

    before = figure("generation_tokens_total")
    request = question(max_tokens=2000, ignore_eos=True, stream=True)
    with client.stream("POST", CHAT, json=request) as response:
        next(response.iter_lines())
    wait_until(lambda: client.gateway.activity().in_flight == 0)
    # The engine runs one request at a time, so this one returns after the other has ended.
    assert client.post(CHAT, json=question(max_tokens=1)).status_code == 200
    assert 0 < figure("generation_tokens_total") - before < 2000


@pytest.mark.peers
def test_alone_before_the_tutorials_own_flags(kit, vllm_image_tf4, tiny_qwen_dir):
    """A context of 256, a cap that is ignored, the processor's cache, and a reasoning parser."""
    flags = [
        *("--max-model-len", "256", "--max-num-batched-tokens", "256", "--max-num-seqs", "1"),
        *("--enforce-eager", "--enable-chunked-prefill", "--reasoning-parser", "qwen3"),
        *("--limit-mm-per-prompt", '{"image":1,"video":1}'),
        *("--mm-processor-kwargs", '{"num_frames":2,"max_pixels":150528}', "--skip-mm-profiling"),
    ]
    eos = json.loads((tiny_qwen_dir / "config.json").read_text())["text_config"]["eos_token_id"]
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with (
        real_vllm(vllm_image_tf4, tiny_qwen_dir, flags, name=NAMES[1]) as engine,
        httpx.Client(base_url=url, trust_env=False, timeout=120) as client,
    ):
        kit.popen("gateway", "--upstream", engine.url, "--port", port)
        wait_until(lambda: answers(f"{url}/ready"))
        short = {"model": NAMES[1], "temperature": 0, "min_tokens": 4, "logit_bias": {eos: 100}}
        text = question(**short)
        said = client.post(engine.url + CHAT, json=text).json()["choices"][0]["message"]
        assert said["content"] is None
        ours = client.post(CHAT, json=text).json()["choices"][0]["message"]
        assert (ours["content"], ours["reasoning"]) == (said["reasoning"], None)
        *chunks, _ = events_of(client.post(CHAT, json=text | {"stream": True}))
        assert "".join(each["choices"][0]["delta"]["content"] for each in chunks) == ours["content"]

        frame = picture(samples.jpeg())
        too_long = question("word " * 230, frame, **short)
        for _ in range(2):
            assert client.post(CHAT, json=too_long).status_code == 400
        for part in (frame, frame, video(samples.clip(100))):
            reply = client.post(CHAT, json=question("Describe it.", part, max_tokens=512, **short))
            assert reply.status_code == 200, reply.text
