"""The one server that frames go to."""

import asyncio
import base64
import io
import time
from typing import Any

import aiohttp
from PIL import Image

from .settings import Settings
from .silence import Silence

_STATE_TIMEOUT_S = 5
_TROUBLES = {
    "starting": "The model is starting.",
    "recovering": "The model is recovering from a failure.",
    "failed": "The model has failed. On the server, run: jetson-cosmos status",
    "down": "The model server is down. On its machine, run: jetson-cosmos serve",
    "refusing": "The model server refuses the key. Restart the WebUI with the right one.",
}


class NoCaption(Exception):
    """Why a frame got no caption, in words for the page."""


class Backend:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.models = settings.models
        self._silence = Silence()
        key = settings.api_key
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    async def state(self) -> dict[str, str]:
        """`state`, and a `message` for the page unless that is `ready`."""
        base = self._settings.api_base
        status, document = await self._call(f"{base.removesuffix('/v1')}/ready", _STATE_TIMEOUT_S)
        if status == 503:
            state = str(document.get("state"))
            message = _TROUBLES.get(state, "The model is not ready.")
            detail = document.get("detail")
            return {"state": state, "message": f"{message} ({detail})" if detail else message}
        # A bare engine has no /ready, and a restarted server may hold another model.
        if status is not None:
            status, document = await self._call(f"{base}/models", _STATE_TIMEOUT_S)
        if status == 200:
            self.models = [entry["id"] for entry in document.get("data", [])] or self.models
            silence = self.silence()
            return {"state": "silent" if silence else "ready", "message": silence}
        state = "refusing" if status == 401 else "down"
        return {"state": state, "message": _TROUBLES[state]}

    def silence(self) -> str:
        """A sentence for the page if a caption is overdue, or nothing."""
        waited_s = self._silence.overdue_s(time.monotonic())
        return f"The model has not answered for {waited_s} seconds." if waited_s else ""

    def request_for(
        self, picture_url: str, prompt: str, model: str, max_tokens: int
    ) -> dict[str, Any]:
        # Cosmos and SmolVLM expect the picture before the text.
        content = [
            {"type": "image_url", "image_url": {"url": picture_url}},
            {"type": "text", "text": prompt},
        ]
        return {
            "model": model if model in self.models else self.models[0],
            "messages": [{"role": "user", "content": content}],
            "max_tokens": max_tokens,
            # The same scene should get the same caption.
            "temperature": 0,
        }

    async def complete(self, request: dict[str, Any]) -> dict[str, Any]:
        url = f"{self._settings.api_base}/chat/completions"
        started, status = time.monotonic(), None
        timeout_s = self._silence.ask(started)
        try:
            status, reply = await self._call(url, timeout_s, request)
        finally:
            took_s = time.monotonic() - started
            caption_s = took_s if status == 200 else None
            self._silence.end(started + took_s, caption_s=caption_s, timed_out=took_s >= timeout_s)
        if status == 200:
            return reply
        error = reply.get("error")
        said = (error if isinstance(error, dict) else reply).get("message")
        trouble = (await self.state())["message"]
        raise NoCaption(trouble or said or f"The server gave no answer (HTTP status {status}).")

    async def _call(
        self, url: str, timeout_s: float, body: dict[str, Any] | None = None
    ) -> tuple[int | None, dict[str, Any]]:
        status, document = None, None
        try:
            # aiohttp ignores proxy variables, so frames go straight to the server.
            async with aiohttp.request(
                "POST" if body else "GET",
                url,
                json=body,
                headers=self._headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=timeout_s),
            ) as response:
                status = response.status
                document = await response.json(content_type=None)
        except (aiohttp.ClientError, asyncio.TimeoutError, ValueError):
            pass
        return status, document if isinstance(document, dict) else {}


def as_data_url(frame: Image.Image) -> str:
    jpeg = io.BytesIO()
    frame.save(jpeg, "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"


def caption_in(reply: dict[str, Any]) -> str:
    """The answer without its reasoning, also from a bare vLLM."""
    choice = (reply.get("choices") or [{}])[0]
    message = choice.get("message") or {}
    cut_off = choice.get("finish_reason") == "length"
    text = message.get("content")
    if isinstance(text, list):
        text = "".join(str(part.get("text") or "") for part in text if isinstance(part, dict))
    if text is None and not cut_off:
        # vLLM's reasoning parser takes a reply without think tags for reasoning.
        text = message.get("reasoning") or message.get("reasoning_content")
    answer = str(text or "").rpartition("</think>")[2].partition("<think>")[0].strip()
    if answer:
        return f"{answer}…" if cut_off else answer
    if cut_off:
        raise NoCaption("The model used all its tokens on reasoning. Raise Max Tokens.")
    raise NoCaption("The model gave an empty answer.")
