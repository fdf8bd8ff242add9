"""Pictures to and from the browser. Nothing is encoded until a viewer asks for it."""

import io
import threading
import time

from PIL import Image

from jetson_kit.errors import BusyError, InputError
from jetson_kit.watch.engine import RuleEngine

EDGES = (320, 640, 960)
MOST_PUSHED_BYTES = 2 * 1024 * 1024

_PUSHED_EDGE = 960
_SENDER_SILENCE_S = 5
_QUALITY = 70


class LivePictures:
    """A viewer asks for the next picture when it has the last, so a slow one skips frames."""

    def __init__(self, engine: RuleEngine) -> None:
        self.encoded = 0
        self._engine = engine
        # One at a time, so that viewers take at most one core and one frame's memory.
        self._lock = threading.Lock()
        self._last: tuple[tuple[str, str, int], bytes] | None = None
        self._senders: dict[str, tuple[str, float]] = {}

    def newer_than(self, camera: str, stamp: str, wanted_edge: int) -> tuple[str, bytes] | None:
        edge = next((each for each in EDGES if each >= wanted_edge), EDGES[-1])
        with self._lock:
            frame = self._engine.newest_frame(camera)
            if frame is None or (newest := frame.time.isoformat()) == stamp:
                return None
            if not (self._last and self._last[0] == (camera, newest, edge)):
                self._last = (camera, newest, edge), frame.jpeg(edge, _QUALITY)
                self.encoded += 1
            return newest, self._last[1]

    def is_shared(self, camera: str) -> bool:
        return self._sender_of(camera) is not None

    def push(self, camera: str, sender: str, jpeg: bytes) -> None:
        """A frame of a browser's webcam. It is decoded here, where damage harms only its sender."""
        with self._lock:
            if self._sender_of(camera) not in (None, sender):
                raise BusyError(f"Another device is sharing its camera as {camera}.")
            try:
                with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as opened:
                    if max(opened.size) > _PUSHED_EDGE:
                        raise InputError(
                            f"A webcam's frame is at most {_PUSHED_EDGE} pixels a side."
                        )
                    picture = opened.convert("RGB")
            except (OSError, Image.DecompressionBombError) as error:
                raise InputError("A webcam's frame must be a whole JPEG.") from error
            self._engine.push(camera, picture)
            self._senders[camera] = sender, time.monotonic()

    def release(self, camera: str, sender: str) -> None:
        with self._lock:
            if self._sender_of(camera) == sender:
                del self._senders[camera]

    def _sender_of(self, camera: str) -> str | None:
        sender, heard_at = self._senders.get(camera, (None, 0.0))
        return sender if time.monotonic() - heard_at < _SENDER_SILENCE_S else None
