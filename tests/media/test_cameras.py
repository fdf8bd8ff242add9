"""What can be run of local cameras: no V4L2 device and no Argus daemon is here."""

import json
import signal
from contextlib import closing
from itertools import islice

import av
import psutil
import pytest

from jetson_kit.errors import InputError
from jetson_kit.media.cameras import (
    csi,
    devices,
    find_camera,
    is_camera,
    live,
    nvdec,
    usb,
)
from tests.testbed.support import program
from tests.watch.helpers import visits, write_clip


def test_cameras_are_told_from_files():
    cameras = ["RTSP://a/b", "rtsps://a", "/dev/video0", "/dev/v4l/by-id/usb-x", "csi://1"]
    cameras += ["rtsp+udp://a", "rtmp://a/b", "https+insecure://a", "gst:videotestsrc"]
    assert all(map(is_camera, cameras))
    assert not any(map(is_camera, ["rtsp.mp4", "/dev/stdin", "video0", "-"]))


def test_a_missing_usb_camera_is_named():
    with pytest.raises(InputError, match="Cannot read /dev/video999: No such file"):
        find_camera("/dev/video999").grab()


def test_copied_packets_keep_their_pictures_and_times(tmp_path):
    with av.open(str(write_clip(tmp_path / "a.mp4", visits(1, length=2)))) as clip:
        frames = list(islice(live.live_frames(clip, 60, copy=True), 8))
    assert [frame.time for frame in frames] == pytest.approx([step / 5 for step in range(8)])
    assert frames[-1].to_image().getpixel((9, 9))[0] > 200


def test_a_frame_that_comes_after_the_silence_is_not_taken_for_a_live_one(tmp_path):
    path = write_clip(tmp_path / "a.mp4", visits(length=1))
    with av.open(str(path)) as clip, pytest.raises(TimeoutError):
        next(live.live_frames(clip, 0, copy=False))


def test_a_decoder_that_falls_behind_skips_ahead(tmp_path):
    with av.open(str(write_clip(tmp_path / "a.mp4", visits(length=12), fps=50))) as clip:
        receiver = live._Receiver(clip, 60, copy=False)
        receiver.run()
        waiting = list(iter(receiver.take, None))
        assert waiting[0].is_keyframe
        assert len(waiting) <= 250
        assert waiting[-1].pts * waiting[-1].time_base > 11.9


def runners():
    return [one for one in psutil.Process().children() if "gst_runner" in str(one.cmdline())]


@pytest.fixture
def argus(monkeypatch):
    """Real GStreamer, with the given source in place of NVIDIA's two elements."""
    program("gst-launch-1.0")
    real = csi.pipeline(1).replace("(memory:NVMM)", "").replace("nvvidconv", "videoconvert")

    def install(source):
        swapped = real.replace("nvarguscamerasrc sensor-id=1", source)
        monkeypatch.setattr(csi, "pipeline", lambda _: swapped)

    return install


@pytest.mark.stack
def test_csi_frames_come_whole_through_gstreamer(argus):
    argus("videotestsrc pattern=red")
    picture = find_camera("csi://1").grab()
    assert picture.size == (1280, 720)
    assert all(high - low < 4 for low, high in picture.getextrema())
    assert picture.getpixel((0, 0)) == pytest.approx((255, 0, 0), abs=30)
    assert not runners()


