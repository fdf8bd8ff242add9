"""The access rules before the package, which itself lets in everybody who can reach its port."""

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from jetson_kit.pages.access import Access

from .settings import Settings


def guards(settings: Settings) -> list[Middleware]:
    access = Access(settings.password, settings.port, "webui", "Live VLM WebUI")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        reply = access.check_origin(request.scheme, request.host, request.headers.get("Origin"))
        if not reply and access.is_login(request.method, request.path):
            reply = access.log_in(await _typed_password(request), request.remote)
        if reply := reply or access.check_login(request.cookies):
            return web.Response(
                status=reply.status,
                text=reply.text,
                content_type=reply.content_type,
                headers=reply.headers,
            )
        return await handler(request)

    return [guard]


async def _typed_password(request: web.Request) -> str:
    try:
        return str((await request.post()).get("password", ""))
    except (ValueError, LookupError):
        return ""
