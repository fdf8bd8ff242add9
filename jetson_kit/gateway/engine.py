"""Calls to the engine."""

import json
import re
from typing import Any

import httpx

from jetson_kit.gateway.refusals import Json, RefusalError, engine_lost, too_long
from jetson_kit.gateway.settings import Upstream

_CONNECT_TIMEOUT_S = 10
_SIDE_CALL_TIMEOUT_S = 20
# Below the 5 s after which engines close an idle connection, so that we never race with that.
_KEEP_ALIVE_S = 2
_TOO_LONG = re.compile(
    r"maximum (context|model) length|max_model_len|max_total_tokens|is too large"
    r"|exceeds the available context"
)
_TOKEN_COUNTERS = re.compile(r"^\w+:(?:generation|prompt)_tokens_total\S* (\S+)$", re.MULTILINE)


class Engine:
    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream
        self._headers = {"Content-Type": "application/json"}
        if upstream.api_key:
            self._headers["Authorization"] = f"Bearer {upstream.api_key}"
        # A bare transport: no proxy, cookies or redirects.
        self._transport = httpx.AsyncHTTPTransport(
            limits=httpx.Limits(max_connections=None, keepalive_expiry=_KEEP_ALIVE_S)
        )
        self._counts_tokens: bool | None = None

    async def close(self) -> None:
        await self._transport.aclose()

    async def generate(self, path: str, payload: Json) -> httpx.Response:
        """A successful response, with its body unread. The caller closes it."""
        try:
            response = await self._send(path, payload, timeout_s=None)
            if response.is_success:
                return response
            try:
                body = await response.aread()
            finally:
                await response.aclose()
        except httpx.HTTPError:
            raise engine_lost() from None
        try:
            said = json.loads(body)
        except ValueError:
            said = body.decode(errors="replace")
        raise engine_refusal(response.status_code, said)

    async def count_tokens(self, prompt: Json) -> int | None:
        """The exact length of a prompt without media, if the engine will say."""
        if self._counts_tokens is False:
            return None
        response = await self._side_call("/tokenize", {**prompt, "model": self.upstream.model})
        if response is None or response.status_code not in (200, 404, 405, 501):
            return None
        try:
            count = int(response.json()["count"])
        except (ValueError, LookupError, TypeError):
            count = None
        self._counts_tokens = count is not None
        return count

    async def takes_stream_options(self) -> bool:
        """vLLM does, and it alone counts tokens. The others send their usage unasked."""
        if self._counts_tokens is None:
            await self.count_tokens({"prompt": "a"})
        return bool(self._counts_tokens)

    async def tokens_so_far(self) -> float | None:
        """The engine's count of its work, which moves even in a reply that isn't streamed."""
        response = await self._side_call("/metrics", None)
        counts = _TOKEN_COUNTERS.findall(response.text) if response else []
        return sum(map(float, counts)) if counts else None

    async def _side_call(self, path: str, payload: Json | None) -> httpx.Response | None:
        try:
            response = await self._send(path, payload, _SIDE_CALL_TIMEOUT_S)
            try:
                await response.aread()
            finally:
                await response.aclose()
        except httpx.HTTPError:
            return None
        return response

    async def _send(
        self, path: str, payload: Json | None, timeout_s: float | None
    ) -> httpx.Response:
        request = httpx.Request(
            "GET" if payload is None else "POST",
            self.upstream.url + path,
            headers=self._headers,
            content=None if payload is None else json.dumps(payload).encode(),
            extensions={"timeout": {"connect": _CONNECT_TIMEOUT_S, "read": timeout_s}},
        )
        return await self._transport.handle_async_request(request)


def engine_refusal(status: int, said: Any) -> RefusalError:
    """An engine's error, in whichever shape, as ours."""
    error = said.get("error") or said.get("detail") or said if isinstance(said, dict) else said
    details = error if isinstance(error, dict) else {}
    message = str(details.get("message") or error or f"The engine answered {status}.")[:2000]
    if status in (401, 403):
        return RefusalError(502, "engine_error", "The engine refused the gateway's key.")
    if status == 503 or (status == 500 and re.search("EngineCore|EngineDead", message)):
        return engine_lost()
    if status == 400 and _TOO_LONG.search(message):
        return too_long(message)
    if status < 400 or status >= 500:
        return RefusalError(max(status, 500), "engine_error", f"The engine failed: {message}")
    param = details.get("param")
    return RefusalError(400 if status == 422 else status, "invalid_request", message, param)
