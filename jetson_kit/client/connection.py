"""HTTP to an OpenAI-compatible server, with every failure as one of the kit's errors."""

import json
import math
import os
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import httpx

from jetson_kit.client.endpoint import Endpoint, api_base, find_endpoint
from jetson_kit.client.errors import (
    BrokenReplyError,
    RefusedError,
    ServerFullError,
    ServerUnavailableError,
    SilentServerError,
)
from jetson_kit.errors import AccessError, ServerError, UsageError
from jetson_kit.host.home import Home
from jetson_kit.host.keys import KEY_VARIABLE, checked_key
from jetson_kit.host.network import is_loopback
from jetson_kit.host.server_record import current_server
from jetson_kit.secrets import mask_values

_CONNECT_TIMEOUT_S = 10.0
_RETRY_S = 2.0
_REASON_CHARACTERS = 500
# vLLM drops a connection just after some refusals, which would reset the next request on it.
_HEADERS = {"Connection": "close"}


class Connection:
    """Without a URL it follows the server of this machine, also to another port."""

    def __init__(
        self,
        url: str | None,
        api_key: str | None,
        timeout: float,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._headers = {**(headers or {}), **_HEADERS}
        self._url = api_base(url) if url else None
        self._api_key = checked_key(api_key or "", "api_key")
        self.timeout = timeout
        self._endpoint: Endpoint | None = None
        self.closed = threading.Event()
        self._sockets: set[socket.socket] = set()
        # Without a URL the server is on this machine, whichever address it is bound to.
        direct = self._url is None or _is_here(self._url)
        try:
            self._http = httpx.Client(
                timeout=httpx.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT_S)),
                # A transport of our own turns proxies off.
                transport=httpx.HTTPTransport(verify=trusted()) if direct else None,
                verify=trusted(),
            )
        except (ImportError, ValueError, httpx.InvalidURL) as error:
            raise UsageError(
                "The proxy named in HTTP_PROXY, HTTPS_PROXY or ALL_PROXY cannot be used.",
                next_step="name an http:// proxy there, or unset it",
            ) from error

    def close(self) -> None:
        """From any thread. Calls that wait for the server end at once, and it stops answering."""
        self.closed.set()
        for each in self._sockets.copy():
            _hang_up(each)
        self._http.close()

    def models(self) -> list[dict[str, Any]]:
        with self._request("GET", "/v1/models") as response:
            listed = self._parse(response.read()).get("data")
        entries = listed if isinstance(listed, list) else []
        return [entry for entry in entries if isinstance(entry, dict) and "id" in entry]

    def chat(self, body: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The chunks of a streamed reply, or a whole reply from a server that does not stream."""
        with self._request("POST", "/v1/chat/completions", json=body) as response:
            if "event-stream" not in response.headers.get("content-type", ""):
                yield self._parse(response.read())
                return
            for line in _lines(response):
                if not line.startswith(b"data:"):
                    continue
                event = line.removeprefix(b"data:").strip()
                if event == b"[DONE]":
                    yield {"done": True}
                elif event:
                    yield self._parse(event)

    def content(self, method: str, path: str, **request: Any) -> bytes:
        """`path` is from the server's root, and `request` is as for httpx."""
        with self._request(method, path, **request) as response:
            return response.read()

    def document(self, method: str, path: str, **request: Any) -> dict[str, Any]:
        return self._parse(self.content(method, path, **request))

    @contextmanager
    def _request(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        with self.reply(method, path, **request) as response:
            if not response.is_success:
                raise self._failure(response, self._endpoint or self._find())
            yield response

    @contextmanager
    def reply(self, method: str, path: str, **request: Any) -> Iterator[httpx.Response]:
        """Whatever its status."""
        endpoint = self._endpoint = self._endpoint or self._find()
        headers = {**self._headers, **endpoint.headers}
        if "json" in request:
            # httpx would refuse half of a surrogate pair, which a file name can hold.
            request["content"] = json.dumps(request.pop("json"))
            headers["Content-Type"] = "application/json"
        mine: list[socket.socket] = []

        def trace(event: str, about: dict[str, Any]) -> None:
            if event.endswith(("connect_tcp.complete", "start_tls.complete")):
                mine.append(about["return_value"].get_extra_info("socket"))
                self._sockets.add(mine[-1])
                if self.closed.is_set():
                    _hang_up(mine[-1])

        self.refuse_if_closed()
        try:
            with self._http.stream(
                method,
                endpoint.root + path,
                headers=headers,
                extensions={"trace": trace},
                **request,
            ) as response:
                yield response
        except (httpx.ReadTimeout, httpx.WriteTimeout, httpx.PoolTimeout) as error:
            seconds = request.get("timeout", self.timeout)
            raise SilentServerError(
                f"The server at {endpoint.url} was silent for {seconds:g} s.",
                next_step="jetson-cosmos status, or allow a longer timeout",
            ) from error
        except (httpx.RequestError, httpx.InvalidURL) as error:
            self.refuse_if_closed()
            self._endpoint = None
            never_connected = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            raise (ServerUnavailableError if never_connected else BrokenReplyError)(
                f"{'Cannot reach' if never_connected else 'Lost'} the server at {endpoint.url}.",
                retry_after=self._retry_pause(),
                evidence=[str(error) or type(error).__name__],
                next_step="check the URL, or run jetson-cosmos status on that machine",
            ) from error
        finally:
            self._sockets.difference_update(mine)

    def refuse_if_closed(self) -> None:
        if self.closed.is_set():
            raise ServerUnavailableError("The client was closed.", next_step="make a new Client")

    def _find(self) -> Endpoint:
        try:
            endpoint = find_endpoint(Home.current(), self._url)
        except ServerError as error:
            if retry_after := self._retry_pause():
                raise ServerUnavailableError(
                    "The server is starting.",
                    retry_after=retry_after,
                    next_step="jetson-cosmos status",
                ) from error
            raise ServerUnavailableError(error.message, next_step=error.next_step) from error
        return replace(endpoint, api_key=self._api_key or endpoint.api_key)

    def _retry_pause(self) -> float | None:
        """Our own server is worth waiting for even before it listens."""
        if self._url is None and current_server(Home.current()).state in ("starting", "recovering"):
            return _RETRY_S
        return None

    def _failure(self, response: httpx.Response, endpoint: Endpoint) -> Exception:
        status = response.status_code
        reason = self._reason(next(response.iter_bytes(64 * 1024), b""))
        if status in (401, 403):
            self._endpoint = None
            return AccessError(
                f"The server at {endpoint.url} "
                + ("refused the API key." if endpoint.api_key else "needs an API key."),
                next_step=f"set {KEY_VARIABLE} to the server's key",
            )
        if status in (429, 502, 503):
            kind = {429: ServerFullError, 502: BrokenReplyError}.get(status, ServerUnavailableError)
            return kind(
                "The server is full." if status == 429 else "The server is not ready.",
                retry_after=_retry_after(response) or self._retry_pause(),
                evidence=[reason] if reason else [],
                next_step="try again shortly, or run jetson-cosmos status on that machine",
            )
        return RefusedError(status, reason)

    def _parse(self, raw: bytes) -> dict[str, Any]:
        try:
            document = json.loads(raw)
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, dict):
            raise not_the_api()
        if problem := document.get("error") or document.get("object") == "error":
            code = (problem if isinstance(problem, dict) else document).get("code")
            raise RefusedError(code if isinstance(code, int) else 500, self._reason(raw))
        return document

    def _reason(self, raw: bytes) -> str:
        """The message inside any of the error shapes of vLLM, FastAPI and OpenAI."""
        found: Any = raw.decode(errors="replace")
        try:
            found = json.loads(found)
        except (ValueError, RecursionError):
            found = "" if found.lstrip().startswith("<") else found
        for key in ("error", "detail", "message"):
            if isinstance(found, dict) and found.get(key):
                found = found[key]
        text = " ".join(str(found).split())
        keys = [self._endpoint.api_key] if self._endpoint else []
        return mask_values(text, keys)[:_REASON_CHARACTERS]


def not_the_api() -> ServerError:
    return ServerError(
        "The server's reply is not that of an OpenAI-compatible API.",
        next_step="check the URL: the API's port is 8000 unless serve was given another",
    )


def _hang_up(connected: socket.socket) -> None:
    """Closing would not wake a thread that reads it."""
    with suppress(OSError):
        socket.socket.shutdown(connected, socket.SHUT_RDWR)


def _is_here(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return is_loopback(host) or host in ("0.0.0.0", "::")


def _lines(response: httpx.Response) -> Iterator[bytes]:
    """Split on line feeds alone: httpx also splits on U+2028, which may stand inside JSON."""
    rest = b""
    for block in response.iter_bytes():
        *lines, rest = (rest + block).split(b"\n")
        yield from lines
    if rest.rstrip().endswith((b"}", b"[DONE]")):
        yield rest


def _retry_after(response: httpx.Response) -> float | None:
    header = response.headers.get("retry-after")
    if header is None:
        return _RETRY_S if response.status_code == 429 else None
    try:
        seconds = float(header)
    except ValueError:
        return _RETRY_S
    return max(seconds, 0.1) if math.isfinite(seconds) else _RETRY_S


def trusted() -> ssl.SSLContext:
    """Clients share it, since loading the certificates takes a moment and a megabyte."""
    return _load_certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _load_certificates(*_variables: str | None) -> ssl.SSLContext:
    return httpx.create_ssl_context()
