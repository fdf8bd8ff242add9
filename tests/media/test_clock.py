"""Faulty clocks and squeezed pixels give the same frames and times to every reader."""

import io
import random
from fractions import Fraction
from itertools import pairwise

import av
import pytest
from PIL import Image

from jetson_kit.media import decoding
from jetson_kit.media.aspect import parse_aspect
from jetson_kit.media.clips import probe_clip, sample_clip
from jetson_kit.media.clock import CameraClock
from jetson_kit.media.frames import frame_of, picture_of, with_aspect
from jetson_kit.media.recordings import recorded_frames
from tests.media import samples
from tests.media.test_clips import ROOMY, numbers

SIZE, FRAMES = (160, 96), 160
FAULTS = {
    "restarts": lambda number: 50 + number / 10 - 12 * (number >= 72),
    "restarts between key frames": lambda number: 50 + number % 83 / 10,
    "jumps": lambda number: 50 + number / 10 + 37_600 * (number >= 61),
    "jumps at once": lambda number: 50 + number / 10 + 37_600 * (number >= 1),
    "jumps and returns": lambda number: 50 + number / 10 + 7200 * (40 <= number < 90),
    "early stamps": lambda number: 50 + number / 10 - 3 * (number % 20 == 12),
    "early runs": lambda number: 50 + number / 10 - 3 * (number % 40 in (24, 25, 26)),
    "late stamps": lambda number: 50 + number / 10 + 3 * (number % 20 == 12),
}


def transport_stream(stamp_s):
    """A muxer refuses stamps that step back, so they are written into its output."""
    data = bytearray(samples.clip(FRAMES, SIZE, kind="mpegts", x264={"bf": "0"}))
    at = 0
    for number in range(FRAMES):
        at = data.index(b"\0\0\1\xe0", at) + 9
        ticks = round(stamp_s(number) * 90_000)
        for field in range(at, at + data[at - 1], 5):
            parts = (ticks >> 30) << 33 | (ticks >> 15 & 0x7FFF) << 17 | (ticks & 0x7FFF) << 1
            data[field : field + 5] = (data[field] >> 4 << 36 | parts | 0x100010001).to_bytes(
                5, "big"
            )
    return bytes(data)


def assert_ten_frames_a_second(path):
    seen = [(samples.number_of(picture_of(frame)), at) for frame, at in recorded_frames(path)]
    assert seen == [(number, pytest.approx(number / 10, abs=0.01)) for number in range(FRAMES)]
    assert probe_clip(path).duration_s == pytest.approx(16, abs=0.01)
    assert numbers(sample_clip(path, ROOMY)) == list(range(0, FRAMES, 5))
    for start in (52, 72, 123):
        window = sample_clip(path, ROOMY, start_s=start / 10, end_s=start / 10 + 3)
        assert numbers(window) == list(range(start, start + 30, 5))


@pytest.mark.parametrize("fault", FAULTS)
def test_a_recording_with_a_faulty_clock_keeps_its_true_times(tmp_path, fault):
    (path := tmp_path / "camera.ts").write_bytes(transport_stream(FAULTS[fault]))
    assert_ten_frames_a_second(path)


@pytest.mark.parametrize("kind", ["mp4", "matroska", "mpegts"])
def test_a_jump_among_reordered_frames_takes_no_time(tmp_path, kind):
    times = [100 * number + 7_200_000 * (number >= 61) for number in range(FRAMES)]
    (path := tmp_path / "clip").write_bytes(samples.clip(size=SIZE, times_ms=times, kind=kind))
    assert_ten_frames_a_second(path)


def test_joined_recordings_have_their_whole_length(tmp_path):
    halves = (
        samples.clip(
            80, SIZE, kind="mpegts", draw=lambda n, size, a=a: samples.numbered(n + a, size)
        )
        for a in (0, 80)
    )
    (path := tmp_path / "joined.ts").write_bytes(b"".join(halves))
    assert_ten_frames_a_second(path)


@pytest.mark.parametrize("kind", ["mp4", "matroska", "mpegts", "flv", "avi", "h264", "nut"])
def test_a_late_window_is_found_without_reading_all_before_it(monkeypatch, kind):
    source = samples.clip(400, SIZE, kind=kind)
    info, read, packets = probe_clip(source), [], decoding._packets
    monkeypatch.setattr(
        decoding, "_packets", lambda *given: (read.append(1) or each for each in packets(*given))
    )
    assert numbers(sample_clip(source, ROOMY, start_s=37, end_s=39, info=info)) == [
        370,
        375,
        380,
        385,
    ]
    assert len(read) < 250


