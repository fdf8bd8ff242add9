import time
from datetime import datetime, timezone
from pathlib import Path

import av
import pytest

from jetson_kit.watch.recording_times import recording_time
from tests.watch.helpers import scene

SIX_IN_BERLIN = datetime(2026, 3, 1, 17, 0, 5, tzinfo=timezone.utc)


@pytest.fixture(autouse=True)
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1")
        time.tzset()
        yield
    time.tzset()


def tagged(path, **tags):
    with av.open(str(path), "w", options={"movflags": "use_metadata_tags"}) as clip:
        clip.metadata.update(tags)
        stream = clip.add_stream("mpeg4", 5, width=256, height=144)
        clip.mux(stream.encode(av.VideoFrame.from_ndarray(scene(), format="rgb24")))
        clip.mux(stream.encode(None))
    return path


@pytest.mark.parametrize(
    "name",
    [
        "Mp4Record/2026-03-01/RecM01_20260301_180005_180140_6D28808_1A468F9.mp4",
        "RecS02_DST20260301_180005_180032_2B14808_32F1DF.mp4",
        "Gate_01_20260301180005.mp4",
        "192.0.2.64_01_20260301180005123.mp4",
        "NVR_ch1_main_20260301180005_20260301190000.dav",
        "cam/2026-03-01/001/dav/18/18.00.05-18.59.59[M][0@0][0].dav",
        "Camera1/2026-03-01/18-00-05.mp4",
        "2026/03/01/180005.mp4",
        "2026-03-01 18-00-05.mkv",
        "2026-03-01T18-00-05.mp4",
        "2026-03-01_18-00-05-123456.mp4",
        "VID_20260301_180005.mp4",
        "PXL_20260301_170005123.mp4",
        "gate.20260301_170005Z.mp4",
        "recordings/2026-03-01/17/gate/00.05.mp4",
    ],
)
def test_a_recorders_file_name_gives_the_time(name):
    found = recording_time(Path(name))
    assert (found.began, found.origin) == (SIX_IN_BERLIN, "file name")


@pytest.mark.parametrize(
    "name", ["clip.mp4", "2026-03-01.mp4", "20261301_180005.mp4", "id_920260301180005123456.mp4"]
)
def test_other_numbers_are_no_time(tmp_path, name):
    assert recording_time(tagged(tmp_path / name)) is None


def test_the_flag_beats_the_name_which_beats_the_metadata(tmp_path):
    exported = {"creation_time": "2026-03-01T17:00:05.000000Z"}
    found = recording_time(tagged(tmp_path / "a.mp4", **exported))
    assert (found.began, found.origin) == (SIX_IN_BERLIN, "metadata")
    named = tagged(tmp_path / "20260101_120000.mp4", **exported)
    assert recording_time(named).began.month == 1
    assert recording_time(named, SIX_IN_BERLIN).origin == "--recorded-at"
    iphone = {"com.apple.quicktime.creationdate": "2026-03-01T18:00:05+0100"}
    assert recording_time(tagged(tmp_path / "b.mov", **iphone)).began == SIX_IN_BERLIN
    assert recording_time(tagged(tmp_path / "c.mp4", creation_time="2000-01-01T00:00:09Z")) is None
