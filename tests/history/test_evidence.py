import io
from datetime import timedelta

import av
import numpy as np
import pytest
from PIL import Image

from jetson_kit.events import ignore
from jetson_kit.watch.history import clips
from jetson_kit.watch.history.evidence import Evidence
from jetson_kit.watch.sampling.frames import Frame
from tests.client.scripted import colour
from tests.history.staged import GREY, ago, check_of, staged

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))


def save(evidence, number=0, **fields):
    check = check_of(id=f"{number:08}", **fields)
    return check, evidence.save_frame(check, Frame(NOISE, check.time, 0))


def film(stage, start_s, end_s, name, size=(641, 361)):
    frame = av.VideoFrame.from_image(Image.new("RGB", size, name))
    for step in range(round(start_s * 5), round(end_s * 5)):
        stage.outputs.on_frame("gate", Frame(frame, ago(), step / 5))


def frames_of(path):
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        assert (stream.codec.name, stream.format.name) == ("h264", "yuv420p")
        return [(round(each.time, 1), colour(each.to_image())) for each in container.decode(stream)]


def test_evidence_stays_under_its_cap_and_deletes_only_its_own(tmp_path):
    (tmp_path / "holiday.jpg").write_bytes(bytes(50_000))
    _, real = save(Evidence(tmp_path, "real", 10_000, ignore))
    evidence = Evidence(tmp_path, "trial", 10_000, ignore)
    paths = [save(evidence, number, source="../a/b")[1] for number in range(1, 9)]
    kept = sorted(tmp_path.glob("*.trial.alert.jpg"))
    assert kept == paths[-len(kept) :]
    assert 5_000 < sum(path.stat().st_size for path in kept) <= 10_000
    assert (tmp_path / "holiday.jpg").exists() and real.exists()


def test_a_clip_counts_and_displaces_only_older_alerts(tmp_path):
    evidence = Evidence(tmp_path, "site", 15_000, ignore)
    (first, first_path), (second, second_path) = save(evidence, 1), save(evidence, 2)
    assert evidence.save_clip(first, bytes(10_000)) is None
    first_clip = evidence.save_clip(first, bytes(1000))
    assert first_path.exists() and second_path.exists() and first_clip.exists()
    assert evidence.save_clip(second, bytes(10_000)).exists() and second_path.exists()
    assert not first_path.exists() and not first_clip.exists()


def test_frames_of_the_earlier_layout_stay_where_they_are(home, history):
    old = home.state / "watch/evidence/20260101T000000Z_gate_door_0a1b2c3d.alert.jpg"
    old.parent.mkdir(parents=True)
    old.write_bytes(bytes(50_000))
    for name in ("site", "trial"):
        with staged(name, evidence={"max_size": "10K"}) as stage:
            assert stage.raise_alert().evidence.parent == old.parent / name
    assert old.exists()


@pytest.mark.parametrize("region", [(0.25, 0.5, 0.75, 1), ((0.25, 0.5), (0.75, 0.5), (0.5, 1))])
def test_the_region_is_drawn_on_a_copy(history, region):
    with staged() as stage:
        stage.raise_alert(GREY.resize((2560, 1440)), region)
    (alert,) = history.alerts()
    evidence, picture = Image.open(alert.evidence), Image.open(alert.picture)
    assert evidence.size == (2560, 1440) and np.ptp(np.asarray(evidence)) < 3
    assert picture.size == (1280, 720)
    red, _, blue = picture.getpixel((640, 360))
    assert red > blue + 100 and picture.getpixel((640, 500)) == GREY.getpixel((0, 0))
    assert list(alert.evidence.parent.glob("*.jpg")) == [alert.evidence]


def test_a_clip_shows_before_and_after_although_the_answer_came_later(history):
    with staged() as stage:
        film(stage, 0, 10, "green")
        film(stage, 10, 12, "red")
        stage.raise_alert(offset_s=10)
        film(stage, 12, 20, "blue")
    frames = frames_of(history.alerts()[0].clip)
    assert [name for _, name in frames] == ["green"] * 20 + ["red"] * 10 + ["blue"] * 11
    assert (frames[20][0], frames[-1][0]) == (4, 8)


