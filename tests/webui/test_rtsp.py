"""The page's RTSP input, against a real RTSP server."""

import av
import numpy as np
import pytest

from jetson_kit.media.addresses import split_address
from jetson_kit.units import MIB
from jetson_kit.webui.launcher import FOLDER
from jetson_kit.webui.launcher.room import base_bytes, rtsp_bytes, webcam_bytes
from tests.testbed import free_port
from tests.testbed.browser import Tab, install_webui, webcam_tab, webui_environment
from tests.testbed.support import run_checked
from tests.watch.servers import RtspCamera

pytestmark = pytest.mark.stack


@pytest.fixture
def blue_camera(tmp_path):
    camera = RtspCamera(tmp_path)
    camera.picture = np.full_like(camera.picture, (0, 0, 255))
    yield camera.start()
    camera.stop()


def test_an_rtsp_camera_is_captioned_through_stops_typos_and_a_gap(kit, model, blue_camera):
    flags = ["--detach", "--url", model.url, "--port", free_port()]
    with webcam_tab(install_webui(kit, python="3.12").json("webui", *flags)["url"], "red") as tab:
        tab.page.click("[data-source=rtsp]")
        tab.page.fill("#rtspUrl", split_address(blue_camera.url).url)
        tab.page.fill("#processEvery", "2")
        for answer in (None, "Again."):
            model.answer = answer
            tab.start()
            tab.wait_for("#resultTextContent", answer or "A blue circle.")
            tab.page.click("#smallStopBtn")

        # A test of the address opens no stream that a reload could leave behind.
        tab.page.click("#testRtspBtn")
        tab.wait_for("#rtspStatus", "256x144")
        assert tab.page.request.get(f"{tab.page.url}api/rtsp/status").json()["active_streams"] == 0

        tab.page.fill("#rtspUrl", f"rtsp://admin:hunter2@{blue_camera.address}")
        tab.start()
        tab.wait_for("#kitBanner", "Check the address and the password")
        assert "hunter2" not in tab.page.inner_text("body")

        tab.page.fill("#rtspUrl", split_address(blue_camera.url).url)
        tab.page.click("#bigStartBtn")
        tab.wait_for("#resultTextContent", "Again.")
        blue_camera.stop()
        tab.wait_for("#connectionStatus", "No video")
        assert "No caption" in tab.page.inner_text("#resultTextContent")
        model.answer = "Back."
        blue_camera.start()
        tab.wait_for("#resultTextContent", "Back.")
        tab.wait_for("#connectionStatus", "Streaming")


ENCODE_FOR_THE_BROWSER = """
import asyncio, sys
from aiortc.codecs.vpx import Vp8Encoder
from live_vlm_webui.rtsp_track import RTSPVideoTrack

sys.path.append(sys.argv.pop(1))
from launcher.room import Room
from launcher.rtsp import track_class

async def main(stream):
    track, encoder = track_class(RTSPVideoTrack, Room(None))(stream), Vp8Encoder()
    for _ in range(8):
        print(encoder.encode(await track.recv())[1])

asyncio.run(main(*sys.argv[1:]))
"""


def test_a_camera_whose_clock_steps_back_still_reaches_the_browser(tmp_path):
    stream = tmp_path / "camera.ts"
    for first_pts in (100, 0):
        with stream.open("ab") as file, av.open(file, "w", "mpegts") as output:
            video = output.add_stream("libx264", 10, {"tune": "zerolatency"}, width=64, height=64)
            for pts in range(first_pts, first_pts + 5):
                frame = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))
                frame.pts = pts
                output.mux(video.encode(frame))
    python = webui_environment() / "bin/python"
    printed = run_checked(python, "-c", ENCODE_FOR_THE_BROWSER, FOLDER.parent, stream)
    sent_at = [int(word) for word in printed.split()]
    assert len(sent_at) == 8
    assert sent_at == sorted(set(sent_at))


WIDTH_SENT = """async () => {
    const figures = [...(await peerConnection.getStats()).values()];
    return figures.find((each) => each.type === "outbound-rtp").frameWidth;
}"""


def test_cameras_that_the_plan_has_no_room_for_are_refused(kit, model, own_server, blue_camera):
    room_mib = (base_bytes(65_536) + rtsp_bytes(256 * 144)) // MIB - 1
    assert base_bytes(65_536) + webcam_bytes(65_536) < room_mib * MIB
    own_server("ready", max_image_pixels=65_536, memory={"webui_mib": room_mib})
    url = install_webui(kit).json("webui", "--detach", "--port", free_port())["url"]
    with webcam_tab(url, "red") as tab:
        tab.start()
        assert tab.caption() == "A red circle."
        assert tab.page.evaluate(WIDTH_SENT) <= 296
        assert tab.page.evaluate("videoElement.videoWidth") == 640

        second = Tab(tab.page.context.browser.new_page())
        second.page.goto(url)
        second.start()
        second.wait_for("#kitBanner", "Stop the camera in the other tab")

        tab.page.click("#smallStopBtn")
        tab.page.click("[data-source=rtsp]")
        tab.page.fill("#rtspUrl", split_address(blue_camera.url).url)
        tab.page.click("#bigStartBtn")
        tab.wait_for("#kitBanner", "This camera, at 256x144, needs 24 MiB")
