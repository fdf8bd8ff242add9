"""Addresses as people type them, with the password kept apart from what may be shown."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, unquote_to_bytes

from jetson_kit.errors import UsageError

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_HOST = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?(?=[/?]|\Z)")
_AFTER_LOGIN_NUMERIC = re.compile(r"@\d{1,3}(\.\d{1,3}){3}(:\d+)?[/?]")
_SECRET_PARAMETER = re.compile(r"[/?&;_](?:pass\w*|pwd|pw|token|key|auth|secret)=", re.IGNORECASE)
_CHANNEL = re.compile(r"[?&_](channel=\d{1,3})(?=[&_]|\Z)")


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    port: int | None
    login: str = field(repr=False)
    """`user:password` as typed, or nothing."""
    rest: str = field(repr=False)
    """The path and the query."""

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.host}" + (f":{self.port}" if self.port else "")

    @property
    def shown(self) -> str:
        """Without the login and the parameters, which some cameras put in the path."""
        path = self.rest.partition("?")[0]
        if "@" in path.partition("=")[0]:
            path = ""
        elif "=" in path:
            path = path.partition("=")[0].rpartition("/")[0]
        channel = _CHANNEL.search(self.rest)
        return self.origin + path + (f"?{channel[1]}" if channel else "")

    @property
    def credentials(self) -> tuple[str, str] | None:
        user, _, password = self.login.partition(":")
        return (unquote(user), unquote(password)) if self.login else None

    @property
    def url(self) -> str:
        """With the login escaped, whether or not it was typed so."""
        login = quote(unquote_to_bytes(self.login), safe=":!$&'()*,;=")
        return self.origin.replace("://", f"://{login}@" if login else "://") + self.rest


def expand(text: str) -> str:
    """A value within an address is escaped, so that no character of it has a meaning there."""

    def value(found: re.Match[str]) -> str:
        if not (held := os.environ.get(found[1], "").strip("\r\n")):
            raise UsageError(
                f"The variable {found[1]} is not set.", next_step=f"export {found[1]}=..."
            )
        return quote(os.fsencode(held), safe=":") if "://" in text[: found.start()] else held

    return VARIABLE.sub(value, text)


def split_address(typed: str) -> Address | None:
    """Unlike `urlsplit`, this allows `@`, `/`, `#` and `?` in a camera's or broker's password."""
    scheme, separator, tail = typed.strip().partition("://")
    if not (separator and scheme.isalpha() and tail.isprintable()):
        return None
    for start in _host_positions(scheme.lower(), tail):
        host = _HOST.match(tail, start)
        if host and int(host[2] or 0) < 65536:
            port = int(host[2]) if host[2] else None
            return Address(scheme.lower(), host[1], port, tail[:start][:-1], tail[host.end() :])
    return None


def _host_positions(scheme: str, tail: str) -> list[int]:
    """Likeliest first. An @ may end the login, or be in a password, a path or a query."""
    if scheme in ("http", "https"):
        # A web address often has an @ further on, so the standard decides.
        return [re.split("[/?]", tail)[0].rfind("@") + 1]
    first = _HOST.match(tail)
    if first and ("." in first[1] or "[" in first[1] or not first[2]):
        return [0]
    numeric = _AFTER_LOGIN_NUMERIC.search(tail)
    parameter = _SECRET_PARAMETER.search(tail)
    return [
        *([numeric.start() + 1] if numeric else []),
        *([tail.rfind("@", 0, parameter.start()) + 1] if parameter else []),
        tail.rfind("@") + 1,
    ]
