"""Reading chosen frames from a clip, with as little decoding as its codec allows."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import av
from av.container import InputContainer
from PIL import Image

from jetson_kit.errors import InputError
from jetson_kit.media.source import Source, name_of, opened
from jetson_kit.planning.tokens import Size

MAX_FRAME_PIXELS = 8192 * 4352

# Playlists and concat scripts name other files and hosts. Neither they nor any protocol is allowed.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,h264,hevc,gif",
    "protocol_whitelist": "none",
    "max_pixels": str(MAX_FRAME_PIXELS),
}
_MAX_THREADS = 4
# Frames are stored out of order by at most this many places.
_REORDER_DEPTH = 16
# Containers round their time stamps, so a frame this much after a time still counts as at it.
_SLACK_S = 0.002
_TURNS = {
    1: Image.Transpose.ROTATE_90,
    2: Image.Transpose.ROTATE_180,
    3: Image.Transpose.ROTATE_270,
}


class _DamagedError(Exception):
    pass


def measure(source: Source) -> tuple[Size, float, int]:
    """The shown size, the length in seconds, and the number of frames."""
    with _video(source) as (container, stream):
        first = next(container.decode(stream), None)
        if first is None:
            raise _DamagedError("no frame can be decoded")
        width, height = round(first.width * (stream.sample_aspect_ratio or 1)), first.height
        size = (height, width) if _quarter_turns(first) % 2 else (width, height)
        if "mp4" in container.format.name and stream.duration and stream.frames > 1:
            return size, float(stream.duration * stream.time_base), stream.frames
    # Other headers leave the length out, guess it, or give that of the sound.
    with _video(source) as (container, stream):
        frames, end, untimed = 0, 0, _is_untimed(container)
        for packet in _packets(container, stream):
            frames += 1
            if packet.pts is not None:
                end = max(end, packet.pts + (packet.duration or 0) - (stream.start_time or 0))
        return (
            size,
            frames / _rate(stream) if untimed or not end else float(end * stream.time_base),
            frames,
        )


def frames_at(source: Source, times: Sequence[float], size: Size) -> Iterator[Image.Image]:
    """The frame that a player shows at each of the ascending times, upright and scaled."""
    with _video(source) as (container, stream):
        untimed = _is_untimed(container)
        if untimed:
            wanted = [int((time + _SLACK_S) * _rate(stream)) for time in times]
        else:
            seek_to, wanted, runs = _locate(container, stream, times)
    with _video(source) as (container, stream):
        stream.thread_type = "AUTO"
        stream.thread_count = min(_MAX_THREADS, os.cpu_count() or 1)
        decoded: Iterator[tuple[int, av.VideoFrame]]
        if untimed:
            decoded = enumerate(container.decode(stream))
        else:
            decoded = _decode_runs(container, stream, seek_to, set(wanted), runs)
        position, frame, image = None, None, None
        for target in wanted:
            while (position is None or position < target) and (found := next(decoded, None)):
                (position, frame), image = found, None
            if frame is None:
                raise _DamagedError("no frame can be decoded")
            image = image or _upright(frame, size)
            yield image


@contextmanager
def _video(source: Source) -> Iterator[tuple[InputContainer, Any]]:
    name = name_of(source, "The clip")
    with opened(source) as file:
        try:
            container = av.open(file, "r", options=_OPTIONS, metadata_errors="ignore")
        except (av.FFmpegError, OSError, ValueError) as error:
            raise InputError(
                f"{name} is damaged, or is not a video file such as MP4, MOV, MKV, WebM or AVI.",
                next_step="convert it: ffmpeg -i FILE clip.mp4",
            ) from error
        with container:
            stream: Any = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError(f"{name} holds no video.", next_step="choose another file")
            if stream.width * stream.height > MAX_FRAME_PIXELS:
                raise InputError(
                    f"{name} has frames of {stream.width}x{stream.height}, and the limit is 8K.",
                    next_step="scale it down first",
                )
            stream.codec_context.options = {"max_pixels": _OPTIONS["max_pixels"]}
            try:
                yield container, stream
            # PyAV raises IndexError when a stream appears that the header did not announce.
            except (av.FFmpegError, IndexError, _DamagedError) as error:
                raise InputError(
                    f"{name} is damaged: {getattr(error, 'strerror', error)}.",
                    next_step="copy it again, or repair it: ffmpeg -i FILE clip.mp4",
                ) from error


def _is_untimed(container: InputContainer) -> bool:
    """These formats store frames at a fixed rate, with no time of display."""
    return container.format.name in ("h264", "hevc", "avi", "mpeg")


def _rate(stream: Any) -> float:
    return float(stream.guessed_rate or stream.average_rate or 25)


def _packets(container: InputContainer, stream: Any, seek_to: int | None = None) -> Iterator[Any]:
    if seek_to is not None:
        container.seek(seek_to, stream=stream)
    return (packet for packet in container.demux(stream) if packet.size)


def _locate(
    container: InputContainer, stream: Any, times: Sequence[float]
) -> tuple[int | None, list[int], dict[int, int]]:
    """Where to seek, each frame's stamp, and the runs of packets (first: last) to decode."""
    origin = stream.start_time or 0
    ticks = [origin + int((time + _SLACK_S) / stream.time_base) for time in times]
    # Only these have an index that finds the key frame before a time.
    indexed = "mp4" in container.format.name or "matroska" in container.format.name
    seek_to = ticks[0] if times[0] > 0 and indexed else None
    stamps: list[tuple[int, int]] = []
    keys: list[tuple[int, int]] = []
    past, end = 0, origin
    for index, packet in enumerate(_packets(container, stream, seek_to)):
        if packet.pts is None:
            continue
        stamps.append((packet.pts, index))
        if packet.is_keyframe:
            keys.append((packet.pts, index))
        end = max(end, packet.pts + (packet.duration or 0))
        past += packet.pts > ticks[-1]
        if past > _REORDER_DEPTH:
            break
    if not stamps or (ticks[-1] - end) * stream.time_base > 1:
        raise _DamagedError(f"it breaks off after {float((end - origin) * stream.time_base):.1f} s")
    stamps.sort()
    keys.sort()
    wanted, runs = [], dict[int, int]()
    for tick in ticks:
        # A recording that starts between key frames shows nothing before the first one.
        shown = max(tick, keys[0][0]) if keys else tick
        stamp, last = _latest(stamps, shown)
        first = _latest(keys, stamp)[1] if keys else 0
        wanted.append(stamp)
        runs[first] = max(last, runs.get(first, 0))
    return seek_to, wanted, runs


