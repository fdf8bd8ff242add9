"""CSI cameras, which only NVIDIA's GStreamer element reads."""

import re

from jetson_kit.errors import UsageError
from jetson_kit.media.cameras.base import JOIN_GROUPS, Camera, Frames
from jetson_kit.media.cameras.devices import lacks_groups, local_cameras
from jetson_kit.media.cameras.gstreamer import no_pictures, pipeline_frames

SIZE = (1280, 720)
ENABLE_SENSOR = "enable the sensor with sudo /opt/nvidia/jetson-io/jetson-io.py, and reboot"


class CsiCamera(Camera):
    warm_up_frames = 15

    @classmethod
    def parse(cls, typed: str) -> Camera:
        if not (sensor := re.fullmatch(r"csi://(\d{1,2})", typed, re.IGNORECASE)):
            raise UsageError("That is not a camera's address.", next_step="write csi://0")
        return cls(typed, sensor[1])

    def frames(self) -> Frames:
        said = yield from pipeline_frames(pipeline(int(self.address)), SIZE)
        raise no_pictures(self.name, said, self._remedy())

    def _remedy(self) -> str:
        sensors = [each.source for each in local_cameras() if each.kind == "csi"]
        if not sensors:
            return f"the board knows no CSI sensor, so {ENABLE_SENSOR}; then check the ribbon cable"
        if int(self.address) >= len(sensors):
            return f"write {' or '.join(sensors)}; for a further camera, {ENABLE_SENSOR}"
        if lacks_groups():
            return JOIN_GROUPS
        return "close other programs that use it, then sudo systemctl restart nvargus-daemon"


def pipeline(sensor: int) -> str:
    size = "width={},height={}".format(*SIZE)
    return (
        f"nvarguscamerasrc sensor-id={sensor} ! video/x-raw(memory:NVMM),{size},framerate=30/1"
        f" ! nvvidconv ! video/x-raw,format=I420,{size} ! fdsink"
    )
