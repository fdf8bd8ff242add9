"""The package's RTSP track, made to outlast a lost camera, and safe to stop and to encode."""

import asyncio
import threading
import time
from contextlib import suppress
from typing import Any

from .room import NoRoom, Room, rtsp_bytes

# The package sets no time-out, and opens the camera on the event loop.
_OPTIONS = {"rtsp_transport": "tcp", "max_delay": "500000", "timeout": "5000000"}
_RETRY_S = 1


def track_class(stock: Any, room: Room) -> Any:
    from aiortc.mediastreams import VIDEO_CLOCK_RATE, VIDEO_TIME_BASE, MediaStreamError

    class Track(stock):  # type: ignore[misc]
        container: Any
        stream: Any

        def __init__(self, url: str) -> None:
            # The package closes the stream while a thread reads it, which crashes the process.
            self._reading = threading.Lock()
            self._opened, self._last_pts = time.monotonic(), 0
            super().__init__(url, options=_OPTIONS)

        def _connect(self) -> None:
            try:
                super()._connect()
                self._take_room(self.stream.width, self.stream.height)
            except NoRoom:
                self._close()
                raise
            except Exception as error:
                self._close()
                # The error's whole text quotes the address, with its password.
                why = getattr(error, "strerror", None) or "It sends no video"
                raise ConnectionError(f"{why}. Check the address and the password.") from None

        def _take_room(self, width: int, height: int) -> None:
            room.take(self, rtsp_bytes(width * height), f"This camera, at {width}x{height},")

        async def recv(self) -> Any:
            while (frame := await asyncio.to_thread(self._next_frame)) is None:
                if self._stopped:
                    # The only ending after which aiortc lets go of the track.
                    raise MediaStreamError
                await asyncio.sleep(_RETRY_S)
            self._frame_count += 1
            # A camera's clock can step back at a start or a reconnect, which ends the encoder.
            arrived = round((time.monotonic() - self._opened) * VIDEO_CLOCK_RATE)
            self._last_pts = max(arrived, self._last_pts + 1)
            frame.pts, frame.time_base = self._last_pts, VIDEO_TIME_BASE
            return frame

        def _next_frame(self) -> Any:
            with self._reading:
                if not (self._stopped or self.container):
                    with suppress(ConnectionError):
                        self._connect()
                if self._stopped or not self.container:
                    return None
                if (frame := self._read_frame()) is None:
                    self._close()
                return frame

        def stop(self) -> None:
            self._stopped = True
            room.give_back(self)
            super(stock, self).stop()
            threading.Thread(target=self._close_when_idle, daemon=True).start()

        def _close_when_idle(self) -> None:
            with self._reading:
                self._close()

        def _close(self) -> None:
            opened, self.container, self.stream = self.container, None, None
            if opened:
                opened.close()

    return Track
