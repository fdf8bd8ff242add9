"""Reading chosen frames from a clip, with as little decoding as its codec allows."""

import heapq
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, dropwhile, islice
from typing import Any, NamedTuple

import av
from av.container import InputContainer
from PIL import Image

from jetson_kit.media import animations
from jetson_kit.media.clip_info import ClipInfo, Landmark
from jetson_kit.media.frames import is_stretched, shown_size, upright, visible
from jetson_kit.media.source import Source
from jetson_kit.media.video import (
    JUMP_S,
    DamagedError,
    clock_of,
    frame_rate,
    is_cut_matroska,
    is_cut_mp4,
    is_untimed,
    open_video,
    pixel_aspect,
)
from jetson_kit.planning.tokens import Size

_MAX_THREADS = 4
# Deblocking is a fifth of the decoding, and shrinking by this factor averages the blocks away.
_SMOOTHED_BY_SHRINKING = 4
# Frames are stored out of order by at most this many places.
_REORDER_DEPTH = 8
# Containers round their time stamps, so a frame this much after a time still counts as at it.
_SLACK_S = 0.002
_LANDMARK_EVERY_S = 5.0
# Streams that refresh gradually may never mark a key frame.
_MOST_WITHOUT_KEY = 1500


class _Stored(NamedTuple):
    """A frame as it lies in the file. `number` counts from where the reading began."""

    stamp_s: float
    number: int
    lasts_s: float
    is_key: bool
    position: int | None


def measure(source: Source) -> ClipInfo:
    if animations.is_animation(source):
        return ClipInfo(*animations.measure(source))
    with open_video(source) as (container, stream):
        stream.codec_context.thread_count = 1
        first = next(container.decode(stream), None)
        if first is None:
            raise DamagedError("no frame can be decoded")
        size, stretched = shown_size(first, pixel_aspect(stream)), is_stretched(visible(first))
        if _is_steady_mp4(container, stream, first):
            mp4_s = float(_mp4_length(container, stream) * stream.time_base)
            return ClipInfo(size, mp4_s, stream.frames, stretched)
    # Other headers leave the length out, guess it, or give that of the sound.
    with open_video(source) as (container, stream):
        length_s, frames, landmarks, stamped_end_s = _survey(container, stream)
        if is_cut_matroska(source) or is_cut_mp4(container, stream, stamped_end_s):
            raise DamagedError(f"it breaks off after {length_s:.1f} s")
        return ClipInfo(size, length_s, frames, stretched, landmarks)


def frames_at(
    source: Source, info: ClipInfo, times: Sequence[float], size: Size, threads: int | None = None
) -> Iterator[Image.Image]:
    """The frame that a player shows at each of the ascending times, upright and scaled."""
    if animations.is_animation(source):
        yield from animations.frames_at(source, times, size)
        return
    with _reading(source, info, times[0]) as (container, stream, packets, start):
        untimed = is_untimed(container, stream)
        if untimed:
            start_s = start.time_s if start else 0
            wanted = [int((time - start_s + _SLACK_S) * frame_rate(stream)) for time in times]
        else:
            wanted, runs = _locate(_timed(container, stream, packets, start), times)
    with _reading(source, info, times[0]) as (_, stream, packets, _):
        codec = stream.codec_context
        codec.thread_type = "AUTO"
        codec.thread_count = threads or min(_MAX_THREADS, os.cpu_count() or 1)
        if max(codec.width, codec.height) >= _SMOOTHED_BY_SHRINKING * max(size):
            codec.options |= {"skip_loop_filter": "all"}
        decoded = _decode_all(codec, packets) if untimed else _decode_runs(codec, packets, runs)
        position, frame, image = None, None, None
        for target in wanted:
            while (position is None or position < target) and (found := next(decoded, None)):
                (position, frame), image = found, None
            if frame is None:
                raise DamagedError("no frame can be decoded")
            image = image or upright(frame, size)
            yield image


