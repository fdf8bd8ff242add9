"""Live cameras: RTSP, USB through V4L2, and CSI. No error here holds a password."""

import os
import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import TYPE_CHECKING, Literal

from jetson_kit.errors import InputError, UsageError
from jetson_kit.media.addresses import VARIABLE, expand, split_address

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer
    from PIL.Image import Image

SILENCE_S = 10.0
"""A camera that sends nothing for this long is lost."""

_CAMERA = re.compile(r"(?i:rtsps?|csi)://|/dev/(video\d+\Z|v4l/)")
_EXPOSURE_FRAMES = 15


@dataclass(frozen=True)
class Camera:
    kind: Literal["rtsp", "usb", "csi"]
    name: str
    """Safe to show."""
    address: str = field(repr=False)


def is_camera(source: str) -> bool:
    return bool(_CAMERA.match(source.strip()))


def parse_camera(source: str) -> Camera:
    typed = source.strip()
    if typed.startswith("/dev/"):
        return Camera("usb", typed, typed)
    if sensor := re.fullmatch(r"csi://(\d{1,2})", typed, re.IGNORECASE):
        return Camera("csi", typed, sensor[1])
    address = split_address(typed)
    if address is None or address.scheme not in ("rtsp", "rtsps"):
        raise UsageError(
            "That is not a camera's address.",
            next_step="write rtsp://USER:PASSWORD@HOST:554/PATH, /dev/video0 or csi://0",
        )
    return Camera("rtsp", address.shown, address.url)


def find_camera(typed: str) -> Camera:
    """With `${VARIABLES}` filled in, and their values kept out of its name."""
    camera = parse_camera(expand(typed))
    address = split_address(camera.address)
    if address and not VARIABLE.fullmatch(typed):
        # Some recorders take a token as the path.
        path_shown = camera.name.removeprefix(address.origin)
        for found in VARIABLE.finditer(typed):
            path_shown = path_shown.replace(expand(f"://{found[0]}")[3:], found[0])
        return replace(camera, name=address.origin + path_shown)
    return replace(camera, name=address.origin) if address else camera


def grab_frame(source: str) -> "Image":
    """One RGB picture, taken once a local camera's exposure has had time to settle."""
    camera = find_camera(source)
    skipped = 0 if camera.kind == "rtsp" else _EXPOSURE_FRAMES
    with closing(camera_frames(camera)) as frames:
        picture: Image = next(islice(frames, skipped, None)).to_image()  # type: ignore[no-untyped-call]
    return picture


def camera_frames(camera: Camera) -> Generator["VideoFrame", None, None]:
    """The frames of one connection, which always ends in an `InputError`."""
    import av

    from jetson_kit.media.csi import csi_frames
    from jetson_kit.media.live import live_frames

    if camera.kind == "csi":
        yield from csi_frames(int(camera.address), camera.name, SILENCE_S)
    try:
        with _open(camera) as container:
            if container.streams.video:
                yield from live_frames(container, SILENCE_S, copy=camera.kind == "usb")
            cause = "the stream ended" if container.streams.video else "it has no video"
    except (av.error.ExitError, TimeoutError):
        cause = f"nothing came for {SILENCE_S:.0f} s"
    except (av.error.FFmpegError, OSError) as error:
        # The error's own text and its traceback hold the whole address.
        cause = error.strerror or type(error).__name__
    raise InputError(f"Cannot read {camera.name}: {cause}.", next_step=_remedy(camera, cause))


def _open(camera: Camera) -> "InputContainer":
    import av

    if camera.kind == "rtsp":
        options = {
            "rtsp_transport": "tcp",
            "allowed_media_types": "video",
            "timeout": str(int(SILENCE_S * 1e6)),
            "analyzeduration": "500000",
            "fpsprobesize": "0",
        }
        return av.open(
            camera.address, "r", "rtsp", options, timeout=SILENCE_S, metadata_errors="replace"
        )
    os.stat(camera.address)
    # Over USB 2, most cameras reach 720p at full rate only as MJPEG.
    size = {"video_size": "1280x720"}
    try:
        return av.open(camera.address, "r", "v4l2", {**size, "input_format": "mjpeg"})
    except av.error.FFmpegError:
        return av.open(camera.address, "r", "v4l2", size)


def _remedy(camera: Camera, cause: str) -> str:
    if camera.kind == "usb":
        if "denied" in cause:
            return "sudo usermod -aG video $USER, then log in again"
        return "close other programs that use it, and list the cameras: v4l2-ctl --list-devices"
    if "401" in cause or "403" in cause:
        return "check the camera's user name and password"
    return "check the camera's address, path and network"
