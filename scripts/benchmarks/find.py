"""What `find` costs, and what it finds on real footage.

    python -m scripts.benchmarks.find calls|time|memory       # generated clips, and a stand-in
    python -m scripts.benchmarks.find footage FOLDER --url URL [--only TEXT ...]

FOLDER holds `labels.json` in `eval`'s format. An interrupted run goes on where it stopped.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from jetson_kit.events import ignore
from jetson_kit.find.footage import recorded_footage
from jetson_kit.find.search import Search
from jetson_kit.host.home import Home
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.memory import limit_heap_growth
from jetson_kit.watch.settings import Rule
from scripts.benchmarks.process_memory import peak_mib_of
from tests.watch.helpers import RED, RULE, Model

PIECE_S, VISIT = 10, (2, 9)
ROUNDS = 3


def write_piece(path, size, fps, visitor_at=None):
    """Ten seconds of a fixed, textured view with sensor noise. A visitor walks in and stands."""
    (width, height), random = size, np.random.default_rng(7)
    coarse = random.normal(120, 18, (36, 64)).astype(np.float32)
    view = np.asarray(Image.fromarray(coarse).resize(size))
    noise = random.normal(0, 5, (2 * height, width)).astype(np.float32)
    with av.open(str(path), "w") as clip:
        options = {"preset": "superfast", "bf": "0"}
        stream = clip.add_stream("libx264", fps, options, width=width, height=height)
        stream.bit_rate = 2_000_000 * width * height // (1280 * 720)
        for number in range(int(PIECE_S * fps)):
            top = random.integers(height)
            grey = (view + noise[top : top + height]).clip(0, 255).astype(np.uint8)
            pixels = np.dstack([grey] * 3)
            if visitor_at is not None and VISIT[0] <= (now := number / fps) < VISIT[1]:
                left = round(width * (visitor_at + 0.04 * min(now - VISIT[0], 2)))
                pixels[height // 2 : height * 3 // 4, left : left + width // 16] = RED
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        clip.mux(stream.encode(None))
    return path


def write_quiet_camera(path, seconds, size, fps, visits):
    """Gives the true visits. Encoded pieces are repeated, since encoding hours takes hours."""
    quiet, pieces = write_piece(path.with_name("quiet.mp4"), size, fps), seconds // PIECE_S
    with_visit = {(2 * n + 1) * pieces // (2 * visits): 0.8 * n / visits for n in range(visits)}
    with av.open(str(path), "w") as joined, av.open(str(quiet)) as model:
        stream = joined.add_stream_from_template(model.streams.video[0])
        for number in range(pieces):
            piece = quiet
            if number in with_visit:
                piece = write_piece(path.with_name("visit.mp4"), size, fps, with_visit[number])
            with av.open(str(piece)) as clip:
                for packet in (each for each in clip.demux() if each.size):
                    shift = round(number * PIECE_S / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    joined.mux(packet)
    return [tuple(number * PIECE_S + each for each in VISIT) for number in with_visit]


@contextmanager
def stand_in():
    model = Model().start()
    model.scores = True
    with tempfile.TemporaryDirectory() as folder:
        yield model.url, Path(folder)
    model.stop()


def search(path, question, url, home):
    footage = recorded_footage([path], None, (None, None), None, needs_time=False, emit=ignore)
    found = Search(home, Rule(name="find", alert=question), footage, ignore, ignore, ignore)
    found.run(url, None)
    return found.result()


def compare(result, visits):
    """The visits found, the events that are none, and the errors of starts and ends."""
    spans = [(each.start_s, each.end_s) for each in result.events]
    touching = [[s for s in spans if s[0] < end and start < s[1]] for start, end in visits]
    errors = [
        error
        for found, (start, end) in zip(touching, visits, strict=True)
        if found
        for error in (abs(found[0][0] - start), abs(found[-1][1] - end))
    ]
    return sum(map(bool, touching)), len({*spans} - {s for each in touching for s in each}), errors


def calls(_):
    with stand_in() as (url, folder):
        visits = write_quiet_camera(folder / "hour.mp4", 3600, (640, 360), 5, 10)
        result = search(folder / "hour.mp4", RULE[1], url, Home.under(folder))
    found, false, errors = compare(result, visits)
    # A repeated piece can have a kept answer, which a real camera's frame would not.
    print(
        f"{result.calls + result.reused} calls for an hour. Found {found} of {len(visits)} visits"
    )
    print(f"and {false} other events. The largest error of a time is {max(errors):.1f} s.")


def own_time(_):
    limit_heap_growth(reuse_frames=True)
    with stand_in() as (url, folder):
        write_quiet_camera(clip := folder / "clip.mp4", 120, (1280, 720), 30, 1)
        search(folder / "quiet.mp4", RULE[1], url, Home.under(folder))
        ratios = []
        for number in range(ROUNDS):
            began = time.process_time()
            for _ in recorded_frames(clip):
                pass
            decoded = time.process_time()
            search(clip, RULE[1], url, Home.under(folder / str(number)))
            ratios.append((time.process_time() - decoded) / (decoded - began))
    rounds = ", ".join(f"{ratio:.2f}" for ratio in ratios)
    print(f"{statistics.median(ratios):.2f} times the processor time of decoding alone ({rounds}).")


def memory(_):
    with stand_in() as (url, folder):
        for seconds, visits in ((600, 2), (36_000, 60)):
            # A frame in five seconds keeps ten hours within a minute or two of work.
            clip = folder / "clip.mp4"
            write_quiet_camera(clip, seconds, (320, 180), Fraction(1, 5), visits)
            command = [sys.executable, "-m", "jetson_kit", "find", RULE[1], clip, "--url", url]
            env = os.environ | {"JETSON_COSMOS_HOME": str(folder)}
            print(f"{timedelta(seconds=seconds)}: {peak_mib_of(command, env):.0f} MiB at most")


def footage(options):
    for label in json.loads((options.folder / "labels.json").read_text()):
        name = f"{Path(label['clip']).stem}: {label['question']}"
        if options.only and not any(text in name for text in options.only):
            continue
        result = search(
            options.folder / label["clip"], label["question"], options.url, Home.current()
        )
        found, false, errors = compare(result, label["yes"])
        times = f"{statistics.median(errors):.1f} s, at most {max(errors):.1f} s" if errors else "-"
        print(
            f"{name} {result.calls + result.reused} calls in {label['duration']:.0f} s; "
            f"{found} of {len(label['yes'])} found as {len(result.events)} events, {false} false; "
            f"median error {times}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    for title, run in {"calls": calls, "time": own_time, "memory": memory}.items():
        commands.add_parser(title).set_defaults(run=run)
    real = commands.add_parser("footage")
    real.add_argument("folder", type=Path)
    real.add_argument("--url", required=True)
    real.add_argument("--only", nargs="+", help='parts of "CLIP: QUESTION"')
    real.set_defaults(run=footage)
    chosen = parser.parse_args()
    chosen.run(chosen)
