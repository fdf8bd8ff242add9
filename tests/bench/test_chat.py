"""The chat workloads over HTTP, and what a run says about its server."""

import base64
import io
import json
import os
from contextlib import contextmanager
from dataclasses import replace

import av
import pytest
from PIL import Image, ImageChops

from jetson_kit.bench import scenes, subject, summary
from jetson_kit.bench.chat_server import Streamed
from jetson_kit.bench.options import Options
from jetson_kit.bench.records import Machine
from jetson_kit.bench.session import bench, measure
from jetson_kit.client.endpoint import Endpoint
from jetson_kit.client.served import Served
from jetson_kit.errors import EngineError, ServerError, UnsupportedError, UsageError
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.host.server_record import ServerRecord, save_server
from jetson_kit.host.telemetry import Telemetry
from tests.testbed import write_board

SMALL = Options(("text",), requests=2, output_tokens=20, picture_size=(64, 64))
PLAN = {
    "model": "cosmos-reason2-2b",
    "profile": "super-nano",
    "engine": "vllm",
    "image": "vllm:orin",
    "image_id": "sha256:abc",
    "flags": ["--max-num-batched-tokens", "2048", "--api-key", "k3y1", "k3y2", "--hf-token=k3y3"],
    "ceiling": {"bandwidth_gb_s": 102.0, "bytes_per_token": 2_000_000_000},
}


def run(server, **changes):
    return bench(Home.current(), replace(SMALL, **changes), url=server.url)


def stored_text(run):
    return "".join(file.read_text() for file in run.folder.rglob("*.json*"))


def save_plan(server, plan):
    save_server(
        Home.current(),
        ServerRecord("ready", server.url, "scripted", os.getpid(), PlanSummary.from_json(plan)),
    )


@contextmanager
def as_our_own(server):
    with Daemon(Home.current(), "server").claim():
        save_plan(server, PLAN)
        yield


def decoded(url):
    return io.BytesIO(base64.b64decode(url.partition(",")[2]))


def test_every_validity_check_can_fail(server, own_home):
    faults = [
        ("http_500", {"status": 500}),
        ("http_429", {"status": 429}),
        ("no_reply", {"status": 503}),
        ("no_reply", {"finish": None}),
        ("http_500", {"error": "the engine died"}),
        ("empty", {"pieces": [" ", "\n"]}),
        ("garbage", {"pieces": ["!"] * 20}),
        ("token_count", {"counted": 19, "finish": "stop"}),
        ("token_count", {"counted": 21}),
        ("token_count", {"pieces": ["Red."]}),
        ("token_count", {"usage": False}),
        (None, {"field": "reasoning"}),
        (None, {}),
    ]
    server.script = {number: changes for number, (_, changes) in enumerate(faults, 1)}
    measured = measure(Endpoint(server.url), "text", requests=len(faults), output_tokens=20)
    assert [attempt.failure for attempt in measured.attempts] == [name for name, _ in faults]
    assert measured.tokens_per_s == 2 * 20 / measured.window.seconds
    assert len(server.bodies) == 1 + len(faults), "nothing is retried"
    assert not list(own_home.rglob("*.json*"))


def test_a_silent_server_fails_that_request_only(server):
    server.script = {1: {"hang": True}}
    measured = measure(Endpoint(server.url), "text", requests=2, timeout_s=3)
    assert [attempt.failure for attempt in measured.attempts] == ["timeout", None]


def test_tokens_without_text_still_take_their_time():
    streamed = Streamed()
    for at_s, piece in enumerate(["", "A", " box", "", ""]):
        streamed.feed({"choices": [{"delta": {"content": piece}}]}, at_s)
    streamed.feed({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 4}}, 5)
    assert (streamed.arrivals_s[0], streamed.last_token_s) == (1, 4)


def test_the_role_chunk_is_not_the_first_token(server):
    server.always = {"prefill_s": 0.05}
    assert measure(Endpoint(server.url), "text", requests=1).first_token_s.p50 >= 0.05


@pytest.mark.parametrize("refused", [{"ignore_eos"}, {"ignore_eos", "chat_template_kwargs"}, set()])
def test_a_server_that_cannot_hold_a_length_is_credited_what_it_wrote(server, refused):
    server.refused_fields, server.holds_length = refused, False
    done = run(server)
    assert done.heading.contract.workloads["text"]["output_length"] == "at most"
    assert [attempt.output_tokens for attempt in done.measurements[0].valid] == [3, 3]


def test_without_usage_pieces_are_counted_and_the_contract_says_so(server):
    server.always = {"usage": False}
    done = run(server)
    assert done.heading.contract.workloads["text"]["tokens_counted_by"] == "stream pieces"
    assert done.measurements[0].output_tokens == 20


