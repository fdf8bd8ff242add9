"""A camera's frame with its time, and the last seconds of a camera."""

import io
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from av import VideoFrame
from PIL import Image

from jetson_kit.media.frames import frame_of, is_mirrored, picture_of, quarter_turns, rescaled

SAMPLE_S = 0.2
"""Frames are compared this often, so a visit of one second is in at least four."""

Pixels = VideoFrame | Image.Image | bytes
"""A decoded frame, an upright RGB picture, or a JPEG that `Frame.compressed` wrote."""
LazyPixels = Callable[[], VideoFrame | Image.Image]

_WINDOW_EDGE = 960


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: Pixels
    time: datetime
    """When it was read, in UTC."""
    offset_s: float
    """The camera's own time: seconds into the file, or since the start."""
    header: object = None
    """Whatever its source attached, such as a ROS header. It comes back on each check."""

    def picture(self) -> Image.Image:
        """Upright and RGB."""
        if isinstance(self.pixels, bytes):
            return Image.open(io.BytesIO(self.pixels)).convert("RGB")
        return picture_of(self.pixels) if isinstance(self.pixels, VideoFrame) else self.pixels

    def video(self) -> VideoFrame:
        if isinstance(self.pixels, VideoFrame):
            return self.pixels
        return frame_of(self.picture())

    def jpeg(self, longest_edge: int | None = None, quality: int = 90) -> bytes:
        if isinstance(self.pixels, bytes) and longest_edge is None:
            return self.pixels
        jpeg = io.BytesIO()
        _fitted(self, longest_edge).save(jpeg, "JPEG", quality=quality)
        return jpeg.getvalue()

    def compressed(self, longest_edge: int | None = None, quality: int = 90) -> "Frame":
        return replace(self, pixels=self.jpeg(longest_edge, quality))


class RecentFrames:
    """The last `seconds` of a camera as small JPEGs, for rules with a `window`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._frames: deque[Frame] = deque()

    def add(self, frame: Frame) -> None:
        if self._frames and frame.offset_s < self._frames[-1].offset_s + 0.95 * SAMPLE_S:
            return
        self._frames.append(frame.compressed(_WINDOW_EDGE, quality=80))
        while self._frames[0].offset_s < frame.offset_s - self.seconds:
            self._frames.popleft()

    def last(self, seconds: float) -> tuple[Frame, ...]:
        start_s = self._frames[-1].offset_s - seconds + SAMPLE_S / 2 if self._frames else 0
        return tuple(frame for frame in self._frames if frame.offset_s >= start_s)

    def clear(self) -> None:
        self._frames.clear()


def _fitted(frame: Frame, longest_edge: int | None) -> Image.Image:
    def fit(*size: int) -> tuple[int, int]:
        scale = min(1, (longest_edge or max(size)) / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    video = frame.pixels
    if isinstance(video, VideoFrame) and not quarter_turns(video) and not is_mirrored(video):
        # Pillow encodes straight from FFmpeg's buffer, which saves two copies of the frame.
        size = fit(video.width, video.height)
        plane: Any = rescaled(video, size, "rgb0").planes[0]
        return Image.frombuffer("RGBX", size, plane, "raw", "RGBX", plane.line_size, 1)
    picture = frame.picture()
    size = fit(*picture.size)
    return picture if size == picture.size else picture.resize(size, Image.Resampling.BILINEAR)
