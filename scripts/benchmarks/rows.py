"""The peak memory of `watch`, up to a stored alert clip, against its row of the plan."""

import argparse
import tempfile
from pathlib import Path

from jetson_kit.prepare.reservations import camera_bytes
from jetson_kit.units import MIB, width_and_height
from scripts.benchmarks.dashboard import AlertingModel
from scripts.benchmarks.process_memory import peak_mib
from scripts.benchmarks.watch_rigs import LoopingCamera
from tests.testbed import wait_until
from tests.testbed.cli import Kit

CLIPS = 2


def measure(folder, size, count):
    with (
        Kit(folder / "kit") as kit,
        AlertingModel(0.3, 0.3, 0) as model,
        LoopingCamera(folder, *size, busy=True) as camera,
        (folder / "log").open("w") as log,
    ):
        flags = ["--alert", "Is there a person?", "--url", model.url]
        watch = kit.popen("watch", *[camera.open_url] * count, *flags, stdout=log, stderr=log)
        wait_until(lambda: len(list(kit.home.rglob("*.mp4"))) >= CLIPS, 400, "the alerts' clips")
        return peak_mib(watch.pid)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cameras", nargs="*", default=["1280x720", "1920x1080", "3*1280x720"])
    for cameras in parser.parse_args().cameras:
        count, _, typed = cameras.rpartition("*")
        size, count = width_and_height(typed), int(count or 1)
        with tempfile.TemporaryDirectory() as scratch:
            peak = measure(Path(scratch), size, count)
        row = camera_bytes("watch", [size] * count) / MIB
        print(f"{cameras}: {peak:.0f} MiB, {peak / row:.2f} of its row of {row:.0f}", flush=True)
