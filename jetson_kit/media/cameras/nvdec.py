"""H.264 and H.265 on a Jetson's hardware decoder. FFmpeg keeps the connection and the login."""

import heapq
import os
import threading
from collections.abc import Generator
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jetson_kit.media.cameras.base import JOIN_GROUPS, SILENCE_S, Frames, Reception
from jetson_kit.media.cameras.devices import lacks_groups
from jetson_kit.media.cameras.ffmpeg import software_frames
from jetson_kit.media.cameras.gstreamer import ANY_SIZE, pipeline_frames
from jetson_kit.planning.detect import DECODER_PLUGIN
from jetson_kit.units import GIB

if TYPE_CHECKING:
    from av.container import InputContainer

DECODER = "nvv4l2decoder ! nvvidconv"

_PARSERS = {"h264": "h264parse", "hevc": "h265parse"}
# More stamps than a decoder holds frames mean that it has dropped some.
_MOST_STAMPS = 64
_POLL_S = 0.05
_SMALL_BOARD_BYTES, _CPU_PIXELS = 8 * GIB, 1920 * 1088


class DecoderError(Exception):
    """The camera sent video, and the decoder gave no pictures."""


def is_installed(root: Path = Path("/")) -> bool:
    return (root / DECODER_PLUGIN).exists()


def is_default(pixels: int, memory_bytes: int | None = None) -> bool:
    """On an 8 GB board its helper and surfaces cost more than the CPU's work, up to 1080p."""
    memory_bytes = memory_bytes or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return memory_bytes > _SMALL_BOARD_BYTES or pixels > _CPU_PIXELS


def decoded_frames(container: "InputContainer", reception: Reception) -> Frames:
    from jetson_kit.media.frames import with_aspect
    from jetson_kit.media.video import pixel_aspect

    stream: Any = container.streams.video[0]
    if not (parser := _PARSERS.get(stream.codec_context.name)):
        yield from software_frames(container, reception=reception)
        return
    reading, writing = os.pipe()
    feeder = _Feeder(container, writing, reception)
    pipeline = f"fdsrc fd={reading} ! {parser} ! {DECODER} ! {ANY_SIZE} ! fdsink sync=false"
    feeder.start()
    try:
        # The wait for a key frame is the camera's, and must not count as the decoder's silence.
        while feeder.is_alive() and not feeder.has_fed:
            feeder.join(_POLL_S)
        with closing(pipeline_frames(pipeline, inputs=[reading])) as frames:
            while True:
                frame = next(frames)
                frame.pts = feeder.next_stamp()
                frame.time_base = Fraction(stream.time_base.numerator, stream.time_base.denominator)
                # NVIDIA's converter may drop the flag for pixels that are not square.
                flagged = pixel_aspect(stream)
                is_flagged = flagged != 1 and stream.height
                yield with_aspect(
                    frame, flagged * stream.width / stream.height if is_flagged else None
                )
    except StopIteration as end:
        said = str(end.value)
    finally:
        feeder.wanted = False
        feeder.join()
    if feeder.error:
        raise feeder.error
    if feeder.has_fed and not feeder.has_ended:
        fault = said.strip().rpartition("\n")[2]
        raise DecoderError(f"{fault}; to use it, run {JOIN_GROUPS}" if lacks_groups() else fault)


class _Feeder(threading.Thread):
    def __init__(self, container: "InputContainer", descriptor: int, reception: Reception) -> None:
        super().__init__(daemon=True)
        self._reception = reception
        self.wanted, self.has_fed, self.has_ended = True, False, False
        self.error: Exception | None = None
        self._container, self._descriptor = container, descriptor
        self._stamps: list[int] = []
        self._lock = threading.Lock()

    def next_stamp(self) -> int | None:
        """The pipes carry no times. Frames come out in the order of theirs."""
        with self._lock:
            return heapq.heappop(self._stamps) if self._stamps else None

    def run(self) -> None:
        with suppress(BrokenPipeError), open(self._descriptor, "wb") as pipe:
            try:
                with closing(self._annex_b()) as chunks:
                    for chunk in chunks:
                        if not self.wanted:
                            return
                        self.has_fed = True
                        pipe.write(chunk)
                        pipe.flush()
                self.has_ended = True
            except Exception as error:
                # That is the decoder's end. The camera's errors are PyAV's subclasses.
                if type(error) is not BrokenPipeError:
                    self.error = error.with_traceback(None)

    def _annex_b(self) -> Generator[bytes, None, None]:
        from av.bitstream import BitStreamFilterContext

        from jetson_kit.media.cameras.live import live_packets

        stream: Any = self._container.streams.video[0]
        codec = stream.codec_context
        # RTSP may send the parameter sets only once. FLV has lengths in place of start codes.
        header = codec.extradata if (codec.extradata or b"").startswith(b"\0\0") else b""
        convert = BitStreamFilterContext(f"{codec.name}_mp4toannexb", stream)
        packets = live_packets(self._container, SILENCE_S, copy=False, reception=self._reception)
        with closing(packets):
            for packet in packets:
                with self._lock:
                    if packet.pts is not None:
                        full = len(self._stamps) >= _MOST_STAMPS
                        (heapq.heappushpop if full else heapq.heappush)(self._stamps, packet.pts)
                yield header + b"".join(map(bytes, convert.filter(packet)))
                header = b""
