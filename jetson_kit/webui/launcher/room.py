"""What the open cameras take, so that the WebUI stays within its row of the memory plan."""

from dataclasses import dataclass, field

_MIB = 1 << 20
# scripts/benchmarks/webui.py measures these.
_RESTING_BYTES = 90 * _MIB
_PICTURE_BYTES_PER_PIXEL = 10
_WEBCAM_BYTES, _RTSP_BYTES = 16 * _MIB, 24 * _MIB
_WEBCAM_BYTES_PER_PIXEL, _RTSP_BYTES_PER_PIXEL = 16, 14
_WEBCAM_PIXELS = 1280 * 720


def base_bytes(max_image_pixels: int) -> int:
    """Without a camera, but with the copies of the picture that goes to the model."""
    larger_by = max(0, min(max_image_pixels, 1920 * 1080) - 640 * 480)
    return _RESTING_BYTES + _PICTURE_BYTES_PER_PIXEL * larger_by


def webcam_bytes(max_image_pixels: int) -> int:
    """The browser scales its frames to what the model takes."""
    return _WEBCAM_BYTES + _WEBCAM_BYTES_PER_PIXEL * min(max_image_pixels, _WEBCAM_PIXELS)


def rtsp_bytes(pixels: int) -> int:
    return _RTSP_BYTES + _RTSP_BYTES_PER_PIXEL * pixels


class NoRoom(ConnectionError):
    """In words for the page."""


@dataclass
class Room:
    size: int | None
    """For all cameras. None is no limit."""
    _cameras: dict[object, int] = field(default_factory=dict)

    def take(self, camera: object, needed: int, what: str) -> None:
        others = sum(size for each, size in list(self._cameras.items()) if each is not camera)
        if self.size is not None and others + needed > self.size:
            left = max(0, self.size - others)
            remedy = "Stop the camera in the other tab" if others else "Use its sub-stream"
            raise NoRoom(
                f"{what} needs {needed // _MIB} MiB, and the server's memory plan leaves "
                f"{left // _MIB} MiB. {remedy}, or keep more free with serve --reserve."
            )
        self._cameras[camera] = needed

    def give_back(self, camera: object) -> None:
        self._cameras.pop(camera, None)
