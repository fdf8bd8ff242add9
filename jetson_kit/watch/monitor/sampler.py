"""One camera's frames on their way to its rules: five a second are compared, the rest pass by."""

import math
import statistics
import threading
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import numpy as np
from av import VideoFrame

from jetson_kit.media.cameras import SILENCE_S
from jetson_kit.media.frames import is_stretched
from jetson_kit.watch.events import Outage
from jetson_kit.watch.journal.backlog import HeldFrames
from jetson_kit.watch.monitor.streams import RuleStream, Selection
from jetson_kit.watch.sampling.blindness import Blindness, BlindnessDetector
from jetson_kit.watch.sampling.change import Cells, Shrinker, watched_cells
from jetson_kit.watch.sampling.frames import SAMPLE_S, Frame, LazyPixels, Pixels, RecentFrames
from jetson_kit.watch.settings.regions import WHOLE
from jetson_kit.watch.settings.sources import WatchedSource

STALE_S = 5.0
"""Without a frame for this long, no answer counts as current."""

_LONGEST_STEP_S = 5.0
_REPEAT_LEVELS, _LONGEST_REPEAT_S = 4, 0.9


@dataclass(frozen=True)
class Arrival:
    """A frame as its source hands it over. Lazy pixels are converted only if they are needed."""

    pixels: Pixels | LazyPixels
    time: datetime
    offset_s: float
    read_at: float
    header: object = None

    def frame(self) -> Frame:
        pixels = self.pixels() if callable(self.pixels) else self.pixels
        return Frame(pixels, self.time, self.offset_s, self.header)

    def stamp(self) -> Frame:
        return Frame(b"", self.time, self.offset_s, self.header)


@dataclass(frozen=True)
class SampledFrame:
    frame: Frame
    cells: Cells
    blindness: Blindness | None
    is_repeat: bool
    """It looks like a frame of the last second, so a clip loses nothing without it."""


@dataclass
class CameraClock:
    """A live camera's own time. Frames come in bursts after a hiccup; their stamps part them."""

    arrived_at: float
    offset_s: float = 0.0
    _stamp_s: float | None = None
    _gaps: deque[float] = field(default_factory=lambda: deque(maxlen=4))

    def advance(self, stamp_s: float | None, now: float) -> float:
        step_s = 0.0 if stamp_s is None or self._stamp_s is None else stamp_s - self._stamp_s
        if self.offset_s:
            self._gaps.append(now - self.arrived_at)
        self.offset_s += (
            step_s if 0 < step_s < _LONGEST_STEP_S else max(now - self.arrived_at, 1e-6)
        )
        self.arrived_at, self._stamp_s = now, stamp_s
        return self.offset_s

    def is_silent(self, now: float, least_s: float = SILENCE_S) -> bool:
        """A slow camera gets three of its own intervals."""
        gaps = list(self._gaps)
        interval_s = statistics.median_low(gaps) if len(gaps) > 1 else 0
        return now - self.arrived_at > max(least_s, 3 * interval_s)


class CameraSampler:
    """Its methods are for the camera's own thread, which holds `lock`."""

    def __init__(self, source: WatchedSource, now: float) -> None:
        self.lock = threading.RLock()
        self.clock = CameraClock(now)
        self.streams: Sequence[RuleStream] = ()
        self.newest: Arrival | None = None
        self.size: tuple[int, int] | None = None
        self.outage: Outage | None = None
        self.ended = self.is_stretched = False
        self.compresses = False
        """Whether the frames that it keeps become JPEGs, which trades time for memory."""
        self._shrinker = Shrinker()
        self._recent = RecentFrames(0)
        self._due_s = -math.inf
        self._distinct: tuple[float, Cells] | None = None
        self.configure(source)

    def configure(self, source: WatchedSource) -> None:
        self.source, self.name = source, source.name
        watched = watched_cells(WHOLE, source.settings.ignore)
        detects = source.settings.detect_blindness
        self._blindness = BlindnessDetector(watched, live=source.is_live) if detects else None

    @property
    def offset_s(self) -> float:
        return self.newest.offset_s if self.newest else 0.0

    def arrive(self, arrival: Arrival) -> bool:
        """Whether this frame is due to be sampled."""
        self.newest, offset_s = arrival, arrival.offset_s
        return offset_s >= self._due_s or any(each.wants(offset_s) for each in self.streams)

    def sample(self, arrival: Arrival) -> SampledFrame:
        offset_s = arrival.offset_s
        self._due_s = offset_s + 0.95 * SAMPLE_S
        frame = arrival.frame()
        video = frame.video()
        self.size = video.width, video.height
        self.is_stretched = self.is_stretched or is_stretched(video)
        cells = self._shrinker.cells(video)
        digest = partial(_digest, video)
        blindness = self._blindness.see(cells, offset_s, digest) if self._blindness else None
        return SampledFrame(frame, cells, blindness, self._is_repeat(cells, offset_s))

    def select(
        self, sampled: SampledFrame, read_at: float, streams: Sequence[RuleStream]
    ) -> list[tuple[RuleStream, Selection]]:
        windows = {stream: stream.rule.window for stream in streams}
        self._recent.seconds = max((window or 0 for window in windows.values()), default=0)
        if self._recent.seconds:
            self._recent.add(sampled.frame)
        else:
            self._recent.clear()
        held = {
            window: HeldFrames(
                self.name, sampled.frame, read_at, self._recent.last(window) if window else ()
            )
            for window in set(windows.values())
        }
        seen = [(each, each.see(held[window], sampled.cells)) for each, window in windows.items()]
        selections = [(stream, selection) for stream, selection in seen if selection]
        if self.compresses:
            kept = {each.candidate for each in streams} | {each.frame for _, each in selections}
            for frames in held.values():
                if frames in kept:
                    frames.compress()
        return selections

    def _is_repeat(self, cells: Cells, offset_s: float) -> bool:
        if self._distinct:
            since_s, before = self._distinct
            is_recent = 0 <= offset_s - since_s < _LONGEST_REPEAT_S
            if is_recent and np.abs(cells.astype(np.int16) - before).max() <= _REPEAT_LEVELS:
                return True
        self._distinct = offset_s, cells
        return False


def _digest(video: VideoFrame) -> int:
    """Of the first plane, without the padding of its rows, which a decoder leaves undefined."""
    plane = video.planes[0]
    rows = np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)
    width = plane.width * (1 if video.format.is_planar else video.format.padded_bits_per_pixel // 8)
    return zlib.crc32(np.ascontiguousarray(rows[:, :width]).data)
