import base64
import io
import json
from dataclasses import replace

import psutil
import pytest
from PIL import Image

from jetson_kit.gateway import resources
from jetson_kit.planning.limits import Vision
from tests.gateway.support import ADJUSTED, CHAT, NANO, gateway_before, picture, question, video
from tests.media import samples
from tests.testbed import wait_until

VGA = samples.jpeg((640, 480))


def sent_picture(engine, index=0):
    return Image.open(io.BytesIO(samples.from_data_url(engine.parts[index]["image_url"]["url"])))


def refusal(response, status=400):
    assert response.status_code == status, response.text
    return response.json()["error"]["message"]


def test_a_request_that_fits_is_passed_on_as_it_is(engine, client):
    request = question(picture(VGA), "What is it?", max_tokens=512, top_k=20)
    assert ADJUSTED not in client.post(CHAT, json=request).headers
    assert engine.requests == [request | {"model": "inner"}]
    assert engine.paths == [CHAT]


def test_every_adjustment_is_made_and_reported(engine, client):
    request = question(
        "word " * 10,
        picture(samples.sideways_jpeg((720, 1280))),
        max_completion_tokens=4096,
        mm_processor_kwargs={"max_pixels": 10**7, "size": {"longest_edge": 10**7}},
    )
    assert client.post(CHAT, json=request).headers[ADJUSTED].split("; ") == [
        "processor options dropped: the cap is 307200 pixels",
        "picture 1 turned upright, scaled from 720x1280 to 384x736",
        "media moved before the text",
        f"max_tokens lowered from 4096 to {2048 - 10 - 278}",
    ]
    assert samples.is_red_over_blue(sent_picture(engine))
    assert engine.requests[0].keys() == {"model", "messages", "max_tokens"}


def test_a_request_may_lower_the_cap(engine, client):
    client.post(CHAT, json=question(picture(VGA), mm_processor_kwargs={"max_pixels": 100_000}))
    assert sent_picture(engine).size == (352, 256)


def test_with_fitting_off_only_the_cap_is_kept(engine):
    request = question("Hi", picture(samples.jpeg()), max_tokens=4096)
    with gateway_before(engine.url, fit=False) as client:
        client.post(CHAT, json=request | {"mm_processor_kwargs": {"max_pixels": 10**7, "fps": 4}})
    assert engine.requests == [request | {"model": "inner", "mm_processor_kwargs": {"fps": 4}}]


def test_a_picture_gives_way_to_text_and_text_is_never_cut(engine, client):
    text = "word " * 1750
    assert client.post(CHAT, json=question(picture(VGA), text)).status_code == 200
    assert sent_picture(engine).size == (544, 384)
    assert engine.parts[1]["text"] == text
    message = refusal(client.post(CHAT, json=question(picture(VGA), "word " * 2000)))
    assert "2048 tokens" in message and "2000 of text" in message
    assert "3000 tokens" in refusal(client.post(CHAT, json=question("word " * 3000)))
    assert "at least" in refusal(client.post(CHAT, json=question("x" * 10**6)))
    assert len(engine.requests) == 1


def test_a_completion_is_clamped_too(engine, client):
    client.gateway.open(replace(client.upstream, limits=replace(NANO, max_num_seqs=2)))
    for prompt in ("word " * 48, ["word", "word " * 48], [7] * 48, [[7], [7] * 48]):
        client.post("/v1/completions", json={"prompt": prompt, "max_tokens": 9000})
    assert [request["max_tokens"] for request in engine.requests] == [2000] * 4


def test_an_engine_with_no_tokenizer_is_asked_once(engine):
    engine.has_tokenizer = False
    tiled = replace(NANO, vision=Vision("tiled", tokens_per_image=400))
    with gateway_before(engine.url, limits=tiled) as client:
        client.post(CHAT, json=question(picture(VGA), "Hi", max_tokens=9000))
        assert 1500 < engine.requests[0]["max_tokens"] < 2048 - 400
        assert "at least 3000" in refusal(client.post(CHAT, json=question("word " * 3000)))
    assert engine.paths.count("/tokenize") == 1


