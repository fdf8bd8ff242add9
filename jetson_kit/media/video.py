"""Opening a video file safely, and saying what is wrong with one that cannot be read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from jetson_kit.errors import InputError
from jetson_kit.media.aspect import flagged_aspect
from jetson_kit.media.clock import RecordingClock
from jetson_kit.media.picture_files import is_mjpeg, is_picture, reading
from jetson_kit.media.source import NotVideoError, Source, name_of, opened

MAX_FRAME_PIXELS = 8192 * 4352
JUMP_S, STREAM_JUMP_S = 300.0, 10.0
"""A longer step between two frames is a jump of the clock. The second is FFmpeg's own limit."""

# These hold a camera's stamps as they came. In the others, a frame may stand for minutes.
_STREAM_FORMATS = ("mpegts", "flv", "live_flv", "dhav")
_NOT_VIDEO = {
    # FFmpeg draws text files as video.
    *("tty", "bin", "xbin", "adf", "idf"),
    # These name other files and hosts.
    *("concat", "hls", "dash", "imf", "webm_dash_manifest", "sdp", "lavfi", "vobsub", "image2"),
}
_NO_TIMESTAMPS = 0x80  # AVFMT_NOTIMESTAMPS
_COVER_ART = 0x400  # AV_DISPOSITION_ATTACHED_PIC
_MATROSKA_HEADER, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_MOST_BOXES = 64
_MISSING_END_S = 2.0


class DamagedError(Exception):
    """Raised within `open_video`, which names the file."""


def open_input(
    file: Any, form: str | None, options: dict[str, str], timeout_s: float | None = None
) -> InputContainer:
    # Before PyAV 19, a title that is not UTF-8 is an error by default. 19 dropped the argument.
    lenient: Any = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
    container: InputContainer = av.open(
        file, "r", format=form, options=options, timeout=timeout_s, **lenient
    )
    return container


@cache
def video_formats() -> str:
    """All that FFmpeg reads, but for single pictures (`*_pipe`) and `_NOT_VIDEO`."""
    names = av.formats_available - _NOT_VIDEO
    return ",".join(sorted(name for name in names if not name.endswith("_pipe")))


@contextmanager
def open_video(source: Source) -> Iterator[tuple[InputContainer, Any]]:
    name = name_of(source, "The clip")
    limit = {"max_pixels": str(MAX_FRAME_PIXELS)}
    options = {"format_whitelist": video_formats(), "protocol_whitelist": "none", **limit}
    with opened(source) as file:
        try:
            container = open_input(file, "mjpeg" if _is_raw_mjpeg(source) else None, options)
        except (av.FFmpegError, OSError, ValueError) as error:
            raise _unreadable(source, name) from error
        with container:
            stream = _video_stream(container, name)
            stream.codec_context.options = limit
            try:
                yield container, stream
            # PyAV raises IndexError when a stream appears that the header did not announce.
            except (av.FFmpegError, IndexError, DamagedError) as error:
                raise InputError(
                    f"{name} is damaged: {getattr(error, 'strerror', error)}.",
                    next_step="copy it again, or repair it: ffmpeg -i FILE clip.mp4",
                ) from error


def _video_stream(container: InputContainer, name: str) -> Any:
    stream: Any = container.streams.best("video")
    if stream is None and container.streams.video:
        stream = container.streams.video[0]
    if stream is None or stream.disposition.value & _COVER_ART:
        raise NotVideoError(f"{name} holds no video.", next_step="choose another file")
    if (codec := stream.codec_context) is None:
        raise InputError(
            f"{name} uses a video codec that cannot be decoded here.",
            next_step="export it as H.264 with the program that recorded it",
        )
    if codec.width * codec.height > MAX_FRAME_PIXELS:
        raise InputError(
            f"{name} has frames of {codec.width}x{codec.height}, and the limit is 8K.",
            next_step="scale it down first",
        )
    return stream


def _is_raw_mjpeg(source: Source) -> bool:
    with opened(source) as file:
        if file.read(2) != b"\xff\xd8":
            return False
    with suppress(InputError), reading(source) as image:
        return is_mjpeg(image)
    return False


