"""Any clip, as a model should see it: a few upright frames, evenly spaced, within a budget.

vLLM dates a frame by its index over the file's frame rate, whatever its own time stamp says. So
the sampled clip has a constant rate that is slow enough to span the original's time.
"""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

from PIL import Image

from jetson_kit.errors import InputError
from jetson_kit.media.clip_info import ClipInfo
from jetson_kit.media.source import Source, name_of
from jetson_kit.planning.limits import Limits
from jetson_kit.planning.tokens import (
    DEFAULT_FPS,
    MAX_VIDEO_FRAMES,
    ClipShape,
    clip_shape,
    video_tokens,
)


@dataclass(frozen=True)
class Clip:
    data: bytes
    """H.264 in MP4."""
    shape: ClipShape
    tokens: int
    start_s: float
    """Add this to a time that the model names: its clock starts with the window."""
    original: ClipInfo

    @property
    def data_url(self) -> str:
        return f"data:video/mp4;base64,{base64.b64encode(self.data).decode()}"


def probe_clip(source: Source) -> ClipInfo:
    from jetson_kit.media import decoding

    return decoding.measure(source)


def sample_clip(
    source: Source,
    limits: Limits,
    *,
    start_s: float = 0,
    end_s: float | None = None,
    max_tokens: int | None = None,
    fps: float = DEFAULT_FPS,
    max_frames: int = MAX_VIDEO_FRAMES,
    info: ClipInfo | None = None,
    threads: int | None = None,
) -> Clip:
    """A window of a clip, at up to `fps`. Pass `info` to spare a second probe.

    Each of the decoder's `threads` holds frames, so fewer take less memory.
    A request that carries it should name the same `fps` in `mm_processor_kwargs`, if over 2.
    """
    from jetson_kit.media import decoding

    info = info or probe_clip(source)
    duration_s = min(info.duration_s, info.duration_s if end_s is None else end_s) - start_s
    if start_s < 0 or duration_s <= 0:
        raise InputError(
            f"{name_of(source, 'The clip')} lasts {info.duration_s:.1f} s, "
            f"and has nothing in the window from {start_s:g} s.",
            next_step="choose a start within it, and an end after the start",
        )
    shape = clip_shape(
        info.size,
        duration_s,
        limits,
        max_tokens=max_tokens,
        fps=fps,
        max_frames=min(max_frames, info.frames + info.frames % 2),
    )
    times = [start_s + index * shape.period_ms / 1000 for index in range(shape.frames)]
    data = encode_clip(decoding.frames_at(source, info, times, shape.size, threads), shape)
    return Clip(data, shape, video_tokens(shape, limits.vision), start_s, info)


def encode_clip(frames: Iterable[Image.Image], shape: ClipShape) -> bytes:
    """Write `shape.frames` pictures, one at a time, as a clip of that shape."""
    import av

    output = io.BytesIO()
    with av.open(output, "w", format="mp4") as container:
        stream = container.add_stream(
            "libx264",
            rate=Fraction(1000, shape.period_ms),
            options={"crf": "16", "preset": "superfast", "tune": "zerolatency", "threads": "1"},
        )
        assert isinstance(stream, av.VideoStream)
        stream.codec_context.width, stream.codec_context.height = shape.size
        stream.codec_context.pix_fmt = "yuv420p"
        for index, image in enumerate(frames):
            sized = image if image.size == shape.size else image.resize(shape.size)
            frame = av.VideoFrame.from_image(sized)  # type: ignore[no-untyped-call]
            frame.pts = index
            for packet in stream.encode(frame):
                # The reader works out the frame rate from the length, last frame included.
                packet.duration = 1
                container.mux(packet)
        container.mux(stream.encode(None))
    return output.getvalue()
