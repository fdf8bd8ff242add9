"""Who may use the WebUI. The package itself lets in everybody who can reach its port."""

import hmac
import ipaddress
import math
import secrets
import time
from string import Template
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from . import FOLDER
from .settings import Settings

MOST_TRIES = 5
TRIES_WINDOW_S = 60


def is_this_machine(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def guards(settings: Settings) -> list[Middleware]:
    if settings.password is None:
        return [_own_pages_only, _loopback_names_only]
    return [_own_pages_only, _password_guard(settings.password, f"__Host-webui-{settings.port}")]


@web.middleware
async def _own_pages_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    own = f"{request.scheme}://{request.host}"
    if request.headers.get("Origin", own) != own:
        raise web.HTTPForbidden(text="Only the WebUI's own page may call it.")
    return await handler(request)


@web.middleware
async def _loopback_names_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Without a password, a site could point its own name at 127.0.0.1."""
    try:
        name = urlsplit(f"//{request.host}").hostname
    except ValueError:
        name = None
    if not is_this_machine(name):
        raise web.HTTPForbidden(text="Open it as localhost, or start it with --lan.")
    return await handler(request)


class Tries:
    """The recent wrong passwords of each address."""

    def __init__(self) -> None:
        self._wrong: list[tuple[float, str | None]] = []

    def wait_s(self, address: str | None, now: float) -> int:
        self._wrong = [each for each in self._wrong if now - each[0] < TRIES_WINDOW_S]
        times = [at for at, who in self._wrong if who == address]
        return math.ceil(times[0] + TRIES_WINDOW_S - now) if len(times) >= MOST_TRIES else 0

    def count_wrong(self, address: str | None, now: float) -> None:
        self._wrong.append((now, address))


def _password_guard(password: str, cookie: str) -> Middleware:
    # A form and a cookie, because Safari sends no Basic credentials with a websocket.
    ticket, tries = secrets.token_urlsafe(32), Tries()
    form = Template((FOLDER / "login.html").read_text(encoding="utf-8"))

    def ask(status: int, problem: str = "") -> web.Response:
        return web.Response(
            status=status, text=form.substitute(problem=problem), content_type="text/html"
        )

    async def log_in(request: web.Request) -> web.Response:
        try:
            typed = str((await request.post()).get("password", "")).strip()
        except (ValueError, LookupError):
            typed = ""
        # Nothing is awaited from here on, so parallel tries are counted one by one.
        if wait_s := tries.wait_s(request.remote, time.monotonic()):
            refusal = ask(429, f"Too many wrong passwords. Try again in {wait_s} seconds.")
            refusal.headers["Retry-After"] = str(wait_s)
            return refusal
        if not _same(typed, password):
            tries.count_wrong(request.remote, time.monotonic())
            return ask(401, "That password is wrong.")
        welcome = web.Response(status=303, headers={"Location": "/"})
        welcome.set_cookie(cookie, ticket, secure=True, httponly=True, samesite="Lax")
        return welcome

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (request.method, request.path) == ("POST", "/login"):
            return await log_in(request)
        if not _same(request.cookies.get(cookie, ""), ticket):
            return ask(401)
        return await handler(request)

    return guard


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
