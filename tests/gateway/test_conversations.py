"""Requests in the shapes that chat pages, Frigate, LLM Vision and NVIDIA's tools send."""

import asyncio
import io
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from jetson_kit.gateway.payloads import PICTURE, all_media, text_part
from jetson_kit.gateway.shortening import shorten
from tests.gateway.support import ADJUSTED, CHAT, NANO, gateway_before, picture, question, video
from tests.media import samples

FRAME = picture(samples.jpeg((320, 256)))


def said(role, *parts, **fields):
    content = [text_part(part) if isinstance(part, str) else part for part in parts]
    return {"role": role, "content": content, **fields}


def shape(parts):
    return [part.get("text", "MEDIA").strip() for part in parts]


def grey(level):
    return picture(samples.encoded(Image.new("RGB", (320, 256), (level,) * 3)))


def opened(part):
    return Image.open(io.BytesIO(samples.from_data_url(part[PICTURE]["url"])))


@pytest.mark.parametrize("fit", [True, False])
def test_developer_and_later_system_messages_reach_the_model(engine, fit):
    hello = {"role": "user", "content": "Hello."}
    messages = [{"role": "developer", "content": "Use French."}, hello, said("system", "Be brief.")]
    with gateway_before(engine.url, fit=fit) as client:
        assert "system prompt" in client.post(CHAT, json={"messages": messages}).headers[ADJUSTED]
    prompt = {"role": "system", "content": "Use French.\n\nBe brief."}
    assert engine.requests[0]["messages"] == [prompt, hello]


def test_a_model_answers_to_its_hub_name(engine, client):
    client.gateway.open(replace(client.upstream, hub_name="embedl/Other-W4A16"))
    for name in ("nvidia/Cosmos-Reason2-2B", "embedl/Other-W4A16"):
        reply = client.post(CHAT, json=question(model=name)).json()
        assert reply["model"] == client.get(f"/v1/models/{name}").json()["id"] == name
        assert reply["choices"][0]["message"]["reasoning_content"] is None
    assert client.post(CHAT, json=question(model="nvidia/Cosmos-Reason2-8B")).status_code == 404


@pytest.mark.parametrize(
    ("max_images", "parts", "expected"),
    [
        (4, ["Why?", FRAME, FRAME, FRAME], ["MEDIA", "MEDIA", "MEDIA", "Why?"]),
        (1, ["Look.", "Why?", FRAME, FRAME], ["MEDIA", "Look.", "Why?"]),
        (4, ["Ann:", FRAME, "Bob:", FRAME], ["Ann:", "MEDIA", "Bob:", "MEDIA"]),
        (
            1,
            ["Ann:", FRAME, "Bob:", FRAME, "Who?"],
            ["MEDIA", "Ann:", "[picture 1 in the grid]", "Bob:", "[picture 2 in the grid]", "Who?"],
        ),
        (
            2,
            ["A:", FRAME, "B:", FRAME, "C:", FRAME],
            [
                *("MEDIA", "A:", "[picture 1 in the grid]", "B:", "[picture 2 in the grid]"),
                *("C:", "MEDIA"),
            ],
        ),
    ],
)
def test_media_goes_first_and_labels_keep_their_pictures(engine, max_images, parts, expected):
    with gateway_before(engine.url, limits=replace(NANO, max_images=max_images)) as client:
        client.post(CHAT, json=question(*parts))
    assert shape(engine.parts) == expected


def test_the_numbers_in_grids_run_on(engine):
    with gateway_before(engine.url, limits=replace(NANO, max_images=2)) as client:
        client.post(CHAT, json=question(*[grey(128)] * 4))
    first, second = (opened(part).convert("L").crop((0, 0, 20, 26)) for part in engine.parts)
    assert first.getextrema()[0] < 40 and first.getextrema()[1] > 215
    assert first.tobytes() != second.tobytes()


def test_a_long_run_of_frames_is_thinned_evenly_with_its_labels(engine):
    parts = [part for n in range(94) for part in (f"Frame {n}:", grey(2 * n))]
    with gateway_before(engine.url, limits=replace(NANO, max_images=32, max_model_len=10**5)) as c:
        adjusted = c.post(CHAT, json=question(*parts, "What happens?")).headers[ADJUSTED]
    assert adjusted == "94 pictures thinned evenly to 32"
    assert shape(engine.parts[::2]) == [*(f"Frame {n}:" for n in range(0, 94, 3)), "What happens?"]
    for n, part in zip(range(0, 94, 3), engine.parts[1::2], strict=True):
        assert abs(opened(part).getpixel((9, 9))[0] - 2 * n) <= 1


def test_minus_one_keeps_every_frame(engine):
    request = question(video(samples.clip(40, size=(64, 64))))
    with gateway_before(engine.url, limits=replace(NANO, max_video_pixels=10**7)) as client:
        reply = client.post(CHAT, json=request | {"media_io_kwargs": {"video": {"num_frames": -1}}})
    assert "to 40 of" in reply.headers[ADJUSTED]