@pytest.mark.parametrize("kind", ["mp4", "matroska"])
def test_a_time_lapse_and_a_long_still_keep_their_time(tmp_path, kind):
    for times in ([600_000 * number for number in range(6)], [0, 100, 200, 90_000, 90_100]):
        (path := tmp_path / "clip").write_bytes(samples.clip(size=SIZE, times_ms=times, kind=kind))
        assert [at * 1000 for _, at in recorded_frames(path)] == pytest.approx(times)
        assert probe_clip(path).duration_s > times[-1] / 1000


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("seed", range(5))
def test_a_live_camera_with_a_faulty_clock_keeps_true_time(fault, seed):
    chance, clock = random.Random(seed), CameraClock(1000)
    times = [
        clock.advance(FAULTS[fault](number), 1000 + number / 10 + chance.uniform(0, 0.05))
        for number in range(FRAMES)
    ]
    assert all(later > earlier for earlier, later in pairwise(times))
    assert times == pytest.approx([number / 10 for number in range(FRAMES)], abs=0.2)


def test_a_burst_after_a_hiccup_is_parted_and_an_outage_takes_its_time():
    clock = CameraClock(0)
    arrivals = [5.0 if 20 <= number < 50 else number / 10 for number in range(60)]
    times = [clock.advance(number / 10, at) for number, at in enumerate(arrivals)]
    assert times == pytest.approx([number / 10 for number in range(60)], abs=0.01)
    assert clock.advance(0, 65.9) == pytest.approx(65.9, abs=0.01)
    assert clock.advance(None, 70) == pytest.approx(70, abs=0.01)


def test_frames_that_a_slow_decoder_skipped_keep_their_time():
    clock = CameraClock(0)
    for number in range(40):
        clock.advance(number / 10, number / 5)
    assert clock.advance(7.5, 8.0) == pytest.approx(7.5, abs=0.01)


def squeezed(kind="mp4", frames=6, **options):
    """Shown at 320x120, it has a red square of 60 pixels."""
    picture = Image.new("RGB", (160, 120), samples.BLUE)
    picture.paste(samples.RED, (20, 20, 50, 80))
    return samples.clip(
        frames, picture.size, kind=kind, draw=lambda *_: picture, sar=Fraction(2), **options
    )


def red_shape(picture):
    left, top, right, bottom = picture.getchannel("R").point(lambda red: red > 120).getbbox()
    return (right - left) / (bottom - top)


@pytest.mark.parametrize(("kind", "rotation"), [("mp4", 0), ("mp4", 90), ("mpegts", 0)])
def test_flagged_pixels_are_square_for_every_reader(tmp_path, kind, rotation):
    (path := tmp_path / "clip").write_bytes(squeezed(kind, rotation=rotation))
    watched = picture_of(next(recorded_frames(path))[0])
    assert watched.size == probe_clip(path).size == ((120, 320) if rotation else (320, 120))
    assert red_shape(watched) == pytest.approx(1, abs=0.05)
    assert samples.is_near(watched.getpixel((watched.width - 5, 5)), samples.BLUE)
    assert red_shape(samples.frames_of(sample_clip(path, ROOMY).data)[0][0]) == pytest.approx(
        1, abs=0.1
    )


def test_aspect_gives_the_true_shape_of_a_stream_that_does_not_say():
    with av.open(io.BytesIO(squeezed())) as container:
        stored = next(container.decode(video=0))
    assert red_shape(picture_of(with_aspect(stored, parse_aspect("8:3")))) == pytest.approx(
        1, abs=0.05
    )
    right = frame_of(Image.new("RGB", (320, 180)))
    assert with_aspect(right, parse_aspect("16:9")) is right


@pytest.mark.parametrize("typed", ["", "wide", "16:0", "0:9", "100:1", "16:9:1"])
def test_what_is_no_aspect_is_refused(typed):
    with pytest.raises(ValueError, match="16:9"):
        parse_aspect(typed)


def test_the_check_of_a_camera_shows_its_true_shape(kit):
    (kit.folder / "a.mp4").write_bytes(samples.clip(4, (160, 180)))
    camera = '[[camera]]\nsource = "a.mp4"\naspect = "16:9"\n'
    (kit.folder / "rules.toml").write_text(
        f'{camera}[[rule]]\nname = "red"\nalert = "Is it red?"\n'
    )
    assert "320x180" in kit.run("watch", "--config", "rules.toml", "--check").stdout
