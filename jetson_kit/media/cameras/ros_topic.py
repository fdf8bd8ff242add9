"""The newest frame of a topic of `Image` or `CompressedImage` messages."""

import time
from fractions import Fraction
from typing import Any

import av
import numpy as np
from PIL import Image

from jetson_kit.errors import InputError
from jetson_kit.media.frames import frame_of
from jetson_kit.media.levels import stretch_grey
from jetson_kit.media.pictures import open_picture

_TAKE_EVERY_S = 0.195
_DISCOVER_EVERY_S = 0.25
_MOST_PIXELS = 3840 * 2160
_NANOSECOND = Fraction(1, 10**9)
# FFmpeg's name, and the bytes of a pixel. ROS's yuv422 is UYVY.
_PACKED = {
    "rgb8": ("rgb24", 3),
    "bgr8": ("bgr24", 3),
    "8UC3": ("bgr24", 3),
    "rgba8": ("rgba", 4),
    "bgra8": ("bgra", 4),
    "mono8": ("gray", 1),
    "8UC1": ("gray", 1),
    **dict.fromkeys(("yuv422", "uyvy"), ("uyvy422", 2)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("yuyv422", 2)),
}
_TWO_PLANES = ("nv12", "nv21")
_DEEP = {"mono16": "u2", "16UC1": "u2", "32FC1": "f4"}


class ImageTopic:
    """Only about five messages a second reach Python. The middleware drops the others."""

    def __init__(self, node: Any, topic: str) -> None:
        self.name: str = node.resolve_topic_name(topic)
        self._node, self._topic = node, topic
        self._subscription: Any = None
        self._newest: Any = None
        self._due_at = 0.0

    def take(self) -> tuple[av.VideoFrame, Any] | None:
        """The newest frame and its header, if one is due. Call it between the executor's spins."""
        if (now := time.monotonic()) < self._due_at:
            return None
        if self._subscription is None:
            self._due_at = now + _DISCOVER_EVERY_S
            self._subscribe()
        if self._newest is None:
            return None
        message, self._newest, self._due_at = self._newest, None, now + _TAKE_EVERY_S
        frame, stamp = frame_in(message, self.name), message.header.stamp
        # Some drivers leave the stamp at zero.
        frame.pts, frame.time_base = stamp.sec * 10**9 + stamp.nanosec or None, _NANOSECOND
        return frame, message.header

    def is_published(self) -> bool:
        return bool(self._node.count_publishers(self.name))

    def close(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)

    def _subscribe(self) -> None:
        """Only its publisher tells which of the two types a topic has."""
        from rclpy.callback_groups import ReentrantCallbackGroup
        from rclpy.qos import QoSProfile, ReliabilityPolicy
        from sensor_msgs import msg

        kinds = {f"sensor_msgs/msg/{k.__name__}": k for k in (msg.Image, msg.CompressedImage)}
        found = [each.topic_type for each in self._node.get_publishers_info_by_topic(self.name)]
        if kind := next((kinds[name] for name in found if name in kinds), None):
            sensor = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
            # The executor waits only for subscriptions whose group says that they can run.
            group = ReentrantCallbackGroup()
            group.can_execute = lambda _: time.monotonic() >= self._due_at
            self._subscription = self._node.create_subscription(
                kind, self._topic, self._keep, sensor, callback_group=group
            )
        elif found:
            raise InputError(
                f"The topic {self.name} carries {found[0]}, not pictures.",
                next_step="name a topic of sensor_msgs/msg/Image or CompressedImage",
            )

    def _keep(self, message: Any) -> None:
        self._newest = message


def frame_in(message: Any, topic: str) -> av.VideoFrame:
    if not hasattr(message, "encoding"):
        return _compressed(bytes(message.data), message.format)
    if deep := _DEEP.get(message.encoding):
        number = np.dtype((">" if message.is_bigendian else "<") + deep)
        values = _rows(message, message.width * number.itemsize, topic).copy().view(number)
        picture = Image.fromarray(values.astype(number.newbyteorder("=")))
        grey, change = stretch_grey(picture)
        return frame_of(grey.convert("RGB"), [change])
    if message.encoding.lower() in _TWO_PLANES:
        return _two_planes(message, topic)
    if message.encoding not in _PACKED:
        raise InputError(
            f"The topic {topic} has the encoding {message.encoding[:40]}, which cannot be read.",
            evidence=[f"These can: {', '.join([*_PACKED, *_TWO_PLANES, *_DEEP])}."],
            next_step="use the topic that image_proc makes from it, or the driver's compressed one",
        )
    layout, pixel_bytes = _PACKED[message.encoding]
    rows = _rows(message, message.width * pixel_bytes, topic)
    frame = av.VideoFrame(message.width, message.height, layout)
    plane: Any = frame.planes[0]
    np.frombuffer(plane, np.uint8).reshape(message.height, -1)[:, : rows.shape[1]] = rows
    return frame


def _two_planes(message: Any, topic: str) -> av.VideoFrame:
    """Brightness, and below it half as many rows of colour."""
    width, height, step = message.width, message.height, message.step
    # Some drivers give the message's length over its height as the step.
    if len(message.data) == height * step:
        step = 2 * step // 3
    rows = _rows(message, width + width % 2, topic, height + (height + 1) // 2, step)
    frame = av.VideoFrame(width, height, message.encoding.lower())
    planes: Any = frame.planes
    for plane, part in zip(planes, (rows[:height, :width], rows[height:]), strict=True):
        np.frombuffer(plane, np.uint8).reshape(len(part), -1)[:, : part.shape[1]] = part
    return frame


def _rows(
    message: Any, row_bytes: int, topic: str, count: int | None = None, step: int | None = None
) -> Any:
    """Without the padding at the end of each row."""
    count, step = count or message.height, step or message.step
    if not (0 < row_bytes <= step and 0 < count * step <= len(message.data)):
        raise InputError(
            f"A message on {topic} has {len(message.data)} bytes, which does not agree with its "
            f"size, {message.width}x{message.height}, and its step, {message.step}.",
            next_step="check the camera's driver",
        )
    return np.frombuffer(message.data, np.uint8, count * step).reshape(count, step)[:, :row_bytes]


def _compressed(data: bytes, kind: str) -> av.VideoFrame:
    if "compressedDepth" in kind:
        # Twelve bytes of settings come before its PNG.
        data = data[12:]
    picture = open_picture(data, _MOST_PIXELS)
    return frame_of(picture.image, picture.changes)
