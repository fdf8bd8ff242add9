"""The page's RTSP input, against a real RTSP server."""

import numpy as np
import pytest

from jetson_kit.media.addresses import split_address
from tests.testbed import free_port
from tests.testbed.browser import install_webui, webcam_tab
from tests.watch.servers import RtspCamera

pytestmark = pytest.mark.stack


@pytest.fixture
def blue_camera(tmp_path):
    camera = RtspCamera(tmp_path)
    camera.picture = np.full_like(camera.picture, (0, 0, 255))
    yield camera.start()
    camera.stop()


def test_an_rtsp_camera_is_captioned_and_stopping_it_crashes_nothing(kit, model, blue_camera):
    flags = ["--detach", "--url", model.url, "--port", free_port()]
    with webcam_tab(install_webui(kit).json("webui", *flags)["url"], "red") as tab:
        tab.page.click("[data-source=rtsp]")
        tab.page.fill("#rtspUrl", split_address(blue_camera.url).url)
        tab.page.fill("#processEvery", "2")
        for answer in (None, "Again."):
            model.answer = answer
            tab.start()
            tab.wait_for("#resultTextContent", answer or "A blue circle.")
            tab.page.click("#smallStopBtn")
