"""What the choice of frames saves and what it costs, on generated 720p clips. No model is needed.

The clips are synthetic: a fixed view with sensor noise, H.264 compression, drifting light, a
shadow that wanders, and small visitors who stay in a corner for one second.
"""

import statistics
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import av
import numpy as np
from PIL import Image

from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.sampling.sampler import Sampler, Watch
from jetson_kit.watch.settings import CameraSettings, Rule
from jetson_kit.watch.settings.sources import WatchedSource

WIDTH, HEIGHT = 1280, 720
VISITOR_WIDTH, VISITOR_HEIGHT = 48, 96
SECONDS, FPS = 240, 10
NOISE = 6


@dataclass(frozen=True)
class Visit:
    start_s: float
    right: bool
    bottom: bool
    contrast: int

    def depth(self, offset_s: float) -> int:
        """How many pixels the visitor has come in from the edge: in and out, never still."""
        return max(0, round(100 * (1 - abs(offset_s - self.start_s - 0.5) * 2)))


VISITS = [
    Visit(14.35, False, False, 70),
    Visit(52.0, True, True, -45),
    Visit(58.7, True, False, 30),
    Visit(131.5, False, True, -30),
    Visit(170.15, True, True, 45),
    Visit(221.8, False, False, -60),
]


def write_clip(path: Path, seconds: int, fps: int, visits: list[Visit]) -> None:
    random = np.random.default_rng(7)
    scene = np.full((HEIGHT, WIDTH), 110, np.float32)
    for columns, spread in ((8, 20), (64, 12), (320, 8)):
        coarse = random.normal(0, spread, (columns * 9 // 16, columns)).astype(np.float32)
        scene += np.asarray(Image.fromarray(coarse).resize((WIDTH, HEIGHT)))
    noise = random.normal(0, NOISE, (2 * HEIGHT, 2 * WIDTH)).astype(np.float32)
    across = np.linspace(0, 1, WIDTH, dtype=np.float32)
    with av.open(str(path), "w") as clip:
        options = {"preset": "superfast", "g": str(2 * fps)}
        stream = clip.add_stream("libx264", fps, options, width=WIDTH, height=HEIGHT)
        stream.bit_rate = 2_000_000
        for index in range(seconds * fps):
            now = index / fps
            shadow = 1 - 0.2 * np.exp(-(((across - now / SECONDS) * 5) ** 2))
            luma = scene * (shadow * float(1 + 0.3 * np.sin(now * 2 * np.pi / 90)))
            for visit in visits:
                depth = visit.depth(now)
                view = luma[:: -1 if visit.bottom else 1, :: -1 if visit.right else 1]
                view[8 : 8 + VISITOR_HEIGHT, max(0, depth - VISITOR_WIDTH) : depth] += (
                    visit.contrast
                )
            top, left = random.integers(HEIGHT), random.integers(WIDTH)
            luma += noise[top : top + HEIGHT, left : left + WIDTH]
            planes = np.full((HEIGHT * 3 // 2, WIDTH), 128, np.uint8)
            planes[:HEIGHT] = luma.clip(16, 235)
            clip.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        clip.mux(stream.encode(None))


def selected(path: Path, every: float | None = None) -> list[float]:
    """The offsets of the frames that `watch` would send to the model."""
    source = WatchedSource("clip", path, CameraSettings(source=str(path), every=every))
    sampler = Sampler(Watch(1, source, {1: Rule(name="r", alert="Anyone?")}))
    offsets = []
    for pixels, offset_s in recorded_frames(path):
        if sampler.is_due(offset_s):
            sampled = sampler.sample(Frame(pixels, datetime.now(), offset_s), 0)
            offsets += [each.frames.frame.offset_s for each in sampled.selections]
    return offsets + [each.frames.frame.offset_s for each in sampler.finish()]


def seen(offsets: list[float]) -> int:
    """A visit counts only if some checked frame has the whole visitor in it."""
    return sum(any(visit.depth(at) >= VISITOR_WIDTH for at in offsets) for visit in VISITS)


def processor_percent(path: Path, seconds: int) -> tuple[float, float]:
    """Of one core, in real time: decoding and picking, and decoding alone. Medians of five."""
    ours, decoding = [], []
    for _ in range(5):
        start = time.process_time()
        selected(path)
        middle = time.process_time()
        with av.open(str(path)) as clip:
            for _frame in clip.decode(video=0):
                pass
        ours.append(middle - start)
        decoding.append(time.process_time() - middle)
    return 100 * statistics.median(ours) / seconds, 100 * statistics.median(decoding) / seconds


def measure() -> list[tuple[str, str, float, float, str]]:
    """Rows of what, against, ours, theirs and unit."""
    with tempfile.TemporaryDirectory() as folder:
        long, smooth = Path(folder, "long.mp4"), Path(folder, "smooth.mp4")
        write_clip(long, SECONDS, FPS, VISITS)
        write_clip(smooth, 20, 30, VISITS)
        ours, fixed = selected(long), selected(long, every=1)
        cost, decoding = processor_percent(smooth, 20)
    return [
        (
            "watch: model calls, synthetic clip",
            "one check a second",
            len(ours),
            len(fixed),
            "calls",
        ),
        (
            f"watch: one-second visits seen whole, of {len(VISITS)}",
            "one check a second",
            seen(ours),
            seen(fixed),
            "visits",
        ),
        ("watch: processor time, 720p at 30 fps", "decoding alone", cost, decoding, "% of a core"),
    ]
