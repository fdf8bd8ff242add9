"""Decoding a live stream. A decoder that falls behind skips ahead to a key frame."""

import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from typing import Any

import av
from av.container import InputContainer

from jetson_kit.media.cameras.base import LONGEST_KEY_FRAME_WAIT_S, Reception
from jetson_kit.media.frames import squared, visible
from jetson_kit.media.video import is_untimed, pixel_aspect

BEHIND_PACKETS = 60
_MOST_PACKETS = 600
_MOST_FRUITLESS = 1800
# Up to this size, further threads would only idle and take memory.
_ONE_THREAD_PIXELS = 1280 * 720


def live_frames(
    container: InputContainer, silence_s: float, *, copy: bool, reception: Reception | None = None
) -> Generator[av.VideoFrame, None, None]:
    """With `copy`, no frame points into the driver's buffers, which vanish with the camera."""
    stream = container.streams.video[0]
    codec, fruitless = stream.codec_context, 0
    untimed = is_untimed(container, stream)
    if 0 < codec.width * codec.height <= _ONE_THREAD_PIXELS:
        codec.thread_count = 1
    with closing(live_packets(container, silence_s, copy=copy, reception=reception)) as packets:
        for packet in packets:
            fruitless += 1
            if fruitless > _MOST_FRUITLESS:
                return
            try:
                frames = packet.decode()
            except av.error.InvalidDataError:
                continue
            for frame in frames:
                if not frame.is_corrupt:
                    fruitless = 0
                    if untimed:
                        # FFmpeg would guess 25 frames a second.
                        frame.pts = None
                    yield squared(visible(frame), pixel_aspect(stream))


def live_packets(
    container: InputContainer, silence_s: float, *, copy: bool, reception: Reception | None = None
) -> Generator[Any, None, None]:
    """From the first key frame. Before it, some decoders give grey pictures."""
    receiver = _Receiver(container, silence_s, copy)
    receiver.start()
    reception, packets = reception or Reception(), iter(receiver.take, None)
    try:
        # A stream that refreshes gradually may never mark one, so the wait has an end.
        until = time.monotonic() + LONGEST_KEY_FRAME_WAIT_S
        for packet in packets:
            if packet.is_keyframe or time.monotonic() > until:
                reception.awaits_key_frame = False
                yield packet
                break
            reception.awaits_key_frame = True
        yield from packets
    finally:
        reception.awaits_key_frame = False
        receiver.wanted = False
        receiver.join()


class _Receiver(threading.Thread):
    """Empties the socket at the camera's pace, so that no delay builds up in it."""

    def __init__(self, container: InputContainer, silence_s: float, copy: bool) -> None:
        super().__init__(daemon=True)
        self.wanted = True
        self._container, self._silence_s, self._copy = container, silence_s, copy
        self._packets: deque[Any] = deque()
        self._arrived = threading.Condition()
        self._ended = False
        self._error: Exception | None = None

    def run(self) -> None:
        previous = time.monotonic()
        try:
            for packet in self._container.demux(self._container.streams.video[0]):
                if not self.wanted:
                    break
                # When a read times out, FFmpeg hands over the old frame that it still held.
                if time.monotonic() - previous >= 0.95 * self._silence_s:
                    raise TimeoutError
                previous = time.monotonic()
                if packet.size:
                    self._put(_copied(packet) if self._copy else packet)
        except Exception as error:
            self._error = error.with_traceback(None)
        with self._arrived:
            self._ended = True
            self._arrived.notify()

    def take(self) -> Any:
        with self._arrived:
            self._arrived.wait_for(lambda: self._packets or self._ended)
            if self._error and not self._packets:
                raise self._error
            return self._packets.popleft() if self._packets else None

    def _put(self, packet: Any) -> None:
        with self._arrived:
            if len(self._packets) >= (BEHIND_PACKETS if packet.is_keyframe else _MOST_PACKETS):
                self._packets.clear()
            self._packets.append(packet)
            self._arrived.notify()


def _copied(packet: Any) -> Any:
    copy: Any = av.Packet(packet.size)
    copy.update(packet)
    copy.stream, copy.pts, copy.time_base = packet.stream, packet.pts, packet.time_base
    copy.is_keyframe = packet.is_keyframe
    return copy