def test_a_clip_is_finished_when_the_watch_ends_or_the_camera_changes_size(history):
    with staged() as stage:
        film(stage, 0, 1, "green")
        stage.raise_alert(offset_s=0.8)
        film(stage, 1, 2, "red", size=(100, 200))
    assert [name for _, name in frames_of(history.alerts()[0].clip)] == ["green"] * 5 + ["red"] * 5


def test_an_alert_whose_frame_is_lost_gets_no_empty_picture(history):
    with staged() as stage:
        assert stage.raise_alert(picture=b"", late=True).evidence is None
    (alert,) = history.alerts()
    assert (alert.evidence, alert.picture) == (None, None)


def test_max_size_0_saves_no_picture(history, home):
    with staged(evidence={"max_size": 0}) as stage:
        film(stage, 0, 1, "green")
        assert stage.raise_alert(region=(0, 0, 0.5, 0.5)).evidence is None
    (alert,) = history.alerts()
    assert (alert.evidence, alert.picture, alert.clip) == (None, None, None)
    assert "max_size is 0" in alert.no_clip
    assert not {".jpg", ".mp4"} & {path.suffix for path in home.state.rglob("*")}


def test_the_buffer_is_bounded_and_a_moment_that_left_it_gets_no_clip():
    saved = []
    recorder = clips.ClipRecorder(lambda check, mp4: saved.append(type(mp4)), ignore)
    busy = Image.effect_noise((480, 270), 90).convert("RGB")
    for step in range(50):
        for source in ("gate", "yard"):
            recorder.add_frame(source, Frame(busy, ago(), step / 5))
    assert clips.BUFFER_BYTES * 0.9 < recorder.buffered_bytes <= clips.BUFFER_BYTES
    for offset_s in (0.2, 9.6):
        recorder.start_clip(check_of(offset_s=offset_s))
    recorder.close(None)
    assert saved == [str, bytes]


@pytest.mark.parametrize(("step_s", "length_s"), [(1, 8), (3, 6)])
def test_a_still_scene_fills_its_clip_and_a_silent_camera_does_not(step_s, length_s):
    saved = []
    recorder = clips.ClipRecorder(lambda check, mp4: saved.append(mp4), ignore)
    for offset_s in range(0, 16, step_s):
        recorder.add_frame("gate", Frame(NOISE, ago(), offset_s))
        if offset_s == 6:
            recorder.start_clip(check_of(source="gate", offset_s=5.5))
    recorder.close(None)
    with av.open(io.BytesIO(*saved)) as clip:
        assert max(frame.time for frame in clip.decode()) == pytest.approx(length_s, abs=0.01)


def test_a_late_alert_gets_its_clip_from_the_kept_frames_and_not_from_another_run(history):
    moment = ago(hours=1)
    kept = tuple(
        Frame(Image.new("RGB", (64, 48), name), moment + timedelta(seconds=after_s), 10 + after_s)
        for name, after_s in [("green", -50), ("red", 0), ("green", 3), ("blue", 60)]
    )
    with staged() as stage:
        film(stage, 0, 20, "blue")
        stage.raise_alert(time=moment, offset_s=10, late=True, kept=kept)
    frames = frames_of(history.alerts()[0].clip)
    assert [name for _, name in frames] == ["green"] * 20 + ["red"] * 15 + ["green"] * 5


def test_an_alert_without_a_clip_says_why(history):
    with staged() as stage:
        film(stage, 10, 11, "green")
        late, fresh = (stage.raise_alert(offset_s=offset_s).id for offset_s in (1, 10.8))
        assert "still being recorded" in history.alert(fresh).no_clip
    assert "not enough frames" in history.alert(late).no_clip
    assert history.alert(fresh).no_clip is None
    history.alert(fresh).clip.unlink()
    assert "deleted to make room" in history.alert(fresh).no_clip


def test_the_folder_is_listed_once_unless_somebody_else_changes_it(tmp_path, monkeypatch):
    listings, own_files = [], Evidence._own_files
    monkeypatch.setattr(Evidence, "_own_files", lambda e: listings.append(e) or own_files(e))
    one, other = (Evidence(tmp_path, "site", 20_000, ignore) for _ in range(2))
    for number in range(30):
        save(one, number)
    assert listings == [one]
    for number in range(30, 60):
        save(other if number < 50 else one, number)
    assert listings == [one, other, one]
    assert 15_000 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 20_000
