"""A decoded video frame, as a player shows it."""

import threading
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import av
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import VideoReformatter
from PIL import Image

from jetson_kit.media.aspect import is_squeezed
from jetson_kit.media.levels import STRETCHED, stretch_grey
from jetson_kit.planning.tokens import Size

_TURNS = {
    1: Image.Transpose.ROTATE_90,
    2: Image.Transpose.ROTATE_180,
    3: Image.Transpose.ROTATE_270,
}


def quarter_turns(frame: av.VideoFrame) -> int:
    """Counterclockwise, to stand upright."""
    return round(frame.rotation / 90) % 4


def is_mirrored(frame: av.VideoFrame) -> bool:
    """Whether to flip it from top to bottom, before turning it."""
    try:
        # In PyAV 17, `frame.side_data` makes a cycle that keeps the frame from its decoder.
        matrix: Any = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
    except ValueError:
        # PyAV fails on a kind of side data that is newer than itself.
        return False
    if matrix is None:
        return False
    a, b, _, c, d, *_ = array("i", bytes(matrix))
    return a * d < b * c


@lru_cache(maxsize=16)
def _scaler(*_conversion: object) -> tuple[VideoReformatter, threading.Lock]:
    """A scaler is slow to set up and has threads of its own, so equal conversions share one."""
    return VideoReformatter(), threading.Lock()


def rescaled(frame: av.VideoFrame, size: Size, pixel_format: str) -> av.VideoFrame:
    scaler, lock = _scaler(frame.width, frame.height, frame.format.name, size, pixel_format)
    with lock:
        return scaler.reformat(visible(frame), *size, pixel_format, interpolation="AREA")


def upright(frame: av.VideoFrame, size: Size) -> Image.Image:
    turns = quarter_turns(frame)
    width, height = size[::-1] if turns % 2 else size
    scaled: Any = rescaled(frame, (width, height), "rgb24")
    plane = scaled.planes[0]
    # PyAV's to_image makes two more whole copies, so it is only for rows stored bottom up.
    image: Image.Image = (
        Image.frombuffer("RGB", (width, height), plane, "raw", "RGB", plane.line_size, 1)
        if plane.line_size > 0
        else scaled.to_image()
    )
    if is_mirrored(frame):
        image = image.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
    return image.transpose(_TURNS[turns]) if turns else image


def stamp_of(frame: av.VideoFrame) -> float | None:
    """What the source says, in seconds. Only a clock turns that into a time."""
    return None if frame.pts is None or not frame.time_base else frame.time


def shown_size(frame: av.VideoFrame, pixel_aspect: float = 1) -> Size:
    """Upright, with square pixels. `pixel_aspect` is a stored pixel's width over its height."""
    width, height = frame.width, frame.height
    if is_squeezed(pixel_aspect):
        width = max(2, round(width * pixel_aspect / 2) * 2)
    return (height, width) if quarter_turns(frame) % 2 else (width, height)


def squared(frame: av.VideoFrame, pixel_aspect: float) -> av.VideoFrame:
    """With square pixels, so that nothing further on needs to know how it was stored."""
    if not is_squeezed(pixel_aspect):
        return frame
    size = shown_size(frame, pixel_aspect)
    if quarter_turns(frame) or is_mirrored(frame):
        # Scaling would lose the note that says so.
        shown = frame_of(upright(frame, size))
    else:
        name = frame.format.name
        shown = rescaled(frame, size, name if name.startswith("yuv") else "rgb24")
    if is_stretched(frame):
        shown.opaque = STRETCHED
    if frame.time_base:
        shown.pts, shown.time_base = frame.pts, frame.time_base
    return shown


def with_aspect(frame: av.VideoFrame, aspect: float | None) -> av.VideoFrame:
    """Stretched until the upright picture's width over its height is `aspect`."""
    if aspect is None:
        return frame
    stored = 1 / aspect if quarter_turns(frame) % 2 else aspect
    return squared(frame, stored * frame.height / frame.width)


def picture_of(frame: av.VideoFrame) -> Image.Image:
    return upright(frame, shown_size(frame))


def still_of(frame: av.VideoFrame) -> Image.Image:
    """Its `info` says whether the contrast is stretched, so that the user can be told."""
    picture = picture_of(frame)
    picture.info[STRETCHED] = is_stretched(visible(frame))
    return picture


def frame_of(picture: Image.Image, changes: Sequence[str | None] = ()) -> av.VideoFrame:
    """`changes` says what was done to the picture, for `is_stretched`."""
    frame: av.VideoFrame = av.VideoFrame.from_image(picture)  # type: ignore[no-untyped-call]
    if any(each and each.startswith(STRETCHED) for each in changes):
        frame.opaque = STRETCHED
    return frame


def is_stretched(frame: av.VideoFrame) -> bool:
    return frame.opaque == STRETCHED


def visible(frame: av.VideoFrame) -> av.VideoFrame:
    """Thermal and depth video gets its contrast stretched. Other frames stay as they are."""
    name = frame.format.name
    if not name.startswith("gray") or name == "gray":
        return frame
    plane: Any = frame.reformat(format="gray16le").planes[0]
    deep = Image.frombytes(
        "I;16", (frame.width, frame.height), bytes(plane), "raw", "I;16", plane.line_size
    )
    grey, change = stretch_grey(deep)
    shown = frame_of(grey.convert("RGB"), [change])
    if frame.time_base:
        shown.pts, shown.time_base = frame.pts, frame.time_base
    return shown