def test_an_earlier_picture_gives_way_to_a_note(engine, client):
    chat = [said("user", "What?", grey(0)), said("assistant", "A porch."), said("user", FRAME, "?")]
    reply = client.post(CHAT, json={"messages": chat})
    assert reply.headers[ADJUSTED] == "1 earlier picture left out"
    assert engine.requests[0]["messages"] == [
        said("user", "What?", "[picture left out]"),
        *chat[1:],
    ]


def test_the_oldest_turns_go_and_no_more_than_must(engine, client):
    turns = [[said("user", f"Turn {n}"), said("assistant", "word " * 400)] for n in range(9)]
    chat = [said("system", "Be brief."), *(m for turn in turns for m in turn), said("user", "So?")]
    reply = client.post(CHAT, json={"messages": chat})
    assert reply.headers[ADJUSTED] == "10 earlier messages left out"
    assert engine.requests[0]["messages"] == [chat[0], *chat[11:]]


def test_the_only_clip_outlasts_the_old_turns(engine, client):
    messages = [said("user", video(samples.clip()), "First?"), said("assistant", "A bar.")]
    for _ in range(12):
        messages += [said("user", "Why?"), said("assistant", "word " * 200)]
    reply = client.post(CHAT, json={"messages": [*messages, said("user", "Last?")]})
    assert "earlier messages left out" in reply.headers[ADJUSTED]
    sent = engine.requests[0]["messages"]
    assert [shape(each["content"]) for each in (sent[0], sent[-1])] == [
        ["MEDIA", "First?"],
        ["Last?"],
    ]


def test_with_fitting_off_nothing_is_left_out(engine):
    chat = [said("user", FRAME), said("assistant", "word " * 3000), said("user", FRAME)]
    engine.errors = [(400, {"error": {"message": "This model's maximum context length is 2048"}})]
    with gateway_before(engine.url, fit=False) as client:
        refused = client.post(CHAT, json={"messages": chat})
        assert "33" in client.post(CHAT, json=question(*[FRAME] * 33)).json()["error"]["message"]
    assert refused.json()["error"]["code"] == "context_length_exceeded"
    assert [request["messages"] for request in engine.requests] == [chat]


@st.composite
def conversations(draw):
    def message(role, pictures=0, **fields):
        words = "word " * draw(st.integers(0, 300))
        frames = [{"type": PICTURE, PICTURE: {"url": "u"}} for _ in range(pictures)]
        messages.append(said(role, *frames, words, name=str(len(messages)), **fields))

    messages = []
    message("system")
    for left in reversed(range(draw(st.integers(1, 8)))):
        message("user", draw(st.sampled_from([0, 0, 1, 3, 20])))
        for _ in range(draw(st.integers(0, 3))):
            ids = [f"{len(messages)}-{n}" for n in range(draw(st.integers(1, 2)))]
            message("assistant", tool_calls=[{"id": each} for each in ids])
            for each in ids:
                message("tool", tool_call_id=each)
        if left:
            message("assistant")
    return messages


@settings(derandomize=True, deadline=None, max_examples=60)
@given(conversations(), st.integers(1, 3))
def test_any_conversation_goes_on_with_its_ends_and_its_tool_calls_whole(messages, max_images):
    async def count_tokens(prompt):
        return json.dumps(prompt).count("word")

    upstream = SimpleNamespace(limits=replace(NANO, max_images=max_images))
    engine = SimpleNamespace(upstream=upstream, count_tokens=count_tokens)
    payload, notes = {"messages": list(messages)}, []
    asyncio.run(shorten(payload, engine, notes))
    kept = payload["messages"]
    places = [int(message["name"]) for message in kept]
    assert places == sorted(places) and kept[1]["role"] == "user"
    assert (kept[0], kept[-1]) == (messages[0], messages[-1])
    assert all(m["content"][-1] == messages[int(m["name"])]["content"][-1] for m in kept)
    calls = [call["id"] for message in kept for call in message.get("tool_calls", ())]
    assert calls == [message["tool_call_id"] for message in kept if message["role"] == "tool"]
    assert json.dumps(kept).count("word") <= NANO.max_model_len * 7 // 8
    assert sum(PICTURE in json.dumps(message) for message in kept) <= max_images
    assert len(all_media(payload)) <= 32
    assert bool(notes) == (kept != messages)
    gone = len(messages) - len(kept)
    assert not gone or f"{gone} earlier messages left out" in notes


def test_thinning_keeps_the_label_of_every_group_that_keeps_a_picture(engine):
    labels = ["Front door:", "Back door:", "Garage:"]
    parts = [part for label in labels for part in (label, *[grey(9)] * 20)]
    with gateway_before(engine.url, limits=replace(NANO, max_images=32, max_model_len=10**5)) as c:
        c.post(CHAT, json=question(*parts))
    assert [each for each in shape(engine.parts) if each != "MEDIA"] == labels
