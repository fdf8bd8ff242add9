"""The package's RTSP track, made safe to stop and to encode."""

import threading
import time
from typing import Any

# The package sets no time-out, and opens the camera on the event loop.
_OPTIONS = {"rtsp_transport": "tcp", "max_delay": "500000", "timeout": "5000000"}


def track_class(stock: Any) -> type:
    from aiortc.mediastreams import VIDEO_CLOCK_RATE, VIDEO_TIME_BASE, MediaStreamError

    class Track(stock):  # type: ignore[misc]
        """The package closes the stream while a thread reads it, which crashes the process."""

        container: Any

        def __init__(self, url: str) -> None:
            self._reading = threading.Lock()
            self._opened, self._last_pts = time.monotonic(), 0
            super().__init__(url, options=_OPTIONS)

        def _connect(self) -> None:
            if not self._stopped:
                super()._connect()

        def _read_frame(self) -> Any:
            with self._reading:
                return None if self._stopped else super()._read_frame()

        async def recv(self) -> Any:
            try:
                frame = await super().recv()
            except StopAsyncIteration:
                # The only ending after which aiortc lets go of the track.
                raise MediaStreamError from None
            # A camera's clock can step back at a start or a reconnect, which ends the encoder.
            arrived = round((time.monotonic() - self._opened) * VIDEO_CLOCK_RATE)
            self._last_pts = max(arrived, self._last_pts + 1)
            frame.pts, frame.time_base = self._last_pts, VIDEO_TIME_BASE
            return frame

        def stop(self) -> None:
            stream, self.container = self.container, None
            super().stop()
            if stream:
                threading.Thread(target=self._close, args=[stream], daemon=True).start()

        def _close(self, stream: Any) -> None:
            with self._reading:
                stream.close()

    return Track
