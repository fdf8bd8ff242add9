"""Takes the README's picture: the real dashboard and a running model, on frames of real footage.

    python -m scripts.write_dashboard_picture CLIPS --url URL

CLIPS is a folder with the four clips named below, from Intel's IoT Developer Kit sample videos.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from jetson_kit.media.frames import picture_of
from jetson_kit.media.recordings import recorded_frames
from tests.dashboard.site import Page, write_rules
from tests.testbed import wait_until
from tests.testbed.browser import webcam_tab
from tests.testbed.cli import Kit

PICTURE = Path(__file__).parents[1] / "docs/images/dashboard.png"
CAMERAS = {
    "car-park": ("cars.mp4", 16.6),
    "meeting-room": ("room-people.mp4", 2),
    "workshop": ("worker-helmet.mp4", 2),
    "aisle": ("store-aisle.mp4", 2),
}
RULES = """
[[rule]]
name = "red-car"
alert = "Is there a red car?"
cameras = ["car-park"]

[[rule]]
name = "person"
alert = "Is there a person?"
cameras = ["meeting-room", "workshop"]

[[rule]]
name = "fire"
alert = "Is anything on fire?"
cameras = ["aisle"]
"""


def pixels_at(clip: Path, wanted_s: float) -> np.ndarray:
    frame = next(frame for frame, offset_s in recorded_frames(clip) if offset_s >= wanted_s)
    # `filming` adds a flicker, which must not wrap round to black.
    return np.asarray(picture_of(frame)).clip(max=252)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("clips", type=Path)
    parser.add_argument("--url", required=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Kit(folder) as kit:
        write_rules(kit, CAMERAS, RULES)
        site = Page(kit, "--url", options.url)

        def are_answered() -> bool:
            return all(site.rule(camera)["score"] is not None for camera in range(len(CAMERAS)))

        with site.filming() as showing:
            for name, (clip, offset_s) in CAMERAS.items():
                showing[name] = pixels_at(options.clips / clip, offset_s)
            wait_until(are_answered, 600, "an answer for each camera")
            with webcam_tab(site.url, "white", viewport={"width": 1480, "height": 560}) as tab:
                tab.page.locator(".tile img[src]").nth(len(CAMERAS) - 1).wait_for()
                tab.page.wait_for_timeout(2000)
                tab.page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
