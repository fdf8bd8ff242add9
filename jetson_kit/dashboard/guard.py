"""The pages' access rules, and the headers that keep the page to itself."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jetson_kit.pages.access import Access, AccessReply
from jetson_kit.units import KIB, format_size

_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": _POLICY,
    # Or another site could show a camera's picture in an <img>.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_LOGIN_POLICY = {"Content-Security-Policy": f"{_POLICY}; style-src 'unsafe-inline'"}
_STALLED_S = 20


class AccessGuard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self._app
        if reply := await self._check(Request(scope, receive)):
            headers = {**_LOGIN_POLICY, **reply.headers}
            app = Response(reply.text, reply.status, headers, reply.content_type)
        await app(scope, receive, with_headers)

    async def _check(self, request: Request) -> AccessReply | None:
        access, headers, scope = self._access, request.headers, request.scope
        reply = access.check_origin(scope["scheme"], headers.get("Host", ""), headers.get("Origin"))
        if not reply and (request.method, scope["path"]) == ("POST", "/logout"):
            # A script follows a redirect, and would take the form that it leads to for a refusal.
            return replace(access.log_out(request.cookies), status=200)
        if reply or not access.is_login(request.method, scope["path"]):
            return reply or access.check_login(request.cookies)
        try:
            form = parse_qs((await read_body(request, 4 * KIB)).decode(errors="replace"))
        except HTTPException:
            form = {}
        return access.log_in(form.get("password", [""])[0], request.client and request.client.host)


async def chunks_of(request: Request, most_bytes: int) -> AsyncIterator[bytes]:
    too_large = HTTPException(413, f"That is larger than the limit, {format_size(most_bytes)}.")
    if int(request.headers.get("Content-Length", 0)) > most_bytes:
        raise too_large
    chunks, size = request.stream(), 0
    try:
        while chunk := await asyncio.wait_for(anext(chunks, b""), _STALLED_S):
            if (size := size + len(chunk)) > most_bytes:
                raise too_large
            yield chunk
    except (asyncio.TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The upload stalled.") from None


async def read_body(request: Request, most_bytes: int) -> bytes:
    return b"".join([chunk async for chunk in chunks_of(request, most_bytes)])
