"""The package's video track, made to work at the size that the model takes."""

import asyncio
import math
from typing import Any

from .settings import Settings

_PREVIEW_PIXELS = 640 * 360
# The page shows a webcam by itself. These frames go back only because sending drives a track.
_UNSEEN_PIXELS = 64 * 36


def size_within(width: int, height: int, pixels: int) -> tuple[int, int]:
    """Even sides, as an encoder needs them."""
    scale = min(1, math.sqrt(pixels / (width * height)))
    return max(2, int(width * scale) // 2 * 2), max(2, int(height * scale) // 2 * 2)


def captioning_class(stock: Any, settings: Settings) -> Any:
    from av.video.reformatter import VideoReformatter

    # On the package's class, where the page reads and changes it.
    stock.process_every_n_frames = settings.frame_interval

    class Track(stock):  # type: ignore[misc]
        def __init__(self, track: Any, *rest: Any, **named: Any) -> None:
            super().__init__(track, *rest, **named)
            self._sent_pixels = _UNSEEN_PIXELS if is_webcam(track) else _PREVIEW_PIXELS
            # A frame's own reformat() makes a new scaler, with its threads, for every frame.
            self._for_model, self._for_page = VideoReformatter(), VideoReformatter()
            self._asking: asyncio.Task[None] | None = None

        async def recv(self) -> Any:
            frame, service = await self.track.recv(), self.vlm_service
            self.frame_count += 1
            if self.frame_count % self.process_every_n_frames == 0 and not service.is_processing:
                size = size_within(frame.width, frame.height, settings.max_image_pixels)
                picture: Any = self._for_model.reformat(frame, *size, "rgb24", interpolation="AREA")
                self._asking = asyncio.create_task(service.process_frame(picture.to_image()))
            self.text_callback(service.get_current_response()[0], service.get_metrics())
            size = size_within(frame.width, frame.height, self._sent_pixels)
            return self._for_page.reformat(frame, *size, "yuv420p")

    return Track


def is_webcam(track: Any) -> bool:
    return not hasattr(getattr(track, "_source", track), "rtsp_url")
