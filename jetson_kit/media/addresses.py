"""Addresses as people type them, with the password kept apart from what may be shown."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, unquote_to_bytes

_HOST = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?(?=[/?]|\Z)")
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
        if "=" in path:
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


def split_address(typed: str) -> Address | None:
    """Unlike `urlsplit`, this allows `@`, `/`, `#` and `?` in a password."""
    scheme, separator, tail = typed.strip().partition("://")
    if not (separator and scheme.isalpha() and tail.isprintable()):
        return None
    # An @ in the value of `?password=` does not end a login.
    parameter = _SECRET_PARAMETER.search(tail)
    for end in (parameter.start() if parameter else len(tail), len(tail)):
        start = tail.rfind("@", 0, end) + 1
        host = _HOST.match(tail, start)
        if host and int(host[2] or 0) < 65536:
            port = int(host[2]) if host[2] else None
            return Address(scheme.lower(), host[1], port, tail[:start][:-1], tail[host.end() :])
    return None
