"""The limits of an 8 GB board. scripts/benchmarks/gateway_load.py measures the memory itself."""

import base64
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from PIL import Image

from jetson_kit.cli.gateway_options import GatewayFlags, gateway_settings
from jetson_kit.errors import UsageError
from jetson_kit.gateway import resources
from jetson_kit.gateway.body_parser import BodyParser
from jetson_kit.gateway.resources import ResourceLimits, budget_for, limits_for
from jetson_kit.gateway.spool import EncodedBody, Media, Spool
from jetson_kit.host.facts import SYSROOT_VARIABLE
from jetson_kit.host.home import Home
from jetson_kit.planning.budget import GATEWAY_BYTES
from jetson_kit.prepare.jobs import catalog_of
from jetson_kit.units import GIB, MIB
from tests.gateway.support import (
    ADJUSTED,
    CHAT,
    NANO_BUDGET,
    gateway_before,
    picture,
    question,
    video,
)
from tests.gateway.test_fitting import VGA, refusal
from tests.media import samples
from tests.testbed import wait_until, write_board

SPELLINGS = [
    ("", ""),
    ("/", "\\/"),
    ("+", "\\u002B"),
    ("=", "\\u003d"),
    ("A", "A\\r\\n"),
    ("+", "-"),
]


@pytest.fixture
def nano(engine):
    with gateway_before(engine.url, memory_budget=NANO_BUDGET) as client:
        yield client


@seed(1)
@settings(max_examples=50)
@given(
    st.lists(st.binary(max_size=200), max_size=3),
    st.text(max_size=20) | st.just('"url": "data:image/png;base64,AAAA"'),
    st.sampled_from(SPELLINGS),
    st.integers(1, 300),
    st.sampled_from([0, 100, MIB]),
)
def test_a_body_is_the_same_however_it_is_cut_escaped_and_stored(files, text, escape, step, room):
    request = question(*map(picture, files), text)
    body = json.dumps(
        question(*[{"type": "image_url", "image_url": {"url": 7}}] * len(files), text)
    )
    for data in files:
        encoded = base64.b64encode(data).decode().replace(*escape)
        body = body.replace('"url": 7', f'"url": "data:image\\/jpeg;base64,{encoded}"', 1)
    spool, held, made = Spool(room), [], []

    def new_media(media_type):
        made.append(Media(media_type, spool, held.append))
        return made[-1]

    parser = BodyParser(ResourceLimits(), new_media, lambda *_: None)
    for start in range(0, len(body), step):
        parser.feed(body[start : start + step].encode())
    written = EncodedBody(parser.finish())
    assert json.loads(written.content()) == request and written.length == len(written.content())
    assert len(made) == len(files) and 0 <= spool.free_bytes <= room
    for media in made:
        media.close()
    assert (spool.free_bytes, sum(held)) == (room, 0)


@pytest.mark.parametrize(
    ("board", "flag", "budget"),
    [
        ("super-nano-r36", None, 2 * GATEWAY_BYTES),
        ("orin-nx-16-r36", None, None),
        ("thor-r38", "300M", 300 * MIB),
        ("super-nano-r36", "0", None),
    ],
)
def test_the_budget_comes_from_the_board_or_the_flag(tmp_path, monkeypatch, board, flag, budget):
    write_board(tmp_path / "board", board)
    monkeypatch.setenv(SYSROOT_VARIABLE, str(tmp_path / "board"))
    home = Home.current()
    assert (
        gateway_settings(home, "localhost", 8000, GatewayFlags(), memory_budget=flag).memory_budget
        == budget
    )
    with pytest.raises(UsageError, match="160M"):
        gateway_settings(home, "localhost", 8000, GatewayFlags(), memory_budget="90M")


def test_a_long_context_gets_room_for_its_text():
    assert limits_for(NANO_BUDGET, 262_144).text_bytes >= 8 * 262_144


