"""A short clip around each alert, from a small buffer of each camera's last seconds."""

import io
import math
import queue
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import pairwise
from typing import Any

import av
from PIL import Image

from jetson_kit.errors import InputError
from jetson_kit.events import Emit, WarningEvent
from jetson_kit.media.frames import quarter_turns, upright
from jetson_kit.units import KIB, MIB
from jetson_kit.watch.events import CheckResult
from jetson_kit.watch.sampling.frames import SAMPLE_S, Frame
from jetson_kit.watch.threads import start_thread

BEFORE_S = AFTER_S = 4.0
EDGE = 480
"""A clip's longer side. The Orin Nano has no hardware encoder, so clips are small."""
BUFFER_BYTES = 4 * MIB
"""For all cameras together, but each gets at least `LEAST_BYTES_A_CAMERA`."""
LEAST_BYTES_A_CAMERA = 768 * KIB

# An alert comes some seconds after its frame, so the buffer reaches further back than a clip.
_BUFFER_S = 60.0
# A still scene sends about one frame a second. A longer gap is the camera's own.
_LONGEST_STILL_S = 1.25
_MOST_WAITING = 16
_JPEG_QUALITY = 70
_MILLISECOND = Fraction(1, 1000)
_SAME_CLOCK = timedelta(seconds=5)
_NO_FRAMES = "There were not enough frames of that moment for a clip."
_TOO_FAST = "Alerts came faster than clips could be encoded."

SmallFrame = tuple[float, bytes]
"""The camera's time, and a JPEG."""


@dataclass(frozen=True)
class _PendingClip:
    check: CheckResult
    frames: list[SmallFrame]


class ClipRecorder:
    """It encodes one clip at a time, in a thread of its own.

    For each clip that was started, `done` gets the MP4, or a sentence on why there is none.
    """

    def __init__(self, done: Callable[[CheckResult, bytes | str], None], emit: Emit) -> None:
        self._done, self._emit = done, emit
        self._zeros: dict[str, datetime] = {}
        """When each camera's own time was 0."""
        self._lock = threading.Lock()
        self._buffers: dict[str, deque[SmallFrame]] = defaultdict(deque)
        self._pending: list[_PendingClip] = []
        self._finished: queue.SimpleQueue[_PendingClip | None] = queue.SimpleQueue()
        self._dropping = False
        self._thread = start_thread(self._encode_each, "clips")

    @property
    def buffered_bytes(self) -> int:
        with self._lock:
            return sum(len(jpeg) for buffer in self._buffers.values() for _, jpeg in buffer)

    def add_frame(self, source: str, frame: Frame) -> None:
        with self._lock:
            buffer = self._buffers[source]
            step_s = frame.offset_s - buffer[-1][0] if buffer else SAMPLE_S
        if step_s < 0:
            self.forget(source)
        elif step_s < 0.9 * SAMPLE_S:
            return
        small = frame.offset_s, _small_jpeg(frame)
        with self._lock:
            buffer = self._buffers[source]
            buffer.append(small)
            self._zeros[source] = frame.time - timedelta(seconds=frame.offset_s)
            over = sum(len(jpeg) for _, jpeg in buffer)
            over -= max(BUFFER_BYTES // len(self._buffers), LEAST_BYTES_A_CAMERA)
            while over > 0 or buffer[0][0] < frame.offset_s - _BUFFER_S:
                over -= len(buffer.popleft()[1])
            for clip in [each for each in self._pending if each.check.source == source]:
                clip.frames.append(small)
                if frame.offset_s > clip.check.offset_s + AFTER_S:
                    self._finish(clip)

    def start_clip(self, check: CheckResult, kept: Sequence[Frame] = ()) -> None:
        """If the alert's own moment has left the buffer, the clip is made of the `kept` frames."""
        first_s, last_s = check.offset_s - BEFORE_S, check.offset_s + AFTER_S
        with self._lock:
            buffer = self._buffers[check.source]
            if buffer and buffer[0][0] <= check.offset_s + SAMPLE_S and self._is_of_this_run(check):
                margin_s = _LONGEST_STILL_S
                frames = [f for f in buffer if first_s - margin_s <= f[0] <= last_s + margin_s]
                self._pending.append(_PendingClip(check, frames))
                return
        self._encode_later(check, _held(kept, check.time))

    def finish_clips(self, source: str | None = None) -> None:
        """No more frames will come from this camera, or from any."""
        with self._lock:
            for clip in [each for each in self._pending if source in (None, each.check.source)]:
                self._finish(clip)

    def forget(self, source: str) -> None:
        self.finish_clips(source)
        with self._lock:
            self._buffers.pop(source, None)

    def close(self, timeout_s: float | None) -> None:
        self.finish_clips()
        self._finished.put(None)
        self._thread.join(timeout_s)

    def _is_of_this_run(self, check: CheckResult) -> bool:
        """A frame that waited through a restart has an offset on another clock."""
        zero = check.time - timedelta(seconds=check.offset_s)
        return not check.late or abs(zero - self._zeros[check.source]) < _SAME_CLOCK

    def _finish(self, clip: _PendingClip) -> None:
        self._pending = [each for each in self._pending if each is not clip]
        at_s = clip.check.offset_s
        self._encode_later(clip.check, _cut(clip.frames, at_s - BEFORE_S, at_s + AFTER_S))

    def _encode_later(self, check: CheckResult, frames: list[SmallFrame]) -> None:
        is_full = self._finished.qsize() >= _MOST_WAITING
        if is_full and not self._dropping:
            self._emit(WarningEvent("Alerts come faster than clips are encoded. Some get no clip."))
        self._dropping = is_full
        if len(frames) > 1 and not is_full:
            self._finished.put(_PendingClip(check, frames))
        else:
            self._done(check, _TOO_FAST if is_full else _NO_FRAMES)

    def _encode_each(self) -> None:
        while clip := self._finished.get():
            try:
                self._done(clip.check, encode_clip(clip.frames))
            except (av.FFmpegError, ValueError) as error:
                self._emit(WarningEvent(f"The clip of an alert could not be encoded: {error}."))
                self._done(clip.check, "Its clip could not be encoded.")


def encode_clip(frames: Sequence[SmallFrame]) -> bytes:
    """H.264 in MP4, which every browser plays. Each frame keeps its true time."""
    output = io.BytesIO()
    # No look-ahead and one thread keep the encoder's memory small.
    options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "28", "threads": "1"}
    with av.open(output, "w", format="mp4") as container:
        video: Any = container.add_stream("libx264", round(1 / SAMPLE_S), options)
        video.width, video.height = Image.open(io.BytesIO(frames[0][1])).size
        video.pix_fmt, video.codec_context.time_base = "yuv420p", _MILLISECOND
        for offset_s, jpeg in frames:
            frame = av.VideoFrame.from_image(Image.open(io.BytesIO(jpeg)))  # type: ignore[no-untyped-call]
            frame.pts, frame.time_base = round((offset_s - frames[0][0]) * 1000), _MILLISECOND
            container.mux(video.encode(frame))
        container.mux(video.encode(None))
    return output.getvalue()