def _latest(entries: list[tuple[int, int]], tick: int) -> tuple[int, int]:
    return entries[max(0, bisect_right(entries, tick, key=lambda entry: entry[0]) - 1)]


def _decode_runs(
    container: InputContainer,
    stream: Any,
    seek_to: int | None,
    wanted: set[int],
    runs: dict[int, int],
) -> Iterator[tuple[int, av.VideoFrame]]:
    decoder = stream.codec_context
    # Other decoders read this setting only when they open.
    can_skip = decoder.name in ("h264", "hevc")
    packets = islice(_packets(container, stream, seek_to), max(runs.values()) + 1)
    last = -1
    for index, packet in enumerate(packets):
        last = max(last, runs.get(index, -1))
        if index > last:
            continue
        if can_skip:
            decoder.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
        frames = decoder.decode(packet)
        if index == last:
            frames += decoder.decode(None)
            decoder.flush_buffers()
        yield from ((frame.pts, frame) for frame in frames if frame.pts is not None)


def _quarter_turns(frame: av.VideoFrame) -> int:
    return round(frame.rotation / 90) % 4


def _upright(frame: av.VideoFrame, size: Size) -> Image.Image:
    turns = _quarter_turns(frame)
    width, height = size[::-1] if turns % 2 else size
    scaled: Any = frame.reformat(width, height, "rgb24", interpolation="AREA")
    image: Image.Image = scaled.to_image()
    return image.transpose(_TURNS[turns]) if turns else image
