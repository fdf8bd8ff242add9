"""What alert clips and a long past cost, in processor time and memory."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from jetson_kit.events import ignore
from jetson_kit.host.home import Home
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.units import KIB, MIB
from jetson_kit.watch.events import CheckResult
from jetson_kit.watch.history.clips import ClipRecorder
from jetson_kit.watch.history.evidence import Evidence
from jetson_kit.watch.history.folders import DATABASE_NAME, watcher_folder
from jetson_kit.watch.history.writer import HistoryWriter
from jetson_kit.watch.sampling.frames import SAMPLE_S, Frame
from jetson_kit.watch.settings import Rule
from scripts.benchmarks.process_memory import peak_mib, peak_mib_of

ROUNDS = 5
RULE = Rule(name="rule", alert="?")


def play(path, recorder=None):
    """The processor seconds that it takes, and the video's length."""
    began, due_s, now = time.process_time(), 0.0, datetime.now(timezone.utc)
    for frame, offset_s in recorded_frames(path):
        if recorder and offset_s >= due_s:
            due_s = offset_s + 0.95 * SAMPLE_S
            recorder.add_frame("camera", Frame(frame, now, offset_s))
    return time.process_time() - began, offset_s


def clips(path):
    decoding, buffering, encoding, sizes = [], [], [], []
    play(path)
    peak_before = peak_mib(os.getpid())
    for _ in range(ROUNDS):
        decoding.append(play(path)[0])
        recorder = ClipRecorder(lambda check, mp4: sizes.append(len(mp4)), ignore)
        seconds, length_s = play(path, recorder)
        buffering.append(seconds)
        began = time.process_time()
        recorder.start_clip(CheckResult("camera", RULE, datetime.now(), length_s - 4))
        recorder.close(None)
        encoding.append(time.process_time() - began)
    alone, both = statistics.median(decoding), statistics.median(buffering)
    print(f"Decoding alone: {alone / length_s:.1%} of a core")
    print(f"With the clip buffer: {both / length_s:.1%} of a core, {both / alone:.2f} times that")
    print(f"The buffer: {recorder.buffered_bytes / MIB:.1f} MiB after {length_s:.0f} s")
    print(f"One clip: {statistics.median(encoding):.2f} s of a core, {sizes[0] / KIB:.0f} KiB")
    print(f"Peak memory: {peak_mib(os.getpid()) - peak_before:.0f} MiB more than decoding alone")


def long_past():
    """As ratios, since the work must not grow with the past."""
    with tempfile.TemporaryDirectory() as folder:
        few, many = (saving_s(Path(folder, str(count)), count) for count in (30, 3000))
        print(f"Saving a picture beside 3,000 takes {many / few:.2f} times as long as beside 30")
        few, many = (listing_mib(Path(folder, f"home-{count}"), count) for count in (100, 100_000))
        print(f"alerts --json: {few:.0f} MiB for 100 alerts, and {many:.0f} MiB for 100,000")


def saving_s(folder, count):
    folder.mkdir()
    for number in range(count):
        (folder / f"20260101T000000Z_gate_rule_{number:08}.site.alert.jpg").write_bytes(b"old")
    evidence, times = Evidence(folder, "site", 500 * MIB, ignore), []
    frame = Frame(Image.effect_noise((640, 360), 20).convert("RGB"), datetime.now(), 0)
    for number in range(50):
        began = time.process_time()
        evidence.save_frame(CheckResult("gate", RULE, frame.time, 0, id=str(number)), frame)
        times.append(time.process_time() - began)
    return statistics.median(times)


def listing_mib(home, count):
    path = watcher_folder(Home.under(home), "site") / DATABASE_NAME
    writer = HistoryWriter(path, "site", 500 * MIB, ignore)
    row = {"source": "gate", "rule": "car", "question": "Is there a car?", "alerts_on": "yes"}
    row |= {"offset_s": 0, "threshold": 0.5, "reason": "A car.", "late": 0, "region": "[0,0,1,1]"}
    for number in range(count):
        writer.add("alerts", row | {"id": str(number), "time": time.time() - number / 2})
    writer.close()
    command = [sys.executable, "-m", "jetson_kit", "alerts", "--json"]
    return peak_mib_of(command, os.environ | {"JETSON_COSMOS_HOME": str(home)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a recording of at least 8 s")
    clips(parser.parse_args().video)
    long_past()
