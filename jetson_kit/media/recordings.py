"""A video file read like a camera: every frame in order, with square pixels and its time."""

from collections.abc import Generator
from pathlib import Path

import av

from jetson_kit.media import animations
from jetson_kit.media.frames import frame_of, squared, stamp_of, visible
from jetson_kit.media.kinds import kind_of
from jetson_kit.media.pictures import flattened, open_picture
from jetson_kit.media.video import (
    DamagedError,
    clock_of,
    frame_rate,
    is_cut_matroska,
    is_cut_mp4,
    is_untimed,
    open_video,
    pixel_aspect,
)

TimedFrames = Generator[tuple[av.VideoFrame, float], None, None]

_PHOTO_PIXELS = 3840 * 2160


def check_recording(path: Path) -> None:
    """Raise an `InputError` unless this is a video or a picture."""
    if kind_of(path) == "picture":
        open_picture(path, 64 * 64)
    elif not animations.is_animation(path):
        with open_video(path):
            pass


def recorded_frames(path: Path) -> TimedFrames:
    """A picture is a recording of one frame."""
    if kind_of(path) == "picture":
        picture = open_picture(path, _PHOTO_PIXELS)
        yield frame_of(picture.image, picture.changes), 0.0
    elif animations.is_animation(path):
        for image, start_ms, _ in animations.timed_frames(path):
            yield frame_of(flattened(image)), start_ms / 1000
    else:
        yield from _video_frames(path)


def _video_frames(path: Path) -> TimedFrames:
    with open_video(path) as (container, stream):
        untimed, period_s = is_untimed(container, stream), 1 / frame_rate(stream)
        stamped = (
            (frame, number * period_s if untimed else stamp_of(frame))
            for number, frame in enumerate(container.decode(stream))
        )
        end_s = stamped_end_s = None
        for frame, offset_s in clock_of(container, stream).times(stamped):
            lasts_s = float((frame.duration or 0) * stream.time_base)
            end_s, stamped_end_s = offset_s + lasts_s, (stamp_of(frame) or 0) + lasts_s
            yield squared(visible(frame), pixel_aspect(stream)), round(max(0.0, offset_s), 6)
        if end_s is None or stamped_end_s is None:
            raise DamagedError("no frame can be decoded")
        if is_cut_mp4(container, stream, stamped_end_s) or is_cut_matroska(path):
            raise DamagedError(f"it breaks off after {end_s:.1f} s")
