"""The WebUI's peak memory with each kind of camera, at the picture size of an 8 GB board."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from jetson_kit.webui.launcher.room import base_bytes, rtsp_bytes, webcam_bytes
from scripts.benchmarks.process_memory import peak_mib
from scripts.benchmarks.watch_rigs import LoopingCamera
from tests.testbed import free_port
from tests.testbed.browser import install_webui, webcam_tab
from tests.testbed.cli import Kit
from tests.webui.model_server import ModelServer

SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4k": (3840, 2160)}


def measure(folder, camera, options):
    """The peaks of the command and of the WebUI, in MiB, over three starts of the camera."""
    with ExitStack() as stack:
        kit, model = stack.enter_context(Kit(folder / "kit")), stack.enter_context(ModelServer())
        model.card["limits"] = {"max_image_pixels": options.pixels}
        flags = ["--url", model.url, "--port", free_port(), "--lan", "--host", "127.0.0.1"]
        url = install_webui(kit, python=options.python).json("webui", "--detach", *flags)["url"]
        tab = stack.enter_context(webcam_tab(url, "red", size=SIZES["720p"]))
        tab.log_in((kit.home / "webui_password").read_text().strip())
        if camera != "webcam":
            stream = stack.enter_context(LoopingCamera(folder, *SIZES[camera], busy=True))
            tab.page.click("[data-source=rtsp]")
            tab.page.fill("#rtspUrl", stream.open_url)
        for _ in range(3):
            tab.start()
            tab.caption()
            time.sleep(options.seconds / 3)
            tab.page.click("#smallStopBtn")
        return sorted(peak_mib(process.pid) for process in kit.processes())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cameras", nargs="*", default=["webcam", *SIZES])
    parser.add_argument("--pixels", type=int, default=640 * 480)
    parser.add_argument("--python", default="3.10")
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    for camera in options.cameras:
        with tempfile.TemporaryDirectory() as scratch:
            peaks = measure(Path(scratch), camera, options)
        width, height = SIZES.get(camera, (0, 0))
        stream = rtsp_bytes(width * height) if width else webcam_bytes(options.pixels)
        planned = (base_bytes(options.pixels) + stream) >> 20
        each = " + ".join(f"{peak:.0f}" for peak in peaks)
        print(f"{camera}: {each} = {sum(peaks):.0f} MiB; planned {planned}")