def _is_steady_mp4(container: InputContainer, stream: Any, first: av.VideoFrame) -> bool:
    """Whether its header shows that the clock never jumps, so that it need not be read through."""
    if "mp4" not in container.format.name or not stream.duration or stream.frames < 2:
        return False
    step = first.duration if 0 < (first.duration or 0) * stream.time_base < 1 else 0
    return bool(abs(stream.duration - stream.frames * step) * stream.time_base < JUMP_S)


def _mp4_length(container: InputContainer, stream: Any) -> int:
    """The header sums times of decoding, which at a varying rate end before those of display."""
    origin, stated = stream.start_time or 0, int(stream.duration)
    container.seek(origin + stated, stream=stream)
    tail = [
        (packet.pts - origin, packet.duration or 1)
        for packet in _packets(container, stream)
        if packet.pts is not None and not packet.is_discard
    ]
    last = max((stamp for stamp, _ in tail), default=0)
    return stated if last < stated else int(last + min(period for _, period in tail))


def _survey(
    container: InputContainer, stream: Any
) -> tuple[float, int, tuple[Landmark, ...], float]:
    """The length, the number of frames, landmarks, and the end by its stamps. It decodes none."""
    landmarks: list[Landmark] = []
    frames, length_s, before_s, shift_s, due_s = 0, 0.0, 0.0, 0.0, _LANDMARK_EVERY_S
    for stored, time_s in _timed(container, stream, _packets(container, stream), None):
        # A stray stamp would put everything that is counted from it out.
        is_steady = abs(time_s - stored.stamp_s - shift_s) < _SLACK_S
        if stored.is_key and is_steady and time_s >= due_s and stored.position is not None:
            landmarks.append(Landmark(time_s, stored.stamp_s, stored.position))
            due_s = time_s + _LANDMARK_EVERY_S
        step_s = time_s - before_s if frames else 1 / frame_rate(stream)
        length_s = time_s + (stored.lasts_s if 0 < stored.lasts_s <= max(step_s, 1) else step_s)
        frames, before_s, shift_s = frames + 1, time_s, time_s - stored.stamp_s
    return round(length_s, 6), frames, tuple(landmarks), length_s - shift_s


def _packets(container: InputContainer, stream: Any) -> Iterator[Any]:
    return (packet for packet in container.demux(stream) if packet.size)


@contextmanager
def _reading(
    source: Source, info: ClipInfo, time_s: float
) -> Iterator[tuple[InputContainer, Any, Iterator[Any], Landmark | None]]:
    """The packets from a key frame before that time, and its landmark unless it is the start."""
    earlier = bisect_right(info.landmarks or (), time_s, key=lambda landmark: landmark.time_s)
    start = info.landmarks[earlier - 1] if info.landmarks and earlier else None
    with open_video(source) as (container, stream):
        packets: Iterator[Any] | None = _packets(container, stream)
        if start:
            packets = _from_landmark(container, stream, start)
        elif info.landmarks is None and time_s > 0:
            origin = stream.start_time or 0
            container.seek(origin + int((time_s + _SLACK_S) / stream.time_base), stream=stream)
            if (first := next(_packets(container, stream), None)) is None:
                raise DamagedError(f"it breaks off before {time_s:.1f} s")
            stamp_s = float(first.pts * stream.time_base)
            start = Landmark(stamp_s - float(origin * stream.time_base), stamp_s, first.pos)
            packets = chain([first], _packets(container, stream))
        if packets:
            yield container, stream, packets, start
            return
    assert start
    with open_video(source) as (container, stream):
        rest = dropwhile(lambda packet: packet.pos != start.position, _packets(container, stream))
        yield container, stream, rest, start


def _from_landmark(container: InputContainer, stream: Any, start: Landmark) -> Iterator[Any] | None:
    """None if seeking does not find it. Only some formats have an index."""
    name = container.format.name
    with suppress(av.FFmpegError):
        if "mp4" in name or "matroska" in name or name in ("avi", "flv", "nut"):
            container.seek(round(start.stamp_s / stream.time_base), stream=stream)
        else:
            container.seek(start.position, unsupported_byte_offset=True)
        packets = _packets(container, stream)
        first = next((each for each in packets if (each.pos or 0) >= start.position), None)
        if first is not None and first.pos == start.position:
            return chain([first], packets)
    return None


