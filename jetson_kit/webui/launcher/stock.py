"""Every name of live-vlm-webui and its libraries that the launcher replaces."""

import asyncio
import logging
import sys
import time
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from PIL import Image

from .backend import Backend, NoCaption, as_data_url, caption_in
from .room import Room
from .rtsp import track_class
from .settings import Settings
from .video import captioning_class

TESTED_VERSION = "0.4.0"
_VIDEO_GAP_S = 6
_WAITING = "Waiting for the first caption…"

video_on_loopback_only: ContextVar[bool] = ContextVar("video_on_loopback_only", default=False)
"""Set for each request, since it depends on where the browser is."""


def adapted_server(settings: Settings, backend: Backend, room: Room) -> Any:
    """The package's `server` module, held to our endpoint and kept off the internet."""
    package = _import_without_its_libraries()
    _warn_about_versions(package.__version__)
    server = package.server
    server.default_vlm_config.update(
        model=settings.models[0], api_base=settings.api_base, prompt=settings.prompt
    )
    server.VLMService = _service_class(server.VLMService, settings, backend)
    server.VideoProcessorTrack = captioning_class(server.VideoProcessorTrack, settings)
    server.RTSPVideoTrack = track_class(server.RTSPVideoTrack, room)
    # Drop frames that a slow CPU cannot send back, instead of queueing them without limit.
    server.relay.subscribe = partial(server.relay.subscribe, buffered=False)
    _keep_video_local(server)
    return server


def _import_without_its_libraries() -> Any:
    """Our track replaces the code that uses OpenCV, which needs libGL, and NumPy.

    Backend makes every request, so no client for another address can exist.
    """
    stand_ins: dict[str, Any] = {
        "cv2": SimpleNamespace(),
        "numpy": SimpleNamespace(ndarray=object),
        "openai": SimpleNamespace(AsyncOpenAI=lambda **_: None),
    }
    # First, since some of their releases would take the stand-in for NumPy itself.
    import_module("aiortc")
    import_module("PIL.Image")
    absent = stand_ins.keys() - sys.modules.keys()
    sys.modules.update({name: stand_ins[name] for name in absent})
    try:
        return import_module("live_vlm_webui")
    finally:
        for name in absent:
            del sys.modules[name]


def _warn_about_versions(version: str) -> None:
    if version != TESTED_VERSION:
        logging.warning("This is live-vlm-webui %s; only %s is tested.", version, TESTED_VERSION)
    cryptography = import_module("cryptography").__version__
    if sys.version_info < (3, 11) and int(cryptography.split(".")[0]) >= 51:
        logging.warning("On Python 3.10 the video stays black unless cryptography is below 51.")


def _keep_video_local(server: Any) -> None:
    ice: Any = import_module("aioice.ice")
    configuration, machine_addresses = server.RTCConfiguration, ice.get_host_addresses

    def video_addresses(use_ipv4: bool, use_ipv6: bool) -> list[str]:
        others = [] if video_on_loopback_only.get() else machine_addresses(use_ipv4, use_ipv6)
        return others or ["127.0.0.1"]

    ice.get_host_addresses = video_addresses
    # An empty list, because None means Google's STUN server.
    server.RTCConfiguration = lambda **_: configuration(iceServers=[])


def _service_class(stock: Any, settings: Settings, backend: Backend) -> type:
    class Service(stock):  # type: ignore[misc]
        def __init__(self, **session: Any) -> None:
            super().__init__(**session, max_tokens=settings.max_tokens)
            self._asking: asyncio.Task[Any] | None = None
            self._frame_at = time.monotonic()
            self.forget_caption()

        def forget_caption(self) -> None:
            """The caption, and the one under way, belong to another prompt or camera."""
            self.current_response = _WAITING
            if self._asking:
                self._asking.cancel()

        def update_prompt(self, new_prompt: str, max_tokens: int | None = None) -> None:
            if new_prompt != self.prompt:
                self.forget_caption()
            super().update_prompt(new_prompt, max_tokens)

        def get_current_response(self) -> tuple[str, bool]:
            """The package calls this for every frame."""
            before, self._frame_at = self._frame_at, time.monotonic()
            if self._frame_at - before > _VIDEO_GAP_S:
                self.current_response = _WAITING
            if silence := backend.silence():
                self.current_response = f"No caption. {silence}"
            return self.current_response, self.is_processing

        def update_api_settings(self, *_: object) -> None:
            """The page cannot choose where frames go."""

        async def analyze_image(self, image: Image.Image, prompt: str | None = None) -> str:
            started, self._asking = time.perf_counter(), asyncio.current_task()
            picture = await asyncio.to_thread(as_data_url, image)
            question = (prompt or self.prompt, self.model, self.max_tokens)
            self._last_request_payload = backend.request_for(f"{picture[:60]}...", *question)
            try:
                reply = await backend.complete(backend.request_for(picture, *question))
                self._last_response_payload = reply
                caption = caption_in(reply)
            except NoCaption as reason:
                return f"No caption. {reason}"
            self.last_inference_time = time.perf_counter() - started
            self.total_inference_time += self.last_inference_time
            self.total_inferences += 1
            return caption

    return Service
