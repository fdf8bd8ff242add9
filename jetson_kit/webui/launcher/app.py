"""The package's application, with our guards before it and a few routes answered by us."""

import asyncio
import re
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from jetson_kit.pages.access import is_this_machine

from . import FOLDER
from .backend import Backend
from .guard import guards
from .page import rewritten
from .room import NoRoom, Room, base_bytes, webcam_bytes
from .settings import Settings
from .stock import adapted_server, video_on_loopback_only

_OPEN_CAMERAS = ("/offer", "/api/rtsp/start")
_RTSP_URL = re.compile(r"rtsps?://[^\s/]\S*")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


async def build_app(settings: Settings) -> web.Application:
    backend = Backend(settings)
    room = Room(settings.room_bytes and settings.room_bytes - base_bytes(settings.max_image_pixels))
    server = adapted_server(settings, backend, room)
    page = Path(server.__file__).with_name("static").joinpath("index.html").read_text("utf-8")
    app: web.Application = await server.create_app()
    own_routes = _own_routes(settings, backend, rewritten(page, settings))
    cameras = [_check_camera, _webcam_room(server, room, settings), _camera_routes(server)]
    app.middlewares.extend([*guards(settings), own_routes, *cameras])
    app.on_response_prepare.append(_add_headers)
    return app


def _own_routes(settings: Settings, backend: Backend, page: str) -> Middleware:
    ours = {path.stem: path.read_text("utf-8") for path in FOLDER.glob("*.js")}
    style = (FOLDER / "page.css").read_text("utf-8")
    scripts = {f"/kit/{name}.js": text for name, text in {**settings.scripts, **ours}.items()}
    service = {"name": "jetson-cosmos", "url": settings.api_base}

    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        match request.path:
            case "/":
                return web.Response(text=page, content_type="text/html")
            case "/kit/page.css":
                return web.Response(text=style, content_type="text/css")
            case "/login":
                raise web.HTTPSeeOther("/")
            case "/detect-services":
                return web.json_response({"detected": [service], "default": service})
            case "/models":
                first = backend.models[0]
                listed = [{"id": name, "current": name == first} for name in backend.models]
                return web.json_response({"models": listed})
            case "/kit/state":
                return web.json_response({**await backend.state(), "models": backend.models})
            case path if path in scripts:
                return web.Response(text=scripts[path], content_type="text/javascript")
        return await handler(request)

    return answer


@web.middleware
async def _check_camera(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method == "POST" and request.path in _OPEN_CAMERAS:
        try:
            camera = (await request.json()).get("rtsp_url")
        except (ValueError, LookupError, AttributeError):
            return web.json_response({"error": "The body must be a JSON object."}, status=400)
        # The package would open anything that FFmpeg can, local files too.
        if camera and not (isinstance(camera, str) and _RTSP_URL.fullmatch(camera)):
            problem = "Only rtsp:// and rtsps:// URLs, without spaces, are accepted."
            return web.json_response({"error": problem}, status=400)
        # Chromium sends video to a loopback address. Other browsers may need the machine's own.
        is_chromium = "Chrome/" in request.headers.get("User-Agent", "")
        video_on_loopback_only.set(is_chromium and is_this_machine(request.remote))
    return await handler(request)


def _webcam_room(server: Any, room: Room, settings: Settings) -> Middleware:
    """A tab has one camera at a time, so its new connection ends its old one."""
    connections: dict[str, Any] = {}
    one_at_a_time = asyncio.Lock()

    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (request.method, request.path) != ("POST", "/offer"):
            return await handler(request)
        asked = await request.json()
        tab = str(asked.get("session_id"))
        async with one_at_a_time:
            for name, connection in list(connections.items()):
                if name == tab or connection.connectionState in ("closed", "failed"):
                    await connections.pop(name).close()
                    room.give_back(connection)
            # So that a closed connection's handler lets go of its RTSP camera.
            await asyncio.sleep(0)
            before = set(server.pcs)
            response = await handler(request)
            for connection in server.pcs - before:
                connections[tab] = connection
                if not asked.get("rtsp_url"):
                    try:
                        room.take(connection, webcam_bytes(settings.max_image_pixels), "A webcam")
                    except NoRoom as error:
                        await connection.close()
                        return web.json_response({"error": str(error)}, status=409)
            return response

    return answer


def _camera_routes(server: Any) -> Middleware:
    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (request.method, request.path) == ("POST", "/kit/new-camera"):
            if session := server.sessions.get(request.query.get("session_id")):
                session["vlm_service"].forget_caption()
            return web.json_response({})
        if (request.method, request.path) == ("POST", "/api/rtsp/start"):
            asked = await request.json()
            if asked.get("rtsp_url") and str(asked.get("session_id")).startswith("test-"):
                return await asyncio.to_thread(test_camera, asked["rtsp_url"], asked["session_id"])
        return await handler(request)

    def test_camera(url: str, session_id: str) -> web.Response:
        """The package's own test asks the model until the page ends it, which a reload prevents."""
        try:
            track = server.RTSPVideoTrack(url)
        except ConnectionError as error:
            return web.json_response({"error": str(error)}, status=500)
        found = {key: track.get_stats()[key] for key in ("codec", "width", "height", "fps")}
        track.stop()
        return web.json_response({"session_id": session_id, "stream_info": found})

    return answer


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