def _cut(frames: Sequence[SmallFrame], first_s: float, last_s: float) -> list[SmallFrame]:
    """A still picture that spans either end is shown there, so that the clip keeps its length."""
    held = [
        (end_s, jpeg)
        for (from_s, jpeg), (to_s, _) in pairwise(frames)
        for end_s in (first_s, last_s)
        if from_s + SAMPLE_S / 2 < end_s < to_s - SAMPLE_S / 2 and to_s - from_s <= _LONGEST_STILL_S
    ]
    return sorted(held + [each for each in frames if first_s <= each[0] <= last_s])


def _held(kept: Sequence[Frame], moment: datetime) -> list[SmallFrame]:
    """Selected frames are few, so each is shown until the next."""
    times_s = [(frame.time - moment).total_seconds() for frame in kept]
    ends_s = [*times_s[1:], *(last_s + _LONGEST_STILL_S for last_s in times_s[-1:])]
    frames: list[SmallFrame] = []
    for frame, from_s, to_s in zip(kept, times_s, ends_s, strict=True):
        start_s, end_s = max(from_s, -BEFORE_S), min(to_s, AFTER_S)
        # The journal may have let go of it since.
        with suppress(InputError):
            if start_s < end_s:
                jpeg = _small_jpeg(frame)
                steps = max(1, round((end_s - start_s) / SAMPLE_S))
                frames += [(start_s + step * SAMPLE_S, jpeg) for step in range(steps)]
    return [b for a, b in pairwise([(-math.inf, b""), *frames]) if b[0] > a[0] + 0.01]


def _small_jpeg(frame: Frame) -> bytes:
    if isinstance(pixels := frame.pixels, av.VideoFrame):
        size = pixels.width, pixels.height
        # FFmpeg scales and converts in one step, so no picture of full size is made.
        picture = upright(pixels, _clip_size(*(size[::-1] if quarter_turns(pixels) % 2 else size)))
    else:
        picture = frame.picture()
        picture = picture.resize(_clip_size(*picture.size), Image.Resampling.BOX)
    picture.save(jpeg := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return jpeg.getvalue()


def _clip_size(width: int, height: int) -> tuple[int, int]:
    """H.264 has no odd sizes."""
    scale = min(1, EDGE / max(width, height))
    return max(2, round(width * scale / 2) * 2), max(2, round(height * scale / 2) * 2)