def _unreadable(source: Source, name: str) -> InputError:
    boxes = _mp4_boxes(source)
    if b"mdat" in boxes and b"moov" not in boxes:
        return InputError(
            f"{name} is a recording that was never finished.",
            evidence=["An MP4 gets its index last. This one has none, so ffmpeg cannot read it."],
            next_step="if it is still being recorded or copied, wait for the end",
            alternatives=[
                "rebuild it from a whole recording of the same camera: untrunc WHOLE.mp4 FILE",
                "next time, record as MKV or MPEG-TS, which survive a power cut",
            ],
        )
    if is_picture(source):
        return NotVideoError(f"{name} is a picture, not a video.", next_step="send it as a picture")
    with opened(source) as file:
        head = file.read(4)
    if boxes or head == _MATROSKA_HEADER:
        return InputError(f"{name} is damaged: its header is broken.", next_step="copy it again")
    return NotVideoError(
        f"{name} is not a video file that can be read{'' if head else ': it is empty'}.",
        next_step="give a video file such as MP4, MOV, MKV or AVI"
        + (f"; to see what this one is, run: file {source}" if isinstance(source, Path) else ""),
    )


def _mp4_boxes(source: Source) -> list[bytes]:
    """The names of the top-level boxes, or none if this is no MP4 or MOV."""
    boxes: list[bytes] = []
    with opened(source) as file:
        at, length = 0, file.seek(0, os.SEEK_END)
        while at + 8 <= length and len(boxes) < _MOST_BOXES:
            file.seek(at)
            head = file.read(16)
            boxes.append(head[4:8])
            size = int.from_bytes(head[:4], "big")
            # 1 means that a 64-bit size follows, and 0 that the box runs to the end.
            at += (int.from_bytes(head[8:], "big") if size == 1 else size) or length
    return boxes if boxes[:1] in ([b"ftyp"], [b"wide"], [b"mdat"]) else []


def is_untimed(container: InputContainer, stream: Any) -> bool:
    """These formats store frames at a fixed rate, with no time of display."""
    name = container.format.name
    if name == "avi":
        # Cameras drop MJPEG frames. None is stored out of order, so their places give the times.
        return not stream.codec_context.codec.intra_only
    if name == "dhav":
        # Dahua stamps frames in the order in which they are stored.
        return bool(stream.codec_context.has_b_frames)
    return name in ("mpeg", "mpjpeg") or bool(container.format.flags & _NO_TIMESTAMPS)


def is_cut_mp4(container: InputContainer, stream: Any, stamped_end_s: float) -> bool:
    """Whether its last frame ends well before its header says."""
    promised_s = ((stream.start_time or 0) + (stream.duration or 0)) * stream.time_base
    return bool("mp4" in container.format.name and promised_s > stamped_end_s + _MISSING_END_S)


def is_cut_matroska(source: Source) -> bool:
    """Whether the file is shorter than its header says. FFmpeg takes that for an ordinary end."""
    with opened(source) as file:
        head, length = file.read(128), file.seek(0, os.SEEK_END)
    before, segment, rest = head.partition(_MATROSKA_SEGMENT)
    if not (head.startswith(_MATROSKA_HEADER) and rest):
        return False
    width = 9 - rest[0].bit_length()
    unknown = (1 << 7 * width) - 1
    size = int.from_bytes(rest[:width], "big") & unknown
    return size != unknown and length < len(before + segment) + width + size


def pixel_aspect(stream: Any) -> float:
    """The container's flag, or the codec's, which is known once a frame is decoded."""
    return flagged_aspect(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio)


def clock_of(
    container: InputContainer, stream: Any, origin_s: float | None = None
) -> RecordingClock:
    """A file's clock. By default it counts from where a player starts."""
    if origin_s is None:
        is_stated = stream.start_time and not is_untimed(container, stream)
        origin_s = float(stream.start_time * stream.time_base) if is_stated else 0.0
    is_stream = container.format.name in _STREAM_FORMATS
    return RecordingClock(1 / frame_rate(stream), STREAM_JUMP_S if is_stream else JUMP_S, origin_s)


def frame_rate(stream: Any) -> float:
    return float(stream.guessed_rate or stream.average_rate or 25)
