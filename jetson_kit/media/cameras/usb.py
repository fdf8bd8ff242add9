"""USB cameras, through V4L2."""

import os
from functools import partial
from typing import TYPE_CHECKING

from jetson_kit.errors import InputError
from jetson_kit.media.cameras.base import JOIN_GROUPS, Camera, Frames
from jetson_kit.media.cameras.devices import local_cameras
from jetson_kit.media.cameras.ffmpeg import read_connection, software_frames

if TYPE_CHECKING:
    from av.container import InputContainer


class UsbCamera(Camera):
    warm_up_frames = 15

    def frames(self) -> Frames:
        cause = yield from read_connection(self._open, partial(software_frames, copy=True))
        raise InputError(f"Cannot read {self.name}: {cause}.", next_step=self._remedy(cause))

    def _open(self) -> "InputContainer":
        import av

        os.stat(self.address)
        # Over USB 2, most cameras reach 720p at full rate only as MJPEG.
        size = {"video_size": "1280x720"}
        try:
            return av.open(self.address, format="v4l2", options={**size, "input_format": "mjpeg"})
        except av.error.FFmpegError:
            return av.open(self.address, format="v4l2", options=size)

    def _remedy(self, cause: str) -> str:
        if "denied" in cause:
            return JOIN_GROUPS
        for camera in local_cameras():
            if camera.kind == "csi" and camera.device == os.path.realpath(self.address):
                return f"write {camera.source}, because this device gives a CSI sensor's raw data"
        busy = "close other programs that use it, or " if "busy" in cause else ""
        return f"{busy}list the cameras: jetson-cosmos cameras"
