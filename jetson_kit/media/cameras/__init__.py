"""Live cameras. Each kind of source is one module with a `Camera`, and one row of `_KINDS`."""

import re

from jetson_kit.media.addresses import expand
from jetson_kit.media.cameras import pasted
from jetson_kit.media.cameras.base import LONGEST_KEY_FRAME_WAIT_S, SILENCE_S, Camera, Frames
from jetson_kit.media.cameras.csi import CsiCamera
from jetson_kit.media.cameras.gstreamer import PipelineCamera
from jetson_kit.media.cameras.network import not_an_address
from jetson_kit.media.cameras.ros import RosCamera
from jetson_kit.media.cameras.streams import StreamCamera
from jetson_kit.media.cameras.usb import UsbCamera
from jetson_kit.media.cameras.web import WebCamera

__all__ = [
    "LONGEST_KEY_FRAME_WAIT_S",
    "SILENCE_S",
    "Camera",
    "Frames",
    "find_camera",
    "is_camera",
]

# How a source starts, and its class.
_KINDS: dict[str, type[Camera]] = {
    r"(?i:rt[sm]ps?(\+\w+)*)://": StreamCamera,
    r"(?i:https?(\+\w+)*)://": WebCamera,
    r"(?i:gst):": PipelineCamera,
    r"/dev/(video\d+\Z|v4l/)": UsbCamera,
    r"(?i:csi)://": CsiCamera,
    r"ros://": RosCamera,
}


def is_camera(source: str) -> bool:
    """Also true of what go2rtc calls one, for which `find_camera` says what to write."""
    return _kind(source) is not None or bool(re.match(pasted.STARTS, source.strip()))


def find_camera(typed: str) -> Camera:
    """With `${VARIABLES}` filled in, and their values kept out of its name."""
    typed = typed.strip()
    if not typed.lower().startswith("gst:"):
        pasted.refuse_pasted(expand(typed))
    if not (kind := _kind(expand(typed))):
        raise not_an_address()
    return kind.find(typed)


def _kind(source: str) -> type[Camera] | None:
    return next((kind for start, kind in _KINDS.items() if re.match(start, source.strip())), None)
