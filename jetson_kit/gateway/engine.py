"""Calls to the engine. They use aiohttp, since httpx alone would double what the gateway adds."""

import asyncio
import json
import re
from contextlib import AbstractAsyncContextManager
from typing import Any

import aiohttp

from jetson_kit.client.protocol import is_context_overflow
from jetson_kit.gateway.refusals import Json, RefusalError, engine_lost, too_long
from jetson_kit.gateway.settings import Upstream
from jetson_kit.gateway.spool import EncodedBody

CONNECTION_ERRORS = (aiohttp.ClientError, asyncio.TimeoutError)

_NO_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=10)
_TOKENIZE_TIMEOUT = aiohttp.ClientTimeout(total=20)


class EngineClient:
    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream
        headers = {"Authorization": f"Bearer {upstream.api_key}"} if upstream.api_key else {}
        self._session = aiohttp.ClientSession(
            # vLLM closes idle connections unannounced. That looks like an engine that dropped a
            # request, which must not be sent again, so no connection is used twice.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            headers=headers,
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        self._counts_tokens: bool | None = None
        self.parses_tool_calls = True
        """Until it refuses optional tools."""

    async def close(self) -> None:
        await self._session.close()

    async def generate(self, path: str, payload: Json) -> aiohttp.ClientResponse:
        """A successful response, with its body unread. The caller releases it."""
        try:
            response = await self._post(path, payload, _NO_TIMEOUT)
            if response.status == 200:
                return response
            body = await response.read()
        except CONNECTION_ERRORS:
            raise engine_lost() from None
        try:
            said = json.loads(body)
        except ValueError:
            said = body.decode(errors="replace")
        raise engine_refusal(response.status, said)

    def send(
        self, method: str, path: str, data: object
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """The reply as it is, for passing on."""
        options: dict[str, Any] = {"timeout": _NO_TIMEOUT, "allow_redirects": False}
        as_it_is = {"Accept-Encoding": "identity", "Connection": "close"}
        url = self.upstream.url + path
        return self._session.request(method, url, data=data, headers=as_it_is, **options)

    async def open_socket(self) -> Any:
        url = self.upstream.url + self.upstream.socket_path
        return await self._session.ws_connect(url, max_msg_size=0)

    async def count_tokens(self, prompt: Json) -> int | None:
        """The exact length of a prompt without media, if the engine will say."""
        if self._counts_tokens is False:
            return None
        try:
            response = await self._post(
                "/tokenize", {**prompt, "model": self.upstream.model}, _TOKENIZE_TIMEOUT
            )
            body = await response.read()
        except CONNECTION_ERRORS:
            return None
        if response.status not in (200, 404, 405, 501):
            return None
        try:
            count = int(json.loads(body)["count"])
        except (ValueError, LookupError, TypeError):
            count = None
        self._counts_tokens = count is not None
        return count

    async def is_vllm(self) -> bool:
        """It alone counts tokens for us. The others refuse options that they don't know."""
        if self._counts_tokens is None:
            await self.count_tokens({"prompt": "a"})
        return bool(self._counts_tokens)

    async def _post(
        self, path: str, payload: Json, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        url, body = self.upstream.url + path, EncodedBody(payload)
        headers = {"Content-Type": "application/json", "Content-Length": str(body.length)}
        options: dict[str, Any] = {"timeout": timeout, "allow_redirects": False, "headers": headers}
        return await self._session.post(url, data=body.content(), **options)


def engine_refusal(status: int, said: Any) -> RefusalError:
    """An engine's error, in whichever shape, as ours."""
    error = said.get("error") or said.get("detail") or said if isinstance(said, dict) else said
    details = error if isinstance(error, dict) else {}
    message = str(details.get("message") or error or f"The engine answered {status}.")[:2000]
    if status in (401, 403):
        return RefusalError(502, "engine_error", "The engine refused the gateway's key.")
    if status == 503 or (status == 500 and re.search("EngineCore|EngineDead", message)):
        return engine_lost()
    if status == 400 and is_context_overflow(message):
        return too_long(message)
    if status < 400 or status >= 500:
        return RefusalError(max(status, 500), "engine_error", f"The engine failed: {message}")
    param = details.get("param")
    return RefusalError(400 if status == 422 else status, "invalid_request", message, param)