def test_phone_photos_and_1080p_clips_work_and_leave_no_child(engine, nano):
    before = set(psutil.Process().children())
    photo = samples.jpeg((4032, 3024)) + bytes(6 * MIB)
    assert (
        "scaled from 4032x3024" in nano.post(CHAT, json=question(picture(photo))).headers[ADJUSTED]
    )
    clip = samples.clip(4, (1920, 1080)) + b"\x00\x60\x00\x08free" + bytes(6 * MIB)
    assert "of 1920x1080" in nano.post(CHAT, json=question(video(clip))).headers[ADJUSTED]
    assert set(psutil.Process().children()) <= before
    # From a temporary file, and still byte for byte.
    padded = picture(VGA + bytes(3 * MIB))
    assert ADJUSTED not in nano.post(CHAT, json=question(padded)).headers
    assert engine.parts == [padded]


def test_what_cannot_fit_is_refused_with_the_limit(engine, nano):
    webp = samples.encoded(Image.new("RGB", (4000, 3000)), "WEBP", method=0)
    png = samples.encoded(Image.new("1", (9000, 6900)), "PNG")
    for part, named in [
        (picture(webp), "4000x3000 WEBP picture"),
        (picture(png), "9000x6900 PNG picture"),
        (video(samples.clip(2, (3840, 2160))), "3840x2160 clip"),
    ]:
        message = refusal(nano.post(CHAT, json=question(part)))
        assert named in message and "memory limit" in message
    message = refusal(nano.post(CHAT, json=question(picture(bytes(5 * MIB)))))
    assert message.startswith("The picture is not") and "/proc" not in message
    assert "512 KiB" in refusal(nano.post(CHAT, json=question("x" * MIB)), 413)
    assert engine.requests == []
    engine.deltas = [{"content": "word " * 300_000}]
    assert "limit of 1 MiB" in refusal(nano.post(CHAT, json=question()))


def test_a_decoder_that_outgrows_its_estimate_is_stopped(nano):
    """The header says nothing of these comments, which Pillow keeps in memory twice."""
    comments = (b"\xff\xe2\xff\xffICC_PROFILE\0" + bytes(65_521)) * 720
    message = refusal(nano.post(CHAT, json=question(picture(VGA[:2] + comments + VGA[2:]))))
    assert "memory limit of 108 MiB" in message


def test_endless_json_is_refused_before_it_is_parsed_on_any_board(client, nano):
    body = b'{"messages":[' + b"[]," * 600_000 + b"[]]}"
    assert "1,000,000 JSON values" in refusal(client.post(CHAT, content=body), 413)
    assert "10,485 JSON values" in refusal(nano.post(CHAT, content=body), 413)


def test_large_requests_give_way_to_small_ones(engine, nano, monkeypatch):
    monkeypatch.setattr(resources, "MAX_HELD_BYTES", MIB)
    engine.gate.clear()
    with ThreadPoolExecutor(3) as pool:
        running = pool.submit(nano.post, CHAT, json=question())
        wait_until(lambda: engine.requests)
        large = pool.submit(nano.post, CHAT, json=question(picture(VGA.ljust(MIB - 2000))))
        wait_until(lambda: len(nano.gateway._queue._placed) == 2)
        small = pool.submit(nano.post, CHAT, json=question(picture(VGA)))
        assert "hold over 1 MiB" in refusal(large.result(), 429)
        engine.gate.set()
        assert running.result().status_code == small.result().status_code == 200


def test_a_disk_that_takes_no_upload_is_named(nano, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "gone"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    assert "TMPDIR" in refusal(nano.post(CHAT, json=question(picture(VGA + bytes(3 * MIB)))), 507)
    assert nano.post(CHAT, json=question(picture(VGA))).status_code == 200


@pytest.mark.parametrize(
    ("name", "changes", "machine_gib", "mib"),
    [
        ("super-nano", {}, 64, 200),
        ("super-nano", {"system_reserve_mib": 256}, 8, 328),
        ("super-nano", {"system_reserve_mib": 0}, 8, 160),
        ("orin-nx", {}, 16, None),
        ("cpu", {}, 8, 200),
        ("cpu", {}, 16, None),
    ],
)
def test_the_budget_follows_a_jetsons_plan_and_else_the_machine(name, changes, machine_gib, mib):
    profile = catalog_of(Home.current()).profiles[name].model_copy(update=changes)
    assert budget_for(machine_gib * GIB, profile) == (mib and mib * MIB)