@pytest.mark.stack
@pytest.mark.parametrize("terminated", [False, True])
def test_the_csi_pipeline_stops_in_order_and_sees_no_display(
    argus, monkeypatch, tmp_path, terminated
):
    argus("videotestsrc is-live=true name=sensor")
    log = tmp_path / "gst.log"
    for name, value in {"DISPLAY": "localhost:10", "GST_DEBUG": "GST_STATES:4"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("GST_DEBUG_FILE", str(log))
    with closing(find_camera("csi://1").frames()) as frames:
        next(frames)
        (runner,) = runners()
        assert "DISPLAY" not in runner.environ()
        if terminated:
            runner.send_signal(signal.SIGTERM)
    lines = log.read_text().splitlines()
    assert any("<sensor>" in line and "completed state change to NULL" in line for line in lines)


@pytest.mark.stack
def test_gstreamers_complaint_is_passed_on(argus):
    argus("nosuchcamerasrc")
    with pytest.raises(InputError, match='no element "nosuchcamerasrc"'):
        find_camera("csi://1").grab()


@pytest.mark.stack
def test_a_users_pipeline_keeps_its_size_and_its_secrets(monkeypatch):
    program("gst-launch-1.0")
    monkeypatch.setenv("SECRET", 'Zq9 ! "Kw')
    camera = find_camera(
        "gst:videotestsrc pattern=blue name=${SECRET} ! \\\n"
        "video/x-raw, width=(int)854, height=480, format=RGB ! appsink drop=1"
    )
    with closing(camera.frames()) as frames:
        picture = next(frames).to_image()
        assert "Zq9" not in str([runners()[0].cmdline(), camera])
    assert camera.name == "gst:videotestsrc" and picture.size == (856, 480)
    assert picture.getpixel((850, 470)) == pytest.approx((0, 0, 255), abs=30)
    with pytest.raises(InputError, match=r"could not set property .*\*\*\*") as refusal:
        find_camera("gst:videotestsrc pattern=${SECRET}").grab()
    assert "Zq9" not in str(refusal.value) and "Kw" not in str(refusal.value)
    with pytest.raises(InputError, match="the stream ended"):
        list(find_camera("gst:videotestsrc num-buffers=2").frames())


@pytest.mark.stack
def test_a_pipelines_flagged_pixels_are_square():
    program("gst-launch-1.0")
    caps = "video/x-raw,width=160,height=120,pixel-aspect-ratio=2/1"
    width, height = find_camera(f"gst:videotestsrc ! {caps}").grab().size
    assert width / height == pytest.approx(8 / 3, abs=0.05)


def plug_in(root, number, name, bus, index=0):
    node = root / "sys/devices" / bus / f"video{number}"
    for folder in (node, root / "sys/class/video4linux", root / "dev/v4l/by-id"):
        folder.mkdir(parents=True, exist_ok=True)
    (node / "name").write_text(f"{name}\n")
    (node / "index").write_text(f"{index}\n")
    (root / "sys/class/video4linux" / node.name).symlink_to(node)
    (root / "dev" / node.name).touch()
    if "usb" in bus:
        (root / f"dev/v4l/by-id/usb-C920-video-index{index}").symlink_to(f"../../{node.name}")


def test_the_boards_cameras_are_listed_with_what_to_type(kit, monkeypatch):
    kit.on_board("super-nano-r36")
    assert "No USB or CSI camera" in kit.run("cameras").stdout
    plug_in(kit.sysroot, 999, "vi-output, imx477 10-001a", "tegra-capture-vi")
    plug_in(kit.sysroot, 2, "vi-output, imx219 9-0010", "tegra-capture-vi")
    plug_in(kit.sysroot, 0, "HD Pro Webcam C920", "3610000.usb/usb1/1-2")
    plug_in(kit.sysroot, 1, "HD Pro Webcam C920", "3610000.usb/usb1/1-2", index=1)
    (kit.sysroot / nvdec.DECODER_PLUGIN).parent.mkdir(parents=True, exist_ok=True)
    (kit.sysroot / nvdec.DECODER_PLUGIN).touch()
    listed = json.loads(kit.run("cameras", "--json").stdout)
    assert [(each["source"], each["kind"], each["name"]) for each in listed["cameras"]] == [
        ("/dev/video0", "usb", "HD Pro Webcam C920"),
        ("csi://0", "csi", "imx219 9-0010"),
        ("csi://1", "csi", "imx477 10-001a"),
    ]
    assert listed["hardware_decoder"]
    assert "/dev/video0  /dev/v4l/by-id/usb-C920-video-index0" in kit.run("cameras").stdout

    monkeypatch.setattr(usb, "local_cameras", lambda: devices.local_cameras(kit.sysroot))
    with pytest.raises(InputError, match="write csi://1"):
        find_camera("/dev/video999").grab()