def test_the_prompt_shrinks_to_a_small_context(server):
    server.card["max_model_len"] = 256
    run(server)
    assert 50 < len(server.bodies[0]["messages"][0]["content"][0]["text"].split()) < 150
    with pytest.raises(UsageError, match="context length of 256"):
        run(server, prompt_words=300)


def test_no_patch_of_a_picture_is_sent_twice():
    one, other = (Image.open(decoded(scenes.picture_url(1, tag, (256, 128)))) for tag in "12")
    change = ImageChops.difference(one.reduce(2), other.reduce(2))
    corners = [(x, y) for x in range(0, 128, 16) for y in range(0, 64, 16)]
    assert all(change.crop((x, y, x + 16, y + 16)).getbbox() for x, y in corners)


def test_a_clip_earns_the_frames_that_it_holds(server):
    measured = measure(Endpoint(server.url), "video", requests=1)
    url = server.bodies[1]["messages"][0]["content"][0]["video_url"]["url"]
    with av.open(decoded(url)) as clip:
        frames = sum(1 for _ in clip.decode(video=0))
    assert measured.frames_per_minute == pytest.approx(60 * frames / measured.window.seconds)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"status": 400, "why": "At most 0 image(s)"}, "At most 0 image(s)"),
        ({"prompt_tokens": 20}, "ignored the image"),
    ],
)
def test_a_workload_that_the_server_cannot_take_is_skipped(server, changes, reason):
    server.script = {0: changes}
    image, text = run(server, workloads=("image", "text")).results
    assert reason in image.skipped
    assert text.state == "complete"


def test_limits_that_allow_no_video_spare_the_request(server):
    server.card["limits"] = {"max_model_len": 2048, "max_image_pixels": 307200}
    with pytest.raises(UnsupportedError, match="no video"):
        measure(Endpoint(server.url), "video")
    assert not server.bodies


def test_an_engine_that_fails_on_pictures_is_not_excused(server):
    server.script = {0: {"status": 500, "why": "out of memory"}}
    with pytest.raises(EngineError, match="out of memory"):
        run(server, workloads=("image",))


def test_records_hold_no_key_and_no_address(server, monkeypatch):
    server.key = "s3cret-key"
    monkeypatch.setenv("JETSON_COSMOS_API_KEY", server.key)
    echo = f"{server.key} at {server.url} on 127.0.0.1"
    server.script = {1: {"status": 500, "why": echo}, 2: {"pieces": [echo]}}
    text = stored_text(run(server))
    assert "*** at its address on HOST" in text
    assert not any(private in text for private in (server.key, "127.0.0.1"))


def test_our_own_server_brings_its_plan_board_and_ceiling(server, tmp_path, monkeypatch):
    root = write_board(tmp_path, "super-nano-r36")
    (root / "var/lib/nvpmodel").mkdir(parents=True, exist_ok=True)
    (root / "var/lib/nvpmodel/status").write_text("pmode:0002")
    modes = "# < POWER_MODEL ID=2 NAME=OLD >\n< POWER_MODEL ID=2 NAME=MAXN_SUPER >\n"
    (root / "etc/nvpmodel.conf").write_text(modes)
    monkeypatch.setenv("JETSON_COSMOS_SYSROOT", str(root))
    with as_our_own(server):
        done = bench(Home.current(), SMALL)
    document = json.loads(json.dumps(summary.document(done)))
    terms, cell = document["contract"], document["cells"][0]
    assert terms["server"]["image_id"] == "sha256:abc"
    assert terms["server"]["flags"][:2] == PLAN["flags"][:2]
    assert "k3y" not in stored_text(done)
    assert "Orin Nano" in terms["machine"]["hardware"]
    assert "SYSROOT" in terms["machine"]["hardware"]
    assert terms["machine"]["power_mode"] == "MAXN_SUPER"
    assert cell["share_of_ceiling"] == pytest.approx(cell["decode_tokens_per_s"] / 51)
    assert cell["peak_memory_mib"] > 0


def test_a_cell_does_not_count_if_the_plan_changed_under_it(server, own_home):
    server.script = {1: {"action": lambda: save_plan(server, PLAN | {"flags": ["--other"]})}}
    with as_our_own(server), pytest.raises(ServerError, match="changed during the run"):
        bench(Home.current(), SMALL)
    assert not list(own_home.rglob("complete.json"))


def test_this_machine_is_not_named_for_a_server_elsewhere():
    # Only the address is looked at; nothing is sent.
    elsewhere = Endpoint("http://jetson.invalid:8000/v1")
    found = subject.identify(Home.current(), elsewhere, Served("m"), Telemetry())
    assert (found.machine, found.is_here) == (Machine(), False)
    assert "invalid" not in repr(found)


def test_a_forwarded_port_is_elsewhere_too(server, monkeypatch):
    monkeypatch.setattr("psutil.Process.name", lambda process: "ssh")
    done = run(server)
    assert done.heading.contract.machine == Machine()
    assert done.measurements[0].window.peak_memory_bytes is None