def _timed(
    container: InputContainer, stream: Any, packets: Iterable[Any], start: Landmark | None
) -> Iterator[tuple[_Stored, float]]:
    """The stored frames in the order in which they are shown, each with its time."""
    untimed, period_s = is_untimed(container, stream), 1 / frame_rate(stream)
    tick_s = float(stream.time_base)
    stored = (
        _Stored(
            number * period_s if untimed else packet.pts * tick_s,
            number,
            period_s if untimed else (packet.duration or 0) * tick_s,
            packet.is_keyframe,
            packet.pos,
        )
        for number, packet in enumerate(packets)
        if untimed or packet.pts is not None
    )
    shown = _as_shown(stored, _REORDER_DEPTH if stream.codec_context.has_b_frames else 0)
    clock = clock_of(container, stream, start.stamp_s if start else None)
    for frame, time_s in clock.times((each, each.stamp_s) for each in shown):
        yield frame, time_s + (start.time_s if start else 0)


def _as_shown(frames: Iterable[_Stored], depth: int) -> Iterator[_Stored]:
    """Sorted by stamp, but not across a key frame or a point where the clock starts again."""
    waiting: list[_Stored] = []
    shown_s = -float("inf")
    for frame in frames:
        if frame.is_key or frame.stamp_s < shown_s:
            yield from sorted(waiting)
            waiting, shown_s = [], -float("inf")
        heapq.heappush(waiting, frame)
        if len(waiting) > depth:
            shown_s = waiting[0].stamp_s
            yield heapq.heappop(waiting)
    yield from sorted(waiting)


def _locate(
    timed: Iterable[tuple[_Stored, float]], times: Sequence[float]
) -> tuple[list[int], dict[int, dict[int, int]]]:
    """Each time's place in the order of showing, and what to decode.

    That is, for each key frame's packet, the packets of wanted frames with their places.
    """
    wanted: list[int] = []
    runs: dict[int, dict[int, int]] = {}
    shown: tuple[int, _Stored, int] | None = None
    key, end_s = None, 0.0

    def take_until(time_s: float) -> None:
        while shown and len(wanted) < len(times) and times[len(wanted)] + _SLACK_S < time_s:
            place, frame, first = shown
            wanted.append(place)
            runs.setdefault(first, {})[frame.number] = place

    for place, (frame, time_s) in enumerate(timed):
        # A recording that starts between key frames shows nothing before the first one.
        if key is not None or place > _MOST_WITHOUT_KEY:
            take_until(time_s)
        if len(wanted) == len(times):
            return wanted, runs
        key = frame.number if frame.is_key else key
        shown, end_s = (place, frame, key or 0), time_s + frame.lasts_s
    if not shown or times[-1] > end_s + max(1, end_s / (shown[0] + 1)):
        raise DamagedError(f"it breaks off after {end_s:.1f} s")
    take_until(float("inf"))
    return wanted, runs


def _decode_all(decoder: Any, packets: Iterable[Any]) -> Iterator[tuple[int, av.VideoFrame]]:
    return enumerate(frame for each in chain(packets, [None]) for frame in decoder.decode(each))


def _decode_runs(
    decoder: Any, packets: Iterable[Any], runs: dict[int, dict[int, int]]
) -> Iterator[tuple[int, av.VideoFrame]]:
    """The wanted frames, each with its place."""
    # Other decoders read this setting only when they open.
    can_skip = decoder.name in ("h264", "hevc")
    places = {number: place for run in runs.values() for number, place in run.items()}
    last = -1
    for number, packet in enumerate(islice(packets, max(places) + 1)):
        last = max([last, *runs.get(number, ())])
        if number > last:
            continue
        if can_skip:
            decoder.skip_frame = "DEFAULT" if number in places else "NONREF"
        # A stamp may occur twice, so the number takes its place and comes back on the frame.
        packet.pts = packet.dts = number
        frames = decoder.decode(packet)
        if number == last:
            frames += decoder.decode(None)
            decoder.flush_buffers()
        yield from ((places[frame.pts], frame) for frame in frames if frame.pts in places)
