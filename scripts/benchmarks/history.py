"""What alert clips and notifications cost a watch, in processor time and memory."""

import argparse
import os
import statistics
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from jetson_kit.events import ignore
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.units import KIB, MIB
from jetson_kit.watch.events import CheckResult
from jetson_kit.watch.history.clips import ClipRecorder
from jetson_kit.watch.sampling.frames import SAMPLE_S, Frame
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.outputs import NotifySettings
from scripts.benchmarks.process_memory import peak_mib

ROUNDS = 5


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
        rule, began = Rule(name="rule", alert="?"), time.process_time()
        recorder.start_clip(CheckResult("camera", rule, datetime.now(), length_s - 4))
        recorder.close(None)
        encoding.append(time.process_time() - began)
    alone, both = statistics.median(decoding), statistics.median(buffering)
    print(f"Decoding alone: {alone / length_s:.1%} of a core")
    print(f"With the clip buffer: {both / length_s:.1%} of a core, {both / alone:.2f} times that")
    print(f"The buffer: {recorder.buffered_bytes / MIB:.1f} MiB after {length_s:.0f} s")
    print(f"One clip: {statistics.median(encoding):.2f} s of a core, {sizes[0] / KIB:.0f} KiB")
    print(f"Peak memory: {peak_mib(os.getpid()) - peak_before:.0f} MiB more than decoding alone")


def notifications():
    from jetson_kit.watch.sinks.notify import notifiers

    before = psutil.Process().memory_info().rss
    list(notifiers(NotifySettings(urls="json://127.0.0.1"), "benchmark", ignore))
    print(f"Loading Apprise: {(psutil.Process().memory_info().rss - before) / MIB:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a recording of at least 8 s")
    clips(parser.parse_args().video)
    notifications()
