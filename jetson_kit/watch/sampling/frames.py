"""A camera's frame with its time, what a check holds of it, and a camera's last seconds."""

import io
import threading
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from av import CodecContext, FFmpegError, Packet, VideoFrame
from PIL import Image

from jetson_kit.errors import InputError
from jetson_kit.media.frames import frame_of, is_mirrored, picture_of, quarter_turns, rescaled

SAMPLE_S = 0.2
"""Frames are compared this often, so a visit of one second is in at least four."""


@dataclass(frozen=True, eq=False)
class StoredJpeg:
    """Part of a file of the journal, which stays for as long as this is referred to."""

    path: Path
    start: int
    size: int

    def read(self) -> bytes:
        try:
            with self.path.open("rb") as file:
                file.seek(self.start)
                jpeg = file.read(self.size)
        except OSError as error:
            raise InputError(f"Cannot read the frame {self.path}: {error.strerror}.") from error
        if not jpeg.endswith(b"\xff\xd9"):
            raise InputError(f"The frame {self.path} is damaged.")
        return jpeg


Pixels = VideoFrame | Image.Image | bytes | StoredJpeg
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
        if isinstance(self.pixels, bytes | StoredJpeg):
            try:
                picture = Image.open(io.BytesIO(self.jpeg()))
                picture.load()
                # `convert` would copy one that is RGB already.
                return picture if picture.mode == "RGB" else picture.convert("RGB")
            except OSError as error:
                raise InputError("A stored frame is damaged.") from error
        return picture_of(self.pixels) if isinstance(self.pixels, VideoFrame) else self.pixels

    def video(self) -> VideoFrame:
        if isinstance(self.pixels, VideoFrame):
            return self.pixels
        if isinstance(self.pixels, Image.Image):
            return frame_of(self.pixels)
        # FFmpeg keeps a JPEG's own planes, in a fifth of the memory that the way through RGB takes.
        decoder: Any = CodecContext.create("mjpeg", "r")
        try:
            frame: VideoFrame = decoder.decode(Packet(self.jpeg()))[0]
        except (FFmpegError, IndexError) as error:
            raise InputError("A stored frame is damaged.") from error
        return frame

    def jpeg(self, longest_edge: int | None = None, quality: int = 90) -> bytes:
        if isinstance(self.pixels, bytes) and longest_edge is None:
            return self.pixels
        if isinstance(self.pixels, StoredJpeg) and longest_edge is None:
            return self.pixels.read()
        jpeg = io.BytesIO()
        _fitted(self, longest_edge).save(jpeg, "JPEG", quality=quality)
        return jpeg.getvalue()

    def compressed(self, longest_edge: int | None = None, quality: int = 90) -> "Frame":
        return replace(self, pixels=self.jpeg(longest_edge, quality))


@dataclass(frozen=True)
class Still:
    """A frame of the journal, whose scene stayed as it is for a while."""

    frame: Frame
    until_s: float


class HeldFrames:
    """What one check looks at: a frame, and for a `window` the frames that lead up to it.

    The rules of a camera share it. Its pixels may move to a JPEG, and from there to the journal.
    """

    def __init__(self, frames: Sequence[Frame], read_at: float, id_: str | None = None) -> None:
        self.frames = tuple(frames)
        """The window's frames, then the frame itself."""
        self.read_at, self.id = read_at, id_ or uuid.uuid4().hex
        self._moving = threading.Lock()

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def compress(self) -> None:
        """A decoder keeps every buffer that it has ever needed, so give its frame back to it."""
        with self._moving:
            if not isinstance(self.frame.pixels, bytes | StoredJpeg):
                self.frames = (*self.frames[:-1], self.frame.compressed())

    def move_to(self, stored: Sequence[StoredJpeg]) -> None:
        with self._moving:
            pairs = zip(self.frames, stored, strict=True)
            self.frames = tuple(replace(frame, pixels=pixels) for frame, pixels in pairs)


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