@pytest.mark.parametrize(
    ("said", "second"),
    [
        ("'max_tokens' is too large: 900. ... and your request has 1500 input tokens", 548),
        ("maximum context length is 2048 ... prompt contains at least 1149 input tokens", None),
    ],
)
def test_the_engines_refusal_earns_one_retry(engine, client, said, second):
    engine.errors = [(400, {"error": {"message": said}})] * 3
    refused = client.post(CHAT, json=question(max_tokens=900))
    assert refused.json()["error"]["code"] == "context_length_exceeded"
    answered = client.post(CHAT, json=question(max_tokens=900))
    assert answered.status_code == 200 and "max_tokens" in answered.headers[ADJUSTED]
    assert [request["max_tokens"] for request in engine.requests] == [900, second] * 2


def test_more_pictures_than_the_plan_takes_become_a_grid(engine, client):
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (0, 0, 0)]
    parts = [picture(samples.encoded(Image.new("RGB", (640, 360), each))) for each in colours]
    assert "4 pictures" in client.post(CHAT, json=question("Hi", *parts)).headers[ADJUSTED]
    sheet = sent_picture(engine)
    assert len(engine.parts) == 2 and sheet.width * sheet.height <= NANO.max_image_pixels
    middles = [(sheet.width * x // 4, sheet.height * y // 4) for y in (1, 3) for x in (1, 3)]
    assert all(map(samples.is_near, map(sheet.getpixel, middles), colours))


def test_video_is_sampled_by_a_child_that_may_die(engine):
    clip, before = samples.clip(100), set(psutil.Process().children())
    with gateway_before(engine.url, limits=replace(NANO, max_video_pixels=10**7)) as client:
        assert "to 20 of 320x192" in client.post(CHAT, json=question(video(clip))).headers[ADJUSTED]
        (worker,) = set(psutil.Process().children()) - before
        worker.kill()
        wait_until(lambda: not worker.is_running())
        client.get("/health")

        client.post(CHAT, json=question(video(clip), mm_processor_kwargs={"fps": 4}))
        frames, rate = samples.frames_of(samples.from_data_url(engine.parts[0]["video_url"]["url"]))
        assert [samples.number_of(f) for f in frames] == [i * 10 // 4 for i in range(40)]
        assert rate == 4 and engine.requests[1]["mm_processor_kwargs"] == {
            "do_sample_frames": False
        }

        assert "never finished" in refusal(client.post(CHAT, json=question(video(clip[:500]))))
        long = samples.clip(size=(16, 16), times_ms=range(0, 2_400_000, 3000))
        assert "limit is 1800 s" in refusal(client.post(CHAT, json=question(video(long))))
    assert set(psutil.Process().children()) <= before


def test_video_for_an_engine_without_it_is_refused(engine):
    with gateway_before(engine.url, limits=replace(NANO, max_video_pixels=0)) as client:
        assert "no video" in refusal(client.post(CHAT, json=question(video(b"any"))))


def test_bad_requests_get_a_400_that_names_the_fault(engine, client):
    for body, fault in [
        (b"{", "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
        (b"[]", "JSON object"),
        ({"messages": []}, "at least one"),
        ({"messages": [{"role": "user", "content": {"image_url": "a"}}]}, "list of parts"),
        (question({"type": "image_url"}), "image_url.url"),
        (question(max_tokens="many"), "max_tokens"),
        (question(response_format="json"), "response_format"),
        (question(picture(VGA[:100])), "damaged"),
        (question(picture(VGA[: len(VGA) // 2])), "damaged"),
        (question({"image_url": "data:image/png;base64,é"}), "base64"),
        (question(picture(b"P5 9000 9000 255 ")), "too many pixels"),
    ]:
        content = body if isinstance(body, bytes) else json.dumps(body)
        assert fault in refusal(client.post(CHAT, content=content))
    assert engine.requests == []


def test_a_body_made_in_a_shell_works(engine, client):
    wrapped = "data:image/jpeg;base64," + base64.encodebytes(VGA).decode()
    body = json.dumps(question({"image_url": "URL"})).replace("URL", wrapped)
    assert client.post(CHAT, content=body.encode("utf-8-sig")).status_code == 200
    assert engine.parts == [picture(VGA)]


def test_a_large_body_is_refused_with_or_without_its_length(client, monkeypatch):
    monkeypatch.setattr(resources, "MAX_BODY_BYTES", 2**20)
    for content in (b" " * 2**22, iter([b" " * 2**20] * 4)):
        assert "1 MiB" in refusal(client.post(CHAT, content=content), 413)
