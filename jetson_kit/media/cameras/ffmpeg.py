"""Reading a camera through FFmpeg."""

from collections.abc import Callable, Generator
from typing import TYPE_CHECKING

from jetson_kit.media.cameras.base import SILENCE_S, Frames, Reception

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

Connection = Generator["VideoFrame", None, str]
"""Frames, and then why they ended."""

QUICK_START = {"analyzeduration": "500000", "fpsprobesize": "0"}


def software_frames(
    container: "InputContainer", *, copy: bool = False, reception: Reception | None = None
) -> Frames:
    from jetson_kit.media.cameras.live import live_frames

    return live_frames(container, SILENCE_S, copy=copy, reception=reception)


def read_connection(
    connect: Callable[[], "InputContainer"],
    decode: Callable[["InputContainer"], Frames],
) -> Connection:
    import av

    try:
        with connect() as container:
            if not container.streams.video:
                return "it has no video"
            if container.streams.video[0].codec_context is None:
                return "its codec cannot be decoded; set the camera to H.264"
            yield from decode(container)
            return "the stream ended"
    except (av.error.ExitError, TimeoutError):
        return f"nothing came for {SILENCE_S:.0f} s"
    except (av.error.FFmpegError, OSError) as error:
        # The error's own text and its traceback hold the whole address.
        return error.strerror or type(error).__name__
