"""Who may use a page of ours. The WebUI and the dashboard both ask this, whatever serves them.

The WebUI's environment runs it too, so it imports only the standard library.
"""

import hmac
import ipaddress
import math
import secrets
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from string import Template
from urllib.parse import urlsplit

MOST_TRIES = 5
TRIES_WINDOW_S = 60
_MOST_LOGINS = 256


def is_this_machine(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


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


@dataclass(frozen=True)
class AccessReply:
    """What to send in place of the page that was asked for."""

    status: int
    text: str = ""
    content_type: str = "text/plain"
    headers: Mapping[str, str] = field(default_factory=dict)


class Access:
    """With no password, only loopback names are served. With one, only those who logged in."""

    def __init__(self, password: str | None, port: int, command: str, title: str) -> None:
        self._password, self._names = password, {"command": command, "title": title}
        # A form and a cookie, because Safari sends no Basic credentials with a websocket.
        self._cookie = f"__Host-{command}-{port}"
        self._tickets: deque[str] = deque(maxlen=_MOST_LOGINS)
        self._tries = Tries()

    def check_origin(self, scheme: str, host: str, origin: str | None) -> AccessReply | None:
        """For every request. `host` and `origin` are its headers, and `scheme` is http or https."""
        if origin not in (None, f"{scheme}://{host}"):
            return AccessReply(403, "Only this server's own page may call it.")
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            name = None
        # Without a password, a site could point its own name at 127.0.0.1.
        if self._password is None and not is_this_machine(name):
            return AccessReply(403, "Open it as localhost, or start it with --lan.")
        return None

    def is_login(self, method: str, path: str) -> bool:
        return self._password is not None and (method, path) == ("POST", "/login")

    def check_login(self, cookies: Mapping[str, str]) -> AccessReply | None:
        """For every request but a login."""
        if self._password is None or self._ticket_in(cookies):
            return None
        return self._form(401)

    def log_in(self, typed: str, address: str | None) -> AccessReply:
        if wait_s := self._tries.wait_s(address, time.monotonic()):
            problem = f"Too many wrong passwords. Try again in {wait_s} seconds."
            return self._form(429, problem, {"Retry-After": str(wait_s)})
        if not (self._password and _same(typed.strip(), self._password)):
            self._tries.count_wrong(address, time.monotonic())
            return self._form(401, "That password is wrong.")
        ticket = secrets.token_urlsafe(32)
        self._tickets.append(ticket)
        return self._to_the_page(ticket)

    def log_out(self, cookies: Mapping[str, str]) -> AccessReply:
        """Ends this browser's login, and no other."""
        if ticket := self._ticket_in(cookies):
            self._tickets.remove(ticket)
        return self._to_the_page("; Max-Age=0")

    def _ticket_in(self, cookies: Mapping[str, str]) -> str | None:
        given = cookies.get(self._cookie, "")
        return next((ticket for ticket in self._tickets if _same(given, ticket)), None)

    def _to_the_page(self, value: str) -> AccessReply:
        cookie = f"{self._cookie}={value}; HttpOnly; Path=/; SameSite=Lax; Secure"
        return AccessReply(303, headers={"Location": "/", "Set-Cookie": cookie})

    def _form(
        self, status: int, problem: str = "", headers: Mapping[str, str] | None = None
    ) -> AccessReply:
        form = Template(Path(__file__).with_name("login.html").read_text(encoding="utf-8"))
        page = form.substitute(self._names, problem=problem)
        return AccessReply(status, page, "text/html", headers or {})


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
